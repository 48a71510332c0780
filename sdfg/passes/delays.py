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
from sdfg.passes.scope import KnownScalars, LoopPass


def recompute_delays(graph: Graph, facts: Facts) -> Graph:
    return _Recomputer(graph).run(facts)


class _Recomputer(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        loop = self.inside(statement, facts)
        after: Body = ()
        while isinstance(loop, For) and runs_whole(loop) and (position := self.delay(loop)) is not None:
            loop, last = _without_delay(loop, position)
            after = (last, *after)
        return (loop, *after)

    def delay(self, loop: For) -> int | None:
        """Where the loop sets a scalar for the only time, to a value that needs nothing else that it writes."""
        writers = Counter(name for statement in loop.body for name in statement.writes)
        for position, statement in enumerate(loop.body):
            if not isinstance(statement, Tasklet) or not statement.reads.isdisjoint(loop.writes):
                continue
            target = self.declarations[statement.output.container]
            is_scalar = target.role != "argument" and not target.view.shape and target.name not in loop.private
            is_cheap = statement.value.cycles <= REPEATED and not may_raise(statement)
            if is_scalar and is_cheap and writers[target.name] == 1:
                return position
        return None


def _without_delay(loop: For, position: int) -> tuple[For, Statement]:
    """The loop, and what gives the scalar its last value."""
    tasklet = loop.body[position]
    assert isinstance(tasklet, Tasklet)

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
