"""Finds two iterations of a map that provably touch the same element, where the order of the two matters.

A few iterations are tried symbolically: the first, its neighbours, the last on each axis, and those that the distance
between two accesses points at. A race is a pair of them with the very same linear index, so it holds for all sizes
that are large enough. Finding none proves nothing: such a map runs in order unless the passes prove it independent.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sdfg.ir.dependence import ruled_out
from sdfg.ir.expr import Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, long_division, stride_of, substitute, terms_of
from sdfg.ir.nodes import Block, Body, Break, For, Map, Statement, walk
from sdfg.ir.types import Shape

# For each container, so that the search takes time in proportion to the graph.
MOST_ACCESSES = 12
MOST_ITERATIONS = 48


class Access(NamedTuple):
    statement: Statement
    memlet: Memlet
    writes: bool
    linear: Index  # in the first iteration of the loops inside the map
    margins: Shape  # it happens if none of these is negative

    def conflicts(self, other: "Access") -> bool:
        commute = self.memlet.combine is not None and self.memlet.combine == other.memlet.combine
        return (self.writes or other.writes) and not commute


class Touch(NamedTuple):
    iteration: Shape
    access: Access


def find_race(loop: Map, facts: Facts) -> tuple[Touch, Touch] | None:
    shared: dict[str, dict[object, Access]] = defaultdict(dict)
    for access in _certain_accesses(loop.body, {}, ()):
        name = access.memlet.container
        if name in loop.writes and name not in loop.private and len(shared[name]) < MOST_ACCESSES:
            shared[name].setdefault((access.linear, access.writes, access.memlet.combine), access)
    inside = facts.within(loop)  # no axis is empty, which may bound another, as in `j in 0:D, k in 0:D // D`
    races = (_race(loop, list(accesses.values()), inside) for accesses in shared.values())
    return next(filter(None, races), None)


def _certain_accesses(body: Body, firsts: dict[str, Index], margins: Shape) -> Iterator[Access]:
    """The accesses that neither data nor a branch can prevent or move."""
    for statement in body:
        for memlets, writes in ((statement.loads, False), (statement.stores, True)):
            for memlet in memlets:
                if not memlet.indirections:
                    sizes = memlet.view.shape if memlet.index is None else ()
                    needed = tuple(substitute(margin, firsts) for margin in (*margins, *(size - 1 for size in sizes)))
                    yield Access(statement, memlet, writes, substitute(memlet.linear, firsts), needed)
        match statement:
            case Block():
                yield from _certain_accesses(statement.body, firsts, margins)
            case Map(axes):
                nonempty = tuple(axis.extent - 1 for axis in axes)
                yield from _certain_accesses(
                    statement.body, firsts | dict.fromkeys(statement.bound, 0), margins + nonempty
                )
            case For(name, start, stop, step) if not any(isinstance(inner, Break) for inner in walk(statement.body)):
                length = stop - start if step > 0 else start - stop
                inner_firsts = firsts | {name: substitute(start, firsts)}
                yield from _certain_accesses(statement.body, inner_firsts, (*margins, length - 1))


def _race(loop: Map, accesses: list[Access], facts: Facts) -> tuple[Touch, Touch] | None:
    pairs = [pair for pair in itertools.combinations_with_replacement(accesses, 2) if pair[0].conflicts(pair[1])]
    if not pairs:
        return None
    touches: dict[Index, list[Touch]] = defaultdict(list)
    for iteration in itertools.islice(dict.fromkeys(_iterations(loop, pairs)), MOST_ITERATIONS):
        values = dict(zip(loop.bound, iteration, strict=True))
        for access in accesses:
            touch, earlier = Touch(iteration, access), touches[substitute(access.linear, values)]
            for other in earlier:
                if access.conflicts(other.access) and _both_happen(loop, other, touch, facts):
                    return other, touch
            earlier.append(touch)
    return None


def _iterations(loop: Map, pairs: list[tuple[Access, Access]]) -> Iterator[Shape]:
    first: Shape = (0,) * len(loop.axes)
    yield first
    for position, axis in enumerate(loop.axes):
        for value in (1, 2, axis.extent - 1):
            yield (*first[:position], value, *first[position + 1 :])
    for one, other in pairs:
        distance = _distance(loop, one.linear, other.linear)
        for sign in (1, -1):
            yield tuple(max(sign * distance.get(name, 0), 0) for name in loop.bound)


def _distance(loop: Map, linear: Index, other: Index) -> dict[str, int]:
    """How many steps on each axis might carry one index to the other, longest strides first."""
    strides = {name: stride for name in loop.bound if (stride := stride_of(linear, name))}
    gap, steps = other - linear, {}
    for name in sorted(
        strides, key=lambda name: max((len(m), abs(c)) for m, c in terms_of(strides[name])), reverse=True
    ):
        quotient, gap = long_division(gap, strides[name])
        if isinstance(quotient, int):
            steps[name] = quotient
    return steps


def _both_happen(loop: Map, one: Touch, other: Touch, facts: Facts) -> bool:
    """Are they different iterations, neither of which is ruled out?"""
    gaps = [here - there for here, there in zip(one.iteration, other.iteration, strict=True) if here != there]
    margins: list[Index] = []
    for iteration, access in (one, other):
        values = dict(zip(loop.bound, iteration, strict=True))
        margins += (extent - 1 - values[name] for name, extent in loop.axes)
        margins += (*iteration, *(substitute(margin, values) for margin in access.margins))
    return not all(ruled_out((*margins, way * gap - 1), facts) for gap in gaps for way in (1, -1))
