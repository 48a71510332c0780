"""Scatters of whole rows. Each thread owns some of the target's rows, so every row still gets its values in order.

map j: for i: y[r[i], j] = x[i, j]      =>      threads piece: for i: if r[i] is in the piece:
                                                                          map j: y[r[i], j] = x[i, j]
"""

from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.llvm.schedule.drafting import Draft
from sdfg.ir.access import injective
from sdfg.ir.contraction import volume
from sdfg.ir.cost import likely, work
from sdfg.ir.expr import Expr, clamp, index_value
from sdfg.ir.facts import Facts
from sdfg.ir.index import ceildiv, stride_of, symbols_of
from sdfg.ir.nodes import Body, For, IfElse, Map, Tasklet
from sdfg.ir.types import View

LEAST_ROW = 4  # elements


def by_rows(context: Context, nest: Map, facts: Facts, threads: bool) -> Body | None:
    """The new loops, which are yet to be scheduled. The result does not depend on the number of pieces."""
    match nest:
        case Map(axes, (For(body=(Tasklet(output) as tasklet,), locals=()) as loop,), locals=()) if output.indirections:
            pass
        case _:
            return None
    axis, row = next((axis, at) for axis, at in enumerate(output.index or ()) if isinstance(at, Expr))
    is_row = stride_of(output.linear, axes[-1].name) == 1 and likely(volume(axes), LEAST_ROW, facts)
    if not is_row or not symbols_of(*loop.indices).union(row.symbols).isdisjoint(nest.bound):
        return None
    one_row = replace(nest, body=(tasklet,))
    view, rows = output.view, output.view.shape[axis]
    moving = [(size, stride) for size, stride in zip(view.shape, view.strides, strict=True) if stride != 0]
    is_apart = view.strides[axis] != 0 and injective(View(*map(tuple, zip(*moving, strict=True))), facts)
    is_fixed = view.symbols.isdisjoint((loop.name, *nest.bound)) and facts.nonnegative(rows - 1)
    if not (threads and is_apart and is_fixed) or any(m.container == output.container for m in tasklet.loads):
        return (replace(loop, body=(one_row,)),)
    draft, pieces = Draft(context.declarations, facts, nest.source), min(context.cpu.cores, tuning.FEW_PIECES)
    with draft.each(pieces, work=work((nest,), facts) // pieces) as (piece,):
        # An index that is out of range has an owner too, who raises the error.
        owned, size = clamp(row, 0, rows - 1) - index_value(piece * ceildiv(rows, pieces)), ceildiv(rows, pieces)
        draft.add(replace(loop, body=(IfElse((owned >= 0) & (owned < index_value(size)), (one_row,)),)))
    return draft.finish()
