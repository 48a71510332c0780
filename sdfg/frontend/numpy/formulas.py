"""What each ufunc computes, once its operands have the dtypes of the loop that NumPy would choose."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.frontend.numpy.extents import check
from sdfg.frontend.numpy.primitives import cast, convert, elementwise, reduce
from sdfg.frontend.tensor import Tensor
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.types import BOOL, FLOAT64, INT64, DType, kind, working_dtype
from sdfg.library.sorting import signed

Formula = Callable[..., Any]

# Each rounding of a product adds up to one ULP, and a power is promised within 3.5.
ACCURATE_POWERS = (-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4)
LARGEST_UNROLLED_POWER = 64


def select(condition: Any, then: Any, otherwise: Any) -> Tensor:
    """One side may be a number, which takes the other's dtype."""
    dtype = then.dtype if isinstance(then, Tensor) else otherwise.dtype
    return elementwise("select", convert(then, dtype), convert(otherwise, dtype), condition)


def _row(name: str) -> Formula:
    return functools.partial(elementwise, name)


def _of_floats(name: str, otherwise: Formula) -> Formula:
    return lambda x: elementwise(name, x) if kind(x.dtype) == "f" else otherwise(x)


def _copied(x: Tensor) -> Tensor:
    return elementwise("copy", x)


def _never(x: Tensor) -> Tensor:
    return elementwise("ne", x, x)


def _logical(name: str) -> Formula:
    return lambda *operands: elementwise(name, *(cast(tensor, BOOL) for tensor in operands))


def _rounded_once(formula: Formula) -> Formula:
    """A formula of several steps works in float32 on floats of 16 bits."""
    return lambda *operands: cast(formula(*(cast(x, working_dtype(x.dtype)) for x in operands)), operands[0].dtype)


def _comparison(name: str) -> Formula:
    def compare(a: Tensor, b: Tensor) -> Tensor:
        if a.dtype == b.dtype:
            return elementwise(name, a, b)
        # int64 beside uint64: a negative number is below every unsigned one.
        signed, unsigned = (a, b) if a.dtype == INT64 else (b, a)
        verdict = FUNCTIONS[name].reference(*((-1, 0) if signed is a else (0, -1)))
        return select(signed < 0, verdict, elementwise(name, cast(a, unsigned.dtype), cast(b, unsigned.dtype)))

    return compare


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    if exponent.dtype.kind == "i":
        negative = reduce("any", exponent < 0, range(exponent.ndim), BOOL)
        check(~negative.expression, ValueError, "Integers to negative integer powers are not allowed")
    return elementwise("pow", base, exponent)


