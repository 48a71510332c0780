"""Takes several rows at once where the lanes gather or scatter, so that the emitter finds blocks to transpose.

map i, j: y[i, j] = x[j, i]      =>      for each 4 i: lanes j: y[i, j] = x[j, i]; y[i + 1, j] = x[j, i + 1]; ...
"""

from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.choice import lane_stride, native_lanes
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.llvm.schedule.lanes import in_lanes
from sdfg.codegen.restructure import memlets, part, unroll
from sdfg.ir.contraction import volume
from sdfg.ir.cost import arithmetic_of, likely
from sdfg.ir.facts import Facts
from sdfg.ir.index import stride_of
from sdfg.ir.nodes import Axis, Body, Map, Tasklet


def transposed_axis(nest: Map, lane: Axis, facts: Facts) -> Axis | None:
    """Another axis along which lie the neighbours of what the lanes have to gather or scatter."""
    if any(not isinstance(statement, Tasklet) for statement in nest.body):
        return None
    one_way = (memlet for memlet in memlets(nest.body) if memlet.container not in nest.writes & nest.reads)
    strided = [memlet.linear for memlet in one_way if lane_stride(memlet, lane.name, nest.private) not in (-1, 0, 1)]
    others = [axis for axis in nest.axes if axis != lane and facts.nonnegative(axis.extent)]
    return next((axis for at in strided for axis in others if stride_of(at, axis.name) == 1), None)


def with_points_inside(nest: Map, lane: Axis) -> Map:
    """Where each lane has a small vector or matrix of neighbouring elements, it goes through all of them itself."""
    split = nest.axes.index(lane) + 1
    count = volume(nest.axes[split:])
    is_one_axis = len(nest.axes) - split < 2  # a long one is better transposed
    most = tuning.POINT_ELEMENTS if is_one_axis else tuning.PRIVATE_ELEMENTS
    if not isinstance(count, int) or not 1 < count <= most:
        return nest
    return Map(nest.axes[:split], (replace(nest, axes=nest.axes[split:]),), source=nest.source)


def in_blocks_of_rows(context: Context, nest: Map, facts: Facts) -> Body:
    """The loops for a map over such an axis and then the lanes' axis. A block spans a cache line each way."""
    across, lane = nest.axes
    native = native_lanes(nest.body, context.cpu)
    side = min(tuning.CACHE_LINE * native // context.cpu.vector_bytes, tuning.UNROLLED_STATEMENTS)
    affordable = max(tuning.UNROLLED_ARITHMETIC // (1 + arithmetic_of(nest.body)), 1)
    rows = min(side, 1 << affordable.bit_length() - 1)
    if isinstance(across.extent, int) and across.extent < 2 * rows:
        rows = across.extent if 0 < across.extent <= affordable else 1
    elif not likely(across.extent, rows, facts):
        rows = 1

    blocks = Axis(context.declarations.names.fresh("rows"), across.extent // rows)
    block = unroll(part(replace(nest, axes=(across,)), across, blocks.at * rows, rows))
    whole = in_lanes(context, replace(nest, axes=(lane,), body=block), facts.within((blocks,)), max(native, side))
    rest = part(nest, across, blocks.extent * rows, across.extent % rows)
    if rest.axes[0].extent == 0:
        return (Map((blocks,), (whole,)),)
    single = in_lanes(context, replace(rest, axes=(lane,)), facts.within(rest.axes[:1]))
    return Map((blocks,), (whole,)), Map(rest.axes[:1], (single,))
