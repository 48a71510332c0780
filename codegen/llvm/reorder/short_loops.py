"""Writes out the short loops that a sequential loop runs again and again.

    for e: map k in 3: d += x[e, k] ** 2      =>      for e: d += x[e, 0] ** 2; d += x[e, 1] ** 2; d += x[e, 2] ** 2

Three scalars are quicker than a masked vector, and a small array whose indices are all numbers stays in registers.
"""

from sdfg.codegen.restructure import unroll
from sdfg.ir.cost import trips
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, For, Loop, Map, Statement, While
from sdfg.passes.parallelize import as_map
from sdfg.passes.scope import LoopPass
from sdfg.passes.simplify import simplified

MOST_STEPS = 8  # of a loop that runs in order
MOST_POINTS = 3  # of a map, which fills a vector from four on
MOST_COMPONENTS = 4  # of a point that each iteration of a map takes through the steps of a loop
MOST_BULK = 160  # of all the copies


def write_out_short_loops(graph: Graph, facts: Facts) -> Graph:
    return _Writer(graph).run(facts)


def _is_over_components(loop: Statement) -> bool:
    return type(loop) is Map and all(extent in range(2, MOST_COMPONENTS + 1) for extent in loop.indices)


class _Writer(LoopPass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.around: list[Statement] = []

    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        self.around += [statement] * isinstance(statement, Loop)
        inner = self.inside(statement, facts)
        self.around = [each for each in self.around if each is not statement]
        if not self.is_short(inner) or (nest := as_map(inner)) is None:
            return (inner,)
        self.homeless += nest.locals
        return simplified(unroll(nest), facts) or unroll(nest)  # a kernel must keep a body

    def is_short(self, loop: Statement) -> bool:
        """A map right inside another is left to the schedule, which may give the lanes to either."""
        count = trips(loop)
        if loop.has_loops or not self.around or not isinstance(count, int) or count * loop.bulk > MOST_BULK:
            return False
        if type(loop) is Map and not any(isinstance(each, Map) and each.axes for each in self.around):
            # Lanes gain less where they have to be summed or masked.
            is_plain = not any(each.children or each.stores[0].combine for each in loop.body if each.writes)
            return 1 < count <= (MOST_POINTS if is_plain else MOST_STEPS)
        if _is_over_components(loop):
            long = [each for each in self.around if not _is_over_components(each)]
            return any(isinstance(each, Map) and each.axes for each in long) and isinstance(long[-1], For | While)
        return type(loop) is For and 1 < count <= MOST_STEPS
