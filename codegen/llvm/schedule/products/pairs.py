"""Matrix products of bfloat16, on a CPU that multiplies two pairs of them and adds both to a float32 in one step.

    map k: s += float32(a[k]) * float32(b[k])      =>      map k/2: s += pair_products(a[2k, 2k + 1], b[2k, 2k + 1])

A pair travels as the bits of one float32, so packing and the register tile need not know. The instruction takes
subnormal numbers as zero, which is within rounding of any sum of normal size.
"""

from dataclasses import replace

from sdfg.codegen.loops import PAIR_PRODUCTS
from sdfg.ir.contraction import Contraction
from sdfg.ir.expr import Apply, Expr, apply, bitcast, cast
from sdfg.ir.facts import Facts
from sdfg.ir.nodes import Axis
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import DTYPES, FLOAT32, is_bfloat16


def in_pairs(found: Contraction, facts: Facts) -> Contraction | None:
    *outer, last = found.depth
    match found.left, found.right:
        case Apply(_, "cast", (left,)), Apply(_, "cast", (right,)) if left.dtype == right.dtype:
            if is_bfloat16(left.dtype) and found.total.dtype == FLOAT32 and facts.nonnegative(-(last.extent % 2)):
                depth = (*outer, Axis(last.name, last.extent // 2))
                return replace(
                    found, depth=depth, left=_pair(left, last), right=_pair(right, last), product=PAIR_PRODUCTS
                )
    return None


def _pair(value: Expr, axis: Axis) -> Expr:
    halves = (Substitute({axis.name: 2 * axis.at + half}).expression(value) for half in (0, 1))
    low, high = (cast(bitcast(half, DTYPES["uint16"]), DTYPES["uint32"]) for half in halves)
    return bitcast(low | apply("shift_left", high, 16), FLOAT32)
