"""Gives a scatter to the threads, though its indices may repeat.

Where whole rows move, each thread owns some of the target's rows, so every row still gets its values in order:

    map j: for i: y[r[i], j] = x[i, j]      =>      threads piece: for i: if r[i] is in the piece:
                                                                              map j: y[r[i], j] = x[i, j]

Where many values combine into a small array, each piece of the loop has its own copy:

    for i: h[r[i]] += x[i]      =>      threads piece: own[piece] = 0; for i in the piece: own[piece][r[i]] += x[i]
                                        map b: for piece: h[b] += own[piece][b]
"""

from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.llvm.schedule.drafting import Draft
from sdfg.ir.access import injective
from sdfg.ir.contraction import volume
from sdfg.ir.cost import estimate, likely, trips, work
from sdfg.ir.expr import Expr, Memlet, clamp, index_value, neutral
from sdfg.ir.facts import Facts
from sdfg.ir.index import ceildiv, minimum, product, stride_of, symbols_of
from sdfg.ir.nodes import Body, For, IfElse, Map, Tasklet
from sdfg.ir.types import View, working_dtype
from sdfg.library.emitter import Buffer

LEAST_ROW = 4  # elements
COPIES = 16
LEAST_USES = 4  # of each element of each copy, on average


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
    sizes = tuple(1 if stride == 0 else size for size, stride in zip(view.shape, view.strides, strict=True))
    is_apart = view.strides[axis] != 0 and injective(replace(view, shape=sizes), facts)
    is_fixed = view.symbols.isdisjoint((loop.name, *nest.bound)) and facts.nonnegative(rows - 1)
    if not (threads and is_apart and is_fixed) or any(m.container == output.container for m in tasklet.loads):
        return (replace(loop, body=(one_row,)),)
    # Every owner reads all the indices, so short rows get few owners.
    pieces = min(context.cpu.cores, tuning.FEW_PIECES, estimate(volume(axes), facts))
    draft = Draft(context.declarations, facts, nest.source)
    with draft.each(pieces, work=work((nest,), facts) // pieces) as (piece,):
        # An index that is out of range has an owner too, who raises the error.
        owned, size = clamp(row, 0, rows - 1) - index_value(piece * ceildiv(rows, pieces)), ceildiv(rows, pieces)
        draft.add(replace(loop, body=(IfElse((owned >= 0) & (owned < index_value(size)), (one_row,)),)))
    return draft.finish()


def in_copies(context: Context, loop: For, facts: Facts) -> Body | None:
    """The new loops, which are yet to be scheduled. The pieces depend on sizes alone, and so do the bits."""
    match loop:
        case For(_, 0, stop, 1, (Tasklet(output) as tasklet,), locals=()) if output.indirections and output.combine:
            target, combine = context.declarations[output.container], output.combine
        case _:
            return None
    size, amount = product(target.view.shape), work((loop,), facts)
    is_plain = target.view == View.dense(target.view.shape) and target.dtype == working_dtype(target.dtype)
    if not is_plain or combine == "mul" or any(memlet.container == target.name for memlet in tasklet.loads):
        return None
    if not likely(amount, tuning.WORTH_A_PASS // 2, facts) or not likely(
        trips(loop), COPIES * LEAST_USES * size, facts
    ):
        return None
    draft, share = Draft(context.declarations, facts, loop.source), ceildiv(stop, COPIES)
    flat = Buffer(draft, Memlet(target.name, target.dtype, View.dense((size,)), None))
    # A size may come from data, and then it is not known until now whether the copies pay.
    with draft.if_(index_value(stop // (COPIES * LEAST_USES)) >= index_value(size)), draft.scope():
        copies = draft.transient(target.dtype, (COPIES, size), "copies")
        with draft.each(COPIES, work=amount // COPIES) as (piece,):
            own = draft.transient(target.dtype, size, "own")  # apart, so that no two threads share a cache line
            with draft.map(size) as at:
                own[at] = neutral(combine, target.dtype)
            counting = replace(tasklet, output=replace(output, container=own.memlet.container))
            draft.add(replace(loop, start=piece * share, stop=minimum((piece + 1) * share, stop), body=(counting,)))
            with draft.map(size) as (at,):
                copies[piece, at] = own[at]
        with draft.loop(0, COPIES) as piece, draft.map(size) as (at,):
            flat[at] = draft.apply(combine, flat[at], copies[piece, at])
    with draft.else_():
        draft.add(loop)
    return draft.finish()
