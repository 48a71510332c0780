"""Finds out whether copying arrays where paths meet has changed what a program means.

After `a = b if c else d`, NumPy's `a` shares memory with `b` or `d`, while the graph has a copy. That shows only if one
of the two is written and the other is then read, which includes being an argument or a result.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Block, Body, Break, For, IfElse, Let, Loop, Source, Statement


class Hazard(NamedTuple):
    """A container that has missed a write to one that it should share memory with."""

    stale: str
    written: str
    source: Source | None


class _Known(NamedTuple):
    pairs: frozenset[tuple[str, str]] = frozenset()  # may share memory in NumPy; in both orders
    hazards: frozenset[Hazard] = frozenset()

    def merged(self, other: _Known) -> _Known:
        return _Known(self.pairs | other.pairs, self.hazards | other.hazards)

    def without(self, names: Iterable[str]) -> _Known:
        gone = frozenset(names)
        pairs = frozenset(pair for pair in self.pairs if gone.isdisjoint(pair))
        return _Known(pairs, frozenset(hazard for hazard in self.hazards if hazard.stale not in gone))

    def partners(self, name: str) -> set[str]:
        return {other for own, other in self.pairs if own == name}


class Aliases:
    def __init__(self) -> None:
        self.sites: dict[str, tuple[object, str]] = {}  # for each merged array, where it was made and its variable
        self._copies: dict[int, tuple[Statement | None, bool]] = {}
        self._found: list[Hazard] = []
        self._overlapping: frozenset[str] = frozenset()  # a write to one of these counts as a write to all

    def note(self, copy: Statement | None, adds: bool = False) -> None:
        """This statement stands for binding a name, or if it `adds`, for putting one more array into a list."""
        self._copies[id(copy)] = copy, adds

    def hazards(self, graph: Graph, overlapping: Iterable[str] = ()) -> list[Hazard]:
        """`overlapping` are the arguments that are taken to share memory."""
        self._found, self._overlapping = [], frozenset(overlapping)
        if self._copies:
            self._read(self._body(graph.body, _Known(), []), (*graph.arguments, *graph.results))
        return self._found

    def _read(self, known: _Known, names: Iterable[str]) -> None:
        read = set(names)
        self._found += sorted((hazard for hazard in known.hazards if hazard.stale in read), key=str)

    def _body(self, body: Body, known: _Known, breaks: list[_Known]) -> _Known:
        for statement in body:
            self._read(known, (memlet.container for memlet in statement.loads))
            known = self._statement(statement, known, breaks)
        return known

    def _statement(self, statement: Statement, known: _Known, breaks: list[_Known]) -> _Known:
        match statement:
            case Block() | Let():
                return self._body(statement.children, known, breaks)
            case IfElse(_, body, otherwise):
                return self._body(body, known, breaks).merged(self._body(otherwise, known, breaks))
            case Break():
                breaks.append(known)
                return _Known()
            case Loop():
                return self._loop(statement, known)
        if id(statement) in self._copies:
            (source,), (target,) = statement.reads, statement.writes
            others = {source, *known.partners(source)} - {target}
            return known.without([] if self._copies[id(statement)][1] else [target]).merged(
                _Known(frozenset(pair for other in others for pair in ((target, other), (other, target))))
            )
        written = statement.writes | self._overlapping if statement.writes & self._overlapping else statement.writes
        missed = (Hazard(other, name, statement.source) for name in written for other in known.partners(name))
        return known.merged(_Known(hazards=frozenset(missed)))

    def _loop(self, loop: Loop, known: _Known) -> _Known:
        exits: list[_Known] = []
        if isinstance(loop, For) and (loop.start, loop.stop) == (
            0,
            1,
        ):  # it only owns arrays whose sizes come from data
            known = self._body(loop.children, known, exits).without(loop.locals)
        else:
            while (wider := known.merged(self._body(loop.children, known, exits).without(loop.locals))) != known:
                known = wider
        for other in exits:
            known = known.merged(other.without(loop.locals))
        return known
