"""log and the functions that are built on it. Each writes x as 2**n * m, with m within a factor sqrt(2) of 1.

With f = m - 1 and s = f / (2 + f), log(m) is 2*artanh(s), a short odd series.
"""

import functools
import math
from collections.abc import Callable
from decimal import Decimal

from sdfg.codegen.math.exponentials import LN2, exp_of_sum, widest_exponent
from sdfg.codegen.math.floats import (
    Pair,
    exact_product,
    exact_sum,
    flip_sign,
    format_of,
    polynomial,
    smallest_normal,
    table,
)
from sdfg.codegen.math.integers import repeated_product
from sdfg.codegen.math.primitives import Processor, bitcast, convert, libm, muladd, rarely, right, signed, unsigned
from sdfg.ir.expr import Constant, Expr, apply, constant, select
from sdfg.ir.types import FLOAT32


def _split(x: Expr) -> tuple[Expr, Expr]:
    """n and m, for a positive normal x."""
    _, mantissa, bias = format_of(x)
    lowest = constant(math.sqrt(0.5), x.dtype).bits
    if x.dtype == FLOAT32:
        shifted = unsigned(x) - lowest
        n = convert(right(signed(shifted), mantissa), x.dtype)
    else:  # AVX2 can neither shift a signed int64 nor convert one
        shifted = unsigned(x) + ((bias << mantissa) - lowest)
        field = right(shifted, mantissa) | constant(2.0**mantissa, x.dtype).bits
        n = bitcast(field, x.dtype) - (2.0**mantissa + bias)
    return n, bitcast((shifted & (2**mantissa - 1)) + lowest, x.dtype)


def _is_unusual(x: Expr) -> Expr:
    """Not positive and normal. The addition wraps infinity and NaN round, so that one signed comparison does."""
    step = 1 << format_of(x).mantissa
    return signed(unsigned(x) + step) < 2 * step


def _edge(x: Expr) -> Expr:
    """The logarithm of zero, a negative number, infinity or NaN."""
    return select(x.eq(0), -math.inf, select(x < 0, math.nan, x))


def _with_edges(name: str, x: Expr, usual: Expr) -> Expr:
    """Zeros are common, in data and in masked lanes, so only subnormals go as far as the C library."""
    subnormal = (x > 0) & (x < smallest_normal(x))
    return rarely(_is_unusual(x), rarely(subnormal, libm(name, x), _edge(x)), usual)


def _log_near_one(m: Expr) -> Expr:
    f = m - 1
    s = f / (m + 1)
    return muladd(s, muladd(s * s, polynomial(s * s, table("log", m)), -f), f)  # 2s is f - s*f


def _normal_log(x: Expr) -> Expr:
    n, m = _split(x)
    return muladd(n, LN2, _log_near_one(m))


def long_log(x: Expr, cpu: Processor) -> Pair:
    """Half the logarithm of a positive normal x, as a sum of two floats that is good to about ten more bits."""
    n, m = _split(x)
    half, inverse = muladd(m, 0.5, -0.5), 2 / (m + 1)
    s = half * inverse
    product, product_low = exact_product(s, half, cpu)
    s_low = ((half - s) - product - product_low) * inverse

    square, square_low = exact_product(s, s, cpu)
    cube, cube_low = exact_product(square, s, cpu)
    third, third_low = table("third", x)
    term, term_low = exact_product(cube, third, cpu)
    low = muladd(muladd(square_low, s, cube_low), third, term_low)
    low = muladd(s_low, polynomial(square, (1, 1, 1)), low)  # the slope of artanh
    low = muladd(n, table("ln2", x)[1] / 2, low)

    series, series_low = exact_sum(s, term)
    high, high_low = exact_sum(n * (table("ln2", x)[0] / 2), series)
    tail = polynomial(square, (third_low, *table("long log", x)))
    return exact_sum(high, muladd(cube, tail, low + series_low + high_low))


def log(x: Expr) -> Expr:
    return _with_edges("log", x, _normal_log(x))


def log2(x: Expr) -> Expr:
    n, m = _split(x)
    return _with_edges("log2", x, muladd(_log_near_one(m), 1 / LN2, n))


def log10(x: Expr) -> Expr:
    """log10(2) comes in two pieces, so that powers of ten give integers."""
    n, m = _split(x)
    high = float(constant(math.log10(2), x.dtype).value)
    low = float(Decimal(2).log10() - Decimal(high))
    return _with_edges("log10", x, muladd(n, high, muladd(_log_near_one(m), math.log10(math.e), n * low)))


