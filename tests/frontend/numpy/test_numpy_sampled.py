"""Searches, interpolation, calculus on samples, quantiles and covariances, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import sdfg

X = np.random.default_rng(0).standard_normal((5, 7), np.float32)
EDGES = np.array([-np.inf, -1, 0, 0, 2, np.inf, np.nan])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, e: (np.searchsorted(e, e), np.searchsorted(e, e, "right"), np.searchsorted(e, x)),
        lambda x, e: (np.searchsorted(e, 0.5), np.searchsorted(e[:0], x), np.searchsorted([0, 1], x)),
        lambda x, e: (np.interp(x, np.sort(x[0]), x[1], right=9), np.interp(e, e[1:5], x[0, :4])),
        lambda x, e: (np.interp(0.5, [0, 1], e[1:3]), np.interp(e, [0], [3]), np.interp(x, [-1, 0, 1], e[3:6])),
        lambda x, e: (*np.gradient(x), *np.gradient(x, 2, 0.5), np.gradient((x * 9).astype(int), 0.1, axis=0)),
        lambda x, e: (np.gradient(x, np.exp(x[0]).cumsum(), axis=1), np.gradient(x[0, :2])),
        lambda x, e: (np.trapezoid(x), np.trapezoid(x, x[:, 0], axis=0), np.trapezoid(x, x), np.trapezoid(x[0], dx=2)),
        lambda x, e: (np.quantile(x, 0.3), np.percentile(x, [0, 25, 100], 1, keepdims=True), np.quantile(e, 0.5)),
        lambda x, e: (np.percentile(x, 50, axis=0), np.quantile((x * 9).astype(np.int8), 1.0, axis=(0, 1))),
        lambda x, e: [np.quantile(x, [[0.3, 0.75]], 1, method=m) for m in ("lower", "higher", "nearest", "midpoint")],
        lambda x, e: (np.nanmedian(np.where(x > 0.8, np.nan, x), 1), np.nanmedian(e), np.nanmedian(x > 0, 0)),
        lambda x, e: (np.nanquantile(np.where(x > 0.8, np.nan, x), [0, 0.4], 1), np.nanpercentile(e, 50)),
        lambda x, e: (np.cov(x), np.cov(x, rowvar=False, bias=True), np.cov(x[0]), np.cov(x[0], x[1], ddof=2)),
        lambda x, e: (np.corrcoef(x), np.corrcoef(x[0], x[1]), np.corrcoef(x[0])),
        lambda x, e: (np.repeat(x, (x[0] > 0) * 2, axis=1), np.repeat(e, np.array([2])), np.repeat(e, e > np.inf)),
    ],
)
def test_results_are_numpys(function, dynamic):
    for found, expected in zip(sdfg.jit(function, dynamic=dynamic)(X, EDGES), function(X, EDGES), strict=True):
        assert type(found) is type(expected)
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: np.quantile(x, 2), "range"),
        (lambda x: np.gradient(x[:1]), "at least"),
        (lambda x: np.repeat(x[0], (x[0] * 9).astype(int)), "negative"),
    ],
)
def test_exceptions_are_numpys(function, words, target):
    for each in (function, sdfg.jit(function)):
        with pytest.raises(ValueError, match=words):
            each(X)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int64", "float16"])
def test_bfloat16_is_searched_among_other_types(dtype):
    def search(x, edges):
        return np.searchsorted(edges, x), np.searchsorted(x, edges), np.digitize(x, edges), np.histogram(x, edges)[0]

    x, edges = np.arange(-4, 6, 0.5), np.arange(-3, 5).astype(dtype)
    for found, expected in zip(sdfg.jit(search)(x.astype(ml_dtypes.bfloat16), edges), search(x, edges), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
