"""Maps whose iterations each run on one thread."""

from dataclasses import replace

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.loops import Kernel
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, count_of, exceeds, power_of_two
from sdfg.codegen.opencl.schedule.launches import side_by_side
from sdfg.codegen.opencl.schedule.serial import is_leaf, serial
from sdfg.codegen.opencl.schedule.spread import Spread, vector_width
from sdfg.codegen.opencl.schedule.storage import Storage
from sdfg.codegen.restructure import memlets, part, tile
from sdfg.ir.expr import Memlet, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, stride_of
from sdfg.ir.nodes import Body, Map, Tasklet, walk
from sdfg.ir.rewrite import MapMemlets


def flat_kernel(context: Context, nest: Map, facts: Facts, sizes: dict[str, Index]) -> Body:
    """One long axis gets vectors whatever its length, and its last elements get a group of their own."""
    if len(nest.axes) == 1 and is_leaf(nest) and not sizes and exceeds(nest.indices[0], context.machine, facts):
        (axis,), whole = nest.axes, nest.indices[0] // tuning.WIDEST * tuning.WIDEST
        parts = part(nest, axis, 0, whole), part(nest, axis, whole, axis.extent % tuning.WIDEST)
        if vector_width(context, parts[0], facts, nest.private) > vector_width(context, nest, facts, nest.private):
            (most,), (rest,) = (_kernel(context, each, facts, sizes) for each in parts)
            assert isinstance(most, Kernel) and isinstance(rest, Kernel)
            return (replace(side_by_side(context, most, rest, facts), description=most.description),)
    return _kernel(context, nest, facts, sizes)


def _kernel(context: Context, nest: Map, facts: Facts, sizes: dict[str, Index]) -> Body:
    count, threads, width, steps = count_of(nest.axes, facts), context.group, 1, 1
    if is_leaf(nest) and not sizes and exceeds(count, context.machine // 8, facts):
        width = vector_width(context, nest, facts, nest.private)
        steps = max(tuning.STEPS // width, 1) if exceeds(count, 4 * context.machine, facts) else 1
    elif context.detailed and not exceeds(count, context.gpu.units * threads, facts):
        threads = min(threads, 64)  # so that more units get a group
    if isinstance(count, int):
        threads = min(threads, power_of_two(count))
    group, thread = context.axis("group", 0), context.axis("thread", threads)
    spread = Spread(context, nest.indices, facts, thread.at, threads, width, steps, batch=group)
    within = facts.within((*spread.axes, spread.element))
    staged = spread.stage(serial(context, spread.enter(nest), within, nest.private), nest.private)
    body = scope(spread.fetch(staged) + spread.compute(staged, nest.locals), staged.copies)
    what = "a thread to each element" if width == 1 else f"a thread to each vector of {width}"
    return Storage(context, sizes, facts, spread.batch, thread).launch(body, what, busy=count)


def _early_loads(nest: Map) -> list[Memlet]:
    """The reads whose places and values the map's body has no say in."""
    inner = {name for statement in walk(nest.body) for name in statement.bound}
    loads = (m for m in dict.fromkeys(memlets(nest.body)) if m.container not in nest.writes and not m.indirections)
    return [memlet for memlet in loads if inner.isdisjoint(memlet.symbols)]


def through_tiles(context: Context, nest: Map, facts: Facts) -> Map | None:
    """A map that reads against the grain of its last axis, as one that copies tiles and reads those.

    map i, j: y[i, j] = x[j, i]      =>      map tiles, with t: map j, i: t[j, i] = x[j, i]
                                                                map i, j: y[i, j] = t[j, i]
    """
    *others, last = nest.axes
    strided = [memlet for memlet in _early_loads(nest) if stride_of(memlet.linear, last.name) not in (-1, 0, 1)]
    across = next((axis for axis in others for m in strided if stride_of(m.linear, axis.name) == 1), None)
    if across is None or not is_leaf(nest) or not context.detailed:
        return None
    if not all(exceeds(axis.extent, tuning.SHORT - 1, facts) for axis in (across, last)):
        return None
    crossing = {memlet for memlet in strided if stride_of(memlet.linear, across.name) == 1}
    side = tuning.TRANSPOSED_TILE // (1 if sum(memlet.dtype.itemsize for memlet in crossing) <= 4 else 2)
    rows, inner = tile(replace(nest, axes=(across, last)), across, side, context.declarations)
    columns, inner = tile(inner, last, side, context.declarations)

    def crosses(memlet: Memlet) -> bool:
        steps = [stride_of(memlet.linear, axis.name) for axis in (across, last)]
        return steps[0] == 1 and steps[1] not in (-1, 0, 1)

    # The odd length of a tile's rows spreads each column over all banks.
    sources = [memlet for memlet in _early_loads(inner) if crosses(memlet)]
    at = last.at * (side + 1) + across.at
    copies = {m: context.array(m.container, m.dtype, side * (side + 1)).at(at) for m in sources}
    load = Map(inner.axes[::-1], tuple(Tasklet(copy, read(memlet)) for memlet, copy in copies.items()))
    use = MapMemlets({m.container for m in copies}, lambda memlet: copies.get(memlet, memlet)).statement(inner)
    outer = (*(axis for axis in others if axis != across), rows, columns)
    return Map(outer, (load, use), locals=tuple(copy.container for copy in copies.values()), source=nest.source)
