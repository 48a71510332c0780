"""Computes a scalar's next value in the scalar itself, where a loop holds it in another until the iteration ends.

    t = s + a[i]; a[i] = f(t); s = t      =>      s = s + a[i]; a[i] = f(s)

That is the form in which reductions and counters are recognised.
"""

from dataclasses import replace

from sdfg.ir.access import exits
from sdfg.ir.expr import Apply, Constant, Read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, For, Statement, Tasklet, While
from sdfg.ir.types import Scalar
from sdfg.passes.scope import LoopPass, Rename


def coalesce_scalars(graph: Graph, facts: Facts) -> Graph:
    return _Coalescer(graph).run(facts)


class _Coalescer(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        loop = self.inside(statement, facts)
        if isinstance(loop, For | While):
            for position in reversed(range(len(loop.body))):
                loop = self.coalesced(loop, position)
        return (loop,)

    def coalesced(self, loop: For | While, position: int) -> For | While:
        """The last step may also move a counter once more, as in `t = k + 1; y[t] = 0; k = t + 2`."""
        match last := loop.body[position]:
            case Tasklet(output, Read(memlet=memlet) | Apply(_, "add" | "sub", (Read(memlet=memlet), Constant()))):
                old, new = self.declarations[output.container], self.declarations[memlet.container]
            case _:
                return loop
        # An argument would show its new value too early, if the loop raised.
        if new.name not in loop.locals or old.role == "argument" or not old.type == new.type == Scalar(old.dtype):
            return loop
        writers = [at for at, each in enumerate(loop.body) if not each.writes.isdisjoint((old.name, new.name))]
        if old is new or output.combine or writers[1:] != [position] or new.name not in loop.body[writers[0]].writes:
            return loop
        between, after = loop.body[writers[0] + 1 : position], loop.body[position + 1 :]
        is_copy = isinstance(last.value, Read)
        if loop.body[writers[0]].children or any(old.name in each.touches or exits(each) for each in between):
            return loop
        if not is_copy and any(new.name in each.reads for each in after):
            return loop
        body = Rename({new.name: old.name}).body((*loop.body[: position + (not is_copy)], *after))
        return replace(loop, body=body, locals=tuple(name for name in loop.locals if name != new.name))
