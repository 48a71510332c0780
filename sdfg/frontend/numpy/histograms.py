"""Counting values into bins."""

import functools
import math
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import Symbolic, implements, unsupported
from sdfg.frontend.numpy.creation import full, linspace
from sdfg.frontend.numpy.extents import check, demand, demand_equal, equal, is_sequence, to_size
from sdfg.frontend.numpy.primitives import array, cast, demand_cast, demand_shape, operand, result_type, weakened
from sdfg.frontend.tensor import Tensor
from sdfg.ir import expr
from sdfg.ir.index import Index
from sdfg.ir.types import BOOL, FLOAT64, INT64, kind


def _counted(bins: Any, length: Index, weights: Tensor | None) -> Any:
    counts = full(length, 0, INT64 if weights is None else weights.dtype)
    np.add.at(counts, bins, 1 if weights is None else weights)
    return counts


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    values, least = array(x), to_size(minlength)
    demand_equal(values.ndim, 1, "np.bincount takes an array of one dimension")
    demand_cast(values.dtype, INT64, "same_kind")
    demand(least, "minlength must not be negative")
    if weights is not None:
        weights = array(weights)
        demand_cast(weights.dtype, FLOAT64, "safe")
        demand_shape(weights, values.view.shape, "the weights")
        weights = cast(weights, FLOAT64)
    bins = cast(values, INT64)
    lowest, highest = (cast(end(values, initial=0), INT64).expression for end in (np.min, np.max))
    check((lowest >= 0) & (highest >= 0), ValueError, "np.bincount takes no negative numbers")
    check(highest < np.iinfo(INT64).max, ValueError, "np.bincount got a number that is too large")
    needed = highest + expr.cast(expr.index_value(values.view.shape[0]) > 0, INT64)
    return _counted(bins, values.builder.bind(expr.apply("max", needed, expr.index_value(least))), weights)


def _integer_limits(dtype: Any) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _ends(values: Any, given: Any) -> tuple[Any, Any]:
    if given is not None:
        first, last = given
    elif is_empty := equal(values.view.shape[0], 0):
        first, last = 0, 1
    elif is_empty is None:
        lowest, highest = (-np.inf, np.inf) if kind(values.dtype) == "f" else _integer_limits(values.dtype)
        first = np.where(values.size == 0, 0, values.min(initial=highest))[()]
        last = np.where(values.size == 0, 1, values.max(initial=lowest))[()]
    else:
        first, last = values.min(), values.max()
    low, high = array(first, FLOAT64), array(last, FLOAT64)
    is_valid: Any = np.isfinite(low) & np.isfinite(high) & (low <= high)
    check(is_valid.expression, ValueError, "the range of a histogram must be finite, and must not end before it starts")
    if not isinstance(first, Symbolic) and not isinstance(last, Symbolic):
        return (first - 0.5, last + 0.5) if first == last else (first, last)
    margin: Any = weakened(array(np.where(low == high, 0.5, 0.0))[()])
    return first - margin, last + margin


def _even_bins(values: Any, count: Index, given: Any) -> tuple[Any, Any]:
    """Each value's bin and the edges. Arithmetic finds the bin to within one, and the edges themselves decide."""
    demand(count - 1, "a histogram needs at least one bin")
    first, last = _ends(values, given)
    dtype = result_type(operand(first), operand(last), values)
    dtype = dtype if kind(dtype) == "f" else FLOAT64
    bins: Any = operand(count)
    edges: Any = linspace(first, last, count + 1, dtype=dtype)
    check((edges[:-1] < edges[1:]).all().expression, ValueError, "the range is too narrow for this many bins")
    x: Any = cast(values, dtype)
    guess = np.clip(np.nan_to_num((x - first) / (last - first) * bins), 0, bins - 1).astype(INT64)
    return guess - (x < edges[guess]) + (x >= edges[guess + 1]), edges


def _given_bins(values: Any, edges: Any) -> Any:
    demand_equal(edges.ndim, 1, "the edges of a histogram's bins must have one dimension")
    check((edges[:-1] <= edges[1:]).all().expression, ValueError, "the edges of a histogram's bins must increase")
    return np.searchsorted(edges, values, "right") - 1


def _binned(values: Any, bins: Any, range: Any) -> tuple[Any, Any]:
    """Each value's bin and the edges. The last bin is closed, and one more takes what lies outside."""
    if isinstance(bins, str):
        raise unsupported(f"bins={bins!r} of np.histogram", "Give the number of bins, or their edges")
    if is_sequence(bins):
        edges: Any = array(bins)
        found = _given_bins(values, edges)
    else:
        found, edges = _even_bins(values, to_size(bins), range)
    count: Any = operand(edges.view.shape[0] - 1)
    return np.where((values >= edges[0]) & (values <= edges[-1]), np.minimum(found, count - 1), count), edges


def _numbers(a: Any) -> Any:
    tensor = array(a)
    return cast(tensor, np.dtype(np.uint8)) if tensor.dtype == BOOL else tensor


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> tuple[Any, Any]:
    tensor = _numbers(a)
    if weights is not None:
        demand_shape(array(weights), tensor.view.shape, "the weights")
        weights = array(weights).reshape(-1)
    found, edges = _binned(tensor.reshape(-1), bins, range)
    summed = weights if weights is None or kind(weights.dtype) != "f" else cast(weights, FLOAT64)
    counts = _counted(found, edges.view.shape[0], summed)[:-1].astype(INT64 if weights is None else weights.dtype)
    return counts / np.diff(edges).astype(FLOAT64) / counts.sum() if density else counts, edges


implements(np.histogram_bin_edges)(lambda a, bins=10, range=None, weights=None: histogram(a, bins, range)[1])


@implements(np.histogramdd)
def histogram_of_points(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, list[Any]]:
    points = _numbers(sample)
    columns = points if isinstance(sample, list | tuple) else points.T
    demand(2 - columns.ndim, f"expected one row for each point; got the shape {points.view.shape}")
    columns = list(np.atleast_2d(columns))
    bins, ranges = (
        list(bins) if is_sequence(bins) else [bins] * len(columns),
        [None] * len(columns) if range is None else range,
    )
    demand(-(len(bins) != len(columns) or len(ranges) != len(columns)), "expected bins and a range for each coordinate")
    if weights is not None:
        weights = cast(array(weights), FLOAT64)
        demand_shape(weights, columns[0].view.shape, "the weights")
    place: Any = 0
    edges: list[Any] = []
    for column, division, ends in zip(columns, bins, ranges, strict=True):
        found, along = _binned(column if ends is None else cast(column, FLOAT64), division, ends)
        place, edges = place * along.size + found, [*edges, along]
    shape = [along.size for along in edges]
    counts = (
        _counted(place, to_size(math.prod(shape)), weights).reshape(shape)[(slice(-1),) * len(shape)].astype(FLOAT64)
    )
    if not density:
        return counts, edges
    return functools.reduce(np.divide, np.ix_(*map(np.diff, edges)), counts) / counts.sum(), edges


@implements(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    are_edges = is_sequence(bins) and len(bins) not in (1, 2)
    counts, edges = histogram_of_points([x, y], [bins, bins] if are_edges else bins, range, density, weights)
    return counts, *edges
