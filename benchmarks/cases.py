"""What a benchmark case is, and the arrays that cases are run on."""

import functools
import math
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

# Large arrays repeat one block of random numbers. Its length is prime, so no two rows of an array are alike.
_BLOCK = 1_000_003


@dataclass(frozen=True)
class Data:
    """An argument: normal numbers times `scale`, or uniform ones if `between` is given."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    scale: float = 1.0
    between: tuple[float, float] | None = None
    view: Callable | None = None  # such as a transpose, taken after the array is made

    def make(self, seed):
        block = _random_block(seed, self.between)[: math.prod(self.shape)] * self.scale
        array = np.resize(block.astype(getattr(ml_dtypes, self.dtype, self.dtype)), self.shape)
        return self.view(array) if self.view else array


def data(*shape, **options):
    return Data(shape, **options)


@dataclass(frozen=True)
class Case:
    """One row of a table.

    `formula` is NumPy code that calls the global `np`; a peer runs it with its own namespace in that place. Where a
    library's users would write something else, `idioms` maps the library's name to a function from its module to that
    callable. sdfg runs `graph()` if there is one, else its idiom, else the jitted formula.
    """

    name: str
    formula: Callable
    arguments: tuple
    idioms: Mapping[str, Callable] = field(default_factory=dict)
    graph: Callable | None = None
    flops: int = 0  # of the matrix products, for the share of the FMA peak
    tolerance: float | None = None  # relative to the result's size; by default it follows the dtype
    skip: tuple[str, ...] = ()  # systems that cannot run it
    slow: bool = False  # plain Python would take minutes, so Numba gives the reference

    def arrays(self):
        return [each.make(seed) if isinstance(each, Data) else each for seed, each in enumerate(self.arguments)]


def with_namespace(formula, namespace):
    """A copy of the formula in which `np` means `namespace`, also in the functions of its module that it calls."""
    scope = {**formula.__globals__, "np": namespace}

    def moved(function):
        copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    for name, value in formula.__globals__.items():
        if isinstance(value, types.FunctionType) and value.__globals__ is formula.__globals__:
            scope[name] = moved(value)
    return moved(formula)


def label(shape):
    return "x".join(map(str, shape))


@functools.cache
def _random_block(seed, between):
    generator = np.random.default_rng(seed)
    return generator.uniform(*between, _BLOCK) if between else generator.standard_normal(_BLOCK)
