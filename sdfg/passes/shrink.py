"""Shrinks a transient to the part that is live in one iteration of the only map that touches it.

map i: map j: t[i, j] = f(x[i, j])      =>      map i, with its own t: map j: t[j] = f(x[i, j])
       map j: y[i, j] = g(t[i, j])                                     map j: y[i, j] = g(t[j])
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

from sdfg.ir.access import Coordinates, accesses, frames, memory_order, pinned, varying
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index, symbols_of
from sdfg.ir.nodes import Body, Loop, Map, Statement
from sdfg.ir.rewrite import MapMemlets, updated
from sdfg.ir.types import Array, Scalar, View


def shrink_transients(graph: Graph, facts: Facts) -> Graph:
    containers = dict(graph.containers)

    def scope(body: Body, owned: Iterable[str], facts: Facts) -> Body:
        users: dict[str, list[int]] = {name: [] for name in owned}
        for position, statement in enumerate(body):
            for name in users.keys() & statement.touches:
                users[name].append(position)
        result = list(body)
        for name, positions in users.items():
            nest = result[positions[0]] if len(positions) == 1 else None
            if isinstance(nest, Map) and (shrunk := _shrink(nest, containers[name], facts)):
                result[positions[0]], containers[name] = shrunk
        return tuple(visit(statement, facts) for statement in result)

    def visit(statement: Statement, facts: Facts) -> Statement:
        if not any(child.children for child in statement.children):
            return statement
        if not isinstance(statement, Loop):
            return facts.descend(statement, lambda body, within: scope(body, (), within))
        owned = statement.locals
        statement = facts.descend(statement, lambda body, within: scope(body, owned, within))
        moved = frozenset().union(*(child.private for child in statement.children))
        return updated(statement, locals=tuple(name for name in owned if name not in moved))

    owned = (
        name for name, container in containers.items() if container.role == "transient" and name not in graph.private
    )
    body = scope(graph.body, list(owned), facts)
    return replace(graph, declarations=tuple(containers.values()), body=body)


def _shrink(nest: Map, container: Container, facts: Facts) -> tuple[Map, Container] | None:
    uses = list(accesses((nest,), facts, (container.name,)))
    moving = frozenset().union(*(varying(use, facts) for use in uses))
    for frame, coordinates in frames(container, uses, facts):
        fixed = {axis: column[0] for axis, column in enumerate(zip(*coordinates, strict=True)) if len(set(column)) == 1}
        telling = [{axis for axis, at in fixed.items() if pinned(at, name, moving)} for name in nest.bound]
        if not all(telling) or any(use.memlet.indirections and use.memlet.view != frame for use in uses):
            continue
        dropped = {axis for axis, at in fixed.items() if isinstance(at, int)}.union(*telling)
        kept = [axis for axis in memory_order(frame) if axis not in dropped]
        if any(at[axis] is None for at in coordinates for axis in range(len(at)) if axis not in kept):
            continue
        if not symbols_of(*(frame.shape[axis] for axis in kept)).isdisjoint(facts.ranges):
            continue  # see `local_sizes`
        places = {use.memlet: at for use, at in zip(uses, coordinates, strict=True)}
        return _keep_axes(nest, container, frame, kept, places)
    return None


def _keep_axes(
    nest: Map, container: Container, frame: View, kept: list[int], places: dict[Memlet, Coordinates]
) -> tuple[Map, Container]:
    shape = tuple(frame.shape[axis] for axis in kept)
    small = Container(container.name, Array(container.dtype, shape) if shape else Scalar(container.dtype))

    def move(memlet: Memlet) -> Memlet:
        index = memlet.index if memlet.view == frame else places[memlet]
        return small.at(*(cast("Index | Expr", (index or ())[axis]) for axis in kept), combine=memlet.combine)

    body = MapMemlets((container.name,), move).body(nest.body)
    return replace(nest, body=body, locals=(*nest.locals, container.name)), small
