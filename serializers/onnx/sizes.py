"""Arithmetic on sizes, which keeps a chain such as Shape, Gather, Mul, Concat symbolic until it reaches a Reshape."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sdfg.frontend.numpy.extents import equal, greatest, holds, least
from sdfg.ir.index import Index, long_division, product
from sdfg.ir.types import BOOL
from sdfg.serializers.onnx.values import Sizes, from_indices, to_indices

MOST_SIZES = 64  # elements; a larger array is data, and the program computes it


def _quotient(dividend: Index, divisor: Index) -> Index | None:
    """Truncating and flooring agree where nothing is negative."""
    if divisor == 0 or not (holds(dividend) and holds(divisor)):
        return None
    whole, rest = long_division(dividend, divisor)
    return whole if rest == 0 else dividend // divisor


def _remainder(dividend: Index, divisor: Index) -> Index | None:
    return dividend % divisor if holds(dividend) and holds(divisor - 1) else None


# Each gives None where the answer cannot be told for all sizes.
ARITHMETIC: dict[str, Callable[..., Index | None]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Div": _quotient,
    "Mod": _remainder,
    "Abs": lambda size: greatest(size, -size),
    "Min": lambda *sizes: functools.reduce(least, sizes),
    "Max": lambda *sizes: functools.reduce(greatest, sizes),
}
COMPARISONS: dict[str, Callable[..., bool | None]] = {
    "Equal": equal,
    "Less": lambda left, right: holds(right - left - 1),
    "LessOrEqual": lambda left, right: holds(right - left),
    "Greater": lambda left, right: holds(left - right - 1),
    "GreaterOrEqual": lambda left, right: holds(left - right),
}


def on_sizes(name: str, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
    """An operator's result on sizes and known integers, or None if it is not one that stays symbolic."""
    if not any(isinstance(each, Sizes) for each in inputs):
        return None
    if not all(isinstance(each, Sizes | np.ndarray) and np.prod(each.shape) <= MOST_SIZES for each in inputs):
        return None
    first = inputs[0]
    if name == "ReduceProd" and len(inputs) == 1 and len(first.shape) == 1 and "noop_with_empty_axes" not in attributes:
        total = product(first.indices)
        return from_indices([total] if attributes.get("keepdims", 1) else total, first.dtype)
    function = ARITHMETIC.get(name) or COMPARISONS.get(name)
    if function is None:
        return None
    results = np.asarray(np.frompyfunc(function, len(inputs), 1)(*map(to_indices, inputs)), object)
    if any(result is None for result in results.flat):
        return None
    return from_indices(results, BOOL if name in COMPARISONS else first.dtype)
