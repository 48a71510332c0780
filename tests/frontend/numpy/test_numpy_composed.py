"""Sets, grids, edits and polynomials, against NumPy."""

import numpy as np
import pytest
from jit_checks import agrees, floats, function_of, raises_alike, rows

import sdfg

ARRAYS = {
    "x": floats(4, 6),
    "v": floats(6) - 1,
    "k": np.array([2, 0, 1, 2, 3, 1]),
    "holes": np.array([np.nan, 1, 0, np.nan, 1]),
    "many": np.arange(80, 0, -2),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "text",
    rows("""
    np.unique(k, True, True, True), np.unique(holes), np.unique(k[:0], return_counts=True)
    np.unique(k.reshape(3, 2) % 2, True, True, True, 0), np.unique(x[:2, None] > 1, axis=-1), np.unique(k, axis=0)
    np.unique(np.c_[holes, holes > 0], axis=0), np.unique(x[:0], axis=0), np.unique(x[:, :0], axis=0)
    np.sort(np.unique_values(holes)), np.unique_counts(holes), np.unique_inverse(x > 1), np.unique_all(k).indices
    np.setxor1d(k, many[-2:]), np.setxor1d(holes, holes[:2]), np.setxor1d(k[:0], k[:0], True)
    np.cumulative_sum(k > 1), np.cumulative_prod(x, axis=-1, include_initial=True), np.cumulative_sum(v[0], dtype="f4")
    np.cumulative_sum(k[:0], include_initial=True), np.isin(k, k[:2], kind="table"), np.isin(v, k, kind="sort")
    la.trace(x.reshape(2, 2, 6), offset=1), la.trace(x * 1j), la.matrix_norm(x), la.matrix_norm(x[None], ord=1)
    np.logspace(v[0], 2, 4), np.logspace(0, v[:2], 3, False, x[:, :1], "f4", -1), np.logspace(0, 1, len(k), base=k[0])
    np.diagflat(x[:2, :2], -1), np.diagflat(v * 1j), np.trim_zeros(k[1:] - 1), np.trim_zeros(k * 0, "F")
    np.trim_zeros(np.pad(x, 1)), np.trim_zeros(np.pad(x, 1), "b", -1), np.trim_zeros(v[:0]), np.trim_zeros(k[1:] * 1j)
    np.histogram2d(v, k, 3), np.histogram2d(v, v, (2, [0, 0.1, 5]), [(-0.5, 0.5), None], weights=k)
    np.histogramdd(x[:3].T.astype("f4"), (2, 1, 3), density=True), np.histogramdd(k), np.histogram_bin_edges(v, 4)
    np.histogram2d(k, k[::-1], [0, 1, 3], density=True), np.histogramdd([k, v], 2, [(0, 2), (-1, 1)])
    np.packbits(x > 1), np.packbits(x > 1, 0, "little"), np.packbits(many % 3, -1), np.packbits(k[:0])
    np.unpackbits(many.astype("u1"), count=-3), np.unpackbits((x * 99).astype("u1"), 0, 40, "little")
    np.isin(k, [1, 2]), np.isin(k, many), np.setdiff1d(k, k[:2]), np.lexsort((v, k)), np.digitize(v, [0.2, 0], True)
    np.mgrid[1 : len(v), 0:1:3j], np.ogrid[:2, : len(v)], np.r_[0, v, 1:3], np.c_[k, v], x[np.ix_(k[:2], v > 0)]
    x[np.triu_indices(len(x), 1)], np.unravel_index(x.argmax(), x.shape), np.ravel_multi_index((k, k), (4, 5))
    np.delete(x, k[0], 0), np.delete(v, [0, -1]), np.insert(x, 1, 7, axis=1), np.insert(v, [3, -6, 3], k[:3])
    np.insert(x, k[2], v, 0), np.insert(x, k, 1, 1), np.insert(v, -2, v), np.insert(x[:0], [0], 1, 0)
    np.insert(v, [], []), np.concatenate([v.astype("f4"), 1.0], axis=None), np.append(v.astype("f4"), 1.0)
    np.block([[x, x[:, :1]], [v, 1]]), np.resize(v, (3, 3)), np.extract(v > 0, k), np.choose(k % 2, [v, 1]), x.flat[7]
    np.fill_diagonal(x.T, v[:3]), np.put(v, [0, 2], k), np.putmask(k, v > 0, [7, 8]), np.place(holes, holes > 0, 5)
    np.vander(v, 3), np.polyder(v, 2), np.unwrap(v * 20), np.correlate(v[:2], v, "same"), np.ediff1d(k, 9)
    np.add.reduceat(x, k[:3], 1), np.maximum.reduceat(v, [0, 4]), v - v[v == v.max()], v[v < 9] * v
    np.lib.stride_tricks.as_strided(v, (len(v) - 2, 3), v.strides * 2).sum(1)
    np.roll(v, k[0]), np.tile(v, k[0]), v[:: k[0]], np.pad(v, k[2]), np.arange(0, x[0, 0], 0.25), k[:2].tolist()
    """),
)
def test_results_are_numpys(text, dynamic):
    agrees(*function_of(text, ARRAYS, dynamic=dynamic))


@pytest.mark.parametrize(
    "text",
    rows("""
    np.take(x[:, :0], k + 2, axis=0)
    np.delete(v, 6)
    np.cumulative_sum(x)
    np.cumulative_prod(v, axis=1)
    np.isin(v, k, kind="table")
    np.isin(k, k, kind="hash")
    np.trim_zeros(v, "x")
    la.matrix_norm(v)
    np.packbits(v)
    np.unpackbits(k)
    np.unpackbits(k.astype("u1"), count=-49)
    np.histogramdd(x, (2, 2))
    np.histogram2d(v, v[1:])
    v + k[k == 2]
    np.digitize(v, k)
    np.unravel_index(k, (1, 3))
    np.choose(k, [v, v])
    np.choose(k % 2, [v, v], mode="other")
    np.unravel_index(k, (2, 3), "other")
    np.delete(v, v[:3] > 0)
    np.resize(v, -1)
    np.ediff1d(k, 0.5)
    """),
)
def test_exceptions_are_numpys(text):
    raises_alike(*function_of(text, ARRAYS))


def test_the_shape_of_an_array_of_the_functions_own_can_be_set():
    def flattened(x):
        y = x + 1j
        y.shape = y.size
        return y

    agrees(sdfg.jit(flattened), floats(2, 3))
