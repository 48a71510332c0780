"""The schedule of a matrix product: a register tile over packed panels.

    threads over batches, blocks of columns and blocks of rows:
        for each block of the depth:
            pack the right operand into panels, which stay in the second-level cache
            for each tile of rows:
                for each panel: sum the products of a tile in registers
                after the last block: run the epilogue on these rows

The left operand is broadcast from where it lies if it is plain memory. Each thread packs for itself, so threads never
wait for one another, and each sum is added up in the same order however the blocks are shared.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.threads import bind, share
from sdfg.codegen.loops import Lanes, scope
from sdfg.codegen.restructure import arrange, memlets, tiles, unflatten
from sdfg.ir.collapse import at_position
from sdfg.ir.contraction import Contraction, volume
from sdfg.ir.cost import arithmetic, estimate, likely
from sdfg.ir.expr import Constant, Expr, Memlet, Read, constant, index_value, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, ceildiv, maximum, minimum, stride_of, substitute, symbol
from sdfg.ir.nodes import Axis, Body, IfElse, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import Array, Scalar, Shape, View

if TYPE_CHECKING:
    from sdfg.codegen.llvm.schedule.nests import Scheduler

SHALLOW = 4  # products with no more depth than this are elementwise work
CHEAP_EPILOGUE = 6  # is repeated for each register of the tile, which saves storing the sums first


def _is_contiguous(value: Expr, axis: Axis) -> bool:
    return all(stride_of(memlet.linear, axis.name) in (0, 1) for memlet in value.memlets)


@dataclass(frozen=True)
class Product:
    """A contraction with one axis of columns, which take the lanes, and the shape of its register tile."""

    of: Contraction
    scheduler: Scheduler
    facts: Facts
    tile_rows: int
    vectors: int
    lanes: int

    @staticmethod
    def plan(found: Contraction, scheduler: Scheduler, facts: Facts) -> Product | None:
        """The cheapest way round and tile, or None if the product is too small to gain from one."""
        depth = arrange(Map(found.depth, (Tasklet(found.total, found.left * found.right),)), facts)
        (tasklet,) = depth.body
        left, right = tasklet.expressions[0].children
        found = replace(found, depth=depth.axes, left=left, right=right)
        lanes = tuning.lanes_of(found.total.dtype, scheduler.cpu.vector_bytes)
        if likely(SHALLOW, volume(found.depth), facts) or not all(
            facts.nonnegative(a.extent - 1) for a in found.depth + found.rows + found.columns
        ):
            return None
        options = []
        for way in (found, found.transposed):
            for column in way.columns:
                others = tuple(axis for axis in way.columns if axis != column)
                single = replace(way, batch=way.batch + others, columns=(column,))
                for vectors in range(1, 5):
                    most = min((scheduler.cpu.vector_registers - vectors - 1) // vectors, tuning.MAX_TILE_ROWS)
                    options += [Product(single, scheduler, facts, rows, vectors, lanes) for rows in range(most, 1, -1)]
        wide = any(likely(2 * axis.extent, lanes + 1, facts) for axis in found.rows + found.columns)
        return min(options, key=Product.cycles) if wide else None

    @property
    def column(self) -> Axis:
        return self.of.columns[0]

    @property
    def tile_columns(self) -> int:
        return self.vectors * self.lanes

    @property
    def itemsize(self) -> int:
        return self.of.total.dtype.itemsize

    @property
    def is_small(self) -> bool:
        """Are there too few tiles for the threads?"""
        tile = self.tile_rows * self.tile_columns
        return likely(tuning.FEW_PIECES * tile, volume(self.of.batch + self.of.rows + self.of.columns), self.facts)

    @property
    def left_in_place(self) -> bool:
        left, last = self.of.left, self.of.depth[-1]
        if not isinstance(left, Read) or left.children:
            return False
        strides = [stride_of(left.memlet.linear, axis.name) for axis in self.of.depth]
        near = strides[-1] is not None and likely(tuning.NEAR_STRIDE_BYTES, strides[-1] * self.itemsize, self.facts)
        return None not in strides and (near or likely(tuning.STRIP_ROWS, last.extent, self.facts))

    @property
    def right_in_place(self) -> bool:
        right = self.of.right
        if not isinstance(right, Read) or right.children or stride_of(right.memlet.linear, self.column.name) != 1:
            return False
        stride = stride_of(right.memlet.linear, self.of.depth[-1].name)
        return (
            stride is not None
            and likely(tuning.NEAR_STRIDE_BYTES, stride * self.itemsize, self.facts)
            and self.whole_tiles
        )

    @property
    def whole_tiles(self) -> bool:
        return self.facts.nonnegative(-(self.column.extent % self.tile_columns))

    def cycles(self) -> float:
        rows, columns, depth = (estimate(volume(a), self.facts) for a in (self.of.rows, self.of.columns, self.of.depth))
        batches = math.prod(estimate(axis.extent, self.facts) for axis in self.of.batch)
        if not isinstance(self.column.extent, int) and columns > self.tile_columns:
            panels = columns / self.tile_columns + self.vectors / 16  # it is not known how full the last one is
        else:
            panels = math.ceil(columns / self.tile_columns)
        sums, loads = self.tile_rows * self.vectors, self.tile_rows + self.vectors
        step = max(sums / 2, 4.5) + loads / 16
        compute = math.ceil(rows / self.tile_rows) * panels * (depth * step + sums + 8)
        pack = columns * depth * (0.2 if _is_contiguous(self.of.right, self.column) else 0.6)
        stage = 0 if self.left_in_place else rows * depth * 0.3 * math.ceil(columns / tuning.BLOCK_COLUMNS)
        stores = (memlet for memlet in memlets(self.of.after) if memlet.container not in self.of.locals)
        contiguous = all(stride_of(memlet.linear, self.column.name) in (0, 1) for memlet in stores)
        return batches * (
            compute
            + pack * math.ceil(rows / tuning.BLOCK_ROWS)
            + stage
            + rows * columns * (0.15 if contiguous else 0.8)
        )

    def schedule(self, threads: bool) -> Body:
        return _Builder(self, threads).body()


class _Builder:
    def __init__(self, product: Product, threads: bool) -> None:
        self.product, self.of, self.threads = product, product.of, threads
        self.scheduler, self.facts = product.scheduler, product.facts
        self.declarations = self.scheduler.declarations
        self.fresh = self.declarations.names.fresh
        self.dtype = self.of.total.dtype
        self.locals: list[str] = []

        # Blocks of the outermost axis of the depth, all of about one length.
        first, *inner = self.of.depth
        steps = max(tuning.DEPTH_BYTES // product.itemsize // estimate(volume(tuple(inner)), self.facts), 1)
        self.one_block = likely(steps, first.extent, self.facts)
        step = first.extent if self.one_block else ceildiv(first.extent, ceildiv(first.extent, steps))
        self.blocks, length = (
            (Axis(self.fresh("block"), 1), step) if self.one_block else tiles(self.fresh("block"), first.extent, step)
        )
        self.depth = (Axis(first.name, length), *inner)
        self.depth_shape = (step if self.one_block or isinstance(step, int) else steps, *(a.extent for a in inner))
        self.to_block = {first.name: self.blocks.at * step + first.at}

        self.rows, self.columns = volume(self.of.rows), product.column.extent
        self.block_rows, self.block_columns = self.block_shape()
        self.row_blocks, self.row_count = tiles(self.fresh("rows"), self.rows, self.block_rows)
        self.column_blocks, self.column_count = tiles(self.fresh("columns"), self.columns, self.block_columns)
        self.first_column = self.column_blocks.at * self.block_columns

    def block_shape(self) -> tuple[Index, Index]:
        """As large as the caches allow, and a multiple of the cores in number."""
        product, cpu = self.product, self.scheduler.cpu
        depth = math.prod(estimate(size, self.facts) for size in self.depth_shape)
        fitting = min(int(cpu.l2 * tuning.PACKED_SHARE) // (depth * product.itemsize), tuning.BLOCK_COLUMNS)
        panels, row_tiles = ceildiv(self.columns, product.tile_columns), ceildiv(self.rows, product.tile_rows)
        across = ceildiv(panels, max(fitting // product.tile_columns, 1))
        down = 1 if self.one_block else ceildiv(self.rows, tuning.BLOCK_ROWS)
        batches = volume(self.of.batch)
        if self.threads and not likely(batches, 4 * cpu.cores, self.facts):
            wanted = ceildiv(cpu.cores, batches)
            across = maximum(minimum(ceildiv(across * down, wanted) * wanted // down, panels // 2), across)
            down = maximum(ceildiv(ceildiv(across * down, wanted) * wanted, across), down)
        return ceildiv(row_tiles, down) * product.tile_rows, ceildiv(panels, across) * product.tile_columns

    def buffer(self, stem: str, shape: Shape, strides: Shape | None = None) -> tuple[Container, View]:
        view = View(shape, strides) if strides else View.dense(shape)
        container = self.declarations.add(stem, Array(self.dtype, view.shape[0] * view.strides[0]))
        self.locals.append(container.name)
        self.scheduler.cached.add(container.name)
        return container, view

    def at(self, buffer: tuple[Container, View], *index: Index) -> Memlet:
        return Memlet(buffer[0].name, self.dtype, buffer[1], index)

    def at_row(self, row: Index) -> dict[str, Index]:
        return unflatten(self.row_blocks.at * self.block_rows + row, self.of.rows)

    def body(self) -> Body:
        outer = (*self.of.batch, self.column_blocks, self.row_blocks)

        def inside(facts: Facts) -> Body:
            within = facts.within((self.blocks,))
            packing, right = self.pack(within)
            body = (Map((self.blocks,), (*packing, *self.sweep(right, within))),)
            return scope(body, tuple(self.locals))

        if not self.threads:
            return (Map(outer, inside(self.facts.within(outer))),)
        work = self.block_rows * self.block_columns * volume(self.of.depth)
        return share(outer, work, inside, self.facts, self.declarations.names)

    def pack(self, facts: Facts) -> tuple[Body, tuple[Container, View] | None]:
        """Copy a block of the right operand into panels as wide as the tile, the last one filled up with zeros."""
        if self.product.right_in_place:
            return (), None
        width = self.product.tile_columns
        shape = (self.block_columns // width, *self.depth_shape, width)
        far, *near = View.dense(shape).strides
        packed = self.buffer("packed", shape, (far + tuning.CACHE_LINE // self.product.itemsize, *near))
        depth = tuple(axis.at for axis in self.depth)

        def fill(panel: Index, lane: Axis, *panels: Axis, zero: bool = False) -> Map:
            place = {**self.to_block, lane.name: self.first_column + panel * width + lane.at}
            value = constant(0, self.dtype) if zero else Substitute(place).expression(self.of.right)
            return Map((*self.depth, *panels, lane), (Tasklet(self.at(packed, panel, *depth, lane.at), value),))

        panels, name = Axis(self.fresh("panel"), self.column_count // width), self.product.column.name
        body = self.scheduler.body((fill(panels.at, Axis(name, width), panels),), facts) if panels.extent != 0 else ()
        if not self.product.whole_tiles:
            rest = self.column_count % width
            last = (fill(panels.extent, Axis(name, width), zero=True), fill(panels.extent, Axis(name, rest)))
            body += (IfElse(index_value(rest) > 0, self.scheduler.body(last, facts)),)
        return body, packed

    def sweep(self, packed: tuple[Container, View] | None, facts: Facts) -> Body:
        """All rows of the block against the packed panels."""
        product = self.product
        if product.left_in_place:
            left = self.of.left.memlets[0]
            return self.row_tiles(0, self.row_count, lambda row: self.in_block(left, row), packed, facts)
        height = tuning.STAGED_TILES * product.tile_rows
        stages, count = tiles(self.fresh("stage"), self.row_count, height)
        row, depth = Axis(self.fresh("row"), count), tuple(axis.at for axis in self.depth)
        by_row = _is_contiguous(self.of.left, self.depth[-1])
        if by_row:
            far, *near = View.dense((height, *self.depth_shape)).strides
            staged = self.buffer("staged", (height, *self.depth_shape), (far + product.lanes, *near))
        else:
            staged = self.buffer("staged", (*self.depth_shape, height))

        def slot(at: Index) -> Memlet:
            return self.at(staged, at, *depth) if by_row else self.at(staged, *depth, at)

        value = Substitute({**self.to_block, **self.at_row(stages.at * height + row.at)}).expression(self.of.left)
        within = facts.within((stages,))
        copy = self.scheduler.body((Map((row, *self.depth), (Tasklet(slot(row.at), value),)),), within)
        return (Map((stages,), copy + self.row_tiles(stages.at * height, count, slot, packed, within)),)

    def in_block(self, memlet: Memlet, row: Index) -> Memlet:
        return at_position(memlet, substitute(memlet.linear, {**self.to_block, **self.at_row(row)}))

    def row_tiles(self, first: Index, count: Index, left, packed: tuple[Container, View] | None, facts: Facts) -> Body:  # type: ignore[no-untyped-def]
        """Rows from `first` of the block. A tile that sticks out repeats the last row, and stores none of the repeats."""
        product = self.product
        tile, height = tiles(self.fresh("tile"), count, product.tile_rows)
        top = tile.at * product.tile_rows
        if isinstance(self.rows, int) and self.rows % product.tile_rows == 0:
            height = product.tile_rows

        starts: dict[str, Index] = {}
        lefts = []
        for row in range(product.tile_rows):
            memlet = left(top + (minimum(row, height - 1) if row else 0))
            start = substitute(memlet.linear, {axis.name: 0 for axis in self.depth})
            if height == product.tile_rows and len(self.of.rows) == 1:
                lefts.append(read(memlet))
                continue
            name = self.fresh("start")
            starts[name] = start
            lefts.append(read(at_position(memlet, memlet.linear - start + symbol(name))))

        panel = Axis(self.fresh("panel"), ceildiv(self.column_count, product.tile_columns))
        lane = self.fresh("lane")
        columns = [
            panel.at * product.tile_columns + vector * product.lanes + symbol(lane) for vector in range(product.vectors)
        ]
        if packed is None:
            places = ({**self.to_block, product.column.name: self.first_column + column} for column in columns)
            rights = [Substitute(place).expression(self.of.right) for place in places]
        else:
            depth = tuple(axis.at for axis in self.depth)
            rights = [read(self.at(packed, panel.at, *depth, at - panel.at * product.tile_columns)) for at in columns]

        sums = [[self.declarations.add("sum", Scalar(self.dtype)) for _ in rights] for _ in lefts]
        cells = [(row, vector, total) for row, line in enumerate(sums) for vector, total in enumerate(line)]
        step = tuple(Tasklet(total.at(combine="add"), lefts[row] * rights[vector]) for row, vector, total in cells)
        kernel: Body = (*(Tasklet(total.at(), constant(0, self.dtype)) for *_, total in cells), Map(self.depth, step))

        after: Body = ()
        if self.stores_directly():
            for row, line in enumerate(sums):
                rows = first + top + row
                stores = tuple(
                    s
                    for at, total in zip(columns, line, strict=True)
                    for s in self.epilogue(rows, at, read(total.at()))
                )
                kernel += (
                    stores if row == 0 or height == product.tile_rows else (IfElse(index_value(height) > row, stores),)
                )
        else:
            shape = (product.tile_rows if self.one_block else self.block_rows, self.block_columns)
            waiting = self.buffer("sums", shape, (self.block_columns + product.lanes, 1))
            base = 0 if self.one_block else first + top
            for row, vector, total in cells:
                slot, value = self.at(waiting, base + row, columns[vector]), read(total.at())
                later = index_value(self.blocks.at) > 0
                kernel += (Tasklet(slot, value if self.one_block else select(later, read(slot) + value, value)),)
            down, across = Axis(self.fresh("row"), height), Axis(self.fresh("column"), self.column_count)
            finish = self.epilogue(first + top + down.at, across.at, read(self.at(waiting, base + down.at, across.at)))
            after = self.scheduler.body(
                (Map((down, across), finish, locals=self.of.locals),), facts.within((self.blocks, tile))
            )
            if not self.one_block:
                after = (IfElse(index_value(self.blocks.at).eq(index_value(self.blocks.extent - 1)), after),)
        locals = (*(total.name for *_, total in cells), *self.of.locals)
        registers = Lanes(lane, 0, product.lanes, 1, kernel, locals=locals, widths=(product.lanes,))
        return (Map((tile,), (*bind(starts, (Map((panel,), (registers,)),)), *after)),)

    def stores_directly(self) -> bool:
        epilogue = self.of.before + self.of.after
        cost = sum(arithmetic(value) for statement in epilogue for value in statement.expressions)
        contiguous = all(stride_of(memlet.linear, self.product.column.name) in (0, 1) for memlet in memlets(epilogue))
        return self.one_block and cost <= CHEAP_EPILOGUE and contiguous and self.product.whole_tiles

    def epilogue(self, row: Index, column: Index, value: Expr) -> Body:
        """What the map does around its sum, at one row and column of the block."""
        total = self.of.total
        before: list[Statement] = list(self.of.before)
        match before:
            case [*_, Tasklet(output, Constant(bits=0))] if output == replace(total, combine=None):
                before.pop()
                total = output
        place = Substitute({**self.at_row(row), self.product.column.name: self.first_column + column})
        return (*place.body(tuple(before)), Tasklet(total, value), *place.body(self.of.after))
