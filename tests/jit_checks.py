"""Compares a jitted function with the plain one."""

import cmath
import copy
import dataclasses
import linecache
import math
import re
import textwrap
import types

import numpy as np
import pytest
from seeded import RANDOM

import sdfg


def floats(*shape, dtype="f8"):
    return RANDOM.uniform(0.5, 1.5, shape).astype(dtype)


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


def complexes(*shape, dtype="c16"):
    return (floats(*shape) - 1 + 1j * (floats(*shape) - 1)).astype(dtype)


def rows(table):
    return [line.strip() for line in table.strip().splitlines()]


def defined(source, name):
    """What this code defines under a name, with its source where `jit` looks for it."""
    source = textwrap.dedent(source) + "\n"
    file, names = f"<{source}>", {"np": np, "la": np.linalg, "math": math, "cmath": cmath}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)
    return names[name]


def function_of(text, arrays, **options):
    """A jitted function that returns these expressions, and the arrays that they name."""
    names = [name for name in arrays if re.search(rf"(?<![\w.'\"]){name}\b", text)]
    function = defined(f"function = lambda {', '.join(names)}: ({text})", "function")
    return sdfg.jit(function, **options), *(copy.deepcopy(arrays[name]) for name in names)


def raises_alike(jitted, *args):
    with pytest.raises(Exception) as expected:
        jitted.__wrapped__(*copy.deepcopy(args))
    with pytest.raises(expected.type) as got:
        jitted(*args)
    assert not isinstance(got.value, sdfg.Error)
