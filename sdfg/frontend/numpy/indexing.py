"""Reads and writes through keys: slices are views, index arrays a Gather or a Scatter, and masks a select."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from sdfg import library
from sdfg.frontend.dispatch import at_user_line, implements, unsupported
from sdfg.frontend.numpy import formulas
from sdfg.frontend.numpy.extents import broadcast_shapes, check, demand_equal, demand_one_of, holds, is_one
from sdfg.frontend.numpy.keys import Selected, gives_view, position, select, to_items
from sdfg.frontend.numpy.layout import permuted
from sdfg.frontend.numpy.masked import unselected
from sdfg.frontend.numpy.primitives import (
    array,
    cast,
    convert,
    deliver,
    demand_cast,
    demand_fit,
    demand_shape,
    demand_writeable,
    dtype_of,
    emit,
    empty,
    from_expression,
    is_weak,
    operand,
    output,
    result_type,
    stretched,
    transposed,
    write,
)
from sdfg.frontend.numpy.selection import nonzero, repeated
from sdfg.frontend.numpy.stepwise import at_in_order
from sdfg.frontend.numpy.ufuncs import mask, resolve
from sdfg.frontend.numpy.views import with_axis
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import Memlet, apply, index_value, read
from sdfg.ir.index import Poly, product
from sdfg.ir.nodes import Tasklet
from sdfg.ir.types import BOOL, INT64, DType, Shape, View, kind

COMBINERS: dict[np.ufunc, Any] = {
    np.add: "add",
    np.multiply: "mul",
    np.minimum: "min",
    np.maximum: "max",
    np.bitwise_and: "and",
    np.bitwise_or: "or",
    np.bitwise_xor: "xor",
}


def _element(tensor: Tensor, items: list[Any]) -> Memlet | None:
    """The memlet, if the key has an integer for every axis. It keeps them apart, for the analysis of loops."""
    if len(items) != tensor.ndim or not all(isinstance(item, int | Poly) for item in items):
        return None
    return Memlet(tensor.container.name, tensor.dtype, tensor.view, tuple(map(position, items, tensor.view.shape)))


def _with_ones(view: View, place: int, count: int) -> View:
    shape, strides = view.shape, view.strides
    return View(
        (*shape[:place], *(1,) * count, *shape[place:]),
        (*strides[:place], *(0,) * count, *strides[place:]),
        view.offset,
    )


def _arranged(selected: Selected) -> tuple[Shape, Tensor, list[Tensor]]:
    """The shape of what is selected, and the indexed tensor and the indices as Gather and Scatter take them."""
    tensor, axes, given, place = selected
    indices: list[Tensor] = []
    for index in given:
        if index.dtype == BOOL:
            covered = axes[len(indices) : len(indices) + index.ndim]
            demand_shape(index, permuted(tensor.view, covered).shape, "the mask", IndexError)
            if not covered:
                raise unsupported("a single bool as an index", "Use an if, or np.newaxis")
        indices += nonzero(index) if index.dtype == BOOL else [index]
    others = [axis for axis in range(tensor.ndim) if axis not in axes]
    sizes = permuted(tensor.view, others).shape
    common = broadcast_shapes(*(index.view.shape for index in indices), error=IndexError)
    view = _with_ones(permuted(tensor.view, axes + others), len(axes) + place, len(common))
    aligned = [index.viewed(_with_ones(index.view, index.ndim, len(others) - place)) for index in indices]
    return (*sizes[:place], *common, *sizes[place:]), tensor.viewed(view), aligned


def _connected(indices: list[Tensor], shape: Shape) -> dict[str, Tensor]:
    return {f"I{number}": stretched(index, shape) for number, index in enumerate(indices)}


def _gather(shape: Shape, source: Tensor, indices: list[Tensor]) -> Tensor:
    result = empty(source.builder, shape, source.dtype)
    node = library.Gather(shape, source.view.shape[: len(indices)])
    emit(node, {"X": source, **_connected(indices, shape)}, {"Y": result})
    return result


def _scatter(shape: Shape, target: Tensor, indices: list[Tensor], value: Tensor, combine: Any = None) -> None:
    demand_writeable(target)
    node = library.Scatter(shape, target.view.shape[: len(indices)], combine)
    emit(node, {"X": stretched(_trimmed(value, len(shape)), shape), **_connected(indices, shape)}, {"Y": target})


def _trimmed(value: Tensor, rank: int) -> Tensor:
    """An assignment drops the leading axes of size 1 that the target lacks."""
    while value.ndim > rank and is_one(value.view.shape[0]):
        value = value.viewed(permuted(value.view, range(1, value.ndim)))
    return value


@implements(operator.getitem)
def getitem(a: Any, key: Any, /) -> Tensor:
    tensor, items = array(a), to_items(key)
    if (element := _element(tensor, items)) is not None:
        return deliver(from_expression(tensor.builder, read(element)))
    match items:
        case [Tensor() as chosen] if chosen.dtype == BOOL and chosen.ndim == tensor.ndim > 0:
            demand_shape(chosen, tensor.view.shape, "the mask", IndexError)
            return repeated(chosen, tensor)
    if gives_view(tensor, items):
        return select(tensor, items, as_view=True).tensor
    return deliver(_gather(*_arranged(select(tensor, items))))


@implements(operator.setitem)
def setitem(a: Any, key: Any, value: Any, /) -> None:
    target, items = output(a), to_items(key)
    demand_writeable(target)
    given = operand(value)
    if (element := _element(target, items)) is not None:
        source = stretched(convert(_fitting(given, target.dtype), target.dtype), ())
        target.builder.emit(Tasklet(element, source.expression))
        return
    # Outside loops a scatter is better, since a device can run it without waiting for the index.
    selected = select(target, items, as_view=bool(target.builder.facts.ranges) and gives_view(target, items))
    if not selected.indices:
        given = _fitting(given, target.dtype)
        source = given if isinstance(given, Tensor) and not given.weak else convert(given, target.dtype)
        write(selected.tensor, _trimmed(source, selected.tensor.ndim))
    elif len(selected.indices) == 1 and selected.indices[0].dtype == BOOL:
        _write_through_mask(selected, convert(given, target.dtype))
    else:
        _scatter(*_arranged(selected), convert(given, target.dtype))


def _fitting(value: Any, dtype: DType) -> Any:
    """NumPy takes a scalar for a Python number, where a basic index writes it to a signed dtype."""
    is_float = isinstance(value, Tensor) and value.scalar and value.dtype.kind == "f"
    if is_float and dtype.kind in ("iu" if value.weak else "i"):
        real, limits = convert(value, np.promote_types(value.dtype, np.float32)).expression, np.iinfo(dtype)
        check(real.eq(real), ValueError, "cannot convert float NaN to integer")
        fits = (apply("trunc", real) >= float(limits.min)) & (real < float(limits.max + 1))
        check(fits, OverflowError, f"this float is out of bounds for {dtype.name}")
    if dtype.kind != "i" or dtype_of(value).kind not in "iu" or np.can_cast(dtype_of(value), dtype):
        return value
    if isinstance(value, Tensor) and value.scalar and not value.weak:
        demand_fit(value, dtype)
    return int(value) if isinstance(value, np.generic) else value


def _write_through_mask(selected: Selected, value: Tensor) -> None:
    tensor, axes, (chosen,), place = selected
    others = [axis for axis in range(tensor.ndim) if axis not in axes]
    target = transposed(tensor, [*others[:place], *axes, *others[place:]])
    demand_shape(chosen, permuted(tensor.view, axes).shape, "the mask", IndexError)
    if not others and (found := unselected(value, chosen)):
        write(target, formulas.select(chosen, found[0].reshape(chosen.shape), target))
        return
    value = _trimmed(value, len(others) + 1)
    value = value.viewed(_with_ones(value.view, 0, max(len(others) + 1 - value.ndim, 0)))
    count, before = value.view.shape[place], (slice(None),) * place
    if is_one(count):
        spread = value[(*before, 0, *(None,) * chosen.ndim, ...)]
    else:
        message = f"expected as many True elements in the mask as values to assign, {count}"
        check(chosen.sum().expression.eq(index_value(count)), ValueError, message)
        # Elements before the first True read the padding, which is there even if there are no values.
        padded: Any = np.pad(value, [(int(axis == place), 0) for axis in range(value.ndim)])
        spread = padded[(*before, chosen.cumsum().reshape(chosen.shape))]
    write(target, formulas.select(chosen[(..., *(None,) * (len(others) - place))], spread, target))


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    target = output(a)
    selected = select(target, to_items(indices))
    values = [] if b is None else [operand(b)]
    if all(index.dtype == BOOL for index in selected.indices) and len(selected.indices) < 2:
        target[indices] = array(ufunc(target[indices], *values))  # no element is met twice, and any value is cast
        return
    dtype = resolve(ufunc, [target, *values])[-1]
    wraps_alike = target.dtype.kind in "iu" and dtype.kind in "iu" and ufunc not in (np.minimum, np.maximum)
    if ufunc not in (*COMBINERS, np.subtract) or not (
        dtype == target.dtype or kind(target.dtype) == "f" or wraps_alike
    ):
        at_in_order(ufunc, target, indices, values)
        return
    value = cast(convert(values[0], dtype), target.dtype)
    _scatter(*_arranged(selected), -value if ufunc is np.subtract else value, COMBINERS.get(ufunc, "add"))


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Tensor:
    tensor, axis = with_axis(a, axis)
    index: Any = array(indices, INT64 if isinstance(indices, list | tuple) else None)
    demand_cast(index.dtype, INT64, "same_kind")
    demand_one_of("the mode", mode, ("raise", "wrap", "clip"))
    if mode != "raise" or index.dtype == BOOL:
        index = cast(index, INT64)
    if mode != "raise":
        index = index % tensor.shape[axis] if mode == "wrap" else np.clip(index, 0, tensor.shape[axis] - 1)
    # A gather checks the indices that it uses, and rows without elements use none. NumPy checks them all the same.
    if holds(product(tensor.view.shape[axis + 1 :]) - 1) is not True:
        size, is_needed = tensor.shape[axis], index_value(product(tensor.view.shape[:axis])) > 0
        is_inside = ((index >= -size) & (index < size)).all().expression
        check(is_inside | ~is_needed, IndexError, f"an index is out of bounds for axis {axis}")
    return deliver(_gather(*_arranged(Selected(tensor, [axis], [index], axis))), out)


def _along_axis(tensor: Tensor, indices: Any, axis: Any) -> tuple[Shape, Tensor, list[Tensor]]:
    index = array(indices)
    axis = normalize_axis_index(axis, tensor.ndim)
    if index.dtype.kind not in "iu":
        raise IndexError(at_user_line(f"the indices must be integers; got {index.dtype.name}"))
    demand_equal(index.ndim, tensor.ndim, "the indices and the array must have the same number of dimensions")
    others = [other for other in range(tensor.ndim) if other != axis]
    view = _with_ones(permuted(tensor.view, [axis, *others]), axis + 1, 1)
    shape = broadcast_shapes(view.shape[1:], index.view.shape, error=IndexError)
    return shape, stretched(tensor.viewed(view), (view.shape[0], *shape)), [index]


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tensor:
    return _gather(*_along_axis(array(arr).ravel() if axis is None else array(arr), indices, axis or 0))


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    target = output(arr)
    flat = target.reshape(-1, copy=False) if axis is None else target
    _scatter(*_along_axis(flat, indices, axis or 0), convert(operand(values), target.dtype))


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target, given = output(dst), operand(src)
    demand_cast(result_type(target, given) if is_weak(given) else dtype_of(given), target.dtype, casting)
    value = _trimmed(convert(given, target.dtype), target.ndim)
    write(target, value if where is True else formulas.select(mask(where), value, target))
