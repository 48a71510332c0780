"""Asks for memory ahead of a product, where the hardware would not see it coming."""

from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.products.block import Block
from sdfg.codegen.loops import Prefetch
from sdfg.ir.cost import likely
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.index import Index, ceildiv, product, stride_of, symbols_of
from sdfg.ir.nodes import Axis, Body, IfElse
from sdfg.ir.types import View


class Stream:
    """The next block of a packed constant. Each tile of rows asks for its share, so memory is read during the sums."""

    def __init__(self, block: Block, first: Memlet) -> None:
        self.block, self.first = block, first
        line, tiles = (
            block.product.tile_columns * first.dtype.itemsize,
            ceildiv(block.rows.length, block.product.tile_rows),
        )
        self.pace = block.nesting.size("pace", ceildiv(line, tiles), line)  # bytes in each step of the depth

    def in_each_step(self, tile: Index, panel: Axis) -> Body:
        steps = View.dense((panel.extent, *self.block.cuts.shape))
        done = tile * panel.extent * steps.strides[0] + steps.linear((panel.at, *self.block.step))
        offset = self.first.linear * self.first.dtype.itemsize + done * self.pace
        return (Prefetch(self.first.container, self.block.started(offset)),)


def rows_ahead(block: Block, first: Expr) -> Body:
    """For packing a panel, whose first column is given. That takes a short run from each of many rows."""
    asked: Body = ()
    for memlet in first.memlets if block.product.packs_far_rows else ():
        if (stride := stride_of(memlet.linear, block.depth[-1].name)) and _is_far(block, memlet):
            asked += _panel_row(block, memlet, memlet.linear + tuning.ROWS_AHEAD * stride)
    return asked


def for_epilogue(block: Block, top: Index, column: Index) -> Body:
    """The lines that the epilogue of a tile will need."""
    of, asked = block.product.of, ()
    for memlet in dict.fromkeys(replace(memlet, combine=None) for memlet in block.product.epilogue_accesses):
        moves_down = not symbols_of(memlet.linear).isdisjoint(axis.name for axis in of.rows)
        if moves_down and stride_of(memlet.linear, block.product.column.name) == 1 and _is_far(block, memlet):
            for row in range(block.product.tile_rows):
                asked += _panel_row(block, memlet, block.started(block.at(top + row, 0).memlet(memlet).linear) + column)
    return asked if block.cuts.is_whole or not asked else (IfElse(block.is_last, asked),)


def _is_far(block: Block, memlet: Memlet) -> bool:
    size = product(block.declarations[memlet.container].view.shape) * memlet.dtype.itemsize
    return not memlet.indirections and likely(size, tuning.FAR_BYTES, block.product.facts)


def _panel_row(block: Block, memlet: Memlet, start: Index) -> Body:
    size = memlet.dtype.itemsize
    lines = range(0, block.product.tile_columns * size, tuning.CACHE_LINE)
    return tuple(Prefetch(memlet.container, start * size + line) for line in lines)
