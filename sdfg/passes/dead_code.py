"""Removes statements whose writes nothing reads.

t = zeros; t = f(x); u = g(x); result = h(t)      =>      t = f(x); result = h(t)
"""

from dataclasses import replace

from sdfg.ir.access import exits
from sdfg.ir.coverage import whole, written
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, Check, Let, Loop, Statement, walk
from sdfg.ir.types import View
from sdfg.passes.scope import without_unused


def may_raise(statement: Statement) -> bool:
    return any(
        isinstance(inner, Check) or any(memlet.indirections for memlet in inner.loads + inner.stores)
        for inner in walk((statement,))
    )


def remove_dead_code(graph: Graph, facts: Facts) -> Graph:
    visible = {container.name for container in graph.declarations if container.role in ("argument", "result")}
    arguments = frozenset(graph.arguments)

    def is_unused(let: Let) -> bool:
        users: list[Statement | View] = [*let.body, *(graph.containers[name].view for name in let.touches)]
        return not any(let.name in each.symbols for each in users) and not may_raise(replace(let, body=()))

    def sweep(body: Body, needed: set[str], facts: Facts) -> Body:
        """Keep what matters to the containers that are needed after the body."""
        earlier = {
            name: position for position, statement in reversed(list(enumerate(body))) for name in statement.writes
        }
        live = set(needed)
        kept: list[Statement] = []
        for position, statement in reversed(list(enumerate(body))):
            if exits(statement):
                live |= needed
            elif live.isdisjoint(statement.writes) and not statement.has_effects and not may_raise(statement):
                continue
            if len(statement.children) > 1 or any(child.children for child in statement.children):
                after = live.intersection(statement.writes)
                if isinstance(statement, Loop):
                    after = (after | statement.reads).difference(statement.locals)
                statement = facts.descend(statement, lambda inner, within, after=after: sweep(inner, after, within))  # type: ignore[misc]
            # An argument stays live: its earlier contents show if a later statement raises.
            for name in statement.writes - statement.reads - arguments:
                container = graph.containers[name]
                if (
                    earlier[name] < position
                    and not exits(statement)
                    and whole(container) in written(statement, container, facts)
                ):
                    live.discard(name)
            remaining = statement.body if isinstance(statement, Let) and is_unused(statement) else (statement,)
            live.update(*(each.reads for each in remaining))
            kept += reversed(remaining)
        return tuple(reversed(kept))

    return without_unused(graph.with_body(sweep(graph.body, visible, facts)))
