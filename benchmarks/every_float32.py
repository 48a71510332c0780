"""Finds, among all 2**32 inputs, the stretch in which a float32 function is furthest from its float64 version.

The comparison is itself compiled, so a function takes seconds. `accuracy.py` checks the float64 versions, and judges
the stretch that is found here by mpmath.
"""

import functools
import math

import mpmath
import numpy as np

import sdfg
from sdfg.frontend.numpy.primitives import elementwise
from sdfg.ir.expr import bitcast
from sdfg.ir.types import FLOAT64, INT64

CHUNK = 1 << 15  # inputs; they share their sign and exponent
FLOAT32 = np.finfo(np.float32)

# Past this size these are 0, 1 or infinite in float32. In float64 they would go on, and take a slow path.
FLAT_BEYOND, FLAT = 200, ("expm1", "sinh", "cosh")
CIRCULAR = ("sin", "cos", "tan")
_STEPS, _ENDS = np.arange(CHUNK, dtype=np.uint32), np.array([0, -1])


def _inputs(first):
    return (_STEPS + first).view(np.float32)


@sdfg.register
class PerUlp(sdfg.Operator):
    """One over the float32 ULP of each float64, from the bits of its exponent."""

    name = "accuracy.per_ulp"

    def expand(self, emit, x, y):
        with emit.map(*x.shape) as at:
            exponent = bitcast(x[at], INT64) & (0x7FF << 52)
            y[at] = bitcast((0x7FE << 52) - exponent, FLOAT64) * 2.0**FLOAT32.nmant


def _largest_error(got, want):
    """In ULP, as `accuracy.errors` counts them."""
    ulps = abs(got - want) * PerUlp()(np.clip(abs(want), FLOAT32.smallest_normal, FLOAT32.max))
    same = (got == want.astype(np.float32)) | (np.isnan(got) & np.isnan(want))
    return np.where(ulps < np.inf, ulps, np.where(same, 0, np.inf)).max()


@sdfg.jit
def _is_worst_at_an_end(x, got):
    """Where all results are one value, or all are their inputs, the true function draws away from them steadily."""
    return (got == got[0]).all() | np.isnan(got).all() | (got == x).all()


def _directly(name, x, got):
    wide = x.astype(np.float64)
    return _largest_error(got, elementwise(name, np.clip(wide, -FLAT_BEYOND, FLAT_BEYOND) if name in FLAT else wide))


def _by_half_turns(name, x, got, per_unit, high, middle, low):
    """For large angles, which are slow in float64. Each is a whole number of units, of so many half turns each."""
    units = x.astype(np.float64) * per_unit

    def sine(shift):
        turns = units * high + shift
        whole = np.rint(turns + units * middle)
        rest = turns - whole + units * middle + units * low
        return np.sin(np.pi * rest) * (1 - 2 * (whole - 2 * np.floor(whole / 2)))

    return _largest_error(got, sine(0) / sine(0.5) if name == "tan" else sine(0.5 * (name == "cos")))


@functools.cache
def _half_turns(exponent):
    """For inputs below 2**exponent. The first two parts have so few bits that their products are exact."""
    with mpmath.workprec(300):
        unit = mpmath.ldexp(1, exponent - FLOAT32.nmant - 1)
        turns = unit / mpmath.pi % 2
        high, leading = (mpmath.floor(turns * 2**bits) / 2**bits for bits in (27, 54))
        return [np.float64(part) for part in (1 / unit, high, leading - high, turns - leading)]


def worst_stretch(name, function, every=1):
    """The largest error, and the inputs around it. With `every`, only one stretch in so many is looked at."""
    directly, by_half_turns = (sdfg.jit(functools.partial(judge, name)) for judge in (_directly, _by_half_turns))

    def error(first):
        x = _inputs(np.uint32(first))
        got = function(x)
        if _is_worst_at_an_end(x, got):
            x, got = x[_ENDS], got[_ENDS]
        if name in CIRCULAR and 1 <= abs(x[0]) < np.inf:
            return by_half_turns(x, got, *_half_turns(math.frexp(x[0])[1]))
        return directly(x, got)

    largest, first = max((error(first), first) for first in range(0, 1 << 32, CHUNK * every))
    return float(largest), _inputs(np.uint32(first))
