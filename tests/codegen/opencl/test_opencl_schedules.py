"""Each kind of kernel against NumPy, at the smallest sizes that choose it."""

import dataclasses
import math
from unittest import mock

import numpy as np
import pytest
from seeded import RANDOM

import sdfg
from sdfg import ops
from sdfg.codegen.opencl.runtime.device import current_device
from sdfg.codegen.opencl.runtime.launcher import Launcher
from sdfg.codegen.opencl.schedule import tuning


@pytest.fixture(autouse=True)
def many_units(monkeypatch):
    """Schedule as for a GPU, whatever the device."""
    device = current_device()
    monkeypatch.setattr(device, "gpu", dataclasses.replace(device.gpu, units=max(device.gpu.units, 16)))


def floats(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def integers(*shape, below=100, dtype=np.int32):
    return RANDOM.integers(0, below, shape).astype(dtype)


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def variance(x, axis):
    d = x - x.mean(axis=axis, keepdims=True)
    return (d * d).mean(axis=axis)


def masked(x):
    x[0, : x.shape[1] // 2] = -np.inf
    return x


def histogram(index, weights):
    totals = np.zeros(50, weights.dtype)
    np.add.at(totals, index, weights)
    return totals


def last_wins(index, values):
    y = np.zeros(50, values.dtype)
    y[index] = values
    return y


def diffuse(a, steps):
    a = a.copy()
    for _ in range(steps):
        a[1:-1] = 0.5 * (a[2:] + a[:-2])
    return a


def growing(a):
    y = np.zeros(len(a), a.dtype)
    for i in range(1, len(a)):
        y[i] = np.cumsum(a[i, :i]).max() + np.sort(a[0, :i])[i // 2]
    return y


def halve_until_small(x):
    x = x.copy()
    while np.abs(x).max() > 0.5:
        x *= 0.5
    return x


def rows_added(index, rows):
    sums, counts = np.zeros((50, rows.shape[1]), rows.dtype), np.zeros(50)
    for i in range(len(index)):
        sums[index[i]] += rows[i]
        counts[index[i]] += 1
    return sums, counts


def positives(x):
    kept, count = np.zeros_like(x), 0
    for i in range(len(x)):
        if x[i] > 0:
            kept[count] = x[i]
            count += 1
    return kept


def roots_summed(x):
    total = 0.0
    for i in range(len(x)):
        total += math.sqrt(x[i])
    return np.float64(total)


def sorted_with_places(x):
    return np.sort(x, axis=-1), np.argsort(x, axis=-1, kind="stable")


def extremes(x, y):
    finite = np.where(np.isfinite(x), np.minimum(x, 0), -1)
    return x.argmax(1), x.argmin(1), finite.argmax(1), finite.argmin(1), y.argmax(0), y.argmin(0)


def spreads(a, b):
    products = a @ b
    return (products - products.max(-1, keepdims=True)).sum((1, 2))


def awkward(x):
    x = np.round(x * 8)
    x.flat[::7], x.flat[::11], x.flat[::13], x.flat[::17] = np.nan, -0.0, np.inf, -np.inf
    return x


# The function, its arguments, and words from the schedule that they are meant to get.
CASES = {
    "vectors": (lambda x, b: np.tanh(x + b), lambda: (floats(300, 200), floats(200)), "vector of 4"),
    "narrow vectors": (lambda x: x * x + 1, lambda: (integers(80_000, dtype=np.int8),), "vector of 8"),
    "stencil": (lambda a: a[1:, 2:] + a[:-1, :-2], lambda: (floats(200, 203),), "each element"),
    "transpose": (lambda x, y: x.T + y, lambda: (floats(300, 260), floats(260, 300)), "256 threads"),
    "reduce short rows": (softmax, lambda: (floats(101, 32),), "8 threads to each row"),
    "reduce ragged rows": (softmax, lambda: (floats(5, 1001),), "threads to each row"),
    "reduce tiny rows": (softmax, lambda: (floats(300, 5),), "each element"),
    "reduce long rows": (softmax, lambda: (masked(floats(2, 40_000)),), "then"),
    "reduce columns": (lambda x: softmax(x, 0), lambda: (floats(100, 40),), "each column"),
    "reduce long columns": (lambda x: variance(x, 0), lambda: (floats(1100, 40) + 100,), "then"),
    "reduce everything": (lambda x: x.sum() + x.argmax(), lambda: (integers(150_001),), "one group"),
    "reduce with a shared row": (lambda x: softmax(x)[:, ::-1] + softmax(x), lambda: (floats(9, 100),), "each row"),
    "reduce to places": (extremes, lambda: (awkward(floats(3, 700)), integers(300, 5, dtype=np.uint8)), "threads"),
    "scan rows": (lambda x: np.cumsum(x, axis=1), lambda: (integers(7, 300),), "each row"),
    "scan columns": (lambda x: np.cumsum(x, axis=0), lambda: (integers(100, 40),), "each column"),
    "scan everything": (lambda x: np.cumsum(x), lambda: (integers(40_003),), "then"),
    "matmul ragged": (lambda a, b: np.maximum(a @ b, 0), lambda: (floats(70, 37), floats(37, 45)), "tiles of 64 x 64"),
    "matmul large": (lambda a, b: a @ b.T, lambda: (floats(896, 20), floats(900, 20)), "tiles of 128 x 128"),
    "matmul deep": (lambda a, b: a.T @ b, lambda: (floats(1001, 16), floats(1001, 20)), "then"),
    "matmul batch": (lambda a, b: a @ b, lambda: (integers(20, 16, 16), integers(20, 16, 16)), "tiles of 16 x 16"),
    "matmul in a sum": (spreads, lambda: (integers(4, 48, 16), integers(16, 48)), "tiles"),
    "matvec": (lambda a, x: a @ x, lambda: (floats(50, 600), floats(600)), "each row"),
    "attention": (lambda q, k, v: softmax(q @ k.mT) @ v, lambda: [floats(2, 64, 16) for _ in "qkv"], "tiles"),
    "sort short rows": (sorted_with_places, lambda: (awkward(floats(70, 21)),), "sort in tiles"),
    "sort long rows": (sorted_with_places, lambda: (awkward(floats(2, 9000, dtype=np.float64)),), "merges"),
    "atomic counts": (np.bincount, lambda: (integers(40_000, below=300),), "256 threads"),
    "atomic rows": (rows_added, lambda: (integers(40_000, below=50), floats(40_000, 2)), "256 threads"),
    "scan of a mask": (lambda x: x[x > 0], lambda: (floats(100_003),), "each row"),
    "scan that appends": (positives, lambda: (floats(40_003),), "each row"),
    "reduce with checks": (roots_summed, lambda: (abs(floats(50_000, dtype=np.float64)),), "each row"),
    "odd vectors": (lambda x: x * x + 1, lambda: (integers(80_005, dtype=np.int8),), "vector of 8"),
    "side by side": (lambda x, y: (x + 1, y * 2), lambda: (floats(100), floats(7000)), "beside"),
    "atomic floats": (histogram, lambda: (integers(3000, below=50), floats(3000)), "element"),
    "atomic longs": (histogram, lambda: (integers(3000, below=50), integers(3000, dtype=np.int64)), "element"),
    "scatter": (last_wins, lambda: (integers(60_000, below=50), floats(60_000)), "then"),
    "loop in one group": (diffuse, lambda: (floats(500), 100), "one group"),
    "loop on the host": (diffuse, lambda: (floats(100_000), 100), "vector"),
    "growing transients": (growing, lambda: (integers(40, 40),), "sort in tiles"),
    "while on the host": (halve_until_small, lambda: (floats(100_000),), "then"),
}


def agree(actual, expected, tolerance=2e-5):
    for got, wanted in zip(*(x if isinstance(x, tuple) else (x,) for x in (actual, expected)), strict=True):
        assert got.dtype == wanted.dtype
        if wanted.dtype.kind in "fV":
            got, wanted = got.astype(np.float64), wanted.astype(np.float64)
            scale = np.abs(wanted[np.isfinite(wanted)]).max()
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("name", CASES)
def test_schedule(name):
    function, make, words = CASES[name]
    arguments, compiled = make(), sdfg.jit(function, target="opencl")
    agree(compiled(*arguments), function(*arguments))
    if current_device().gpu.units == 16:
        assert words in compiled.explain(*arguments)


def test_more_scalars_than_one_kernel_takes():
    values = [np.float32(number) for number in range(150)]
    doubled = sdfg.jit(lambda values: [value * 2 for value in values], target="opencl")
    assert doubled(values) == [value * 2 for value in values]
    assert doubled.source(values).count("void kernel") > 1


def test_a_loop_on_a_time_never_waits_for_the_device():
    def until(u, step, end):
        u, time = u.copy(), 0.0
        while time < end:
            u[1:-1] += np.sin(time) * step * (u[2:] - u[:-2])
            time += step
        return u

    arguments, compiled = (floats(100_000, dtype=np.float64), 0.1, 0.95), sdfg.jit(until, target="opencl")
    with mock.patch.object(Launcher, "read", side_effect=AssertionError):
        agree(compiled(*arguments), until(*arguments), 1e-12)


def test_scores_are_kept_for_a_slice_of_the_queries(monkeypatch):
    monkeypatch.setattr(tuning, "BETWEEN_KERNELS", 40_000)
    q, k, v = (floats(2, 150, 16) for _ in "qkv")
    agree(sdfg.jit(lambda: softmax(q @ k.mT) @ v, target="opencl")(), softmax(q @ k.mT) @ v)


def test_a_check_after_a_long_sum():
    with pytest.raises(ValueError, match="NaN"):
        sdfg.jit(lambda x: np.int64(int(x.sum())), target="opencl")(np.full(50_000, np.nan))


def test_the_top_of_long_rows(monkeypatch):
    monkeypatch.setattr(tuning, "SORTED_BY_GROUP", 64)
    x = np.round(floats(2, 301) * 3)
    agree(tuple(map(np.asarray, ops.topk(sdfg.to_device(x), 9))), ops.topk(x, 9), tolerance=0)


@pytest.mark.parametrize(("dtype", "descending"), [(np.float32, False), (np.uint8, True), (np.int64, False)])
def test_a_radix_sort(dtype, descending, monkeypatch):
    monkeypatch.setattr(tuning, "RADIX_LEVELS", -np.dtype(dtype).itemsize)
    x = awkward(floats(2, 7001)) if dtype == np.float32 else RANDOM.integers(-(2**63), 2**63, (2, 7001)).astype(dtype)
    compiled = sdfg.jit(lambda x: ops.sort(x, descending=descending), target="opencl")
    agree(tuple(compiled(x)), tuple(ops.sort(x, descending=descending)), tolerance=0)
    assert "radix" in compiled.explain(x)


def test_convolution():
    x, w = floats(2, 5, 14, 15), floats(12, 5, 3, 3)
    agree(np.asarray(ops.conv2d(sdfg.to_device(x), w, padding=1)), ops.conv2d(x, w, padding=1))


@pytest.mark.parametrize("dtype", [np.int8, np.bool_, np.float16])
def test_top_values(dtype):
    x = (floats(3, 40) * 3).astype(np.int8).astype(dtype)
    agree(tuple(map(np.asarray, ops.topk(sdfg.to_device(x), 5))), ops.topk(x, 5), tolerance=0)
