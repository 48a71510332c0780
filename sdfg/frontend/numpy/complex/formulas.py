"""What each ufunc computes. A formula takes pairs of real arrays of one dtype, and gives a pair or a real array."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Pair: TypeAlias = tuple[Any, Any]


def _choose(condition: Any, then: Pair, otherwise: Pair) -> Pair:
    return np.where(condition, then[0], otherwise[0]), np.where(condition, then[1], otherwise[1])


def _multiply(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _divide(a: Pair, b: Pair) -> Pair:
    """Smith's method, which squares nothing and so does not overflow early."""
    is_flat = abs(b[0]) >= abs(b[1])
    (large, small), (first, second) = _choose(is_flat, b, b[::-1]), _choose(is_flat, a, a[::-1])
    ratio = np.where(large == 0, 0, small / large)
    scale = 1 / np.where(large == 0, 0, large + small * ratio)
    return (first + second * ratio) * scale, (second - first * ratio) * np.where(is_flat, scale, -scale)


def _one(like: Pair) -> Pair:
    return np.ones_like(like[0]), np.zeros_like(like[0])


def _exp(z: Pair) -> Pair:
    x, y = z
    limit = math.floor(math.log(np.finfo(x.dtype).max))  # beyond it the modulus overflows before the parts do
    size, rest = np.exp(np.where(x > limit, x - limit, x)), np.where(x > limit, x.dtype.type(math.exp(limit)), 1)
    turned = size * np.cos(y) * rest, np.where(y == 0, y, size * np.sin(y) * rest)
    return _choose(np.isinf(x) & ~np.isfinite(y), (size, size * 0), turned)


def _sqrt(z: Pair) -> Pair:
    x, y = z
    root = np.where(np.maximum(abs(x), abs(y)) > 1, x.dtype.type(0.5), 2)  # of a scale that keeps the sum in range
    large = np.sqrt((abs(x * root * root) + np.hypot(x * root * root, y * root * root)) / 2) / root
    small = np.where(large == 0, 0, abs(y) / (2 * large))
    real, imag = _choose(np.isinf(y), (abs(y), y), _choose(x < 0, (small, large), (large, small)))
    return real, np.copysign(imag, y)


def _log(z: Pair) -> Pair:
    return np.log(np.hypot(*z)), np.arctan2(z[1], z[0])


def _power(base: Pair, exponent: Pair) -> Pair:
    of_zero = np.where(exponent[0] > 0, np.zeros_like(exponent[0]), np.nan)
    result = _choose((base[0] == 0) & (base[1] == 0), (of_zero, of_zero), _exp(_multiply(exponent, _log(base))))
    return _choose((exponent[0] == 0) & (exponent[1] == 0), _one(base), result)


