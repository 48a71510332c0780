"""Reductions and scans with one ufunc."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from sdfg import library
from sdfg.frontend.dispatch import at_user_line, implements, name_of, unsupported
from sdfg.frontend.numpy.extents import check, demand
from sdfg.frontend.numpy.formulas import FORMULAS, select
from sdfg.frontend.numpy.indexing import COMBINERS
from sdfg.frontend.numpy.layout import memory_order
from sdfg.frontend.numpy.loops import loop
from sdfg.frontend.numpy.masked import unselected
from sdfg.frontend.numpy.primitives import (
    array,
    cast,
    convert,
    deliver,
    emit,
    empty,
    only,
    operand,
    output,
    reduce,
    stretched,
    supported,
)
from sdfg.frontend.numpy.stepwise import fold_in_order, scan_in_order
from sdfg.frontend.numpy.ufuncs import mask
from sdfg.frontend.numpy.views import expand_dims, moveaxis
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import identity
from sdfg.ir.types import INT64, DType, kind

# On bools, which is what they cast to, the logical functions are the bitwise ones.
FOLDS = {**COMBINERS, np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor"}
NODE_NAMES: dict[np.ufunc, str] = {np.add: "sum", np.multiply: "prod", np.logical_and: "all", np.logical_or: "any"}


def to_axes(axis: Any, tensor: Tensor) -> tuple[int, ...]:
    if isinstance(axis, list):
        raise TypeError(at_user_line("the axis must be an integer or a tuple of integers; got a list"))
    if axis is None or (not tensor.ndim and axis in (0, -1)):
        return tuple(range(tensor.ndim))
    return normalize_axis_tuple(axis, tensor.ndim)


def finish(result: Tensor, axes: tuple[int, ...], keepdims: Any, out: Any = None) -> Tensor:
    return deliver(expand_dims(result, axes) if keepdims else result, out, "unsafe")


def widened(tensor: Tensor, dtype: DType) -> Tensor:
    """The input of a node whose output has this dtype. A node can widen by itself."""
    return tensor if np.can_cast(tensor.dtype, dtype) else cast(tensor, dtype)


def _accumulator(ufunc: np.ufunc, tensor: Tensor, dtype: Any, out: Any) -> DType:
    """The dtype in which NumPy would run the reduction."""
    if ufunc not in FORMULAS:
        raise unsupported(name_of(ufunc))
    target = None if out is None else output(only(out)).dtype
    options: dict[str, Any] = {} if dtype is None else {"signature": (supported(dtype), None, None)}
    return supported(ufunc.resolve_dtypes((target, tensor.dtype, None), reduction=True, casting="unsafe", **options)[0])


@implements(np.ufunc.reduce)
def fold(
    ufunc: np.ufunc,
    a: Any,
    /,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    tensor = array(a)
    axes, dtype = to_axes(axis, tensor), _accumulator(ufunc, tensor, dtype, out)
    if ufunc not in FOLDS:
        taken = None if where is True else stretched(mask(where), tensor.view.shape)
        return finish(fold_in_order(ufunc, cast(tensor, dtype), axes, initial, taken), axes, keepdims, out)
    shape, combine = tensor.view.shape, FOLDS[ufunc]
    neutral, extreme = identity(combine, dtype).value, combine in ("min", "max")
    if extreme and initial is None:
        if where is not True:
            raise ValueError(at_user_line(f"{ufunc.__name__} has no identity, so where= needs initial="))
        for each in axes:
            demand(shape[each] - 1, f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
    if where is True and axes and (found := unselected(tensor)):
        (tensor, where), shape = found, found[0].view.shape
    if where is not True:
        tensor = select(stretched(mask(where), shape), cast(tensor, dtype), neutral)
    name = NODE_NAMES.get(ufunc, combine)
    result = reduce(
        name, widened(tensor, dtype), axes, dtype, allow_empty=extreme and (initial is not None or where is not True)
    )
    if initial is not None and not (isinstance(initial, int | float) and initial == neutral.item()):
        result = ufunc(convert(operand(initial), dtype), result)
    return finish(result, axes, keepdims, out)


def _with_dtype(ufunc: np.ufunc) -> Callable[..., Tensor]:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        return fold(ufunc, a, axis, dtype, out, keepdims, initial, where)

    return function


def _without_dtype(ufunc: np.ufunc) -> Callable[..., Tensor]:
    def function(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = None, where: Any = True
    ) -> Tensor:
        return fold(ufunc, a, axis, None, out, keepdims, initial, where)

    return function


implements(np.sum)(_with_dtype(np.add))
implements(np.prod)(_with_dtype(np.multiply))
implements(np.max, np.amax)(_without_dtype(np.maximum))
implements(np.min, np.amin)(_without_dtype(np.minimum))
implements(np.any)(_without_dtype(np.logical_or))
implements(np.all)(_without_dtype(np.logical_and))


def _position_of(name: str, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Tensor:
    tensor = array(a)
    if isinstance(axis, tuple):
        raise TypeError(at_user_line(f"the axis of {name} must be one integer; got {axis}"))
    axes = to_axes(axis, tensor)
    for each in axes:
        demand(tensor.view.shape[each] - 1, f"attempt to get {name} of an empty sequence")
    return finish(reduce(name, tensor, axes, INT64), axes, keepdims, out)


implements(np.argmax)(functools.partial(_position_of, "argmax"))
implements(np.argmin)(functools.partial(_position_of, "argmin"))


@implements(np.ufunc.accumulate)
def scan(ufunc: np.ufunc, a: Any, /, axis: Any = 0, dtype: Any = None, out: Any = None) -> Tensor:
    tensor = array(a)
    axis, dtype = normalize_axis_index(axis, tensor.ndim), _accumulator(ufunc, tensor, dtype, out)
    if ufunc not in FOLDS:
        return deliver(scan_in_order(ufunc, cast(tensor, dtype), axis), out, "unsafe")
    result = empty(tensor.builder, tensor.view.shape, dtype, memory_order([tensor.view]))
    emit(library.Scan(FOLDS[ufunc], tensor.view.shape, axis), {"X": widened(tensor, dtype)}, {"Y": result})
    return deliver(result, out, "unsafe")


@implements(np.ufunc.reduceat)
def fold_segments(ufunc: np.ufunc, a: Any, indices: Any, axis: int = 0, dtype: Any = None) -> Any:
    rows: Any = moveaxis(a, axis, 0)
    starts: Any = array(indices, INT64)
    is_inside = ((starts >= 0) & (starts < rows.shape[0])).all()
    check(is_inside.expression, IndexError, f"an index of {ufunc.__name__}.reduceat is out of bounds")
    stops = np.maximum(np.append(starts, rows.shape[0])[1:], starts + 1)
    result = np.empty_like(rows, _accumulator(ufunc, rows, dtype, None), "C", shape=(starts.size, *rows.shape[1:]))
    with loop(0, starts.size) as at:
        result[at] = ufunc.reduce(rows[starts[at] : stops[at]], 0, dtype)
    return moveaxis(result, 0, axis)


def _cumulative(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Tensor:
    tensor = array(a)
    return scan(ufunc, tensor.reshape(-1) if axis is None or not tensor.ndim else tensor, axis or 0, dtype, out)


implements(np.cumsum)(functools.partial(_cumulative, np.add))
implements(np.cumprod)(functools.partial(_cumulative, np.multiply))


def _cumulative_along(
    ufunc: np.ufunc, x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    tensor = array(x)
    if axis is None and tensor.ndim > 1:
        raise ValueError(at_user_line(f"an array of {tensor.ndim} dimensions needs an axis to accumulate along"))
    result: Any = _cumulative(ufunc, tensor, axis, dtype)
    if not include_initial:
        return result
    widths = [(0, 0)] * result.ndim
    widths[axis or 0] = (1, 0)
    return np.pad(result, widths, constant_values=ufunc.identity)


implements(np.cumulative_sum)(functools.partial(_cumulative_along, np.add))
implements(np.cumulative_prod)(functools.partial(_cumulative_along, np.multiply))


def without_nan(a: Any, value: float) -> Tensor:
    tensor = array(a)
    return select(np.isnan(tensor), value, tensor) if kind(tensor.dtype) == "f" else tensor
