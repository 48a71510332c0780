"""Computes a scalar's next value in the scalar itself, where a loop holds it in another until the iteration ends.

    t = s + a[i]; a[i] = f(t); s = t      =>      s = s + a[i]; a[i] = f(s)

That is the form in which reductions and counters are recognised.
"""

from dataclasses import replace

from sdfg.ir.access import exits
from sdfg.ir.expr import Read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, For, Statement, Tasklet, While
from sdfg.ir.types import View
from sdfg.passes.scope import LoopPass, Rename


def coalesce_scalars(graph: Graph, facts: Facts) -> Graph:
    return _Coalescer(graph).run(facts)


class _Coalescer(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        loop = self.inside(statement, facts)
        if isinstance(loop, For | While):
            for position in reversed(range(len(loop.body))):
                loop = self.without_copy(loop, position)
        return (loop,)

    def without_copy(self, loop: For | While, position: int) -> For | While:
        match loop.body[position]:
            case Tasklet(output, Read(memlet=memlet)) if output.view == memlet.view == View() and not output.combine:
                old, new = self.declarations[output.container], self.declarations[memlet.container]
            case _:
                return loop
        # An argument would show its new value too early, if the loop raised.
        if new.name not in loop.locals or old.type != new.type or old.role == "argument" or old is new:
            return loop
        writers = [at for at, each in enumerate(loop.body) if not each.writes.isdisjoint((old.name, new.name))]
        if len(writers) != 2 or writers[1] != position or not isinstance(loop.body[writers[0]], Tasklet):
            return loop
        if any(old.name in each.touches or exits(each) for each in loop.body[writers[0] + 1 : position]):
            return loop
        body = Rename({new.name: old.name}).body(loop.body[:position] + loop.body[position + 1 :])
        return replace(loop, body=body, locals=tuple(name for name in loop.locals if name != new.name))
