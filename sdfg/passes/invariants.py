"""Computes before a loop the scalars that are the same in all its iterations, and makes such checks there.

    for t in T: c = dt / dx; u = f(u, c)      =>      c = dt / dx; for t in T: u = f(u, c)

What is left is often a perfect nest, whose loops can then be reordered.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sdfg.ir.access import exits
from sdfg.ir.cost import SHORT, iterations, likely, trips
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, Check, For, Statement, Tasklet, While
from sdfg.passes.dead_code import may_raise
from sdfg.passes.scope import LoopPass


def hoist_invariants(graph: Graph, facts: Facts) -> Graph:
    return _Hoister(graph).run(facts)


class _Hoister(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        loop = self.inside(statement, facts)
        if not isinstance(loop, For | While):
            return (loop,)
        writers = Counter(name for each in loop.body for name in each.writes)
        moving = set(writers).union(*(each.reads.intersection(loop.locals) for each in loop.body))
        hoisted: list[Statement] = []
        kept: list[Statement] = []
        for each in loop.body:
            match each:
                case Tasklet(output) if output.container in loop.locals and writers[output.container] == 1:
                    leaves = self.is_fixed(each, moving, loop, facts)
                case Check():
                    leaves = self.is_fixed(each, moving, loop, facts) and self.comes_first(loop, kept, facts)
                case _:
                    leaves = False
            (hoisted if leaves else kept).append(each)
            moving -= each.writes if leaves else set()
        if not hoisted:
            return (loop,)
        self.homeless += (name for name in loop.locals if name in writers and name not in moving)
        return (*hoisted, replace(loop, body=tuple(kept), locals=tuple(filter(moving.__contains__, loop.locals))))

    def is_fixed(self, statement: Statement, moving: set[str], loop: For | While, facts: Facts) -> bool:
        """It may touch only scalars, which exist even if the loop is empty."""
        memlets = statement.loads + statement.stores
        if any(self.declarations[memlet.container].view.shape or memlet.indirections for memlet in memlets):
            return False
        if not moving.isdisjoint(statement.reads) or not statement.symbols.isdisjoint(loop.bound):
            return False
        # One that follows an outer loop spoils a perfect nest. That pays in front of a long innermost loop.
        is_constant = statement.symbols.isdisjoint(facts.ranges)
        return is_constant or (not loop.has_loops and likely(trips(loop), SHORT + 1, facts))

    def comes_first(self, loop: For | While, earlier: Sequence[Statement], facts: Facts) -> bool:
        """Is a statement after these sure to be reached, with nothing done that the caller could see?"""
        arguments = self.declarations.graph.arguments
        shows = any(may_raise(each) or exits(each) or not each.writes.isdisjoint(arguments) for each in earlier)
        return not shows and isinstance(loop, For) and facts.nonnegative(iterations(loop) - 1)
