"""What the float32 and float64 functions share: polynomials, the fields of a float, and exact sums and products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sdfg.codegen.math.coefficients import COEFFICIENTS
from sdfg.codegen.math.primitives import Processor, bitcast, left, muladd, sign_bit, unsigned
from sdfg.ir.expr import Expr, Operand, constant
from sdfg.ir.types import FLOAT32, FLOAT64

# Beyond this many terms a polynomial is split into two chains: one more multiplication for half the latency.
LONGEST_CHAIN = 8


class Format(NamedTuple):
    width: int
    mantissa: int  # stored bits
    bias: int


_FORMATS = {FLOAT32: Format(32, 23, 127), FLOAT64: Format(64, 52, 1023)}


def format_of(x: Expr) -> Format:
    return _FORMATS[x.dtype]


def table(name: str, x: Expr) -> tuple[float, ...]:
    return COEFFICIENTS[x.dtype][name]


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Lowest degree first. The last step is always Horner's, which keeps the rounding error low."""
    if len(coefficients) <= LONGEST_CHAIN:
        return _horner(x, coefficients)
    first, second, *rest = coefficients
    tail = muladd(_horner(x * x, rest[1::2]), x, _horner(x * x, rest[::2]))
    return muladd(muladd(tail, x, second), x, first)


def _horner(x: Expr, coefficients: Sequence[float]) -> Expr:
    result: Expr = constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        result = muladd(result, x, coefficient)
    return result


def rounder(x: Expr, offset: int = 0) -> float:
    """Adding this to a small number rounds it to an integer n, and leaves n + offset in the low bits of the sum."""
    return 1.5 * 2.0 ** format_of(x).mantissa + offset


def as_exponent(rounded: Expr) -> Expr:
    """The power of two whose exponent field is the low bits of a sum with `rounder`."""
    return bitcast(left(unsigned(rounded), format_of(rounded).mantissa), rounded.dtype)


def subtract_multiple(x: Expr, count: Expr, pieces: Sequence[float]) -> Expr:
    """x - count * sum(pieces), without cancellation."""
    for piece in pieces:
        x = muladd(count, -piece, x)
    return x


def flip_sign(x: Expr, bits: Expr) -> Expr:
    """-x where the top bit of `bits` is set."""
    return bitcast(unsigned(x) ^ (unsigned(bits) & sign_bit(x.dtype)), x.dtype)


def exact_sum(larger: Expr, smaller: Expr) -> Pair:
    """The rounded sum and what it lost. `larger` may also be zero."""
    total = larger + smaller
    return Pair(total, (larger - total) + smaller)


def exact_product(a: Expr, b: Operand, cpu: Processor) -> tuple[Expr, Expr]:
    """The rounded product and what it lost."""
    product = a * b
    if cpu.fma:
        return product, muladd(a, b, -product)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b if isinstance(b, Expr) else constant(b, a.dtype))
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Expr) -> tuple[Expr, Expr]:
    dropped = format_of(x).mantissa // 2 + 1
    high = bitcast(unsigned(x) & ~constant(2**dropped - 1, unsigned(x).dtype), x.dtype)
    return high, x - high


class Pair(NamedTuple):
    """A number as the sum of two floats, the second of which holds what the first lost."""

    high: Expr
    low: Expr

    @staticmethod
    def of(x: Expr) -> Pair:
        return Pair(x, constant(0, x.dtype))

    def plus(self, other: Pair) -> Pair:
        total = self.high + other.high
        part = total - self.high
        return Pair(total, (self.high - (total - part)) + (other.high - part) + (self.low + other.low))

    def times(self, factor: Expr, cpu: Processor) -> Pair:
        product, lost = exact_product(self.high, factor, cpu)
        return Pair(product, muladd(self.low, factor, lost))

    def scaled(self, power_of_two: Operand) -> Pair:
        return Pair(self.high * power_of_two, self.low * power_of_two)


def smallest_normal(x: Expr) -> float:
    return float(np.finfo(x.dtype).smallest_normal)
