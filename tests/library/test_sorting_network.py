"""Many short rows, sorted side by side."""

import ml_dtypes
import numpy as np
import pytest

import sdfg

RANDOM = np.random.default_rng(0)
sort = sdfg.jit(lambda x, axis: np.sort(x, axis), dynamic=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint32, np.bool_, ml_dtypes.bfloat16])
def test_rows_of_any_length(dtype):
    for length in (0, 1, 17, 31, 32, 33, 100, 257):
        x = RANDOM.integers(-100, 100, (19, length)).astype(dtype)
        np.testing.assert_array_equal(sort(x, -1).astype(np.float64), np.sort(x.astype(np.float64)))


@pytest.mark.parametrize("axis", [0, 1])
def test_zeros_keep_their_order_and_nan_comes_last(axis):
    x = RANDOM.choice(np.float32([0.0, -0.0, np.nan, np.inf, -np.inf, 1, -2]), (40, 23))
    found, expected = sort(x, axis), np.sort(x, axis, kind="stable")
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))
