"""Gives each iteration of a map to a team of threads, which share the maps and scans inside it.

Every thread of a team computes the team's scalars for itself. A local array stays in registers if each thread keeps
to its own elements, and so does what several inner maps read. All else that is written is shared: a lone statement
that writes it runs on the first lane, and barriers stand between the accesses that conflict.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.loops import below, bound, can_fail, unrolled, when
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.collectives import Collectives
from sdfg.codegen.opencl.schedule.context import Context, count_of
from sdfg.codegen.opencl.schedule.serial import is_leaf, serial
from sdfg.codegen.opencl.schedule.spread import Held, Spread, Staged, vector_width
from sdfg.codegen.opencl.schedule.storage import Storage
from sdfg.codegen.restructure import memlets, reduced_scalars, unflatten
from sdfg.codegen.scans import Scan, as_scan, in_order, totals
from sdfg.ir.access import exits
from sdfg.ir.contraction import volume
from sdfg.ir.expr import Memlet, apply, neutral, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv
from sdfg.ir.nodes import Axis, Body, Check, For, Loop, Map, Statement, Tasklet, While, walk
from sdfg.ir.rewrite import MapMemlets
from sdfg.ir.threads import Barrier
from sdfg.ir.types import Shape, View
from sdfg.passes.scope import Rename


class Shared(NamedTuple):
    """A loop that a team can share."""

    statement: Statement
    nest: Map  # its iterations
    facts: Facts


class Teams(NamedTuple):
    lanes: int
    together: int  # teams in one work-group
    across: bool = False  # neighbouring threads belong to neighbouring teams


def as_shared(context: Context, statement: Statement, facts: Facts) -> Shared | None:
    nest = (
        statement if isinstance(statement, Map) and statement.axes else as_scan(statement, context.declarations, facts)
    )
    return None if nest is None else Shared(statement, nest, facts)


def shared_loops(context: Context, body: Body, facts: Facts) -> Iterator[Shared]:
    """The outermost ones, also inside control flow."""
    for statement in body:
        if found := as_shared(context, statement, facts):
            yield found
        else:
            for inner, within in facts.scopes(statement):
                yield from shared_loops(context, inner, within)


def can_cooperate(context: Context, body: Body) -> bool:
    """A thread that fails must go on to its barriers, so no argument or loop may rely on its stopping."""
    inner, written = list(walk(body)), Map((), body).writes
    if can_fail(body) and any(isinstance(statement, While) for statement in inner):
        return False
    keeps_arguments = all(context.declarations[name].role != "argument" for name in written)
    return keeps_arguments or not any(isinstance(statement, Check) for statement in inner)


def team_kernel(context: Context, nest: Map, facts: Facts, sizes: dict[str, Index], teams: Teams) -> Body:
    def tagged(body: Body, around: Facts) -> Body:
        found = ((statement, as_shared(context, statement, around)) for statement in body)
        return tuple(
            around.descend(s, tagged) if loop is None else in_order(loop.nest, Scan) if isinstance(s, For) else s
            for s, loop in found
        )

    return _Team(context, facts.descend(nest, tagged), facts, teams).kernel(sizes)


class _Team:
    def __init__(self, context: Context, nest: Map, facts: Facts, teams: Teams) -> None:
        self.context, self.nest, self.facts, self.teams = context, nest, facts, teams
        self.collectives = Collectives(context, *teams)
        count = count_of(nest.axes, facts)
        self.groups = context.axis("group", ceildiv(count, teams.together))
        self.position = self.groups.at * teams.together + self.collectives.team
        self.active = [] if count % teams.together == 0 else [below(self.position, count)]
        self.spreads: dict[tuple[Shape, int], Spread] = {}
        self.held: Held = {}
        self.own = set(nest.private)  # what each thread has for itself
        self.copies: list[str] = []
        self.read: set[str] = set()  # since the last barrier
        self.written: set[str] = set()
        self.in_global = set(nest.writes - nest.private)

    def kernel(self, sizes: dict[str, Index]) -> Body:
        nest, within = self.nest, self.facts.within(self.nest)
        storage = Storage(self.context, sizes, self.facts, self.groups, self.collectives.threads)
        names = sorted({*nest.locals, *self._locals_of_control(nest.body, within)})
        loops = list(shared_loops(self.context, nest.body, within))
        replicated = self._replicated(names, within)
        in_registers = {name: spread for name in names if (spread := self._keeper(name, loops))}
        common = [name for name in names if name not in replicated and name not in in_registers]
        self.own -= set(common)
        body = storage.for_teams(nest.body, common, self.collectives.team, self.teams.together)
        self.in_global.update(storage.scratch)
        for name, spread in in_registers.items():
            copy = self.context.array(name, self.context.declarations[name].dtype, spread.slots)
            self.copies.append(copy.name)
            self.own.add(copy.name)
            body = MapMemlets((name,), lambda m, c=copy, s=spread: c.at(s.slot, combine=m.combine)).body(body)  # type: ignore[misc]
        self.changing = Map((), body).writes

        body = self.body(body, within, is_top=True)
        body = scope(body, (*sorted(replicated), *self.copies, *self.collectives.locals))
        for axis, at in zip(nest.axes, map(unflatten(self.position, nest.axes).get, nest.bound), strict=True):
            body = bound(Axis(axis.name, axis.extent + self.teams.together - 1), at or 0, body)
        lanes, _, across = self.teams
        what = f"{lanes} threads to each {'column' if across else 'row'}" if nest.axes else f"one group of {lanes}"
        return storage.launch(body, what, self.collectives.shared)

    def _is_control(self, statement: Statement, facts: Facts) -> bool:
        """Do all lanes follow it together?"""
        if as_shared(self.context, statement, facts):
            return False
        return exits(statement) or any(shared_loops(self.context, (statement,), facts))

    def _parts(self, body: Body, facts: Facts) -> Iterator[tuple[Statement, Facts]]:
        """The statements at the level of the team."""
        for statement in body:
            yield statement, facts
            for inner, within in facts.scopes(statement) if self._is_control(statement, facts) else ():
                yield from self._parts(inner, within)

    def _locals_of_control(self, body: Body, facts: Facts) -> Iterator[str]:
        for statement, within in self._parts(body, facts):
            yield from statement.locals if isinstance(statement, Loop) and self._is_control(statement, within) else ()

    def _replicated(self, names: list[str], facts: Facts) -> set[str]:
        """The scalars that are only written by statements which all lanes can run."""
        declarations = self.context.declarations
        scalars = {name for name in names if not declarations[name].view.shape}
        together = []
        for statement, within in self._parts(self.nest.body, facts):
            if as_shared(self.context, statement, within):
                scalars -= statement.writes - {m.container for m in reduced_scalars(statement, declarations)}
            elif not self._is_control(statement, within):
                together.append(statement.writes - statement.private)
        while mixed := [written for written in together if written & scalars and not written <= scalars]:
            scalars.difference_update(*mixed)
        return scalars

    def _keeper(self, name: str, loops: list[Shared]) -> Spread | None:
        """The spread under which each element of a local array is only ever touched by one thread."""
        users = [loop for loop in loops if name in loop.nest.touches]
        found = [(loop.nest, m) for loop in users for m in memlets(loop.nest.body) if m.container == name]
        if not found or len(found) != sum(memlet.container == name for memlet in memlets(self.nest.body)):
            return None
        for nest, memlet in found:
            if memlet.indirections or memlet.linear != View.dense(nest.indices).linear(tuple(a.at for a in nest.axes)):
                return None
        spread, *others = {self.spread(loop) for loop in users}
        return spread if not others and spread.batch.extent == 1 and all(is_leaf(u.nest) for u in users) else None

    def spread(self, loop: Shared) -> Spread:
        context, nest, facts = self.context, loop.nest, loop.facts
        key = (nest.indices, is_leaf(nest))
        if key not in self.spreads:
            width = 1 if self.teams.across else vector_width(context, nest, facts, self.nest.private)
            capacity = [n for n in (context.capacity(extent, facts) for extent in nest.indices) if n is not None]
            fits = len(capacity) == len(nest.axes) and is_leaf(nest)
            fits = fits and volume(tuple(Axis("", n) for n in capacity)) in range(self.teams.lanes * tuning.HELD + 1)
            steps = tuning.HELD // width if fits else tuning.STEPS * (1 + (width == 1)) if is_leaf(nest) else 1
            lane, lanes, known = self.collectives.lane, self.teams.lanes, tuple(capacity) if fits else None
            self.spreads[key] = Spread(
                context, nest.indices, facts, lane, lanes, width, steps, known, None, self.active
            )
        return self.spreads[key]

    def synchronize(self, reads: frozenset[str], writes: frozenset[str]) -> Body:
        reads, writes = (reads & self.changing) - self.own, writes - self.own
        barrier = self.barrier() if (reads | writes) & self.written or writes & self.read else ()
        self.read |= reads
        self.written |= writes
        return barrier

    def barrier(self) -> Body:
        everything = not self.in_global.isdisjoint(self.read | self.written)
        self.read, self.written = set(), set()
        return (Barrier(everything),)

    def body(self, body: Body, facts: Facts, is_top: bool = False) -> Body:
        def role(statement: Statement) -> str:
            if as_shared(self.context, statement, facts) or self._is_control(statement, facts):
                return "together"
            return "each" if statement.writes <= self.own else "first"

        result: Body = ()
        for kind, run in groupby(body, role):
            part = Map((), tuple(run))
            if kind == "together":
                for statement in part.body:
                    loop = as_shared(self.context, statement, facts)
                    result += self.share(loop, is_top) if loop else self.control(statement, facts)
                continue
            result += self.synchronize(part.reads, part.writes)
            first = [below(self.collectives.lane, 1)] * (kind == "first")
            result += when(self.active + first, serial(self.context, part.body, facts, self.own))
        return result

    def control(self, statement: Statement, facts: Facts) -> Body:
        """Every way through it starts and ends with nothing pending, which its own condition cannot change."""
        pending = bool(self.read or self.written)
        before = self.barrier() if pending else ()
        header = {memlet.container for memlet in statement.loads if memlet.container in self.changing} - self.own

        def inside(body: Body, within: Facts) -> Body:
            self.read, self.written = set(header), set()
            body = self.body(body, within)
            leaves = bool(body) and exits(body[-1]) and not body[-1].children
            repeats = isinstance(statement, For | While)
            return body + (self.barrier() if (self.read or self.written or repeats) and body and not leaves else ())

        after = facts.descend(statement, inside)
        self.read, self.written = set(header), set()
        if isinstance(statement, Loop):  # it may have been left half way
            self.written = set(statement.writes - self.own) if any(map(exits, statement.children)) else set()
            self.read |= self.written
            after = replace(after, locals=())  # type: ignore[call-arg]
        return (*before, after)

    def share(self, loop: Shared, is_top: bool) -> Body:
        nest, facts, collectives = loop.nest, loop.facts, self.collectives
        spread, scalars = self.spread(loop), reduced_scalars(nest, self.context.declarations)
        parts = {old: collectives.scalar("part", old) for old in scalars}
        self.own.update(part.container for part in parts.values())
        body = Rename({old.container: part.container for old, part in parts.items()}).body(spread.enter(nest))
        within = facts.within((*spread.axes, spread.element))
        lasting = is_top and spread.batch.extent == 1
        held = {key: copy for key, copy in self.held.items() if lasting}
        staged = spread.stage(serial(self.context, body, within, self.own), self.own, held)
        self.copies += staged.copies
        self.held.update({key: copy for key, copy in held.items() if lasting and key[0] not in self.changing})

        whole = Map((), body)
        if isinstance(loop.statement, For):
            carries = {old: collectives.scalar("carry", old) for old in scalars}
            self.own.update(carry.container for carry in carries.values())
            result = self.body(tuple(Tasklet(carry, read(old)) for old, carry in carries.items()), facts)
            result += self.synchronize(whole.reads, whole.writes) + self.scan(spread, staged, nest, parts, carries)
            ends = (Tasklet(replace(old, combine=None), read(carry)) for old, carry in carries.items())
            return result + self.body(tuple(ends), facts)
        result = self.synchronize(whole.reads, whole.writes) + self.reduce(spread, staged, nest, parts)
        return result + self.body(tuple(Tasklet(old, read(part)) for old, part in parts.items()), facts)

    def reduce(self, spread: Spread, staged: Staged, nest: Map, parts: dict[Memlet, Memlet]) -> Body:
        """Each batch is summed by itself, which keeps long sums accurate."""
        body = (*_cleared(parts), *spread.fetch(staged), *spread.compute(staged, nest.locals))
        if spread.batch.extent != 1:
            sums = {old: self.collectives.scalar("total", old) for old in parts}
            added = (Tasklet(replace(sums[old], combine=old.combine), read(part)) for old, part in parts.items())
            taken = (Tasklet(part, read(sums[old])) for old, part in parts.items())
            body = (*_cleared(sums), *spread.batches((*body, *added)), *taken)
        return body + tuple(s for old, part in parts.items() for s in self.collectives.reduce(old.combine or "", part))

    def scan(
        self, spread: Spread, staged: Staged, nest: Map, parts: dict[Memlet, Memlet], carries: dict[Memlet, Memlet]
    ) -> Body:
        """Each thread totals its vector, learns what came before it, and then runs the loop's body from there."""
        running = {part.container for part in parts.values()}
        step = _cleared(parts) + spread.inside(spread.vector(totals(staged.body, running), nest.locals))
        for old, part in parts.items():
            function, carry, before = old.combine or "", carries[old], self.collectives.scalar("before", old)
            step += (
                *self.collectives.scan(function, part, before),
                Tasklet(before, apply(function, read(carry), read(before))),
                Tasklet(carry, apply(function, read(carry), read(part))),
                Tasklet(part, read(before)),
            )
        step += spread.inside(spread.vector(staged.body, nest.locals) + staged.stores)
        return spread.batches(spread.fetch(staged) + unrolled(spread.step, step))


def _cleared(parts: dict[Memlet, Memlet]) -> Body:
    return tuple(Tasklet(part, neutral(old.combine or "", old.dtype)) for old, part in parts.items())
