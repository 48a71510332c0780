"""The loops of a matrix product: a register tile over packed panels.

    threads over batches, blocks of columns and blocks of rows:
        for each block of the depth:
            pack the right operand into panels, which stay in the second-level cache
            for each tile of rows:
                for each panel: sum the products of a tile in registers
                after the last block: run the epilogue on these rows

The left operand is broadcast from where it lies if it is plain memory. Each thread packs for itself, so threads never
wait for one another, and each sum is added up in the same order however the blocks are shared. A constant
is packed beforehand (see `panels.py`).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from sdfg.codegen.llvm.schedule.products.block import Block, Stretch
from sdfg.codegen.llvm.schedule.products.operands import Right, left_operand, right_operand
from sdfg.codegen.llvm.schedule.products.plan import Move
from sdfg.codegen.loops import Lanes
from sdfg.ir.collapse import at_position
from sdfg.ir.contraction import volume
from sdfg.ir.cost import arithmetic_of
from sdfg.ir.expr import Apply, Constant, Expr, Memlet, constant, index_value, read
from sdfg.ir.index import Index, ceildiv, maximum, minimum, symbol
from sdfg.ir.nodes import Axis, Body, IfElse, Map, Tasklet
from sdfg.ir.types import Scalar

CHEAP_EPILOGUE = 6  # is repeated for each register of the tile, which saves storing the sums first

Waiting: TypeAlias = Callable[[Index, Index], Memlet]  # where the sum of a row and column of the block is kept


class _Sum(NamedTuple):
    """One register of a tile."""

    row: int  # in the tile
    column: Index  # in the block
    scalar: Memlet


def block_loops(block: Block) -> Body:
    product, right = block.product, right_operand(block)
    # Rows go in stages if they are copied, or if the epilogue takes its lanes from them.
    transposes = product.epilogue_move is Move.TRANSPOSED
    stage = Stretch(0, block.rows.length)
    if transposes or not product.left_in_place:
        stage = Stretch(*block.nesting.tiles("stage", block.rows.length, product.stage_rows))
    left = left_operand(block, stage)
    waiting = _epilogue_after(block, stage, product.stage_rows, 0) if transposes else None

    # A tile that sticks out repeats the last row, and stores none of the repeats.
    top, height = block.nesting.tiles("tile", stage.length, product.tile_rows)
    height = product.tile_rows if volume(product.of.rows) % product.tile_rows == 0 and not block.upper else height
    lefts = [_read(block, left(top + (minimum(row, height - 1) if row else 0))) for row in range(product.tile_rows)]
    return _row_of_tiles(block, Stretch(stage.start + top, height), lefts, right, waiting)


def _read(block: Block, memlet: Memlet, *inner: str) -> Expr:
    return read(at_position(memlet, block.started(memlet.linear, *inner)))


def _row_of_tiles(block: Block, rows: Stretch, lefts: list[Expr], right: Right, waiting: Waiting | None) -> Body:
    product, nesting, width = block.product, block.nesting, block.product.tile_columns
    skipped: Index = 0
    if block.upper:
        below = maximum(block.rows.start + rows.start - block.columns.start, 0) // width
        skipped = nesting.size("skipped", below, (block.columns.length - 1) // width, 0)
    if not waiting and not _stores_directly(block):
        waiting = _epilogue_after(block, rows, product.tile_rows, skipped * width)
    panel = Axis(nesting.names.fresh("panel"), ceildiv(block.columns.length, width) - skipped)
    first, lane = block.first_column(skipped + panel.at), nesting.names.fresh("lane")
    nesting.loop(panel)

    offsets = [start + symbol(lane) for start in range(0, width, product.lanes)]
    rights = [_read(block, right.at(skipped + panel.at, offset), lane) for offset in offsets]
    step = right.stream.in_each_step(rows.start // product.tile_rows, panel) if right.stream else ()
    sums, dtype = [], product.of.total.dtype
    for row, one in enumerate(lefts):
        for offset, other in zip(offsets, rights, strict=True):
            sums.append(_Sum(row, first + offset, block.declarations.add("sum", Scalar(dtype)).at()))
            step += (Tasklet(replace(sums[-1].scalar, combine="add"), Apply(dtype, product.of.product, (one, other))),)
    zeros = (Tasklet(each.scalar, constant(0, dtype)) for each in sums)
    finish = _keep(block, rows, sums, waiting) if waiting else _finish(block, rows, sums)
    body, locals = (*zeros, Map(block.depth, step), *finish), tuple(each.scalar.container for each in sums)
    tile = Lanes(lane, 0, product.lanes, 1, body, locals=locals + product.of.locals, widths=(product.lanes,))
    return nesting.close((tile,))


def _stores_directly(block: Block) -> bool:
    of, is_straight = block.product.of, block.product.epilogue_move is Move.STRAIGHT
    is_cheap = arithmetic_of(of.before + of.after) <= CHEAP_EPILOGUE
    return block.cuts.is_whole and block.whole_panels and is_cheap and is_straight


def _finish(block: Block, rows: Stretch, sums: list[_Sum]) -> Body:
    """The epilogue, on the registers of a tile."""
    body: Body = ()
    for row in range(block.product.tile_rows):
        line = (each for each in sums if each.row == row)
        stores = tuple(s for each in line for s in _epilogue(block, rows.start + row, each.column, read(each.scalar)))
        is_there = row == 0 or rows.length == block.product.tile_rows
        body += stores if is_there else (IfElse(index_value(rows.length) > row, stores),)
    return body


def _keep(block: Block, rows: Stretch, sums: list[_Sum], waiting: Waiting) -> Body:
    """The sums wait in scratch for the later blocks of the depth, and then for the epilogue."""
    pairs = [(waiting(rows.start + each.row, each.column), each.scalar) for each in sums]
    earlier = tuple(Tasklet(replace(scalar, combine="add"), read(slot)) for slot, scalar in pairs)
    stores = tuple(Tasklet(slot, read(scalar)) for slot, scalar in pairs)
    return stores if block.cuts.is_whole else (IfElse(block.is_later, earlier), *stores)


def _epilogue_after(block: Block, rows: Stretch, most: int, first: Index) -> Waiting:
    """Run it on these rows, from a column on, when what is opened next has ended."""
    fresh, is_whole = block.nesting.names.fresh, block.cuts.is_whole
    sums = block.buffer("sums", (most if is_whole else block.most_rows, block.most_columns), block.product.lanes)

    def waiting(row: Index, column: Index) -> Memlet:
        return sums(row - rows.start if is_whole else row, column)

    down, across = Axis(fresh("row"), rows.length), Axis(fresh("column"), block.columns.length - first)
    place = (rows.start + down.at, first + across.at)
    epilogue = _epilogue(block, *place, read(waiting(*place)))
    after = block.scheduled(Map((down, across), epilogue, locals=block.product.of.locals))
    block.nesting.add(after=after if is_whole else (IfElse(block.is_last, after),))
    return waiting


def _epilogue(block: Block, row: Index, column: Index, value: Expr) -> Body:
    """What the map does around its sum, at one row and column of the block."""
    of, place = block.product.of, block.at(row, column)
    before, total = of.before, of.total
    match before:
        case (*others, Tasklet(output, Constant(bits=0))) if output == replace(total, combine=None):
            before, total = tuple(others), output
    return (*place.body(before), Tasklet(total, value), *place.body(of.after))
