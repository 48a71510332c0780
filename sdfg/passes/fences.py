"""Tells each barrier what other threads may write, so that no later pass moves an access across it."""

from dataclasses import replace

from sdfg.errors import UnsupportedError
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, Statement, walk
from sdfg.ir.rewrite import splice
from sdfg.ir.threads import Barrier, Grid, fence


def place_fences(graph: Graph, facts: Facts) -> Graph:
    def in_grid(grid: Statement) -> Body:
        if not isinstance(grid, Grid):
            return (grid,)
        for inner in (each for each in walk(grid.body) if isinstance(each, Grid)):
            raise UnsupportedError(
                f"{inner.source}: a kernel with groups, atomics or prints cannot run inside another, as at "
                f"{grid.source}. Make it a plain function that takes the thread"
            )
        names = sorted(grid.writes - grid.private.difference(grid.shared))
        fenced = tuple(fence(name, graph.containers[name].dtype) for name in names)

        def at_barrier(statement: Statement) -> Body:
            return (replace(statement, fenced=fenced) if isinstance(statement, Barrier) else statement,)

        return (replace(grid, body=splice(grid.body, at_barrier)),)

    return graph.with_body(splice(graph.body, in_grid)) if any(s.has_effects for s in graph.body) else graph
