"""Raises where one of Python's own numbers would get a value that 64 bits cannot hold.

Products, powers and shifts of integers are checked. Sums are not: they take long to overflow, and a check would keep
a loop from being a reduction. Hashes overflow on purpose and then keep the low bits, which are right all the same, so a
mask withdraws the checks of what it is applied to.
"""

import operator
from collections.abc import Callable
from typing import Any

from sdfg.frontend.numpy.extents import check
from sdfg.frontend.numpy.primitives import convert
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import Expr, apply
from sdfg.ir.nodes import Block
from sdfg.ir.types import FLOAT64, INT64

LARGEST = 2**63 - 1
GROWING = (operator.mul, operator.pow, operator.lshift)
# The low bits of their results depend only on those of their operands.
MODULAR = (*GROWING, operator.add, operator.sub, operator.neg, operator.and_, operator.or_, operator.xor)


def check_as_python(function: Callable[..., Any], operands: list[Any], result: Tensor) -> None:
    if result.dtype == FLOAT64 and function is operator.pow:
        _check_power(result.expression, *operands)
    if result.dtype != INT64:
        return
    earlier = tuple({id(body): body for each in operands for body in getattr(each, "overflow_checks", ())}.values())
    if _keeps_low_bits(function, operands):
        for body in earlier:
            body.clear()
    elif function in MODULAR:
        result.overflow_checks = earlier
    if function in GROWING:
        with result.builder.scope(Block(())) as scope:
            check(_fits(function, *operands), OverflowError, "this Python integer needs over 64 bits. Use a float")
        result.overflow_checks += (scope.body,)


def _keeps_low_bits(function: Callable[..., Any], operands: list[Any]) -> bool:
    """A mask that is not a plain number is trusted."""
    if function is operator.mod:
        return isinstance(operands[1], int) and operands[1] > 0 and operands[1].bit_count() == 1
    return function is operator.and_ and not any(isinstance(each, int) and each < 0 for each in operands)


def _fits(function: Callable[..., Any], left: Any, right: Any) -> Expr:
    if function is operator.lshift and isinstance(right, int):
        function, right = operator.mul, 1 << right
    if function is operator.mul and (isinstance(left, int) or isinstance(right, int)):
        factor, other = (left, right) if isinstance(left, int) else (right, left)
        limit, value = LARGEST // max(abs(factor), 1), convert(other, INT64).expression
        return (value <= limit) & (value >= -limit)
    first, second = convert(left, FLOAT64), convert(right, FLOAT64)
    in_floats: Tensor = (
        first * 2.0**second
        if function is operator.lshift
        else function(first, right if isinstance(right, int) else second)
    )
    return ~(abs(in_floats.expression) >= 2.0**63)


def _check_power(result: Expr, base: Any, exponent: Any) -> None:
    """A whole power that is written out is left alone: it is never complex, and seldom too large."""
    if isinstance(exponent, int | float) and exponent % 1 == 0:
        return
    x, y = (convert(each, FLOAT64).expression for each in (base, exponent))
    is_special = ~apply("isfinite", x) | ~apply("isfinite", y)
    check(result.eq(result) | is_special, ValueError, "this power of a negative number is complex. Use complex(x) ** y")
    if not isinstance(exponent, float) or abs(exponent) > 1:
        check(apply("isfinite", result) | is_special, OverflowError, "this power is too large for a float")
