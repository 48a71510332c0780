"""Arrays as sets, and what else follows from sorting and searching."""

import functools
import math
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import at_user_line, implements, traced
from sdfg.frontend.numpy.creation import full
from sdfg.frontend.numpy.extents import check, demand_equal, demand_one_of, holds
from sdfg.frontend.numpy.loops import loop
from sdfg.frontend.numpy.primitives import any_array, demand_shape
from sdfg.ir.types import INT64

FEW_CANDIDATES = 32  # so many are compared one by one, and more are sorted and searched
TABLE_SHARE = 8  # entries of a table of integers, at most, for each element of the operands


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Any:
    """Sorts are stable, so sorting by each key in turn lets the last decide first."""
    first, *others = map(any_array, keys)
    order = np.argsort(first, axis)
    for key in others:
        demand_shape(key, first.view.shape, "each key")
        order = np.take_along_axis(order, np.argsort(np.take_along_axis(key, order, axis), axis), axis)
    return order


def _order_of(items: Any) -> Any:
    """Along the first axis. Items that are arrays compare by their first element that differs."""
    if items.ndim == 1:
        return np.argsort(items)
    keys = items.reshape(items.shape[0], math.prod(items.shape[1:]))[:, ::-1]
    order = traced(np.arange, keys.shape[0])
    with loop(0, keys.shape[1]) as column:
        order[...] = order[np.argsort(keys[:, column][order])]
    return order


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
) -> Any:
    given = any_array(ar)
    items = given.reshape(-1) if axis is None else np.moveaxis(given, axis, 0)
    order = _order_of(items) if return_index or return_inverse or items.ndim > 1 else None
    values = np.sort(items) if order is None else items[order]
    is_first, differs = np.ones_like(values, bool, shape=values.shape[:1]), values[1:] != values[:-1]
    if items.ndim > 1:
        differs = differs.any(tuple(range(1, items.ndim)))
    elif equal_nan:
        differs = differs & ~np.isnan(values[:-1])
    is_first[1:] = differs
    if not (return_index or return_inverse or return_counts):
        return np.moveaxis(values[is_first], 0, axis or 0)
    starts = np.flatnonzero(is_first)
    results = [np.moveaxis(values[starts], 0, axis or 0)]
    if order is not None and return_index:
        results.append(order[starts])
    if return_inverse:
        inverse = np.zeros_like(is_first, int)
        inverse[order] = is_first.cumsum() - 1
        results.append(inverse.reshape(given.shape) if axis is None else inverse)
    if return_counts:
        results.append(np.diff(starts, append=is_first.size))
    return tuple(results)


_distinct = functools.partial(unique, equal_nan=False)
implements(np.unique_values)(lambda x, /: _distinct(x))


def _as_named_tuple(function: Any, **parts: bool) -> None:
    """NumPy does not export the classes, so its result for no elements shows which it is."""
    implements(function)(lambda x, /: type(function(()))(*_distinct(x, **parts)))


_as_named_tuple(np.unique_counts, return_counts=True)
_as_named_tuple(np.unique_inverse, return_inverse=True)
_as_named_tuple(np.unique_all, return_index=True, return_inverse=True, return_counts=True)


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Any:
    """The kind is checked and no more, since all methods give the same result."""
    values, candidates = any_array(element), any_array(test_elements).reshape(-1)
    demand_one_of("the kind", kind, (None, "sort", "table"))
    if kind == "table" and any(each.dtype.kind not in "biu" for each in (values, candidates)):
        raise ValueError(at_user_line(f"kind='table' takes integers; got {values.dtype} and {candidates.dtype}"))
    if holds(FEW_CANDIDATES - candidates.view.shape[0]):
        found = (values[..., None] == candidates).any(-1)
    elif all(np.can_cast(each.dtype, INT64) for each in (values, candidates)):
        found = _among_integers(values.astype(INT64), candidates.astype(INT64))
    else:
        found = _by_search(values, candidates)
    return any_array(~found if invert else found)


def _by_search(values: Any, candidates: Any) -> Any:
    # One more at the end gives a place to each value, also where there are no candidates.
    table = np.pad(np.sort(candidates), (0, 1))
    places = np.searchsorted(table[:-1], values)
    return (places < candidates.size) & (table[places] == values)


def _among_integers(values: Any, candidates: Any) -> Any:
    """Candidates that lie close together are marked in a table of their range, whose last entry is for all outside."""
    builder, limits = values.builder, np.iinfo(INT64)
    least, found = candidates.min(initial=limits.max), np.empty_like(values, bool)
    span = (candidates.max(initial=limits.min) - least).astype(np.uint64)
    with builder.if_(span < TABLE_SHARE * (values.size + candidates.size)):
        table: Any = full(builder.bind(span.astype(INT64).expression + 2), False, bool)
        table[candidates - least] = True
        found[...] = table[np.minimum((values - least).astype(np.uint64), span + 1)]
    with builder.else_():
        found[...] = _by_search(values, candidates)
    return found


@implements(np.intersect1d)
def intersection(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values = unique(ar1).astype(np.result_type(any_array(ar1), any_array(ar2)))
    return values[isin(values, ar2)]


@implements(np.setdiff1d)
def difference(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values = any_array(ar1).reshape(-1) if assume_unique else unique(ar1)
    return values[isin(values, ar2, invert=True)]


@implements(np.setxor1d)
def symmetric_difference(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    sets = (ar1, ar2) if assume_unique else (unique(ar1), unique(ar2))
    values, counts = _distinct(traced(np.concatenate, sets, None), return_counts=True)
    return values[counts == 1]


implements(np.union1d)(lambda ar1, ar2: unique(traced(np.concatenate, (ar1, ar2), None)))


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges = any_array(bins)
    demand_equal(edges.ndim, 1, f"the bins must have one dimension; got the shape {edges.view.shape}")
    rises = (edges[:-1] <= edges[1:]).all()
    is_monotonic = rises | (edges[:-1] >= edges[1:]).all()
    check(is_monotonic.expression, ValueError, "bins must be monotonically increasing or decreasing")
    places = np.searchsorted(np.where(rises, edges, edges[::-1]), x, "left" if right else "right")
    return np.where(rises, places, edges.size - places)[()]
