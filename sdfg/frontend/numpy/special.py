"""The special functions of `math` and of `scipy.special`, as array code in float64."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.frontend.constant import constant
from sdfg.frontend.dispatch import FOREIGN_UFUNCS
from sdfg.frontend.numpy.primitives import any_array, array, deliver, elementwise
from sdfg.ir.types import FLOAT32, FLOAT64

STEP, TERMS = 0.5, 13  # of the trapezoidal rule for erfc, whose error is exp(-(pi / STEP)**2)
STIRLING_FROM = 10
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156, -3617 / 122400)
EXACT_FACTORIALS = 23  # in float64


def erfc(x: Any) -> Any:
    """Chiarella and Reichel's sum: the trapezoidal rule on an integral for it, and a term for the integrand's poles."""
    size = np.minimum(abs(x), 30)
    square, high = size * size, size.astype(FLOAT32).astype(FLOAT64)  # the square of `high` is exact
    nodes = [(n * STEP) ** 2 for n in range(TERMS, 0, -1)]
    total = sum(2 * math.exp(-node) / (node + square) for node in nodes) + 1 / square
    tail = total * size * (STEP / math.pi) * np.exp((high - size) * (high + size)) * np.exp(-high * high)
    tail -= np.where(size < math.pi / STEP, 2 / np.expm1(size * (2 * math.pi / STEP)), 0)
    return np.where(x > 0.5, tail, 1 - elementwise("erf", x))


def _stirling_series(x: Any) -> Any:
    return functools.reduce(lambda total, each: total / (x * x) + each, reversed(STIRLING)) / x


def _gamma_of_positive(x: Any) -> Any:
    """A small argument is first raised, by gamma(x + 1) = x gamma(x)."""
    count = np.maximum(np.ceil(STIRLING_FROM - x), 0)
    raised = np.minimum(x + count, 200)
    divisor = math.prod(np.where(count > step, x + step, 1) for step in range(STIRLING_FROM))
    lost = np.where(count > 0, (x - (raised - count)) * np.log(raised), 0)  # by the rounding of the sum
    root = raised ** (raised / 2 - 0.25)  # the whole power would overflow before the result does
    return root * np.exp(-raised) * math.sqrt(2 * math.pi) * np.exp(_stirling_series(raised) + lost) / divisor * root


def _sine_of_half_turns(x: Any) -> Any:
    whole = np.rint(x)
    return np.sin(math.pi * (x - whole)) * (1 - 2 * (whole % 2))


def gamma(x: Any) -> Any:
    of_size, is_whole = _gamma_of_positive(abs(x)), x == np.floor(x)
    value = np.where(x < 0, -math.pi / _sine_of_half_turns(x) / (x * of_size), of_size)
    factorials = constant([float(math.factorial(n)) for n in range(EXACT_FACTORIALS)])
    value = np.where(
        is_whole & (x <= EXACT_FACTORIALS), np.take(array(factorials), x.astype(int) - 1, mode="clip"), value
    )
    return np.where(x == 0, 1 / x, np.where(is_whole & (x < 0), np.nan, value))


def log_gamma(x: Any) -> Any:
    size = abs(x)
    large = (size - 0.5) * (np.log(size) - 1) + (math.log(2 * math.pi) - 1) / 2 + _stirling_series(size)
    small = np.where(size < 1e-20, -np.log(size), np.log(_gamma_of_positive(size)))
    of_size = np.where(size >= STIRLING_FROM, large, np.where((size == 1) | (size == 2), 0, small))
    mirrored = np.log(math.pi / abs(_sine_of_half_turns(x))) - np.log(size) - of_size
    return np.where(np.isinf(x), size, np.where(x < -1e-20, mirrored, of_size))


def _ufunc(formula: Callable[..., Any], *args: Any, out: Any = None) -> Any:
    """SciPy has them for float32 and float64."""
    dtype = np.result_type(*(array(each).dtype for each in args))
    dtype = FLOAT32 if np.can_cast(dtype, FLOAT32) and dtype.kind == "f" else FLOAT64
    return deliver(any_array(formula(*(array(each, FLOAT64) for each in args)), dtype), out)


FORMULAS: dict[str, Callable[..., Any]] = {
    "erf": lambda x: elementwise("erf", x),
    "erfc": erfc,
    "ndtr": lambda x: erfc(x * -math.sqrt(0.5)) / 2,
    "gamma": gamma,
    "gammaln": log_gamma,
    "expit": lambda x: elementwise("sigmoid", x),
    "logit": lambda x: np.where(abs(x - 0.5) < 0.25, 2 * np.arctanh(2 * x - 1), np.log(x / (1 - x))),
    "xlogy": lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log(y)),
}
for _name, _formula in FORMULAS.items():
    FOREIGN_UFUNCS[_name] = functools.partial(_ufunc, _formula)
