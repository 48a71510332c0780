"""Products of 16-bit floats on NVIDIA's tensor cores."""

from dataclasses import replace
from typing import NamedTuple

from sdfg.codegen.opencl.gpu import WARP
from sdfg.codegen.opencl.loops import Kernel
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, count_of, exceeds
from sdfg.codegen.opencl.schedule.fragments import PIECE, Stages, Sums, is_straight, narrow, pipelined
from sdfg.codegen.opencl.schedule.tiling import Tiling, keeps_busy, tile_count
from sdfg.codegen.restructure import clamped
from sdfg.ir.contraction import Contraction, volume
from sdfg.ir.expr import Expr, Memlet, cast, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv
from sdfg.ir.nodes import Axis, Body, Map, Tasklet
from sdfg.ir.types import FLOAT32, View, kind


class Shape(NamedTuple):
    rows: int
    columns: int
    warp_rows: int
    warp_columns: int
    depth: int
    stages: int
    lag: int  # turns that the tensor cores may still work on while the next are started


def are_narrow(context: Context, *factors: Expr) -> bool:
    """Are they 16-bit floats of one dtype, widened to float32, on a device with tensor cores?"""
    dtype, *others = {narrow(factor).dtype for factor in factors}
    is_narrow = not others and kind(dtype) == "f" and dtype.itemsize == 2
    return context.gpu.tensor_cores and is_narrow and factors[0].dtype == FLOAT32


def tensor_shape(context: Context, product: Contraction, facts: Facts) -> Shape:
    """The largest tile that is not half empty, and that keeps the units busy."""
    *large, least = map(Shape._make, tuning.GROUP_TILES if context.gpu.warp_groups else tuning.WARP_TILES)
    for shape in large:
        sides = ((product.rows, shape.rows), (product.columns, shape.columns))
        is_filled = all(exceeds(volume(axes), size // 2, facts) for axes, size in sides)
        if is_filled and keeps_busy(context, tile_count(product, *shape[:2], facts), facts):
            return shape
    return least


def straightened(context: Context, product: Contraction, facts: Facts) -> tuple[list[Map], Contraction]:
    """Maps that write out the factors which cannot be copied straight but fill many tiles, and the product of those."""
    copies, shape = [], tensor_shape(context, product, facts)
    operands = Tiling(context, product, facts, shape.rows, shape.columns, shape.depth).operands
    sides = (("left", product.rows, product.columns), ("right", product.columns, product.rows))
    for operand, (field, axes, others) in zip(operands, sides, strict=True):
        value = narrow(getattr(product, field))
        batch = tuple(axis for axis in product.batch if axis.name in value.symbols)
        size = volume(batch + axes + product.depth) * value.dtype.itemsize
        if is_straight(context, operand, facts) or not exceeds(volume(others), tuning.WORTH_A_COPY, facts):
            continue
        if not exceeds(size, tuning.BETWEEN_KERNELS, facts):
            slow, fast = (axes, product.depth) if operand.along_depth else (product.depth, axes)
            copies.append(_copy(context, value, batch + slow, fast, facts))
            (place,) = copies[-1].body[0].stores
            product = replace(product, **{field: cast(read(place), FLOAT32)})  # type: ignore[arg-type]
    return copies, product


def _copy(context: Context, value: Expr, slow: tuple[Axis, ...], fast: tuple[Axis, ...], facts: Facts) -> Map:
    """To a new matrix, whose rows are filled up to whole pieces."""
    length = ceildiv(count_of(fast, facts), PIECE) * PIECE
    outer, inner = (View.dense(tuple(clamped(axis.extent, facts) for axis in axes)) for axes in (slow, fast))
    view = View(outer.shape + inner.shape, (*(stride * length for stride in outer.strides), *inner.strides))
    array = context.array("factor", value.dtype, count_of(slow, facts) * length)
    place = Memlet(array.name, array.dtype, view, tuple(axis.at for axis in slow + fast))
    return Map(slow + fast, (Tasklet(place, value),))


def tensor_kernel(context: Context, product: Contraction, facts: Facts) -> Kernel:
    shape = tensor_shape(context, product, facts)
    tiling = Tiling(context, product, facts, shape.rows, shape.columns, shape.depth)
    if not all(is_straight(context, operand, facts) for operand in tiling.operands):
        shape = shape._replace(stages=2, lag=0)  # its threads wait for their loads, so a unit should hold more groups
    threads = context.axis("thread", WARP * (shape.rows // shape.warp_rows) * (shape.columns // shape.warp_columns))
    sums = Sums(context, FLOAT32, threads, shape.columns, (shape.warp_rows, shape.warp_columns))
    left, right = (Stages(context, facts, operand, shape.depth, shape.stages, threads) for operand in tiling.operands)

    def use(turn: Index, fills: Body) -> Body:
        if context.gpu.warp_groups:
            return sums.by_groups(left, right, turn), *fills, sums.awaited(shape.lag)
        return fills + sums.by_warps(left, right, turn)

    fills = left.fill(tiling.turn.at) + right.fill(tiling.turn.at)
    body = pipelined(context, tiling.turn, shape.stages - 1 - shape.lag, fills, use)
    body += (sums.awaited(0),) * bool(shape.lag)
    what = f"matrix product in tiles of {shape.rows} x {shape.columns}, on tensor cores"
    return tiling.kernel(threads, sums.array, body + sums.finish(tiling), [left.array, right.array], what)
