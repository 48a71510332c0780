"""Python's operators. On arrays they are ufuncs; on sizes and other Python numbers they keep Python's meaning."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import Symbolic, active_builder, implements, traced, unsupported
from sdfg.frontend.integer import SymbolicBool, SymbolicInt, integer
from sdfg.frontend.numpy.extents import check, demand, greatest, holds, to_size
from sdfg.frontend.numpy.overflow import check_as_python
from sdfg.frontend.numpy.primitives import array, convert, dtype_of, is_weak, operand, weakened, with_recipe
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index, Poly, product
from sdfg.ir.types import BOOL, FLOAT64, INT64

Operator = Callable[..., Any]

UFUNCS: dict[Operator, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.matmul: np.matmul,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    abs: np.absolute,
}
DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
BITWISE = (operator.and_, operator.or_, operator.xor)


def _is_count(value: Index) -> bool:
    return isinstance(value, int) and value >= 0


# Each gives an index, or None if index arithmetic cannot say it.
ON_INDICES: dict[Operator, Operator] = {
    **{function: function for function in (operator.add, operator.sub, operator.mul, operator.neg)},
    **{function: function for function in (operator.floordiv, operator.mod)},
    operator.pos: lambda a: a,
    operator.invert: lambda a: -1 - a,
    abs: lambda a: greatest(a, -a),
    operator.pow: lambda a, b: product([a] * b) if _is_count(b) else None,
    operator.lshift: lambda a, b: a * 2**b if _is_count(b) else None,
    operator.rshift: lambda a, b: a // 2**b if _is_count(b) else None,
    operator.and_: lambda a, b: a % (b + 1) if _is_count(b) and b & (b + 1) == 0 else None,
}
# The relation of a gap to zero that each comparison stands for.
ORDERINGS: dict[Operator, tuple[Any, Operator]] = {
    operator.lt: ("ge", lambda a, b: b - a - 1),
    operator.le: ("ge", lambda a, b: b - a),
    operator.gt: ("ge", lambda a, b: a - b - 1),
    operator.ge: ("ge", operator.sub),
    operator.eq: ("eq", operator.sub),
    operator.ne: ("ne", operator.sub),
}


def _demand_divisor(divisor: Any) -> None:
    if isinstance(divisor, Tensor):
        check(divisor.expression.ne(0), ZeroDivisionError, "division by zero")
    elif isinstance(divisor, SymbolicInt):
        demand(to_size(abs(divisor)) - 1, "division by zero", ZeroDivisionError)
    elif divisor == 0:
        raise ZeroDivisionError("division by zero")


def _demand_shift(count: Any) -> None:
    if isinstance(count, Tensor):
        check(convert(count, INT64).expression >= 0, ValueError, "negative shift count")
    else:
        demand(to_size(count), "negative shift count")


def _is_negative(value: Any) -> bool:
    """`10 ** -i` is taken for a float also where the loop's index is 0."""
    if not isinstance(value, SymbolicInt):
        return bool(value < 0)
    return not holds(value.index) and bool(holds(-value.index))


def _on_sizes(function: Operator, values: list[Any]) -> Any:
    """The symbolic integer or bool, if index arithmetic can give one."""
    if function in ORDERINGS and isinstance(values[1], float) and math.isfinite(values[1]):
        # Doubled, a fraction compares with integers as the odd number between its neighbours does.
        values = [2 * values[0], math.floor(values[1]) + math.ceil(values[1])]
    if not all(isinstance(value, int | np.integer | SymbolicInt) for value in values):
        return None
    indices = list(map(to_size, values))
    if function in ORDERINGS:
        relation, gap_of = ORDERINGS[function]
        gap = gap_of(*indices)
        return (
            SymbolicBool(active_builder.get(), relation, gap)
            if isinstance(gap, Poly)
            else getattr(operator, relation)(gap, 0)
        )
    result = ON_INDICES[function](*indices) if function in ON_INDICES else None
    if not isinstance(result, Poly):
        return result
    has_long = any(_is_long(operand) for atom in result.atoms for operand in atom.operands)  # as in `n % 2**64`
    return None if has_long else integer(active_builder.get(), result)


def _is_long(value: Any) -> bool:
    return isinstance(value, int) and not -(2**63) <= value < 2**63


def _on_numbers(function: Operator, values: list[Any]) -> Any:
    if function in DIVISIONS:
        _demand_divisor(values[1])
    if function in (operator.lshift, operator.rshift):
        _demand_shift(values[1])
    if not any(isinstance(value, Tensor) for value in values) and (result := _on_sizes(function, values)) is not None:
        return result
    inputs = values
    if function not in BITWISE:
        inputs = [convert(value, INT64) if dtype_of(value) == BOOL else value for value in values]
    if function is operator.pow and not isinstance(values[1], Tensor) and _is_negative(values[1]):
        _demand_divisor(values[0])
        inputs = [convert(values[0], FLOAT64), values[1]]
    if function not in ORDERINGS and all(dtype_of(value).kind != "f" for value in values):
        if function is operator.truediv:
            inputs = [convert(value, FLOAT64) for value in inputs]
        elif any(map(_is_long, values)):
            raise unsupported("arithmetic with a Python integer of over 64 bits", "Use np.uint64, which wraps around")
    result = with_recipe(weakened(traced(UFUNCS[function], *inputs)), function, values)
    check_as_python(function, inputs, result)
    return result


def _apply(function: Operator, *operands: Any) -> Any:
    values = [
        operand(value) if isinstance(value, SymbolicBool) or hasattr(value, "is_Symbol") else value
        for value in operands
    ]
    if all(map(is_weak, values)):
        return _on_numbers(function, values)
    if not any(isinstance(value, Tensor | np.ndarray) and not is_weak(value) for value in values):
        if not any(isinstance(value, np.generic | complex) for value in values):
            return NotImplemented  # `[0] * n` and `n == None` are Python's business
        if function in ORDERINGS and (verdict := _on_sizes(function, values)) is not None:
            return verdict
    if any(getattr(value, "__array_ufunc__", True) is None for value in values):
        return NotImplemented
    return traced(UFUNCS[function], *values)


def _in_place(function: Operator, target: Any, value: Any) -> Any:
    if isinstance(target, np.ndarray) or (isinstance(target, Tensor) and not target.scalar):
        traced(UFUNCS[function], target, value, out=target)
        return target
    return function(target, value)


for _function in UFUNCS:
    implements(_function)(functools.partial(_apply, _function))
    if _augmented := getattr(operator, f"i{_function.__name__.rstrip('_')}", None):
        implements(_augmented)(functools.partial(_in_place, _function))


@implements(divmod)
def quotient_and_remainder(a: Any, b: Any, /) -> Any:
    a, b = (value if isinstance(value, Symbolic) or is_weak(value) else array(value) for value in (a, b))
    return a // b, a % b
