"""Raises where one of Python's own numbers would get a value that 64 bits cannot hold.

Operations on integers are only noted here. `capture.overflow` finds those that need a check.
"""

import operator
from collections.abc import Callable
from typing import Any

from sdfg.frontend.integer import SymbolicInt
from sdfg.frontend.numpy.extents import check
from sdfg.frontend.numpy.primitives import convert
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import Expr, apply, cast, index_value
from sdfg.ir.types import FLOAT64, INT64

ON_INTEGERS: dict[Callable[..., Any], str] = {
    **{getattr(operator, name): name for name in ("add", "sub", "mul", "floordiv", "mod", "pow", "neg", "xor")},
    operator.and_: "and",
    operator.or_: "or",
    operator.invert: "not",
    operator.lshift: "shift_left",
    operator.rshift: "shift_right",
    abs: "abs",
}


def check_as_python(function: Callable[..., Any], operands: list[Any], result: Tensor) -> None:
    if not result.builder.has_python_numbers:
        return
    if result.dtype == FLOAT64 and function is operator.pow:
        _check_power(result.expression, *operands)
    if result.dtype == INT64 and function in ON_INTEGERS:
        result.builder.on_integers[result.container.name] = apply(ON_INTEGERS[function], *map(_integer, operands))


def _integer(value: Tensor | SymbolicInt | int) -> Expr:
    if isinstance(value, Tensor):
        return cast(value.expression, INT64)
    return index_value(value.index if isinstance(value, SymbolicInt) else int(value))


def _check_power(result: Expr, base: Any, exponent: Any) -> None:
    """A whole power that is written out is left alone: it is never complex, and seldom too large."""
    if isinstance(exponent, int | float) and exponent % 1 == 0:
        return
    x, y = (convert(each, FLOAT64).expression for each in (base, exponent))
    is_special = ~apply("isfinite", x) | ~apply("isfinite", y)
    check(result.eq(result) | is_special, ValueError, "this power of a negative number is complex. Use complex(x) ** y")
    if not isinstance(exponent, float) or abs(exponent) > 1:
        check(apply("isfinite", result) | is_special, OverflowError, "this power is too large for a float")
