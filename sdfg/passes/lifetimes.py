"""Gives a home to each transient whose size comes from data. Only loops own transients, so it gets one that runs once.

transient t: float32[n]              let n = count:
let n = count:                =>         for _once in 0:1:
    t = a[0:n] * 2; y = sum(t)               local t: float32[n]
                                             t = a[0:n] * 2; y = sum(t)

A result of such a size is made by the `Let` that completes its shape.
"""

from collections.abc import Iterator
from dataclasses import replace

from sdfg.ir.access import exits
from sdfg.ir.expr import constant, read
from sdfg.ir.graph import Container, Graph
from sdfg.ir.nodes import Break, For, IfElse, Let, Loop, Statement, Tasklet, walk
from sdfg.ir.rewrite import Names, splice, updated
from sdfg.ir.types import BOOL, Scalar


def house_transients(graph: Graph) -> Graph:
    if not any(isinstance(statement, Let) for statement in walk(graph.body)):
        return graph
    containers, names = graph.containers, Names.of(graph)

    flags: list[Container] = []

    def change(statement: Statement) -> Iterator[Statement]:
        if isinstance(statement, Let):
            outside = (containers[name] for name in sorted(statement.touches - statement.private) if name in containers)
            sized = [each.name for each in outside if each.role == "transient" and statement.name in each.view.symbols]
            made = tuple(name for name, symbol in graph.late_results.items() if symbol == statement.name)
            statement = statement if made == statement.results else replace(statement, results=made)
            statement = _around(statement, sized, names, flags) if sized else statement
        elif isinstance(statement, Loop):
            moved = frozenset[str]().union(*(child.private for child in statement.children))
            owned = (*statement.locals, *(flag.name for flag in flags if flag.name in statement.writes))
            statement = updated(statement, locals=tuple(name for name in owned if name not in moved))
        yield statement

    body = splice(graph.body, change)
    return replace(graph, declarations=(*graph.declarations, *flags), body=body)


def _around(let: Let, transients: list[str], names: Names, flags: list[Container]) -> Let:
    users = [at for at, statement in enumerate(let.body) if not statement.touches.isdisjoint(transients)]
    if not users:
        return let
    start, stop = users[0], users[-1] + 1
    once = For(names.fresh("_once"), 0, 1, 1, let.body[start:stop], locals=tuple(transients), source=let.source)
    if not any(map(exits, once.body)):
        return replace(let, body=(*let.body[:start], once, *let.body[stop:]))
    # A break now leaves only the new loop, so it is repeated unless that has run to its end.
    flags.append(Container(names.fresh("_broke"), Scalar(BOOL)))
    before, after = (Tasklet(flags[-1].at(), constant(value, BOOL), source=let.source) for value in (True, False))
    again = IfElse(read(flags[-1].at()), (Break(),), source=let.source)
    return replace(
        let, body=(*let.body[:start], before, replace(once, body=(*once.body, after)), again, *let.body[stop:])
    )
