"""Cheaper ways to read what is strided across the lanes: copy it once if it is read again, or take it in runs.

lanes i: map c: map k: ... p[i, k] ...      =>      lanes i: map k: t[k] = p[i, k]
                                                             map c: map k: ... t[k] ...
"""

from collections.abc import Callable
from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.choice import lane_stride, per_lane
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.loops import SHUFFLE_BYTES, scope
from sdfg.codegen.restructure import memlets, part, unroll
from sdfg.ir.access import Access, accesses, always_exists, varying
from sdfg.ir.collapse import at_position
from sdfg.ir.contraction import volume
from sdfg.ir.cost import SHORT, arithmetic_of, likely
from sdfg.ir.expr import Memlet, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import stride_of, symbols_of
from sdfg.ir.nodes import Axis, Body, Break, Map, Tasklet
from sdfg.ir.rewrite import MapMemlets, splice
from sdfg.ir.types import Array


def buffer_over(context: Context, axes: tuple[Axis, ...], original: Memlet) -> Memlet:
    """The element for each iteration of these axes, in a new container."""
    copy = context.declarations.add("staged", Array(original.dtype, [axis.extent for axis in axes]))
    return copy.at(*(axis.at for axis in axes))


def stage_gathers(context: Context, row: Map, facts: Facts) -> Map:
    """Each lane copies what it reads again and again."""
    (lane,) = row.bound
    unbroken = splice(row.body, lambda statement: () if isinstance(statement, Break) else (statement,))
    if not context.has_even_loops(replace(row, body=unbroken), lane):
        return row
    within = facts.within(row)

    def is_worthwhile(axes: tuple[Axis, ...], others: tuple[Axis, ...]) -> bool:
        return likely(tuning.PRIVATE_ELEMENTS, volume(axes), within)

    copies, body = _staged(context, row.body, lane, row.private, within, is_worthwhile)
    return replace(row, body=(*copies, *body), locals=(*row.locals, *(name for c in copies for name in c.writes)))


def stage_transposes(context: Context, nest: Map, lane: Axis, facts: Facts) -> Body | None:
    """What the other axes of a map read again and again is copied before it, with the lanes' axis last."""

    def is_worthwhile(axes: tuple[Axis, ...], others: tuple[Axis, ...]) -> bool:
        return any(axis.name in nest.bound and likely(axis.extent, SHORT + 1, facts) for axis in others)

    if len(nest.axes) < 2 or (nest.has_loops and not context.has_even_loops(nest, lane.name)):
        return None
    copies, body = _staged(context, (nest,), lane.name, per_lane(nest, lane.name), facts, is_worthwhile)
    return scope((*copies, *body), tuple(name for copy in copies for name in copy.writes)) if copies else None


def _staged(
    context: Context,
    body: Body,
    lane: str,
    private: frozenset[str],
    facts: Facts,
    is_worthwhile: Callable[[tuple[Axis, ...], tuple[Axis, ...]], bool],
) -> tuple[Body, Body]:
    """The maps that make the copies, and the body that reads them.

    `is_worthwhile` is asked about the axes that a read moves along, and the others, over which it repeats.
    """
    written = frozenset[str]().union(*(statement.writes for statement in body))
    uses: dict[Memlet, list[Access]] = {}
    for use in accesses(body, facts, frozenset[str]().union(*(statement.reads for statement in body)) - written):
        # Where each lane has its own index, no copy would have their elements side by side.
        is_gather = use.memlet.indirections or not symbols_of(use.memlet.linear).isdisjoint(private)
        if not is_gather and lane_stride(use.memlet, lane, private) not in (-1, 0, 1):
            uses.setdefault(use.memlet, []).append(use)

    copies, moves = [], {}
    for memlet, places in uses.items():
        container = context.declarations[memlet.container]
        parts = ((use, sides) for use in places if (sides := _repeated_part(use, facts)))
        sure = (
            sides for use, sides in parts if use.certain or always_exists(memlet, container, facts.within(sides[0]))
        )
        found = next(sure, None)
        if found is None or not is_worthwhile(*found):
            continue
        axes = tuple(sorted(found[0], key=lambda axis: axis.name == lane))
        # The same memlet may stand under other loops of the same names, where the copy is not what it reads.
        if all(use.facts.below(axis.at, axis.extent) for use in places for axis in axes):
            moves[memlet] = buffer_over(context, axes, memlet)
            copies.append(Map(axes, (Tasklet(moves[memlet], read(at_position(memlet, memlet.linear))),)))
    moved = MapMemlets((memlet.container for memlet in moves), lambda memlet: moves.get(memlet, memlet))
    return tuple(copies), moved.body(body)


def _repeated_part(use: Access, outside: Facts) -> tuple[tuple[Axis, ...], tuple[Axis, ...]] | None:
    """The axes of what a read covers and those over which it repeats, if it does."""
    ranges = {name: use.facts.ranges[name] for name in varying(use, outside)}
    loops = [Axis(name, high + 1) for name, (low, high) in ranges.items() if low == 0 and high is not None]
    axes = tuple(axis for axis in loops if axis.name in symbols_of(use.memlet.linear))
    others = tuple(axis for axis in loops if axis not in axes and axis.extent != 1)
    if not others or len(loops) < len(ranges):
        return None
    extents = [axis.extent for axis in loops]
    filled = symbols_of(*extents).isdisjoint(ranges) and all(outside.nonnegative(extent - 1) for extent in extents)
    return (axes, others) if filled else None


def in_runs(context: Context, loop: Map, row: Map, facts: Facts) -> Body | None:
    """A loop in the lanes of `row` that takes a few neighbours at once, so that the emitter can transpose them."""
    if not loop.axes or any(not isinstance(statement, Tasklet) for statement in loop.body):
        return None
    last, (lane,) = loop.axes[-1], row.bound
    own = per_lane(row, lane)
    sizes = [
        memlet.dtype.itemsize
        for memlet in memlets(loop.body)
        if memlet.container not in own
        and not memlet.indirections
        and lane_stride(memlet, lane, own) not in (-1, 0, 1)
        and stride_of(memlet.linear, last.name) == 1
    ]
    count = min(SHUFFLE_BYTES // max(sizes), tuning.LONGEST_RUN) if sizes else 1
    if count == 1 or count * arithmetic_of(loop.body) > 2 * tuning.UNROLLED_ARITHMETIC:
        return None
    if not symbols_of(last.extent).isdisjoint((lane, *own)) or not facts.nonnegative(last.extent):
        return None
    runs = Axis(context.declarations.names.fresh("run"), last.extent // count)
    whole = unroll(part(replace(loop, axes=(last,)), last, runs.at * count, count))
    rest = part(loop, last, runs.extent * count, last.extent % count)
    return (replace(loop, axes=(*loop.axes[:-1], runs), body=whole), *([rest] if rest.axes[-1].extent else []))
