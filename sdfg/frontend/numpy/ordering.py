"""Sorts, which are always stable, and what is read off a sorted array."""

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from sdfg import library
from sdfg.frontend.dispatch import implements
from sdfg.frontend.numpy.extents import check, demand, greatest, to_sizes
from sdfg.frontend.numpy.formulas import select
from sdfg.frontend.numpy.primitives import array, emit, empty, is_weak, operand, output, result_type
from sdfg.frontend.numpy.reductions import finish, to_axes
from sdfg.frontend.numpy.views import moveaxis, reshape
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import product
from sdfg.ir.types import FLOAT64, INT64, kind


def _sorted(a: Any, axis: Any, places: bool, ranks: Any = None) -> Tensor:
    """The sorted values, or their places. With `ranks`, the order is right only at those."""
    tensor = array(a).reshape(-1) if axis is None else array(a)
    axis, shape = normalize_axis_index(-1 if axis is None else axis, tensor.ndim), tensor.view.shape
    result = empty(tensor.builder, shape, INT64 if places else tensor.dtype)
    wanted = {} if ranks is None else {"K": array(ranks, INT64).reshape(-1)}
    emit(library.Sort(shape, axis), {"X": tensor, **wanted}, {"Y1" if places else "Y0": result})
    return result


def _partition(places: bool, a: Any, kth: Any, axis: Any = -1, kind: Any = None) -> Tensor:
    tensor = array(a).reshape(-1) if axis is None else array(a)
    length = tensor.view.shape[normalize_axis_index(-1 if axis is None else axis, tensor.ndim)]
    picked = to_sizes(kth)
    for at in picked:
        for margin in (length - 1 - at, length + at):
            demand(margin, f"kth {at} is out of bounds for an axis of size {length}")
    return _sorted(tensor, axis, places, [operand(at % greatest(length, 1)) for at in picked])


implements(np.sort)(lambda a, axis=-1, kind=None, *, stable=None: _sorted(a, axis, places=False))
implements(np.argsort)(lambda a, axis=-1, kind=None, *, stable=None: _sorted(a, axis, places=True))
implements(np.partition)(functools.partial(_partition, False))
implements(np.argpartition)(functools.partial(_partition, True))


@implements(np.ndarray.sort)
def sort_in_place(a: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    output(a).assign(_sorted(a, int(axis), places=False))


def _rows(tensor: Tensor, axes: tuple[int, ...]) -> Any:
    """With these axes as one, the last."""
    moved, kept = moveaxis(tensor, axes, range(-len(axes), 0)), tensor.ndim - len(axes)
    return reshape(moved, (*moved.view.shape[:kept], product(moved.view.shape[kept:])))


@implements(np.median)
def median(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: Any = False) -> Tensor:
    tensor = array(a)
    axes = to_axes(axis, tensor)
    rows = _rows(tensor, axes)
    count = rows.view.shape[-1]
    if count == 0:
        return finish(rows.mean(-1), axes, keepdims, out)
    low, high = (count - 1) // 2, count // 2
    middle = _sorted(rows, -1, False, [operand(low), operand(high)])[..., low : high + 1].mean(-1)
    if kind(tensor.dtype) == "f":
        middle = select(np.isnan(rows).any(-1), np.nan, middle)
    return finish(middle, axes, keepdims, out)


def _quantile(whole: int, a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    """`q` runs from 0 to `whole`. Its axes come first in the result."""
    tensor = array(a)
    axes, given = to_axes(axis, tensor), operand(q)
    shares: Any = array(given, FLOAT64) / whole
    check(((shares >= 0) & (shares <= 1)).all().expression, ValueError, f"q must be in the range [0, {whole}]")
    rows = _rows(tensor, axes)
    dtype = result_type(tensor, given if is_weak(given) else array(given) / whole)
    dtype, last = dtype if kind(dtype) == "f" else FLOAT64, rows.shape[-1] - 1
    below = (shares * last).astype(INT64)
    part, ranks = (shares * last - below).astype(dtype), (below, np.minimum(below + 1, last))
    parted = _sorted(rows, -1, False, np.stack(ranks))
    low, high = (np.take(parted, at, -1).astype(dtype) for at in ranks)
    found = np.where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))
    found = np.where(np.isnan(rows).any(-1)[(..., *(None,) * shares.ndim)], np.nan, found)
    found = moveaxis(found, range(-shares.ndim, 0), range(shares.ndim))
    return finish(found, tuple(shares.ndim + each for each in axes), keepdims)


implements(np.quantile)(functools.partial(_quantile, 1))
implements(np.percentile)(functools.partial(_quantile, 100))
