"""Which part of a container statements are sure to overwrite, and whether they read any other."""

from collections.abc import Iterable
from dataclasses import replace

from sdfg.ir.access import (
    Access,
    Coordinates,
    absolute,
    accesses,
    locate,
    loop_view,
    memory_order,
    pinned,
    span,
    varying,
)
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, product, symbol, symbols_of
from sdfg.ir.interning import remembered
from sdfg.ir.nodes import Body, For, IfElse, Let, Statement
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import View

Box = tuple[tuple[Index, Index], ...]  # start and stop on each axis of the container


def whole(container: Container) -> Box:
    return tuple((0, size) for size in container.view.shape)


def box_symbols(box: Box) -> frozenset[str]:
    return symbols_of(*(end for ends in box for end in ends))


@remembered
def contiguous(view: View) -> bool:
    """Is it row-major in some order of its axes?"""
    size: Index = 1
    for axis in reversed(memory_order(view)):
        if absolute(view.strides[axis]) != size:
            return False
        size *= view.shape[axis]
    return True


def written(statement: Statement, container: Container, facts: Facts) -> list[Box]:
    if isinstance(statement, Let):
        inner = (box for child in statement.body for box in written(child, container, facts.within(statement)))
        return [box for box in inner if statement.name not in box_symbols(box)]
    if isinstance(statement, IfElse):
        sides = facts.scopes(statement)
        one, other = ([box for child in body for box in written(child, container, within)] for body, within in sides)
        return [box for box in one if box in other]
    found = accesses((statement,), facts, (container.name,))
    boxes = (_box(use, container, facts) for use in found if use.writes and use.certain and not use.memlet.combine)
    return [box for box in boxes if box is not None]


def reads_unwritten(body: Body, container: Container, done: Iterable[Box], facts: Facts) -> bool:
    """May statements read an element that lies in none of these boxes, and that they have not written before?"""
    boxes = list(done)
    for statement in (each for each in body if container.name in each.touches):
        if whole(container) in boxes:
            break
        fetches = (memlet for memlet in statement.fetches if memlet.container == container.name)
        if not all(_is_inside(locate(memlet, container.view, facts), boxes, facts) for memlet in fetches):
            return True
        for inner, within in facts.scopes(statement) if container.name in statement.reads else ():
            known = list(boxes)
            if isinstance(statement, For):
                join(known, written(_so_far(statement), container, within))
            if reads_unwritten(inner, container, known, within):
                return True
        join(boxes, written(statement, container, facts))
    return False


def _so_far(loop: For) -> For:
    """The iterations before the one at hand."""
    name = f"{loop.name}\0earlier"
    return replace(loop, name=name, stop=symbol(loop.name), body=Substitute({loop.name: symbol(name)}).body(loop.body))


def _is_inside(index: Coordinates | None, boxes: list[Box], facts: Facts) -> bool:
    def holds(box: Box) -> bool:
        sides = zip(index or (), box, strict=True)
        return all(at is not None and facts.below(at - start, stop - start) for at, (start, stop) in sides)

    return index is not None and any(map(holds, boxes))


def _box(store: Access, container: Container, outside: Facts) -> Box | None:
    if store.memlet.index is None:  # a library node's
        return whole(container) if store.memlet.view == container.view and not varying(store, outside) else None
    names = [name for name in varying(store, outside) if len(set(store.facts.ranges[name])) > 1]
    if not symbols_of(store.memlet.linear).isdisjoint(set(varying(store, outside)).difference(names)):
        return None
    ends = [end for name in names for end in store.facts.ranges[name] if end is not None]
    view = loop_view(store.memlet, store.facts, names)
    if view is None or len(view.shape) != len(names) or not symbols_of(*ends).isdisjoint(varying(store, outside)):
        return None
    if contiguous(view) and contiguous(container.view) and span(view) == span(container.view):
        return whole(container) if product(view.shape) == product(container.view.shape) else None
    box = []
    for at in locate(store.memlet, container.view, store.facts) or (None,):
        if at is None:
            return None
        forms = [pinned(at, name, names) for name in symbols_of(at).intersection(names)]
        low, high = store.facts.lowest(at, names), store.facts.highest(at, names)
        if low is None or high is None or any(form is None or abs(form[0]) != 1 for form in forms):
            return None
        box.append((low, high + 1))
    is_diagonal = sum(start + 1 != stop for start, stop in box) > len(names)
    return None if is_diagonal else tuple(box)


def join(boxes: list[Box], more: Iterable[Box]) -> None:
    """Add boxes to a list, uniting those that share a face."""
    for box in more:
        for other in boxes:
            if (union := _union(other, box) or _union(box, other)) is not None:
                boxes.remove(other)
                join(boxes, (union,))
                break
        else:
            boxes.append(box)


def _union(first: Box, second: Box) -> Box | None:
    match [axis for axis, (a, b) in enumerate(zip(first, second, strict=True)) if a != b]:
        case [axis] if first[axis][1] == second[axis][0]:
            return (*first[:axis], (first[axis][0], second[axis][1]), *first[axis + 1 :])
    return None
