"""What all matrix products share: which tile a work-group has, its operands there, and the statements after it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.loops import Kernel, below, bound, unrolled, when
from sdfg.codegen.opencl.schedule.context import Context, count_of, exceeds
from sdfg.codegen.opencl.schedule.spread import stage
from sdfg.codegen.restructure import memlets, tiles, unflatten
from sdfg.ir.collapse import at_position, collapse
from sdfg.ir.contraction import Contraction, volume
from sdfg.ir.expr import Expr, Memlet, constant, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, ceildiv, stride_of
from sdfg.ir.nodes import Axis, Body, Map, Tasklet
from sdfg.ir.rewrite import Substitute


def oriented(product: Contraction) -> Contraction:
    """With the columns along the memory of the result."""
    stores = [m for m in memlets(product.after) if m.container not in product.locals][:1]
    return product.transposed if any(stride_of(m.linear, product.rows[-1].name) == 1 for m in stores) else product


def tile_count(product: Contraction, rows: int, columns: int, facts: Facts) -> Index:
    across = ceildiv(count_of(product.rows, facts), rows) * ceildiv(count_of(product.columns, facts), columns)
    return count_of(product.batch, facts) * across


def keeps_busy(context: Context, tiles: Index, facts: Facts) -> bool:
    """Do the units, which take tiles in waves, work for three quarters of the time?"""
    units = context.gpu.units
    return exceeds(4 * tiles, 3 * units * ceildiv(tiles, units), facts)


class Operand(NamedTuple):
    """A factor within the current tile and turn. The extents of the axes are what is left of the matrix."""

    value: Expr
    side: Axis
    depth: Axis
    size: int  # of the tile along `side`
    along_depth: bool  # neighbours in memory lie along the depth

    def in_memory_order(self, depth: int) -> tuple[tuple[Axis, Axis], tuple[int, int]]:
        """The axes, and the tile's sizes along them."""
        if self.along_depth:
            return (self.side, self.depth), (self.size, depth)
        return (self.depth, self.side), (depth, self.size)


class Tiling:
    def __init__(
        self, context: Context, product: Contraction, facts: Facts, rows: int, columns: int, depth: int
    ) -> None:
        self.context, self.product, self.facts = context, product, facts
        fresh = context.declarations.names.fresh
        self.row, top, height = tiles(fresh("row"), count_of(product.rows, facts), rows)
        self.column, first, width = tiles(fresh("column"), count_of(product.columns, facts), columns)
        self.turn, start, length = tiles(fresh("turn"), count_of(product.depth, facts), depth)
        self.origin, self.extents = (top, first), (height, width)

        def operand(value: Expr, axes: tuple[Axis, ...], side: int, size: int) -> Operand:
            along, deep = context.axis("side", self.extents[side]), context.axis("k", length)
            is_deep = any(stride_of(m.linear, product.depth[-1].name) == 1 for m in value.memlets)
            is_wide = any(stride_of(m.linear, axes[-1].name) == 1 for m in value.memlets)
            holder = Tasklet(product.total, value)
            body = self._at((holder,), axes, self.origin[side] + along.at)
            (moved,) = self._at(body, product.depth, start + deep.at)
            return Operand(moved.expressions[0], along, deep, size, is_deep and (not is_wide or len(axes) == 1))

        self.operands = (
            operand(product.left, product.rows, 0, rows),
            operand(product.right, product.columns, 1, columns),
        )

    def _at(self, body: Body, axes: tuple[Axis, ...], position: Index, width: int = 1, element: Index = 0) -> Body:
        """The body at a row-major position among some axes, or at an element of the aligned vector that starts there.

        Axes that are contiguous need no division, and neither do the elements of a vector that stays within a row.
        """
        nest = collapse(Map(axes, body), self.facts)
        if len(nest.axes) < 2 or not self.context.divides(width, nest.indices[-1], self.facts):
            return Substitute(unflatten(position + element, nest.axes)).body(nest.body)
        places, last = unflatten(position, nest.axes), nest.axes[-1]
        places[last.name] = position // width % (last.extent // width) * width + element
        return Substitute(places).body(nest.body)

    def finish(self, row: Index, column: Index, first: Memlet, width: int) -> Body:
        """The statements after the product, for `width` neighbouring sums that start at a place in the tile."""
        context, product = self.context, self.product
        element, step = context.axis("e", width), context.axis("step", 1)
        added = Tasklet(product.total, read(at_position(first, first.linear + element.at)))
        start = Tasklet(replace(product.total, combine=None), constant(0, first.dtype))
        if product.before[-1:] == (start,):  # the sums started from zero too, and compilers keep an addition of it
            body: Body = (*product.before[:-1], replace(start, value=added.value), *product.after)
        else:
            body = (*product.before, added, *product.after)
        body = self._at(body, product.rows, self.origin[0] + row)
        body = self._at(body, product.columns, self.origin[1] + column, width, element.at)
        ragged = [
            not isinstance(extent, int) or extent != o.size
            for extent, o in zip(self.extents, self.operands, strict=True)
        ]
        in_rows = [below(row, self.extents[0])] * ragged[0]
        if not context.divides(width, self.extents[1], self.facts):
            return when(
                in_rows,
                unrolled(element, when([below(column + element.at, self.extents[1])], scope(body, product.locals))),
            )
        staged = stage(context, body, element, step, self.facts, (*product.locals, first.container), {})
        vector = staged.loads + unrolled(element, scope(staged.body, product.locals)) + staged.stores
        return when(
            in_rows + [below(column, self.extents[1])] * ragged[1], unrolled(step, scope(vector, staged.copies))
        )

    def kernel(self, threads: Axis, sums: Container, body: Body, shared: Sequence[Container], what: str) -> Kernel:
        axes = (*self.product.batch, self.row, self.column)
        groups = self.context.axis("group", count_of(self.product.batch, self.facts) * volume(axes[-2:]))
        for axis in axes:
            body = bound(axis, unflatten(groups.at, axes)[axis.name], body)
        names = tuple(container.name for container in shared)
        return Kernel(groups, threads, body, locals=(sums.name,), shared=names, description=what)
