"""Sizes that differ where paths meet, as after `x = x[keep]` in a loop. The array gets room for the largest."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from sdfg.frontend.numpy.extents import demand, equal, greatest
from sdfg.frontend.numpy.primitives import empty, weakened
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import clamp
from sdfg.ir.index import Index, maximum, name_of, product, symbols_of
from sdfg.ir.nodes import Let
from sdfg.ir.types import INT64, Shape

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

SPARE_ELEMENTS = 1 << 24  # for an array or a list whose growth has no known limit. What is not written is not touched


class Extent(NamedTuple):
    """Each path writes the scalar, and after they have met the symbol is read from it."""

    symbol: str
    scalar: Tensor
    limit: Index
    is_spare: bool  # the limit is ours, so each path must check it
    low: Index = 0


class Extents:
    """Those of one merge. An axis is given by its size on each path, so axes that agree on all share an extent."""

    def __init__(self, tracer: Tracer, is_join: bool) -> None:
        self.tracer, self.builder, self.is_join = tracer, tracer.builder, is_join
        self.carried: Collection[str] = ()  # the scalars of the loop, if the paths lead to its next iteration
        self.found: dict[Shape, Extent] = {}
        self.starts: list[Extent] = []  # of views that move

    def is_fixed(self, sizes: Shape) -> bool:
        is_same = all(equal(sizes[0], size) for size in sizes)
        return is_same and self.builder.sees(symbols_of(sizes[0])) and self._at_start(sizes) is None

    def _at_start(self, sizes: Shape) -> Extent | None:
        """The one that the iteration started with."""
        extent = self.tracer.extents.get(name_of(sizes[0]) or "")
        return extent if extent and extent.scalar.container.name in self.carried else None

    def of(self, sizes: Shape, axes: Sequence[Shape]) -> Extent | None:
        """For one of an array's axes. None if several of them have no limit."""
        if sizes not in self.found and (extent := self._reused(sizes) or self._new(sizes, axes)):
            self.found[sizes] = self.tracer.extents[extent.symbol] = extent
        return self.found.get(sizes)

    def within(self, starts: Shape, low: Index, high: Index) -> Extent:
        """For where a view starts in its container. One without elements may start anywhere."""
        own = self._at_start(starts)
        if not own or not self._is_free(own):
            own = self._fresh(high, is_spare=False)._replace(low=low)
        self.starts.append(own)
        self.tracer.extents[own.symbol] = own
        return own

    def _fresh(self, limit: Index, is_spare: bool) -> Extent:
        return Extent(self.builder.names.fresh("n"), weakened(empty(self.builder, (), INT64)), limit, is_spare)

    def _reused(self, sizes: Shape) -> Extent | None:
        own = self._at_start(sizes)
        return own if own and self._is_free(own) and (own.is_spare or self._fits(sizes[1], own.limit)) else None

    def _is_free(self, extent: Extent) -> bool:
        return all(extent is not other for other in (*self.found.values(), *self.starts))

    def _new(self, sizes: Shape, axes: Sequence[Shape]) -> Extent | None:
        """One that a loop's second attempt has made longer still will go on growing."""
        keeps_growing = not self.is_join and len(sizes) > 2 and not self._fits(sizes[-1], self._limit(sizes[:-1]))
        limit = known = None if keeps_growing else self._limit(sizes)
        if limit is None:
            others = [each[0] for each in axes if self.is_fixed(each)]
            if len(others) < len(axes) - 1 or not all(map(self.builder.sizes.knows, others)):
                return None
            limit = SPARE_ELEMENTS // maximum(product(others), 1)
        return self._fresh(limit, known is None)

    def _limit(self, sizes: Shape) -> Index | None:
        limits = [limit for size in sizes if (limit := self.builder.highest(size)) is not None]
        return functools.reduce(greatest, limits) if len(limits) == len(sizes) else None

    def _fits(self, size: Index, limit: Index | None) -> bool:
        highest = self.builder.highest(size)
        return highest is not None and limit is not None and bool(self.builder.holds(limit - highest))

    def check(self, path: int) -> None:
        for sizes, extent in self.found.items():
            if extent.is_spare:
                message = f"an array that keeps growing can have a length of up to {extent.limit}"
                demand(extent.limit - sizes[path], message)

    def bind(self) -> None:
        """Open the scopes of their symbols."""
        for extent in (*self.found.values(), *self.starts):
            self.builder.enter(Let(extent.symbol, clamp(extent.scalar.expression, extent.low, extent.limit), ()))
