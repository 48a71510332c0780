"""Gives a home to each transient whose size comes from data. Only loops own transients, so it gets one that runs once.

transient t: float32[n]              let n = count:
let n = count:                =>         for _once in 0:1:
    t = a[0:n] * 2; y = sum(t)               local t: float32[n]
                                             t = a[0:n] * 2; y = sum(t)
"""

from collections.abc import Iterator
from dataclasses import replace

from sdfg.errors import UnsupportedError
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, Break, For, Let, Loop, Statement, walk
from sdfg.ir.rewrite import Names, splice


def house_transients(graph: Graph) -> Graph:
    if not any(isinstance(statement, Let) for statement in walk(graph.body)):
        return graph
    containers, names = graph.containers, Names.of(graph)

    def change(statement: Statement) -> Iterator[Statement]:
        if isinstance(statement, Let):
            outside = (containers[name] for name in sorted(statement.touches - statement.private) if name in containers)
            sized = [each.name for each in outside if each.role == "transient" and statement.name in each.view.symbols]
            statement = _around(statement, sized, names) if sized else statement
        elif isinstance(statement, Loop):
            moved = frozenset[str]().union(*(child.private for child in statement.children))
            statement = replace(statement, locals=tuple(name for name in statement.locals if name not in moved))
        yield statement

    return replace(graph, body=splice(graph.body, change))


def _around(let: Let, transients: list[str], names: Names) -> Let:
    users = [at for at, statement in enumerate(let.body) if not statement.touches.isdisjoint(transients)]
    if not users:
        return let
    start, stop = users[0], users[-1] + 1
    if _breaks_out(let.body[start:stop]):
        raise UnsupportedError(
            f"{let.source}: an array whose size comes from data cannot live across a break. Move the break before the "
            "array is made, or after its last use"
        )
    once = For(names.fresh("_once"), 0, 1, 1, let.body[start:stop], locals=tuple(transients), source=let.source)
    return replace(let, body=(*let.body[:start], once, *let.body[stop:]))


def _breaks_out(body: Body) -> bool:
    return any(isinstance(each, Break) or (not isinstance(each, Loop) and _breaks_out(each.children)) for each in body)
