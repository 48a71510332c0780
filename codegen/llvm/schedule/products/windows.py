"""Sums over a small window with weights that rows share, as in a depthwise convolution: several rows run together.

    map h, w: s = 0; map i, j: s += x[h + i, w + j] * k[i, j]

    =>      for each 8 h, and each vector of w:
                map j: s0 += x[h, w + j] * k[0, j]; s0 += x[h + 1, w + j] * k[1, j]; s1 += x[h + 1, w + j] * k[0, j] ...

The rows' sums hide each other's latency, and share the loads of the weights and of the rows where windows overlap.
A tile that would stick out goes back over what is done, so nothing is masked.
"""

import math
from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.choice import lane_stride, native_lanes
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.llvm.schedule.jam import side_by_side
from sdfg.codegen.llvm.schedule.threads import share
from sdfg.codegen.loops import Lanes
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.restructure import arrange, memlets, unroll
from sdfg.ir.contraction import volume
from sdfg.ir.cost import likely, work
from sdfg.ir.expr import Apply, Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv, minimum, stride_of, symbols_of
from sdfg.ir.nodes import Axis, Body, Map, Tasklet


def in_windows(context: Context, nest: Map, facts: Facts, threads: bool) -> Body | None:
    """None unless the map is such a sum along its last two axes."""
    loops = [at for at, statement in enumerate(nest.body) if statement.children]
    if len(loops) != 1 or len(nest.axes) < 2 or not (nest.reads & nest.writes) <= nest.private:
        return None
    *outer, rows, lane = nest.axes
    before, window, after = nest.body[: loops[0]], nest.body[loops[0]], nest.body[loops[0] + 1 :]
    if not isinstance(window, Map) or not _is_window(window := arrange(window, facts), nest, rows):
        return None
    if nest.has_effects or any(context.declarations[name].view.shape for name in nest.private):
        return None
    if any(lane_stride(memlet, lane.name, nest.private) not in (0, 1, 2) for memlet in memlets(nest.body)):
        return None
    native = native_lanes(nest.body, context.cpu)
    width = next((width for width in (native, native // 2) if facts.nonnegative(lane.extent - width)), 0)
    if width < 2 or not (height := _height(rows, window, facts)):
        return None

    nesting, fresh = Nesting(facts, context.declarations.names), context.declarations.names.fresh
    down, across = Axis(fresh("down"), ceildiv(rows.extent, height)), Axis(fresh("across"), ceildiv(lane.extent, width))
    if threads:
        share(nesting, (*outer, down), work(nest.body, facts.within(nest)) * height * lane.extent)
    else:
        nesting.loop(*outer, down)
    top = _start(nesting, down, height, rows.extent)
    nesting.loop(across)
    left = _start(nesting, across, width, lane.extent)

    rolled, unrolled = _split(window, rows)
    one = replace(nest, body=(*before, Map(rolled, unroll(unrolled)), *after))
    places = [{rows.name: top + row, lane.name: left + lane.at} for row in range(height)]
    tile = side_by_side(one, places, context.declarations)
    return nesting.close((Lanes(lane.name, 0, width, 1, tile.body, locals=tile.locals, widths=(width,)),))


def _is_window(window: Map, nest: Map, rows: Axis) -> bool:
    taps = volume(window.axes)
    match window.body:
        case (Tasklet(Memlet(combine="add") as total, Apply(_, "mul", factors)),) if total.container in nest.locals:
            shared = any(each.memlets and rows.name not in each.symbols for each in factors)
            return shared and len(window.axes) > 1 and isinstance(taps, int) and 0 < taps <= tuning.WINDOW_TAPS
    return False


def _height(rows: Axis, window: Map, facts: Facts) -> int | None:
    """That which repeats the fewest rows. Small windows need few sums side by side, since the next tile overlaps."""
    extent, is_small = rows.extent, likely(tuning.UNROLLED_STATEMENTS, volume(window.axes), facts)
    heights = [height for height in tuning.WINDOW_ROWS[-1 if is_small else 0 :] if facts.nonnegative(extent - height)]
    if isinstance(extent, int):
        heights.sort(key=lambda height: math.ceil(extent / height) * (height + 1))
    return next(iter(heights), None)


def _start(nesting: Nesting, tile: Axis, size: int, extent: Index) -> Index:
    if extent % size == 0:
        return tile.at * size
    return nesting.size("start", minimum(tile.at * size, extent - size), extent - size, 0)


def _split(window: Map, rows: Axis) -> tuple[tuple[Axis, ...], Map]:
    """The axes that stay a loop, and a map over the others: all of a small window, or the one along the rows."""
    taps = volume(window.axes)
    if isinstance(taps, int) and taps <= tuning.UNROLLED_STATEMENTS:
        return (), window
    moving = [memlet.linear for memlet in window.body[0].loads if rows.name in symbols_of(memlet.linear)]
    along = [axis for axis in window.axes if any(stride_of(at, axis.name) == stride_of(at, rows.name) for at in moving)]
    return tuple(axis for axis in window.axes if axis not in along[:1]), replace(window, axes=tuple(along[:1]))
