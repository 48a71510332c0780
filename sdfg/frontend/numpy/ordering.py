"""Sorts, which are always stable, and what is read off a sorted array."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg import library
from sdfg.frontend.dispatch import implements, unsupported
from sdfg.frontend.numpy.extents import check, demand, greatest, holds, to_sizes
from sdfg.frontend.numpy.formulas import select
from sdfg.frontend.numpy.primitives import array, emit, empty, is_weak, operand, output, result_type
from sdfg.frontend.numpy.reductions import finish, to_axes
from sdfg.frontend.numpy.views import as_rows, moveaxis, with_axis
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import FLOAT64, INT64, kind


def _sorted(a: Any, axis: Any, places: bool, ranks: Any = None) -> Tensor:
    """The sorted values, or their places. With `ranks`, the order is right only at those."""
    tensor, axis = with_axis(a, axis)
    result = empty(tensor.builder, tensor.view.shape, INT64 if places else tensor.dtype)
    wanted = {} if ranks is None else {"K": array(ranks, INT64).reshape(-1)}
    emit(library.Sort(tensor.view.shape, axis), {"X": tensor, **wanted}, {"Y1" if places else "Y0": result})
    return result


def _partition(places: bool, a: Any, kth: Any, axis: Any = -1, kind: Any = None) -> Tensor:
    tensor, axis = with_axis(a, axis)
    length, picked = tensor.view.shape[axis], to_sizes(kth)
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


@implements(np.median)
def median(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: Any = False) -> Tensor:
    tensor = array(a)
    axes = to_axes(axis, tensor)
    rows = as_rows(tensor, axes)
    count = rows.view.shape[-1]
    if count == 0:
        return finish(rows.mean(-1), axes, keepdims, out)
    low, high = (count - 1) // 2, count // 2
    middle = _sorted(rows, -1, False, [operand(low), operand(high)])[..., low : high + 1].mean(-1)
    if kind(tensor.dtype) == "f":
        middle = select(np.isnan(rows).any(-1), np.nan, middle)
    return finish(middle, axes, keepdims, out)


def _between(low: Any, high: Any, part: Any) -> Any:
    return np.where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))


# For each method of np.quantile: the place that it reads, from the place that q has between the first and the last.
PLACES: dict[str, Callable[[Any], Any]] = {
    "linear": lambda place: place,
    "midpoint": lambda place: (np.floor(place) + np.ceil(place)) / 2,
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.rint,
}


def _quantile(
    whole: int, skips_nan: bool, a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: Any = False
) -> Any:
    """`q` runs from 0 to `whole`. Its axes come first in the result."""
    if method not in PLACES:
        raise unsupported(f"a quantile with the method {method!r}", f"Use one of {', '.join(PLACES)}")
    tensor = array(a)
    axes, given = to_axes(axis, tensor), operand(q)
    shares: Any = array(given, FLOAT64) / whole
    check(((shares >= 0) & (shares <= 1)).all().expression, ValueError, f"q must be in the range [0, {whole}]")
    rows, skips_nan = as_rows(tensor, axes), skips_nan and kind(tensor.dtype) == "f"
    rows = _never_empty(rows) if skips_nan else rows
    last = _last_number(rows) if skips_nan else rows.shape[-1] - 1
    place = PLACES[method](shares.reshape(-1) * last)
    below = place.astype(INT64)
    ranks = (below, np.minimum(below + 1, last)) if method in ("linear", "midpoint") else (below,)
    found: Any
    above: list[Any]
    parted: Any = _sorted(rows, -1, False, None if skips_nan else np.stack(ranks))
    found, *above = (
        np.take_along_axis(parted, np.broadcast_to(at, (*rows.shape[:-1], shares.size)), -1) for at in ranks
    )
    if above:
        dtype = result_type(tensor, given if is_weak(given) else array(given) / whole)
        dtype = dtype if kind(dtype) == "f" else FLOAT64
        found = _between(found.astype(dtype), above[0].astype(dtype), (place - below).astype(dtype))
    if kind(tensor.dtype) == "f" and not skips_nan:
        found = np.where(np.isnan(rows).any(-1, keepdims=True), np.nan, found)
    found = moveaxis(found, -1, 0).reshape(*shares.shape, *rows.shape[:-1]) if shares.ndim else found[..., 0]
    return finish(found, tuple(shares.ndim + each for each in axes), keepdims)


def _never_empty(rows: Any) -> Any:
    """A NaN more changes nothing where NaN is skipped, and is the answer for a row without elements."""
    if holds(rows.view.shape[-1] - 1):
        return rows
    return np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, 1)], constant_values=np.nan)


def _last_number(rows: Any) -> Any:
    """Its place in each sorted row. A row of NaN alone gets the place of one of those."""
    return np.maximum((~np.isnan(rows)).sum(-1, keepdims=True) - 1, 0)


@implements(np.nanmedian)
def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: Any = False
) -> Tensor:
    tensor = array(a)
    axes = to_axes(axis, tensor)
    if kind(tensor.dtype) != "f":
        return median(tensor, axis, out, keepdims=keepdims)
    rows = _never_empty(as_rows(tensor, axes))
    last = _last_number(rows)
    middle: Any = np.take_along_axis(np.sort(rows), np.concatenate([last // 2, (last + 1) // 2], -1), -1)
    return finish(select(last[..., 0] % 2 == 0, middle[..., 0], middle.mean(-1)), axes, keepdims, out)


implements(np.quantile)(functools.partial(_quantile, 1, False))
implements(np.percentile)(functools.partial(_quantile, 100, False))
implements(np.nanquantile)(functools.partial(_quantile, 1, True))
implements(np.nanpercentile)(functools.partial(_quantile, 100, True))
