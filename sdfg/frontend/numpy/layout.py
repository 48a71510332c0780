"""The order of axes in memory: of new arrays, and of reshapes that copy nothing."""

from collections.abc import Sequence
from typing import cast

from sdfg.frontend.numpy.extents import equal, holds
from sdfg.ir.index import Index, product, substitute, symbols_of
from sdfg.ir.types import Shape, View

TYPICAL_SIZE = 1000


def typical(index: Index) -> int:
    """The value when every symbol is large: for guesses that cost only speed, or that are checked afterwards."""
    return cast(int, substitute(index, dict.fromkeys(symbols_of(index), TYPICAL_SIZE)))


def memory_order(views: Sequence[View]) -> list[int]:
    """The axes of views of one shape, outermost first, as NumPy's order="K": row-major wherever they disagree."""
    shape = views[0].shape
    if len(shape) < 2:
        return list(range(len(shape)))
    steps = [
        [0 if size == 1 else abs(typical(view.strides[axis])) for view in views] for axis, size in enumerate(shape)
    ]
    order: list[int] = []
    for axis in reversed(range(len(shape))):
        place = 0
        for position, other in enumerate(order):
            inner = [own < theirs for own, theirs in zip(steps[axis], steps[other], strict=True) if own and theirs]
            if not all(inner):
                break
            if inner:
                place = position + 1
        order.insert(place, axis)
    return order


def dense_strides(shape: Shape, order: Sequence[int]) -> Shape:
    strides: list[Index] = [0] * len(shape)
    step: Index = 1
    for axis in reversed(order):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def permuted(view: View, axes: Sequence[int]) -> View:
    return View(tuple(view.shape[axis] for axis in axes), tuple(view.strides[axis] for axis in axes), view.offset)


def runs(view: View) -> list[tuple[Index, Index]]:
    """The (size, stride) of each group of neighbouring axes that one stride walks through, innermost first."""
    merged: list[tuple[Index, Index]] = []
    for size, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        if size == 1:
            continue
        if merged and equal(stride, product(merged[-1])):
            merged[-1] = (merged[-1][0] * size, merged[-1][1])
        elif merged and equal(merged[-1][0], 1):
            merged[-1] = (size, stride)
        elif not merged or not equal(size, 1):
            merged.append((size, stride))
    return merged


def is_row_major(view: View) -> bool:
    match runs(view):
        case []:
            return True
        case [(size, stride)] if equal(stride, 1) or equal(size, 1):
            return True
    return 0 in view.shape


def reshaped(view: View, shape: Shape) -> View | None:
    """The same elements in row-major order under another shape of the same size, if strides can say that."""
    if 0 in view.shape:
        return View.dense(shape)
    waiting = runs(view) or [(1, 1)]
    strides: list[Index] = []
    covered: Index = 1  # how much of the first waiting run the new axes span so far
    for size in reversed(shape):
        if len(waiting) > 1 and equal(covered, waiting[0][0]):
            del waiting[0]
            covered = 1
        strides.append(covered * waiting[0][1])
        covered = covered * size
        if len(waiting) > 1 and holds(waiting[0][0] - covered) is False:
            return None
    return View(shape, tuple(reversed(strides)), view.offset) if len(waiting) == 1 else None
