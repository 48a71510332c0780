"""Gives an axis to the vector lanes: how many run at once, and what becomes of the loops inside them."""

from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.alignment import with_alignment
from sdfg.codegen.llvm.schedule.choice import lane_stride, native_lanes, per_lane
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.llvm.schedule.jam import jam_in_lanes
from sdfg.codegen.llvm.schedule.staging import in_runs, stage_gathers
from sdfg.codegen.loops import Lanes, scope
from sdfg.codegen.reductions import pairwise
from sdfg.codegen.restructure import arrange, memlets, reduced_scalars, unroll
from sdfg.ir.contraction import volume
from sdfg.ir.cost import SHORT, arithmetic_of, likely, trips
from sdfg.ir.dependence import carried
from sdfg.ir.facts import Facts
from sdfg.ir.index import symbols_of
from sdfg.ir.nodes import Axis, Body, For, Map, Statement, Tasklet, While, walk
from sdfg.ir.types import BOOL


def in_lanes(context: Context, row: Map, facts: Facts, widest: int | None = None) -> Lanes:
    """The loop for a map with one axis."""
    ((name, extent),) = row.axes
    row = stage_gathers(context, row, facts)
    body = _inner_loops(context, row, row.body, facts.within(row))
    stages = widths(context, row, facts, widest)
    overlaps = _may_overlap(row, stages[-1], facts)
    loop = Lanes(name, 0, extent, 1, body, locals=row.locals, widths=stages, overlaps=overlaps, source=row.source)
    is_straight = stages[0] > 1 and not any(each.children for each in row.body)
    return with_alignment(context, loop, facts) if is_straight else loop


def as_scan(context: Context, loop: For, facts: Facts) -> Lanes | None:
    """A sequential loop that carries nothing but running scalars, each combined once before it is read."""
    declarations = context.declarations
    running = {memlet.container for memlet in reduced_scalars(loop, declarations)}
    if loop.step != 1 or not running or any(not isinstance(statement, Tasklet) for statement in loop.body):
        return None
    if any(loop.name in declarations[name].view.symbols for name in loop.locals):
        return None
    for name in running:
        first, *later = (statement for statement in loop.body if name in statement.touches)
        if any(memlet.container == name for memlet in first.loads) or any(name in other.writes for other in later):
            return None
    (found,) = carried(loop, facts, declarations.containers).values()
    if not (found.ordered | found.reduced) <= running or not likely(trips(loop), SHORT + 1, facts):
        return None
    row = Map((Axis(loop.name, trips(loop)),), loop.body, locals=loop.locals)
    stages = widths(context, row, facts, native_lanes(loop.body, context.cpu))
    return Lanes(loop.name, loop.start, loop.stop, 1, loop.body, locals=loop.locals, widths=stages)


def widths(context: Context, row: Map, facts: Facts, widest: int | None = None) -> tuple[int, ...]:
    """See `Lanes`. Where the CPU cannot mask these elements, scalars take the tail."""
    cpu, ((lane, extent),) = context.cpu, row.axes
    own, native = per_lane(row, lane), native_lanes(row.body, cpu)
    strides = {memlet: lane_stride(memlet, lane, own) for memlet in memlets(row.body) if memlet.container not in own}
    moving = {memlet: stride for memlet, stride in strides.items() if stride != 0}

    # LLVM takes a vector of bools apart lane by lane, if it has more lanes than a register has bytes.
    has_bools = any(value.dtype == BOOL for statement in walk(row.body) for value in statement.expressions)
    most = cpu.vector_bytes if has_bools else tuning.MAX_LANES
    wide = widest or min(native * _vectors(context, row, set(moving.values()), facts), most)
    if isinstance(extent, int):
        native = min(native, 1 << (max(extent, 1) - 1).bit_length())
        wide = max(min(wide, 1 << max(extent, 1).bit_length() - 1), native)
    native = min(native, wide)
    maskable = all(0 < cpu.masked_bytes <= memlet.dtype.itemsize for memlet in moving)
    if widest and _may_overlap(row, wide, facts):
        return (wide,)
    is_whole = maskable or _may_overlap(row, native, facts)
    return tuple(dict.fromkeys((wide, native) if is_whole else (wide, min(native, tuning.NARROW_LANES), 1)))


