"""Elementwise functions and Python's operators. Each formula takes and gives pairs of real arrays of one dtype."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import active_builder, call, implements, implements_complex, is_complex
from sdfg.frontend.numpy.complex.parts import fresh, is_weak, operand, part_type, parts_of, result_type, stored
from sdfg.frontend.numpy.extents import check
from sdfg.frontend.numpy.operators import UFUNCS
from sdfg.frontend.numpy.primitives import weakened
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import FLOAT64

Pair: TypeAlias = tuple[Any, Any]

MULTIPLIED_OUT = 100  # as in NumPy, whole powers below this are products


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


def _whole_power(count: int, base: Pair, exponent: Pair) -> Pair:
    if count <= 0:
        return _divide(_one(base), _whole_power(-count, base, exponent)) if count else _one(base)
    if count == 1:
        return base
    half = _whole_power(count // 2, base, exponent)
    return _multiply(_multiply(half, half), base) if count % 2 else _multiply(half, half)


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
    np.sin: lambda z: (np.sin(z[0]) * np.cosh(z[1]), np.cos(z[0]) * np.sinh(z[1])),
    np.cos: lambda z: (np.cos(z[0]) * np.cosh(z[1]), -np.sin(z[0]) * np.sinh(z[1])),
    np.absolute: lambda z: np.hypot(*z),
    np.equal: lambda a, b: (a[0] == b[0]) & (a[1] == b[1]),
    np.not_equal: lambda a, b: (a[0] != b[0]) | (a[1] != b[1]),
    np.isnan: lambda z: np.isnan(z[0]) | np.isnan(z[1]),
    np.isinf: lambda z: np.isinf(z[0]) | np.isinf(z[1]),
    np.isfinite: lambda z: np.isfinite(z[0]) & np.isfinite(z[1]),
}


def _formula(ufunc: np.ufunc, last: Any) -> Callable[..., Any]:
    is_whole = isinstance(last, int | float | np.integer) and last in range(1 - MULTIPLIED_OUT, MULTIPLIED_OUT)
    return functools.partial(_whole_power, int(last)) if ufunc is np.power and is_whole else FORMULAS[ufunc]


def _call(ufunc: np.ufunc, *args: Any, out: Any = None, dtype: Any = None) -> Any:
    inputs, out = args[: ufunc.nin], args[ufunc.nin] if len(args) > ufunc.nin else out
    if not is_complex([inputs, dtype]):
        return stored(call(active_builder.get(), ufunc, *inputs, dtype=dtype), out)
    values = list(map(operand, inputs))
    real = part_type(result_type(*values) if dtype is None else dtype)
    result = _formula(ufunc, inputs[-1])(*(parts_of(value, real) for value in values))
    return stored(fresh(*result) if isinstance(result, tuple) else result, out)


def _apply(function: Callable[..., Any], *operands: Any) -> Any:
    are_numbers = all(map(is_weak, operands))
    if are_numbers and function is operator.truediv:
        real, imag = parts_of(operand(operands[1]), FLOAT64)
        check(real.expression.ne(0) | imag.expression.ne(0), ZeroDivisionError, "division by zero")
    result = call(active_builder.get(), UFUNCS[function], *operands)
    if not are_numbers:
        return result
    return Complex(*map(weakened, result.parts)) if isinstance(result, Complex) else weakened(result)


def _in_place(function: Callable[..., Any], target: Any, value: Any) -> Any:
    result = _apply(function, target, value)
    return stored(result, target) if isinstance(target, Complex | Tensor) and not target.scalar else result


for _ufunc in FORMULAS:
    implements_complex(_ufunc)(functools.partial(_call, _ufunc))
for _function, _ufunc in UFUNCS.items():
    if _ufunc in (*FORMULAS, np.matmul):
        implements_complex(_function)(functools.partial(_apply, _function))
        if _augmented := getattr(operator, f"i{_function.__name__}", None):
            implements_complex(_augmented)(functools.partial(_in_place, _function))


@implements(np.angle)
@implements_complex(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    value = operand(z)
    radians = np.arctan2(value.imag, value.real) if isinstance(value, Complex) else np.arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians


@implements(complex)
@implements_complex(complex)
def from_numbers(real: Any = 0, imag: Any = 0) -> Complex:
    (a, b), (c, d) = (parts_of(operand(value), FLOAT64) for value in (real, imag))
    parts = a - d if is_complex(imag) else a, b + c if is_complex(real) else c
    return Complex(*(part.item() for part in parts))
