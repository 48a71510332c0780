"""The circular functions and their inverses."""

import math

from sdfg.codegen.math.floats import flip_sign, format_of, polynomial, rounder, subtract_multiple, table
from sdfg.codegen.math.primitives import Processor, above, below, convert, left, libm, muladd, rarely, signed, unsigned
from sdfg.ir.expr import Expr, apply, constant, select
from sdfg.ir.types import FLOAT32, FLOAT64

# Up to these sizes the pieces of pi/2 are enough for any remainder. Larger angles go to the C library.
_LARGEST_ANGLE = {FLOAT32: 2.0**17, FLOAT64: 2.0**20}


def _reduce(x: Expr, cpu: Processor) -> tuple[Expr, Expr]:
    """x as n*pi/2 + r: an integer with the low bits of n, and r."""
    rounded = muladd(x, 2 / math.pi, rounder(x))
    n = rounded - rounder(x)
    if cpu.fma:
        return unsigned(rounded), subtract_multiple(x, n, table("quarter turn", x))
    wide = convert(x, FLOAT64)
    r = subtract_multiple(wide, convert(n, FLOAT64), table("short quarter turn", wide))
    return unsigned(rounded), convert(r, x.dtype)


def _is_odd(quadrant: Expr) -> Expr:
    return signed(left(quadrant, 8 * quadrant.dtype.itemsize - 1)) < 0  # a blend looks at the top bit


def _sine(quadrant: Expr, r: Expr) -> Expr:
    sine, cosine = (polynomial(r * r, (1, *table(name, r))) for name in ("sin", "cos"))
    return flip_sign(select(_is_odd(quadrant), cosine, r * sine), left(quadrant, format_of(r).width - 2))


def _with_large_angles(name: str, x: Expr, usual: Expr) -> Expr:
    return rarely(abs(x) > _LARGEST_ANGLE[x.dtype], libm(name, x), usual)


def sin(x: Expr, cpu: Processor) -> Expr:
    return _with_large_angles("sin", x, _sine(*_reduce(x, cpu)))


def cos(x: Expr, cpu: Processor) -> Expr:
    quadrant, r = _reduce(x, cpu)
    return _with_large_angles("cos", x, _sine(quadrant + 1, r))


def tan(x: Expr, cpu: Processor) -> Expr:
    quadrant, r = _reduce(x, cpu)
    odd, even = _is_odd(quadrant), polynomial(r * r, (1, *table("tan", r)))  # r*cot(r)
    return _with_large_angles("tan", x, select(odd, -even, r) / select(odd, r, even))


def _odd_series(name: str, x: Expr, square: Expr) -> Expr:
    return muladd(x * square, polynomial(square, table(name, x)), x)


def _first_quadrant(ratio: Expr, steep: Expr) -> Expr:
    """The angle of a point, from the smaller of its coordinates over the larger."""
    angle = _odd_series("arctan", ratio, ratio * ratio)
    return select(steep, math.pi / 2 - angle, angle)


def arctan(x: Expr) -> Expr:
    size = abs(x)
    return flip_sign(_first_quadrant(below(1, size) / above(1, size), size > 1), x)


def arctan2(y: Expr, x: Expr) -> Expr:
    rise, run = abs(y), abs(x)
    ratio = below(rise, run) / above(run, rise)  # a NaN in either gets through one of the two
    ratio = rarely(ratio.ne(ratio), select(rise.eq(run), below(rise, 1), ratio), ratio)  # 0/0 and inf/inf
    angle = _first_quadrant(ratio, rise > run)
    return flip_sign(select(signed(x) < 0, math.pi - angle, angle), y)


def _folded_arcsin(size: Expr) -> tuple[Expr, Expr]:
    """Whether `size` is at most 1/2; and its arcsine if so, or else half its arccosine."""
    small = size <= 0.5
    square = select(small, size * size, muladd(size, -0.5, 0.5))
    return small, _odd_series("arcsin", select(small, size, apply("sqrt", square)), square)


def arcsin(x: Expr) -> Expr:
    small, angle = _folded_arcsin(abs(x))
    return flip_sign(select(small, angle, muladd(angle, -2, math.pi / 2)), x)


def arccos(x: Expr) -> Expr:
    small, angle = _folded_arcsin(abs(x))
    outer = muladd(flip_sign(angle, x), 2, select(x < 0, constant(math.pi, x.dtype), 0))
    return select(small, math.pi / 2 - flip_sign(angle, x), outer)
