"""Functions that choose by a size or a sign, where only a run knows it."""

import numpy as np
import pytest
from graph_shorthand import traced
from jit_checks import agrees, complexes, floats, function_of, raises_alike

import sdfg

ARRAYS = {"a": floats(6, 3), "v": floats(6), "z": complexes(4, 3), "stack": floats(2, 3, 3), "k": np.array([0])}


@pytest.mark.parametrize(
    ("text", "right", "refused"),
    [
        ("la.lstsq(a[: k[0]], v[: k[0]])", [6, 4, 3, 2, 1], []),
        ("la.svdvals(z[: k[0]]), [each.shape for each in la.svd(a[: k[0]])]", [4, 3, 2, 0], []),
        ("la.pinv(z[: k[0]])", [4, 2], []),
        ("la.inv(stack[:, : (n := int(k[0])), :n])", [3, 2, 1], []),
        ("np.arange(9, 2, int(k[0])), np.arange(2, 9, -k[0])", [-1, -2, -9, 3], [0]),
        ("np.einsum('ij,jk', a, a[: k[0]]), np.einsum('ii,...i', z[:3], z[:, : k[0]])", [3, 1], [2, 0]),
        ("np.nanmedian(v[: k[0]]), np.nanpercentile(a[: k[0]], 30, 0)", [5, 1, 0], []),
        ("np.add.reduceat(v, np.arange(k[0])), np.pad(v[: k[0]], k[0], 'wrap')", [3, 0], []),
        ("np.array_equal(v[: k[0]], v[:3]), np.array_equal(z[: k[0]], z)", [4, 3, 1, 0], []),
        ("np.resize(v[: k[0]], (2, 4)), np.resize(z[: k[0], 0], 3)", [3, 0], []),
        ("np.put(v, [0, 2], a[: k[0], 0]), np.putmask(a, a > 1, v[: k[0]])", [3, 1, 0], []),
        ("np.place(a, a > 0, v[: k[0]])", [2], [0]),
        ("np.lexsort((v[: k[0]], -v)), np.diag_indices_from(a[: k[0] - 3])", [6], [5]),
        ("np.polyfit(v[: k[0]], v[: k[0]] ** 2, 1, w=a[:4, 0])", [4], [0, 1, 5]),
        ("1 << int(k[0]), 64 >> int(k[0])", [0, 3], [-1]),
        ("np.vander(v, k[0]), np.fft.fftfreq(k[0] + 1)", [3, 0], [-3]),
    ],
)
def test_results_and_errors_are_numpys(text, right, refused):
    jitted, *arrays, _ = function_of(text, ARRAYS)
    for k in right:
        agrees(jitted, *arrays, np.array([k]))
    for k in refused:
        raises_alike(jitted, *arrays, np.array([k]))


def test_least_squares_of_a_symbolic_height_have_residuals():
    program = sdfg.compile(traced(lambda a, v: np.linalg.lstsq(a, v)[1], ("N", 3), "N", dtype="float64"))
    for height in (6, 3):
        a, v = ARRAYS["a"][:height], ARRAYS["v"][:height]
        np.testing.assert_allclose(program(a, v), np.linalg.lstsq(a, v)[1], strict=True)


def test_no_values_to_put_change_nothing():
    text = "np.put(v, [0, 2], v[:0]), np.putmask(v, v > 0, v[:0]), np.fill_diagonal(a, v[:0])"
    agrees(*function_of(text, ARRAYS))


def test_a_symbol_that_is_one_is_not_left_unsqueezed():
    program = sdfg.compile(traced(lambda a: a[:, None].squeeze(), ("N", 3), dtype="float64"))
    assert program(ARRAYS["a"]).shape == (6, 3)
    with pytest.raises(ValueError, match="Name the axis"):
        program(ARRAYS["a"][:1])


@pytest.mark.parametrize("text", ["round(v[0])", "round(float(v[0]))", "np.arange(0, v[0], 0.5)"])
def test_a_float_that_no_integer_holds_is_refused(text):
    jitted, v = function_of(text, ARRAYS)
    agrees(jitted, v)
    for value, error in ((np.nan, ValueError), (np.inf, OverflowError), (1e30, OverflowError)):
        with pytest.raises(error, match="cannot convert"):
            jitted(np.full_like(v, value))


def test_an_operator_takes_an_index_that_may_be_negative():
    def rolls(x):
        out = np.zeros((2, 4, 6))
        for i in range(-2, 2):
            out[0, i] = sdfg.ops.roll(x, abs(i))
            out[1, i, :i] = sdfg.ops.roll(x[:i], i)
        return out

    def greatest(x, first):
        total = 0
        for i in range(first[0], 1):
            total += sdfg.ops.topk(x, 2 - i)[1].sum()
        return total

    agrees(sdfg.jit(rolls), ARRAYS["v"])
    agrees(jitted := sdfg.jit(greatest), ARRAYS["v"], np.array([-4]))
    raises_alike(jitted, ARRAYS["v"], np.array([-7]))


def test_a_node_by_hand_may_not_hold_an_index_that_may_be_negative():
    builder = sdfg.Builder()
    for name in ("x", "y"):
        builder.input(name, "float64", (6,))
    with builder.loop(i=range(-2, 2)) as i:
        block = builder.add_block()
        node = builder.add_library_node(block, sdfg.ops.roll.operator(shift=i))
        builder.add_memlet(block, builder.add_access(block, "x"), node["x"])
        builder.add_memlet(block, node["Y"], builder.add_access(block, "y"))
    with pytest.raises(sdfg.GraphError, match="'i' may be negative"):
        builder.finish()