def _may_overlap(row: Map, width: int, facts: Facts) -> bool:
    """May some iterations run twice, and is there a whole vector of them? That is cheaper than a mask."""
    (lane,) = row.axes
    is_repeatable = (row.reads & row.writes) <= row.private and not row.has_effects
    least = width if isinstance(lane.extent, int) else max(width, SHORT + 1)  # a question that is asked anyway
    return width > 1 and is_repeatable and facts.nonnegative(lane.extent - least)


def _vectors(context: Context, row: Map, strides: set[int | None], facts: Facts) -> int:
    """How many registers wide each value is. More hide latency, and make more code."""
    cost = arithmetic_of(row.body)
    vectors = next((count for limit, count in tuning.UNROLL if cost <= limit), 1)
    if strides <= {1} and is_one_chain(row):
        vectors = tuning.ACCUMULATORS
    elif row.has_loops and not strides <= {1}:
        vectors = min(vectors, 2)
    elif not strides <= {-1, 1, 2}:  # lanes that are fetched one by one make a long body by themselves
        vectors = 1
    elif 2 in strides:
        vectors = min(vectors, 2)
    while vectors > 1 and vectors * len(reduced_scalars(row, context.declarations)) > tuning.ACCUMULATORS:
        vectors //= 2
    extent = row.axes[0].extent
    if any(isinstance(each, For | While) for each in walk(row.body)):  # it waits, and a thread's tile is this short
        return vectors if isinstance(extent, int) or likely(extent, SHORT, facts) else 1
    return vectors if likely(extent, SHORT + 1, facts) else 1


def is_one_chain(nest: Map) -> bool:
    """Does each iteration run a short recurrence of one value? Then there are registers to spare, and time to fill."""
    inner = list(walk(nest.body))
    loops = [loop for loop in inner if isinstance(loop, For) and not loop.has_loops]
    is_even = all(
        isinstance(each, Tasklet | For) and symbols_of(*each.indices).isdisjoint(nest.bound) for each in inner
    )
    counts = {len(loop.writes - loop.private) for loop in loops}
    return is_even and counts == {1} and arithmetic_of(loops) <= tuning.SHORT_STEP


def _inner_loops(context: Context, row: Map, body: Body, facts: Facts) -> Body:
    """Loops that each lane runs by itself: short ones are written out, and long sums go in blocks."""

    def inside(statement: Statement) -> Statement:
        return facts.descend(statement, lambda inner, within: _inner_loops(context, row, inner, within))

    def loops(nest: Map) -> Body:
        if flat := _written_out(nest, facts):
            return flat
        nest = pairwise(nest, context.declarations, facts)
        is_even = symbols_of(*nest.indices).isdisjoint(per_lane(row, row.axes[0].name).union(row.bound))
        jammed = jam_in_lanes(nest, context.declarations, facts) if is_even else None
        return in_runs(context, nest, row, facts) or tuple(map(inside, jammed or (nest,)))

    return tuple(new for old in body for new in (loops(arrange(old, facts)) if type(old) is Map else (inside(old),)))


def _written_out(nest: Map, facts: Facts) -> Body | None:
    """A short map without loops, those inside it included."""
    count, inner = volume(nest.axes), nest.body
    if not isinstance(count, int) or count > SHORT or any(isinstance(each, For | While) for each in walk(inner)):
        return None
    parts = [_written_out(each, facts.within(nest)) if isinstance(each, Map) else (each,) for each in inner]
    if None in parts:
        return None
    body = tuple(statement for part in parts for statement in part or ())
    most = tuning.UNROLLED_STATEMENTS * (tuning.UNROLLED_NEST if nest.has_loops else 1)
    if count * max(len(body), 1) > most or count * arithmetic_of(body) > most * tuning.UNROLLED_STATEMENTS:
        return None
    return scope(unroll(replace(nest, body=body)), nest.locals)
