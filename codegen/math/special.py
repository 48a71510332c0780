"""The error function and its complement."""

from sdfg.codegen.math.exponentials import exp_of_sum
from sdfg.codegen.math.floats import exact_product, flip_sign, polynomial, table
from sdfg.codegen.math.primitives import Processor, below, muladd
from sdfg.ir.expr import Expr, select
from sdfg.ir.types import FLOAT32, FLOAT64

# From this size on the result is exactly 1, with FMA and without.
_LIMIT = {FLOAT32: 4, FLOAT64: 6}
_COMPLEMENT_LIMIT = {FLOAT32: 11, FLOAT64: 28}  # and from this one erfc is 0
_COMPLEMENT_CENTRE = 3


def erf(x: Expr) -> Expr:
    """1 - (1 - g/4)**4, for a polynomial g. The power flattens the tail, so one polynomial covers the whole range."""
    size = below(_LIMIT[x.dtype], abs(x))
    g = muladd(size, polynomial(size, table("erf", x)), size)
    h = muladd(g * (-1 / 8), g, g)  # 1 - h/2 is the square of 1 - g/4
    return flip_sign(muladd(h * (-1 / 4), h, h), x)


def erfc(x: Expr, cpu: Processor) -> Expr:
    """exp(-x**2) / (1 + x*h), where h rises from 1.13 to 1.77. The square is exact, since exp magnifies its error."""
    size = below(_COMPLEMENT_LIMIT[x.dtype], abs(x))
    square, lost = exact_product(size, size, cpu)
    rest = polynomial(size / (size + _COMPLEMENT_CENTRE) - 0.5, table("erfc", x))  # h - 1.5
    tail = exp_of_sum(-square, -lost) / (size + muladd(size, rest + 0.5, 1))
    return select(x < 0, 2 - tail, tail)
