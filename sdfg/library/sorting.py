"""A stable sort along one axis, as a bottom-up merge sort of each row."""

from collections.abc import Mapping

from sdfg.ir import expr
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.index import ceildiv, minimum
from sdfg.ir.types import INT64, Shape, kind
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.primitive import Primitive, expect_same, inserted, normal_axis, without
from sdfg.library.registry import built_in


@built_in
class Sort(Primitive):
    """Y0 gets the sorted values and Y1 (int64) their places in X; either may be left out. NaN is the greatest."""

    name = "Sort"
    outputs = ("Y0?", "Y1?")
    in_place = True

    shape: Shape
    axis: int = -1
    descending: bool = False

    def normalise(self) -> None:
        self.settle("axis", normal_axis(self.axis, len(self.shape)))

    def shape_of(self, connector: str) -> Shape:
        return self.shape

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        for connector, dtype in (("Y0", memlets["X"].dtype), ("Y1", INT64)):
            if connector in memlets:
                expect_same(memlets, connector, dtype)

    def precedes(self, left: Expr, right: Expr) -> Expr:
        low, high = (right, left) if self.descending else (left, right)
        return ~(low >= high) & low.eq(low) if kind(low.dtype) == "f" else low < high

    def expand(self, emit: Emitter, x: Buffer, values: Buffer | None, indices: Buffer | None) -> None:
        length = self.shape[self.axis]
        with emit.map(*without(self.shape, self.axis)) as others:
            keys = emit.transient(x.dtype, (2, length), "keys")
            places = emit.transient(INT64, (2, length), "places")
            width, side, left, right = (emit.transient(INT64, name=name) for name in ("width", "side", "left", "right"))
            with emit.map(length) as (at,):
                keys[0, at] = x[inserted(others, self.axis, at)]
                places[0, at] = at
            width[()], side[()] = 1, 0
            with emit.while_(width[()] < emit.value(length)), emit.let(width[()]) as run, emit.let(side[()]) as old:
                with emit.loop(0, ceildiv(length, 2 * run)) as pair:
                    start = 2 * run * pair
                    middle, stop = minimum(start + run, length), minimum(start + 2 * run, length)
                    left[()], right[()] = start, middle
                    with emit.loop(start, stop) as at:
                        first, second = (expr.apply("min", end[()], emit.value(length - 1)) for end in (left, right))
                        overtakes = (right[()] < emit.value(stop)) & self.precedes(keys[old, second], keys[old, first])
                        taken = emit.transient(INT64, name="taken")
                        taken[()] = expr.select((left[()] >= emit.value(middle)) | overtakes, right[()], left[()])
                        keys[1 - old, at] = keys[old, taken[()]]
                        places[1 - old, at] = places[old, taken[()]]
                        from_right = expr.cast(taken[()] >= emit.value(middle), INT64)
                        right[()] = right[()] + from_right
                        left[()] = left[()] + (1 - from_right)
                width[()], side[()] = 2 * run, 1 - old
            with emit.let(side[()]) as last, emit.map(length) as (at,):
                for output, row in ((values, keys), (indices, places)):
                    if output is not None:
                        output[inserted(others, self.axis, at)] = row[last, at]
