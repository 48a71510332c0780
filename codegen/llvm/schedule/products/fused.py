"""Matrix products among row-wise work, as in attention. They need several rows at once, so rows run in tiles.

    map i: s = q[i] @ k; softmax(s); y[i] = s @ v      =>      for each tile: S = Q @ k; softmax(S); Y = S @ v

The rows of a tile lie side by side in its scratch, so the row-wise work runs across them with no shuffles.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.products.masks import shortened
from sdfg.codegen.llvm.schedule.threads import share
from sdfg.codegen.loops import scope
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.reductions import in_terms
from sdfg.codegen.restructure import Distribution, arrange, can_distribute, part, reduced_scalars, tiles
from sdfg.ir.contraction import as_contraction, contractions, volume
from sdfg.ir.cost import likely
from sdfg.ir.facts import Facts
from sdfg.ir.index import ceildiv, minimum
from sdfg.ir.nodes import Axis, Body, Let, Map, Statement

if TYPE_CHECKING:
    from sdfg.codegen.llvm.schedule.nests import Scheduler


def in_row_tiles(scheduler: Scheduler, nest: Map, facts: Facts, threads: bool) -> Body | None:
    """None if the products need none of the map's axes. With few rows, each statement runs on all of them."""
    declarations, products = scheduler.declarations, list(contractions(nest))
    sides = {axis for found in products for axis in found.rows + found.columns}
    rows = next((axis for axis in reversed(nest.axes) if axis in sides), None)
    if rows is not None and reduced_scalars(nest, declarations) and all(map(facts.nonnegative, nest.indices)):
        terms, total, arrays = in_terms(nest, declarations)
        return scope(scheduler.body((terms, total), facts, threads), arrays)
    if rows is None or not can_distribute(nest, declarations):
        return None

    def is_product(statement: Statement) -> bool:
        return isinstance(statement, Map) and any(contractions(statement, (nest,)))

    thin = all(found.is_thin(facts) for found in products)
    if not (
        thin
        and likely(volume(nest.axes), 4 * tuning.FUSED_ROWS[0], facts)
        and likely(rows.extent, tuning.FUSED_ROWS[-1], facts)
    ):
        whole = Distribution(nest, declarations, nest.indices, interleave=False, alone=is_product)
        return whole.body(lambda piece: _piece(scheduler, piece, facts, threads))

    full = _full_height(nest, rows, facts)
    size = full or tuning.FUSED_ROWS[0]
    nesting = Nesting(facts, declarations.names)
    axis, start, length = tiles(nesting.names.fresh("tile"), rows.extent, size)
    outer = (*(other for other in nest.axes if other != rows), axis)
    if threads:
        share(nesting, outer, tuning.GRAIN)
    else:
        nesting.loop(*outer)
    if full and length != full:
        start, length = nesting.size("top", minimum(start, rows.extent - full), rows.extent - full, 0), full
    block = part(replace(nest, axes=(rows,)), rows, start, nesting.size("height", length, size))
    return nesting.close(_tile(scheduler, block, size, nesting, is_product))


def _tile(
    scheduler: Scheduler, block: Map, size: int, nesting: Nesting, is_product: Callable[[Statement], bool]
) -> Body:
    short = shortened(block, nesting, scheduler.declarations)

    def alone(statement: Statement) -> bool:
        # A stretch that data chooses, as in an argmin, would keep the rest from taking its lanes from the rows.
        return is_product(statement) or isinstance(statement, Let) or not statement.symbols.isdisjoint(short.depths)

    def finish(piece: Map) -> Body:
        inner = Nesting(nesting.facts, nesting.names)
        for name in sorted(piece.symbols.intersection(short.depths)):
            inner.enter(short.depths[name])
        return inner.close(_piece(scheduler, piece, inner.facts, threads=False))

    spread = Distribution(short.rows, scheduler.declarations, (size,), interleave=True, alone=alone)
    return scope(scheduler.body(short.before.body, nesting.facts) + spread.body(finish), short.before.locals)


def _full_height(nest: Map, rows: Axis, facts: Facts) -> int | None:
    """A height that all tiles can have, if the last goes back over rows that are done. That must change nothing."""
    if not (nest.reads & nest.writes) <= nest.private:
        return None
    for height in tuning.FUSED_ROWS:
        repeated = height * ceildiv(rows.extent, height) - rows.extent
        if facts.nonnegative(rows.extent - tuning.FUSED_OVERLAP * repeated) and facts.nonnegative(rows.extent - height):
            return height
    return None


def _piece(scheduler: Scheduler, piece: Map, facts: Facts, threads: bool) -> Body:
    if arrange(piece, facts).body == piece.body and not as_contraction(piece) and any(contractions(piece)):
        return scheduler.on_one_thread(piece, None, facts)  # it cannot be taken apart any further
    return scheduler.nest(piece, facts, threads)
