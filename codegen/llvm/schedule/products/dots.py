"""A product with very few rows is a few matrix-vector products in one.

    map i in 3, j: s = 0; map k: s += x[i, k] * w[j, k]      =>      map j: s0 = 0; s1 = 0; s2 = 0
                                                                            map k: s0 += x[0, k] * w[j, k]; s1 += ...

The large operand is read once, where it lies. A register tile would leave most lanes empty, or have to pack it.
"""

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.llvm.schedule.jam import side_by_side
from sdfg.codegen.restructure import unflatten
from sdfg.ir.contraction import Contraction, volume
from sdfg.ir.cost import SHORT, likely
from sdfg.ir.expr import Expr
from sdfg.ir.facts import Facts
from sdfg.ir.index import stride_of
from sdfg.ir.nodes import Axis, Map


def as_dots(context: Context, nest: Map, found: Contraction, facts: Facts) -> Map | None:
    lanes = tuning.lanes_of(found.total.dtype, context.cpu.vector_bytes)
    if len(found.depth) != 1 or not likely(volume(found.depth), tuning.DOT_VECTORS * lanes, facts):
        return None
    for way in (found, found.transposed):
        few, count = way.rows, volume(way.rows)
        if _lie_along(found.depth[0], way.left, way.right):
            most = min(tuning.DOT_ROWS, lanes // 2)
        elif _has_far_rows(context, way, facts):
            most = tuning.UNTILED_ROWS
        else:
            continue
        if not likely(volume(way.columns), SHORT + 1, facts) or not facts.nonnegative(most - count):
            continue
        if not isinstance(count, int) and facts.sizes and facts.sizes.knows(count):
            count = facts.sizes.pin(count)
        if isinstance(count, int) and count > 0 and all(facts.nonnegative(axis.extent) for axis in few):
            one = Map(
                tuple(axis for axis in nest.axes if axis not in few), nest.body, locals=nest.locals, source=nest.source
            )
            return side_by_side(one, [unflatten(row, few) for row in range(count)], context.declarations)
    return None


def _lie_along(axis: Axis, *operands: Expr) -> bool:
    return all(stride_of(memlet.linear, axis.name) in (0, 1) for operand in operands for memlet in operand.memlets)


def _has_far_rows(context: Context, way: Contraction, facts: Facts) -> bool:
    """Would tiles have to pack the right operand in each call, though whole vectors can be read where it lies?"""
    if len(way.columns) != 1 or not _lie_along(way.columns[0], way.right):
        return False
    is_wide = likely(volume(way.columns) * way.total.dtype.itemsize, tuning.NEAR_STRIDE_BYTES + 1, facts)
    return is_wide and context.packer.panels_of(way.right, (*way.depth, *way.columns)) is None
