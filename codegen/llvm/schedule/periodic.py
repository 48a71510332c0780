"""Makes one long row of many short ones, by repeating in a buffer what is broadcast along them.

map i, j in 3: y[3*i + j] = x[3*i + j] + b[j]      =>      map i in 64, j in 3: t[3*i + j] = b[j]
                                                           for each 64 rows: map k in 192: y[k] = x[k] + t[k]
"""

from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.choice import native_lanes
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.llvm.schedule.staging import buffer_over
from sdfg.codegen.loops import scope
from sdfg.codegen.restructure import memlets, tile
from sdfg.ir.collapse import at_position, collapse
from sdfg.ir.contraction import volume
from sdfg.ir.cost import SHORT, estimate, likely
from sdfg.ir.expr import read
from sdfg.ir.facts import Facts
from sdfg.ir.index import symbols_of
from sdfg.ir.nodes import Axis, Body, Map, Tasklet
from sdfg.ir.rewrite import MapMemlets


def in_long_rows(context: Context, nest: Map, facts: Facts) -> Body | None:
    rows, *columns = nest.axes
    if not columns or any(not isinstance(statement, Tasklet) for statement in nest.body):
        return None
    if any(memlet.indirections for memlet in memlets(nest.body)):
        return None
    repeated = {
        (memlet.container, memlet.linear): memlet
        for memlet in memlets(nest.body)
        if memlet.container not in nest.writes
        and rows.name not in symbols_of(memlet.linear)
        and not symbols_of(memlet.linear).isdisjoint(nest.bound)
    }
    if not repeated or not _wastes_lanes(context, nest, facts) or not facts.nonnegative(rows.extent - tuning.MANY_ROWS):
        return None

    count = tuning.JOINED_ROWS * max(SHORT // estimate(volume(tuple(columns)), facts), 1)
    if not facts.nonnegative(rows.extent - count - 1):  # as in the map that fills the buffer
        return None
    period = (Axis(rows.name, count), *columns)
    moves = {place: buffer_over(context, period, memlet) for place, memlet in repeated.items()}
    tiles, inner = tile(nest, rows, count, context.declarations)
    moved = MapMemlets((name for name, _ in moves), lambda memlet: moves.get((memlet.container, memlet.linear), memlet))
    joined = collapse(replace(inner, body=moved.body(inner.body)), facts.within((tiles,)))
    if len(joined.axes) > 1:
        return None
    fill = Map(
        period,
        tuple(Tasklet(moves[place], read(at_position(repeated[place], place[1]))) for place in moves),
        source=nest.source,
    )
    return scope((fill, Map((tiles,), (joined,), source=nest.source)), tuple(new.container for new in moves.values()))


def _wastes_lanes(context: Context, nest: Map, facts: Facts) -> bool:
    length, last = volume(nest.axes[1:]), nest.axes[-1].extent
    if isinstance(length, int) and isinstance(last, int):
        return 0 < length <= tuning.SHORT_ROW and last % native_lanes(nest.body, context.cpu) != 0
    return likely(SHORT, length, facts) and all(facts.nonnegative(axis.extent) for axis in nest.axes)
