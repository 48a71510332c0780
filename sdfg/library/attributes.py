"""Checks an operator's attributes against their annotations, and puts them in the one form that a graph saves."""

import functools
import numbers
import operator
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np

from sdfg.errors import GraphError
from sdfg.ir.graph import Graph
from sdfg.ir.index import Poly
from sdfg.ir.symbolic import to_index
from sdfg.ir.types import to_dtype
from sdfg.library.errors import OperatorTypeError, OperatorValueError


def _instance(value: Any, *accepted: type) -> Any:
    if not isinstance(value, accepted):
        raise TypeError
    return value


def _integer(value: Any) -> int:
    if isinstance(value, bool | np.bool_):
        raise TypeError
    return operator.index(value)


def _bool(value: Any) -> bool:
    is_scalar = getattr(value, "ndim", None) == 0 and getattr(value, "dtype", None) == np.bool_
    return bool(value) if is_scalar else _instance(value, bool)


def _float(value: Any) -> float:
    return float(value if getattr(value, "ndim", None) == 0 else _instance(value, numbers.Real))


def _dtype(value: Any) -> Any:
    if value is None:  # NumPy would take it for float64
        raise TypeError
    return to_dtype(value)


# For each annotation: how it reads in a message, and the conversion.
_LEAVES: dict[Any, tuple[str, Callable[[Any], Any]]] = {
    types.NoneType: ("None", lambda value: _instance(value, types.NoneType)),
    bool: ("a bool", _bool),
    Poly: ("a symbolic size", lambda value: to_index(_integer(value) if isinstance(value, bool) else value)),
    int: ("an int", _integer),
    float: ("a float", _float),
    str: ("a str", lambda value: str(_instance(value, str))),
    np.dtype: ("a dtype", _dtype),
    Graph: ("a graph", lambda value: _instance(value, Graph)),
}


annotations_of: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)


def describe(annotation: Any) -> str:
    """The annotation in words. Raises for one whose values could not be saved."""
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(describe, arguments))
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin is tuple:
        return f"a tuple of ({', '.join('...' if item is ... else describe(item) for item in arguments or (Any, ...))})"
    if origin is Any:
        return "a bool, int, float, str, dtype, None or tuple of them"
    if origin not in _LEAVES:
        raise OperatorTypeError(
            f"an attribute's type must be made of bool, int, float, str, None, np.dtype, Index, Literal, tuple and |, "
            f"so that it can be saved; got {annotation!r}. Arrays are inputs"
        )
    return _LEAVES[origin][0]


def can_describe(annotation: Any) -> bool:
    try:
        describe(annotation)
    except TypeError:
        return False
    return True


def _convert(value: Any, annotation: Any) -> Any:
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Any:
        return _first(value, (types.NoneType, bool, int, float, str, tuple, np.dtype, Poly))
    if origin in (typing.Union, types.UnionType):
        # A size is tried before an int, which would fix a symbolic size at its value in one call.
        return _first(value, sorted(arguments, key=lambda choice: (choice is not bool, choice is not Poly)))
    if origin is Literal:
        return arguments[arguments.index(value)]
    if origin is tuple:
        items = list(_instance(value, tuple, list, range, np.ndarray))
        kinds = arguments or (Any, ...)
        return tuple(map(_convert, items, [kinds[0]] * len(items) if ... in kinds else _as_many(kinds, items)))
    return _LEAVES[origin][1](value)


def _as_many(kinds: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    if len(kinds) != len(items):
        raise ValueError
    return kinds


def _first(value: Any, choices: Iterable[Any]) -> Any:
    for choice in choices:
        try:
            return _convert(value, choice)
        except (TypeError, ValueError, GraphError):
            continue
    raise TypeError


def checked(value: Any, annotation: Any, what: str) -> Any:
    """The value as the annotation wants it: lists become tuples, sympy sizes indices, and so on."""
    try:
        return _convert(value, annotation)
    except (TypeError, ValueError, GraphError) as fault:
        error = OperatorValueError if type(fault) is ValueError else OperatorTypeError
        raise error(f"{what} must be {describe(annotation)}; got {value!r}") from None
