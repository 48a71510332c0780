"""Which statement last wrote each container, and from what. With it a function can see how its operand was made."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from sdfg.ir.expr import Memlet
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index
from sdfg.ir.nodes import LibraryNode, Statement, Tasklet, walk
from sdfg.ir.rewrite import splice

DEPTH = 6  # of the operations that are compared


class Value(NamedTuple):
    """What a memlet sees at one point. An argument that has not been written has no definition."""

    memlet: Memlet
    definition: Definition | None


@dataclass(frozen=True, eq=False)
class Definition:
    statement: Statement
    inputs: tuple[Value, ...]
    body: object  # of the innermost loop or branch. Only there is it sure to have run, and to be the last that has
    is_whole: bool  # it wrote all of its container


class Selection(NamedTuple):
    """A mask, or counts, that has been counted."""

    counts: Value
    body: object
    offsets: Container
    total: Index


class Provenance:
    def __init__(self) -> None:
        self.latest: dict[str, Definition] = {}
        self.selections: list[Selection] = []
        self.bypassed: set[Definition] = set()  # others now do their work, so they may be needless

    def note(self, statement: Statement, body: object, containers: Mapping[str, Container]) -> None:
        inputs, stores = tuple(map(self.value, statement.loads)), statement.stores
        is_whole = len(stores) == 1 and not stores[0].index and stores[0].view == containers[stores[0].container].view
        self.latest.update(dict.fromkeys(statement.writes, Definition(statement, inputs, body, is_whole)))

    def disturb(self, containers: Iterable[str], statement: Statement) -> None:
        """It may have changed them, though it does not name them."""
        self.latest.update(dict.fromkeys(containers, Definition(statement, (), body=self, is_whole=False)))

    def value(self, memlet: Memlet) -> Value:
        return Value(memlet, self.latest.get(memlet.container))

    def is_current(self, value: Value) -> bool:
        return self.latest.get(value.memlet.container) is value.definition

    def without_needless(self, graph: Graph) -> Graph:
        """The passes would keep a selection, since they cannot see that its indices are safe."""
        needless = {id(definition.statement) for definition in self.bypassed}
        if not needless:
            return graph
        statements = list(walk(graph.body))
        read = {memlet.container for each in statements if id(each) not in needless for memlet in each.loads}
        read.update(graph.arguments, graph.results)
        for statement in reversed(statements):
            if id(statement) in needless and not read.isdisjoint(statement.writes):
                needless.remove(id(statement))
                read |= statement.reads
        return replace(graph, body=splice(graph.body, lambda each: () if id(each) in needless else (each,)))


def are_equal(left: Value, right: Value, body: object, depth: int = DEPTH) -> bool:
    """Are they the same elements, or made in the same way of the same?"""
    (one, first), (other, second) = left, right
    if (one.dtype, one.view, one.index) != (other.dtype, other.view, other.index):
        return False
    if one.container == other.container and first is second:
        return True
    if not (depth and first and second and all(each.is_whole and each.body is body for each in (first, second))):
        return False
    if first.statement.stores[0].view != second.statement.stores[0].view:
        return False
    match first.statement, second.statement:
        case Tasklet(value=a), Tasklet(value=b) if a is b:
            pass
        case LibraryNode(a), LibraryNode(b) if a == b and len(first.inputs) == len(second.inputs):
            pass
        case _:
            return False
    return all(are_equal(*pair, body, depth - 1) for pair in zip(first.inputs, second.inputs, strict=True))
