"""Every binary ufunc reduces and accumulates."""

import numpy as np
import pytest

import sdfg

X = np.random.default_rng(0).uniform(1, 2, (3, 4, 5))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (np.subtract.reduce(x), np.divide.reduce(x, 2, keepdims=True), np.subtract.reduce(x[0, 0])),
        lambda x: (np.logaddexp.reduce(x, (0, 2)), np.hypot.reduce(x, None), np.hypot.reduce(x[:0])),
        lambda x: (np.fmax.reduce(np.where(x > 1.5, np.nan, x), 1), np.fmin.reduce(x, where=x > 1.5, initial=9)),
        lambda x: (np.gcd.reduce((x * 9).astype(np.int32), -1), np.not_equal.reduce(x > 1.5)),
        lambda x: (np.logaddexp.accumulate(x, 1), np.subtract.accumulate(x[0, 0]), np.fmax.accumulate(x[:0])),
    ],
)
def test_results_are_numpys(function, dynamic):
    for found, expected in zip(sdfg.jit(function, dynamic=dynamic)(X), function(X), strict=True):
        assert type(found) is type(expected)
        np.testing.assert_allclose(found, expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_long_folds_in_any_order(dynamic):
    x = np.random.default_rng(1).uniform(0.9, 1.1, (2503, 2))
    x[::7] = np.nan
    folds = sdfg.jit(
        lambda x: (np.fmin.reduce(x), np.logaddexp.reduce(x[1::7, 0]), (x[2::7] * 1j).prod()), dynamic=dynamic
    )
    for found, expected in zip(folds(x), folds.__wrapped__(x), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize("function", [lambda x: np.subtract.reduce(x, (0, 1)), lambda x: np.fmax.reduce(x[:0])])
def test_exceptions_are_numpys(function):
    for each in (function, sdfg.jit(function)):
        with pytest.raises(ValueError, match="reduction operation"):
            each(X)


def update(x, counts, index):
    np.divide.at(x.T, index, x[0, :, :1].copy())
    np.negative.at(x, (index, index))
    np.fmax.at(x, (slice(None), index), 1.5)
    np.add.at(counts, index, 1.5)


@pytest.mark.parametrize("dynamic", [False, True])
def test_every_ufunc_applies_at_repeated_indices(dynamic):
    found, expected = ((X.copy(), np.arange(4), np.array([0, -1, 0, 0])) for _ in range(2))
    sdfg.jit(update, dynamic=dynamic)(*found)
    update(*expected)
    for ours, numpys in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, numpys, rtol=1e-12)
