"""Numbers the maps of a graph in the order in which they print, and puts new statements in their places."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, Map, Statement
from sdfg.ir.printer import INDENT, format_header
from sdfg.ir.rewrite import with_bodies
from sdfg.passes.pipeline import graph_facts

Route = tuple[tuple[int, int], ...]  # each step is a statement's position, and which of its bodies


@dataclass(frozen=True)
class Site:
    """Where a map stands."""

    nest: Map
    siblings: Body
    position: int  # among the siblings
    route: Route  # to the siblings
    around: tuple[Statement, ...]  # outermost first
    facts: Facts

    @property
    def outer_maps(self) -> tuple[Map, ...]:
        return tuple(statement for statement in self.around if isinstance(statement, Map))

    def with_siblings(self, graph: Graph, siblings: Body) -> Graph:
        return graph.with_body(_put(graph.body, self.route, siblings))

    def with_nest(self, graph: Graph, nest: Map) -> Graph:
        return self.with_siblings(graph, _with_item(self.siblings, self.position, nest))


def sites(graph: Graph) -> list[Site]:
    def visit(body: Body, route: Route, around: Body, facts: Facts) -> Iterator[Site]:
        for position, statement in enumerate(body):
            if isinstance(statement, Map):
                yield Site(statement, body, position, route, around, facts)
            for branch, (inner, within) in enumerate(facts.scopes(statement)):
                yield from visit(inner, (*route, (position, branch)), (*around, statement), within)

    return list(visit(graph.body, (), (), graph_facts(graph, None)))


def maps(graph: Graph) -> tuple[Map, ...]:
    """All maps, each before those inside it. A transformation names a map by its position here."""
    return tuple(site.nest for site in sites(graph))


def outline(graph: Graph) -> str:
    """A line for each map, with its number and what it writes."""
    lines = []
    for number, site in enumerate(sites(graph)):
        written = ", ".join(map(repr, sorted(site.nest.writes - site.nest.private))) or "nothing"
        lines.append(f"{number:>3}  {INDENT * len(site.outer_maps)}{format_header(site.nest)}  # writes {written}")
    return "\n".join(lines)


def _put(body: Body, route: Route, new: Body) -> Body:
    if not route:
        return new
    (position, branch), branches = route[0], itertools.count()

    def change(inner: Body) -> Body:
        return _put(inner, route[1:], new) if next(branches) == branch else inner

    return _with_item(body, position, with_bodies(body[position], change))


def _with_item(body: Body, position: int, statement: Statement) -> Body:
    return (*body[:position], statement, *body[position + 1 :])
