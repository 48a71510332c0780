"""Loops that one thread runs by itself."""

from collections.abc import Collection

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, exceeds
from sdfg.codegen.opencl.schedule.spread import Spread, vector_width
from sdfg.codegen.reductions import in_blocks, is_float_sum
from sdfg.codegen.restructure import arrange
from sdfg.codegen.scans import as_scan
from sdfg.ir.contraction import volume
from sdfg.ir.facts import Facts
from sdfg.ir.nodes import Body, Map, Statement


def is_leaf(statement: Statement) -> bool:
    return not statement.has_loops


def serial(context: Context, body: Body, facts: Facts, own: Collection[str]) -> Body:
    """`own` are the containers that are private to the thread."""
    return tuple(new for old in body for new in _statement(context, old, facts, own))


def _statement(context: Context, statement: Statement, facts: Facts, own: Collection[str]) -> Body:
    declarations = context.declarations
    nest = as_scan(statement, declarations, facts)
    if type(statement) is Map:
        nest = statement = arrange(statement, facts, own)
        if nest.axes and is_float_sum(nest, declarations) and exceeds(volume(nest.axes), 2 * tuning.SUM_BLOCK, facts):
            blocked = in_blocks(nest, tuning.SUM_BLOCK, declarations, facts)
            if blocked is not None:
                return _statement(context, blocked, facts, own)
    if nest is None or not nest.axes or not is_leaf(nest):
        return (facts.descend(statement, lambda inner, within: serial(context, inner, within, own)),)
    outer, last = nest.axes[:-1], nest.axes[-1]
    if not isinstance(last.extent, int) and not context.detailed:
        return (statement,)
    row, within = Map((last,), nest.body, locals=nest.locals), facts.within(outer)
    width = vector_width(context, row, within, own)
    spread = Spread(context, row.indices, within, 0, 1, width, max(2 * tuning.STEPS // width, 2))
    staged = spread.stage(spread.enter(row), own)
    return (
        Map(outer, spread.batches(scope(spread.fetch(staged) + spread.compute(staged, row.locals), staged.copies))),
    )
