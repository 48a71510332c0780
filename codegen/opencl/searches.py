"""Makes one pass of the two that argmin and argmax take, by joining each value with its place in 64 bits.

map k: top max= x[k]                             map k: best max= key(x[k]) << 32 | ~k
map k: if x[k] == top: first min= k      =>      first min= ~best & 0xffffffff
"""

from dataclasses import replace

from sdfg.codegen.opencl.schedule import tuning
from sdfg.ir.expr import Expr, IndexValue, Memlet, apply, cast, identity, index_value, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, IfElse, Map, Statement, Tasklet, read_counts
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import BOOL, INT64, Scalar, kind
from sdfg.library.sorting import sort_key
from sdfg.passes.scope import LoopPass

PLACES = 1 << 32


def join_searches(graph: Graph, facts: Facts) -> Graph:
    return _Joiner(graph).run(facts)


def _rank(value: Expr, function: str) -> Expr:
    """The greatest is that of NaN, and then that of the extreme."""
    key = cast(sort_key(value), INT64)
    if function == "max":
        return key
    return select(apply("isnan", value), PLACES // 2 - 1, ~key) if kind(value.dtype) == "f" else ~key


class _Joiner(LoopPass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.reads = read_counts(graph.body)

    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        match (*before[-3:], statement):
            case (
                Tasklet() as start,
                Map((row,), (Tasklet(Memlet(combine="min" | "max" as function) as top, value),)),
                Tasklet() as other,
                Map((axis,), (IfElse(is_hit, (Tasklet(Memlet(combine="min") as first, IndexValue(index=at)),), ()),)),
            ) if row.extent == axis.extent and value.dtype != BOOL and value.dtype.itemsize <= 4:
                top, value = replace(top, combine=None), Substitute({row.name: axis.at}).expression(value)
            case _:
                return (self.inside(statement, facts),)
        is_top = value.eq(read(top))
        if (
            start != Tasklet(top, identity(function, top.dtype))
            or is_hit is not (is_top | apply("isnan", value) if kind(value.dtype) == "f" else is_top)
            or at != axis.at
            or top.view.shape
            or first.view.shape
            or other.writes != {first.container}
            or any(memlet.container in (top.container, first.container) for memlet in value.memlets)
            or self.declarations[top.container].role != "transient"
            or self.reads[top.container] != 2  # by the two maps, so nothing else needs it
            or not facts.below(tuning.SHORTEST_JOINED, axis.extent)
            or not facts.below(axis.extent, PLACES)
        ):
            return (self.inside(statement, facts),)
        best = self.local("best", Scalar(INT64))
        joined = Tasklet(best.at(combine="max"), _rank(value, function) * PLACES | index_value(PLACES - 1 - at))
        before[-3:] = other, Tasklet(best.at(), identity("max", INT64))
        return Map((axis,), (joined,), source=statement.source), Tasklet(first, ~read(best.at()) & PLACES - 1)
