"""Runs the rows of a two-dimensional recurrence side by side, each a little behind the one above.

    for i: for j: a[i, j] = f(a[i - 1, j], a[i, j - 1])      =>      for wave: map strip of rows: for t in a tile:
                                                                         for r in the strip: j = t - r; ...

A row alone waits for each element before it can start the next. The rows of a strip do not wait for one another within
a step, and threads share the tiles of a wave. The lag is chosen so that every dependence leads to a later step. A
strip runs two tiles behind the one above: one for the lag across its rows, and one to be in a later wave.
"""

from dataclasses import replace

from sdfg.codegen.llvm.reorder.distribution import suits_lanes
from sdfg.codegen.llvm.reorder.outside import OutsideMaps
from sdfg.codegen.loops import scope
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.restructure import unroll
from sdfg.ir.access import exits
from sdfg.ir.cost import arithmetic_of, likely
from sdfg.ir.dependence import carried, in_scalars, may_meet, placements, primed, shared_accesses
from sdfg.ir.expr import index_value
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import ceildiv, maximum, minimum, symbol, symbols_of
from sdfg.ir.nodes import Axis, For, IfElse, Map, Statement
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import kind

LAGS = (1, 2, 3)  # elements by which a row may follow the one above
LEAST_SIDE = 32
LIGHT = 32  # arithmetic in a row
SHARED_TILES = 12  # in a row; fewer give the threads too little to share
STRIP_ROWS = 8
TILE_STEPS = 128  # at least the rows of a strip times the lag


def skew_recurrences(graph: Graph, facts: Facts) -> Graph:
    return _Skewer(graph).run(facts)


class _Skewer(OutsideMaps):
    def loop(self, loop: Statement, facts: Facts) -> Statement | None:
        match loop:
            case For(name, 0, rows, 1, (For(_, 0, columns, 1, body) as row,), locals=()) if not row.has_loops:
                is_rectangle = name not in symbols_of(columns) and not any(map(exits, body))
                is_large = is_rectangle and all(facts.nonnegative(extent - LEAST_SIDE) for extent in (rows, columns))
                pays = is_large and (self.waits(row) or likely(columns, SHARED_TILES * TILE_STEPS, facts))
                pays = pays and not suits_lanes(row, self.declarations, facts.within(loop))
                lags = (lag for lag in LAGS if pays and self.allows(loop, row, lag, facts))
                return next((self.skewed(loop, row, lag, facts) for lag in lags), None)
        return None

    def waits(self, row: For) -> bool:
        """Does it spend its time waiting for the element before? Integers arrive at once."""
        dtypes = (self.declarations[name].dtype for name in row.writes - row.private)
        return arithmetic_of(row.body) <= LIGHT and any(kind(dtype) == "f" for dtype in dtypes)

    def allows(self, rows: For, row: For, lag: int, facts: Facts) -> bool:
        """Does nothing depend on an element of a row above that would run in the same step or later?"""
        containers = self.declarations.containers
        reduced = carried(rows, facts, containers)[rows.name].reduced
        down = primed(rows.name) - symbol(rows.name)
        too_early = (down - 1, symbol(row.name) - primed(row.name) - lag * down)
        return in_scalars(rows, reduced, containers) and all(
            any(
                not any(may_meet(a, b, facts, too_early) for a in placed for b in placed if a.use.writes | b.use.writes)
                for placed in placements(containers[name], uses, facts)
            )
            for name, uses in shared_accesses(rows, facts).items()
            if name not in reduced
        )

    def skewed(self, rows: For, row: For, lag: int, facts: Facts) -> Statement:
        nesting, fresh = Nesting(facts, self.declarations.names), self.declarations.names.fresh
        strips, steps = ceildiv(rows.stop, STRIP_ROWS), row.stop + lag * (STRIP_ROWS - 1)
        tiles = ceildiv(steps, TILE_STEPS)
        wave = nesting.in_order("wave", 0, tiles + 2 * (strips - 1))
        first = nesting.size("first", maximum(ceildiv(wave - tiles + 1, 2), 0), strips, 0)
        count = nesting.size("count", minimum(wave // 2 + 1, strips) - first, ceildiv(tiles, 2), 0)
        strip = Axis(fresh("strip"), count)
        nesting.loop(strip)
        top, start = (first + strip.at) * STRIP_ROWS, (wave - 2 * (first + strip.at)) * TILE_STEPS
        height = nesting.size("height", minimum(rows.stop - top, STRIP_ROWS), STRIP_ROWS)
        start = nesting.size("start", start, steps, 0)
        step = start + nesting.in_order(
            "step", 0, nesting.size("length", minimum(steps - start, TILE_STEPS), TILE_STEPS)
        )
        low = nesting.size("low", maximum(ceildiv(step - row.stop + 1, lag), 0), STRIP_ROWS, 0)
        high = nesting.size("high", minimum(step // lag + 1, height), STRIP_ROWS, 0)
        down = symbol(rows.name)
        body = Substitute({rows.name: top + down, row.name: step - lag * down}).body(row.body)
        across: Statement = For(rows.name, low, high, 1, body, locals=row.locals, source=row.source)
        if _is_light(row):
            whole = scope(unroll(Map((Axis(rows.name, STRIP_ROWS),), body)), row.locals)
            across = IfElse(index_value(high - low) >= STRIP_ROWS, whole, (across,))
        (waves,) = nesting.close((across,))
        return replace(waves, source=rows.source)


def _is_light(row: For) -> bool:
    return not any(statement.children for statement in row.body) and arithmetic_of(row.body) <= LIGHT