def whole_power(count: int, base: Pair, exponent: Pair) -> Pair:
    if count <= 0:
        return _divide(_one(base), whole_power(-count, base, exponent)) if count else _one(base)
    if count == 1:
        return base
    half = whole_power(count // 2, base, exponent)
    return _multiply(_multiply(half, half), base) if count % 2 else _multiply(half, half)


def _times_i(z: Pair) -> Pair:
    return -z[1], z[0]


def _turned(formula: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    """f(iz) / i, which makes a circular function of a hyperbolic one, and the other way round."""

    def turned(z: Pair) -> Pair:
        real, imag = formula(_times_i(z))
        return imag, -real

    return turned


def _scaled(z: Pair, factor: float) -> Pair:
    return z[0] * factor, z[1] * factor


def _sinh(z: Pair) -> Pair:
    return np.sinh(z[0]) * np.cos(z[1]), np.where(z[1] == 0, z[1], np.cosh(z[0]) * np.sin(z[1]))


def _cosh(z: Pair) -> Pair:
    return np.cosh(z[0]) * np.cos(z[1]), np.where(z[1] == 0, z[1] * np.sign(z[0]), np.sinh(z[0]) * np.sin(z[1]))


def _tanh(z: Pair) -> Pair:
    """By the rule for the tangent of a sum, in which nothing overflows or cancels."""
    a, b = np.tanh(z[0]), np.tan(z[1])
    divisor = 1 + (a * b) ** 2
    return a * (1 + b * b) / divisor, b / np.cosh(z[0]) ** 2 / divisor


# The inverse functions are Kahan's, whose square roots put each side of a branch cut where its zero's sign says.


def _arcsin(z: Pair) -> Pair:
    (a, b), (c, d) = _sqrt((1 - z[0], -z[1])), _sqrt((1 + z[0], z[1]))
    return np.arctan2(z[0], a * c - b * d), np.arcsinh(a * d - b * c)


def _arccos(z: Pair) -> Pair:
    (a, b), (c, d) = _sqrt((1 - z[0], -z[1])), _sqrt((1 + z[0], z[1]))
    return 2 * np.arctan2(a, c), np.arcsinh(b * c - a * d)


def _arccosh(z: Pair) -> Pair:
    angle, size = _arccos(z)
    return abs(size), np.copysign(angle, z[1])


def _arctanh(z: Pair) -> Pair:
    x, y = abs(z[0]), z[1]
    distance = np.hypot(1 - x, y)
    return np.copysign(np.log1p(4 * x / distance / distance) / 4, z[0]), np.arctan2(
        2 * y, (1 - x) * (1 + x) - y * y
    ) / 2


def _expm1(z: Pair) -> Pair:
    return np.expm1(z[0]) * np.cos(z[1]) - 2 * np.sin(z[1] / 2) ** 2, np.exp(z[0]) * np.sin(z[1])


def _sign(z: Pair) -> Pair:
    size = np.hypot(*z)
    return _choose(size == 0, (size, size), (z[0] / size, z[1] / size))


def _is_nan(z: Pair) -> Any:
    return np.isnan(z[0]) | np.isnan(z[1])


def _ordered(compare: np.ufunc) -> Callable[[Pair, Pair], Any]:
    """By the real parts, and where those are equal by the imaginary ones."""
    return lambda a, b: np.where(a[0] == b[0], compare(a[1], b[1]), compare(a[0], b[0]) & ~_is_nan((a[1], b[1])))[()]


FORMULAS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: lambda a, b: (a[0] + b[0], a[1] + b[1]),
    np.subtract: lambda a, b: (a[0] - b[0], a[1] - b[1]),
    np.multiply: _multiply,
    np.divide: _divide,
    np.power: _power,
    np.negative: lambda z: (-z[0], -z[1]),
    np.positive: lambda z: z,
    np.conjugate: lambda z: (z[0], -z[1]),
    np.square: lambda z: _multiply(z, z),
    np.reciprocal: lambda z: _divide(_one(z), z),
    np.exp: _exp,
    np.sqrt: _sqrt,
    np.log: _log,
    np.exp2: lambda z: _exp(_scaled(z, math.log(2))),
    np.expm1: _expm1,
    np.log2: lambda z: _scaled(_log(z), 1 / math.log(2)),
    np.log10: lambda z: _scaled(_log(z), 1 / math.log(10)),
    np.log1p: lambda z: _log((1 + z[0], z[1])),
    np.sinh: _sinh,
    np.cosh: _cosh,
    np.tanh: _tanh,
    np.sin: _turned(_sinh),
    np.cos: lambda z: _cosh(_times_i(z)),
    np.tan: _turned(_tanh),
    np.arcsin: _arcsin,
    np.arccos: _arccos,
    np.arctan: _turned(_arctanh),
    np.arcsinh: _turned(_arcsin),
    np.arccosh: _arccosh,
    np.arctanh: _arctanh,
    np.sign: _sign,
    np.rint: lambda z: (np.rint(z[0]), np.rint(z[1])),
    np.maximum: lambda a, b: _choose(_ordered(np.greater_equal)(a, b) | _is_nan(a), a, b),
    np.minimum: lambda a, b: _choose(_ordered(np.less_equal)(a, b) | _is_nan(a), a, b),
    **{compare: _ordered(compare) for compare in (np.less, np.less_equal, np.greater, np.greater_equal)},
    np.absolute: lambda z: np.hypot(*z),
    np.equal: lambda a, b: (a[0] == b[0]) & (a[1] == b[1]),
    np.not_equal: lambda a, b: (a[0] != b[0]) | (a[1] != b[1]),
    np.isnan: _is_nan,
    np.isinf: lambda z: np.isinf(z[0]) | np.isinf(z[1]),
    np.isfinite: lambda z: np.isfinite(z[0]) & np.isfinite(z[1]),
}
