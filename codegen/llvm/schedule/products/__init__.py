"""Schedules for matrix products, convolutions and whatever else is a sum over the product of two operands.

`plan.py` decides which way round a product runs, `cutting.py` cuts it into blocks, and `loops.py` writes its loops.
`stages.py` first takes some products apart. `fused.py` has those that stand among row-wise work, and `dots.py` and
`windows.py` those that suit no register tile.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING

from sdfg.codegen.llvm.schedule.products.dots import as_dots
from sdfg.codegen.llvm.schedule.products.fused import in_row_tiles
from sdfg.codegen.llvm.schedule.products.plan import gains_from_tiles
from sdfg.codegen.llvm.schedule.products.stages import multiply
from sdfg.codegen.llvm.schedule.products.windows import in_windows
from sdfg.ir.contraction import Contraction, as_contraction, contractions
from sdfg.ir.expr import index_value
from sdfg.ir.facts import Facts
from sdfg.ir.nodes import Axis, Body, IfElse, Map

if TYPE_CHECKING:
    from sdfg.codegen.llvm.schedule.nests import Scheduler


def product_loops(scheduler: Scheduler, nest: Map, facts: Facts, threads: bool) -> Body | None:
    """None if the map has no product that gains from a schedule of its own."""
    products = list(contractions(nest))
    if not products:
        return in_windows(scheduler, nest, facts, threads)
    # A side whose symbolic length is 1 makes a matrix-vector product, as when no heads of attention share their keys.
    sides = {axis for found in products for axis in found.rows + found.columns}
    axes = tuple(Axis(axis.name, 1) if axis in sides and facts.equal(axis.extent, 1) else axis for axis in nest.axes)
    if axes != nest.axes:
        return scheduler.nest(replace(nest, axes=axes), facts, threads)
    if found := as_contraction(nest):
        if dots := as_dots(scheduler, nest, found, facts):
            return scheduler.nest(dots, facts, threads)
        if not gains_from_tiles(found, scheduler.cpu, facts):
            return None
        return _unless_empty(scheduler, nest, found, facts, threads)
    return in_row_tiles(scheduler, nest, facts, threads)


def _unless_empty(scheduler: Scheduler, nest: Map, found: Contraction, facts: Facts, threads: bool) -> Body:
    """Tiles need an element on each axis, which a length that follows a loop or data may not give."""
    doubtful = [axis for axis in found.depth + found.rows + found.columns if not facts.nonnegative(axis.extent - 1)]
    tiles = multiply(scheduler, found, facts.assuming(axis.extent - 1 for axis in doubtful), threads)
    if not doubtful:
        return tiles
    may_lack_terms = any(axis in doubtful for axis in found.depth)
    otherwise = scheduler.nest(replace(nest, body=found.before + found.after), facts, threads) if may_lack_terms else ()
    return (IfElse(reduce(and_, (index_value(axis.extent) > 0 for axis in doubtful)), tiles, otherwise),)
