"""How the warps of a work-group hold a matrix product on NVIDIA's tensor cores.

Tiles of 16-bit factors are copied straight into shared memory, some turns ahead, and keep the order that they have in
memory, in blocks that are at most 128 bytes wide. The 16-byte pieces of each row are permuted, so that the same piece
of eight rows lies in eight different banks. That is also a layout which Hopper's tensor cores read by themselves.
"""

from __future__ import annotations

from collections.abc import Callable

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.gpu import WARP
from sdfg.codegen.opencl.loops import (
    AsyncMove,
    AwaitMoves,
    AwaitProducts,
    GroupMultiply,
    LoadFragments,
    Move,
    SharedFactor,
    TileMultiply,
    below,
    bound,
    unrolled,
    when,
)
from sdfg.codegen.opencl.schedule.collectives import shuffled
from sdfg.codegen.opencl.schedule.context import Context, small, trusted
from sdfg.codegen.opencl.schedule.tiling import Operand, Tiling
from sdfg.ir.expr import Apply, Expr, Memlet, Read, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, maximum, minimum, stride_of
from sdfg.ir.nodes import Axis, Body, For, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.threads import Barrier
from sdfg.ir.types import DTYPES, DType

WORD = DTYPES["uint32"]  # holds two factors
PIECE = 8  # elements in 16 bytes
BLOCK = 64  # elements in 128 bytes
FRAGMENT = 16  # the rows and the depth of one multiplication, which has half as many columns
GROUP_ROWS = 64  # of one multiplication by four warps


def narrow(factor: Expr) -> Expr:
    """The 16-bit value that a factor widens, or else the factor."""
    is_cast = isinstance(factor, Apply) and factor.function == "cast"
    return factor.children[0] if is_cast else factor


def is_straight(context: Context, operand: Operand, facts: Facts) -> bool:
    """Does it lie in memory as it is needed, in aligned pieces?"""
    factor, fast = narrow(operand.value), operand.depth if operand.along_depth else operand.side
    if not isinstance(factor, Read) or factor.memlet.indirections or stride_of(factor.memlet.linear, fast.name) != 1:
        return False
    return context.is_aligned(Substitute({fast.name: 0}).memlet(factor.memlet), PIECE, facts)


