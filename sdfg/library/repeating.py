"""Takes each element as often as its count says. With bools for counts, that selects by a mask.

The length of the result comes from data, so there are two steps: `Offsets` counts, and `Repeat` fills. Both work on
chunks, which are independent once each knows where its part of the result starts.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sdfg.ir import expr
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.index import Index, ceildiv, minimum
from sdfg.ir.types import BOOL, DTYPES, INT64, DType, Shape
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.operator import Implementation, expect_dtype
from sdfg.library.primitive import Primitive, expect_same
from sdfg.library.reductions import accumulate
from sdfg.library.registry import built_in

CHUNK = 2048  # so that 16 bits can count its bools
FEW = 8

Values = Callable[[Index], Expr]  # by their places in a chunk


class _InChunks(Primitive):
    length: Index

    @property
    def chunks(self) -> Index:
        return ceildiv(self.length, CHUNK)

    def span(self, chunk: Index) -> tuple[Index, Index]:
        """Its start and its length."""
        return chunk * CHUNK, minimum(CHUNK, self.length - chunk * CHUNK)

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        expect_dtype("C", memlets["C"], memlets["C"].dtype in (BOOL, INT64), "bool or int64")


@built_in
class Offsets(_InChunks):
    """Y holds the sum of the counts C before each chunk, and then that of all."""

    name = "Offsets"
    inputs = ("C",)

    length: Index

    def shape_of(self, connector: str) -> Shape:
        return (self.length if connector == "C" else self.chunks + 1,)

    def natural_dtypes(self, dtype: DType) -> tuple[DType, ...]:
        return (INT64,)

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        super().check_dtypes(memlets)
        expect_same(memlets, "Y", INT64)

    def reference(self, counts: Any) -> Any:
        sums = np.cumsum(np.append(0, counts))
        return np.append(sums[:-1:CHUNK], sums[-1])

    def expand(self, emit: Emitter, counts: Buffer, y: Buffer) -> None:
        sums, total = emit.transient(INT64, self.chunks, "sums"), emit.transient(INT64, name="total")
        with emit.map(self.chunks) as (chunk,):
            (start, length), dtype = self.span(chunk), DTYPES["int16"] if counts.dtype == BOOL else INT64
            part = counts.part(start, length)
            sums[chunk] = expr.cast(accumulate(emit, "add", dtype, (length,), lambda at: part[at]), INT64)
        y[0] = total[()] = 0
        with emit.loop(0, self.chunks) as chunk:
            total.combine((), "add", sums[chunk])
            y[chunk + 1] = total[()]


@built_in
class Repeat(_InChunks):
    """Y holds each element of X, or without X each position, C times. S are C's `Offsets`, which end in `total`."""

    name = "Repeat"
    inputs = ("C", "S", "X?")
    implementations = (
        Implementation(
            expand=lambda repeat, *operands: repeat.expand(*operands, in_runs=True),
            supports=lambda repeat, target, *_: target == "cpu",
        ),
        Implementation(expand=lambda repeat, *operands: repeat.expand(*operands)),
    )

    length: Index
    total: Index

    def shape_of(self, connector: str) -> Shape:
        return ({"S": self.chunks + 1, "Y": self.total}.get(connector, self.length),)

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        super().check_dtypes(memlets)
        expect_same(memlets, "S", INT64)
        expect_same(memlets, "Y", memlets["X"].dtype if "X" in memlets else INT64)

    def reference(self, counts: Any, offsets: Any, x: Any = None) -> Any:
        return np.repeat(np.arange(len(counts)) if x is None else x, counts)

    def expand(
        self, emit: Emitter, counts: Buffer, offsets: Buffer, x: Buffer | None, y: Buffer, in_runs: bool = False
    ) -> None:
        """With `in_runs`, a chunk that a mask takes whole is a plain copy, and one that it leaves out is skipped."""
        with emit.map(self.chunks, independent=True) as (chunk,):
            (start, length), place = self.span(chunk), emit.transient(INT64, name="place")
            place[()] = offsets[chunk]
            part, end = counts.part(start, length), offsets[chunk + 1]

            def value(at: Index) -> Expr:
                return emit.value(start + at) if x is None else x.part(start, length)[at]

            if counts.dtype != BOOL:
                with emit.loop(0, length) as at:
                    self._copies(emit, value(at), place[()], part[at], end, y)
                    place[()] = place[()] + part[at]
            elif in_runs:
                with emit.if_((end - place[()]).eq(emit.value(length))):
                    self._run(emit, value, place[()], length, y)
                with emit.else_(), emit.if_(end > place[()]):
                    self._chosen(emit, value, place, part, length, y)
            else:
                self._chosen(emit, value, place, part, length, y)

    def _chosen(self, emit: Emitter, value: Values, place: Buffer, mask: Buffer, length: Index, y: Buffer) -> None:
        with emit.loop(0, length) as at, emit.if_(mask[at]):
            y[place[()]] = value(at)
            place[()] = place[()] + 1

    def _run(self, emit: Emitter, value: Values, place: Expr, length: Index, y: Buffer) -> None:
        """The branch, the clamp and the minimum change nothing. They let the bounds be proved."""
        with emit.if_(emit.value(self.total) > 0), emit.let(expr.clamp(place, 0, self.total)) as first:
            run = y.part(first, minimum(length, self.total - first))
            with emit.map(*run.shape) as (at,):
                run[at] = value(at)

    def _copies(self, emit: Emitter, value: Expr, place: Expr, count: Expr, end: Expr, y: Buffer) -> None:
        """A few become `FEW`, which takes no loop that could mispredict. Later elements overwrite the others."""
        is_few = (count <= FEW) & (place + FEW <= end) & (emit.value(self.total) >= FEW)
        with emit.if_(is_few), emit.let(expr.clamp(place, 0, self.total - FEW)) as first, emit.map(FEW) as at:
            y.part(first, FEW)[at] = value
        with (
            emit.else_(),
            emit.let(expr.clamp(place, 0, self.total)) as first,
            emit.let(expr.clamp(place + count, 0, self.total)) as stop,
            emit.loop(first, stop) as position,
        ):
            y[position] = value
