"""Functions that give another view of the same memory, and so add no node."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from sdfg.frontend.dispatch import at_user_line, implements, implements_for_all, traced, unsupported
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy import extents
from sdfg.frontend.numpy.extents import (
    check,
    demand,
    demand_equal,
    demand_one_of,
    equal,
    greatest,
    holds,
    is_sequence,
    least,
    to_size,
)
from sdfg.frontend.numpy.layout import is_row_major, memory_order, permuted, reshaped
from sdfg.frontend.numpy.primitives import any_array, array, copy, transposed
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import index_value
from sdfg.ir.index import Index, long_division, product
from sdfg.ir.types import Shape, View


def along(tensor: Tensor, axis: int, start: Any = None, stop: Any = None, step: Any = None) -> Tensor:
    """A slice on one axis, which is not negative."""
    return tensor[(*(slice(None),) * axis, slice(start, stop, step))]


def with_axis(a: Any, axis: Any) -> tuple[Any, int]:
    """The array and the axis, which is not negative. None means the one axis of all the elements."""
    given = any_array(a).reshape(-1) if axis is None else any_array(a)
    return given, normalize_axis_index(0 if axis is None else axis, given.ndim)


def as_rows(a: Any, axes: tuple[int, ...]) -> Any:
    """With these axes as one, the last."""
    moved, kept = np.moveaxis(a, axes, range(-len(axes), 0)), a.ndim - len(axes)
    return moved.reshape(*moved.view.shape[:kept], product(moved.view.shape[kept:]))


def axis_order(tensor: Tensor, order: Any) -> list[int]:
    """The axes, outermost first, that NumPy's `order` names."""
    axes = list(range(tensor.ndim))
    letter = "C" if order is None else str(order).upper()
    demand_one_of("the order", letter, ("C", "F", "A", "K"))
    if letter == "K":
        return memory_order([tensor.view])
    if letter == "A" and is_row_major(permuted(tensor.view, axes[::-1])) and not is_row_major(tensor.view):
        letter = "F"
    return axes[::-1] if letter == "F" else axes


def _read_only(tensor: Tensor, view: View) -> Tensor:
    return Tensor(tensor.builder, tensor.container, view, writeable=False)


def _completed(sizes: Shape, total: Index) -> Shape:
    """A new shape, with its -1 worked out."""
    message = f"cannot reshape an array of size {total} into the shape {sizes}"
    unknown = [axis for axis, size in enumerate(sizes) if holds(size) is False]
    known = product(size for axis, size in enumerate(sizes) if axis not in unknown)
    if not unknown:
        demand_equal(known, total, message)
        return sizes
    demand(1 - len(unknown), "can only specify one unknown dimension")
    demand(known - 1, message)
    missing, rest = long_division(total, known)
    if rest != 0:
        demand_equal(total % known, 0, message)
        missing = total // known
    return (*sizes[: unknown[0]], missing, *sizes[unknown[0] + 1 :])


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Tensor:
    tensor = array(a)
    sizes = _completed(extents.to_sizes(shape), product(tensor.view.shape))
    if order == "K":
        raise ValueError(at_user_line("order 'K' is not permitted for reshaping"))
    if order == "F" or axis_order(tensor, order) != list(range(tensor.ndim)):
        return transpose(reshape(transpose(tensor), sizes[::-1], copy=copy))
    view = None if copy else tensor.view if sizes == tensor.view.shape else reshaped(tensor.view, sizes)
    if view is not None:
        return tensor.viewed(view)
    if copy is False:
        raise ValueError(at_user_line("unable to avoid a copy while reshaping"))
    fresh: Tensor = tensor.copy()
    return fresh.viewed(View.dense(sizes))


@implements(np.ravel)
def ravel(a: Any, order: Any = "C") -> Tensor:
    tensor = array(a)
    tensor = transposed(tensor, axis_order(tensor, order))
    return reshape(tensor if is_row_major(tensor.view) else copy(tensor), (tensor.size,))


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Tensor:
    tensor = array(a)
    order = range(tensor.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, tensor.ndim)
    demand_equal(len(order), tensor.ndim, "the axes do not match the array")
    return transposed(tensor, order)


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    tensor = array(a)
    order = list(range(tensor.ndim))
    first, second = normalize_axis_tuple((axis1, axis2), tensor.ndim, allow_duplicate=True)
    order[first], order[second] = second, first
    return transposed(tensor, order)


