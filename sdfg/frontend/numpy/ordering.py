"""Sorts, which are always stable, and what is read off a sorted array."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from sdfg import library
from sdfg.frontend.dispatch import implements
from sdfg.frontend.numpy.extents import demand, to_sizes
from sdfg.frontend.numpy.formulas import select
from sdfg.frontend.numpy.primitives import array, emit, empty, output
from sdfg.frontend.numpy.reductions import finish, to_axes
from sdfg.frontend.numpy.views import moveaxis, reshape
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import product
from sdfg.ir.types import INT64, kind


def _sorted(a: Any, axis: Any, places: bool, picked: Any = ()) -> Tensor:
    """The sorted values, or their places. Each of `picked` must be an index on the axis."""
    tensor = array(a).reshape(-1) if axis is None else array(a)
    axis, shape = normalize_axis_index(-1 if axis is None else axis, tensor.ndim), tensor.view.shape
    for at in to_sizes(picked):
        for margin in (shape[axis] - 1 - at, shape[axis] + at):
            demand(margin, f"kth {at} is out of bounds for an axis of size {shape[axis]}")
    result = empty(tensor.builder, shape, INT64 if places else tensor.dtype)
    emit(library.Sort(shape, axis), {"X": tensor}, {"Y1" if places else "Y0": result})
    return result


implements(np.sort)(lambda a, axis=-1, kind=None, *, stable=None: _sorted(a, axis, places=False))
implements(np.argsort)(lambda a, axis=-1, kind=None, *, stable=None: _sorted(a, axis, places=True))
implements(np.partition)(lambda a, kth, axis=-1, kind=None: _sorted(a, axis, False, kth))
implements(np.argpartition)(lambda a, kth, axis=-1, kind=None: _sorted(a, axis, True, kth))


@implements(np.ndarray.sort)
def sort_in_place(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    output(a).assign(_sorted(a, int(axis), places=False))


@implements(np.median)
def median(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: Any = False) -> Tensor:
    tensor = array(a)
    axes = to_axes(axis, tensor)
    moved, kept = moveaxis(tensor, axes, range(-len(axes), 0)), tensor.ndim - len(axes)
    count = product(moved.view.shape[kept:])
    rows = _sorted(reshape(moved, (*moved.view.shape[:kept], count)), -1, places=False)
    if count == 0:
        return finish(rows.mean(-1), axes, keepdims, out)
    middle = rows[..., (count - 1) // 2 : count // 2 + 1].mean(-1)
    if kind(tensor.dtype) == "f":
        middle = select(np.isnan(rows[..., -1]), np.nan, middle)
    return finish(middle, axes, keepdims, out)
