"""Computes before an inner loop the costly parts of its expressions that are the same in all its iterations.

    map i: map j: s += log(x[i]) * w[j]      =>      map i: t = log(x[i]); map j: s += t * w[j]

LLVM moves only single instructions out of a loop, and a math function is many, with branches among them.
"""

from dataclasses import replace

from sdfg.ir.contraction import contractions
from sdfg.ir.cost import trips
from sdfg.ir.expr import Expr, fixed_parts, index_value, read
from sdfg.ir.facts import Facts
from sdfg.ir.functions import DIVISION
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, For, IfElse, Loop, Map, Statement, Tasklet, While
from sdfg.ir.rewrite import ReplaceParts
from sdfg.ir.types import Scalar
from sdfg.passes.scope import LoopPass


def hoist_costly_parts(graph: Graph, facts: Facts) -> Graph:
    return _Hoister(graph).run(facts)


class _Hoister(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        if isinstance(statement, Map) and any(contractions(statement)):
            return (statement,)
        loop = self.inside(statement, facts)
        # An outermost map moves them out of its lanes by itself, and stays one kernel.
        if type(loop) not in (For, While, Map) or not facts.ranges or trips(loop) == 1:
            return (loop,)
        assert isinstance(loop, Loop)
        values = (value for each in loop.children for value in each.expressions)
        parts = dict.fromkeys(part for value in values for part in _costly_parts(value, loop))
        scalars = {part: self.local("invariant", Scalar(part.dtype)).at() for part in parts}
        ahead: Body = tuple(Tasklet(scalar, part, source=loop.source) for part, scalar in scalars.items())
        if not ahead:
            return (loop,)
        # What they read need exist only if the loop runs.
        for count in loop.indices if isinstance(loop, Map) else (trips(loop),):
            ahead = ahead if facts.nonnegative(count - 1) else (IfElse(index_value(count) > 0, ahead),)
        body = ReplaceParts({part: read(scalar) for part, scalar in scalars.items()}).body(loop.children)
        return (*ahead, replace(loop, body=body))  # type: ignore[call-arg]


def _costly_parts(value: Expr, loop: Loop) -> list[Expr]:
    """The largest of them."""

    def moves(leaf: Expr) -> bool:
        may_change = any(memlet.indirections or memlet.container in loop.writes for memlet in leaf.memlets)
        return may_change or not leaf.symbols.isdisjoint(loop.bound)

    parts = fixed_parts((value,), moves) if value.cycles >= DIVISION else ()
    return [part for part in parts if part.cycles >= DIVISION]
