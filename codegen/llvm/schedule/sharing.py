"""Decides what the threads share. Where that changes the order of a sum, it depends on sizes alone."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.choice import native_lanes
from sdfg.codegen.llvm.schedule.columns import strip_width, walks_columns
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.llvm.schedule.lanes import is_one_chain
from sdfg.codegen.llvm.schedule.threads import share
from sdfg.codegen.llvm.schedule.transposing import transposed_axis
from sdfg.codegen.loops import scope
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.reductions import in_chunks, undecided
from sdfg.codegen.restructure import Distribution, arrange, can_distribute, one_of, part, reduced_scalars, tile
from sdfg.ir.contraction import volume
from sdfg.ir.cost import estimate, likely, work
from sdfg.ir.facts import Facts
from sdfg.ir.index import ceildiv, maximum, minimum, symbols_of
from sdfg.ir.nodes import Axis, Body, IfElse, Map, Statement

if TYPE_CHECKING:
    from sdfg.codegen.llvm.schedule.nests import Scheduler


def on_threads(scheduler: Scheduler, nest: Map, lane: Axis | None, facts: Facts) -> Body:
    """Give the threads as few axes as make enough pieces. Those that the lanes work along go in tiles."""
    if reduced_scalars(nest, scheduler.declarations):
        first, second, parts = _chunks(scheduler, nest, facts)
        whole = scope(on_threads(scheduler, first, None, facts) + scheduler.body((second,), facts), parts)
        if (is_open := undecided(nest, scheduler.declarations)) is None or len(nest.axes) > 1:
            return whole
        start = part(nest, nest.axes[0], 0, minimum(nest.axes[0].extent, tuning.SEARCH_START))
        return (*scheduler.body((start,), facts), IfElse(is_open, whole))
    across = transposed_axis(nest, lane, facts) if lane else None
    shared: list[Axis] = []
    for axis in sorted(nest.axes, key=lambda axis: (axis == lane, axis == across)):
        enough = tuning.FEW_PIECES if axis == lane else tuning.ENOUGH_PIECES
        if shared and likely(volume(tuple(shared)), enough, facts):
            break
        if lane and axis in (lane, across):
            size = lane_tile(scheduler, nest, axis, facts) if axis == lane else tuning.CACHE_LINE
            axis, nest = tile(nest, axis, size, scheduler.declarations)
            lane = nest.axes[nest.bound.index(lane.name)]
        else:
            nest = replace(nest, axes=tuple(other for other in nest.axes if other != axis))
        shared.append(axis)
    nesting = Nesting(facts, scheduler.declarations.names)
    # Without the outer loops' ranges, the work follows their indices when the program runs.
    share(nesting, tuple(shared), work((nest,), Facts(sizes=facts.sizes).within(shared)))
    return nesting.close(scheduler.on_one_thread(nest, lane, nesting.facts))


def lane_tile(context: Context, nest: Map, lane: Axis, facts: Facts) -> int:
    """A power of two that is a fraction of the grain's work, in whole vectors and cache lines."""
    if walks_columns(context, nest, lane, facts):
        width = strip_width(context, nest, facts)
        return width if likely(lane.extent, 4 * width, facts) else width // 4
    each, vectors = work(nest.body, facts.within(nest)), tuning.ACCUMULATORS if is_one_chain(nest) else 4
    least = vectors * native_lanes(nest.body, context.cpu)
    if likely(each * least, tuning.GRAIN // 2, facts):
        return least
    return max(1 << max(tuning.GRAIN // 2 // estimate(each, facts), 1).bit_length() - 1, least)


def with_inner_loops(scheduler: Scheduler, nest: Map, lane: Axis | None, facts: Facts) -> Body | None:
    """A map with too few iterations for the threads becomes several, which share the maps inside it too."""
    within, declarations = facts.within(nest), scheduler.declarations
    inner = [s for s in nest.body if isinstance(s, Map) and symbols_of(*s.indices).isdisjoint(nest.bound)]
    if not inner or not can_distribute(nest, declarations):
        return None
    if likely(volume(nest.axes), tuning.FEW_PIECES * (lane_tile(scheduler, nest, lane, facts) if lane else 1), facts):
        return None
    long = [s for s in inner if likely(work((s,), within) * volume(nest.axes), tuning.WORTH_A_PASS, within)]
    if lane is None and not any(likely(work((s,), within), tuning.WORTH_A_PASS // 2, within) for s in long):
        return None

    body: list[Statement] = []
    alone: list[Statement] = []
    locals = nest.locals
    for statement in nest.body:
        stages = [statement]
        if isinstance(statement, Map) and one_of(long)(statement):
            if not reduced_scalars(statement, declarations):
                alone.append(statement)
            elif likely(volume(statement.axes), 2 * tuning.LEAST_CHUNK, within):
                first, second, parts = _chunks(scheduler, arrange(statement, within), within)
                stages, locals = [first, second], locals + parts
                alone.append(first)
        body += stages
    if not alone:
        return None
    nest = replace(nest, body=tuple(body), locals=locals)
    spread = Distribution(nest, declarations, nest.indices, interleave=lane is not None, alone=one_of(alone))
    return spread.body(lambda part: scheduler.nest(part, facts, threads=True, is_split=True))


def _chunks(context: Context, nest: Map, facts: Facts) -> tuple[Map, Map, tuple[str, ...]]:
    axis = next((axis for axis in nest.axes if likely(axis.extent, tuning.FEW_PIECES, facts)), nest.axes[0])
    size = ceildiv(axis.extent, tuning.CHUNKS)
    if axis == nest.axes[-1] and not nest.has_loops:
        size = ceildiv(size, tuning.LEAST_CHUNK) * tuning.LEAST_CHUNK
    return in_chunks(nest, axis, maximum(size, 1), context.declarations)
