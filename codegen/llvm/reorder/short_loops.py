"""Writes out the short loops that a sequential loop runs again and again.

    for e: map k in 3: d += x[e, k] ** 2      =>      for e: d += x[e, 0] ** 2; d += x[e, 1] ** 2; d += x[e, 2] ** 2

Three scalars are quicker than a masked vector, and a small array whose indices are all numbers stays in registers.
"""

from sdfg.codegen.restructure import unroll
from sdfg.ir.cost import trips
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, For, Map, Statement, While
from sdfg.passes.parallelize import as_map
from sdfg.passes.scope import LoopPass
from sdfg.passes.simplify import simplified

MOST_STEPS = 8  # of a loop that runs in order
MOST_POINTS = 3  # of a map, which fills a vector from four on
MOST_BULK = 160  # of all the copies


def write_out_short_loops(graph: Graph, facts: Facts) -> Graph:
    return _Writer(graph).run(facts)


class _Writer(LoopPass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.around: list[Statement] = []

    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        self.around.append(statement)
        inner = self.inside(statement, facts)
        self.around.pop()
        if not self.is_short(inner) or (nest := as_map(inner)) is None:
            return (inner,)
        self.homeless += nest.locals
        return simplified(unroll(nest), facts)

    def is_short(self, loop: Statement) -> bool:
        """A map inside another is left to the schedule, which may give the lanes to either."""
        if loop.has_loops or not any(isinstance(each, For | While) for each in self.around):
            return False
        is_mapped = any(isinstance(each, Map) and each.axes for each in self.around)
        most = {For: MOST_STEPS, Map: 0 if is_mapped else MOST_POINTS}.get(type(loop), 0)
        count = trips(loop)
        return isinstance(count, int) and 1 < count <= most and count * loop.bulk <= MOST_BULK
