"""Runs lines of NumPy code on arrays and on symbolic tensors, and compares all that can be seen of the results.

A case is one line: statements, each ending in `;`, and then an expression. The cases of a table share one graph.
"""

import builtins
import functools
import re
import warnings

import ml_dtypes
import numpy as np
import pytest

import sdfg
from sdfg.frontend.dispatch import call, supports
from sdfg.frontend.integer import SymbolicBool, SymbolicInt
from sdfg.frontend.tensor import Tensor

_random = np.random.default_rng(3)
ARRAYS = {
    "x": _random.standard_normal((4, 6)).astype(np.float32),
    "y": _random.standard_normal((4, 6)).astype(np.float32),
    "w": _random.standard_normal((6, 5)).astype(np.float32),
    "v": _random.standard_normal(6).astype(np.float32),
    "d": _random.standard_normal((4, 6)),
    "q": _random.standard_normal((5, 5)),
    "t": _random.standard_normal((3, 4, 6)),
    "p": _random.uniform(0.1, 0.9, 6),
    "h": _random.standard_normal((4, 6)).astype(np.float16),
    "g": _random.standard_normal((4, 6)).astype(ml_dtypes.bfloat16),
    "i": _random.integers(-99, 99, (4, 6)).astype(np.int32),
    "c": _random.integers(-128, 127, (4, 6)).astype(np.int8),
    "u": _random.integers(0, 255, (4, 6)).astype(np.uint8),
    "m": _random.random((4, 6)) < 0.5,
    "k": np.array([2, 0, -1, 0, 3]),
    "s": np.array([np.nan, -np.inf, np.inf, -0.0, 0.0, 1.0, -2.5, 1e-310, 1e300]),
    "holes": np.array([[1, np.nan, 3], [np.nan, np.nan, np.nan], [4, 2, -np.inf], [0, 5, 7]]),
    "e": np.zeros((0, 4), np.float32),
    "z": np.array(1.5),
}
TOLERANCES = {"float64": 1e-13, "float32": 3e-6, "float16": 3e-3, "bfloat16": 3e-2}

both_sizes = pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])


class Routed:
    """Stands in for `np`, and sends calls to the builder even when no argument is symbolic, as `sdfg.jit` does."""

    def __init__(self, builder):
        self.builder = builder

    def __getattr__(self, name):
        found = getattr(np, name)
        if isinstance(found, type | np.ufunc) or not callable(found) or not supports(found):
            return found
        return functools.partial(call, self.builder, found)


def lines(table):
    return [line.strip() for line in table.strip().splitlines()]


def names_in(case):
    return [name for name in ARRAYS if re.search(rf"(?<![\w.'\"]){name}\b", case)]


def evaluate(case, values, namespace):
    """The results as a flat list. A case with statements gets its own copies of the arrays."""
    statements, _, expression = case.rpartition(";")
    scope = {name: values[name].copy() if statements else values[name] for name in names_in(case)}
    scope |= {"np": namespace, "sdfg": sdfg, "bfloat16": ml_dtypes.bfloat16}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(statements, scope)
        result = eval(f"({expression})", scope)
    return list(result) if isinstance(result, tuple | list) else [result]


def inputs_of(builder, cases, symbolic):
    """Equal sizes share a symbol, whose name ends in their value."""
    return {
        name: builder.input(name, ARRAYS[name].dtype, [f"n{n}" if symbolic else n for n in ARRAYS[name].shape])
        for name in names_in(" ".join(cases))
    }


def check_kind(found, expected, tensors, case):
    assert found.dtype == np.asarray(expected).dtype, case
    assert found.scalar == (not isinstance(expected, np.ndarray)), case
    assert found.weak == (type(expected) in (bool, int, float)), case
    if not found.scalar and expected.size and ";" not in case:
        aliased = [name for name, tensor in tensors.items() if tensor.container is found.container]
        assert aliased == [name for name in tensors if np.shares_memory(ARRAYS[name], expected)], case
        assert found.writeable == expected.flags.writeable, case


def check_values(found, expected, case):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape, case
    tolerance = TOLERANCES.get(expected.dtype.name)
    if tolerance is None:
        np.testing.assert_array_equal(found, expected, case)
        return
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=case)
    if re.search(r"\bs\b", case):
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]), case)


def check(table, symbolic=False, optimize=None):
    """Every case gives NumPy's values, dtypes, shapes and aliasing. By default only fixed sizes are optimised."""
    cases, builder, wanted = lines(table), sdfg.Builder(), []
    tensors = inputs_of(builder, cases, symbolic)
    for case in cases:
        for found, expected in zip(evaluate(case, tensors, Routed(builder)), evaluate(case, ARRAYS, np), strict=True):
            if isinstance(found, Tensor):
                check_kind(found, expected, tensors, case)
            elif not isinstance(found, SymbolicInt | SymbolicBool):
                assert found == expected, case
                continue
            builder.output(f"result{len(wanted)}", call(builder, np.asarray, found))
            wanted.append((expected, case))
    program = sdfg.compile(builder.finish(), optimize=not symbolic if optimize is None else optimize)
    results = program(**{name: ARRAYS[name] for name in tensors})
    for found, (expected, case) in zip(results if len(wanted) > 1 else [results], wanted, strict=True):
        check_values(found, expected, case)


def run(case, symbolic=False):
    builder = sdfg.Builder()
    tensors = inputs_of(builder, [case], symbolic)
    for number, result in enumerate(evaluate(case, tensors, Routed(builder))):
        builder.output(f"result{number}", result)
    return sdfg.compile(builder.finish(), optimize=False)(**{name: ARRAYS[name] for name in tensors})


def check_raises(case, symbolic=False):
    """The case raises the built-in exception that it raises in NumPy, while it is traced or when it runs."""
    with pytest.raises(Exception) as caught:
        evaluate(case, ARRAYS, np)
    kinds = [kind for kind in caught.type.__mro__ if kind is getattr(builtins, kind.__name__, None)]
    assert kinds[0] not in (NameError, SyntaxError, AttributeError), case
    with pytest.raises(kinds[0]) as caught:
        run(case, symbolic)
    assert not isinstance(caught.value, sdfg.Error), case
