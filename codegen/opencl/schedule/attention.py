"""Attention as one kernel on tensor cores, which never stores the scores.

A work-group takes some rows through the keys, tile by tile. Its sums are relative to the greatest score so far, and are
scaled down when that grows. Each weight goes to the tensor cores as two 16-bit parts, so it is not rounded to one.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from sdfg.codegen.loops import scope
from sdfg.codegen.math.primitives import convert, left, unsigned
from sdfg.codegen.opencl.gpu import WARP
from sdfg.codegen.opencl.loops import Kernel, TileMultiply, below, bound, unrolled, when
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.attention_form import Attention
from sdfg.codegen.opencl.schedule.collectives import butterfly
from sdfg.codegen.opencl.schedule.context import Context, exceeds, trusted
from sdfg.codegen.opencl.schedule.fragments import FRAGMENT, Stages, Sums, narrow, pipelined
from sdfg.codegen.opencl.schedule.launches import backwards
from sdfg.codegen.opencl.schedule.tensor_cores import WORD
from sdfg.codegen.opencl.schedule.tiling import Tiling
from sdfg.codegen.restructure import clamped
from sdfg.ir.contraction import volume
from sdfg.ir.expr import Expr, apply, cast, constant, index_value, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, ceildiv, maximum, minimum, substitute
from sdfg.ir.nodes import Axis, Body, Map, Tasklet
from sdfg.ir.rewrite import MapMemlets, Substitute
from sdfg.ir.types import BOOL, FLOAT32, Array

QUAD = 4  # threads that share a row


def _pair(first: Expr, second: Expr) -> Expr:
    return convert(unsigned(first), WORD) | left(convert(unsigned(second), WORD), 16)


def _exp(x: Expr) -> Expr:
    """Its error grows with the size of x, but so does that of x itself."""
    return apply("exp2", x * math.log2(math.e))


class AttentionKernel:
    """A warp has 16 rows, so a thread has a part of two of them: its `half` 0 and 1."""

    def __init__(self, context: Context, found: Attention, facts: Facts) -> None:
        self.found, self.facts = found, facts
        self.context, self.depths, self.dtype = context, found.depths, narrow(found.scoring.left).dtype
        rows, self.keys = tuning.ATTENTION_ROWS, tuning.ATTENTION_TILE // max(*found.depths, 64)
        self.threads, self.half = context.axis("thread", WARP * rows // FRAGMENT), context.axis("half", 2)
        self.products = Sums(context, FLOAT32, self.threads, self.keys, (FRAGMENT, self.keys))
        self.sums = Sums(context, FLOAT32, self.threads, self.depths[1], (FRAGMENT, self.depths[1]))
        self.scores = context.array("scores", FLOAT32, self.keys // 2)
        self.tops, self.totals = (context.array(stem, FLOAT32, 2) for stem in ("tops", "totals"))
        self.top, self.total = self.tops.at(self.half.at), self.totals.at(self.half.at)
        self.queries = context.array("queries", WORD, self.depths[0] // 4)

        self.block, self.element = context.axis("j", self.products.wide), context.axis("e", 2)
        self.score = self.scores.at(self.products.at(0, self.block.at, self.half.at, self.element.at).linear)
        after = MapMemlets((found.scores,), lambda _: self.score).body(found.scoring.after)
        known = (Tasklet(found.top, read(self.top)), Tasklet(found.total, read(self.total)))
        self.scoring = Tiling(context, replace(found.scoring, after=after), facts, rows, self.keys, self.depths[0])
        weighing = replace(found.weighing, before=(*known, *found.weighing.before))
        self.weighing = Tiling(context, weighing, facts, rows, self.depths[1], self.keys)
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
        return (pipelined(turn, 2, fills, self.step),)

    def kernel(self, loop: Body) -> Kernel:
        scoring, weighing = self.scoring, self.weighing
        start = (Tasklet(self.top, constant(-math.inf, FLOAT32)), Tasklet(self.total, constant(0, FLOAT32)))
        # A row without a finite maximum gives NaN, as it would if that were subtracted from it.
        end = (*butterfly("add", self.total, QUAD), *self.scaled(_exp(read(self.top) - read(self.top))))
        half = self.half.at
        finish = self.sums.each(lambda i, j: weighing.finish(*self.sums.place(i, j, half), self.sums.at(i, j, half), 2))
        body = (*self.fetch_queries(), *unrolled(self.half, start), *loop)
        body = scope(body + unrolled(self.half, end + finish), (self.tops.name, self.totals.name, self.queries.name))
        body = bound(scoring.row, weighing.row.at, bound(scoring.turn, 0, body))
        tiles = (self.key_tiles.array, self.value_tiles.array)
        return weighing.kernel(self.threads, self.sums.array, body, tiles, "attention in one pass, on tensor cores")

    def fetch_queries(self) -> Body:
        operand, word = self.scoring.operands[0], self.context.axis("word", self.depths[0] // 4)
        row, first = self.products.place(0, word.at // 2, word.at % 2)
        pair, deep = self.context.array("pair", self.dtype, 2), first + self.element.at
        value = Substitute({operand.side.name: row, operand.depth.name: deep}).expression(narrow(operand.value))
        own, inside = pair.at(self.element.at), [below(row, operand.side.extent), below(deep, operand.depth.extent)]
        body = unrolled(self.element, when(inside, (Tasklet(own, value),), (Tasklet(own, constant(0, self.dtype)),)))
        packed = Tasklet(self.queries.at(word.at), _pair(read(pair.at(0)), read(pair.at(1))))
        return unrolled(word, scope((*body, packed), (pair.name,)))

    def multiply(self, sums: Sums, lefts: list[Container], tiles: Stages, depth: int, turn: Index) -> Body:
        k, right = self.context.axis("k", depth // FRAGMENT), self.context.array("right", WORD, 2 * sums.wide)

        def products(factor: Container) -> Callable[[Index, Index], Body]:
            return lambda i, j: (TileMultiply(sums.at(i, j), factor.at(4 * k.at), right.at(2 * j), self.dtype.name),)

        body = sum((sums.each(products(factor)) for factor in lefts), tiles.load(1, sums, right, turn, k.at))
        return unrolled(k, scope(body, (right.name,)))

    def step(self, turn: Index) -> Body:
        """One tile of keys."""
        context, products = self.context, self.products
        every, word = context.axis("at", self.keys // 2), context.axis("word", self.keys // 4)
        body = unrolled(every, (Tasklet(products.array.at(every.at), constant(0, FLOAT32)),))
        body += self.multiply(products, [self.queries], self.key_tiles, self.depths[0], turn)
        body += bound(self.scoring.column, turn, unrolled(self.half, self.weights()))

        weights = [read(self.scores.at(2 * word.at + element)) for element in (0, 1)]
        high = [cast(weight, self.dtype) for weight in weights]
        low = [cast(weight - cast(part, FLOAT32), self.dtype) for weight, part in zip(weights, high, strict=True)]
        parts = [context.array("weights", WORD, word.extent) for _ in (high, low)]
        body += unrolled(
            word, (Tasklet(parts[0].at(word.at), _pair(*high)), Tasklet(parts[1].at(word.at), _pair(*low)))
        )
        body += self.multiply(self.sums, parts, self.value_tiles, self.keys, turn)
        return scope(body, (products.array.name, self.scores.name, *(part.name for part in parts)))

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
