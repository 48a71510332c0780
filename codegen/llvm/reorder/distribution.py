"""Gives statements of a sequential loop their own loops, where lanes can then run them.

    for i: h[i] += e[i + 1] - e[i]; e[i] += h[i] - h[i - 1]      =>      map i: h[i] += e[i + 1] - e[i]
                                                                         map i: e[i] += h[i] - h[i - 1]

A body may be cut wherever nothing before the cut depends on what an earlier iteration does after it.
"""

from dataclasses import replace

from sdfg.codegen.llvm.reorder.outside import OutsideMaps
from sdfg.ir.access import accesses, exits
from sdfg.ir.cost import iterations, likely
from sdfg.ir.dependence import MOST_PAIRS, carried, may_meet, placements, primed, reads_ahead
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import symbol
from sdfg.ir.nodes import Block, Body, For, Map, Statement
from sdfg.passes.dead_code import may_raise
from sdfg.passes.parallelize import as_map
from sdfg.passes.scope import Declarations

LEAST_LENGTH = 32  # iterations
MOST_STATEMENTS = 16


def distribute_loops(graph: Graph, facts: Facts) -> Graph:
    return _Distributor(graph).run(facts)


def suits_lanes(loop: For, declarations: Declarations, facts: Facts) -> bool:
    """Can they run all of it, as it stands or once it is distributed?"""
    return all(in_lanes for _, in_lanes in _parts(loop, declarations, facts))


class _Distributor(OutsideMaps):
    def loop(self, loop: Statement, facts: Facts) -> Statement | None:
        if not isinstance(loop, For) or loop.has_loops or len(parts := _parts(loop, self.declarations, facts)) == 1:
            return None
        # Beside statements that wait for one another, plain arithmetic costs less than another pass. Branches do not.
        has_branches = (any(each.children for each in part.children) for part, in_lanes in parts if in_lanes)
        if not all(in_lanes for _, in_lanes in parts) and not any(has_branches):
            return None
        return Map((), tuple(part for part, _ in parts), source=loop.source)


def _parts(loop: For, declarations: Declarations, facts: Facts) -> list[tuple[Statement, bool]]:
    """The longest loops that it falls into, and whether lanes can run each."""
    is_simple = len(loop.body) <= MOST_STATEMENTS and not may_raise(loop) and not any(map(exits, loop.body))
    may_split = is_simple and loop.step == 1 and likely(iterations(loop), LEAST_LENGTH, facts)
    cuts = [at for at in range(1, len(loop.body)) if may_split and _may_cut(loop, at, declarations, facts)]
    if not cuts:
        return [(loop, reads_ahead(loop, facts))]

    def part(body: Body) -> tuple[Statement, bool]:
        own = replace(loop, body=body, locals=tuple(name for name in loop.locals if name in Block(body).touches))
        is_free = not any(carried(own, facts, declarations.containers)[loop.name])
        return (nest, True) if is_free and (nest := as_map(own)) else (own, reads_ahead(own, facts))

    parts, start = [part(loop.body[: cuts[0]])], 0
    for cut, stop in zip(cuts, (*cuts[1:], len(loop.body)), strict=True):
        alone, joined = part(loop.body[cut:stop]), part(loop.body[start:stop])
        if joined[1] or not (parts[-1][1] or alone[1]):
            parts[-1] = joined
        else:
            parts.append(alone)
            start = cut
    return parts


def _may_cut(loop: For, at: int, declarations: Declarations, facts: Facts) -> bool:
    before, after = Block(loop.body[:at]), Block(loop.body[at:])
    shared = before.touches & after.touches & (loop.writes | loop.private)
    if any(name in loop.private or not declarations[name].view.shape for name in shared):
        return False
    is_later = (primed(loop.name) - symbol(loop.name) - 1,)

    def leads_forward(name: str) -> bool:
        first, second = (list(accesses(side.body, facts.within(loop), (name,))) for side in (before, after))
        return len(first) * len(second) <= MOST_PAIRS and any(
            not any(
                may_meet(late, early, facts, is_later)
                for early in placed[: len(first)]
                for late in placed[len(first) :]
                if early.use.writes or late.use.writes
            )
            for placed in placements(declarations[name], first + second, facts)
        )

    return all(map(leads_forward, sorted(shared)))
