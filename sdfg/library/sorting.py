"""A stable sort along one axis.

Targets schedule this node whole, and `passes/sorts.py` makes it whole again. Its expansion runs only without
optimisation, and inside work-item kernels: each element becomes an integer key that orders as it does, a short row
ranks each key by counting the smaller ones, and a long one takes a radix pass for each byte. The values are then
fetched by their places.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from sdfg.ir import expr
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.index import Index
from sdfg.ir.types import BOOL, INT32, INT64, DType, Shape, kind
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.primitive import Primitive, expect_same, inserted, normal_axis, without
from sdfg.library.reductions import accumulate
from sdfg.library.registry import built_in

DIGIT_BITS = 8

# Up to this length, comparing all pairs beats the radix passes. Measured on float32 with AVX2.
RANKED_LENGTH = 512


@built_in
class Sort(Primitive):
    """Y0 gets the sorted values and Y1 (int64) their places in X; either may be left out. NaN is the greatest.

    With `count`, they hold only that many from the start of the order, which is much less work. So it is with K, a
    list of int64 ranks: only at those must the order be right, with nothing greater before and nothing less after.
    """

    name = "Sort"
    inputs = ("X", "K?")
    outputs = ("Y0?", "Y1?")

    shape: Shape
    axis: int = -1
    descending: bool = False
    count: Index | None = None

    def normalise(self) -> None:
        self.settle("axis", normal_axis(self.axis, len(self.shape)))

    def shape_of(self, connector: str) -> Shape:
        if connector == "X" or self.count is None:
            return self.shape
        return (*self.shape[: self.axis], self.count, *self.shape[self.axis + 1 :])

    def fitted(self, memlets: Mapping[str, Memlet]) -> "Sort":
        """With the sizes of these views."""
        kept = (memlets.get("Y0") or memlets.get("Y1") or memlets["X"]).view.shape[self.axis]
        return replace(self, shape=memlets["X"].view.shape, count=None if self.count is None else kept)

    def fits(self, connector: str, shape: Shape) -> bool:
        return len(shape) == 1 if connector == "K" else super().fits(connector, shape)

    def natural_dtypes(self, dtype: DType) -> tuple[DType, ...]:
        return dtype, INT64

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        for connector, dtype in (("Y0", memlets["X"].dtype), ("Y1", INT64), ("K", INT64)):
            if connector in memlets:
                expect_same(memlets, connector, dtype)

    def reference(self, x: Any, wanted: Any = None) -> Any:
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        order = np.argsort(-ranks if self.descending else ranks, self.axis, kind="stable")
        order = order[(slice(None),) * self.axis + (slice(self.count),)]
        return np.take_along_axis(x, order, self.axis), order

    def expand(
        self, emit: Emitter, x: Buffer, wanted: Buffer | None, values: Buffer | None, indices: Buffer | None
    ) -> None:
        length, count = self.shape[self.axis], self.shape_of("Y0")[self.axis]
        emit.require(length - count, f"cannot take {count} elements from an axis of {length}")
        with emit.map(*without(self.shape, self.axis) or (1,)) as at_row:  # always one statement
            row, others = _Row(emit, signed(x.dtype), length), at_row[: len(self.shape) - 1]
            with emit.map(length) as (at,):
                key = sort_key(x[inserted(others, self.axis, at)])
                row.keys[0, at] = ~key if self.descending else key
                row.places[0, at] = at
            row.side[()] = 0
            with nullcontext() if wanted is None or self.count is not None else emit.if_(_holds_any(wanted, length)):
                row.sort()
            with emit.let(row.side[()]) as side, emit.map(count) as (at,):
                place, target = row.places[side, at], inserted(others, self.axis, at)
                if values is not None:
                    values[target] = x[inserted(others, self.axis, place)]
                if indices is not None:
                    indices[target] = place


def _holds_any(ranks: Buffer, length: Index) -> Expr:
    """Is any of them within a row? Otherwise every order is right."""
    return accumulate(ranks.emit, "or", BOOL, ranks.shape, lambda at: ranks[at] < expr.index_value(length))


def signed(dtype: DType) -> DType:
    return np.dtype(f"i{dtype.itemsize}")


def sort_key(value: Expr) -> Expr:
    """A signed integer of the same order. Both zeros have one key, and so have all NaNs."""
    dtype = signed(value.dtype)
    limits = np.iinfo(dtype)
    if kind(value.dtype) != "f":
        return expr.cast(value, dtype) ^ limits.min if kind(value.dtype) == "u" else expr.cast(value, dtype)
    bits = expr.bitcast(value, dtype)
    magnitude = bits & limits.max
    is_nan = magnitude > expr.constant(np.inf, value.dtype).bits
    return expr.select(is_nan, limits.max, expr.select(bits < 0, -magnitude, magnitude))


class _Row:
    """The keys of one row and the places that they came from. Both have two sides; `side` says which is current."""

    def __init__(self, emit: Emitter, dtype: DType, length: Index) -> None:
        self.emit, self.length = emit, length
        self.keys = emit.transient(dtype, (2, length), "keys")
        self.places = emit.transient(INT64, (2, length), "places")
        self.side = emit.transient(INT64, name="side")

    def sort(self) -> None:
        with self.emit.if_(expr.index_value(self.length) <= RANKED_LENGTH):
            self._by_rank()
        with self.emit.else_(), self.emit.loop(0, 8 * self.keys.dtype.itemsize, DIGIT_BITS) as shift:
            self._by_digit(shift)

    def _by_rank(self) -> None:
        emit, keys, length = self.emit, self.keys, self.length
        ranks, starts = (emit.transient(INT32, RANKED_LENGTH, name) for name in ("ranks", "starts"))
        with emit.map(length) as (at,):
            smaller = emit.transient(INT32, name="smaller")
            smaller[()] = 0
            with emit.map(length) as (other,):
                smaller.combine((), "add", expr.cast(keys[0, other] < keys[0, at], INT32))
            ranks[at], starts[at] = smaller[()], at
        with emit.loop(0, length) as at:
            self.places[1, self._next(starts, ranks[at])] = self.places[0, at]
        self.side[()] = 1

    def _by_digit(self, shift: Index) -> None:
        emit, keys, length, radix = self.emit, self.keys, self.length, 2**DIGIT_BITS

        def digit(key: Expr) -> Expr:
            shifted = expr.apply("shift_right", key ^ expr.identity("max", key.dtype), emit.value(shift, key.dtype))
            return expr.apply("and", expr.cast(shifted, INT64), radix - 1)

        counts, starts = (emit.transient(INT64, radix, name) for name in ("counts", "starts"))
        total = emit.transient(INT64, name="total")
        with emit.let(self.side[()]) as old:
            with emit.map(radix) as (at,):
                counts[at] = 0
            with emit.loop(0, length) as at:
                counts.combine(digit(keys[old, at]), "add", 1)
            # A digit that all keys share moves nothing. Small integers have many of those.
            with emit.if_(counts[digit(keys[old, 0])] < emit.value(length)):
                total[()] = 0
                with emit.loop(0, radix) as at:
                    starts[at] = total[()]
                    total[()] = total[()] + counts[at]
                with emit.loop(0, length) as at:
                    key = emit.transient(keys.dtype, name="key")
                    key[()] = keys[old, at]
                    slot = self._next(starts, digit(key[()]))
                    keys[1 - old, slot], self.places[1 - old, slot] = key[()], self.places[old, at]
                self.side[()] = 1 - old

    def _next(self, starts: Buffer, group: Expr) -> Expr:
        """Take the first free slot of a group. Keys come in their order, so equal ones keep it."""
        slot = self.emit.transient(starts.dtype, name="slot")
        slot[()] = starts[group]
        starts[group] = slot[()] + 1
        return expr.cast(slot[()], INT64)
