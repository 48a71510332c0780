"""Computes from a loop's index the integers that it counts up or down. A `while` that tests one becomes a `for`.

    k = 0                                               k = 0; k = M*N
    for i in M: for j in N: y[k] = ...; k += 1    =>    for i in M: for j in N: y[i*N + j] = ...

    j = i; while j > 0: f(j); j -= 1              =>    j = i; j = 0; for n in i: f(i - n)

A counter takes its final value before the loop, which no longer reads it, and its current one before each `break`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sdfg.ir.access import exits
from sdfg.ir.cost import iterations
from sdfg.ir.expr import Apply, Constant, Expr, Memlet, as_index, index_value, read
from sdfg.ir.facts import Facts, margins
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, maximum, stride_of, substitute, symbol, symbols_of
from sdfg.ir.nodes import Body, Break, For, IfElse, Loop, Statement, Tasklet, While
from sdfg.ir.rewrite import with_bodies
from sdfg.ir.types import INT64, Scalar
from sdfg.passes.overflow import fits
from sdfg.passes.scope import KnownScalars, LoopPass


def follow_inductions(graph: Graph, facts: Facts) -> Graph:
    return _Inductions(graph).run(facts)


class _Inductions(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        result: Body = ()
        if isinstance(statement, While):
            statement = self.as_for(_with_plain_test(statement), before, facts) or statement
        if isinstance(statement, For):
            for scalar in self.counters(statement):
                *earlier, statement = self.without_counter(statement, scalar, before, facts) or (statement,)
                result += tuple(earlier)
        return (*result, self.inside(statement, facts))

    def counters(self, loop: Loop) -> list[Memlet]:
        """The caller would see an argument's final value too early, if the loop raised."""
        containers = (self.declarations[name] for name in sorted((loop.writes & loop.reads) - loop.private))
        return [each.at() for each in containers if each.type == Scalar(INT64) and each.role != "argument"]

    def as_for(self, loop: While, before: Sequence[Statement], facts: Facts) -> For | None:
        """The same loop, if its opening test of a counter tells how often it runs at most."""
        match loop:
            case While(Constant(bits=1), (IfElse(going, (), (Break(),)), *rest)):
                name = self.declarations.names.fresh("turn")
            case _:
                return None
        for scalar in self.counters(loop):
            start, step = value_after(scalar, before), _Counter(scalar, index_value(0)).step(loop.body, facts)
            if start is None or not isinstance(step, int):
                continue
            test = KnownScalars({scalar.container: index_value(start + step * symbol(name))}).expression(going)
            for margin in margins(test, True):
                if isinstance(pace := stride_of(margin, name), int) and pace < 0:
                    count = facts.simplify(maximum(substitute(margin, {name: 0}) // -pace + 1, 0))
                    if all(fits(index, facts) for index in (count, start, start + step * count)):
                        body = (IfElse(test, (), (Break(),), source=loop.source), *rest)
                        return For(name, 0, count, 1, body, locals=loop.locals, source=loop.source)
        return None

    def without_counter(self, loop: Statement, scalar: Memlet, before: Sequence[Statement], facts: Facts) -> Body:
        """Nothing, if the scalar is no counter."""
        assert isinstance(loop, For)
        start = value_after(scalar, before)
        saved = self.local("start", Scalar(INT64)).at()
        counter = _Counter(scalar, read(saved) if start is None else index_value(start))
        if (followed := counter.loop(loop, 0, facts)) is None:
            return ()
        new, end = followed
        values = ((saved, read(scalar)), (scalar, counter.at(end)))
        return (*(Tasklet(output, value, source=loop.source) for output, value in values), new)


def _with_plain_test(loop: While) -> While:
    """With what runs under its opening test after that instead, unless that would lose facts about indices."""
    match loop.body:
        case (IfElse(going, inner, (Break(),)) as test, *rest) if not margins(going, True):
            return replace(loop, body=(replace(test, body=()), *inner, *rest))
    return loop


def value_after(scalar: Memlet, before: Sequence[Statement]) -> Index | None:
    """Its value after these statements, if that is an index."""
    match next((statement for statement in reversed(before) if scalar.container in statement.writes), None):
        case Tasklet(output, value) if output == scalar:
            return as_index(value)
    return None


@dataclass(frozen=True)
class _Counter:
    """Follows how far a scalar has moved from its start. Each method gives None if that is not known everywhere."""

    scalar: Memlet
    start: Expr

    def at(self, moved: Index) -> Expr:
        return self.start + index_value(moved) if moved != 0 else self.start

    def step(self, body: Body, facts: Facts) -> Index | None:
        followed = self.body(body, 0, facts)
        return None if followed is None else followed[1]

    def loop(self, loop: For, moved: Index, facts: Facts) -> tuple[Statement, Index] | None:
        """The loop without the counter, and how far that has moved if the loop runs to its end."""
        within = facts.within(loop)
        step = self.step(loop.body, within)
        if step is None or loop.name in symbols_of(step):
            return None
        end = moved + step * facts.simplify(maximum(iterations(loop), 0))
        followed = self.body(loop.body, moved + step * ((symbol(loop.name) - loop.start) // loop.step), within)
        return (replace(loop, body=followed[0]), end) if followed and fits(end, facts) else None

    def body(self, body: Body, moved: Index, facts: Facts) -> tuple[Body, Index] | None:
        result: list[Statement] = []
        for statement in body:
            if not fits(moved, facts):
                return None
            if self.scalar.container not in statement.writes:
                known = KnownScalars({self.scalar.container: self.at(moved)})
                result += _before_breaks(known.statement(statement), Tasklet(self.scalar, self.at(moved)))
            elif (step := self.increment(statement)) is not None:
                moved += step
            elif isinstance(statement, For) and not any(map(exits, statement.body)):
                if (inner := self.loop(statement, moved, facts)) is None:
                    return None
                result.append(inner[0])
                moved = inner[1]
            else:
                return None
        return tuple(result), moved

    def increment(self, statement: Statement) -> Index | None:
        match statement:
            case Tasklet(output, Apply(_, function, (left, right))) if output == self.scalar:
                if function == "add" and right is read(output):
                    return as_index(left)
                if function in ("add", "sub") and left is read(output) and (index := as_index(right)) is not None:
                    return index if function == "add" else -index
        return None


def _before_breaks(statement: Statement, stored: Tasklet) -> Body:
    if isinstance(statement, Break):
        return (stored, statement)
    if not exits(statement):
        return (statement,)
    return (with_bodies(statement, lambda body: tuple(new for old in body for new in _before_breaks(old, stored))),)
