"""Counts, and sums of narrow integers, run in 32-bit lanes where they are too short to overflow them.

map k in n: s += int64(x[k] > 0)      =>      near = 0; map k in n: near += int32(x[k] > 0); s += int64(near)
"""

from dataclasses import replace

from sdfg.ir.contraction import volume
from sdfg.ir.expr import Apply, Expr, Memlet, Read, apply, cast, constant, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, Map, Statement, Tasklet
from sdfg.ir.types import BOOL, DTYPES, INT32, Scalar, kind
from sdfg.passes.scope import LoopPass


def narrow_sums(graph: Graph, facts: Facts) -> Graph:
    return _Narrower(graph).run(facts)


class _Narrower(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        if not isinstance(statement, Map) or statement.has_loops:
            return (self.inside(statement, facts),)
        body, after = list(statement.body), []
        for position, step in enumerate(body):
            if isinstance(step, Tasklet) and _is_narrow_sum(step, statement, facts):
                near = self.local("near", Scalar(INT32))
                body[position] = replace(step, output=near.at(combine="add"), value=_widened(step.value.children[0]))
                before.append(Tasklet(near.at(), constant(0, INT32), source=step.source))
                after.append(replace(step, value=cast(read(near.at()), step.output.dtype)))
        return (replace(statement, body=tuple(body)), *after) if after else (statement,)


def _widened(term: Expr) -> Expr:
    if isinstance(term, Read) and term.dtype == BOOL:  # LLVM would compare the bytes first, and then spread the mask
        byte = cast(read(replace(term.memlet, dtype=DTYPES["uint8"])), INT32)
        return apply("shift_right", byte + 255, 8)
    return cast(term, INT32)


def _is_narrow_sum(step: Tasklet, nest: Map, facts: Facts) -> bool:
    match step:
        case Tasklet(Memlet(combine="add") as total, Apply(_, "cast", (term,))) if kind(term.dtype) != "f":
            bits = 0 if term.dtype == BOOL else 8 * term.dtype.itemsize
        case _:
            return False
    others = (other for other in nest.body if other is not step)
    is_alone = total.container not in nest.private.union(*(other.touches for other in others))
    is_wide_scalar = total.dtype.itemsize == 8 and not total.view.shape and total.linear == 0
    is_read = any(memlet.container == total.container for memlet in step.loads)
    return (
        bits <= 16
        and is_wide_scalar
        and is_alone
        and not is_read
        and facts.nonnegative(2 ** (31 - bits) - 1 - volume(nest.axes))
    )
