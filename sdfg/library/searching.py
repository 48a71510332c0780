"""Binary search. All values take the same number of steps, so nothing branches and lanes can search together."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from sdfg.ir import expr
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.index import Index, ceildiv, minimum
from sdfg.ir.types import INT64, DType, Shape, kind
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.operator import Implementation
from sdfg.library.primitive import Primitive, expect_same
from sdfg.library.registry import built_in

BLOCK = 256  # values that take each step together, so that their loads wait for memory side by side


@contextmanager
def _halving(emit: Emitter, span: Expr) -> Iterator[tuple[Expr, Expr]]:
    """The steps for answers that lie up to `span` past their starts: how far on to look, and how far to move."""
    left = emit.transient(INT64, name="left")
    left[()] = span
    with emit.while_(left[()] > 0):
        half = expr.apply("shift_right", left[()], 1)
        yield half, left[()] - half
        left[()] = half


def _one_by_one(search: "Search", emit: Emitter, table: Buffer, x: Buffer, y: Buffer) -> None:
    with emit.map(search.count) as (at,):
        y[at] = search.place(emit, table, x[at])


def _in_blocks(search: "Search", emit: Emitter, table: Buffer, x: Buffer, y: Buffer) -> None:
    """The least and the greatest value of a block are searched first. For ordered values that leaves few steps."""
    with emit.map(ceildiv(search.count, BLOCK), independent=True) as (block,):
        start, length = block * BLOCK, minimum(BLOCK, search.count - block * BLOCK)
        x, y = x.part(start, length), y.part(start, length)
        least, greatest = (emit.transient(x.dtype, name=name) for name in ("least", "greatest"))
        least[()], greatest[()] = expr.identity("min", x.dtype), expr.identity("max", x.dtype)
        with emit.map(length) as (at,):
            value = x[at]
            least.combine((), "min", expr.select(value.eq(value), value, expr.identity("min", x.dtype)))
            greatest.combine((), "max", value)
        first, last = (search.place(emit, table, end[()]) for end in (least, greatest))
        with emit.map(length) as (at,):
            y[at] = first
        with _halving(emit, last - first) as step, emit.loop(0, length) as at:
            y[at] = search.moved(table, x[at], y[at], *step)


@built_in
class Search(Primitive):
    """Y (int64) gets the places in the sorted table T at which the values X belong. NaN is the greatest."""

    name = "Search"
    inputs = ("T", "X")
    implementations = (
        Implementation(expand=_in_blocks, supports=lambda search, target, *_: target == "cpu" and search.count != 1),
        Implementation(expand=_one_by_one),
    )

    length: Index
    count: Index
    side: Literal["left", "right"] = "left"

    def shape_of(self, connector: str) -> Shape:
        return (self.length if connector == "T" else self.count,)

    def natural_dtypes(self, dtype: DType) -> tuple[DType, ...]:
        return (INT64,)

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        expect_same(memlets, "X", memlets["T"].dtype)
        expect_same(memlets, "Y", INT64)

    def reference(self, table: Any, x: Any) -> Any:
        return np.searchsorted(table, x, self.side)

    def place(self, emit: Emitter, table: Buffer, value: Expr) -> Expr:
        place = emit.transient(INT64, name="place")
        place[()] = 0
        with _halving(emit, emit.value(self.length)) as step:
            place[()] = self.moved(table, value, place[()], *step)
        return place[()]

    def moved(self, table: Buffer, value: Expr, place: Expr, ahead: Expr, distance: Expr) -> Expr:
        probe = table[place + ahead]
        is_past = _precedes(probe, value) if self.side == "left" else ~_precedes(value, probe)
        return place + (distance & -expr.cast(is_past, INT64))


def _precedes(a: Expr, b: Expr) -> Expr:
    return ~(a >= b) & a.eq(a) if kind(a.dtype) == "f" else a < b
