"""Lets a sequential loop work on its own copies of the scalars around it.

    for i: s = f(s, x[i])      =>      local t; t = s; for i: t = f(t, x[i]); s = t

Kernels share scalars through memory, and only a local can stay in a register.
"""

from sdfg.codegen.llvm.reorder.outside import OutsideMaps
from sdfg.ir.expr import read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import For, Map, Statement, Tasklet, While
from sdfg.passes.scope import Rename


def keep_in_registers(graph: Graph, facts: Facts) -> Graph:
    return _Keeper(graph).run(facts)


class _Keeper(OutsideMaps):
    def loop(self, loop: Statement, facts: Facts) -> Statement | None:
        if not isinstance(loop, For | While):
            return None
        # An argument must show what was written to it, even if the loop raises.
        shown = loop.writes.intersection(self.declarations.graph.arguments)
        outer = (self.declarations[name] for name in sorted(loop.touches - loop.private - shown))
        copies = {each: self.declarations.add(each.name, each.type) for each in outer if not each.view.shape}
        if not copies:
            return loop
        body = (
            *(Tasklet(new.at(), read(old.at())) for old, new in copies.items()),
            Rename({old.name: new.name for old, new in copies.items()}).statement(loop),
            *(Tasklet(old.at(), read(new.at())) for old, new in copies.items() if old.name in loop.writes),
        )
        return Map((), body, locals=tuple(new.name for new in copies.values()), source=loop.source)
