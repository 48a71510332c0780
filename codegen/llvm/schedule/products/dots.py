"""A product with very few rows, whose operands both lie along the depth, is a few matrix-vector products in one.

    map i in 3, j: s = 0; map k: s += x[i, k] * w[j, k]      =>      map j: s0 = 0; s1 = 0; s2 = 0
                                                                            map k: s0 += x[0, k] * w[j, k]; s1 += ...

Their lanes run along the depth. A register tile would leave most lanes empty, or have to transpose the large operand.
"""

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.llvm.schedule.jam import side_by_side
from sdfg.codegen.restructure import unflatten
from sdfg.ir.contraction import Contraction, volume
from sdfg.ir.cost import SHORT, likely
from sdfg.ir.facts import Facts
from sdfg.ir.index import stride_of
from sdfg.ir.nodes import Map


def as_dots(context: Context, nest: Map, found: Contraction, facts: Facts) -> Map | None:
    lanes = tuning.lanes_of(found.total.dtype, context.cpu.vector_bytes)
    reads = found.left.memlets + found.right.memlets
    if len(found.depth) != 1 or any(stride_of(memlet.linear, found.depth[0].name) not in (0, 1) for memlet in reads):
        return None
    if not likely(volume(found.depth), tuning.DOT_VECTORS * lanes, facts):
        return None
    for few, many in ((found.rows, found.columns), (found.columns, found.rows)):
        count = volume(few)
        most = min(tuning.DOT_ROWS, lanes // 2)
        if not likely(volume(many), SHORT + 1, facts) or not facts.nonnegative(most - count):
            continue
        if not isinstance(count, int) and facts.sizes and facts.sizes.knows(count):
            count = facts.sizes.pin(count)
        if isinstance(count, int) and count > 0 and all(facts.nonnegative(axis.extent) for axis in few):
            one = Map(
                tuple(axis for axis in nest.axes if axis not in few), nest.body, locals=nest.locals, source=nest.source
            )
            return side_by_side(one, [unflatten(row, few) for row in range(count)], context.declarations)
    return None
