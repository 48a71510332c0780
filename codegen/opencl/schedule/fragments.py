"""How the warps of a work-group hold a matrix product on NVIDIA's tensor cores.

Tiles of 16-bit factors are copied straight into shared memory, some turns ahead, and keep the order that they have in
memory. The 16-byte pieces of each row are permuted, so that the same piece of eight rows lies in eight different banks.
"""

from collections.abc import Callable

from sdfg.codegen.opencl.gpu import WARP
from sdfg.codegen.opencl.loops import AsyncMove, AwaitMoves, LoadFragments, below, unrolled, when
from sdfg.codegen.opencl.schedule.context import Context, small, trusted
from sdfg.codegen.opencl.schedule.tiling import Operand, Tiling
from sdfg.ir.expr import Apply, Expr, Memlet, Read, constant, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, stride_of
from sdfg.ir.nodes import Axis, Body, For, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.threads import Barrier
from sdfg.ir.types import DType

PIECE = 8  # elements in 16 bytes
FRAGMENT = 16  # the rows and the depth of one multiplication, which has half as many columns


def narrow(factor: Expr) -> Expr:
    """The 16-bit value that a factor widens, or else the factor."""
    is_cast = isinstance(factor, Apply) and factor.function == "cast"
    return factor.children[0] if is_cast else factor


class Sums:
    """A tile of results, of which each warp has a `part`.

    Of each multiplication a thread holds two neighbouring columns, in two rows that are eight apart.
    """

    def __init__(self, context: Context, dtype: DType, threads: Axis, columns: int, part: tuple[int, int]) -> None:
        self.context, self.lane = context, threads.at % WARP
        warp, across = threads.at // WARP, columns // part[1]
        self.corner = (warp // across * part[0], warp % across * part[1])
        self.high, self.wide = part[0] // FRAGMENT, 2 * part[1] // FRAGMENT
        self.array = context.array("sums", dtype, 4 * self.high * self.wide)

    def at(self, i: Index, j: Index, half: Index = 0, element: Index = 0) -> Memlet:
        return self.array.at(4 * (i * self.wide + j) + 2 * half + element)

    def place(self, i: Index, j: Index, half: Index) -> tuple[Index, Index]:
        """The row and the first column in the tile."""
        return self.corner[0] + i * FRAGMENT + half * 8 + self.lane // 4, self.corner[1] + j * 8 + self.lane % 4 * 2

    def each(self, body: Callable[[Index, Index], Body]) -> Body:
        """Statements for each of a warp's multiplications."""
        i, j = self.context.axis("i", self.high), self.context.axis("j", self.wide)
        return unrolled(i, unrolled(j, body(i.at, j.at)))

    def finish(self, tiling: Tiling) -> Body:
        half = self.context.axis("half", 2)
        return unrolled(
            half, self.each(lambda i, j: tiling.finish(*self.place(i, j, half.at), self.at(i, j, half.at), 2))
        )


class Stages:
    """The tiles of one factor that are under way."""

    def __init__(self, context: Context, facts: Facts, operand: Operand, depth: int, count: int, threads: Axis) -> None:
        self.context, self.facts, self.operand, self.count, self.threads = context, facts, operand, count, threads
        self.axes, (self.rows, self.length) = operand.in_memory_order(depth)
        self.array = context.array("tile", narrow(operand.value).dtype, count * depth * operand.size)

    def at_piece(self, turn: Index, row: Index, piece: Index, body: Callable[[Index], Body]) -> Body:
        """Statements that use the position of a piece."""
        pieces, start = self.length // PIECE, (turn % self.count * self.rows + row) * self.length
        swizzled = small(piece) ^ small(row % 8 // max(8 // pieces, 1))
        return trusted(self.context, swizzled, pieces, lambda at: body(start + at * PIECE))

    def fill(self, turn: Index) -> Body:
        context, (slow, fast), factor, threads = self.context, self.axes, narrow(self.operand.value), self.threads
        pieces = self.length // PIECE
        step, element = context.axis("step", self.rows * pieces // threads.extent), context.axis("e", PIECE)
        row, piece = step.at * (threads.extent // pieces) + threads.at // pieces, threads.at % pieces

        def at(offset: Index) -> Expr:
            return Substitute({slow.name: row, fast.name: piece * PIECE + offset}).expression(factor)

        def inside(offset: Index) -> list[Expr]:
            ends = ((row, slow.extent, self.rows), (piece * PIECE + offset, fast.extent, self.length))
            return [below(index, extent) for index, extent, whole in ends if extent != whole]

        def copy(start: Index) -> Body:
            place = self.array.at(start + element.at)
            value, zero = Tasklet(place, at(element.at)), Tasklet(place, constant(0, factor.dtype))
            slowly = unrolled(element, when(inside(element.at), (value,), (zero,)))
            match factor, at(0):
                case Read(memlet=memlet), Read(memlet=first) if not memlet.indirections:
                    if stride_of(memlet.linear, fast.name) == 1 and context.is_aligned(first, PIECE, self.facts):
                        return when(inside(PIECE - 1), (AsyncMove(self.array.at(start), read(first)),), slowly)
            return slowly

        return unrolled(step, self.at_piece(turn, row, piece, copy))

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


def pipelined(turn: Axis, stages: int, fills: Body, use: Callable[[Index], Body]) -> For:
    """A loop that fills the tiles of one turn while it uses those of an earlier one."""
    ahead = stages - 1
    body = (
        AwaitMoves(ahead - 1),
        Barrier(),
        *when([below(turn.at, turn.extent)], fills),
        *when([below(ahead - 1, turn.at)], use(turn.at - ahead)),
    )
    return For(turn.name, 0, turn.extent + ahead, 1, body)
