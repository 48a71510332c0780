"""The `math` module, and `int`, `float`, `min` and `max`, on numbers that are known only when the program runs."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.capture.values import common_type, is_number
from sdfg.frontend.dispatch import Symbolic, active_builder, at_user_line, implements
from sdfg.frontend.integer import SymbolicInt, integer
from sdfg.frontend.numpy.extents import check, check_fits_an_int, greatest, least, to_size
from sdfg.frontend.numpy.primitives import any_array, convert, dtype_of, from_expression, operand, with_recipe
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import Expr, apply, cast, constant, select
from sdfg.ir.types import FLOAT64, INT64, DType, kind

Test = Callable[..., Expr]


def _is_infinite(x: Expr) -> Expr:
    return apply("isinf", x)


def _is_pole(x: Expr) -> Expr:
    return (x <= 0) & apply("floor", x).eq(x)


# The scalar function behind each, and the arguments for which Python raises ValueError.
REAL_FUNCTIONS: dict[str, tuple[str, Test | None]] = {
    **{name: (name, None) for name in ("exp", "exp2", "expm1", "cbrt", "sinh", "cosh", "tanh", "erf", "copysign")},
    **{name: (name, None) for name in ("isnan", "isinf", "isfinite", "nextafter", "erfc")},
    **{name: (name, _is_infinite) for name in ("sin", "cos", "tan")},
    **{name: (name, lambda x: x <= 0) for name in ("log2", "log10")},
    "log1p": ("log1p", lambda x: x <= -1),
    "gamma": ("gamma", _is_pole),
    "lgamma": ("lgamma", lambda x: _is_pole(x) & ~_is_infinite(x)),
    "sqrt": ("sqrt", lambda x: x < 0),
    "fabs": ("abs", None),
    "asin": ("arcsin", lambda x: abs(x) > 1),
    "acos": ("arccos", lambda x: abs(x) > 1),
    "atan": ("arctan", None),
    "atan2": ("arctan2", None),
    "asinh": ("arcsinh", None),
    "acosh": ("arccosh", lambda x: x < 1),
    "atanh": ("arctanh", lambda x: abs(x) >= 1),
    "fmod": ("fmod", lambda x, y: (_is_infinite(x) | y.eq(0)) & x.eq(x) & y.eq(y)),
    "pow": ("pow", lambda x, y: (x.eq(0) & (y < 0) | (x < 0) & (apply("floor", y) < y)) & ~_is_infinite(x + y)),
}
OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh", "pow", "gamma", "lgamma")


def read_number(value: Any, dtype: DType) -> Expr:
    number = operand(value)
    if isinstance(number, Tensor) and number.ndim:
        raise TypeError(at_user_line("only 0-dimensional arrays can be converted to Python scalars"))
    return convert(number, dtype).expression


def as_number(value: Expr, function: Callable[..., Any], operands: Any, weak: bool = True) -> Tensor:
    builder = active_builder.get()
    result = Tensor(builder, from_expression(builder, value).container, weak=weak, scalar=True)
    # In a loop, asking for the number could unroll it, where a slice can do without.
    return result if builder.facts.ranges else with_recipe(result, function, list(map(operand, operands)))


@implements(float)
def to_float(x: Any, /) -> Tensor:
    return as_number(read_number(x, FLOAT64), float, [x])


def _real(name: str, function: str, is_outside: Test | None, *operands: Any) -> Tensor:
    values = [read_number(value, FLOAT64) for value in operands]
    if is_outside is not None:
        check(~is_outside(*values), ValueError, "math domain error")
    result = as_number(apply(function, *values), getattr(math, name), operands)
    if name in OVERFLOWING:
        was_infinite = functools.reduce(operator.or_, map(_is_infinite, values))
        check(was_infinite | ~_is_infinite(result.expression), OverflowError, "math range error")
    return result


for _name, _row in REAL_FUNCTIONS.items():
    implements(getattr(math, _name))(functools.partial(_real, _name, *_row))


@implements(math.log)
def log(x: Any, base: Any = None, /) -> Any:
    return _real("log", "log", lambda x: x <= 0, x) if base is None else log(x) / log(base)


@implements(math.hypot)
def hypot(*coordinates: Any) -> Tensor:
    values = [abs(read_number(value, FLOAT64)) for value in coordinates]
    return as_number(functools.reduce(functools.partial(apply, "hypot"), values), math.hypot, coordinates)


@implements(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Tensor:
    operands = (a, b, rel_tol, abs_tol)
    x, y, relative, absolute = (read_number(value, FLOAT64) for value in operands)
    check(~((relative < 0) | (absolute < 0)), ValueError, "tolerances must be non-negative")
    gap = abs(x - y)
    is_near = (gap <= relative * abs(x)) | (gap <= relative * abs(y)) | (gap <= absolute)
    is_close = x.eq(y) | is_near & ~(_is_infinite(x) | _is_infinite(y))
    return as_number(is_close, lambda a, b, r, t: math.isclose(a, b, rel_tol=r, abs_tol=t), operands)


implements(math.frexp)(lambda x, /: tuple(part.item() for part in np.frexp(to_float(x))))
implements(math.modf)(lambda x, /: tuple(part.item() for part in np.modf(to_float(x))))
implements(math.dist)(lambda p, q, /: hypot(*(a - b for a, b in zip(p, q, strict=True))))
implements(float.is_integer)(lambda x, /: (np.fmod(to_float(x), 1) == 0).item())


@implements(math.ldexp)
def ldexp(x: Any, i: Any, /) -> Tensor:
    result: Tensor = np.ldexp(to_float(x), any_array(i)).item()
    check(_is_infinite(read_number(x, FLOAT64)) | ~_is_infinite(result.expression), OverflowError, "math range error")
    return result


@implements(math.ulp)
def ulp(x: Any, /) -> Tensor:
    size = abs(read_number(x, FLOAT64))
    above, below = (apply("nextafter", size, end) for end in (math.inf, 0))
    return as_number(select(_is_infinite(above), size - below, above - size), math.ulp, [x])


@implements(math.remainder)
def remainder(x: Any, y: Any, /) -> Tensor:
    """Of twice the divisor first, which tells whether the quotient is even."""
    divisor = abs(read_number(y, FLOAT64))
    rest = _real("fmod", *REAL_FUNCTIONS["fmod"], x, 2 * to_float(y)).expression
    once = abs(rest) - divisor
    size = select(2 * abs(rest) <= divisor, abs(rest), select(2 * once < divisor, once, once - divisor))
    return as_number(size * apply("copysign", constant(1, FLOAT64), rest), math.remainder, [x, y])


@implements(math.radians)
def radians(x: Any, /) -> Any:
    return to_float(x) * (math.pi / 180)


@implements(math.degrees)
def degrees(x: Any, /) -> Any:
    return to_float(x) * (180 / math.pi)


def _whole(function: Callable[..., Any], rounding: str, x: Any, /) -> Any:
    if isinstance(x, SymbolicInt):
        return x
    dtype = dtype_of(operand(x))
    if kind(dtype) != "f" and dtype != np.uint64:
        return as_number(read_number(x, INT64), function, [x])
    value = read_number(x, FLOAT64 if kind(dtype) == "f" else dtype)
    check_fits_an_int(value)
    if kind(dtype) == "f" and rounding != "trunc":  # the cast truncates, and floats near the limit are whole
        value = apply(rounding, value)
    return as_number(cast(value, INT64), function, [x])


for _function, _rounding in ((int, "trunc"), (math.trunc, "trunc"), (math.floor, "floor"), (math.ceil, "ceil")):
    implements(_function)(functools.partial(_whole, _function, _rounding))


def _extreme(function: Callable[..., Any], /, *values: Any, **options: Any) -> Any:
    if options or len(values) < 2 or not all(is_number(value) or np.ndim(value) == 0 for value in values):
        return function(*values, **options)
    if not any(isinstance(value, Symbolic) for value in values):
        return function(values)
    if all(isinstance(value, int | SymbolicInt) for value in values):
        index = functools.reduce(least if function is min else greatest, map(to_size, values))
        return integer(active_builder.get(), index)
    dtype, weak = common_type(values)

    def better(best: Expr, other: Expr) -> Expr:
        """Python keeps the first unless the second beats it, which NaN never does."""
        if kind(dtype) != "f":
            return apply(function.__name__, best, other)
        return select(other < best if function is min else other > best, other, best)

    return as_number(functools.reduce(better, (read_number(value, dtype) for value in values)), function, values, weak)


implements(min)(functools.partial(_extreme, min))
implements(max)(functools.partial(_extreme, max))
