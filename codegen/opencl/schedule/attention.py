"""Two products of 16-bit floats with exponentials between them, as one kernel that never stores the scores.

    map row: s = f(q @ k); top = max(s); total = sum(exp(s - top)); y = g(exp(s - top) @ v, top, total)

A work-group takes some rows through the keys, tile by tile. Its sums are relative to the greatest score so far, and are
scaled down when that grows. Each weight goes to the tensor cores as two 16-bit parts, so it is not rounded to one.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from sdfg.codegen.loops import scope
from sdfg.codegen.math.primitives import convert, left, unsigned
from sdfg.codegen.opencl.gpu import WARP
from sdfg.codegen.opencl.loops import Kernel, TileMultiply, below, bound, unrolled, when
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.collectives import butterfly
from sdfg.codegen.opencl.schedule.context import Context
from sdfg.codegen.opencl.schedule.fragments import FRAGMENT, Stages, Sums, narrow, pipelined
from sdfg.codegen.opencl.schedule.tensor_cores import WORD, are_narrow
from sdfg.codegen.opencl.schedule.tiling import Tiling
from sdfg.ir.contraction import Contraction, as_contraction, volume
from sdfg.ir.expr import Constant, Expr, Memlet, Read, apply, cast, constant, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index
from sdfg.ir.nodes import Body, Map, Tasklet
from sdfg.ir.rewrite import MapMemlets, Substitute
from sdfg.ir.types import FLOAT32

QUAD = 4  # threads that share a row


class Attention(NamedTuple):
    scoring: Contraction  # its columns are the keys
    weighing: Contraction  # the keys are its depth
    scores: str
    top: Memlet
    total: Memlet
    depths: tuple[int, int]  # of a key and of a value, rounded up


def as_attention(context: Context, nest: Map, facts: Facts) -> Attention | None:
    match [statement for statement in nest.body if type(statement) is not Tasklet]:
        case [
            Map((key,)) as first,
            Map((one,), (Tasklet(Memlet(combine="max") as top, Read(memlet=score)),)),
            Map((other,), (Tasklet(Memlet(combine="add") as total, term),)) as summing,
            Map((_,)) as last,
        ] if last is nest.body[-1] and key.extent == one.extent == other.extent and score.linear == one.at:
            scoring, weighing = (_by_rows(as_contraction(each, (nest,)), nest) for each in (first, last))
        case _:
            return None
    if not scoring or not weighing or (scoring.rows, scoring.columns) != (weighing.rows, (key,)):
        return None

    def weight(at: Index) -> Expr:
        return Substitute({one.name: at}).expression(apply("exp", read(score) - read(top)))

    depths = [_depth(volume(axes), facts) for axes in (scoring.depth, weighing.columns)]
    split = nest.body.index(summing)
    starts = [(s.output.container, s.value) for s in nest.body[:split] if isinstance(s, Tasklet)]
    later = Map((), nest.body[split + 1 : -1])
    stores = [
        memlet for s in scoring.before + scoring.after for memlet in s.stores if memlet.container not in first.locals
    ]
    if (
        not are_narrow(context, scoring.left, scoring.right, weighing.right)
        or not all(depths)
        or [axis.extent for axis in weighing.depth] != [key.extent]
        or (term, weighing.left) != (weight(other.at), weight(weighing.depth[0].at))
        or [(name, _number(value)) for name, value in starts] != [(top.container, -math.inf), (total.container, 0)]
        or [(memlet.container, memlet.linear, memlet.combine) for memlet in stores] != [(score.container, key.at, None)]
        or not {top.container, total.container, score.container} <= set(nest.locals)
        or (later.writes & later.reads | later.touches & last.writes).difference(nest.locals)  # it runs for each result
        or not first.reads.isdisjoint(nest.writes - first.private)
        or any(memlet.container in nest.writes for memlet in weighing.right.memlets)
        or score.container in Map((), (later, *weighing.before, *weighing.after)).touches
    ):
        return None
    scalars = tuple(name for name in nest.locals if name != score.container)
    weighing = replace(weighing, before=(*later.body, *weighing.before), locals=weighing.locals + scalars)
    top, total = replace(top, combine=None), replace(total, combine=None)
    return Attention(scoring, weighing, score.container, top, total, (depths[0], depths[1]))


def _by_rows(product: Contraction | None, nest: Map) -> Contraction | None:
    """With the map's own axes as the rows."""
    return product.transposed if product and product.columns[0] in nest.axes else product


def _number(value: Expr) -> float | None:
    return float(value.value) if isinstance(value, Constant) else None


def _depth(size: Index, facts: Facts) -> int:
    return next((depth for depth in tuning.ATTENTION_DEPTHS if facts.nonnegative(depth - size)), 0)


def _pair(first: Expr, second: Expr) -> Expr:
    return convert(unsigned(first), WORD) | left(convert(unsigned(second), WORD), 16)


def _exp(x: Expr) -> Expr:
    """Its error grows with the size of x, but so does that of x itself."""
    return apply("exp2", x * math.log2(math.e))


class AttentionKernel:
    """A warp has 16 rows, so a thread has a part of two of them: its `half` 0 and 1."""

    def __init__(self, context: Context, found: Attention, facts: Facts) -> None:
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

    def kernel(self) -> Kernel:
        scoring, weighing, turn = self.scoring, self.weighing, self.weighing.turn
        fills = bound(scoring.column, turn.at, self.key_tiles.fill(turn.at)) + self.value_tiles.fill(turn.at)
        start = (Tasklet(self.top, constant(-math.inf, FLOAT32)), Tasklet(self.total, constant(0, FLOAT32)))
        # A row without a finite maximum gives NaN, as it would if that were subtracted from it.
        end = (*butterfly("add", self.total, QUAD), *self.scaled(_exp(read(self.top) - read(self.top))))
        half = self.half.at
        finish = self.sums.each(lambda i, j: weighing.finish(*self.sums.place(i, j, half), self.sums.at(i, j, half), 2))
        body = (*self.fetch_queries(), *unrolled(self.half, start), pipelined(turn, 2, fills, self.step))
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
