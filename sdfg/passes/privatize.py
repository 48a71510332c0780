"""Gives each iteration its own copy of a scratch array that it writes before it reads.

    t = empty(n)                                      for i:
    for i: t[:] = f(x[i]); y[i] = g(t)      =>            local t
                                                          t[:] = f(x[i]); y[i] = g(t)

The iterations then no longer meet in it. What other statements write to the array is left as dead code. An array of
which each iteration uses another part is left to `shrink`.
"""

from dataclasses import replace

from sdfg.ir.access import accesses
from sdfg.ir.coverage import reads_unwritten
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, For, Statement, read_counts
from sdfg.passes.scope import LoopPass, Rename


def privatize_scratch(graph: Graph, facts: Facts) -> Graph:
    return _Privatizer(graph).run(facts)


class _Privatizer(LoopPass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.reads = read_counts(graph.body)

    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        loop = self.inside(statement, facts)
        if not isinstance(loop, For):
            return (loop,)
        shared = (self.declarations[name] for name in sorted((loop.writes & loop.reads) - loop.private))
        arrays = [each for each in shared if each.role == "transient"]
        reads, within = read_counts((loop,) if arrays else ()), facts.within(loop)
        names = {
            array.name: self.declarations.add(array.name, array.type).name
            for array in arrays
            if reads[array.name] == self.reads[array.name]
            and not any(loop.name in use.memlet.symbols for use in accesses(loop.body, within, (array.name,)))
            and not reads_unwritten(loop.body, array, (), within)
        }
        return (Rename(names).statement(replace(loop, locals=(*loop.locals, *names))) if names else loop,)
