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
