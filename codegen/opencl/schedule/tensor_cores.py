"""Products of 16-bit floats on NVIDIA's tensor cores.

Tiles are copied straight into shared memory, several turns ahead, and keep the order that they have in memory. The
16-byte pieces of each row are permuted, so that the same piece of eight rows lies in eight different banks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.gpu import WARP
from sdfg.codegen.opencl.loops import AsyncMove, AwaitMoves, Kernel, LoadFragments, TileMultiply, below, unrolled, when
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, exceeds, small, trusted
from sdfg.codegen.opencl.schedule.tiling import Operand, Tiling
from sdfg.ir.contraction import Contraction, volume
from sdfg.ir.expr import Apply, Expr, Read, constant, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, ceildiv, stride_of
from sdfg.ir.nodes import Body, For, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.threads import Barrier
from sdfg.ir.types import FLOAT32

PIECE = 8  # elements in 16 bytes
FRAGMENT = 16  # the rows and the depth of one multiplication, which has half as many columns


class Shape(NamedTuple):
    rows: int
    columns: int
    warp_rows: int
    warp_columns: int
    depth: int
    stages: int


def _narrow(factor: Expr) -> Expr:
    """The 16-bit value that a factor widens, or else the factor."""
    is_cast = isinstance(factor, Apply) and factor.function == "cast"
    return factor.children[0] if is_cast else factor


def tensor_tile(context: Context, product: Contraction, facts: Facts) -> Shape | None:
    """The largest tile that leaves no unit idle, if tensor cores can do the product."""
    dtypes = {_narrow(factor).dtype.name for factor in (product.left, product.right)}
    if not context.gpu.tensor_cores or product.total.dtype != FLOAT32 or dtypes not in ({"float16"}, {"bfloat16"}):
        return None
    large, lesser = (Shape(*shape) for shape in tuning.TENSOR_TILES)
    tiles = ceildiv(volume(product.rows), large.rows) * ceildiv(volume(product.columns), large.columns)
    filled = all(exceeds(volume(side), lesser.rows, facts) for side in (product.rows, product.columns))
    return large if filled and exceeds(tiles * volume(product.batch), context.gpu.units * 3 // 4, facts) else lesser


class TensorProduct:
    def __init__(self, context: Context, product: Contraction, facts: Facts, shape: Shape) -> None:
        self.context, self.facts, self.shape = context, facts, shape
        self.tiling = Tiling(context, product, facts, shape.rows, shape.columns, shape.depth)
        self.dtype = _narrow(product.left).dtype
        across = shape.columns // shape.warp_columns
        self.count = WARP * across * shape.rows // shape.warp_rows
        self.threads = context.axis("thread", self.count)
        warp, self.lane = self.threads.at // WARP, self.threads.at % WARP
        self.corner = (warp // across * shape.warp_rows, warp % across * shape.warp_columns)
        self.high, self.wide = shape.warp_rows // FRAGMENT, 2 * shape.warp_columns // FRAGMENT
        self.sums = context.array("sums", FLOAT32, 4 * self.high * self.wide)
        sizes = (shape.stages * shape.depth * operand.size for operand in self.tiling.operands)
        self.tiles = [context.array("tile", self.dtype, size) for size in sizes]

    def kernel(self) -> Kernel:
        turn, ahead = self.tiling.turn, self.shape.stages - 1
        fills = sum(map(self.fill, self.tiling.operands, self.tiles), ())
        body = (
            AwaitMoves(ahead - 1),
            Barrier(),
            *when([below(turn.at, turn.extent)], fills),
            *when([below(ahead - 1, turn.at)], self.multiply((turn.at + 1) % self.shape.stages)),
        )
        loop = For(turn.name, 0, turn.extent + ahead, 1, body)
        what = f"matrix product in tiles of {self.shape.rows} x {self.shape.columns}, on tensor cores"
        return self.tiling.kernel(self.threads, self.sums, (loop, *self.finish()), self.tiles, what)

    def at_piece(self, operand: Operand, stage: Index, row: Index, piece: Index, body: Callable[[Index], Body]) -> Body:
        """Statements that use the position of a piece in a tile."""
        rows, length = operand.in_memory_order(self.shape.depth)[1]
        pieces = length // PIECE
        swizzled = small(piece) ^ small(row % 8 // max(8 // pieces, 1))
        return trusted(self.context, swizzled, pieces, lambda at: body((stage * rows + row) * length + at * PIECE))

    def fill(self, operand: Operand, tile: Container) -> Body:
        context = self.context
        (slow, fast), (rows, length) = operand.in_memory_order(self.shape.depth)
        pieces = length // PIECE
        step, element = context.axis("step", rows * pieces // self.count), context.axis("e", PIECE)
        row, piece = step.at * (self.count // pieces) + self.threads.at // pieces, self.threads.at % pieces

        def at(offset: Index) -> Expr:
            return Substitute({slow.name: row, fast.name: piece * PIECE + offset}).expression(_narrow(operand.value))

        def inside(offset: Index) -> list[Expr]:
            ends = ((row, slow.extent, rows), (piece * PIECE + offset, fast.extent, length))
            return [below(index, extent) for index, extent, whole in ends if extent != whole]

        def copy(start: Index) -> Body:
            value, zero = (Tasklet(tile.at(start + element.at), v) for v in (at(element.at), constant(0, self.dtype)))
            slowly = unrolled(element, when(inside(element.at), (value,), (zero,)))
            match _narrow(operand.value), at(0):
                case Read(memlet=memlet), Read(memlet=first) if not memlet.indirections:
                    if stride_of(memlet.linear, fast.name) == 1 and context.is_aligned(first, PIECE, self.facts):
                        return when(inside(PIECE - 1), (AsyncMove(tile.at(start), read(first)),), slowly)
            return slowly

        return unrolled(step, self.at_piece(operand, self.tiling.turn.at % self.shape.stages, row, piece, copy))

    def load(self, side: int, fragments: Container, stage: Index, k: Index) -> Body:
        """The four matrices of the left factor go down the rows first, and those of the right down the depth."""
        operand, tile = self.tiling.operands[side], self.tiles[side]
        block = self.context.axis("block", (self.high, self.wide // 2)[side])
        low, high, line = self.lane // 8 % 2, self.lane // 16, self.lane % 8
        along, deep = (low, high) if side == 0 else (high, low)
        along, deep = self.corner[side] // PIECE + 2 * block.at + along, 2 * k + deep
        row, piece = (along * 8 + line, deep) if operand.along_depth else (deep * 8 + line, along)

        def load(start: Index) -> Body:
            return (
                LoadFragments(fragments.at(4 * block.at), read(tile.at(start)), transposed=not operand.along_depth),
            )

        return unrolled(block, self.at_piece(operand, stage, row, piece, load))

    def multiply(self, stage: Index) -> Body:
        context, word = self.context, np.dtype(np.uint32)
        k = context.axis("k", self.shape.depth // FRAGMENT)
        fragments = context.array("left", word, 4 * self.high), context.array("right", word, 2 * self.wide)
        body = self.load(0, fragments[0], stage, k.at) + self.load(1, fragments[1], stage, k.at)
        i, j = context.axis("i", self.high), context.axis("j", self.wide)
        total = self.sums.at(4 * (i.at * self.wide + j.at))
        multiply = TileMultiply(total, fragments[0].at(4 * i.at), fragments[1].at(2 * j.at), self.dtype.name)
        return unrolled(k, scope(body + unrolled(i, unrolled(j, (multiply,))), tuple(f.name for f in fragments)))

    def finish(self) -> Body:
        """Of each multiplication a thread holds two neighbouring columns, in two rows that are eight apart."""
        i, j, half = (self.context.axis(*axis) for axis in (("i", self.high), ("j", self.wide), ("half", 2)))
        row = self.corner[0] + i.at * FRAGMENT + half.at * 8 + self.lane // 4
        column = self.corner[1] + j.at * 8 + self.lane % 4 * 2
        body = self.tiling.finish(row, column, self.sums.at(4 * (i.at * self.wide + j.at) + 2 * half.at), 2)
        return unrolled(i, unrolled(half, unrolled(j, body)))
