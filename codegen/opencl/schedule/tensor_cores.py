"""Products of 16-bit floats on NVIDIA's tensor cores."""

from typing import NamedTuple

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.gpu import WARP
from sdfg.codegen.opencl.loops import Kernel, TileMultiply, unrolled
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, exceeds
from sdfg.codegen.opencl.schedule.fragments import FRAGMENT, Stages, Sums, narrow, pipelined
from sdfg.codegen.opencl.schedule.tiling import Tiling
from sdfg.ir.contraction import Contraction, volume
from sdfg.ir.expr import Expr
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv
from sdfg.ir.nodes import Body
from sdfg.ir.types import DTYPES, FLOAT32, kind

WORD = DTYPES["uint32"]  # holds two factors


class Shape(NamedTuple):
    rows: int
    columns: int
    warp_rows: int
    warp_columns: int
    depth: int
    stages: int


def are_narrow(context: Context, *factors: Expr) -> bool:
    """Are they 16-bit floats of one dtype, widened to float32, on a device with tensor cores?"""
    dtype, *others = {narrow(factor).dtype for factor in factors}
    is_narrow = not others and kind(dtype) == "f" and dtype.itemsize == 2
    return context.gpu.tensor_cores and is_narrow and factors[0].dtype == FLOAT32


def tensor_kernel(context: Context, product: Contraction, facts: Facts) -> Kernel:
    shape = _shape(context, product, facts)
    tiling = Tiling(context, product, facts, shape.rows, shape.columns, shape.depth)
    threads = context.axis("thread", WARP * (shape.rows // shape.warp_rows) * (shape.columns // shape.warp_columns))
    sums = Sums(context, FLOAT32, threads, shape.columns, (shape.warp_rows, shape.warp_columns))
    tiles = [Stages(context, facts, operand, shape.depth, shape.stages, threads) for operand in tiling.operands]

    def multiply(turn: Index) -> Body:
        k, element = context.axis("k", shape.depth // FRAGMENT), tiles[0].array.dtype.name
        left, right = context.array("left", WORD, 4 * sums.high), context.array("right", WORD, 2 * sums.wide)
        body = tiles[0].load(0, sums, left, turn, k.at) + tiles[1].load(1, sums, right, turn, k.at)
        body += sums.each(lambda i, j: (TileMultiply(sums.at(i, j), left.at(4 * i), right.at(2 * j), element),))
        return unrolled(k, scope(body, (left.name, right.name)))

    loop = pipelined(tiling.turn, shape.stages, sum((tile.fill(tiling.turn.at) for tile in tiles), ()), multiply)
    what = f"matrix product in tiles of {shape.rows} x {shape.columns}, on tensor cores"
    return tiling.kernel(threads, sums.array, (loop, *sums.finish(tiling)), [tile.array for tile in tiles], what)


def _shape(context: Context, product: Contraction, facts: Facts) -> Shape:
    """The largest tile that leaves no unit idle."""
    large, lesser = (Shape(*shape) for shape in tuning.TENSOR_TILES)
    tiles = ceildiv(volume(product.rows), large.rows) * ceildiv(volume(product.columns), large.columns)
    filled = all(exceeds(volume(side), lesser.rows, facts) for side in (product.rows, product.columns))
    return large if filled and exceeds(tiles * volume(product.batch), context.gpu.units * 3 // 4, facts) else lesser
