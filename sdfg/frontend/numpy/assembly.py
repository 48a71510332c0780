"""Arrays put together from parts, each of which is written to a view of the result."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from sdfg.frontend.dispatch import implements, implements_for_all, traced, unsupported
from sdfg.frontend.numpy.creation import iota, new_like
from sdfg.frontend.numpy.extents import (
    check,
    demand,
    demand_equal,
    greatest,
    holds,
    is_sequence,
    least,
    to_shape,
    to_size,
    to_sizes,
)
from sdfg.frontend.numpy.layout import memory_order
from sdfg.frontend.numpy.primitives import (
    any_array,
    array,
    copy,
    deliver,
    demand_cast,
    demand_shape,
    empty,
    is_weak,
    operand,
    result_type,
    stretched,
    supported,
    write,
)
from sdfg.frontend.numpy.selection import repeated
from sdfg.frontend.numpy.views import along, expand_dims, moveaxis, reshape, with_axis
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index, total
from sdfg.ir.types import BOOL, INT64, Shape, View

# For each mode of np.pad: the element of an axis of n that stands at a position outside it.
PADDINGS: dict[str, Callable[[Any, Any], Any]] = {
    "edge": lambda at, n: np.clip(at, 0, n - 1),
    "wrap": lambda at, n: at % n,
    "reflect": lambda at, n: n - 1 - abs(at % (2 * n - 2) - (n - 1)),
    "symmetric": lambda at, n: np.minimum(at % (2 * n), (-1 - at) % (2 * n)),
}


def _resized(shape: Shape, axis: int, *sizes: Index) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _part(tensor: Tensor, axis: int, start: Index, length: Index) -> Tensor:
    """A slice that is known to lie inside, so it needs no guard."""
    view = tensor.view
    return tensor.viewed(
        View(_resized(view.shape, axis, length), view.strides, view.offset + start * view.strides[axis])
    )


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tensor:
    if isinstance(arrays, Tensor) and arrays.ndim > 1:  # its rows, however many
        axis = normalize_axis_index(axis, arrays.ndim - 1) if axis is not None else None
        stacked = stack(arrays, axis or 0)
        shape = stacked.view.shape
        arrays = [
            stacked
            if axis is None
            else reshape(stacked, (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]))
        ]
    operands = list(map(operand, arrays))
    demand(len(operands) - 1, "need at least one array to concatenate")
    dtype = result_type(*operands) if dtype is None else supported(dtype)
    parts = [array(each, dtype if is_weak(each) else None) for each in operands]
    parts = [part.reshape(-1) for part in parts] if axis is None else parts
    first = parts[0]
    demand(first.ndim - 1, "zero-dimensional arrays cannot be concatenated")
    axis = normalize_axis_index(0 if axis is None else axis, first.ndim)
    for part in parts:
        demand_equal(part.ndim, first.ndim, "all the arrays must have the same number of dimensions")
        demand_shape(part, _resized(first.view.shape, axis, part.view.shape[axis]), "each array that is joined")
        demand_cast(part.dtype, dtype, casting)
    shape = _resized(first.view.shape, axis, total(part.view.shape[axis] for part in parts))
    result = empty(first.builder, shape, dtype, memory_order([part.view for part in parts]))
    start: Index = 0
    for part in parts:
        write(_part(result, axis, start, part.view.shape[axis]), part)
        start += part.view.shape[axis]
    return deliver(result, out, casting)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    if isinstance(arrays, Tensor):
        demand(arrays.view.shape[0] - 1, "need at least one array to stack")
    parts = [moveaxis(arrays, 0, axis)] if isinstance(arrays, Tensor) else [expand_dims(part, axis) for part in arrays]
    return concatenate(parts, axis, out, dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    if isinstance(tup, Tensor):
        return concatenate(tup if tup.ndim > 1 else [tup], int(tup.ndim > 2), dtype=dtype, casting=casting)
    parts: list[Any] = [np.atleast_1d(array(part)) for part in tup]
    return concatenate(parts, int(any(part.ndim > 1 for part in parts)), dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    if isinstance(tup, Tensor):
        return concatenate(expand_dims(tup, range(1, 4 - tup.ndim)), dtype=dtype, casting=casting)
    return concatenate([np.atleast_2d(array(part)) for part in tup], dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Any) -> Tensor:
    if isinstance(tup, Tensor):
        return concatenate(expand_dims(tup, {1: (1, 2, 3), 2: (1, 3), 3: (3,)}.get(tup.ndim, ())), 2)
    return concatenate([np.atleast_3d(array(part)) for part in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Tensor:
    if isinstance(tup, Tensor):
        return concatenate(expand_dims(tup, range(tup.ndim, 3)), 1)
    return concatenate([part.reshape(part.size, 1) if part.ndim < 2 else part for part in map(array, tup)], 1)


@implements_for_all(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((any_array(arr), any_array(values)), axis)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    tensor = array(a)
    if axis is None:
        return reshape(roll(tensor.reshape(tensor.size), shift, 0), tensor.view.shape)
    axes = normalize_axis_tuple(axis, tensor.ndim, allow_duplicate=True)
    moves = np.broadcast(np.array(to_sizes(shift), object), np.array(axes, object))
    for distance, each in moves:
        size = tensor.view.shape[each]
        forwards = distance + size if holds(distance) is False else distance
        wrapped = tensor.builder.facts.simplify(forwards % greatest(size, 1))
        rolled = new_like(tensor)
        write(_part(rolled, each, 0, wrapped), _part(tensor, each, size - wrapped, wrapped))
        write(_part(rolled, each, wrapped, size - wrapped), _part(tensor, each, 0, size - wrapped))
        tensor = rolled
    return tensor if moves.size else copy(tensor)


def _pairs(values: Any, rank: int) -> Any:
    """A (before, after) for each axis, from any of the forms that np.pad takes."""

    def nested(value: Any) -> Any:
        return [nested(item) for item in value] if is_sequence(value) else _Boxed(value)

    boxes = np.broadcast_to(np.array(nested(values), object), (rank, 2))
    return [(before.value, after.value) for before, after in boxes]


class _Boxed:
    """Keeps NumPy from looking into a symbolic value."""

    def __init__(self, value: Any) -> None:
        self.value = value


_as_array = array  # np.pad has a parameter of that name


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Tensor:
    tensor = _as_array(array)
    if mode != "constant" and mode not in PADDINGS:
        raise unsupported(f"np.pad with the mode {mode!r}", f"Use one of constant, {', '.join(PADDINGS)}")
    if isinstance(pad_width, dict):
        raise unsupported("np.pad with a dict of widths", "Give a (before, after) for each axis")
    widths = list(map(to_shape, _pairs(pad_width, tensor.ndim)))
    sizes = tensor.view.shape
    result = new_like(tensor, order="A", shape=[size + total(pair) for size, pair in zip(sizes, widths, strict=True)])
    # Each region is whole on one more axis than the next, so that every element is written once.
    regions = [result]
    for axis in reversed(range(tensor.ndim)):
        regions.insert(0, _part(regions[0], axis, widths[axis][0], sizes[axis]))
    write(regions[0], tensor)
    # NumPy makes its own scalars of one constant or of two, and those wrap around in an unsigned dtype.
    wraps = tensor.dtype.kind == "u" and not (is_sequence(constant_values) and any(map(is_sequence, constant_values)))
    for axis, values in enumerate(_pairs(constant_values, tensor.ndim)):
        (before, after), size = widths[axis], sizes[axis]
        for start, width, value in zip((-before, size), (before, after), values, strict=True):
            if width == 0:
                continue
            if mode != "constant":
                demand(size - least(width, 1), f"cannot extend the empty axis {axis} in the mode {mode!r}")
                value = np.take(regions[axis], PADDINGS[mode](iota(width, start), operand(size)), axis)
            elif wraps:
                value = traced(np.array, value).astype(tensor.dtype)
            _part(regions[axis + 1], axis, before + start, width).assign(value)
    return result


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tensor:
    tensor, counts = array(A), to_shape(reps)
    tensor = expand_dims(tensor, range(max(len(counts) - tensor.ndim, 0)))
    pairs = list(zip((1,) * (tensor.ndim - len(counts)) + counts, tensor.view.shape, strict=True))
    spread = stretched(expand_dims(tensor, range(0, 2 * tensor.ndim, 2)), sum(pairs, ()))
    return reshape(copy(spread), [count * size for count, size in pairs])


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    tensor, axis = with_axis(a, axis)
    shape = tensor.view.shape
    if not is_sequence(repeats):
        (count,) = to_shape(repeats)
        spread = stretched(expand_dims(tensor, axis + 1), _resized(shape, axis, shape[axis], count))
        return reshape(copy(spread), _resized(shape, axis, shape[axis] * count))
    if isinstance(repeats, Tensor | np.ndarray):
        counts = _counts(array(repeats), shape[axis])
        return repeated(counts, tensor) if tensor.ndim == 1 else np.take(tensor, repeated(counts), axis)
    return np.take(tensor, np.repeat(np.arange(int(tensor.shape[axis])), list(map(int, repeats))).tolist(), axis)


def _counts(given: Tensor, length: Index) -> Tensor:
    demand_cast(given.dtype, INT64, "same_kind")
    counts: Any = stretched(given.astype(INT64), (length,))
    least, summed = counts.min(initial=0), counts.sum(dtype=np.float64)
    check(least.expression >= 0, ValueError, "the counts of np.repeat must not be negative")
    check(summed.expression < 2.0**62, ValueError, "the counts of np.repeat are too large")
    return array(counts)


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    tensor = array(a)
    if n == 0:
        return tensor
    demand(to_size(n), f"the order must not be negative; got {n}")
    axis = normalize_axis_index(axis, tensor.ndim)
    if prepend is not None or append is not None:
        parts = [array(part) for part in (prepend, tensor, append) if part is not None]
        edge = _resized(tensor.view.shape, axis, 1)
        tensor = concatenate([part if part.ndim else stretched(part, edge) for part in parts], axis)
    difference: Any = np.not_equal if tensor.dtype == BOOL else np.subtract
    for _ in range(n):
        tensor = difference(along(tensor, axis, 1), along(tensor, axis, None, -1))
    return tensor
