"""Arrays with elements taken out, put in or replaced."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from sdfg.frontend.dispatch import at_user_line, implements, implements_for_all, traced, unsupported
from sdfg.frontend.numpy.extents import (
    check,
    demand_equal,
    demand_one_of,
    greatest,
    holds,
    is_from_data,
    is_sequence,
    to_shape,
    to_size,
)
from sdfg.frontend.numpy.loops import as_index, loop, scratch
from sdfg.frontend.numpy.primitives import any_array, demand_cast, demand_shape, operand
from sdfg.frontend.numpy.views import along, with_axis
from sdfg.ir.expr import index_value
from sdfg.ir.types import INT64


def _from_start(places: Any, size: Any, last: Any) -> Any:
    at = any_array(places)
    check(((at >= -size) & (at <= last)).all().expression, IndexError, "an index is out of bounds")
    return np.where(at < 0, at + size, at)


@implements_for_all(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    given, axis = with_axis(a, axis)
    demand_equal(any_array(condition).ndim, 1, "the condition must have one dimension")
    return np.take(given, np.flatnonzero(any_array(condition)), axis)


implements_for_all(np.extract)(lambda condition, arr: compress(any_array(condition).reshape(-1), arr))


@implements_for_all(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    given, axis = with_axis(arr, axis)
    size = given.shape[axis]
    if not isinstance(obj, slice) and not is_sequence(obj):
        at, kept = _from_start(obj, size, size - 1), traced(np.arange, size - 1)
        return np.take(given, kept + (kept >= at), axis)
    is_kept = traced(np.ones, size, bool)
    if not isinstance(obj, slice) and (chosen := any_array(obj)).dtype == bool:
        demand_shape(chosen, is_kept.view.shape, "the mask")
    is_kept[obj] = False
    return compress(is_kept, given, axis)


@implements_for_all(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    given, axis = with_axis(arr, axis)
    size, new = given.shape[axis], traced(np.array, values, given.dtype, ndmin=given.ndim)
    is_empty = isinstance(obj, list | tuple) and not obj
    places = traced(np.arange, size)[obj] if isinstance(obj, slice) else any_array(obj, INT64 if is_empty else None)
    if places.dtype == bool:
        raise unsupported("np.insert with a mask", "Give it np.flatnonzero(mask)")
    demand_cast(places.dtype, INT64, "same_kind")
    new = new if places.ndim else np.moveaxis(new, 0, axis)
    count = new.shape[axis] if holds(1 - math.prod(places.view.shape)) else places.size
    new = np.broadcast_to(new, (*given.shape[:axis], count, *given.shape[axis + 1 :]))
    if not places.ndim and not is_from_data(obj) and holds(to_size(size) - to_size(abs(obj))):
        return np.concatenate([along(given, axis, None, obj), new, along(given, axis, obj)], axis)
    places = np.broadcast_to(_from_start(places, size, size), count)
    order = np.argsort(places)
    cuts = np.concatenate([[0], places[order], any_array(size)[None]])
    result = scratch(given, (*given.shape[:axis], size + count, *given.shape[axis + 1 :]))
    rows, old = np.moveaxis(result, axis, 0), np.moveaxis(given, axis, 0)
    if not holds(-given.view.shape[axis]):
        with loop(0, count + 1) as passed, loop(*(as_index(cuts[passed + end], size + 1) for end in range(2))) as i:
            rows[i + passed] = old[i]
    rows[places[order] + traced(np.arange, count)] = np.moveaxis(new, axis, 0)[order]
    return result


@implements_for_all(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    given, ends = any_array(filt), trim.lower()
    demand_one_of("trim", ends, ("fb", "bf", "f", "b"))
    axes, trimmed = range(given.ndim), given
    for each in axes if axis is None else normalize_axis_tuple(axis, given.ndim):
        is_used = (given != 0).any(tuple(other for other in axes if other != each))
        size, at = is_used.size, traced(np.arange, is_used.size)
        start = size - np.where(is_used, size - at, 0).max(initial=0) if "f" in ends else None
        stop = np.where(is_used, at + 1, 0).max(initial=0) if "b" in ends else None
        trimmed = along(trimmed, each, start, stop)
    return trimmed


@implements_for_all(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    elements, shape = any_array(a).reshape(-1), to_shape(new_shape)
    length = elements.view.shape[0]
    if not holds(length - 1):  # no elements give zeros
        elements = np.pad(elements, (0, 1))
    return elements[traced(np.arange, math.prod(shape)) % operand(greatest(length, 1))].reshape(shape)


def cycled_over(old: Any, values: Any) -> Any:
    """The values again and again in the shape of what they replace. If there are none, that stays."""
    given = any_array(values, old.dtype)
    new = resize(given, old.shape)
    return new if holds(to_size(given.size) - 1) else np.where(given.size > 0, new, old)


@implements_for_all(np.block)
def block(arrays: Any) -> Any:
    def depth(part: Any) -> int:
        return 1 + depth(part[0]) if isinstance(part, list) and part else 0

    def rank(part: Any) -> int:
        return max(map(rank, part), default=0) if isinstance(part, list) else int(np.ndim(part))

    def joined(part: Any, levels: int) -> Any:
        if depth(part) != levels:
            raise ValueError(at_user_line("the lists of np.block must all be nested equally deep"))
        if hasattr(type(part), "as_array"):
            raise unsupported("np.block of a list that is filled when the program runs", "Use np.concatenate")
        if not levels:
            return traced(np.array, part, ndmin=max(depth(arrays), rank(arrays)))
        return np.concatenate([joined(each, levels - 1) for each in part], -levels)

    return joined(arrays, depth(arrays))


@implements_for_all(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    """A matrix need not be square, but more axes must all be equal."""
    places = traced(np.diag_indices, np.diagonal(a).shape[-1]) if a.ndim == 2 else np.diag_indices_from(a)
    a[places] = cycled_over(a[places], val) if np.ndim(val) else val


@implements_for_all(np.put, np.ndarray.put)
def put(a: Any, ind: Any, v: Any) -> None:
    a.flat[any_array(ind)] = v


@implements_for_all(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    chosen = any_array(mask, bool).reshape(-1)
    if not holds(margin := to_size(any_array(vals).size) - 1):
        check((~chosen.any()).expression | (index_value(margin) >= 0), ValueError, "cannot insert from an empty array")
    arr.flat[chosen] = vals


@implements_for_all(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    a[...] = np.where(any_array(mask).reshape(a.shape), cycled_over(a, values), a)


@implements(np.ediff1d)
def differences(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    steps = np.diff(any_array(ary).reshape(-1))
    parts = [any_array(part) for part in (to_begin, steps, to_end) if part is not None]
    return np.concatenate(parts, None, dtype=steps.dtype)
