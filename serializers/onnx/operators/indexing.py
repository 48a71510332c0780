"""Operators that pick or place elements by index."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from sdfg import ops
from sdfg.frontend.numpy.extents import demand, to_size
from sdfg.ir.types import FLOAT64, INT64, kind
from sdfg.serializers.onnx.operators.control import repeated
from sdfg.serializers.onnx.table import Extents, Moved, Traced, Value, cast, converts
from sdfg.serializers.onnx.values import Sizes, to_tensor

NEGATIVE_CLASSES = 11  # the opset from which OneHot counts them from the end; before, they are in no class
COMBINERS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def _places(x: Any, axis: int, rank: int | None = None) -> Any:
    """The indices along an axis of a tensor, shaped to broadcast against one of this rank."""
    return np.arange(x.shape[axis], like=x)[(..., *(None,) * ((x.ndim if rank is None else rank) - 1 - axis))]


def _along(indices: Any, axis: int) -> tuple[Any, ...]:
    """The key that takes `indices` on one axis, and each element's own position on the others."""
    axis = normalize_axis_index(axis, indices.ndim)
    return tuple(indices if other == axis else _places(indices, other) for other in range(indices.ndim))


def _scattered(x: Any, key: tuple[Any, ...], updates: Any, reduction: str) -> Any:
    if reduction == "mean":  # of the old value and its updates
        dtype = {"f": FLOAT64, "i": INT64, "u": np.uint64}[kind(x.dtype)]
        sums = _scattered(cast(x, dtype), key, cast(updates, dtype), "add")
        counts = _scattered(np.ones_like(sums), key, 1, "add")
        return sums / counts if kind(x.dtype) == "f" else sums // counts
    result = x.copy()
    if reduction == "none":
        result[key] = updates
    else:
        COMBINERS[reduction].at(result, key, updates)
    return result


@converts("Gather")
def gather(x: Moved, indices: Any, *, axis: int = 0) -> Any:
    """One index gives a view."""
    before = (slice(None),) * normalize_axis_index(axis, x.ndim)
    if isinstance(indices, np.ndarray):
        return x[(*before, int(indices), ...)] if not indices.ndim else np.take(x, indices, axis)
    return np.take(to_tensor(Sizes(x) if x.dtype.kind == "O" else x), to_tensor(indices), axis)


@converts("GatherElements")
def gather_elements(x: Traced, indices: Traced, *, axis: int = 0) -> Any:
    return x[_along(indices, axis)]


@converts("GatherND")
def gather_nd(x: Traced, indices: Traced, *, batch_dims: int = 0) -> Any:
    batches = (_places(indices, axis, indices.ndim - 1) for axis in range(batch_dims))
    return x[(*batches, *np.unstack(indices, axis=-1))]


@converts("ScatterElements", "Scatter")
def scatter_elements(x: Traced, indices: Traced, updates: Traced, *, axis: int = 0, reduction: str = "none") -> Any:
    return _scattered(x, _along(indices, axis), updates, reduction)


@converts("ScatterND")
def scatter_nd(x: Traced, indices: Traced, updates: Traced, *, reduction: str = "none") -> Any:
    if not int(indices.shape[-1]):  # each update goes to the whole of x
        return _scattered(x[None], (np.zeros_like(indices, shape=indices.shape[:-1]),), updates, reduction)[0]
    return _scattered(x, np.unstack(indices[None], axis=-1), updates[None], reduction)


@converts("TensorScatter")
def tensor_scatter(
    cache: Traced, update: Traced, starts: Traced = None, *, axis: int = -2, mode: str = "linear"
) -> Any:
    rows, length = np.moveaxis(update, axis, 1), cache.shape[axis]
    places = _places(rows, 1, 2) + (0 if starts is None else starts[:, None])
    key = (_places(rows, 0, 2), places % length if {"linear": False, "circular": True}[mode] else places)
    result = cache.copy()
    np.moveaxis(result, axis, 1)[key] = rows
    return result


@converts("ReverseSequence")
def reverse_sequence(x: Traced, lengths: Traced, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    steps, ends = _places(x, time_axis), lengths[(..., *(None,) * (x.ndim - 1 - batch_axis))]
    places = np.where(steps < ends, ends - 1 - steps, steps)
    return np.take_along_axis(x, np.broadcast_to(places, x.shape), time_axis)


@converts("OneHot")
def one_hot(indices: Traced, depth: Extents, values: Value, *, axis: int = -1, opset: int) -> Any:
    (count,), places = depth, cast(indices, INT64)[..., None]
    if opset >= NEGATIVE_CLASSES:
        places = np.where(places < 0, places + count, places)
    hot = places == np.arange(count, like=indices)
    return np.moveaxis(np.where(hot, values[1], values[0]), -1, axis)


@converts("TopK")
def top_k(x: Traced, k: Extents, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    """Of equal elements, the first comes first. The smallest are the greatest of the reversed order."""
    (count,), rows = k, np.moveaxis(x, axis, -1)
    demand(to_size(x.shape[axis] - count), f"k must be at most the axis' size, {x.shape[axis]!r}; got {count!r}")
    flipped = np.negative if kind(x.dtype) == "f" else np.invert
    values, indices = ops.topk(rows if largest else flipped(rows), count)
    return np.moveaxis(values if largest else flipped(values), -1, axis), np.moveaxis(indices, -1, axis)


@converts("NonZero")
def nonzero(x: Value) -> Any:
    return np.stack(np.nonzero(x)) if x.ndim else np.stack(np.nonzero(x[None]))[:0]


@converts("Unique")
def unique(x: Traced, *, axis: int | None = None, sorted: int = 1) -> Any:
    _, first, inverse, counts = np.unique(x.reshape(-1) if axis is None else _ranks(x, axis), True, True, True)
    if not sorted:
        order = np.argsort(first)
        first, inverse, counts = first[order], np.argsort(order)[inverse], counts[order]
    return np.take(x, first, axis), first, inverse, counts


def _ranks(x: Any, axis: int) -> Any:
    """Integers that compare as the slices along an axis do. Sorts are stable, so the first column is sorted last."""
    slices = np.moveaxis(x, axis, 0)
    rows, places = slices.reshape(x.shape[axis], math.prod(slices.shape[1:])), np.arange(x.shape[axis], like=x)
    columns = rows.T[::-1]
    (order,), _ = repeated(to_size(rows.shape[1]), [places], lambda at, old: [old[np.argsort(columns[at][old])]])
    ranks = np.zeros_like(places)
    ranks[order[1:]] = (rows[order[1:]] != rows[order[:-1]]).any(axis=1).cumsum()
    return ranks


@converts("Compress")
def compress(x: Traced, condition: Any, *, axis: int | None = None) -> Any:
    return np.take(x, to_tensor(np.flatnonzero(condition)), axis)
