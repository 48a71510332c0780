"""Runs a map as its `Schedule` says, so far as that is provably safe, and chooses nothing for it.

map i, j [tile j by 64; threads i; lanes j]      =>      for tile: threads i: lanes j in tile
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.lanes import in_lanes
from sdfg.codegen.llvm.schedule.sharing import lane_tile
from sdfg.codegen.llvm.schedule.threads import share
from sdfg.codegen.loops import scope
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.reductions import in_chunks
from sdfg.codegen.restructure import part, reduced_scalars, tiles
from sdfg.ir.cost import work
from sdfg.ir.facts import Facts
from sdfg.ir.index import ceildiv, maximum
from sdfg.ir.nodes import Axis, Body, Map, Schedule
from sdfg.ir.steering import proved
from sdfg.passes.parallelize import in_order

if TYPE_CHECKING:
    from sdfg.codegen.llvm.schedule.nests import Scheduler


def steer(scheduler: Scheduler, nest: Map, facts: Facts, threads: bool) -> Body:
    """`threads` says whether they are free, which they are not inside a loop that they share."""
    schedule, _ = proved(nest, facts, scheduler.declarations.containers)
    if not threads:
        schedule = replace(schedule, threads=None)
    nest = replace(nest, schedule=None)
    if schedule.threads is not None and reduced_scalars(nest, scheduler.declarations):
        return _in_chunks(scheduler, nest, schedule, facts)
    sizes = dict(schedule.tiles)
    if schedule.threads is not None and schedule.threads == schedule.lanes:
        sizes.setdefault(schedule.threads, lane_tile(scheduler, nest, _axis(nest, schedule.threads), facts))
    nesting = Nesting(facts, scheduler.declarations.names)

    def open_loop(axis: Axis, shared: bool, inside: Map) -> None:
        if shared:
            share(nesting, (axis,), work((inside,), nesting.facts.within((axis,))))
        else:
            nesting.loop(axis)

    for axis in [axis for axis in nest.axes if axis.name in sizes]:
        outer, start, length = tiles(nesting.names.fresh("tile"), axis.extent, sizes[axis.name])
        open_loop(outer, axis.name == schedule.threads, part(nest, axis, 0, sizes[axis.name]))
        nest = part(nest, axis, start, nesting.size("length", length, sizes[axis.name]) if start else length)
    while nest.axes and nest.axes[0].name != schedule.lanes:
        axis, nest = nest.axes[0], replace(nest, axes=nest.axes[1:])
        open_loop(axis, axis.name == schedule.threads and axis.name not in sizes, nest)

    if nest.axes:
        lane, *rest = nest.axes
        row = Map((lane,), in_order(replace(nest, axes=tuple(rest))), source=nest.source) if rest else nest
        return nesting.close((in_lanes(scheduler, row, nesting.facts),))
    free = threads and schedule.threads is None
    bodies = (scheduler.statement(inner, nesting.facts, free and inner.steered) for inner in nest.body)
    return nesting.close(scope(sum(bodies, ()), nest.locals))


def _in_chunks(scheduler: Scheduler, nest: Map, schedule: Schedule, facts: Facts) -> Body:
    """Each thread reduces whole chunks of the axis into scalars of its own. Chunks depend on sizes alone."""
    axis = _axis(nest, schedule.threads)
    size = maximum(ceildiv(axis.extent, tuning.CHUNKS), 1)
    first, second, parts = in_chunks(nest, axis, size, scheduler.declarations)
    nesting = Nesting(facts, scheduler.declarations.names)
    share(nesting, first.axes, work(first.body, facts.within(first)))
    chunk = (replace(inner, schedule=schedule) if isinstance(inner, Map) else inner for inner in first.body)
    reduce_chunks = nesting.close(scope(scheduler.body(tuple(chunk), nesting.facts), first.locals))
    return scope(reduce_chunks + scheduler.body((second,), facts), parts)


def _axis(nest: Map, name: str | None) -> Axis:
    return next(axis for axis in nest.axes if axis.name == name)
