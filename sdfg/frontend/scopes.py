"""The mutable tree of statements that a builder holds until it freezes them into a graph."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from sdfg.frontend.blocks import OpenBlock
from sdfg.ir.nodes import Block, Body, Compound, IfElse, LibraryNode, Loop, Statement, Tasklet


@dataclass(eq=False)
class Scope:
    """A compound statement under construction: `header` gives all of it but the bodies and locals."""

    header: Compound
    body: list[Item] = field(default_factory=list)
    otherwise: list[Item] = field(default_factory=list)
    locals: list[str] = field(default_factory=list)
    group: bool = True  # whether runs of nodes are gathered into blocks

    def freeze(self) -> Statement:
        parts: dict[str, Any] = {"body": freeze(self.body, self.group)}
        if isinstance(self.header, IfElse):
            parts["otherwise"] = freeze(self.otherwise, self.group)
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
    return Scope(statement, body, otherwise, list(fields.get("locals", ())), group=False)


def freeze(items: Iterable[Item], group: bool) -> Body:
    frozen: list[Statement] = []
    for item in items:
        match item:
            case OpenBlock():
                frozen += in_blocks(item.freeze(), item)
            case Scope(header=Block() as header):
                frozen += in_blocks(freeze(item.body, group=False), header)
            case Scope():
                frozen.append(item.freeze())
            case _:
                frozen.append(item)
    return in_blocks(frozen) if group else tuple(frozen)


def in_blocks(statements: Iterable[Statement], origin: Statement | OpenBlock | None = None) -> Body:
    """The statements, with each run of tasklets and library nodes in a block."""
    grouped: list[Statement] = []
    for are_nodes, run in itertools.groupby(statements, lambda statement: isinstance(statement, Tasklet | LibraryNode)):
        members = tuple(run)
        grouped += (Block(members, source=(origin or members[0]).source),) if are_nodes else members
    return tuple(grouped)


def places(items: list[Item]) -> Iterator[tuple[list[Item], int]]:
    """Every item at any depth, as the list that holds it and its position there."""
    for position, item in enumerate(items):
        yield items, position
        if isinstance(item, Scope):
            yield from places(item.body)
            yield from places(item.otherwise)
