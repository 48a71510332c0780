"""Computes again a cheap value that a loop only hands on to its next iteration.

    for i in N: y[i] = x[i] - last; last = x[i]      =>      for i in N: y[i] = x[i] - (x[i - 1] if i > 0 else last)
                                                             if N > 0: last = x[N - 1]

The iterations are then independent of one another, as far as that scalar goes.
"""

from collections import Counter
from dataclasses import replace

from sdfg.ir.access import runs_whole
from sdfg.ir.expr import Expr, index_value, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, maximum, minimum, symbol
from sdfg.ir.nodes import Body, For, IfElse, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.passes.dead_code import may_raise
from sdfg.passes.inline import REPEATED
from sdfg.passes.scope import KnownScalars, LoopPass, local_values


def recompute_delays(graph: Graph, facts: Facts) -> Graph:
    return _Recomputer(graph).run(facts)


class _Recomputer(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        loop = self.inside(statement, facts)
        after: Body = ()
        while isinstance(loop, For) and runs_whole(loop) and (delay := self.delay(loop)):
            loop, last = _without_delay(loop, *delay)
            after = (last, *after)
        return (loop, *after)

    def delay(self, loop: For) -> tuple[int, Tasklet] | None:
        """Where the loop sets a scalar for the only time, to a value that needs nothing else that it writes."""
        writers = Counter(name for statement in loop.body for name in statement.writes)
        for position, statement in enumerate(loop.body):
            if not isinstance(statement, Tasklet) or statement.output.container in loop.private:
                continue
            target = self.declarations[statement.output.container]
            if target.role == "argument" or target.view.shape or writers[target.name] > 1:
                continue
            spelt = replace(statement, value=KnownScalars(local_values(loop, REPEATED)).expression(statement.value))
            if spelt.reads.isdisjoint(loop.writes) and spelt.value.cycles <= REPEATED and not may_raise(spelt):
                return position, spelt
        return None


def _without_delay(loop: For, position: int, tasklet: Tasklet) -> tuple[For, Statement]:
    """The loop, and what gives the scalar its last value."""

    def value_at(at: Index) -> Expr:
        return Substitute({loop.name: at}).expression(tasklet.value)

    at, name = symbol(loop.name), tasklet.output.container
    earlier = value_at((maximum if loop.step > 0 else minimum)(at - loop.step, loop.start))
    old = select(index_value((at - loop.start) * loop.step) > 0, earlier, read(tasklet.output))
    body = (
        *KnownScalars({name: old}).body(loop.body[:position]),
        *KnownScalars({name: tasklet.value}).body(loop.body[position + 1 :]),
    )
    start, stop = map(index_value, loop.indices)
    last = replace(tasklet, value=value_at(loop.stop - loop.step))
    return replace(loop, body=body), IfElse(start < stop if loop.step > 0 else start > stop, (last,))
