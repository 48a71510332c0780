"""Turns what users write for a condition or a scalar into an expression."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfg.errors import GraphError
from sdfg.frontend.source import user_error
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import Expr, Memlet, apply, cast, constant, index_value, read
from sdfg.ir.graph import Container
from sdfg.ir.symbolic import to_index
from sdfg.ir.types import BOOL, FLOAT64, View

if TYPE_CHECKING:
    from sdfg.frontend.builder import Builder

_RELATIONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_CONNECTIVES = {"And": "and", "Or": "or", "Xor": "xor"}
_REAL_FUNCTIONS = {"Add": "add", "Mul": "mul", "Pow": "pow", "Min": "min", "Max": "max"}


def to_scalar(value: Any, builder: "Builder") -> Expr:
    """An expression from a container or its name, a tensor of one element, a bool, a size or a sympy relation."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, str | Container):
        value = builder.tensor(value)
    if isinstance(value, Tensor):
        if value.builder is not builder or any(size != 1 for size in value.view.shape):
            raise user_error(f"expected a single value of this graph; got {value!r}")
        return read(Memlet(value.container.name, value.dtype, View(offset=value.view.offset)))
    if isinstance(value, bool | np.bool_):
        return constant(value, BOOL)
    return from_sympy(value)


def to_condition(value: Any, builder: "Builder") -> Expr:
    return cast(to_scalar(value, builder), BOOL)


def from_sympy(value: Any) -> Expr:
    """A bool from relations, an int64 from integer arithmetic, and a float64 from any other."""
    name = type(value).__name__
    if getattr(value, "is_Relational", False):
        sides = [from_sympy(side) for side in value.args]
        dtype = np.result_type(*(side.dtype for side in sides))
        return apply(_RELATIONS[value.rel_op], *(cast(side, dtype) for side in sides))
    if name in _CONNECTIVES:
        return functools.reduce(functools.partial(apply, _CONNECTIVES[name]), map(from_sympy, value.args))
    if name == "Not":
        return ~from_sympy(value.args[0])
    if name in ("BooleanTrue", "BooleanFalse"):
        return constant(bool(value), BOOL)
    try:
        return index_value(to_index(value))
    except GraphError:
        if getattr(value, "is_number", False) and value.is_extended_real:
            return constant(float(value), FLOAT64)
        if name not in _REAL_FUNCTIONS:
            raise
    dividend, divisor = value.as_numer_denom()
    if divisor != 1:  # sympy holds i / 3 as i * (1/3), which rounds twice
        return cast(from_sympy(dividend), FLOAT64) / cast(from_sympy(divisor), FLOAT64)
    operands = (cast(from_sympy(operand), FLOAT64) for operand in value.args)
    return functools.reduce(functools.partial(apply, _REAL_FUNCTIONS[name]), operands)
