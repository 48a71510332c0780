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

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.products.blocks import block_shape, cut_depth
from sdfg.codegen.llvm.schedule.products.plan import Move, Product
from sdfg.codegen.llvm.schedule.products.rows import AtRow
from sdfg.codegen.llvm.schedule.threads import share
from sdfg.codegen.loops import Lanes, Opaque, Prefetch, scope
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.restructure import tiles
from sdfg.ir.collapse import at_position
from sdfg.ir.contraction import volume
from sdfg.ir.cost import arithmetic_of, likely
from sdfg.ir.expr import Apply, Constant, Expr, Memlet, constant, index_value, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import (
    Index,
    ceildiv,
    constant_term,
    maximum,
    minimum,
    stride_of,
    substitute,
    symbol,
    terms_of,
    total,
)
from sdfg.ir.index import product as product_of
from sdfg.ir.nodes import Axis, Body, IfElse, Map, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import Array, Scalar, Shape, View
from sdfg.passes.scope import Declarations

CHEAP_EPILOGUE = 6  # is repeated for each register of the tile, which saves storing the sums first


class _Range(NamedTuple):
    start: Index
    length: Index


class Multiplication:
    """With `upper`, tiles wholly below the diagonal are left out. `schedule` gives loops to copies and epilogues."""

    # Each is set when its loop opens.
    block_rows: Index
    block_columns: Index
    rows: _Range
    columns: _Range
    depth: tuple[Axis, ...]
    to_block: dict[str, Index]
    is_later: Expr
    is_last: Expr
    pace: Index  # the bytes of the next block that are asked for in each step

    def __init__(
        self, product: Product, upper: bool, declarations: Declarations, schedule: Callable[[Body, Facts], Body]
    ) -> None:
        self.product, self.of, self.upper = product, product.of, upper
        self.declarations, self.schedule = declarations, schedule
        self.nesting = Nesting(product.facts, declarations.names)
        self.dtype = self.of.total.dtype
        self.buffers: list[str] = []
        self.next_block: Memlet | None = None  # its first element, if the right operand is a packed constant
        self.starts: dict[Index, Index] = {}  # the symbols that stand for them
        self.cuts = cut_depth(product, self.nesting)
        self.goes_back = self.cuts.is_whole and not upper and product.goes_back
        self.whole_panels = self.goes_back or product.whole_tiles
        self.stage_rows = math.lcm(product.tile_rows * tuning.STAGED_TILES, product.lanes)

    def loops(self, threads: bool) -> Body:
        self.open_blocks(threads)
        self.nesting.open(lambda body: scope(body, tuple(self.buffers)), self.nesting.facts)
        self.open_depth()
        right = self.right_operand()
        line = self.product.tile_columns * self.product.itemsize
        if self.next_block and self.product.streams:
            self.pace = self.nesting.size(
                "pace", ceildiv(line, ceildiv(self.rows.length, self.product.tile_rows)), line
            )

        # Rows go in stages if they are copied, or if the epilogue takes its lanes from them.
        transposes = self.product.epilogue_move is Move.TRANSPOSED
        stage = _Range(0, self.rows.length)
        if transposes or not self.product.left_in_place:
            stage = _Range(*self.nesting.tiles("stage", self.rows.length, self.stage_rows))
        left = self.left_operand(stage)
        waiting = self.epilogue_after(stage, self.stage_rows, 0) if transposes else None
        self.row_tiles(stage, left, right, waiting)
        return self.nesting.close()

    def open_blocks(self, threads: bool) -> None:
        """Of a triangle, each thread takes a block from either side, which together are always equally high."""
        nesting, fresh, columns = self.nesting, self.nesting.names.fresh, self.product.column.extent
        side = Axis(fresh("side"), 2 if self.upper else 1)
        self.block_rows, self.block_columns = block_shape(self.product, self.cuts, nesting, threads, side.extent)
        down, top, height = tiles(fresh("down"), volume(self.of.rows), self.block_rows)
        across, left, width = tiles(fresh("across"), columns, self.block_columns * side.extent)
        if threads:
            share(nesting, (*self.of.batch, across, down), self.product.work(self.block_rows * self.block_columns))
        else:
            nesting.loop(*self.of.batch, across, down)
        if self.upper:
            nesting.loop(side)
            left = (across.at + side.at * (2 * across.extent - 1 - 2 * across.at)) * self.block_columns
            left = nesting.size("left", left, 2 * across.extent * self.block_columns, 0)
            width = minimum(self.block_columns, columns - left)
            share_of_rows = ceildiv(left + width, down.extent * self.product.tile_rows) * self.product.tile_rows
            top = nesting.size("top", down.at * share_of_rows, down.extent * self.block_rows, 0)
            height = minimum(share_of_rows, left + width - top)
            is_there = (index_value(width) > 0) & (index_value(height) > 0)
            nesting.open(lambda body: (IfElse(is_there, body),), nesting.facts)
        if self.goes_back and across.extent != 1:
            last = columns - self.product.tile_columns
            left = nesting.size("left", minimum(left, last), last, 0)
            width = minimum(self.block_columns, columns - left)
        self.rows = _Range(top, nesting.size("height", height, self.block_rows))
        self.columns = _Range(left, nesting.size("width", width, self.block_columns))

    def open_depth(self) -> None:
        outer, cut, inner, step, *_ = self.cuts
        self.nesting.loop(*outer)
        start, length = self.nesting.tiles("block", cut.extent, step)
        self.depth, self.to_block = (Axis(cut.name, length), *inner), {cut.name: start + cut.at}
        self.is_later = index_value(start + total(axis.at for axis in outer)) > 0
        self.is_last = index_value(start + length + total(axis.at + 1 - axis.extent for axis in outer)).eq(
            index_value(cut.extent)
        )

    def first_column(self, panel: Index) -> Index:
        """Of a panel, in its block."""
        width = self.product.tile_columns
        return minimum(panel * width, self.columns.length - width) if self.goes_back else panel * width

    def buffer(self, stem: str, shape: Shape, padding: int) -> Callable[..., Memlet]:
        """Scratch, with padding after each step of its first axis so that these fall into different cache sets."""
        far, *near = View.dense(shape).strides
        view = View(shape, (far + padding, *near))
        container = self.declarations.add(stem, Array(self.dtype, (shape[0], far + padding)))
        self.buffers.append(container.name)
        return lambda *index: Memlet(container.name, self.dtype, view, index)

    def right_operand(self) -> Callable[[Index, Index], Memlet]:
        """Where it is, by panel and column in that panel. Packing fills up the last panel with zeros."""
        product, name, width = self.product, self.product.column.name, self.product.tile_columns
        depth, column, step = tuple(axis.at for axis in self.depth), symbol(name), self.cuts.step

        def in_place(panel: Index, column: Index) -> Expr:
            place = {**self.to_block, name: self.columns.start + self.first_column(panel) + column}
            return Substitute(place).expression(self.of.right)

        if product.panels and isinstance(step, int):
            whole_copy = product.packer.declare(product.panels._replace(step=step, width=width))
            cut = self.cuts.cut
            block, start = (self.to_block[cut.name] - cut.at) // step, self.columns.start // width
            blocks, panels = whole_copy.view.shape[0], self.block_columns // width
            following = ((block + 1) % blocks, start + (block + 1) // blocks * panels)
            self.next_block = whole_copy.at(*following, *(0 for _ in self.depth), 0)
            return lambda panel, column: whole_copy.at(block, start + panel, *depth, column)
        if self.whole_panels and product.right_in_place:
            return lambda panel, column: in_place(panel, column).memlets[0]
        padding = tuning.CACHE_LINE // product.itemsize
        packed = self.buffer("packed", (self.block_columns // width, *self.cuts.shape, width), padding)

        def fill(panel: Index, value: Expr, *axes: Axis) -> Body:
            copy = Map((*self.depth, *axes), (Tasklet(packed(panel, *depth, column), value),))
            return self.schedule((copy,), self.nesting.facts)

        count = ceildiv(self.columns.length, width) if self.goes_back else self.columns.length // width
        whole = Axis(self.nesting.names.fresh("panel"), count)
        if whole.extent != 0:
            self.nesting.add(fill(whole.at, in_place(whole.at, column), whole, Axis(name, width)))
        if not self.whole_panels:
            rest = self.columns.length % width
            zeros = fill(whole.extent, constant(0, self.dtype), Axis(name, width))
            last = fill(whole.extent, in_place(whole.extent, column), Axis(name, rest))
            self.nesting.add((IfElse(index_value(rest) > 0, zeros + last),))
        return lambda panel, column: packed(panel, *depth, column)

    def left_operand(self, stage: _Range) -> Callable[[Index], Memlet]:
        """Where each row of a stage is."""

        def value(row: Index) -> Expr:
            return AtRow(self.of.rows, self.rows.start + stage.start + row, self.to_block).expression(self.of.left)

        if self.product.left_in_place:
            return lambda row: value(row).memlets[0]
        depth = tuple(axis.at for axis in self.depth)
        staged = self.buffer("staged", (self.stage_rows, *self.cuts.shape), self.product.lanes)
        row = Axis(self.nesting.names.fresh("row"), stage.length)
        copy = Map((row, *self.depth), (Tasklet(staged(row.at, *depth), value(row.at)),))
        self.nesting.add(self.schedule((copy,), self.nesting.facts))
        return lambda row: staged(row, *depth)

    def row_tiles(
        self,
        stage: _Range,
        left: Callable[[Index], Memlet],
        right: Callable[[Index, Index], Memlet],
        waiting: Callable[[Index, Index], Memlet] | None,
    ) -> None:
        """A tile that sticks out repeats the last row, and stores none of the repeats."""
        product, nesting = self.product, self.nesting
        top, height = nesting.tiles("tile", stage.length, product.tile_rows)
        height = product.tile_rows if volume(self.of.rows) % product.tile_rows == 0 and not self.upper else height
        rows = _Range(stage.start + top, height)
        lefts = [self.read(left(top + (minimum(row, height - 1) if row else 0))) for row in range(product.tile_rows)]

        skipped: Index = 0
        if self.upper:
            below = maximum(self.rows.start + rows.start - self.columns.start, 0) // product.tile_columns
            skipped = nesting.size("skipped", below, (self.columns.length - 1) // product.tile_columns, 0)
        if not waiting and not self.stores_directly():
            waiting = self.epilogue_after(rows, product.tile_rows, skipped * product.tile_columns)
        panel = Axis(nesting.names.fresh("panel"), ceildiv(self.columns.length, product.tile_columns) - skipped)
        first, lane = self.first_column(skipped + panel.at), nesting.names.fresh("lane")
        wanted = self.fetch_epilogue(rows, first)
        nesting.loop(panel)
        offsets = [start + symbol(lane) for start in range(0, product.tile_columns, product.lanes)]
        rights = [self.read(right(skipped + panel.at, offset), lane) for offset in offsets]
        sums = [[self.declarations.add("sum", Scalar(self.dtype)) for _ in rights] for _ in lefts]
        zeros = (Tasklet(total.at(), constant(0, self.dtype)) for line in sums for total in line)
        step = tuple(
            Tasklet(total.at(combine="add"), Apply(self.dtype, self.of.product, (one, other)))
            for one, line in zip(lefts, sums, strict=True)
            for other, total in zip(rights, line, strict=True)
        )
        ahead = self.fetch_next_block(rows.start // product.tile_rows, panel)
        columns = [first + offset for offset in offsets]
        finish = self.finish_in(waiting, rows, columns, sums) if waiting else self.finish(rows, columns, sums)
        locals = (*(total.name for line in sums for total in line), *self.of.locals)
        body = (*zeros, Map(self.depth, ahead + step), *finish)
        nesting.add((*wanted, Lanes(lane, 0, product.lanes, 1, body, locals=locals, widths=(product.lanes,))))

    def fetch_next_block(self, tile: Index, panel: Axis) -> Body:
        """Each tile of rows asks for its share of the next block, so that memory is read while sums are added up."""
        product, size = self.product, self.product.itemsize
        if not self.next_block or not product.streams:
            return ()
        pace = self.pace
        steps = View.dense((panel.extent, *self.cuts.shape))
        start = self.next_block.linear * size + tile * pace * panel.extent * steps.strides[0]
        offset = start + pace * steps.linear((panel.at, *(axis.at for axis in self.depth)))
        return (Prefetch(self.next_block.container, self.started(offset)),)

    def fetch_epilogue(self, rows: _Range, column: Index) -> Body:
        """A tile asks for the lines that its epilogue will need, if they are likely to be far away."""
        product, name, asked = self.product, self.product.column.name, []
        for memlet in dict.fromkeys(replace(memlet, combine=None) for memlet in product.epilogue_accesses):
            size, itemsize = product_of(self.declarations[memlet.container].view.shape), memlet.dtype.itemsize
            if stride_of(memlet.linear, name) != 1 or all(
                stride_of(memlet.linear, row) == 0 for row, _ in self.of.rows
            ):
                continue
            if memlet.indirections or not likely(size * itemsize, tuning.FAR_BYTES, product.facts):
                continue
            for row in range(product.tile_rows):
                start = self.at(rows.start + row, 0).memlet(memlet).linear * itemsize
                start = self.started(start) + column * itemsize
                lines = range(0, product.tile_columns * itemsize, tuning.CACHE_LINE)
                asked += [Prefetch(memlet.container, start + line) for line in lines]
        return tuple(asked) if self.cuts.is_whole or not asked else (IfElse(self.is_last, tuple(asked)),)

    def started(self, index: Index, *inner: str) -> Index:
        """With what the depth and the `inner` symbols do not move computed now, if that takes more than adding.

        LLVM would otherwise compute it afresh in each step of the depth, whenever it is short of registers.
        """
        start = substitute(index, dict.fromkeys((*(axis.name for axis in self.depth), *inner), 0))
        if all(len(term) == 1 and not term[0].function for term, _ in terms_of(start) if term):
            return index
        start -= constant_term(start)
        if start not in self.starts:
            name = self.nesting.names.fresh("start")
            self.nesting.open(lambda body: (Opaque(name, index_value(start), body),), self.nesting.facts)
            self.starts[start] = symbol(name)
        return index - start + self.starts[start]

    def read(self, memlet: Memlet, *inner: str) -> Expr:
        return read(at_position(memlet, self.started(memlet.linear, *inner)))

    def stores_directly(self) -> bool:
        product, cost = self.product, arithmetic_of(self.of.before + self.of.after)
        is_straight = product.epilogue_move is Move.STRAIGHT
        return self.cuts.is_whole and cost <= CHEAP_EPILOGUE and is_straight and self.whole_panels

    def finish(self, rows: _Range, columns: list[Index], sums: list[list[Container]]) -> Body:
        """The epilogue, on the registers of a tile."""
        body: Body = ()
        for row, line in enumerate(sums):
            cells = zip(columns, line, strict=True)
            stores = tuple(s for at, total in cells for s in self.epilogue(rows.start + row, at, read(total.at())))
            there = row == 0 or rows.length == self.product.tile_rows
            body += stores if there else (IfElse(index_value(rows.length) > row, stores),)
        return body

    def epilogue_after(self, rows: _Range, most: int, first: Index) -> Callable[[Index, Index], Memlet]:
        """Run it on these rows, from a column on, when what is opened next has ended. Gives where their sums wait."""
        fresh, is_whole = self.nesting.names.fresh, self.cuts.is_whole
        waiting = self.buffer("sums", (most if is_whole else self.block_rows, self.block_columns), self.product.lanes)

        def slot(row: Index, column: Index) -> Memlet:
            return waiting(row - rows.start if is_whole else row, column)

        down, across = Axis(fresh("row"), rows.length), Axis(fresh("column"), self.columns.length - first)
        place = (rows.start + down.at, first + across.at)
        epilogue = Map((down, across), self.epilogue(*place, read(slot(*place))), locals=self.of.locals)
        after = self.schedule((epilogue,), self.nesting.facts)
        self.nesting.add(after=after if is_whole else (IfElse(self.is_last, after),))
        return slot

    def finish_in(
        self, waiting: Callable[[Index, Index], Memlet], rows: _Range, columns: list[Index], sums: list[list[Container]]
    ) -> Body:
        """The sums wait in scratch for the later blocks of the depth, and then for the epilogue."""
        cells = [
            (waiting(rows.start + row, at), total)
            for row, line in enumerate(sums)
            for at, total in zip(columns, line, strict=True)
        ]
        earlier = IfElse(self.is_later, tuple(Tasklet(total.at(combine="add"), read(slot)) for slot, total in cells))
        stores = tuple(Tasklet(slot, read(total.at())) for slot, total in cells)
        return stores if self.cuts.is_whole else (earlier, *stores)

    def at(self, row: Index, column: Index) -> AtRow:
        return AtRow(self.of.rows, self.rows.start + row, {self.product.column.name: self.columns.start + column})

    def epilogue(self, row: Index, column: Index, value: Expr) -> Body:
        """What the map does around its sum, at one row and column of the block."""
        before, total, place = self.of.before, self.of.total, self.at(row, column)
        match before:
            case (*others, Tasklet(output, Constant(bits=0))) if output == replace(total, combine=None):
                before, total = tuple(others), output
        return (*place.body(before), Tasklet(total, value), *place.body(self.of.after))
