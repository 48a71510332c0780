"""exp and the functions that are built on it. Each writes x as n*ln2 + r, with n an integer and |r| <= ln2/2."""

import math
from collections.abc import Callable, Sequence

from sdfg.codegen.math.floats import as_exponent, flip_sign, format_of, polynomial, rounder, subtract_multiple, table
from sdfg.codegen.math.primitives import (
    Processor,
    above,
    below,
    bitcast,
    libm,
    muladd,
    primitive,
    rarely,
    right,
    signed,
    unsigned,
)
from sdfg.ir.expr import Expr, apply, constant, select
from sdfg.ir.types import FLOAT32, FLOAT64

LN2 = math.log(2)

_Reduction = Callable[[Expr, int], tuple[Expr, Expr]]

# Past these sizes tanh rounds to 1, and sigmoid to 1 or 0.
_TANH_LIMIT = {FLOAT32: 10, FLOAT64: 20}
_SIGMOID_LIMITS = {FLOAT32: (-105, 20), FLOAT64: (-746, 40)}


def _clamp(x: Expr, low: float, high: float) -> Expr:
    """NaN passes through."""
    return below(high, above(low, x))


def widest_exponent(x: Expr) -> int:
    """The largest |n| that `_scale` takes."""
    return 2 * format_of(x).bias


def _scale(x: Expr, rounded: Expr) -> Expr:
    """x * 2**n, where `rounded` is n + rounder(x, widest_exponent(x)). It overflows and underflows as it should."""
    # Two factors, each in the normal range. At the lowest n they are zero, so a masked -inf meets no slow subnormal.
    first = as_exponent(bitcast(right(unsigned(rounded), 1), x.dtype))
    return x * first * bitcast(unsigned(as_exponent(rounded)) - unsigned(first), x.dtype)


def _reduce(x: Expr, offset: int) -> tuple[Expr, Expr]:
    """n + rounder(x, offset), and r."""
    rounded = muladd(x, 1 / LN2, rounder(x, offset))
    return rounded, subtract_multiple(x, rounded - rounder(x, offset), table("ln2", x))


def _small_expm1(r: Expr) -> Expr:
    return muladd(r * r, polynomial(r, table("expm1", r)), r)


def exp(x: Expr, cpu: Processor) -> Expr:
    return _power(x, LN2, table("exp", x), _reduce, cpu)


def exp2(x: Expr, cpu: Processor) -> Expr:
    def reduce(x: Expr, offset: int) -> tuple[Expr, Expr]:
        rounded = x + rounder(x, offset)
        return rounded, x - (rounded - rounder(x, offset))

    return _power(x, 1, table("exp2", x), reduce, cpu)


def _power(x: Expr, doubling: float, terms: Sequence[float], reduce: _Reduction, cpu: Processor) -> Expr:
    """The exponential function that doubles as x grows by `doubling`.

    The polynomial is scaled down, so that one normal factor reaches the subnormals, and zero at the lowest n. That
    leaves it short at the top, which takes a second factor.
    """
    _, mantissa, bias = format_of(x)
    lowered, raised = mantissa + 2, 2 * mantissa
    least, most = -(bias + lowered) * doubling, (bias + 2) * doubling
    if cpu.scales:  # a masked -inf gets a zero to scale, since Intel's CPUs take long over an underflow
        rounded, r = reduce(below(most, x), 0)
        return primitive("scale", select(x < least, 0, polynomial(r, (1, *terms))), rounded - rounder(x))
    rounded, r = reduce(above(least, x), bias + lowered)
    small = polynomial(r, [term * 2.0**-lowered for term in (1, *terms)])
    large = select(x > most, math.inf, small * as_exponent(rounded - raised) * 2.0**raised)
    limit = constant((bias - lowered) * doubling, x.dtype)
    is_large = signed(x) > limit.bits if x.dtype == FLOAT32 else x > limit  # one integer maximum serves two vectors
    return rarely(is_large, large, small * as_exponent(rounded))


def exp_of_sum(high: Expr, low: Expr) -> Expr:
    """For a tiny `low`, and |high| up to widest_exponent * ln2."""
    rounded, r = _reduce(high, widest_exponent(high))
    return _scale(1 + _small_expm1(r + low), rounded)


def _near_overflow(x: Expr) -> Expr:
    return x > format_of(x).bias * LN2


def _bounded_expm1(x: Expr) -> Expr:
    """For x that is neither `_near_overflow` nor as far below zero."""
    rounded, r = _reduce(x, format_of(x).bias)
    power = as_exponent(rounded)
    return muladd(power, _small_expm1(r), power - 1)


def expm1(x: Expr) -> Expr:
    usual = _bounded_expm1(above(-format_of(x).mantissa, x))
    return rarely(_near_overflow(x), libm("expm1", x), apply("copysign", usual, x))


def sinh(x: Expr) -> Expr:
    grown = _bounded_expm1(abs(x))
    return rarely(_near_overflow(abs(x)), libm("sinh", x), flip_sign(0.5 * (grown + grown / (grown + 1)), x))


def cosh(x: Expr) -> Expr:
    grown = _bounded_expm1(abs(x)) + 1
    return rarely(_near_overflow(abs(x)), libm("cosh", x), muladd(grown, 0.5, 0.5 / grown))


def tanh(x: Expr) -> Expr:
    """With |x| = n*ln2/2 + r and e = r*coth(r), exp(2r) is (e + r) / (e - r), so one division does for everything.

    ln2 needs only one piece: its error grows with n, but tanh flattens faster.
    """
    size = below(_TANH_LIMIT[x.dtype], abs(x))
    shift = rounder(x, format_of(x).bias - 1)
    rounded = muladd(size, 2 / LN2, shift)
    r = muladd(rounded - shift, -LN2 / 2, size)
    even = polynomial(r * r, (1, *table("tanh", x)))
    weight = as_exponent(rounded) - 0.5
    return flip_sign(muladd(weight, even + r, r) / muladd(weight, even + r, even), x)


def sigmoid(x: Expr) -> Expr:
    """With e = r*coth(r/2), exp(-x) is 2**-n * (e - r) / (e + r).

    Both sides of the one division are scaled down, so that 2**-n stays finite where the result is subnormal.
    """
    width, _, bias = format_of(x)
    x = _clamp(x, *_SIGMOID_LIMITS[x.dtype])
    shift = rounder(x, bias - width)
    rounded = muladd(x, -1 / LN2, shift)
    r = subtract_multiple(x, shift - rounded, table("ln2", x))
    even = polynomial(r * r, (2, *table("sigmoid", x)))
    numerator = (even + r) * 2.0**-width
    return numerator / muladd(as_exponent(rounded), even - r, numerator)
