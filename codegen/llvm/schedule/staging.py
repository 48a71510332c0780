"""Fetches once what is strided across the lanes, and what inner loops would otherwise gather again and again.

lanes i: map c: map k: ... p[i, k] ...      =>      lanes i: map k: t[k] = p[i, k]
                                                             map c: map k: ... t[k] ...
"""

from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.choice import lane_stride
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.ir.access import Access, accesses, varying
from sdfg.ir.contraction import volume
from sdfg.ir.cost import likely
from sdfg.ir.expr import Memlet, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import symbols_of
from sdfg.ir.nodes import Axis, Map, Tasklet
from sdfg.ir.rewrite import MapMemlets
from sdfg.ir.types import Array


def stage_gathers(context: Context, row: Map, facts: Facts) -> Map:
    (lane,) = row.bound
    if not context.has_even_loops(row, lane):
        return row
    within = facts.within(row)
    uses: dict[Memlet, list[Access]] = {}
    for use in accesses(row.body, within, row.reads - row.writes):
        if not use.memlet.indirections and lane_stride(use.memlet, lane, row.private) not in (-1, 0, 1):
            uses.setdefault(use.memlet, []).append(use)

    copies, moves = [], {}
    for memlet, places in uses.items():
        axes = next((found for use in places if (found := _repeated_part(use, within)) is not None), None)
        # The same memlet may stand under other loops of the same names, where the copy is not what it reads.
        if axes is not None and all(use.facts.below(axis.at, axis.extent) for use in places for axis in axes):
            copy = context.declarations.add("staged", Array(memlet.dtype, [axis.extent for axis in axes]))
            moves[memlet] = copy.at(*(axis.at for axis in axes))
            copies.append(Map(axes, (Tasklet(moves[memlet], read(memlet)),)))
    body = MapMemlets((memlet.container for memlet in moves), lambda memlet: moves.get(memlet, memlet)).body(row.body)
    return replace(row, body=(*copies, *body), locals=(*row.locals, *(new.container for new in moves.values())))


def _repeated_part(use: Access, outside: Facts) -> tuple[Axis, ...] | None:
    """The axes of what a read covers, if that is little, is read more than once, and is sure to be read."""
    ranges = {name: use.facts.ranges[name] for name in varying(use, outside)}
    loops = [Axis(name, high + 1) for name, (low, high) in ranges.items() if low == 0 and high is not None]
    axes = tuple(axis for axis in loops if axis.name in symbols_of(use.memlet.linear))
    if not use.certain or not len(axes) < len(loops) == len(ranges):
        return None
    extents = [axis.extent for axis in loops]
    filled = symbols_of(*extents).isdisjoint(ranges) and all(outside.nonnegative(extent - 1) for extent in extents)
    return axes if filled and likely(tuning.PRIVATE_ELEMENTS, volume(axes), outside) else None
