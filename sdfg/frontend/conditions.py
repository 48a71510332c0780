"""Turns what users write for a condition or a scalar into an expression."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from sdfg.errors import GraphError
from sdfg.ir.expr import Expr, Memlet, apply, cast, constant, index_value, read
from sdfg.ir.graph import Container
from sdfg.ir.symbolic import to_index
from sdfg.ir.types import BOOL, View

_RELATIONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_CONNECTIVES = {"And": "and", "Or": "or", "Xor": "xor"}


def element(container: Container, view: View) -> Expr:
    """The only element of a view."""
    if any(size != 1 for size in view.shape):
        raise GraphError(f"expected a single value; {container.name!r} has the shape {view.shape}")
    return read(Memlet(container.name, container.dtype, View(offset=view.offset)))


def to_scalar(value: Any, containers: Mapping[str, Container]) -> Expr:
    """An expression from a container's name, a tensor of one element, a bool, a size or a sympy relation."""
    from sdfg.frontend.tensor import Tensor

    if isinstance(value, Expr):
        return value
    if isinstance(value, str):
        if value not in containers:
            raise GraphError(f"there is no container {value!r}; declare it with add_container")
        return element(containers[value], containers[value].view)
    if isinstance(value, Tensor):
        return element(value.container, value.view)
    if isinstance(value, bool | np.bool_):
        return constant(value, BOOL)
    return from_sympy(value)


def from_sympy(value: Any) -> Expr:
    """A relation, a combination of relations, or else an integer."""
    name = type(value).__name__
    if getattr(value, "is_Relational", False):
        return apply(_RELATIONS[value.rel_op], *map(from_sympy, value.args))
    if not getattr(value, "is_Boolean", False):
        return index_value(to_index(value))
    if name in _CONNECTIVES:
        return functools.reduce(functools.partial(apply, _CONNECTIVES[name]), map(from_sympy, value.args))
    if name == "Not":
        return ~from_sympy(value.args[0])
    return from_sympy(value.to_nnf()) if value.args else constant(bool(value), BOOL)


def to_condition(value: Any, containers: Mapping[str, Container]) -> Expr:
    return cast(to_scalar(value, containers), BOOL)
