"""Work-item kernels, whose groups and threads their author has chosen."""

import math
from dataclasses import replace

from sdfg.codegen.guards import interior
from sdfg.codegen.local_memory import check_limits, count, shared_arrays, to_clear
from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.loops import Kernel, below, bound, unrolled
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, count_of, exceeds
from sdfg.codegen.opencl.schedule.storage import Storage, local_sizes
from sdfg.codegen.phases import Phases
from sdfg.codegen.reductions import accurate_sums
from sdfg.codegen.restructure import unflatten
from sdfg.errors import UnsupportedError
from sdfg.ir.expr import Memlet, constant
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv
from sdfg.ir.nodes import Axis, Body, For, IfElse, Map, Tasklet
from sdfg.ir.rewrite import Substitute, splice
from sdfg.ir.threads import Barrier, Grid
from sdfg.ir.types import View


def grid_kernel(context: Context, grid: Grid, facts: Facts, optimize: bool) -> Body:
    gpu, declarations = context.gpu, context.declarations
    check_limits(grid, declarations, f"the device {gpu.name!r}", gpu.threads, gpu.local_bytes)
    shared, clear = shared_arrays(grid, declarations), list(to_clear(grid, declarations, facts))
    total, items = count_of(grid.axes, facts), _items(context, grid, facts) if optimize else 1
    grid = facts.descend(grid, lambda body, within: accurate_sums(body, declarations, within))
    grid = _coarsened(context, grid, items, facts) if items > 1 else grid
    own = Map((), grid.body, locals=tuple(name for name in grid.locals if name not in grid.shared))
    sizes = local_sizes(context, replace(own, axes=grid.axes + grid.threads), facts)
    if sizes is None:
        raise UnsupportedError(f"{grid.source}: on OpenCL, the size of a kernel's array cannot come from data")

    thread = context.axis("thread", count(axis.extent for axis in grid.threads) if grid.threads else context.group)
    group = context.axis("group", total if grid.threads else ceildiv(total, context.group))
    zeros: Body = ()
    for array, when in clear:
        size = count(array.view.shape)
        at = context.axis("at", size)
        store = Tasklet(Memlet(array.name, array.dtype, View.dense((size,)), (at.at,)), constant(0, array.dtype))
        zeros += (IfElse(when, (For(at.name, thread.at, size, count((thread.extent,)), (store,)),)),)
    body = (*zeros, *[Barrier()] * bool(zeros), own)
    if grid.threads:
        body = _binding(grid.axes, group.at, _binding(grid.threads, thread.at, body))
    else:
        position = group.at * thread.extent + thread.at
        body = (IfElse(below(position, total), _binding(grid.axes, position, body)),)

    what = "a thread to each work-item" if items == 1 else f"a thread to each {items} work-items"
    launch = Storage(context, sizes, facts, group, thread).launch(body, what, (array.name for array in shared))
    return splice(launch, lambda s: (replace(s, volatile=grid.volatile) if isinstance(s, Kernel) else s,))


def _binding(axes: tuple[Axis, ...], position: Index, body: Body) -> Body:
    values = unflatten(position, axes)
    for axis in axes:
        body = bound(axis, values[axis.name], body)
    return body


def _items(context: Context, grid: Grid, facts: Facts) -> int:
    """How many work-items share a thread. With one load each, a full GPU has too few under way to keep memory busy."""
    threads = count(axis.extent for axis in grid.threads)
    is_light = not grid.has_loops and not grid.volatile and threads >= tuning.GROUP
    if (
        context.gpu.is_cpu
        or not is_light
        or not exceeds(count_of(grid.axes, facts) * threads, tuning.STEPS * context.machine, facts)
    ):
        return 1
    return math.gcd(next(count((extent,)) for _, extent in grid.threads if extent != 1), tuning.STEPS)


def _coarsened(context: Context, grid: Grid, items: int, facts: Facts) -> Grid:
    """A thread's work-items lie as far apart as they can, so that neighbouring threads stay neighbours in memory."""
    axis, item = next(axis for axis in grid.threads if axis.extent != 1), context.axis("item", items)
    part = Axis(axis.name, axis.extent // items)
    threads = tuple(part if other == axis else other for other in grid.threads)
    body = Substitute({axis.name: item.at * part.extent + part.at}).body(grid.body)
    within = facts.within(grid.axes + threads)

    def written_out(phase: Map) -> Body:
        return unrolled(item, scope(phase.body, phase.locals))

    def finish(phase: Map) -> Body:
        """Without branches between them, a thread's loads are all under way at once."""
        found = interior(phase, within) if phase.symbols <= within.ranges.keys() | sizes else None
        return (IfElse(found[0], written_out(found[1]), written_out(phase)),) if found else written_out(phase)

    sizes = grid.symbols
    phases = Phases(replace(grid, threads=(item, *threads), body=body), (item,), context.declarations)
    return replace(grid, threads=threads, body=phases.body(finish), locals=grid.shared)
