"""Where statements touch a container, in coordinates that let two accesses be compared.

Memlets on one container may use different views: a slice, a transpose, a hand-written `i*N + j`. A *frame* is a view
in which no two indices share an element, so accesses meet exactly where their coordinates in it are equal.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import (
    Index,
    constant_term,
    functions_in,
    long_division,
    product,
    stride_of,
    symbol,
    symbols_of,
    terms_of,
    total,
)
from sdfg.ir.interning import remembered
from sdfg.ir.nodes import Block, Break, For, Let, Loop, Map, Statement
from sdfg.ir.types import Shape, View

Coordinates = tuple[Index | None, ...]  # None where the index comes from data


class Access(NamedTuple):
    memlet: Memlet
    writes: bool
    facts: Facts  # where it stands
    certain: bool  # it happens for every value in the ranges of the loops around it


def exits(statement: Statement) -> bool:
    """May it leave a loop around it?"""
    return not isinstance(statement, Loop) and (isinstance(statement, Break) or any(map(exits, statement.children)))


def accesses(
    body: Iterable[Statement], facts: Facts, containers: Collection[str], certain: bool = True
) -> Iterator[Access]:
    for statement in body:
        if statement.touches.isdisjoint(containers):
            continue
        for writes, memlets in ((False, statement.loads), (True, statement.stores)):
            for memlet in memlets:
                if memlet.container in containers:
                    yield Access(memlet, writes, facts, certain)
        for inner, within in facts.scopes(statement):
            yield from accesses(inner, within, containers, certain and runs_whole(statement))


def runs_whole(statement: Statement) -> bool:
    """Does its body run to the end for every value in its ranges?"""
    if isinstance(statement, For):
        return abs(statement.step) == 1 and not any(map(exits, statement.body))
    if isinstance(statement, Let):  # it takes just one value between its limits
        return len(set(statement.limits)) == 1
    return isinstance(statement, Map | Block)


@remembered
def magnitude(stride: Index) -> tuple[int, int]:
    """Orders strides by their likely size, and gives their sign: the degree and coefficient of the leading term."""
    terms = ((len(monomial), coefficient) for monomial, coefficient in terms_of(stride))
    return max(terms, key=lambda term: (term[0], abs(term[1])), default=(0, 0))


def absolute(stride: Index) -> Index:
    return -stride if magnitude(stride)[1] < 0 else stride


@remembered
def memory_order(view: View) -> tuple[int, ...]:
    """The axes that are longer than 1, outermost in memory first."""
    axes = (axis for axis, size in enumerate(view.shape) if size != 1)
    return tuple(sorted(axes, key=lambda axis: magnitude(absolute(view.strides[axis])), reverse=True))


@remembered
def span(view: View) -> tuple[Index, Index]:
    """The first and last position of a view that is not empty, if the strides have the signs that they seem to."""
    steps = [
        ((size - 1) * stride, absolute(stride) == stride) for size, stride in zip(view.shape, view.strides, strict=True)
    ]
    low, high = (view.offset + total(step for step, up in steps if up == side) for side in (False, True))
    return low, high


def always_exists(memlet: Memlet, container: Container, facts: Facts) -> bool:
    """Is the element in its container wherever these facts hold, whatever the branches in between decide?"""
    if memlet.index is None or memlet.indirections:
        return False
    if memlet.view == container.view:
        places = list(zip(memlet.direct_index, memlet.view.shape, strict=True))
    elif container.view == View.dense(container.view.shape):
        places = [(memlet.linear, product(container.view.shape)), *((0, size) for size in container.view.shape)]
    else:
        return False
    # An index in a tile is bounded first, since the minimum at its end would be lost among the other bounds.
    tiled = [name for name, (_, high) in facts.ranges.items() if high is not None and any(functions_in((high,)))]
    margins = (facts.lowest(margin, tiled) for at, size in places for margin in (at, size - 1 - at))
    return all(margin is not None and facts.nonnegative(margin) for margin in margins)


def injective(view: View, facts: Facts) -> bool:
    """Has each index an element of its own?"""
    reach: Index = 0
    for axis in reversed(memory_order(view)):
        stride = absolute(view.strides[axis])
        if not facts.nonnegative(stride - reach - 1):
            return False
        reach += (view.shape[axis] - 1) * stride
    return True


def locate(memlet: Memlet, frame: View, facts: Facts) -> Coordinates | None:
    """The index in `frame` of the element that a memlet addresses, if it provably lies within the frame."""
    return facts.remember(("locate", memlet.view, memlet.index, frame), lambda: _locate(memlet, frame, facts))


def _locate(memlet: Memlet, frame: View, facts: Facts) -> Coordinates | None:
    if memlet.index is None:  # a library node's, which covers its view
        return None
    if memlet.view == frame:
        index: Coordinates | None = tuple(None if isinstance(at, Expr) else at for at in memlet.index)
    else:
        start = _delinearize(memlet.linear, frame, facts)
        index = None if start is None else _with_lookups(start, memlet, frame, facts)
    if index is None:
        return None
    inside = all(at is None or facts.below(at, size) for at, size in zip(index, frame.shape, strict=True))
    return index if inside else None


def _with_lookups(start: Shape, memlet: Memlet, frame: View, facts: Facts) -> Coordinates | None:
    """Each index from data must stay on one axis of the frame, as that of `a[i][k]` does."""
    index: list[Index | None] = list(start)
    for at, size, stride in zip(memlet.index or (), memlet.view.shape, memlet.view.strides, strict=True):
        if isinstance(at, Expr):
            axis = next((axis for axis in memory_order(frame) if frame.strides[axis] == stride), None)
            if axis is None or index[axis] is None or not facts.below(start[axis], frame.shape[axis] - size + 1):
                return None
            index[axis] = None
    return tuple(index)


def _delinearize(linear: Index, frame: View, facts: Facts) -> Shape | None:
    index: list[Index] = [0] * len(frame.shape)
    rest = linear - span(frame)[0]
    for axis in memory_order(frame):
        stride = absolute(frame.strides[axis])
        if stride == 0:
            return None
        steps, rest = long_division(rest, stride)
        if not facts.nonnegative(rest):
            steps, rest = steps - 1, rest + stride
        elif (
            isinstance(stride, int) and not facts.ranges.keys() >= symbols_of(rest) and facts.nonnegative(rest - stride)
        ):
            steps, rest = steps + 1, rest - stride  # as in `a[i + 1, n - 2]`, whose constant hides the second row
        index[axis] = steps if stride == frame.strides[axis] else frame.shape[axis] - 1 - steps
    return tuple(index) if rest == 0 else None


def loop_view(memlet: Memlet, facts: Facts, names: Iterable[str]) -> View | None:
    """All that a memlet addresses as the given loop symbols run, with an axis for each one that it depends on."""
    if memlet.indirections or memlet.index is None:
        return None
    moving = tuple([name for name in names if name in symbols_of(memlet.linear)])
    return facts.remember(("view", memlet.linear, moving), lambda: _loop_view(memlet.linear, facts, moving))


def _loop_view(linear: Index, facts: Facts, names: Sequence[str]) -> View | None:
    shape, strides, offset = [], [], linear
    for name in names:
        stride = stride_of(linear, name)
        low, high = facts.lowest(symbol(name), names), facts.highest(symbol(name), names)
        if stride is None or low is None or high is None or not symbols_of(stride).isdisjoint(names):
            return None
        shape.append(high - low + 1)
        strides.append(stride)
        offset -= (symbol(name) - low) * stride
    return View(tuple(shape), tuple(strides), offset)


def varying(access: Access, outside: Facts) -> list[str]:
    """The symbols that are bound between some place and an access inside it."""
    return [name for name in access.facts.ranges if name not in outside.ranges]


def frames(container: Container, found: Sequence[Access], outside: Facts) -> Iterator[tuple[View, list[Coordinates]]]:
    """Frames that stay fixed throughout a region, each with the coordinates of the region's accesses."""
    first = next((access for access in found if access.writes), found[0])
    moving = frozenset().union(*(varying(access, outside) for access in found))

    def candidates() -> Iterator[View | None]:
        yield first.memlet.view
        yield container.view
        yield (reached := loop_view(first.memlet, first.facts, varying(first, outside)))
        yield reached and _with_gaps(reached)
        yield found[-1].memlet.view

    tried: list[View | None] = [None]
    for frame in candidates():
        if frame is None or frame in tried or not frame.symbols.isdisjoint(moving):
            continue
        tried.append(frame)
        if frame == container.view or injective(frame, first.facts):
            located = (locate(access.memlet, frame, access.facts) for access in found)
            coordinates = [at for at in located if at is not None]
            if len(coordinates) == len(found):
                yield frame, coordinates


def _with_gaps(view: View) -> View | None:
    """With an axis for the elements that a view steps over, as `x[0::2]` does over those of `x[1::2]`."""
    step = view.strides[order[-1]] if (order := memory_order(view)) else None
    if not isinstance(step, int) or step < 2:
        return None
    return View((*view.shape, step), (*view.strides, 1), view.offset - constant_term(view.offset) % step)


def pinned(at: Index | None, name: str, moving: Collection[str]) -> tuple[int, Index] | None:
    """(stride, offset) if a coordinate tells the value of the symbol `name`, whatever the other moving ones are."""
    stride = None if at is None else stride_of(at, name)
    if at is None or not isinstance(stride, int) or stride == 0:
        return None
    offset = at - stride * symbol(name)
    return (stride, offset) if symbols_of(offset).isdisjoint(moving) else None
