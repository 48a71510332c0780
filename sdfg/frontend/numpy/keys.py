"""Takes the key of `a[key]` apart: into a view, and the index arrays that remain to be applied to it."""

from typing import Any, NamedTuple

import numpy as np

from sdfg.frontend.dispatch import active_builder, at_user_line, unsupported
from sdfg.frontend.integer import SymbolicBool
from sdfg.frontend.numpy.extents import demand, greatest, holds, is_from_data, least, needs_a_run, to_size
from sdfg.frontend.numpy.layout import typical
from sdfg.frontend.numpy.primitives import array, operand
from sdfg.frontend.tensor import Tensor
from sdfg.ir import expr
from sdfg.ir import index as algebra
from sdfg.ir.index import Index, Poly
from sdfg.ir.nodes import Check
from sdfg.ir.types import BOOL, INT64, Shape, View


class Selected(NamedTuple):
    tensor: Tensor  # with slices, integers and new axes applied
    axes: list[int]  # the axes of `tensor` that index arrays select on
    indices: list[Tensor]  # a mask covers several of those axes
    place: int  # how many of the other axes come before the indices' own in the result


def _item(item: Any) -> Any:
    """None, Ellipsis, a slice, an index, or a tensor of integers or bools."""
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, bool | np.bool_ | SymbolicBool):
        raise unsupported("a single bool as an index", "Use an if, or np.newaxis")
    if isinstance(item, list | tuple | range):
        item = array(item, None if len(item) else INT64)
    elif isinstance(item, np.ndarray):
        item = operand(item)
    elif not isinstance(item, Tensor) and (hasattr(item, "__index__") or hasattr(item, "is_Symbol")):
        return to_size(item)
    if isinstance(item, Poly) or (isinstance(item, Tensor) and item.dtype.kind in "biu"):
        return item
    raise IndexError(at_user_line("only integers, slices, ..., None and integer or boolean arrays are valid indices"))


def to_items(key: Any) -> list[Any]:
    return list(map(_item, key if isinstance(key, tuple) else (key,)))


def _width(item: Any) -> int:
    """How many axes it uses up."""
    if isinstance(item, Tensor) and item.dtype == BOOL:
        return item.ndim
    return 0 if item is None or item is ... else 1


def _bound_within(tensor: Tensor, size: Index, low: Index, high: Index) -> Index:
    """A symbol for a position that comes from data: counted from the start, and clamped so that proofs can use it."""
    given = expr.cast((tensor if tensor.scalar else tensor[()]).expression, INT64)
    at = expr.select(given < 0, given + expr.index_value(size), given)
    return tensor.builder.bind(expr.clamp(at, low, high))


def _position_from_data(tensor: Tensor, size: Index) -> Index:
    given, length = expr.cast(tensor.expression, INT64), expr.index_value(size)
    message = f"an index is out of bounds for an axis of size {size}"
    tensor.builder.emit(Check((given >= -length) & (given < length), "IndexError", message, bounds=(given, length)))
    return _bound_within(tensor, size, 0, size - 1)


def _from_start(at: Index, size: Index, forwards: bool | None) -> Index:
    """A negative index counts from the end. `forwards` is None if the sign is not known."""
    negative = algebra.minimum(algebra.maximum(-at, 0), 1) if forwards is None else int(not forwards)
    return at + size * negative


def position(at: Index, size: Index) -> Index:
    """An integer index, checked, and counted from the start."""
    forwards = holds(at)
    if not (forwards and holds(size - 1 - at)):
        message = f"index {at} is out of bounds for an axis of size {size}"
        bounds = expr.index_value(at), expr.index_value(size)
        for margin in (size - 1 - at, size + at):
            if holds(margin) is None:
                active_builder.get().emit(Check(expr.index_value(margin) >= 0, "IndexError", message, bounds=bounds))
            else:
                demand(margin, message, IndexError)
    return _from_start(at, size, forwards)


def _end(value: Any, size: Index, limits: Shape) -> tuple[Index, bool | None]:
    """One end of a slice counted from the start, and whether it was given so."""
    if is_from_data(value):
        return _bound_within(value, size, *limits), None
    at = to_size(value)
    forwards = holds(at)
    if forwards is None and not needs_a_run(at):
        # A bound made of sizes is taken to have the sign that it has when they are large.
        forwards = typical(at) >= 0
        demand(at if forwards else -at - 1, f"the slice bound {at} must be {'at least' if forwards else 'below'} 0")
    return _from_start(at, size, forwards), forwards


def span(part: slice, size: Index) -> tuple[Index, Index, Index]:
    """The start, length and step. An end is clamped only on the side where that matters to a slice with elements."""
    step = 1 if part.step is None else to_size(part.step)
    rising = holds(step - 1) is not False
    demand(step - 1 if rising else -step - 1, "a slice's step cannot be zero, nor below zero if it comes from data")
    limits = (0, size) if rising else (-1, size - 1)
    ends = list(limits)
    for side, value in enumerate((part.start, part.stop) if rising else (part.stop, part.start)):
        if value is not None:
            at, forwards = _end(value, size, limits)
            inside = forwards is (side == 0)
            ends[side] = at if inside else (least if side else greatest)(at, ends[side])
    length = algebra.ceildiv(greatest(ends[1] - ends[0], 0), step if rising else -step)
    return 0 if length == 0 else ends[not rising], length, step


def gives_view(tensor: Tensor, items: list[Any]) -> bool:
    """An integer from data gives a view like any other integer, unless the key picks one element."""
    whole = len(items) == tensor.ndim and all(isinstance(item, int | Poly | Tensor) for item in items)
    return not whole and all(item.scalar and item.dtype != BOOL for item in items if isinstance(item, Tensor))


def select(tensor: Tensor, items: list[Any], as_view: bool = False) -> Selected:
    spare = tensor.ndim - sum(map(_width, items))
    if spare < 0:
        raise IndexError(at_user_line(f"too many indices: {tensor.ndim - spare} for an array of {tensor.ndim} axes"))
    if sum(item is ... for item in items) > 1:
        raise IndexError(at_user_line("an index can only have a single ellipsis"))
    waiting = list(zip(tensor.view.shape, tensor.view.strides, strict=True))
    kept: list[tuple[Index, Index]] = []
    offset, axes = tensor.view.offset, list[int]()
    picks: dict[int, int] = {}  # for each integer or array in the key, how many axes stood before it
    for number, item in enumerate(items):
        width = spare if item is ... else _width(item)
        taken, waiting = waiting[:width], waiting[width:]
        if item is None or item is ...:
            kept += taken if item is ... else [(1, 0)]
        elif isinstance(item, slice):
            start, length, step = span(item, taken[0][0])
            offset += start * taken[0][1]
            kept.append((length, step * taken[0][1]))
        elif isinstance(item, Tensor) and as_view:
            offset += _position_from_data(item, taken[0][0]) * taken[0][1]
        elif isinstance(item, Tensor):
            picks[number] = len(kept)
            axes += range(len(kept), len(kept) + width)
            kept += taken
        else:
            picks[number] = len(kept)
            offset += position(item, taken[0][0]) * taken[0][1]
    kept += waiting
    view = View(tuple(size for size, _ in kept), tuple(stride for _, stride in kept), offset)
    # NumPy puts the indices' axes first unless the integers and arrays stand side by side.
    place = picks[min(picks)] if picks and max(picks) - min(picks) < len(picks) else 0
    return Selected(
        tensor.viewed(view), axes, [item for item in items if isinstance(item, Tensor) and not as_view], place
    )
