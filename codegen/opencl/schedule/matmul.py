"""Matrix products: each work-group computes a tile of the result from tiles of the operands in shared memory.

The operands are any expressions, so their producers and a convolution's windows are computed while tiles are filled.
The sums stay in registers until the statements after the product have used them.
"""

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.gpu import WARP
from sdfg.codegen.opencl.loops import Kernel, Move, TileMultiply, below, unrolled, when
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, exceeds, power_of_two
from sdfg.codegen.opencl.schedule.fragments import FRAGMENT, Sums
from sdfg.codegen.opencl.schedule.spread import Spread, vector_width
from sdfg.codegen.opencl.schedule.tensor_cores import are_narrow, tensor_kernel, tensor_shape
from sdfg.codegen.opencl.schedule.tiling import Operand, Tiling, keeps_busy, tile_count
from sdfg.ir.contraction import Contraction, volume
from sdfg.ir.expr import constant, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, ceildiv
from sdfg.ir.nodes import Body, For, Map, Tasklet
from sdfg.ir.threads import Barrier
from sdfg.ir.types import BOOL, FLOAT64

PADDING = 4  # elements after each row of a tile, against bank conflicts
DOUBLE_DEPTH = 4  # of one multiplication of float64 on tensor cores


def is_tiled(context: Context, product: Contraction, facts: Facts) -> bool:
    """Is it large enough on every side for tiles to pay?"""
    sides = (product.rows, product.columns, product.depth)
    whole = volume(product.batch + product.rows + product.columns + product.depth)
    thinnest = 2 if are_narrow(context, product.left, product.right) else tuning.THINNEST
    return (
        product.total.dtype != BOOL
        and bool(_fitting(context))
        and exceeds(volume(product.rows + product.columns), tuning.SMALLEST_PRODUCT - 1, facts)
        and all(exceeds(volume(side), thinnest - 1, facts) for side in sides)
        and exceeds(whole, tuning.DETAILED // 4, facts)
    )


def _fitting(context: Context) -> list[int]:
    """The sides of the tiles for which the device has the threads and the shared memory."""
    room = context.gpu.local_bytes // (4 * tuning.TILE_DEPTH * 4)  # for four tiles
    sides = tuning.TILE_SIDES.items()
    return [side for side, (threads, _) in sides if side + PADDING <= room and threads**2 <= context.group]


def _sides(context: Context, product: Contraction, facts: Facts) -> tuple[int, int]:
    """The largest tile that is not mostly empty, and that keeps the units busy."""
    sides = _fitting(context)
    rows, columns = (
        next((side for side in sides if not exceeds(volume(axes), side, facts)), sides[-1])
        for axes in (product.rows, product.columns)
    )
    if product.total.dtype.itemsize == 8:
        columns = min(columns, 64)  # or the sums would not fit in registers
    if keeps_busy(context, ceildiv(tile_count(product, rows, columns, facts), 2), facts):  # a unit takes two at once
        return rows, columns
    columns = min(columns, 64)
    are_enough = exceeds(tile_count(product, rows, columns, facts), context.gpu.units * 3 // 4, facts)
    return rows if are_enough else min(rows, 64), columns


def split_depth(context: Context, product: Contraction, facts: Facts) -> int | None:
    """How much of the first axis of the depth one piece takes, if tiles are so few that several groups share each."""
    units, least = context.gpu.units, tuning.SPLIT_DEPTH
    if are_narrow(context, product.left, product.right):  # these take so little time that a second launch seldom pays
        sides, units, least = tensor_shape(context, product, facts)[:2], units // 3, least * tuning.TENSOR_SPLIT_DEPTH
    else:
        sides = _sides(context, product, facts)
    tiles, depth, deeper = tile_count(product, *sides, facts), product.depth[0].extent, volume(product.depth[1:])
    if not context.detailed or not isinstance(deeper, int) or exceeds(tiles, units, facts):
        return None
    size = power_of_two(-(-least // max(deeper, 1)))
    while exceeds(tiles * ceildiv(depth, size), tuning.SPLIT_GROUPS * units, facts):
        size *= 2
    return size if exceeds(depth, 2 * size - 1, facts) else None


def product_kernel(context: Context, product: Contraction, facts: Facts) -> Body:
    if are_narrow(context, product.left, product.right):
        return (tensor_kernel(context, product, facts),)
    sides = _sides(context, product, facts)
    is_double = context.gpu.double_tensor_cores and product.total.dtype == FLOAT64 and min(sides) >= 2 * FRAGMENT
    return ((_DoubleProduct if is_double else _Product)(context, product, facts, sides).kernel(),)


class _Product:
    """While one pair of tiles is multiplied, the next is on its way from memory into registers."""

    note = ""

    def __init__(self, context: Context, product: Contraction, facts: Facts, sides: tuple[int, int]) -> None:
        self.context, self.facts, self.dtype = context, facts, product.total.dtype
        self.sides, self.depth = sides, tuning.TILE_DEPTH * 4 // max(self.dtype.itemsize, 4)
        self.tiling = Tiling(context, product, facts, *self.sides, self.depth)
        self.deal()

    def deal(self) -> None:
        """Choose the threads, and the sums that each holds."""
        context = self.context
        (high, self.rows), (wide, self.columns) = (tuning.TILE_SIDES[side] for side in self.sides)
        self.threads = context.axis("thread", high * wide)
        # A warp covers 4 by 8 threads, so that it reads few distinct vectors of either tile.
        thread, warps = self.threads.at, wide // 8
        self.places = (thread // 8 % 4 + thread // (32 * warps) * 4, thread % 8 + thread // 32 % warps * 8)
        self.sums = context.array("sums", self.dtype, self.rows * self.columns)

    def kernel(self) -> Kernel:
        tiling, turn = self.tiling, self.tiling.turn
        tiles = [self.context.array("tile", self.dtype, 2 * self.depth * (side + PADDING)) for side in self.sides]
        fetches, fills, copies = zip(*map(self.filling, tiling.operands, tiles), strict=True)
        more = [below(turn.at, turn.extent)]
        body = (
            *when(more, sum(fetches, ())),
            *when([below(0, turn.at)], self.multiply(tiles)),
            *when(more, sum(fills, ())),
            Barrier(),
        )
        loop = For(turn.name, 0, turn.extent + 1, 1, body, locals=sum(copies, ()))
        what = f"matrix product in tiles of {self.sides[0]} x {self.sides[1]}{self.note}"
        return tiling.kernel(self.threads, self.sums, (loop, *self.finish()), tiles, what)

    def filling(self, operand: Operand, tile: Container) -> tuple[Body, Body, tuple[str, ...]]:
        """The loads of the current turn, the stores that put them in a tile, and the registers between the two."""
        assert isinstance(self.threads.extent, int)
        row = self.tiling.turn.at % 2 * self.depth + operand.depth.at
        place = tile.at(row * (operand.size + PADDING) + operand.side.at)
        axes, capacity = operand.in_memory_order(self.depth)
        nest, zeros = (Map(axes, (Tasklet(place, value),)) for value in (operand.value, constant(0, self.dtype)))
        width = min(vector_width(self.context, nest, self.facts, (tile.name,)), 4)
        steps = operand.size * self.depth
        spread = Spread(
            self.context, nest.indices, self.facts, self.threads.at, self.threads.extent, width, steps, capacity
        )
        staged = spread.stage(spread.enter(nest), ())
        within = [below(at, size) for at, size in zip(spread.starts[:1], capacity, strict=False)]
        padding = when(within, spread.vector(spread.enter(zeros), ()))
        return spread.fetch(staged), spread.compute(staged, (), padding), staged.copies

    def position(self, side: int, part: Index) -> Index:
        """Where in the tile one of this thread's vectors starts, along the rows (0) or the columns (1)."""
        threads, each = tuning.TILE_SIDES[self.sides[side]]
        return (part * threads + self.places[side]) * min(each, 4)

    def multiply(self, tiles: list[Container]) -> Body:
        context = self.context
        k, i, j = context.axis("k", self.depth), context.axis("i", self.rows), context.axis("j", self.columns)
        factors = [context.array("factors", self.dtype, each) for each in (self.rows, self.columns)]
        body: Body = ()
        for side, each in enumerate((self.rows, self.columns)):
            width, row = min(each, 4), (self.tiling.turn.at + 1) % 2 * self.depth + k.at
            part = context.axis("part", each // width)
            source = tiles[side].at(row * (self.sides[side] + PADDING) + self.position(side, part.at))
            body += unrolled(part, (Move(factors[side].at(part.at * width), read(source), width=width),))
        total = self.sums.at(i.at * self.columns + j.at, combine="add")
        body += unrolled(i, unrolled(j, (Tasklet(total, read(factors[0].at(i.at)) * read(factors[1].at(j.at))),)))
        return unrolled(k, scope(body, tuple(factor.name for factor in factors)))

    def finish(self) -> Body:
        high, wide = min(self.rows, 4), min(self.columns, 4)
        band, line = self.context.axis("band", self.rows // high), self.context.axis("line", high)
        part = self.context.axis("part", self.columns // wide)
        first = self.sums.at((band.at * high + line.at) * self.columns + part.at * wide)
        body = self.tiling.finish(self.position(0, band.at) + line.at, self.position(1, part.at), first, wide)
        return unrolled(band, unrolled(line, unrolled(part, body)))


class _DoubleProduct(_Product):
    """The same tiles, multiplied by tensor cores, which round float64 as other instructions do."""

    note = ", on tensor cores"

    def deal(self) -> None:
        self.threads = self.context.axis("thread", 4 * WARP)
        quarter = (self.sides[0] // 2, self.sides[1] // 2)
        self.warp = Sums(self.context, FLOAT64, self.threads, self.sides[1], quarter)
        self.sums = self.warp.array

    def multiply(self, tiles: list[Container]) -> Body:
        """Of each eight rows or columns, a thread reads one element."""
        context, warp = self.context, self.warp
        k = context.axis("k", self.depth // DOUBLE_DEPTH)
        row = (self.tiling.turn.at + 1) % 2 * self.depth + k.at * DOUBLE_DEPTH + warp.lane % 4
        left, right = factors = [context.array("factors", FLOAT64, side // FRAGMENT) for side in self.sides]
        body: Body = ()
        for side, size in enumerate(self.sides):
            block = context.axis("block", size // FRAGMENT)
            source = tiles[side].at(row * (size + PADDING) + warp.corner[side] + 8 * block.at + warp.lane // 4)
            body += unrolled(block, (Tasklet(factors[side].at(block.at), read(source)),))
        body += warp.each(lambda i, j: (TileMultiply(warp.at(i, j), left.at(2 * i), right.at(j), "float64"),))
        return unrolled(k, scope(body, (left.name, right.name)))

    def finish(self) -> Body:
        return self.warp.finish(self.tiling)