@implements(np.matrix_transpose, np.linalg.matrix_transpose, np.ndarray.mT)
def matrix_transpose(x: Any, /) -> Tensor:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    tensor = array(a)
    sources, places = (normalize_axis_tuple(axes, tensor.ndim) for axes in (source, destination))
    order = [axis for axis in range(tensor.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return transposed(tensor, order)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Tensor:
    tensor = array(a)
    rank = tensor.ndim + (len(axis) if is_sequence(axis) else 1)
    added = normalize_axis_tuple(axis, rank)
    return tensor[(*(None if axis in added else slice(None) for axis in range(rank)), ...)]


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Tensor:
    tensor = array(a)
    shape = tensor.view.shape
    ones = (axis for axis, size in enumerate(shape) if equal(size, 1))
    dropped = tuple(ones) if axis is None else normalize_axis_tuple(axis, tensor.ndim)
    for size in shape if axis is None else ():
        if equal(size, 1) is None:
            message = "a symbolic size is 1, which NumPy would squeeze out. Name the axis to squeeze, or use ravel"
            check(~index_value(size).eq(1), ValueError, at_user_line(message))
    for each in dropped:
        demand_equal(shape[each], 1, f"cannot squeeze out axis {each}, whose size is {shape[each]} and not 1")
    return transposed(tensor, [axis for axis in range(tensor.ndim) if axis not in dropped])


def at_least(added: Sequence[tuple[int, ...]], *arys: Any) -> Any:
    """`added` has the new axes for each rank that is too low."""
    tensors = tuple(expand_dims(a, added[a.ndim]) if a.ndim < len(added) else a for a in map(array, arys))
    return tensors[0] if len(tensors) == 1 else tensors


implements(np.atleast_1d)(functools.partial(at_least, [(0,)]))
implements(np.atleast_2d)(functools.partial(at_least, [(0, 1), (0,)]))
implements(np.atleast_3d)(functools.partial(at_least, [(0, 1, 2), (0, 2), (2,)]))

_as_array = array  # np.broadcast_to has a parameter of that name


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tensor:
    tensor = _as_array(array)
    return _read_only(tensor, extents.broadcast_view(tensor.view, extents.to_shape(shape)))


@implements_for_all(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Tensor, ...]:
    tensors = list(map(any_array, args))
    shape = extents.broadcast_shapes(*(tensor.view.shape for tensor in tensors))
    return tuple(tensor if tensor.view.shape == shape else traced(np.broadcast_to, tensor, shape) for tensor in tensors)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Tensor:
    tensor = array(m)
    flipped = range(tensor.ndim) if axis is None else normalize_axis_tuple(axis, tensor.ndim)
    return tensor[tuple(slice(None, None, -1 if each in flipped else 1) for each in range(tensor.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    tensor = array(m)
    first, second = normalize_axis_tuple(axes, tensor.ndim)
    for _ in range(operator.index(k % 4)):
        tensor = swapaxes(flip(tensor, second), first, second)
    return tensor


def diagonal_of(tensor: Tensor, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A diagonal that can be written."""
    demand(tensor.ndim - 2, "a diagonal needs an array of at least two dimensions")
    view = moveaxis(tensor, (axis1, axis2), (-2, -1)).view
    (*sizes, rows, columns), (*strides, down, right) = view.shape, view.strides
    column = greatest(to_size(offset), 0)
    row = column - to_size(offset)
    length = greatest(least(rows - row, columns - column), 0)
    start = 0 if length == 0 else row * down + column * right
    return tensor.viewed(View((*sizes, length), (*strides, down + right), view.offset + start))


@implements(np.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    tensor = array(a)
    return _read_only(tensor, diagonal_of(tensor, offset, axis1, axis2).view)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Tensor:
    tensor, windows = array(x), extents.to_shape(window_shape)
    axes = range(tensor.ndim) if axis is None else normalize_axis_tuple(axis, tensor.ndim, allow_duplicate=True)
    demand_equal(len(windows), len(axes), f"expected a window size for each of {len(axes)} axes; got {windows}")
    sizes, strides = list(tensor.view.shape), tensor.view.strides
    for each, window in zip(axes, windows, strict=True):
        demand(sizes[each] - window, "the window cannot be larger than the array")
        sizes[each] -= window - 1
    return _read_only(tensor, View((*sizes, *windows), (*strides, *(strides[a] for a in axes)), tensor.view.offset))


implements(np.ndarray.strides)(lambda a: tuple(integer(a.builder, step * a.itemsize) for step in a.view.strides))


@implements(np.lib.stride_tricks.as_strided)
def as_strided(x: Any, shape: Any, strides: Any, subok: bool = False, writeable: bool = True) -> Tensor:
    """The result is read-only, and must lie within the array that it is made of."""
    tensor, sizes, steps = array(x), extents.to_shape(shape), extents.to_sizes(strides)
    demand_equal(len(steps), len(sizes), "expected a stride for each size")
    if any(step % tensor.dtype.itemsize != 0 for step in steps):
        raise unsupported("as_strided with strides that are not whole elements")
    return _read_only(tensor, View(sizes, tuple(step // tensor.dtype.itemsize for step in steps), tensor.view.offset))


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    tensor = array(ary)
    axis = normalize_axis_index(axis, tensor.ndim)
    if is_sequence(indices_or_sections):
        cuts = list(indices_or_sections)
    else:
        count, size = int(indices_or_sections), tensor.view.shape[axis]
        demand(count - 1, "the number of sections must be larger than 0")
        cuts = [part * (size // count) + least(part, size % count) for part in range(1, count)]
    return [along(tensor, axis, start, stop) for start, stop in itertools.pairwise([None, *cuts, None])]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    if is_sequence(indices_or_sections):
        return array_split(ary, indices_or_sections, axis)
    tensor, count = array(ary), int(indices_or_sections)
    axis = normalize_axis_index(axis, tensor.ndim)
    shape = tensor.view.shape
    demand(count - 1, "the number of sections must be larger than 0")
    demand_equal(shape[axis] % count, 0, f"an axis of size {shape[axis]} does not split into {count} equal parts")
    return list(unstack(reshape(tensor, (*shape[:axis], count, shape[axis] // count, *shape[axis + 1 :])), axis=axis))


implements(np.vsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 0))
implements(np.hsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, int(np.ndim(ary) > 1)))
implements(np.dsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2))


@implements(np.unstack)
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(moveaxis(x, axis, 0))
