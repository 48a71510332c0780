"""Asks for memory ahead of a product, where the hardware would not see it coming."""

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.products.block import Block
from sdfg.codegen.loops import Prefetch
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.index import Index, ceildiv, stride_of
from sdfg.ir.nodes import Axis, Body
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
        if (stride := stride_of(memlet.linear, block.depth[-1].name)) and not memlet.indirections:
            size, start = memlet.dtype.itemsize, memlet.linear + tuning.ROWS_AHEAD * stride
            lines = range(0, block.product.tile_columns * size, tuning.CACHE_LINE)
            asked += tuple(Prefetch(memlet.container, start * size + line) for line in lines)
    return asked