def _by_squaring(base: Any, exponent: float) -> Any:
    if exponent == 0.5:
        return np.sqrt(base)
    if exponent % 1:
        root = np.sqrt(base)
        magnitude = abs(1 / root) if exponent == -0.5 else base * root if exponent > 0 else 1 / root / base
        return select(base == -np.inf, np.inf if exponent > 0 else 0, magnitude)
    if exponent < 0:
        return _by_squaring(1 / base, -exponent)
    if exponent < 2:
        return base if exponent else np.ones_like(base)
    half = _by_squaring(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def constant_power(base: Tensor, exponent: float) -> Tensor | None:
    """A power as products, a quotient and a square root, where that is accurate."""
    unrolled = abs(exponent) <= LARGEST_UNROLLED_POWER and exponent % 1 == 0
    if kind(base.dtype) != "f":
        if exponent < 0:
            raise ValueError("Integers to negative integer powers are not allowed")
        inner = base.dtype if unrolled else None
    elif exponent in ACCURATE_POWERS:
        inner = working_dtype(base.dtype)
    else:
        inner = FLOAT64 if unrolled and base.dtype != FLOAT64 else None
    if inner is None:
        return None
    return _copied(base) if exponent == 1 else cast(_by_squaring(cast(base, inner), exponent), base.dtype)


def _reciprocal(x: Tensor) -> Tensor:
    return 1 / x if kind(x.dtype) == "f" else cast(1 / cast(x, FLOAT64), x.dtype)


def _skipping_nan(beats: str) -> Formula:
    return lambda a, b: select(np.isnan(a), b, select(elementwise(beats, b, a), b, a))


def _log_add_exp(exponential: Formula, log_of_base: float) -> Formula:
    def formula(a: Any, b: Any) -> Any:
        gap = select(a == b, 0, -abs(a - b))  # equal infinities have no difference
        return np.maximum(a, b) + np.log1p(exponential(gap)) / log_of_base

    return _rounded_once(formula)


def _modf(x: Any) -> tuple[Any, Any]:
    whole = np.trunc(x)
    return np.copysign(select(np.isinf(x), 0, x - whole), x), whole


def _times_power_of_two(x: Any, exponent: Any) -> Any:
    """In float64 and in three exact factors, since 2**exponent alone may overflow where the product does not."""
    exponent = np.clip(cast(exponent, INT64), -2200, 2200)
    # Only the last step may round, so it takes all that it can.
    last = np.clip(exponent, -1022, 1023)
    middle = np.clip(exponent - last, -1022, 1023)
    product = cast(x, FLOAT64)
    for step in (exponent - last - middle, middle, last):
        product = product * _same_bits(step + 1023 << 52, FLOAT64)
    return cast(product, x.dtype)


def _frexp(x: Any) -> tuple[Any, Any]:
    """Subnormal numbers are first scaled up, so that their bits too hold the exponent."""
    wide: Any = cast(x, working_dtype(x.dtype))
    limits, is_regular = np.finfo(wide.dtype), np.isfinite(wide) & (wide != 0)
    is_small, field = abs(wide) < 1, (1 << limits.nexp) - 1
    bits: Any = _same_bits(select(is_small, wide * 2.0**limits.nmant, wide), signed(wide.dtype))
    exponent = (bits >> limits.nmant & field) - field // 2 + 1
    exponent = select(is_regular, select(is_small, exponent - limits.nmant, exponent), 0)
    fraction = _same_bits(bits & ~(field << limits.nmant) | field // 2 - 1 << limits.nmant, wide.dtype)
    return cast(select(is_regular, fraction, wide), x.dtype), exponent


def _same_bits(x: Tensor, dtype: DType) -> Tensor:
    return elementwise("bitcast", x, dtype=dtype)


def _spacing(x: Any) -> Any:
    # NumPy steps away from zero, but for float16, where it steps up.
    towards = np.inf if x.dtype == np.float16 else select(x < 0, -np.inf, convert(np.inf, x.dtype))
    return select(np.isinf(x), np.nan, np.nextafter(x, towards) - x)


FORMULAS: dict[np.ufunc, Formula] = {
    **{row.reference: _row(name) for name, row in FUNCTIONS.items() if isinstance(row.reference, np.ufunc)},
    **{getattr(np, name): _of_floats(name, _copied) for name in ("floor", "ceil", "trunc")},
    np.equal: _comparison("eq"),
    np.not_equal: _comparison("ne"),
    np.less: _comparison("lt"),
    np.less_equal: _comparison("le"),
    np.greater: _comparison("gt"),
    np.greater_equal: _comparison("ge"),
    np.isnan: _of_floats("isnan", _never),
    np.isinf: _of_floats("isinf", _never),
    np.isfinite: _of_floats("isfinite", lambda x: ~_never(x)),
    np.logical_and: _logical("and"),
    np.logical_or: _logical("or"),
    np.logical_xor: _logical("xor"),
    np.logical_not: _logical("not"),
    np.positive: _copied,
    np.conjugate: _copied,
    np.fabs: _row("abs"),
    np.square: lambda x: elementwise("mul", x, x),
    np.reciprocal: _reciprocal,
    np.power: _power,
    np.float_power: _row("pow"),
    np.fmax: _skipping_nan("gt"),
    np.fmin: _skipping_nan("lt"),
    np.divmod: lambda a, b: (a // b, a % b),
    np.logaddexp: _log_add_exp(np.exp, 1),
    np.logaddexp2: _log_add_exp(np.exp2, math.log(2)),
    np.heaviside: lambda x, middle: select(x == 0, middle, select(np.isnan(x), x, cast(x > 0, x.dtype))),
    **dict.fromkeys((np.deg2rad, np.radians), _rounded_once(lambda x: x * (math.pi / 180))),
    **dict.fromkeys((np.rad2deg, np.degrees), _rounded_once(lambda x: x * (180 / math.pi))),
    np.modf: _modf,
    np.ldexp: _times_power_of_two,
    np.frexp: _frexp,
    np.spacing: _spacing,
    np.bitwise_count: lambda x: elementwise("popcount", abs(x)),
}
