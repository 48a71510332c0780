"""Sizes that differ where paths meet, as after `x = x[keep]` in a loop. The array gets room for the largest."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from sdfg.capture.builder import TracingBuilder
from sdfg.frontend.numpy.extents import greatest
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import clamp
from sdfg.ir.index import Index
from sdfg.ir.nodes import Let

SPARE_ELEMENTS = 1 << 24  # for an array or a list whose growth has no known limit. What is not written is not touched


class Extent(NamedTuple):
    """Each path writes the scalar, and after they have met the symbol is read from it."""

    symbol: str
    scalar: Tensor
    limit: Index
    is_spare: bool  # the limit is ours, so each path must check it

    def bind(self, builder: TracingBuilder) -> None:
        builder.enter(Let(self.symbol, clamp(self.scalar.expression, 0, self.limit), ()))


def limit_of(builder: TracingBuilder, sizes: Sequence[Index]) -> Index | None:
    limits = [limit for size in sizes if (limit := builder.highest(size)) is not None]
    return functools.reduce(greatest, limits) if len(limits) == len(sizes) else None
