"""The gamma function and its logarithm. Both come from Stirling's formula, in pairs of float64s."""

import math

from sdfg.codegen.math.exponentials import exp_of_sum
from sdfg.codegen.math.floats import Pair, polynomial, smallest_normal, table
from sdfg.codegen.math.logarithms import long_log
from sdfg.codegen.math.primitives import Processor, below, iterate, muladd, rarely
from sdfg.ir.expr import Expr, apply, cast, constant, select
from sdfg.ir.types import FLOAT64

_LARGEST_SIZE = 200  # from here on, gamma is infinite or zero
_EXACT_FACTORIALS = 23  # in float64
_NEAR_ZERO = 0.5625  # a smaller logarithm has lost too many of its bits to cancellation
_DIP = (0.5, 2.875)  # it holds the positive x with so small a logarithm
_DIP_CENTRE = 1.2


def gamma(x: Expr, cpu: Processor) -> Expr:
    if x.dtype != FLOAT64:
        return cast(gamma(cast(x, FLOAT64), cpu), x.dtype)
    size, whole = exp_of_sum(*_long_log_gamma(x, below(_LARGEST_SIZE, abs(x)), cpu)), apply("floor", x)
    usual = select((x < 0) & apply("rint", whole * 0.5).ne(whole * 0.5), -size, size)
    usual = rarely(_is_at_a_pole(x), select(abs(x) < 1, 1 / x, math.nan), usual)
    is_factorial = whole.eq(x) & (x > 0) & (x <= _EXACT_FACTORIALS)
    first = (constant(1, FLOAT64), select(is_factorial, x - 1, 0))
    factorial = iterate(first, lambda _product, count: count > 1, lambda product, count: (product * count, count - 1))
    return rarely(is_factorial, factorial, usual)


def log_gamma(x: Expr, cpu: Processor) -> Expr:
    if x.dtype != FLOAT64:
        return cast(log_gamma(cast(x, FLOAT64), cpu), x.dtype)
    high, low = _long_log_gamma(x, abs(x), cpu)
    usual = high + low
    usual = rarely(_is_at_a_pole(x) | usual.ne(usual), select(abs(x) >= 1, math.inf, -apply("log", abs(x))), usual)
    is_near_zero = (x < 0) & (abs(usual) < _NEAR_ZERO)
    usual = rarely(is_near_zero, _by_recurrence(select(is_near_zero, x, 1), cpu), usual)
    return rarely((x > _DIP[0]) & (x < _DIP[1]), _in_the_dip(x, cpu), usual)


def _divisor(x: Expr) -> Expr:
    """With z = |x| + 1 below 1 and z = x from there on, |gamma(x)| is gamma(z) over this, or 1 / gamma(z) over it."""
    r = abs(x - apply("rint", x))
    sine = muladd(r * r * r, polynomial(r * r, table("sine of half turns", x)), r)  # sin(pi r) / pi
    return select(x < 0, sine, below(1, x))


def _is_at_a_pole(x: Expr) -> Expr:
    """Or subnormal, or NaN, or minus infinity."""
    return ~(_divisor(x) >= smallest_normal(x))


def _long_log_gamma(x: Expr, size: Expr, cpu: Processor) -> Pair:
    """Good to about 2**-53 in absolute terms, as long as gamma itself is finite."""
    z, lost = Pair.of(size).plus(Pair.of(select(x < 1, constant(1, x.dtype), 0)))
    inverse, logarithm = 1 / z, long_log(z, cpu).scaled(2)
    rest = Pair(polynomial(inverse - 0.5, table("stirling", x)), lost * muladd(inverse, -0.5, logarithm.high))
    of_z = logarithm.plus(Pair.of(constant(-1, x.dtype))).times(z - 0.5, cpu).plus(rest)
    signed = of_z.scaled(select(x < 0, constant(-1, x.dtype), 1))
    return signed.plus(long_log(_divisor(x), cpu).scaled(-2))


def _in_the_dip(x: Expr, cpu: Processor) -> Expr:
    """The zeros at 1 and 2 are factors."""
    rest = polynomial((x - _DIP_CENTRE) / (x + _DIP_CENTRE), table("log gamma", x))
    high, low = Pair.of(x).plus(Pair.of(constant(-2, x.dtype))).times(x - 1, cpu).times(rest, cpu)
    return high + low


def _by_recurrence(x: Expr, cpu: Processor) -> Expr:
    """Near the negative zeros, in twice the precision: 1 / gamma(x) is x (x + 1) ... r / gamma(1 + r)."""
    r, highs, lows = x - apply("floor", x + 0.5), table("inverse gamma", x), table("inverse gamma, low", x)
    inverse = Pair.of(polynomial(r, highs[len(lows) :]))
    for high, low in reversed(list(zip(highs, lows, strict=False))):
        inverse = inverse.times(r, cpu).plus(Pair(constant(high, x.dtype), constant(low, x.dtype)))

    def step(_excess: Expr, high: Expr, low: Expr, factor: Expr) -> tuple[Expr, ...]:
        high, low = Pair(high, low).times(abs(factor), cpu)
        return (high - 1) + low, high, low, factor + 1

    return -apply("log1p", iterate((x, *inverse, x), lambda *state: state[-1] < 0.5, step))
