"""Splits a loop at the one iteration that the others depend on, such as that of the pivot's row.

    for i in N: d[i, :] = f(d[i, :], d[k, :])      =>      for part in 3: map i in (0:k, k:k + 1, k + 1:N)[part]

The parts run in order, and the iterations of each are independent.
"""

from collections.abc import Iterator
from dataclasses import replace

from sdfg.codegen.loops import Size
from sdfg.ir.access import exits, pinned, varying
from sdfg.ir.cost import SHORT, likely
from sdfg.ir.dependence import carried, in_scalars, placements, shared_accesses
from sdfg.ir.expr import index_value, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, maximum, minimum, symbol, symbols_of
from sdfg.ir.nodes import Axis, Body, For, Map, Statement
from sdfg.ir.rewrite import Substitute
from sdfg.passes.scope import LoopPass


def split_at_pivots(graph: Graph, facts: Facts) -> Graph:
    return _Splitter(graph).run(facts)


class _Splitter(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        inner = self.inside(statement, facts)
        match statement:
            case For(_, 0, stop, 1, body) if not any(map(exits, body)) and likely(stop, SHORT + 1, facts):
                pivot = next(self.pivots(statement, facts), None)
                if pivot is not None and isinstance(inner, For) and self.separates(statement, pivot, facts):
                    return (self.in_parts(inner, pivot),)
        return (inner,)

    def pivots(self, loop: For, facts: Facts) -> Iterator[Index]:
        """The iterations that write what stays in one place for all."""
        for name, uses in shared_accesses(loop, facts).items():
            moving = frozenset().union(*(varying(use, facts) for use in uses))
            for placed in placements(self.declarations[name], uses, facts) if len(uses) > 1 else ():
                written = next(at for use, at in placed if use.writes)
                for own, other in (pair for _, at in placed for pair in zip(written, at, strict=True)):
                    form = pinned(own, loop.name, moving)
                    if form and abs(form[0]) == 1 and other is not None and symbols_of(other).isdisjoint(moving):
                        yield facts.simplify(maximum(minimum((other - form[1]) * form[0], loop.stop - 1), 0))

    def separates(self, loop: For, pivot: Index, facts: Facts) -> bool:
        containers = self.declarations.containers
        sides = (replace(loop, stop=pivot), replace(loop, start=pivot + 1))
        found = (carried(side, facts, containers)[loop.name] for side in sides)
        return facts.nonnegative(loop.stop) and all(
            not ordered and in_scalars(loop, reduced, containers) for reduced, ordered in found
        )

    def in_parts(self, loop: For, pivot: Index) -> For:
        """One map serves all three, which keeps the code short. In an empty loop the pivot has no iteration."""
        part, start, count = (symbol(self.declarations.names.fresh(stem)) for stem in ("part", "start", "count"))
        after = minimum(pivot + 1, loop.stop)
        starts, counts = (
            select(index_value(part).eq(0), first, select(index_value(part).eq(1), second, third))
            for first, second, third in (
                map(index_value, (0, pivot, after)),
                map(index_value, (pivot, after - pivot, loop.stop - after)),
            )
        )
        body = Substitute({loop.name: start + symbol(loop.name)}).body(loop.body)
        inner: Statement = Map((Axis(loop.name, count),), body, locals=loop.locals, source=loop.source)
        for size, value in ((count, counts), (start, starts)):
            inner = Size(str(size.name), value, (inner,), least=0, most=loop.stop)
        return For(str(part.name), 0, 3, 1, (inner,), source=loop.source)
