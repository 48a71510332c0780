"""Runs several work-items on one thread, by splitting the loop over them wherever they have to meet.

    threads l: A; for k: (barrier; B)      =>      map l: A
                                                   for k: map l: B

A work-item's locals that live from one phase to another get a copy for each. The work-items agree on the loops and
branches around barriers, so those ask the first one, or keep their counters once for all.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby

from sdfg.codegen.loops import scope
from sdfg.codegen.restructure import Distribution
from sdfg.errors import UnsupportedError
from sdfg.ir.access import exits
from sdfg.ir.expr import read
from sdfg.ir.nodes import Axis, Body, Let, Loop, Map, Statement, Tasklet, walk
from sdfg.ir.rewrite import MapMemlets, Substitute, with_bodies
from sdfg.ir.threads import Barrier, Grid
from sdfg.ir.types import INT64, Scalar
from sdfg.ir.uniformity import Uniformity, has_barriers
from sdfg.passes.scope import Declarations


def _is_collective(statement: Statement) -> bool:
    """Only loops with barriers are looked into, so a break that is met leaves one of those."""
    return has_barriers((statement,)) or exits(statement)


class Phases(Distribution):
    """`items` are the axes of the work-items that share a thread, and `alone` picks statements for phases of their own.

    The barriers stay between the phases.
    """

    def __init__(
        self,
        grid: Grid,
        items: tuple[Axis, ...],
        declarations: Declarations,
        alone: Callable[[Statement], bool] = lambda _: False,
    ) -> None:
        self.declarations, self.differing, self.bindings = declarations, Uniformity(grid).symbols, list[str]()
        body = self._without_lets(grid.body)
        self.counters = _counters(body, grid.private.difference(grid.shared), self.differing)
        locals = (*(name for name in grid.locals if name not in grid.shared), *self.bindings)
        nest = Map(items, body, locals=locals, source=grid.source)
        super().__init__(nest, declarations, nest.indices, interleave=True, alone=alone)
        self.owned = [name for name in self.owned if name not in self.counters]
        self.wide = {name: container for name, container in self.wide.items() if name not in self.counters}
        inner = {name for statement in walk((nest,)) for name in statement.bound} | self.differing
        if any(not container.view.symbols.isdisjoint(inner) for container in self.wide.values()):
            raise UnsupportedError(
                f"{grid.source}: a private array whose size varies cannot live across a barrier. Give it a fixed size"
            )

    def body(self, finish: Callable[[Map], Body] = lambda nest: (nest,)) -> Body:
        return scope(super().body(finish), tuple(sorted(self.counters)))

    def _is_once(self, statement: Statement) -> bool:
        """Does it stand outside the phases?"""
        return _is_collective(statement) or not self.counters.isdisjoint(statement.writes)

    def _without_lets(self, body: Body) -> Body:
        """A symbol that differs between work-items is kept in a scalar, and bound again in each phase."""
        result: Body = ()
        for statement in body:
            if _is_collective(statement):
                statement = with_bodies(statement, self._without_lets)
            if isinstance(statement, Let) and statement.name in self.differing and _is_collective(statement):
                kept = self.declarations.add(statement.name, Scalar(INT64)).at()
                self.bindings.append(kept.container)
                rebound = _bound(replace(statement, value=read(kept)), statement.body)
                result += (Tasklet(kept, statement.value, source=statement.source), *rebound)
            else:
                result += (statement,)
        return result

    def _runs(self, body: Body) -> Iterator[Body | Statement]:
        for separate, group in groupby(body, lambda statement: self._is_once(statement) or self.alone(statement)):
            run = tuple(group)
            yield from ((s if self._is_once(s) else (s,) for s in run) if separate else (run,))

    def _parts(self, body: Body) -> Iterator[Body]:
        for run in self._runs(body):
            if isinstance(run, tuple):
                yield run
                continue
            self.owned += run.locals if isinstance(run, Loop) else ()
            yield from [(with_bodies(run, lambda _: ()),)] * 2  # what it reads has to outlive a phase
            for name in ("body", "otherwise"):
                yield from self._parts(vars(run).get(name, ()))

    def _rebuild(self, body: Body, finish: Callable[[Map], Body]) -> Body:
        result: Body = ()
        for run in self._runs(body):
            result += finish(self._map(run)) if isinstance(run, tuple) else (self._control(run, finish),)
        return result

    def _control(self, statement: Statement, finish: Callable[[Map], Body]) -> Statement:
        if isinstance(statement, Barrier):
            return Barrier(statement.everything)
        header = MapMemlets(self.wide, self._widen).statement(with_bodies(statement, lambda _: ()))
        header = Substitute(dict.fromkeys(self.nest.bound, 0)).statement(header)
        parts = (name for name in ("body", "otherwise") if name in vars(statement))
        header = replace(header, **{name: self._rebuild(vars(statement)[name], finish) for name in parts})  # type: ignore[arg-type]
        return replace(header, locals=()) if isinstance(header, Loop) else header


def _level(body: Body) -> Iterator[Statement]:
    """The statements that all work-items reach together."""
    for statement in body:
        yield statement
        yield from _level(statement.children) if _is_collective(statement) else ()


def _counters(body: Body, private: frozenset[str], differing: set[str]) -> frozenset[str]:
    """The locals that steer the control flow around barriers. A group computes them once, if plain tasklets do."""
    statements = list(_level(body))
    found = private & {m.container for statement in statements if _is_collective(statement) for m in statement.loads}
    while True:
        writers = [s for s in statements if not _is_collective(s) and found & s.writes]
        if any(type(writer) is not Tasklet or differing & writer.symbols for writer in writers):
            return frozenset()
        if found == (found := found.union(*(writer.reads & private for writer in writers))):
            return found


def _bound(let: Let, body: Body) -> Body:
    """The body, with the binding around each of its phases that needs it."""
    result: Body = ()
    for collective, group in groupby(body, _is_collective):
        run = tuple(group)
        if collective:
            result += tuple(with_bodies(statement, lambda inner: _bound(let, inner)) for statement in run)
        else:
            result += (replace(let, body=run),) if any(let.name in statement.symbols for statement in run) else run
    return result
