"""Boxes in arrays: which one an assignment covers, which one is overwritten next, and the border around one."""

from collections.abc import Iterable

from sdfg.codegen.restructure import part
from sdfg.ir.access import exits, locate
from sdfg.ir.cost import likely
from sdfg.ir.coverage import Box, written
from sdfg.ir.expr import Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import product, symbols_of
from sdfg.ir.nodes import Body, For, Map, Statement, Tasklet, While, walk
from sdfg.passes.dead_code import may_raise

BORDER_SHARE = 4  # a border is worth treating apart if it is at most one in this many elements


def assignment(statement: Statement) -> Tasklet | None:
    """The tasklet of a map that does nothing but give each element a value."""
    match statement:
        case Map(_, (Tasklet(output) as tasklet,)) if not output.combine and not may_raise(statement):
            return tasklet
    return None


def covered(nest: Map, memlet: Memlet, array: Container, facts: Facts) -> Box | None:
    """What a memlet reaches, if each axis of the map runs along the same axis of the array."""
    at = locate(memlet, array.view, facts.within(nest))
    if not at or len(at) != len(nest.axes):
        return None
    starts = [index - axis.at for index, axis in zip(at, nest.axes, strict=True) if index is not None]
    if len(starts) < len(at) or not symbols_of(*starts).isdisjoint(nest.bound):
        return None
    return tuple((start, start + extent) for start, extent in zip(starts, nest.indices, strict=True))


def next_overwrite(body: Iterable[Statement], array: Container, facts: Facts) -> Box | None:
    """What the first statement to touch an array overwrites unread, if nothing can end the loop until it has."""
    for statement in body:
        # Ctrl-C may end any long loop, but the arguments are then in no promised state.
        if (
            exits(statement)
            or may_raise(statement)
            or any(isinstance(each, For | While) for each in walk((statement,)))
        ):
            return None
        if array.name in statement.touches:
            return None if array.name in statement.reads else next(iter(written(statement, array, facts)), None)
    return None


def is_most(box: Box, array: Container, facts: Facts) -> bool:
    inside, size = product(stop - start for start, stop in box), product(array.view.shape)
    is_filled = all(facts.nonnegative(stop - start - 1) for start, stop in box)
    return is_filled and likely(size, BORDER_SHARE * (size - inside), facts)


def border(nest: Map, box: Box) -> Body:
    """A map over a whole array, as maps over the slabs around a box that is not empty."""
    slabs = []
    for position, (start, stop) in enumerate(box):
        axis = nest.axes[position]
        ends = ((0, start), (stop, axis.extent - stop))
        slabs += [part(nest, axis, first, length) for first, length in ends if length != 0]
        nest = part(nest, axis, start, stop - start)
    return tuple(slabs)
