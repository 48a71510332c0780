"""Functions that are known at sample points: searching, interpolating, differentiating and integrating."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from sdfg import library
from sdfg.frontend.dispatch import at_user_line, implements
from sdfg.frontend.numpy.extents import demand, demand_equal, demand_one_of
from sdfg.frontend.numpy.primitives import array, cast, deliver, demand_shape, emit, result_type
from sdfg.frontend.numpy.selection import unwritten
from sdfg.ir.types import FLOAT32, FLOAT64, INT64, is_bfloat16, kind


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    table, values = array(a), array(v)
    demand_equal(table.ndim, 1, f"expected a sorted array of one dimension; got the shape {table.view.shape}")
    demand_one_of("the side", side, ("left", "right"))
    if sorter is not None:
        demand_shape(array(sorter), table.view.shape, "the sorter")
        table = table[sorter]
    if table.dtype != values.dtype:  # NumPy may know no common type for bfloat16, and searches all the same
        table, values = (cast(each, FLOAT32) if is_bfloat16(each.dtype) else each for each in (table, values))
    dtype, flat = result_type(table, values), values.reshape(values.size)
    found = unwritten(table.builder, flat.view.shape, INT64)
    search = library.Search(table.view.shape[0], flat.view.shape[0], side)
    emit(search, {"T": cast(table, dtype), "X": cast(flat, dtype)}, {"Y": found})
    return deliver(found.reshape(values.shape))


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    at: Any
    knots: Any
    heights: Any
    at, knots, heights = (cast(array(each), FLOAT64) for each in (x, xp, fp))
    demand_shape(heights, knots.view.shape, "fp")
    demand(knots.view.shape[0] - 1, "the array of sample points is empty")
    after = searchsorted(knots, at, "right")
    low, high = np.maximum(after - 1, 0), np.minimum(after, knots.shape[0] - 1)
    x0, x1, y0, y1 = knots[low], knots[high], heights[low], heights[high]
    slope = (y1 - y0) / (x1 - x0)
    # Beside an infinite height the line is NaN from one end, or from both.
    y = slope * (at - x0) + y0
    y = np.where(np.isnan(y), slope * (at - x1) + y1, y)
    y = np.where((at == x0) | (np.isnan(y) & (y0 == y1)), y0, y)
    y = np.where(at < knots[0], heights[0] if left is None else left, y)
    y = np.where(at > knots[-1], heights[-1] if right is None else right, y)
    return deliver(np.where(np.isnan(at) & (knots.shape[0] > 1), at, y))


@implements(np.gradient)
def gradient(f: Any, *spacings: Any, axis: Any = None) -> Any:
    tensor: Any = array(f)
    tensor = tensor if kind(tensor.dtype) == "f" else cast(tensor, FLOAT64)
    axes = normalize_axis_tuple(range(tensor.ndim) if axis is None else axis, tensor.ndim)
    if len(spacings) <= 1 and not any(map(np.ndim, spacings)):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError(at_user_line(f"expected one spacing, or one for each of {len(axes)} axes; got {len(spacings)}"))
    slopes = [_slopes(tensor, *each) for each in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(tensor: Any, axis: int, spacing: Any) -> Any:
    """Central differences inside, and one-sided ones at the ends."""
    demand(tensor.view.shape[axis] - 2, "a numerical gradient needs at least 2 elements along the axis")
    result = np.empty_like(tensor)
    f, slopes = np.moveaxis(tensor, axis, -1), np.moveaxis(result, axis, -1)
    if np.ndim(spacing) == 0:
        first = last = spacing
        slopes[..., 1:-1] = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
    else:
        demand_shape(array(spacing), (tensor.view.shape[axis],), "the coordinates")
        steps: Any = np.diff(array(spacing, np.result_type(array(spacing).dtype, 1.0)))
        first, last, back, ahead = steps[0], steps[-1], steps[:-1], steps[1:]
        before, after = (f[..., 1:-1] - f[..., :-2]) / back, (f[..., 2:] - f[..., 1:-1]) / ahead
        slopes[..., 1:-1] = (before * ahead + after * back) / (back + ahead)
    slopes[..., 0] = (f[..., 1] - f[..., 0]) / first
    slopes[..., -1] = (f[..., -1] - f[..., -2]) / last
    return result


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights: Any = array(y)
    widths = array(dx) if np.ndim(dx) else dx
    if x is not None:
        widths = np.diff(array(x), axis=0 if np.ndim(x) == 1 else axis)
        if np.ndim(x) == 1:
            widths = np.moveaxis(widths[(..., *(None,) * (heights.ndim - 1))], 0, axis)
    rows = np.moveaxis(heights, axis, 0)
    return (widths * np.moveaxis(rows[1:] + rows[:-1], 0, axis) / 2.0).sum(axis)
