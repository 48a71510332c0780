"""On which axes two maps may share their loops: the legality of merging, apart from its profit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sdfg.ir.access import Access, Coordinates, accesses, exits, frames, pinned, varying
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import symbol
from sdfg.ir.nodes import Axis, Body, Check, Map, Statement, walk
from sdfg.ir.rewrite import Names, Substitute

Pairs = dict[str, str]  # an axis of the second map, to the axis of the first that it becomes

UNPAIRED = "it needs elements from more than one of the other's iterations"


def conflicts(first: Statement, second: Statement) -> frozenset[str]:
    """The containers that fix the order of two statements."""
    return (first.writes & second.touches) | (first.reads & second.writes)


def links_of(first: Map, second: Map, containers: Mapping[str, Container]) -> list[str]:
    """The containers by which to pair two maps: those that order them, or else the largest that both read."""
    shared = sorted(first.touches & second.touches, key=lambda name: (len(containers[name].view.shape), name))
    return sorted(conflicts(first, second)) or shared[-1:]


def make_way(first: Statement, between: Iterable[Statement], second: Statement) -> tuple[Body, Body] | None:
    """The statements between two others, as those that may go before both and those after. None if one must stay."""
    before: list[Statement] = []
    after: list[Statement] = []
    reads, writes, is_fenced = set(first.reads), set(first.writes), _is_fence(first)
    for statement in between:
        is_free = not is_fenced and not _is_fence(statement)
        if is_free and writes.isdisjoint(statement.touches) and reads.isdisjoint(statement.writes):
            before.append(statement)
        elif conflicts(statement, second) or _is_fence(statement) or _is_fence(second):
            return None
        else:
            after.append(statement)
            reads |= statement.reads
            writes |= statement.writes
    return tuple(before), tuple(after)


def _is_fence(statement: Statement) -> bool:
    """Nothing moves across it."""
    return isinstance(statement, Check) or exits(statement)


def paired_axes(
    first: Map, second: Map, links: Iterable[str], facts: Facts, containers: Mapping[str, Container]
) -> Pairs:
    """Axes on which each iteration of the two maps touches the same slice of all the linking containers."""
    candidates = [(a.name, b.name) for a in first.axes for b in second.axes if a.extent == b.extent]
    for name in sorted(links):
        if not candidates:
            break
        uses = [list(accesses((nest,), facts, (name,))) for nest in (first, second)]
        best: list[tuple[str, str]] = []
        for _, coordinates in frames(containers[name], uses[0] + uses[1], facts):
            split = len(uses[0])
            here = _slicing(first, uses[0], coordinates[:split], facts)
            there = _slicing(second, uses[1], coordinates[split:], facts)
            best = max(best, [(a, b) for a, b in candidates if here[a] & there[b]], key=len)
            if len(best) >= min(len(first.axes), len(second.axes), len(candidates)):
                break
        candidates = best
    return {b: a for a, b in dict(candidates).items()}  # one to one, also on a diagonal


def _slicing(nest: Map, uses: list[Access], coordinates: list[Coordinates], facts: Facts) -> dict[str, set[object]]:
    """For each axis, the coordinates that tell its value in all accesses, and how."""
    moving = frozenset().union(*(varying(use, facts) for use in uses))
    return {
        axis.name: {
            (position, form)
            for position, column in enumerate(zip(*coordinates, strict=True))
            if len(set(column)) == 1 and (form := pinned(column[0], axis.name, moving))
        }
        for axis in nest.axes
    }


def merged(first: Map, second: Map, pairs: Pairs, names: Names) -> Map:
    """One map over the paired axes, which runs the rest of the first map and then the rest of the second."""
    bound = {name for statement in walk((second,)) for name in statement.bound}.difference(pairs)
    common = {name: names.fresh(name) if name in bound else name for name in pairs.values()}
    first, second = _renamed(first, common), _renamed(second, {old: common[new] for old, new in pairs.items()})
    shared = tuple(axis for axis in first.axes if axis.name in common.values())
    body: Body = ()
    locals: tuple[str, ...] = ()
    for nest in (first, second):
        if rest := tuple(axis for axis in nest.axes if axis not in shared):
            body += (replace(nest, axes=rest),)
        else:
            body, locals = body + nest.body, locals + nest.locals
    return Map(shared, body, locals=locals, source=first.source)


def _renamed(nest: Map, names: Mapping[str, str]) -> Map:
    """With other names for some of its axes."""
    values = {old: symbol(new) for old, new in names.items() if old != new}
    axes = tuple(Axis(names.get(name, name), extent) for name, extent in nest.axes)
    return replace(nest, axes=axes, body=Substitute(values).body(nest.body)) if values else nest
