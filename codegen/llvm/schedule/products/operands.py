"""Where a register tile finds its operands: in place, in a copy that the block makes, or in a packed constant."""

from collections.abc import Callable
from typing import NamedTuple

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.products import prefetch
from sdfg.codegen.llvm.schedule.products.block import Block, Stretch
from sdfg.ir.expr import Expr, Memlet, constant, index_value
from sdfg.ir.index import Index, ceildiv
from sdfg.ir.nodes import Axis, Body, IfElse, Map, Tasklet
from sdfg.ir.rewrite import Substitute


class Right(NamedTuple):
    at: Callable[[Index, Index], Memlet]  # by panel, and column in that panel
    stream: prefetch.Stream | None = None


def right_operand(block: Block) -> Right:
    product, step, width = block.product, block.cuts.step, block.product.tile_columns
    if product.panels and isinstance(step, int):
        whole = product.packer.declare(product.panels._replace(step=step, width=width))
        number, first, blocks = block.depth_start // step, block.columns.start // width, whole.view.shape[0]
        following = ((number + 1) % blocks, first + (number + 1) // blocks * (block.most_columns // width))
        stream = prefetch.Stream(block, whole.at(*following, *(0 for _ in block.depth), 0)) if product.streams else None
        return Right(lambda panel, column: whole.at(number, first + panel, *block.step, column), stream)
    if block.whole_panels and product.right_in_place:
        return Right(lambda panel, column: _right(block, panel, column).memlets[0])
    return Right(_packed(block))


def _right(block: Block, panel: Index, column: Index) -> Expr:
    place = {block.product.column.name: block.columns.start + block.first_column(panel) + column}
    return Substitute(block.to_block | place).expression(block.product.of.right)


def _packed(block: Block) -> Callable[[Index, Index], Memlet]:
    """A last panel that sticks out is filled up with zeros."""
    product, width, length = block.product, block.product.tile_columns, block.columns.length
    shape = (block.most_columns // width, *block.cuts.shape, width)
    packed = block.buffer("packed", shape, tuning.CACHE_LINE // product.itemsize)
    column = Axis(product.column.name, width)

    def fill(panel: Index, value: Expr) -> Body:
        return (Tasklet(packed(panel, *block.step, column.at), value),)

    panels = Axis(block.nesting.names.fresh("panel"), ceildiv(length, width) if block.goes_back else length // width)
    outer, copy = (*block.depth, panels), fill(panels.at, _right(block, panels.at, column.at))
    if ahead := prefetch.rows_ahead(block, _right(block, panels.at, 0)):
        block.nesting.add((Map(outer, ahead + block.scheduled(Map((column,), copy), *outer)),))
    elif panels.extent != 0:
        block.nesting.add(block.scheduled(Map((*outer, column), copy)))
    if not block.whole_panels:
        rest, last = Axis(column.name, length % width), panels.extent
        zeros = block.scheduled(Map((*block.depth, column), fill(last, constant(0, product.of.total.dtype))))
        values = block.scheduled(Map((*block.depth, rest), fill(last, _right(block, last, column.at))))
        block.nesting.add((IfElse(index_value(rest.extent) > 0, zeros + values),))
    return lambda panel, at: packed(panel, *block.step, at)


def left_operand(block: Block, stage: Stretch) -> Callable[[Index], Memlet]:
    """Where each row of a stage is."""
    product = block.product
    operand = Substitute(block.to_block).expression(product.of.left)

    def value(row: Index) -> Expr:
        return block.at(stage.start + row, 0).expression(operand)

    if product.left_in_place:
        return lambda row: value(row).memlets[0]
    if product.left_lies_along_rows:
        stored = block.buffer("staged", (1, *block.cuts.shape, product.stage_rows), 0)
    else:
        stored = block.buffer("staged", (product.stage_rows, *block.cuts.shape, 1), product.lanes)

    def staged(row: Index) -> Memlet:
        return stored(0, *block.step, row) if product.left_lies_along_rows else stored(row, *block.step, 0)

    rows = Axis(block.nesting.names.fresh("row"), stage.length)
    copy = Tasklet(staged(rows.at), value(rows.at))
    block.nesting.add(block.scheduled(Map((rows, *block.depth), (copy,))))
    return staged
