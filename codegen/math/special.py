"""The error function."""

from sdfg.codegen.math.floats import flip_sign, polynomial, table
from sdfg.codegen.math.primitives import below, muladd
from sdfg.ir.expr import Expr
from sdfg.ir.types import FLOAT32, FLOAT64

# From this size on the result is exactly 1, with FMA and without.
_LIMIT = {FLOAT32: 4, FLOAT64: 6}


def erf(x: Expr) -> Expr:
    """1 - (1 - g/4)**4, for a polynomial g. The power flattens the tail, so one polynomial covers the whole range."""
    size = below(_LIMIT[x.dtype], abs(x))
    g = muladd(size, polynomial(size, table("erf", x)), size)
    h = muladd(g * (-1 / 8), g, g)  # 1 - h/2 is the square of 1 - g/4
    return flip_sign(muladd(h * (-1 / 4), h, h), x)
