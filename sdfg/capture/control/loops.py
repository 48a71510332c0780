"""Loops. One over a range or an array, and a `while`, is traced once and stays a loop. Any other is unrolled.

The variables that an iteration changes are found by tracing it, and tracing it again with those in containers.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sdfg.capture.control.flow import ENDED, Body, Exit, Frame
from sdfg.capture.control.merging import BackEdge, LoopEntry
from sdfg.capture.control.plans import LONGEST_PERIOD, Loops, Promoted, TooLong
from sdfg.capture.control.ranges import Counted, counted
from sdfg.capture.control.state import State
from sdfg.capture.functions import contents
from sdfg.capture.standins import python_type
from sdfg.capture.values import common_type, is_number
from sdfg.errors import GraphError
from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import Indirect, unsupported
from sdfg.frontend.integer import integer
from sdfg.frontend.source import user_source
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import constant
from sdfg.ir.index import Index, ceildiv, symbol, symbols_of
from sdfg.ir.nodes import For, While
from sdfg.ir.types import BOOL, Scalar

MOST_UNROLLED = 2048  # iterations in one trace, of loops that should have stayed loops; each takes milliseconds
MOST_EXITS = 64  # that depend on data, from an unrolled `while`
MOST_ATTEMPTS = 8  # to find the types of a loop's variables
MOST_REPEATED = 512  # containers that unrolling a short loop may make, if that only spares a list its arrays
SHORT_LOOP = 256  # one that is no longer and touches no data is left to Python, whose integers do not overflow

_DONE = Exit("done")


class Variables(NamedTuple):
    assigned: Sequence[str]
    dead_at_head: Sequence[str]
    dead_when_done: Sequence[str]
    dead_after: Sequence[str]


def for_(loops: Loops, items: Any, body: Body, otherwise: Body | None, *variables: Sequence[str]) -> Exit | None:
    return _Loop(loops, body, Variables(*variables), items=items).run(otherwise)


def while_(loops: Loops, test: Callable[[], Any], body: Body, otherwise: Body | None, *variables: Any) -> Exit | None:
    return _Loop(loops, body, Variables(*variables), test=test).run(otherwise)


class _Loop:
    """One run of a loop statement."""

    def __init__(
        self, loops: Loops, body: Body, variables: Variables, items: Any = None, test: Callable[[], Any] | None = None
    ) -> None:
        self.loops, self.body, self.variables, self.items, self.test = loops, body, variables, items, test
        self.tracer, self.builder, self.flow = loops.tracer, loops.tracer.builder, loops.tracer.flow
        self.site = body.__code__, loops.caller
        self.plan = loops.plan(self.site)
        self.dead = self.flow.ids(variables.dead_at_head)

    def run(self, otherwise: Body | None) -> Exit | None:
        flow, variables = self.flow, self.variables
        if otherwise is None:
            return flow.block(("break", "done"), variables.dead_after, self._iterate, self.site)

        def whole() -> Exit | None:
            left = flow.block(("done",), variables.dead_when_done, self._iterate, self.site)
            if left is None:
                flow.labels[-1].kinds = ()  # a `break` in the `else` belongs to the loop around this one
            return left or otherwise()

        return flow.block(("break",), variables.dead_after, whole, self.site)

    def _step(self, item: Any) -> Exit | None:
        if self.test and (left := self.flow.branch(self.test(), None, lambda: _DONE)):
            return left
        arguments = () if self.test else (item,)
        return self.flow.block(("continue",), self.variables.dead_at_head, lambda: self.body(*arguments), self.site)

    def _step_at(self, sequence: Counted | None, position: Index, exists: bool = False) -> Exit | None:
        if sequence is None:
            return self._step(None)
        is_past = not exists and integer(self.builder, sequence.count - position) <= 0
        return self.flow.branch(is_past, lambda: _DONE, None) or self._step(sequence.nth(position))

    def _iterate(self) -> Exit | None:
        self.items = self.items.settled() if isinstance(self.items, Indirect) else self.items
        sequence = counted(self.items)
        if self.test is None and sequence is None:
            is_named = any(contents(cell) is self.items for cell in self.flow.frame.cells.values())
            if is_named and self.flow.undecided and isinstance(self.items, Iterator):
                raise unsupported("using up an iterator in a loop, or in a branch on data,", "Make a list of it")
            # The iterator may hold the old values of variables, where no state can see them.
            with self.flow.within(Frame(self.flow.frame.cells)):
                return self._unroll(self.items)
        if sequence is not None:
            self.loops.is_short[self.site] = sequence.is_short
        if self.plan.unrolled:
            return self._unroll(self._limited(sequence))
        if self.tracer.fixed_an_integer and self.tracer.choices.symbolic_integers is None:
            raise self.tracer.restart(symbolic_integers=True)
        peeled, is_whole = self._peeled(sequence)
        for position in range(peeled):
            if left := self._step_at(sequence, position):
                return left
        if sequence is not None:
            sequence, sizes = sequence.after(peeled), self.builder.sizes
            if sizes.knows(sequence.count) and sizes.peek(sequence.count) <= 0:
                sizes.at_least(0, sequence.count)
                return None
            if sequence.count == 1:
                return self._unroll(sequence)
        outer = self.loops.memory
        self.loops.memory = outer.visit(self.site)
        try:
            with self.flow.within(self.flow.frame, undecided=1):
                return self._roll(sequence, is_whole)
        except (TooLong, GraphError, RecursionError):
            raise
        except Exception as error:
            raise self.loops.escalate(self.site, str(error), isinstance(error, Promoted)) from None
        finally:
            self.loops.memory = outer

    def _peeled(self, sequence: Counted | None) -> tuple[int, bool]:
        """How many iterations come before the loop, and whether the rest are whole periods."""
        peeled, period = self.plan.peeled, self.plan.period
        if period > 1 and sequence is not None:
            count = sequence.count
            if isinstance(count, int) or (self.plan.peeled and self.builder.sizes.knows(count)):
                return peeled + self.builder.pin((count - peeled) % period), True
        return peeled, period == 1

    def _unroll(self, items: Iterable[Any]) -> Exit | None:
        for item in items:
            if left := self._step(item):
                return left
        return None

    def _limited(self, sequence: Counted | None) -> Iterator[Any]:
        """The items of a loop that should have stayed one. Its first iteration may yet show a plainer error."""
        names = symbols_of(sequence.count) & self.builder.facts.ranges.keys() if sequence is not None else set()
        if self.loops.sites.keys() >= names:
            for item in itertools.repeat(None) if sequence is None else sequence:
                yield item
                self.loops.unrolled += 1
                is_endless = sequence is None and len(self.flow.labels[-1].edges) > MOST_EXITS
                if is_endless or max(self.loops.unrolled, 0 if sequence is None else len(sequence)) > MOST_UNROLLED:
                    break
            else:
                return
        if not self.plan.too_long:
            raise self.loops.replan(self.site, too_long=True, unrolled=False)
        raise TooLong(f"{self.plan.reason}. Unrolling the loop at {user_source()} would make the program too long")

    def _roll(self, sequence: Counted | None, is_whole: bool) -> Exit | None:
        builder, flow = self.builder, self.flow
        place, mark, counts, declared = builder.place, builder.mark(), flow.edge_counts(), len(builder.containers)
        self._start_as_settled()
        states = [flow.state(self.dead)]
        # Numbers that the body assigns are taken to change, which mostly saves an attempt.
        cells = (flow.frame.cells.get(name) for name in (() if self.plan.peeled else self.variables.assigned))
        forced = {id(cell) for cell in cells if cell is not None and is_number(contents(cell))}
        for _ in range(MOST_ATTEMPTS):
            entry = LoopEntry(self.tracer, states, flow.frame.reusable, self.site).run(self.dead, forced)
            place[-1].items.extend(entry.roomy)
            entry.assign(0)
            head = flow.state(self.dead)
            self._note_variables()
            end = self._attempt(sequence, is_whole, head, entry)
            builder.place = place
            if end is None:
                break
            states.append(end)
            del place[-1].items[mark:]
            for label, count in zip(flow.labels, counts, strict=True):
                del label.edges[count:]
        else:
            raise unsupported("a loop whose variables keep changing their types")
        self._leave_to_python(sequence, mark, declared)
        flow.pass_on_breaks(counts)
        if sequence is None:
            return ENDED
        if entry.found_unbound:
            builder.holds(sequence.count - 1)  # a call without iterations is traced anew, and raises as Python does
        head.restore()
        flow.skip_if_jumped(counts)
        entry.extents.bind()
        return None

    def _start_as_settled(self) -> None:
        """Or each `total = 0` would take two attempts, and double those of the loops around it."""
        for name, settled in self.loops.memory.types.items():
            cell = self.flow.frame.cells[name]
            if type(contents(cell)) in (int, float) and common_type([contents(cell), settled(0)])[0] == settled:
                cell.cell_contents = settled(cell.cell_contents)

    def _note_variables(self) -> None:
        """At the start of an attempt. `explain` speaks of what loops use, so that is given its variable's name."""
        memory = self.loops.memory
        memory.visits.clear()
        for name, cell in self.flow.frame.cells.items():
            value = contents(cell)
            is_carried = isinstance(value, Tensor) and value.scalar and name in self.variables.assigned
            if is_carried and value.dtype.kind != "b":
                memory.types[name] = python_type(value)
            for part in value.parts if isinstance(value, Complex) else (value,):
                if isinstance(part, Tensor) and part.container.role == "transient" and not name.startswith("__"):
                    self.builder.variables.setdefault(part.container.name, name)

    def _attempt(self, sequence: Counted | None, is_whole: bool, head: State, entry: LoopEntry) -> State | None:
        """Trace the loop. If more changes in it than is carried, give the state at the end of its body."""
        period, first = self.plan.period, self._open(sequence)
        declared = len(self.builder.containers)
        carried = {variable.container.name for variable, _ in entry.variables}
        entry.extents.bind()
        with self.flow.within(Frame(self.flow.frame.cells, self.flow.frame.reusable | carried)):
            for turn in range(period):
                if left := self._step_at(sequence, first + turn, exists=is_whole or turn == 0):
                    self.flow.leave(left)
                    return None
        count = None if sequence is None else sequence.count
        if isinstance(count, int) and count * (len(self.builder.containers) - declared) > MOST_REPEATED:
            self.loops.bulky.add(self.site)
        end = self.flow.state(self.dead)
        if period == 1 and 1 < (needed := _period(head, end, self.dead)) <= LONGEST_PERIOD:
            raise self.loops.replan(self.site, period=needed)
        back = BackEdge(self.tracer, [head, end], carried, self.site).run(self.dead)
        if back.made_one or back.found_unbound:
            return end
        back.assign(1)
        return None

    def _open(self, sequence: Counted | None) -> Index:
        """Enter the graph's loop, and give the position of an iteration's first item."""
        if sequence is None:
            self.builder.enter(While(constant(True, BOOL), ()))
            return 0
        name, period = self.builder.names.fresh("i"), self.plan.period
        self.loops.sites[name] = self.site
        start = sequence.start if period == 1 else 0
        self.builder.enter(For(name, start, start + ceildiv(sequence.count, period), 1, ()))
        return (symbol(name) - start) * period

    def _leave_to_python(self, sequence: Counted | None, mark: int, declared: int) -> None:
        """A loop that only works on plain numbers often makes a size, which Python must then know."""
        is_short = sequence is not None and isinstance(sequence.count, int) and sequence.count <= SHORT_LOOP
        lists, body = self.tracer.lists, self.builder.since(mark)
        touched = frozenset[str]().union(*(part.touches for part in body))
        if (is_short or self.tracer.choices.plain_loops) and not self.plan.too_long:
            made = itertools.islice(self.builder.containers.values(), declared, None)
            columns = frozenset[str]().union(*(each.containers for each in lists.stored))
            transients = (each for each in made if each.role == "transient")
            plain = {each.name for each in transients if isinstance(each.type, Scalar) or each.name in columns}
            plain.update(*(each.containers for each in lists.stored if each.length is None))
            if touched <= plain - self.loops.data and all(
                part.symbols.isdisjoint(self.builder.facts.ranges) for part in body
            ):
                plan = replace(self.plan, unrolled=True, reason="Python needs the numbers that it makes")
                loops = {**self.tracer.choices.loops, self.site: plan}
                raise self.tracer.restart(loops=loops, lists=lists.leave_to_python(touched))
        if any(self.builder.containers[name].role == "argument" for name in touched):
            self.loops.data |= touched


def _period(head: State, end: State, dead: frozenset[int]) -> int:
    """After how many iterations the arrays that trade places, as in `u, v = v, u`, are back."""
    follows: dict[int, int] = {}
    for key in head.holders.keys() & end.holders.keys() - dead:
        for at, value in head.holders[key][1].items():
            if isinstance(value, Tensor | Complex) and not value.scalar:
                following = end.holders[key][1].get(at)
                if following is not value:
                    follows[id(value)] = id(following)
    period = 1
    for start in follows:
        chain = itertools.accumulate(follows, lambda at, _: follows.get(at, 0), initial=start)
        period = math.lcm(period, next((length for length, at in enumerate(chain) if length and at == start), 1))
    return period
