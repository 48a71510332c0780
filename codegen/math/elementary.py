"""The float functions that need no polynomial."""

import math
from fractions import Fraction

from sdfg.codegen.math.floats import format_of, smallest_normal
from sdfg.codegen.math.primitives import (
    Processor,
    above,
    below,
    bitcast,
    fence,
    libm,
    muladd,
    rarely,
    sign_bit,
    unsigned,
)
from sdfg.ir.expr import Constant, Expr, apply, identity, select


def sign(x: Expr) -> Expr:
    return select(abs(x) > 0, apply("copysign", 1, x), abs(x))


def x86_max(a: Expr, b: Expr) -> Expr:
    if _is_number(b):
        return select(a <= b, b, a)
    return _keeping_nan(a, above(a, b))


def x86_min(a: Expr, b: Expr) -> Expr:
    if _is_number(b):
        return select(a >= b, b, a)
    return _keeping_nan(a, below(a, b))


def _is_number(x: Expr) -> bool:
    return isinstance(x, Constant) and not math.isnan(x.value)


def _keeping_nan(a: Expr, extreme: Expr) -> Expr:
    """x86's min and max drop a NaN in their first operand. A true mask is a NaN, so one `or` puts it back."""
    if _is_number(a):
        return extreme
    bits = unsigned(fence(extreme))
    return bitcast(bits | select(apply("isnan", a), identity("and", bits.dtype), 0), a.dtype)


def by_short_divisor(x: Expr, divisor: Expr, cpu: Processor) -> Expr | None:
    """A quotient as two products, if the divisor is a number with few bits, such as 255 or a length.

    Such a quotient is never near the middle between two floats, so this rounds as a division does, but for the last
    bit of results that are nearly subnormal. Both parts of the inverse have one sign, which keeps zeros and infinities.
    """
    if not (cpu.fma and isinstance(divisor, Constant) and 1 < abs(divisor.value) < 2.0**32):
        return None
    inverse, mantissa = 1 / Fraction(float(divisor.value)), format_of(x).mantissa
    odd = inverse.denominator // (inverse.denominator & -inverse.denominator)
    if not 1 < odd < 2 ** (mantissa - 4):
        return None
    last_place = Fraction(2) ** (math.frexp(inverse)[1] - 1 - mantissa)
    high = math.trunc(inverse / last_place) * last_place
    return muladd(x, float(high), x * float(inverse - high))


def fmod(a: Expr, b: Expr, cpu: Processor) -> Expr:
    if not cpu.fma:
        return libm("fmod", a, b)
    # The quotient may be one too large. The fused remainder is exact either way.
    quotient = apply("trunc", abs(a) / abs(b))
    rest = muladd(-quotient, abs(b), abs(a))
    usual = apply("copysign", select(rest < 0, rest + abs(b), rest), a)
    return rarely((quotient > 2.0 ** format_of(a).mantissa) | apply("isinf", b), libm("fmod", a, b), usual)


def _signs_differ(rest: Expr, b: Expr) -> Expr:
    return rest.ne(0) & ((rest < 0) ^ (b < 0))


def mod(a: Expr, b: Expr) -> Expr:
    rest = apply("fmod", a, b)
    return apply("copysign", select(_signs_differ(rest, b), rest + b, rest), b)


def floordiv(a: Expr, b: Expr) -> Expr:
    """Python's and NumPy's steps, which keep it consistent with `mod`."""
    rest = apply("fmod", a, b)
    nearly = (a - rest) / b
    nearly = select(_signs_differ(rest, b), nearly - 1, nearly)
    whole = apply("floor", nearly)
    whole = select(nearly - whole > 0.5, whole + 1, whole)
    return select(b.eq(0), a / b, apply("copysign", whole, a / b))


def hypot(a: Expr, b: Expr) -> Expr:
    total = muladd(a, a, b * b)
    safe = (total > smallest_normal(a) * 2.0 ** format_of(a).mantissa) & (total < math.inf)
    return rarely(~safe & (a.ne(0) | b.ne(0)), libm("hypot", a, b), apply("sqrt", total))


def nextafter(a: Expr, b: Expr) -> Expr:
    """Also for the 16-bit floats."""
    bits = unsigned(a)
    stepped = select((a < b) ^ (a < 0), bits + 1, bits - 1)
    moved = bitcast(select(a.eq(0), (unsigned(b) & sign_bit(a.dtype)) | 1, stepped), a.dtype)
    return select((a < b) | (a > b), moved, select(apply("isnan", a), a, b))


def copysign_by_bits(a: Expr, b: Expr) -> Expr:
    top = sign_bit(a.dtype)
    return bitcast((unsigned(a) & ~top) | (unsigned(b) & top), a.dtype)
