"""Compares a jitted function with the plain one."""

import copy
import dataclasses
import types

import numpy as np

_RANDOM = np.random.default_rng(0)


def floats(*shape, dtype="f8"):
    return _RANDOM.uniform(0.5, 1.5, shape).astype(dtype)


def assert_alike(got, expected):
    """The same structure, types and dtypes, and the same values within rounding."""
    assert type(got) is type(expected)
    if dataclasses.is_dataclass(expected):
        assert_alike(dataclasses.astuple(got), dataclasses.astuple(expected))
    elif isinstance(expected, dict):
        assert_alike(list(got.items()), list(expected.items()))
    elif isinstance(expected, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, np.ndarray | np.generic | float | complex) and np.result_type(expected).kind in "fc":
        tolerance = 1e-9 if np.finfo(np.result_type(expected)).bits == 64 else 1e-4
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, strict=True)
    elif isinstance(expected, np.ndarray | np.generic | int | str | None):
        np.testing.assert_array_equal(got, expected, strict=True)


def agrees(jitted, *args, **kwargs):
    """Check the results and the writes to arguments, and return the results."""
    copies = [value if isinstance(value, types.ModuleType) else copy.deepcopy(value) for value in args]
    expected = jitted.__wrapped__(*copies, **kwargs)
    got = jitted(*args, **kwargs)
    assert_alike(got, expected)
    assert_alike(list(args), copies)
    return got
