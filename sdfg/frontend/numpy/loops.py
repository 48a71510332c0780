"""Loops for the functions that are written as array code. A body runs once, on a symbolic index."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import active_builder
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy.extents import to_size, to_sizes
from sdfg.frontend.numpy.selection import unwritten
from sdfg.ir.expr import clamp, constant, index_value
from sdfg.ir.index import Index, symbol
from sdfg.ir.nodes import Axis, Break, For, IfElse, Map
from sdfg.ir.types import BOOL, Shape

Maker = Callable[[], list[Any]]


@contextmanager
def loop(start: Any, stop: Any) -> Iterator[Any]:
    """`with loop(a, b) as i` stands for `for i in range(a, b)`. Only arrays carry values from one step to the next."""
    builder = active_builder.get()
    name = builder.names.fresh("i")
    with builder.scope(For(name, to_size(start), to_size(stop), 1, ())):
        yield integer(builder, symbol(name))


@contextmanager
def loop_over(shape: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    """As `for index in np.ndindex(shape)`."""
    with ExitStack() as loops:
        yield tuple(loops.enter_context(loop(0, size)) for size in shape)


@contextmanager
def map_over(shape: Shape) -> Iterator[Shape]:
    """Iterations that are independent. The indices are for memlets."""
    builder = active_builder.get()
    axes = tuple(Axis(builder.names.fresh("i"), size) for size in shape)
    with builder.scope(Map(axes, ())):
        yield tuple(axis.at for axis in axes)


@contextmanager
def only_if(condition: Any) -> Iterator[None]:
    truth = constant(condition, BOOL) if isinstance(condition, bool) else condition.expression
    with active_builder.get().scope(IfElse(truth, ())):
        yield


def fill_either(results: list[Any], margin: Index, then: Maker, otherwise: Maker) -> list[Any]:
    """With what `then` makes if the margin is at least zero when the program runs, and else with the other's."""
    builder = active_builder.get()
    for branch, make in ((builder.scope(IfElse(index_value(margin) >= 0, ())), then), (builder.else_(), otherwise)):
        with branch:
            for result, value in zip(results, make(), strict=True):
                result[...] = value
    return results


def break_if(condition: Any) -> None:
    active_builder.get().emit(IfElse(condition.expression, (Break(),)))


def as_index(place: Any, size: Any) -> Any:
    """An integer from data that is known to lie below a size, so that what it indexes needs no check."""
    return integer(place.builder, place.builder.bind(clamp(place.expression, 0, to_size(size) - 1)))


def scratch(like: Any, shape: tuple[Any, ...], dtype: Any = None) -> Any:
    """An array for loops to fill, of which nothing is read before it is written."""
    if like.is_complex and dtype is None:
        return Complex(scratch(like.real, shape), scratch(like.real, shape))
    return unwritten(like.builder, to_sizes(shape), np.dtype(dtype or like.dtype))
