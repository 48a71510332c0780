"""Long loops down columns run outside a strip of columns, whose state waits in the cache, so that rows are read whole.

map j: s = 0; map i: s += x[i, j]      =>      for each strip: lanes j: s[j] = 0
                                                               for each 8 rows: lanes j: map i: s[j] += x[i, j]
"""

from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.choice import native_lanes
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.llvm.schedule.lanes import in_lanes
from sdfg.codegen.loops import scope
from sdfg.codegen.reductions import in_blocks, in_terms, pairwise
from sdfg.codegen.restructure import Distribution, arrange, can_distribute, one_of, reduced_scalars, tile
from sdfg.ir.access import accesses
from sdfg.ir.cost import SHORT, estimate, footprint, likely, trips
from sdfg.ir.facts import Facts
from sdfg.ir.index import product, stride_of
from sdfg.ir.nodes import Axis, Body, For, Map, Statement


def walks_columns(context: Context, nest: Map, lane: Axis, facts: Facts) -> bool:
    """Would each vector of lanes run a long way through memory, skipping what the next one needs?"""
    if not can_distribute(nest, context.declarations) or not _reads_columns(context, nest, lane, facts):
        return False
    return not likely(tuning.NARROW_ROW_VECTORS * native_lanes(nest.body, context.cpu), lane.extent, facts)


def columns_first(context: Context, nest: Map, lane: Axis, facts: Facts) -> Body | None:
    """Where the columns' results are reduced in turn, that comes afterwards. Its chunks would cut up the rows."""
    if not reduced_scalars(nest, context.declarations) or not _reads_columns(context, nest, lane, facts):
        return None
    first, second, parts = in_terms(nest, context.declarations)
    return scope((first, second), parts)


def _reads_columns(context: Context, nest: Map, lane: Axis, facts: Facts) -> bool:
    if not context.has_even_loops(nest, lane.name):
        return False
    within = facts.within(nest)
    uses = list(accesses(nest.body, within, nest.touches - nest.private))
    if any(
        use.writes and stride_of(use.memlet.linear, lane.name) not in (-1, 1)
        for use in uses
        if likely(footprint(use, within), SHORT + 1, use.facts)
    ):
        return False  # a sweep along rows, of which a strip would keep too many lines in the cache
    along = (use for use in uses if stride_of(use.memlet.linear, lane.name) in (-1, 1))
    return any(likely(footprint(use, within), SHORT + 1, use.facts) for use in along)


def strip_width(context: Context, nest: Map, facts: Facts) -> int:
    """Narrower where each column has arrays of its own, so that those of a strip stay in the cache."""
    cpu, own = context.cpu, (context.declarations[name] for name in nest.locals)
    column = sum(estimate(product(each.view.shape), facts) * each.dtype.itemsize for each in own)
    native = native_lanes(nest.body, cpu)
    width, least = (size // cpu.vector_bytes * native for size in (tuning.STRIP_BYTES, tuning.LEAST_STRIP_BYTES))
    while width > least and width * column > cpu.l2 * tuning.STRIP_SHARE:
        width //= 2
    return width


def in_strips(context: Context, row: Map, facts: Facts) -> Body:
    """The loops for a map with one axis."""
    (lane,), width = row.axes, strip_width(context, row, facts)
    longest = facts.highest(lane.extent)
    is_one_strip = isinstance(longest, int) and longest <= width  # as the tiles of threads are
    strips, strip = tile(row, lane, lane.extent if is_one_strip else width, context.declarations)
    within = facts.within((strips,))
    long: list[Statement] = []
    strip = replace(strip, body=_in_levels(context, strip.body, within.within(strip), long))
    capacity = min(width, lane.extent) if isinstance(lane.extent, int) else width
    spread = Distribution(strip, context.declarations, (capacity,), interleave=True, enter=one_of(long))
    return (Map((strips,), _with_lanes(context, spread.body(), strip.axes, within)),)


def _in_levels(context: Context, body: Body, facts: Facts, long: list[Statement]) -> Body:
    """Reductions take a few rows at a time. The loops that are still long are added to `long`."""
    declarations, result = context.declarations, []
    for statement in body:
        if type(statement) is Map and reduced_scalars(statement, declarations):
            if not statement.has_loops:
                statement = in_blocks(arrange(statement, facts), tuning.STRIP_ROWS, declarations, facts) or statement
            statement = pairwise(statement, declarations, facts)
        if isinstance(statement, Map | For):
            statement = facts.descend(statement, lambda inner, within: _in_levels(context, inner, within, long))
            if likely(trips(statement), SHORT + 1, facts) or statement.has_loops:
                long.append(statement)
        result.append(statement)
    return tuple(result)


def _with_lanes(context: Context, body: Body, axes: tuple[Axis, ...], facts: Facts) -> Body:
    """Give lanes to the maps over these axes."""
    return tuple(
        in_lanes(context, statement, facts)
        if isinstance(statement, Map) and statement.axes == axes
        else facts.descend(statement, lambda inner, within: _with_lanes(context, inner, axes, within))
        for statement in body
    )
