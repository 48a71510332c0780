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
from typing import NamedTuple

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.product import Product
from sdfg.codegen.llvm.schedule.threads import share
from sdfg.codegen.loops import Lanes, Opaque, Prefetch, scope
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.restructure import tiles, unflatten
from sdfg.ir.collapse import at_position
from sdfg.ir.contraction import volume
from sdfg.ir.cost import arithmetic_of, estimate, likely
from sdfg.ir.expr import Apply, Constant, Expr, Memlet, constant, index_value, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, ceildiv, maximum, minimum, substitute, symbol
from sdfg.ir.nodes import Axis, Body, IfElse, Map, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import Array, Scalar, Shape, View
from sdfg.passes.scope import Declarations

CHEAP_EPILOGUE = 6  # is repeated for each register of the tile, which saves storing the sums first


class _Range(NamedTuple):
    start: Index
    length: Index


def multiply(
    product: Product, threads: bool, declarations: Declarations, schedule: Callable[[Body, Facts], Body]
) -> Body:
    """`schedule` gives loops to the maps that copy operands and that run the epilogue."""
    return _Multiplication(product, declarations, schedule).loops(threads)


class _Multiplication:
    # Each is set when its loop opens.
    rows: _Range
    columns: _Range
    depth: tuple[Axis, ...]
    to_block: dict[str, Index]

    def __init__(self, product: Product, declarations: Declarations, schedule: Callable[[Body, Facts], Body]) -> None:
        self.product, self.of, self.declarations, self.schedule = product, product.of, declarations, schedule
        self.nesting = Nesting(product.facts, declarations.names)
        self.dtype = self.of.total.dtype
        self.buffers: list[str] = []
        self.next_block: Memlet | None = None  # its first element, if the right operand is a packed constant

        # Blocks of the outermost axis of the depth, all of about one length.
        first, *inner = self.of.depth
        row_bytes = volume(self.of.depth) * product.itemsize
        whole = product.panels and product.left_in_place and likely(tuning.WHOLE_DEPTH_BYTES, row_bytes, product.facts)
        depth_bytes = tuning.WHOLE_DEPTH_BYTES if whole else tuning.DEPTH_BYTES
        most = max(depth_bytes // product.itemsize // estimate(volume(tuple(inner)), product.facts), 1)
        self.one_block = likely(most, first.extent, product.facts)
        even = ceildiv(first.extent, ceildiv(first.extent, most))
        self.step = first.extent if self.one_block else self.nesting.size("step", even, most)
        self.depth_shape = (self.step, *(axis.extent for axis in inner))
        self.deepest = (self.step if isinstance(self.step, int) else most) * estimate(
            volume(tuple(inner)), product.facts
        )

    def loops(self, threads: bool) -> Body:
        nesting, first = self.nesting, self.of.depth[0]
        self.block_rows, self.block_columns = self.block_shape(threads)
        down, top, height = tiles(nesting.names.fresh("down"), volume(self.of.rows), self.block_rows)
        across, left, width = tiles(nesting.names.fresh("across"), self.product.column.extent, self.block_columns)
        if threads:
            share(nesting, (*self.of.batch, across, down), self.block_rows * self.block_columns * volume(self.of.depth))
        else:
            nesting.loop(*self.of.batch, across, down)
        self.rows = _Range(top, nesting.size("height", height, self.block_rows))
        self.columns = _Range(left, nesting.size("width", width, self.block_columns))
        nesting.open(lambda body: scope(body, tuple(self.buffers)), nesting.facts)

        start, length = (0, first.extent) if self.one_block else nesting.tiles("block", first.extent, self.step)
        self.depth, self.to_block = (Axis(first.name, length), *self.of.depth[1:]), {first.name: start + first.at}
        self.is_later = index_value(start) > 0
        self.is_last = index_value(start + length).eq(index_value(first.extent))
        right = self.right_operand()
        self.row_tiles(*self.left_operand(), right)
        return nesting.close()

    def block_shape(self, threads: bool) -> tuple[Index, Index]:
        """As large as the caches allow, and a multiple of the cores in number."""
        product, cpu, size = self.product, self.product.cpu, self.nesting.size
        room = cpu.l2 * (
            tuning.STREAM_BLOCK_SHARE if product.streams and product.left_in_place else tuning.PACKED_SHARE
        )
        fitting = min(int(room) // (self.deepest * product.itemsize), tuning.BLOCK_COLUMNS)
        most_panels, most_tiles = max(fitting // product.tile_columns, 1), tuning.BLOCK_ROWS // product.tile_rows + 1
        rows, batches = volume(self.of.rows), volume(self.of.batch)
        panels, row_tiles = ceildiv(product.column.extent, product.tile_columns), ceildiv(rows, product.tile_rows)
        across = 1 if product.facts.nonnegative(most_panels - panels) else ceildiv(panels, most_panels)
        down = (
            1 if self.one_block or product.facts.nonnegative(most_tiles - row_tiles) else ceildiv(row_tiles, most_tiles)
        )
        if threads and not likely(batches, 4 * cpu.cores, product.facts):
            wanted = size("wanted", ceildiv(cpu.cores, batches), cpu.cores)
            even = ceildiv(across * down, wanted) * wanted // down
            across = size("across", maximum(minimum(even, panels // 2), across), panels)
            down = maximum(ceildiv(ceildiv(across * down, wanted) * wanted, across), down)
        block_rows = rows if down == 1 and self.one_block else None
        if block_rows is None:
            block_rows = (
                size("tiles", ceildiv(row_tiles, down), rows if self.one_block else most_tiles) * product.tile_rows
            )
        return block_rows, size("panels", ceildiv(panels, across), most_panels) * product.tile_columns

    def buffer(self, stem: str, shape: Shape, padding: int) -> Callable[..., Memlet]:
        """Scratch, with padding after each step of its first axis so that these fall into different cache sets."""
        far, *near = View.dense(shape).strides
        view = View(shape, (far + padding, *near))
        container = self.declarations.add(stem, Array(self.dtype, (shape[0], far + padding)))
        self.buffers.append(container.name)
        return lambda *index: Memlet(container.name, self.dtype, view, index)

    def right_operand(self) -> Callable[[Index, Index], Expr]:
        """Its value by panel and column in that panel. Packing fills up the last panel with zeros."""
        product, name, width = self.product, self.product.column.name, self.product.tile_columns
        depth, column = tuple(axis.at for axis in self.depth), symbol(name)

        def in_place(panel: Index, column: Index) -> Expr:
            place = {**self.to_block, name: self.columns.start + panel * width + column}
            return Substitute(place).expression(self.of.right)

        if product.panels and isinstance(self.step, int):
            whole_copy = product.packer.declare(product.panels._replace(step=self.step, width=width))
            first = self.of.depth[0]
            block, start = (self.to_block[first.name] - first.at) // self.step, self.columns.start // width
            blocks, panels = whole_copy.view.shape[0], self.block_columns // width
            following = ((block + 1) % blocks, start + (block + 1) // blocks * panels)
            self.next_block = whole_copy.at(*following, *(0 for _ in self.depth), 0)
            return lambda panel, column: read(whole_copy.at(block, start + panel, *depth, column))
        if product.right_in_place:
            return in_place
        padding = tuning.CACHE_LINE // product.itemsize
        packed = self.buffer("packed", (self.block_columns // width, *self.depth_shape, width), padding)

        def fill(panel: Index, value: Expr, *axes: Axis) -> Body:
            copy = Map((*self.depth, *axes), (Tasklet(packed(panel, *depth, column), value),))
            return self.schedule((copy,), self.nesting.facts)

        whole = Axis(self.nesting.names.fresh("panel"), self.columns.length // width)
        if whole.extent != 0:
            self.nesting.add(fill(whole.at, in_place(whole.at, column), whole, Axis(name, width)))
        if not product.whole_tiles:
            rest = self.columns.length % width
            zeros = fill(whole.extent, constant(0, self.dtype), Axis(name, width))
            last = fill(whole.extent, in_place(whole.extent, column), Axis(name, rest))
            self.nesting.add((IfElse(index_value(rest) > 0, zeros + last),))
        return lambda panel, column: read(packed(panel, *depth, column))

    def left_operand(self) -> tuple[_Range, Callable[[Index], Memlet]]:
        """The rows that are ready, and where each of them is, counted from the first."""

        def place(row: Index) -> dict[str, Index]:
            return {**self.to_block, **unflatten(self.rows.start + row, self.of.rows)}

        if self.product.left_in_place:
            (memlet,) = self.of.left.memlets
            return _Range(0, self.rows.length), lambda row: at_position(memlet, substitute(memlet.linear, place(row)))
        height, depth = tuning.STAGED_TILES * self.product.tile_rows, tuple(axis.at for axis in self.depth)
        stage = _Range(*self.nesting.tiles("stage", self.rows.length, height))
        staged = self.buffer("staged", (height, *self.depth_shape), self.product.lanes)

        def slot(row: Index) -> Memlet:
            return staged(row, *depth)

        row = Axis(self.nesting.names.fresh("row"), stage.length)
        copy = Tasklet(slot(row.at), Substitute(place(stage.start + row.at)).expression(self.of.left))
        self.nesting.add(self.schedule((Map((row, *self.depth), (copy,)),), self.nesting.facts))
        return stage, slot

    def row_tiles(self, ready: _Range, left: Callable[[Index], Memlet], right: Callable[[Index, Index], Expr]) -> None:
        """A tile that sticks out repeats the last row, and stores none of the repeats."""
        product, nesting = self.product, self.nesting
        top, height = nesting.tiles("tile", ready.length, product.tile_rows)
        height = product.tile_rows if volume(self.of.rows) % product.tile_rows == 0 else height
        rows = _Range(ready.start + top, height)
        lefts = [self.started(left(top + (minimum(row, height - 1) if row else 0))) for row in range(product.tile_rows)]

        panel = Axis(nesting.names.fresh("panel"), ceildiv(self.columns.length, product.tile_columns))
        lane = nesting.names.fresh("lane")
        offsets = [start + symbol(lane) for start in range(0, product.tile_columns, product.lanes)]
        rights = [right(panel.at, offset) for offset in offsets]
        sums = [[self.declarations.add("sum", Scalar(self.dtype)) for _ in rights] for _ in lefts]
        zeros = (Tasklet(total.at(), constant(0, self.dtype)) for line in sums for total in line)
        step = tuple(
            Tasklet(total.at(combine="add"), Apply(self.dtype, self.of.product, (one, other)))
            for one, line in zip(lefts, sums, strict=True)
            for other, total in zip(rights, line, strict=True)
        )
        ahead = self.prefetch(rows.start // product.tile_rows, panel)
        columns = [panel.at * product.tile_columns + offset for offset in offsets]
        finish = (self.finish_in_registers if self.stores_directly() else self.finish_in_memory)(rows, columns, sums)
        locals = (*(total.name for line in sums for total in line), *self.of.locals)
        body = (*zeros, Map(self.depth, ahead + step), *finish)
        nesting.loop(panel)
        nesting.add((Lanes(lane, 0, product.lanes, 1, body, locals=locals, widths=(product.lanes,)),))

    def prefetch(self, tile: Index, panel: Axis) -> Body:
        """Each tile of rows asks for its share of the next block, so that memory is read while sums are added up."""
        product, size = self.product, self.product.itemsize
        if not self.next_block or not product.streams:
            return ()
        line = product.tile_columns * size
        pace = self.nesting.size("pace", ceildiv(line, ceildiv(self.rows.length, product.tile_rows)), line)
        steps = View.dense((panel.extent, *self.depth_shape))
        start = self.opaque(self.next_block.linear * size + tile * pace * panel.extent * steps.strides[0])
        offset = start + pace * steps.linear((panel.at, *(axis.at for axis in self.depth)))
        return (Prefetch(self.next_block.container, offset),)

    def opaque(self, value: Index) -> Index:
        name = self.nesting.names.fresh("start")
        self.nesting.open(lambda body: (Opaque(name, index_value(value), body),), self.nesting.facts)
        return symbol(name)

    def started(self, memlet: Memlet) -> Expr:
        """A row of the left operand, with its start computed outside the loops if that takes more than adding."""
        start = substitute(memlet.linear, {axis.name: 0 for axis in self.depth})
        if isinstance(start, int) or not any(atom.function for atom in start.atoms):
            return read(memlet)
        return read(at_position(memlet, memlet.linear - start + self.opaque(start)))

    def stores_directly(self) -> bool:
        cost = arithmetic_of(self.of.before + self.of.after)
        return (
            self.one_block and cost <= CHEAP_EPILOGUE and self.product.contiguous_epilogue and self.product.whole_tiles
        )

    def finish_in_registers(self, rows: _Range, columns: list[Index], sums: list[list[Container]]) -> Body:
        body: Body = ()
        for row, line in enumerate(sums):
            cells = zip(columns, line, strict=True)
            stores = tuple(s for at, total in cells for s in self.epilogue(rows.start + row, at, read(total.at())))
            there = row == 0 or rows.length == self.product.tile_rows
            body += stores if there else (IfElse(index_value(rows.length) > row, stores),)
        return body

    def finish_in_memory(self, rows: _Range, columns: list[Index], sums: list[list[Container]]) -> Body:
        """The sums wait in scratch for the later blocks of the depth, and then for the epilogue."""
        product, fresh = self.product, self.nesting.names.fresh
        base, height = (0, product.tile_rows) if self.one_block else (rows.start, self.block_rows)
        waiting = self.buffer("sums", (height, self.block_columns), product.lanes)
        down, across = Axis(fresh("row"), rows.length), Axis(fresh("column"), self.columns.length)
        epilogue = self.epilogue(rows.start + down.at, across.at, read(waiting(base + down.at, across.at)))
        after = self.schedule((Map((down, across), epilogue, locals=self.of.locals),), self.nesting.facts)
        self.nesting.add(after=after if self.one_block else (IfElse(self.is_last, after),))

        cells = [
            (waiting(base + row, at), total)
            for row, line in enumerate(sums)
            for at, total in zip(columns, line, strict=True)
        ]
        earlier = IfElse(self.is_later, tuple(Tasklet(total.at(combine="add"), read(slot)) for slot, total in cells))
        stores = tuple(Tasklet(slot, read(total.at())) for slot, total in cells)
        return stores if self.one_block else (earlier, *stores)

    def epilogue(self, row: Index, column: Index, value: Expr) -> Body:
        """What the map does around its sum, at one row and column of the block."""
        before, total = self.of.before, self.of.total
        match before:
            case (*others, Tasklet(output, Constant(bits=0))) if output == replace(total, combine=None):
                before, total = tuple(others), output
        rows = unflatten(self.rows.start + row, self.of.rows)
        place = Substitute({**rows, self.product.column.name: self.columns.start + column})
        return (*place.body(before), Tasklet(total, value), *place.body(self.of.after))
