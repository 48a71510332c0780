"""Opens the loops over the blocks of a product, and holds what the code for one block needs."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from sdfg.codegen.llvm.schedule.products.cutting import block_shape, cut_depth
from sdfg.codegen.llvm.schedule.products.plan import Product
from sdfg.codegen.llvm.schedule.products.rows import AtRow
from sdfg.codegen.llvm.schedule.threads import share
from sdfg.codegen.loops import Opaque, scope
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.restructure import tiles
from sdfg.ir.contraction import volume
from sdfg.ir.expr import Memlet, index_value
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv, constant_term, minimum, substitute, symbol, terms_of, total
from sdfg.ir.nodes import Axis, Body, IfElse, Map
from sdfg.ir.types import Array, Shape, View
from sdfg.passes.scope import Declarations

Schedule: TypeAlias = Callable[[Body, Facts], Body]


class Stretch(NamedTuple):
    start: Index
    length: Index


class Block:
    """With `upper`, sums below the diagonal are not wanted. `schedule` gives loops to copies and epilogues."""

    def __init__(self, product: Product, upper: bool, threads: bool, declarations: Declarations, schedule: Schedule):
        self.product, self.upper, self.declarations, self._schedule = product, upper, declarations, schedule
        self.nesting = nesting = Nesting(product.facts, declarations.names)
        self._buffers: list[str] = []
        self._starts: dict[Index, Index] = {}  # the symbols that stand for them

        self.cuts = cut_depth(product, nesting)
        self.goes_back = self.cuts.is_whole and not upper and product.goes_back
        self.whole_panels = self.goes_back or product.whole_tiles
        self.most_rows, self.most_columns = block_shape(product, self.cuts, nesting, threads, sides=1 + upper)
        rows, columns = self._open_sides(threads)
        self.rows = Stretch(rows.start, nesting.size("height", rows.length, self.most_rows))
        self.columns = Stretch(columns.start, nesting.size("width", columns.length, self.most_columns))
        nesting.open(lambda body: scope(body, tuple(self._buffers)), nesting.facts)

        outer, cut = self.cuts.outer, self.cuts.cut
        nesting.loop(*outer)
        self.depth_start, length = nesting.tiles("block", cut.extent, self.cuts.step)
        self.depth = (Axis(cut.name, length), *self.cuts.inner)
        self.to_block: dict[str, Index] = {cut.name: self.depth_start + cut.at}
        to_come = cut.extent - self.depth_start - length + total(axis.extent - 1 - axis.at for axis in outer)
        self.is_later = index_value(self.depth_start + total(axis.at for axis in outer)) > 0
        self.is_last = index_value(to_come).eq(0)

    def _open_sides(self, threads: bool) -> tuple[Stretch, Stretch]:
        product, fresh, columns = self.product, self.nesting.names.fresh, self.product.column.extent
        down, top, height = tiles(fresh("down"), volume(product.of.rows), self.most_rows)
        across, left, width = tiles(fresh("across"), columns, self.most_columns * (1 + self.upper))
        if threads:
            share(self.nesting, (*product.of.batch, across, down), product.work(self.most_rows * self.most_columns))
        else:
            self.nesting.loop(*product.of.batch, across, down)
        if self.upper:
            return self._open_triangle(across, down)
        if self.goes_back and across.extent != 1:
            last = columns - product.tile_columns
            left = self.nesting.size("left", minimum(left, last), last, 0)
            width = minimum(self.most_columns, columns - left)
        return Stretch(top, height), Stretch(left, width)

    def _open_triangle(self, across: Axis, down: Axis) -> tuple[Stretch, Stretch]:
        """A thread takes a block of columns from either side, which together are always equally high."""
        nesting, tile_rows, count = self.nesting, self.product.tile_rows, 2 * across.extent
        nesting.loop(side := Axis(nesting.names.fresh("side"), 2))
        number = across.at + side.at * (count - 1 - 2 * across.at)
        left = nesting.size("left", number * self.most_columns, count * self.most_columns, 0)
        width = minimum(self.most_columns, self.product.column.extent - left)
        each = ceildiv(left + width, down.extent * tile_rows) * tile_rows
        top = nesting.size("top", down.at * each, down.extent * self.most_rows, 0)
        height = minimum(each, left + width - top)
        is_there = (index_value(width) > 0) & (index_value(height) > 0)
        nesting.open(lambda body: (IfElse(is_there, body),), nesting.facts)
        return Stretch(top, height), Stretch(left, width)

    @property
    def step(self) -> Shape:
        """The indices of the depth."""
        return tuple(axis.at for axis in self.depth)

    def at(self, row: Index, column: Index) -> AtRow:
        column_name = self.product.column.name
        return AtRow(self.product.of.rows, self.rows.start + row, {column_name: self.columns.start + column})

    def first_column(self, panel: Index) -> Index:
        width = self.product.tile_columns
        return minimum(panel * width, self.columns.length - width) if self.goes_back else panel * width

    def scheduled(self, nest: Map, *within: Axis) -> Body:
        return self._schedule((nest,), self.nesting.facts.within(within))

    def buffer(self, stem: str, shape: Shape, padding: int) -> Callable[..., Memlet]:
        """Scratch, with padding after each step of its first axis so that these fall into different cache sets."""
        (far, *near), dtype = View.dense(shape).strides, self.product.of.total.dtype
        view = View(shape, (far + padding, *near))
        container = self.declarations.add(stem, Array(dtype, (shape[0], far + padding)))
        self._buffers.append(container.name)
        return lambda *index: Memlet(container.name, dtype, view, index)

    def started(self, index: Index, *inner: str) -> Index:
        """With what the depth and the `inner` symbols do not move computed now, if that takes more than adding.

        LLVM would otherwise compute it afresh in each step of the depth, whenever it is short of registers.
        """
        start = substitute(index, dict.fromkeys((*(axis.name for axis in self.depth), *inner), 0))
        if all(len(term) == 1 and not term[0].function for term, _ in terms_of(start) if term):
            return index
        start -= constant_term(start)
        if start not in self._starts:
            name = self.nesting.names.fresh("start")
            self.nesting.open(lambda body: (Opaque(name, index_value(start), body),), self.nesting.facts)
            self._starts[start] = symbol(name)
        return index - start + self._starts[start]
