"""Attention as one kernel on tensor cores, which never stores the scores.

A work-group takes some rows through the keys, tile by tile. Its sums are relative to the greatest score so far, and are
scaled down when that grows. Each weight goes to the tensor cores as two 16-bit parts, so it is not rounded to one.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from sdfg.codegen.loops import scope
from sdfg.codegen.math.primitives import bitcast, convert, integer_dtype, primitive, right
from sdfg.codegen.opencl.gpu import WARP
from sdfg.codegen.opencl.loops import GroupMultiply, Kernel, bound, unrolled
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.attention_form import Attention
from sdfg.codegen.opencl.schedule.collectives import butterfly
from sdfg.codegen.opencl.schedule.context import Context, exceeds, trusted
from sdfg.codegen.opencl.schedule.fragments import FRAGMENT, WORD, Stages, Sums, narrow, pipelined
from sdfg.codegen.opencl.schedule.launches import backwards
from sdfg.codegen.opencl.schedule.tiling import Tiling
from sdfg.codegen.restructure import clamped
from sdfg.ir.contraction import volume
from sdfg.ir.expr import Apply, Expr, apply, cast, constant, index_value, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, ceildiv, maximum, minimum, substitute
from sdfg.ir.nodes import Axis, Body, Map, Tasklet
from sdfg.ir.rewrite import MapMemlets
from sdfg.ir.types import BOOL, FLOAT32, Array, DType

QUAD = 4  # threads that share a row


def _rounded_pair(dtype: DType, first: Expr, second: Expr) -> Expr:
    return Apply(WORD, f"{dtype.name}_pair", (first, second))


def _widened(dtype: DType, pair: Expr, element: int) -> Expr:
    return cast(bitcast(convert(right(pair, 16 * element), integer_dtype(dtype, "u")), dtype), FLOAT32)


def _exp(x: Expr) -> Expr:
    """Its error grows with the size of x, but so does that of x itself."""
    return primitive("quick_exp2", x * math.log2(math.e))


class AttentionKernel:
    """A warp has 16 rows, so a thread has a part of two of them: its `half` 0 and 1."""

    def __init__(self, context: Context, found: Attention, facts: Facts) -> None:
        self.found, self.facts = found, facts
        self.context, self.depths, self.dtype = context, found.depths, narrow(found.scoring.left).dtype
        rows, self.keys = tuning.ATTENTION_ROWS, tuning.ATTENTION_KEYS
        if not context.gpu.warp_groups and max(found.depths) > 64:
            self.keys //= 2  # to fit in shared memory
        self.threads, self.half = context.axis("thread", WARP * rows // FRAGMENT), context.axis("half", 2)
        self.products = Sums(context, FLOAT32, self.threads, self.keys, (FRAGMENT, self.keys))
        self.sums = Sums(context, FLOAT32, self.threads, self.depths[1], (FRAGMENT, self.depths[1]))
        self.scores = context.array("scores", FLOAT32, self.keys // 2)
        self.tops, self.totals = (context.array(stem, FLOAT32, 2) for stem in ("tops", "totals"))
        self.top, self.total = self.tops.at(self.half.at), self.totals.at(self.half.at)

        self.block, self.element = context.axis("j", self.products.wide), context.axis("e", 2)
        self.score = self.scores.at(self.products.at(0, self.block.at, self.half.at, self.element.at).linear)
        after = MapMemlets((found.scores,), lambda _: self.score).body(found.scoring.after)
        known = (Tasklet(found.top, read(self.top)), Tasklet(found.total, read(self.total)))
        self.scoring = Tiling(context, replace(found.scoring, after=after), facts, rows, self.keys, self.depths[0])
        weighing = replace(found.weighing, before=(*known, *found.weighing.before))
        self.weighing = Tiling(context, weighing, facts, rows, self.depths[1], self.keys)
        self.query_tile = Stages(context, facts, self.scoring.operands[0], self.depths[0], 1, self.threads)
        self.key_tiles = Stages(context, facts, self.scoring.operands[1], self.depths[0], 2, self.threads)
        self.value_tiles = Stages(context, facts, self.weighing.operands[1], self.keys, 2, self.threads)

    def kernels(self, schedule: Callable[[Map, Facts], Body]) -> Body:
        """Hidden keys are left out if all values are finite, since 0 * inf is NaN. `schedule` makes plain kernels."""
        context, facts, tiling, product = self.context, self.facts, self.weighing, self.found.weighing
        turns, visible = tiling.turn.extent, self.found.visible
        if visible is None or not exceeds(volume(product.depth), tuning.WORTH_SKIPPING, facts):
            return (self.kernel(self.through_keys(turns)),)
        flags = context.declarations.add("finite", Array(BOOL, [clamped(axis.extent, facts) for axis in product.batch]))
        flag, finite = flags.at(*(axis.at for axis in product.batch)), context.scalar("finite", BOOL)
        look = Map(
            product.depth + product.columns,
            (Tasklet(replace(finite, combine="and"), apply("isfinite", product.right)),),
        )
        body = (Tasklet(finite, constant(True, BOOL)), look, Tasklet(flag, read(finite)))
        looking = schedule(Map(product.batch, body, locals=(finite.container,)), facts)

        seen = substitute(visible, {product.rows[0].name: tiling.origin[0] + tiling.extents[0] - 1})
        needed = select(
            read(flag), index_value(minimum(ceildiv(maximum(seen, 0), self.keys), turns)), index_value(turns)
        )
        kernel = self.kernel(trusted(context, needed, turns + 1, self.through_keys))
        return scope((*looking, backwards(context, kernel)), (flags.name,))  # the longest rows start first

    def through_keys(self, turns: Index) -> Body:
        turn = Axis(self.weighing.turn.name, turns)
        fills = bound(self.scoring.column, turn.at, self.key_tiles.fill(turn.at)) + self.value_tiles.fill(turn.at)
        return pipelined(self.context, turn, 1, fills, self.step)

    def kernel(self, loop: Body) -> Kernel:
        scoring, weighing = self.scoring, self.weighing
        start = (Tasklet(self.top, constant(-math.inf, FLOAT32)), Tasklet(self.total, constant(0, FLOAT32)))
        # A row without a finite maximum gives NaN, as it would if that were subtracted from it.
        end = (*butterfly("add", self.total, QUAD), *self.scaled(_exp(read(self.top) - read(self.top))))
        body = (*self.query_tile.fill(0), *unrolled(self.half, start), *loop)
        body += unrolled(self.half, end + self.sums.finish(weighing, self.half.at))
        body = scope(body, (self.tops.name, self.totals.name))
        body = bound(scoring.row, weighing.row.at, bound(scoring.turn, 0, body))
        tiles = (self.query_tile.array, self.key_tiles.array, self.value_tiles.array)
        return weighing.kernel(self.threads, self.sums.array, body, tiles, "attention in one pass, on tensor cores")

    def products_with_keys(self, turn: Index, fills: Body) -> Body:
        if not self.context.gpu.warp_groups:
            return fills + self.products.by_warps(self.query_tile, self.key_tiles, turn)
        start = self.products.by_groups(self.query_tile, self.key_tiles, turn)
        return replace(start, adds=False), *fills, self.products.awaited(0)

    def weighed_values(self, turn: Index, parts: tuple[Container, ...]) -> Body:
        sums, tiles = self.sums, self.value_tiles
        if self.context.gpu.warp_groups:
            factors = tuple((part.at(4 * k), tiles.factor(turn, k)) for k in range(tiles.steps) for part in parts)
            return GroupMultiply(sums.at(0, 0), sums.columns, factors), sums.awaited(0)
        k, words = self.context.axis("k", tiles.steps), self.context.array("right", WORD, 2 * sums.wide)
        products = (sums.multiply(part, 4 * k.at, words, self.dtype) for part in parts)
        return unrolled(k, scope(sum(products, tiles.load(1, sums, words, turn, k.at)), (words.name,)))

    def step(self, turn: Index, fills: Body) -> Body:
        """One tile of keys."""
        word = self.context.axis("word", self.keys // 4)
        high, low = (self.context.array("weights", WORD, word.extent) for _ in range(2))
        weights = [read(self.scores.at(2 * word.at + element)) for element in (0, 1)]
        rests = (weight - _widened(self.dtype, read(high.at(word.at)), at) for at, weight in enumerate(weights))
        split = (
            Tasklet(high.at(word.at), _rounded_pair(self.dtype, *weights)),
            Tasklet(low.at(word.at), _rounded_pair(self.dtype, *rests)),
        )
        body = (
            *self.products_with_keys(turn, fills),
            *bound(self.scoring.column, turn, unrolled(self.half, self.weights())),
            *unrolled(word, split),
            *self.weighed_values(turn, (high, low)),
        )
        return scope(body, (self.products.array.name, self.scores.name, high.name, low.name))

    def weights(self) -> Body:
        """Turn one row's products into scores, and those into weights."""
        block, element, half, score = self.block, self.element, self.half, self.score
        top, shift, factor = (self.context.scalar(stem, FLOAT32) for stem in ("top", "shift", "factor"))
        row, column = self.products.place(0, block.at, half.at)
        scored = self.scoring.finish(row, column + element.at, self.products.at(0, block.at, half.at, element.at), 1)
        noted = Tasklet(replace(top, combine="max"), read(score))
        weighed = (
            Tasklet(score, _exp(read(score) - read(shift))),
            Tasklet(replace(self.total, combine="add"), read(score)),
        )
        body = (
            Tasklet(top, read(self.top)),
            *unrolled(block, unrolled(element, (Tasklet(score, constant(-math.inf, FLOAT32)), *scored, noted))),
            *butterfly("max", top, QUAD),
            Tasklet(shift, select(read(top).eq(-math.inf), 0, read(top))),
            Tasklet(factor, _exp(read(self.top) - read(shift))),
            *self.scaled(read(factor)),
            Tasklet(self.top, read(top)),
            *unrolled(block, unrolled(element, weighed)),
        )
        return scope(body, (top.container, shift.container, factor.container))

    def scaled(self, factor: Expr) -> Body:
        """Multiply all that one row has summed."""

        def pair(i: Index, j: Index) -> Body:
            own = self.sums.at(i, j, self.half.at, self.element.at)
            return unrolled(self.element, (Tasklet(own, read(own) * factor),))

        return (Tasklet(self.total, read(self.total) * factor), *self.sums.each(pair))
