"""The scalar functions that tasklets and elementwise nodes apply, one row each.

A function means what its NumPy reference computes. Operands share one dtype, so nothing is ever promoted. The two
that break this rule, `select(condition, a, b)` and `cast`, have their own constructors in `expr.py`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

ANY, NUMBER, BITS, INTEGER, FLOAT = "biuf", "iuf", "biu", "iu", "f"

# Rough cycles for one vector.
SIMPLE, DIVISION, TRANSCENDENTAL = 1, 6, 16


@dataclass(frozen=True)
class Function:
    arity: int
    kinds: str  # the kinds of dtype that it takes
    reference: Callable[..., Any]
    cost: int = SIMPLE
    predicate: bool = False  # it gives a bool, not its operands' dtype
    commutative: bool = False


def _in_float64(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: np.asarray(function(np.asarray(x, np.float64))).astype(x.dtype)


def _from_math(function: Callable[[float], float], edge: Callable[[float], float] = abs) -> Callable[[Any], Any]:
    """`edge` gives C's value where Python raises."""

    def quiet(x: float) -> float:
        try:
            return function(x)
        except (ValueError, OverflowError):
            return edge(x)

    return _in_float64(np.vectorize(quiet, otypes=[float]))


def _gamma_at_an_edge(x: float) -> float:
    return math.nan if x <= -1 else math.copysign(math.inf, x)


_TRANSCENDENTAL = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)

FUNCTIONS: dict[str, Function] = {
    "add": Function(2, ANY, np.add, commutative=True),
    "sub": Function(2, NUMBER, np.subtract),
    "mul": Function(2, ANY, np.multiply, commutative=True),
    "div": Function(2, FLOAT, np.divide, DIVISION),
    "floordiv": Function(2, NUMBER, np.floor_divide, TRANSCENDENTAL),
    "mod": Function(2, NUMBER, np.remainder, TRANSCENDENTAL),
    "fmod": Function(2, NUMBER, np.fmod, TRANSCENDENTAL),
    "pow": Function(2, NUMBER, np.power, 3 * TRANSCENDENTAL),
    "min": Function(2, ANY, np.minimum),
    "max": Function(2, ANY, np.maximum),
    "neg": Function(1, NUMBER, np.negative),
    "abs": Function(1, ANY, np.absolute),
    "sign": Function(1, NUMBER, np.sign),
    "relu": Function(1, NUMBER, lambda x: np.maximum(x, np.zeros_like(x))),
    "sqrt": Function(1, FLOAT, np.sqrt, DIVISION),
    "rsqrt": Function(1, FLOAT, _in_float64(lambda x: 1 / np.sqrt(x)), 2 * DIVISION),
    "sigmoid": Function(1, FLOAT, _in_float64(lambda x: np.exp(-np.logaddexp(0, -x))), TRANSCENDENTAL),
    "erf": Function(1, FLOAT, _from_math(math.erf), TRANSCENDENTAL),
    "erfc": Function(1, FLOAT, _from_math(math.erfc), 2 * TRANSCENDENTAL),
    "gamma": Function(1, FLOAT, _from_math(math.gamma, _gamma_at_an_edge), 6 * TRANSCENDENTAL),
    "lgamma": Function(1, FLOAT, _from_math(math.lgamma, lambda _: math.inf), 6 * TRANSCENDENTAL),
    **{name: Function(1, FLOAT, getattr(np, name), TRANSCENDENTAL) for name in _TRANSCENDENTAL},
    **{name: Function(2, FLOAT, getattr(np, name), TRANSCENDENTAL) for name in ("arctan2", "hypot")},
    **{name: Function(1, FLOAT, getattr(np, name)) for name in ("floor", "ceil", "trunc", "rint")},
    "copysign": Function(2, FLOAT, np.copysign),
    "nextafter": Function(2, FLOAT, np.nextafter, DIVISION),
    **{name: Function(2, INTEGER, getattr(np, name), TRANSCENDENTAL) for name in ("gcd", "lcm")},
    "eq": Function(2, ANY, np.equal, predicate=True, commutative=True),
    "ne": Function(2, ANY, np.not_equal, predicate=True, commutative=True),
    "lt": Function(2, ANY, np.less, predicate=True),
    "le": Function(2, ANY, np.less_equal, predicate=True),
    "gt": Function(2, ANY, np.greater, predicate=True),
    "ge": Function(2, ANY, np.greater_equal, predicate=True),
    **{
        name: Function(1, FLOAT, getattr(np, name), predicate=True)
        for name in ("isnan", "isinf", "isfinite", "signbit")
    },
    "and": Function(2, BITS, np.bitwise_and, commutative=True),
    "or": Function(2, BITS, np.bitwise_or, commutative=True),
    "xor": Function(2, BITS, np.bitwise_xor, commutative=True),
    "not": Function(1, BITS, np.invert),
    "shift_left": Function(2, INTEGER, np.left_shift),
    "shift_right": Function(2, INTEGER, np.right_shift),
    "popcount": Function(1, INTEGER, lambda x: np.bitwise_count(x).astype(x.dtype), DIVISION),
}

# The functions with which a memlet may combine: their operands may come in any order.
COMBINERS = ("add", "mul", "min", "max", "and", "or", "xor")
