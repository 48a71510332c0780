"""Gives a defined start to every result and transient that may be read before all of it is written.

    map i, j: y[i] += a[i, j]      =>      map i: y[i] = 0
                                           map i, j: y[i] += a[i, j]

A container that is first combined into starts from that function's identity, and any other from zero.
"""

import functools
from collections import Counter
from collections.abc import Collection

from sdfg.ir.access import exits
from sdfg.ir.cost import trips
from sdfg.ir.coverage import Box, join, reads_unwritten, whole, written
from sdfg.ir.expr import identity
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph
from sdfg.ir.nodes import Axis, Body, For, IfElse, Let, Loop, Map, Statement, Tasklet, memlets_in, walk
from sdfg.ir.rewrite import Names, splice, with_bodies
from sdfg.ir.threads import Discard, Grid


def _inside_only(statement: Statement) -> frozenset[str]:
    if not isinstance(statement, Let | IfElse):
        return frozenset()
    return statement.touches.difference(memlet.container for memlet in statement.loads)


def _made_in(statement: Statement) -> frozenset[str]:
    return frozenset(name for inner in walk((statement,)) if isinstance(inner, Let) for name in inner.results)


def _discards(statement: Statement, name: str) -> bool:
    """Before all else, and on every path."""
    is_scope = isinstance(statement, Let | For) and trips(statement) == 1
    if is_scope and all(memlet.container != name for memlet in statement.loads):
        first = next((inner for inner in statement.children if name in inner.touches or exits(inner)), None)
        return first is not None and _discards(first, name)
    return isinstance(statement, Discard)


def initialize(graph: Graph, facts: Facts) -> Graph:
    names = Names.of(graph)

    @functools.cache
    def first_combines() -> dict[str, str | None]:
        """Over the whole graph, so that a start does not depend on where its fill is put."""
        return {memlet.container: memlet.combine for memlet in reversed([*memlets_in(graph.body)])}

    @functools.cache
    def stored() -> set[str]:
        """The passes take what is read to have a writer, so a `Discard` alone does not stand for one."""
        return {memlet.container for statement in walk(graph.body) for memlet in statement.stores}

    def fill(container: Container, first: Statement | None) -> Statement:
        start = identity(first_combines().get(container.name) or "add", container.dtype)
        axes = tuple(Axis(names.fresh("i"), size) for size in container.view.shape)
        tasklet = Tasklet(container.at(*(axis.at for axis in axes)), start, source=first.source if first else None)
        return Map(axes, (tasklet,), source=tasklet.source) if axes else tasklet

    def scope(body: Body, owned: Collection[str], facts: Facts) -> Body:
        # A transient that only one binding or branch touches is started in there.
        users = Counter(name for statement in body for name in statement.touches)
        transients = {name for name in owned if users[name] == 1 and graph.containers[name].role == "transient"}
        late = graph.late_results.keys() & owned  # and a result whose size comes from data, where it is made
        inner = [(_inside_only(each) & transients) | (_made_in(each) & late if late else late) for each in body]
        owned = set(owned).difference(*inner)
        boxes: dict[str, list[Box]] = {name: [] for name in owned}  # of the containers that are not yet whole
        firsts: dict[str, int] = {}
        undefined = set()
        for position, statement in enumerate(body):
            for name in boxes.keys() & statement.touches:
                firsts.setdefault(name, position)
                container = graph.containers[name]
                if _discards(statement, name) and name in stored():
                    boxes[name].append(whole(container))
                elif name in statement.reads and reads_unwritten((statement,), container, boxes[name], facts):
                    undefined.add(name)
                else:
                    join(boxes[name], written(statement, container, facts))
                if name in undefined or whole(container) in boxes[name]:
                    del boxes[name]
        undefined.update(name for name in boxes if graph.containers[name].role == "result")

        fills: dict[int, list[Statement]] = {}
        for name in sorted(undefined):
            first = body[firsts[name]] if name in firsts else None
            fills.setdefault(firsts.get(name, len(body)), []).append(fill(graph.containers[name], first))
        result: list[Statement] = []
        for position, statement in enumerate(body):
            result += (*fills.get(position, ()), visit(statement, inner[position], facts))
        return (*result, *fills.get(len(body), ()))

    def visit(statement: Statement, owned: Collection[str], facts: Facts) -> Statement:
        if not statement.private and not owned:
            return statement
        if isinstance(statement, Loop):
            owned = (*statement.locals, *owned)
        if isinstance(statement, Grid):  # the targets clear what its threads share
            owned = tuple(name for name in owned if name not in statement.shared)

        def inside(body: Body, within: Facts) -> Body:
            """Of two branches, only one makes a result."""
            elsewhere = graph.late_results.keys() - {name for each in body for name in each.writes}
            return scope(body, [name for name in owned if name not in elsewhere], within)

        return facts.descend(statement, inside)

    owned = [c.name for c in graph.declarations if c.role in ("result", "transient") and c.name not in graph.private]
    body = scope(graph.body, owned, facts)
    return graph.with_body(splice(body, lambda statement: () if isinstance(statement, Discard) else (statement,)))


def vouch_for_unwritten(graph: Graph, facts: Facts) -> Graph:
    """After `initialize`, a container has no writer only if the passes have proved that it needs none.

    Validation may not find that proof again, so it is given their word.
    """
    seen: set[str] = set()
    unwritten: set[str] = set()
    for statement in walk(graph.body):
        unwritten.update(memlet.container for memlet in statement.loads if memlet.container not in seen)
        seen.update(memlet.container for memlet in statement.stores)
    unwritten.update(name for name in graph.results if name not in seen)
    unwritten = {name for name in unwritten if graph.containers[name].role in ("result", "transient")}

    def discards(names: Collection[str]) -> Body:
        return tuple(map(Discard, sorted(unwritten.intersection(names))))

    def in_loop(statement: Statement) -> Body:
        if isinstance(statement, Loop) and not isinstance(statement, Grid) and (own := discards(statement.locals)):
            return (with_bodies(statement, lambda body: own + body),)
        return (statement,)

    return graph.with_body(discards(unwritten - graph.private) + splice(graph.body, in_loop))
