"""Finds out whether copying arrays where paths meet has changed what a program means.

After `a = b if c else d`, NumPy's `a` shares memory with `b` or `d`, while the graph has a copy. That shows only if one
of the two is written and the other is then read, which includes being an argument or a result.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Block, Body, Break, For, IfElse, Let, Loop, Source, Statement

Names = frozenset[str]


class Binding(NamedTuple):
    """A statement that stands for binding a name, or if it `adds`, for putting one more array into a list."""

    copy: Statement
    adds: bool = False
    writeable: bool = True  # the array that is bound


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

    def without(self, gone: Names) -> _Known:
        pairs = frozenset(pair for pair in self.pairs if gone.isdisjoint(pair))
        return _Known(pairs, frozenset(hazard for hazard in self.hazards if hazard.stale not in gone))

    def partners(self, name: str) -> set[str]:
        return {other for own, other in self.pairs if own == name}


class Aliases:
    """`bindings` go by the ids of their statements. A write to one of the `overlapping` arguments is one to all."""

    def __init__(self, graph: Graph, bindings: Mapping[int, Binding], overlapping: Iterable[str] = ()) -> None:
        self.bindings, self.overlapping = bindings, frozenset(overlapping)
        self.hazards: dict[Hazard, None] = {}  # those that show, in order
        self.missed: dict[int, set[Hazard]] = defaultdict(set)  # all, by the id of the statement that writes
        self._heads: dict[int, _Known] = {}  # or each loop of a nest would double the work
        if bindings:
            seen = frozenset((*graph.arguments, *graph.results))
            self._read(self._body(graph.body, _Known(), [], frozenset(graph.containers) - seen), seen)

    def _read(self, known: _Known, names: Names) -> None:
        self.hazards |= dict.fromkeys(sorted((each for each in known.hazards if each.stale in names), key=str))

    def _body(self, body: Body, known: _Known, breaks: list[_Known], ending: Names) -> _Known:
        """Nothing after it uses the containers that are `ending`. Each is forgotten at its last use."""
        last = {name: at for at, statement in enumerate(body) for name in statement.touches & ending}
        for at, statement in enumerate(body):
            gone = frozenset(name for name in statement.touches if last.get(name) == at)
            self._read(known, frozenset(memlet.container for memlet in statement.loads))
            known = self._statement(statement, known, breaks, gone).without(gone)
        return known

    def _statement(self, statement: Statement, known: _Known, breaks: list[_Known], ending: Names) -> _Known:
        match statement:
            case Block() | Let():
                return self._body(statement.children, known, breaks, ending)
            case IfElse(_, body, otherwise):
                return self._body(body, known, breaks, ending).merged(self._body(otherwise, known, breaks, ending))
            case Break():
                breaks.append(known)
                return _Known()
            case Loop():
                return self._loop(statement, known)
        if binding := self.bindings.get(id(statement)):
            (source,), (target,) = statement.reads, statement.writes
            others = {source, *known.partners(source)} - {target}
            pairs = frozenset(pair for other in others for pair in ((target, other), (other, target)))
            return (known if binding.adds else known.without(statement.writes)).merged(_Known(pairs))
        written = statement.writes | self.overlapping if statement.writes & self.overlapping else statement.writes
        missed = frozenset(Hazard(other, name, statement.source) for name in written for other in known.partners(name))
        self.missed[id(statement)] |= missed
        return known.merged(_Known(hazards=missed))

    def _loop(self, loop: Loop, known: _Known) -> _Known:
        exits: list[_Known] = []
        own = frozenset(loop.locals)
        if isinstance(loop, For) and (loop.start, loop.stop) == (0, 1):  # it only owns arrays sized by data
            known = self._body(loop.children, known, exits, own)
        else:
            known = known.merged(self._heads.get(id(loop), known))
            while (wider := known.merged(self._body(loop.children, known, exits, own))) != known:
                known = wider
            self._heads[id(loop)] = known
        for other in exits:
            known = known.merged(other.without(own))
        return known
