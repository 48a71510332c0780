"""The mutable tree of statements that a builder holds until it freezes them into a graph."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from sdfg.frontend.blocks import OpenBlock
from sdfg.frontend.source import user_error
from sdfg.ir.nodes import Block, Body, Compound, IfElse, LibraryNode, Loop, Source, Statement, Tasklet


@dataclass(eq=False)
class Scope:
    """A compound statement under construction: `header` gives all of it but the bodies and locals."""

    header: Compound
    body: list[Item] = field(default_factory=list)
    otherwise: list[Item] = field(default_factory=list)
    locals: list[str] = field(default_factory=list)

    def freeze(self) -> Statement:
        parts: dict[str, Any] = {"body": freeze(self.body)}
        if isinstance(self.header, IfElse):
            parts["otherwise"] = freeze(self.otherwise)
        if isinstance(self.header, Loop):
            parts["locals"] = tuple(self.locals)
        return replace(self.header, **parts)


Item: TypeAlias = Statement | Scope | OpenBlock


def thaw(statement: Statement) -> Item:
    """The statement in a form whose parts can be found by identity, and edited."""
    if not isinstance(statement, Compound):
        return statement
    fields = vars(statement)
    body, otherwise = (list(map(thaw, fields.get(name, ()))) for name in ("body", "otherwise"))
    return Scope(statement, body, otherwise, list(fields.get("locals", ())))


def freeze(items: Iterable[Item]) -> Body:
    frozen: list[Statement] = []
    for item in items:
        match item:
            case OpenBlock():
                frozen += in_blocks(item.freeze(), item.source)
            case Scope(header=Block(source=source)):
                frozen += in_blocks(freeze(item.body), source)
            case Scope():
                frozen.append(item.freeze())
            case _:
                frozen.append(item)
    return tuple(frozen)


def in_blocks(statements: Body, source: Source | None) -> Iterator[Statement]:
    """What a block has become: edits may have put other statements between its nodes."""
    flat = (inner for outer in statements for inner in (outer.body if isinstance(outer, Block) else (outer,)))
    for are_nodes, run in itertools.groupby(flat, lambda statement: isinstance(statement, Tasklet | LibraryNode)):
        members = tuple(run)
        yield from (Block(members, source=source),) if are_nodes else members


def scopes_in(items: Iterable[Item]) -> Iterator[Scope]:
    for item in items:
        if isinstance(item, Scope):
            yield item
            yield from scopes_in((*item.body, *item.otherwise))


class Position(NamedTuple):
    scopes: tuple[Scope, ...]  # those around it, outermost first
    items: list[Item]
    at: int


def find(items: list[Item], wanted: object) -> Position:
    """Where a statement or block stands. Equal statements are told apart by identity."""
    bodies: list[tuple[tuple[Scope, ...], list[Item]]] = [((), items)]
    for scopes, body in bodies:
        for at, item in enumerate(body):
            if item is wanted or (isinstance(item, Scope) and item.header is wanted):
                return Position(scopes, body, at)
            if isinstance(item, Scope):
                bodies += (((*scopes, item), item.body), ((*scopes, item), item.otherwise))
    raise user_error(f"expected a block of this builder, or a statement of the graph that it came from; got {wanted}")