class Sums:
    """A tile of results, of which each warp has a `part`.

    Of each multiplication a thread holds two neighbouring columns, in two rows that are eight apart.
    """

    def __init__(self, context: Context, dtype: DType, threads: Axis, columns: int, part: tuple[int, int]) -> None:
        self.context, self.columns, self.lane = context, columns, threads.at % WARP
        warp, across = threads.at // WARP, columns // part[1]
        self.corner = (warp // across * part[0], warp % across * part[1])
        self.high, self.wide = part[0] // FRAGMENT, 2 * part[1] // FRAGMENT
        self.array = context.array("sums", dtype, 4 * self.high * self.wide)

    def at(self, i: Index, j: Index, half: Index = 0, element: Index = 0) -> Memlet:
        return self.array.at(4 * (i * self.wide + j) + 2 * half + element)

    def place(self, i: Index, j: Index, half: Index) -> tuple[Index, Index]:
        """The row and the first column in the tile."""
        return self.corner[0] + i * FRAGMENT + half * 8 + self.lane // 4, self.corner[1] + j * 8 + self.lane % 4 * 2

    def each(self, body: Callable[[Index, Index], Body], step: int = 1) -> Body:
        """Statements for each of a warp's multiplications, or for every `step`th of a row of them."""
        i, j = self.context.axis("i", self.high), self.context.axis("j", self.wide // step)
        return unrolled(i, unrolled(j, body(i.at, j.at * step)))

    def multiply(self, left: Container, start: Index, right: Container, dtype: DType) -> Body:
        """Each warp adds the product of fragments in registers."""
        name = dtype.name
        return self.each(lambda i, j: (TileMultiply(self.at(i, j), left.at(start + 4 * i), right.at(2 * j), name),))

    def by_warps(self, left: Stages, right: Stages, turn: Index) -> Body:
        """Add the product of two tiles."""
        context = self.context
        k = context.axis("k", left.steps)
        rows, columns = context.array("left", WORD, 4 * self.high), context.array("right", WORD, 2 * self.wide)
        loads = left.load(0, self, rows, turn, k.at) + right.load(1, self, columns, turn, k.at)
        return unrolled(k, scope(loads + self.multiply(rows, 0, columns, left.array.dtype), (rows.name, columns.name)))

    def by_groups(self, left: Stages, right: Stages, turn: Index) -> GroupMultiply:
        """Start to add the product of two tiles. Each warp must have 16 whole rows."""
        top = left.threads.at // (4 * WARP) * GROUP_ROWS
        factors = tuple((left.factor(turn, k, top), right.factor(turn, k)) for k in range(left.steps))
        return GroupMultiply(self.at(0, 0), self.columns, factors)

    def awaited(self, pending: int) -> AwaitProducts:
        return AwaitProducts(self.at(0, 0), self.columns, pending)

    def finish(self, tiling: Tiling, half: Index | None = None) -> Body:
        """The statements after the product, for one of each thread's two rows or for both."""
        if half is None:
            both = self.context.axis("half", 2)
            return unrolled(both, self.finish(tiling, both.at))
        if self.array.dtype.itemsize == 4:
            return self.each(lambda i, j: self._in_fours(tiling, i, j, half), 2)
        return self.each(lambda i, j: tiling.finish(*self.place(i, j, half), self.at(i, j, half), 2))

    def _in_fours(self, tiling: Tiling, i: Index, j: Index, half: Index) -> Body:
        """Neighbouring threads swap a pair, so that a row of 16-bit results fills a 32-byte sector of memory."""
        four, is_odd = self.context.array("four", self.array.dtype, 5), below(0, self.lane % 2)
        swaps: Body = ()
        spare = four.at(4)
        for element in (0, 1):
            low, high = four.at(element), four.at(element + 2)
            got = shuffled("shuffle_xor", select(is_odd, read(low), read(high)), 1)
            swaps += (
                Tasklet(low, read(self.at(i, j, half, element))),
                Tasklet(high, read(self.at(i, j + 1, half, element))),
                Tasklet(spare, got),
                Tasklet(low, select(is_odd, read(spare), read(low))),
                Tasklet(high, select(is_odd, read(high), read(spare))),
            )
        row, column = self.place(i, j, half)[0], self.corner[1] + (j + self.lane % 2) * 8 + self.lane // 2 % 2 * 4
        return scope(swaps + tiling.finish(row, column, four.at(0), 4), (four.name,))


class Stages:
    """The tiles of one factor that are under way."""

    def __init__(self, context: Context, facts: Facts, operand: Operand, depth: int, count: int, threads: Axis) -> None:
        self.context, self.facts, self.operand, self.count, self.threads = context, facts, operand, count, threads
        self.axes, (self.rows, self.length) = operand.in_memory_order(depth)
        self.steps, self.width = depth // FRAGMENT, min(self.length, BLOCK)
        self.array = context.array("tile", narrow(operand.value).dtype, count * depth * operand.size)

    def _row(self, turn: Index, row: Index, block: Index) -> Index:
        return turn % self.count * self.rows * self.length + (block * self.rows + row) * self.width

    def at_piece(self, turn: Index, row: Index, piece: Index, body: Callable[[Index], Body]) -> Body:
        """Statements that use the position of a piece."""
        pieces = self.width // PIECE
        start, swizzled = self._row(turn, row, piece // pieces), small(piece % pieces) ^ small(row % 8 // (8 // pieces))
        return trusted(self.context, swizzled, pieces, lambda at: body(start + at * PIECE))

    def fill(self, turn: Index) -> Body:
        context, (slow, fast), threads, pieces = self.context, self.axes, self.threads, self.length // PIECE
        step, element = context.axis("step", self.rows * pieces // threads.extent), context.axis("e", PIECE)
        row, piece = step.at * (threads.extent // pieces) + threads.at // pieces, threads.at % pieces

        def value(offset: Index) -> Expr:
            place = {slow.name: row, fast.name: piece * PIECE + offset}
            return Substitute(place).expression(narrow(self.operand.value))

        def each_piece(move: Callable[[Memlet], Tasklet]) -> Body:
            return unrolled(step, self.at_piece(turn, row, piece, lambda start: (move(self.array.at(start)),)))

        if is_straight(context, self.operand, self.facts):
            count = 1 if slow.extent == self.rows else minimum(maximum(slow.extent - row, 0), 1)
            count *= PIECE if fast.extent == self.length else minimum(maximum(fast.extent - piece * PIECE, 0), PIECE)
            return each_piece(lambda target: AsyncMove(target, value(0), count=count))
        held = context.array("held", self.array.dtype, step.extent * PIECE)  # it starts as zeros
        ends = ((row, slow.extent, self.rows), (piece * PIECE + element.at, fast.extent, self.length))
        inside = [below(index, extent) for index, extent, whole in ends if extent != whole]
        fetch = when(inside, (Tasklet(held.at(step.at * PIECE + element.at), value(element.at)),))
        stores = each_piece(lambda target: Move(target, read(held.at(step.at * PIECE)), width=PIECE))
        return scope(unrolled(step, unrolled(element, fetch)) + stores, (held.name,))

    def load(self, side: int, sums: Sums, fragments: Container, turn: Index, k: Index) -> Body:
        """The four matrices of the left factor (side 0) go down the rows first, and those of the right the depth."""
        block, along_depth = self.context.axis("block", (sums.high, sums.wide // 2)[side]), self.operand.along_depth
        low, high, line = sums.lane // 8 % 2, sums.lane // 16, sums.lane % 8
        along, deep = (low, high) if side == 0 else (high, low)
        along, deep = sums.corner[side] // PIECE + 2 * block.at + along, 2 * k + deep
        row, piece = (along * 8 + line, deep) if along_depth else (deep * 8 + line, along)

        def load(start: Index) -> Body:
            return (LoadFragments(fragments.at(4 * block.at), read(self.array.at(start)), transposed=not along_depth),)

        return unrolled(block, self.at_piece(turn, row, piece, load))

    def factor(self, turn: Index, k: int, start: Index = 0) -> SharedFactor:
        """Step `k` of the depth for a `GroupMultiply`, from `start` on along the side."""
        row, column = (start, k * FRAGMENT) if self.operand.along_depth else (k * FRAGMENT, start)
        first = self.array.at(self._row(turn, row, column // self.width) + column % self.width)
        return SharedFactor(first, not self.operand.along_depth, 2 * self.width, 2 * self.width * self.rows)


def pipelined(context: Context, turn: Axis, ahead: int, fills: Body, use: Callable[[Index, Body], Body]) -> Body:
    """Loops that fill the tiles of each turn `ahead` turns early. `use` makes a turn around a later one's fills."""
    early, current, wait = context.axis("early", ahead), context.axis("turn", turn.extent), AwaitMoves(ahead - 1)

    def filled(at: Index) -> Body:
        return when([below(at, turn.extent)], bound(turn, at, fills))

    steady = (wait, Barrier(), *use(current.at, filled(current.at + ahead)))
    return For(early.name, 0, ahead, 1, (wait, *filled(early.at))), For(current.name, 0, turn.extent, 1, steady)
