"""Transforms of a few points, written out as scalar expressions."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass

from sdfg.frontend.dispatch import active_builder
from sdfg.frontend.numpy.primitives import from_expression
from sdfg.ir.expr import Expr


@dataclass(frozen=True)
class Point:
    real: Expr
    imag: Expr

    def __add__(self, other: "Point") -> "Point":
        return Point(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Point") -> "Point":
        return Point(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Point") -> "Point":
        return Point(self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real)

    def scaled(self, factor: float) -> "Point":
        return Point(self.real * factor, self.imag * factor)

    def held(self) -> "Point":
        """In two scalars, so that it is computed once for all its uses."""
        return Point(*(from_expression(active_builder.get(), part).expression for part in (self.real, self.imag)))

    def turned(self, power: int, length: int) -> "Point":
        """Times exp(-2 pi i power / length). Quarter turns take no product, and an eighth takes two."""
        if 4 * power >= length:
            return Point(self.imag, -self.real).turned(4 * power - length, 4 * length)
        if power == 0:
            return self
        if 8 * power == length:
            return Point(self.real + self.imag, self.imag - self.real).scaled(math.sqrt(0.5))
        root = cmath.rect(1, -2 * math.pi * power / length)
        return self.scaled(root.real) + Point(-self.imag, self.real).scaled(root.imag)


def butterfly(points: Sequence[Point]) -> list[Point]:
    count, points = len(points), [point.held() for point in points]
    if count == 2:
        return [points[0] + points[1], points[0] - points[1]]
    factor = next(each for each in range(2, count + 1) if count % each == 0)
    if factor == count:
        return _of_odd_prime(points)
    parts = [butterfly(points[first::factor]) for first in range(factor)]
    columns = [
        butterfly([part[k].turned(first * k, count) for first, part in enumerate(parts)])
        for k in range(count // factor)
    ]
    return [column[j] for j in range(factor) for column in columns]


def _of_odd_prime(points: list[Point]) -> list[Point]:
    """Points j and -j have equal cosines and opposite sines, and so have the frequencies k and -k."""
    count, half = len(points), range(1, (len(points) + 1) // 2)
    sums, gaps = [(points[j] + points[-j]).held() for j in half], [(points[j] - points[-j]).held() for j in half]
    spectrum = [sum(sums, points[0])] * count
    for k in half:
        angles = [2 * math.pi * (j * k % count) / count for j in half]
        even = sum(map(Point.scaled, sums, map(math.cos, angles)), points[0]).held()
        first, *others = map(Point.scaled, gaps, map(math.sin, angles))
        odd = sum(others, first).turned(1, 4).held()
        spectrum[k], spectrum[-k] = even + odd, even - odd
    return spectrum