def log1p(x: Expr) -> Expr:
    total = x + 1
    usual = _normal_log(total) - ((total - 1) - x) / total
    return rarely(_is_unusual(total), _edge(total), apply("copysign", usual, x))


def _is_huge(x: Expr) -> Expr:
    """Its square may overflow."""
    return x > 2.0 ** (format_of(x).bias // 2)


def arcsinh(x: Expr) -> Expr:
    usual = log1p(abs(x) + x * x / (1 + apply("sqrt", muladd(x, x, 1))))
    return rarely(_is_huge(abs(x)), libm("asinh", x), flip_sign(usual, x))


def arccosh(x: Expr) -> Expr:
    excess = select(x < 1, math.nan, x - 1)
    return rarely(_is_huge(x), libm("acosh", x), log1p(excess + apply("sqrt", muladd(excess, excess, excess + excess))))


def arctanh(x: Expr) -> Expr:
    size = abs(x)
    return flip_sign(0.5 * log1p((size + size) / (1 - size)), x)


def _inverse_cube_root(x: Expr) -> Expr:
    """To over half the bits, for a positive normal x. A float's bits are nearly its logarithm, which gives five."""
    width, mantissa, bias = format_of(x)
    third = right(unsigned(x), width // 2) * (2 ** (width // 2) // 3)
    root = bitcast(int((bias - 0.0495) * 4 / 3 * 2**mantissa) - third, x.dtype)
    for terms in (3,) if x.dtype == FLOAT32 else (3, 1):  # of the series of (1 - error) ** (-1/3)
        error = muladd(-(x * root), root * root, 1)
        root = muladd(root * error, polynomial(error, (1 / 3, 2 / 9, 14 / 81)[:terms]), root)
    return root


def cbrt(x: Expr) -> Expr:
    subnormal = abs(x) < smallest_normal(x)
    size = select(subnormal, abs(x) * 2.0**60, abs(x))
    inverse = _inverse_cube_root(size)
    guess = size * inverse * inverse
    root = muladd(size / (guess * guess) - guess, 1 / 3, guess)  # a step of Newton's
    return select(_is_unusual(size), x, flip_sign(select(subnormal, root * 2.0**-20, root), x))


def _root_base(x: Expr) -> Expr:
    """A fractional power ignores the sign of zero and of infinity."""
    return select(x.eq(-math.inf), math.inf, x + 0)


_KNOWN_POWERS: dict[float, Callable[[Expr], Expr]] = {
    **{count: functools.partial(repeated_product, count=count) for count in range(5)},
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / x / x,
    0.5: lambda x: apply("sqrt", x),  # as NumPy has it for a scalar exponent
    1.5: lambda x: apply("sqrt", _root_base(x)) * _root_base(x),
    -0.5: lambda x: apply("rsqrt", _root_base(x)),
    -1.5: lambda x: apply("rsqrt", _root_base(x)) / _root_base(x),
}


def is_known_power(y: Expr) -> bool:
    """Is it an exponent that needs no logarithm?"""
    return isinstance(y, Constant) and float(y.value) in _KNOWN_POWERS


def power(x: Expr, y: Expr, cpu: Processor) -> Expr:
    if isinstance(y, Constant) and float(y.value) in _KNOWN_POWERS:
        return _KNOWN_POWERS[float(y.value)](x)
    high, low = long_log(abs(x), cpu)
    product, lost = exact_product(high, y + y, cpu)
    size = exp_of_sum(product, muladd(low, y + y, lost))
    in_range = abs(product) < widest_exponent(x) * LN2

    # Zero and negative bases are too common to leave to the C library.
    zero = x.eq(0) & (y >= 0)
    whole = apply("rint", y).eq(y)
    odd = whole & apply("rint", y * 0.5).ne(y * 0.5)
    unsigned_result = select(zero, convert(y.eq(0), x.dtype), select(whole, size, math.nan))
    signed_result = select(odd, flip_sign(unsigned_result, x), unsigned_result)
    slow = rarely(~zero & (_is_unusual(abs(x)) | ~in_range), libm("pow", x, y), signed_result)
    return rarely(_is_unusual(x) | ~in_range, slow, size)
