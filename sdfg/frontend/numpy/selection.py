"""Selecting by a mask or by counts. The length of the result is a symbol that is bound from data."""

from typing import Any

import numpy as np

from sdfg import library
from sdfg.frontend.builder import Builder
from sdfg.frontend.dispatch import at_user_line, implements
from sdfg.frontend.numpy.primitives import array, cast, emit, empty, operand
from sdfg.frontend.provenance import Selection, are_equal
from sdfg.frontend.tensor import Tensor
from sdfg.ir import expr
from sdfg.ir.index import Index, product, symbols_of
from sdfg.ir.threads import Discard
from sdfg.ir.types import BOOL, INT64, DType, Shape

RECENT = 8  # masks that a new one is compared with


def repeated(counts: Tensor, source: Tensor | None = None) -> Tensor:
    """In row-major order, each element as often as its count (bool or int64) says. With no source, each position."""
    length = product(counts.view.shape)
    flat = counts.reshape(operand(length))
    offsets, total = _known_offsets(flat) or _new_offsets(flat)
    result = unwritten(counts.builder, (total,), INT64 if source is None else source.dtype)
    elements = {} if source is None else {"X": source.reshape(operand(length))}
    emit(library.Repeat(length, total), {"C": flat, "S": offsets, **elements}, {"Y": result})
    return result


def _new_offsets(counts: Tensor) -> tuple[Tensor, Index]:
    """Where each chunk's part of the result starts, and the length of that result."""
    builder, (length,) = counts.builder, counts.view.shape
    counter = library.Offsets(length)
    offsets = empty(builder, counter.shape_of("Y"), INT64)
    emit(counter, {"C": counts}, {"Y": offsets})
    last = offsets[-1].expression
    total = builder.bind(expr.clamp(last, 0, length) if counts.dtype == BOOL else expr.apply("max", last, 0))
    if provenance := builder.provenance:
        provenance.selections.append(Selection(provenance.value(counts.memlet), builder.body, offsets.container, total))
    return offsets, total


def _known_offsets(counts: Tensor) -> tuple[Tensor, Index] | None:
    """Those of an earlier selection by the same counts. The two lengths are then one symbol, and need no comparing."""
    builder = counts.builder
    if not (provenance := builder.provenance):
        return None
    for known in provenance.selections[-RECENT:]:
        is_visible = known.body is builder.body and symbols_of(known.total) <= builder.facts.ranges.keys()
        if is_visible and are_equal(known.counts, provenance.value(counts.memlet), known.body):
            return Tensor(builder, known.offsets), known.total
    return None


def unwritten(builder: Builder, shape: Shape, dtype: DType) -> Tensor:
    """An array that its writer fills, in a way that the passes cannot follow."""
    tensor = empty(builder, shape, dtype)
    builder.emit(Discard(tensor.container.name))
    return tensor


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Any) -> tuple[Tensor, ...]:
    mask = cast(array(a), BOOL)
    if not mask.ndim:
        raise ValueError(at_user_line("nonzero needs an array of at least one dimension. Use np.atleast_1d"))
    rest: Any = repeated(mask)
    indices = []
    for size in reversed(mask.shape[1:]):
        # Positions are far below 2**52, so this is exact, and vectors cannot divide integers.
        outer = ((rest + 0.5) / size).astype(INT64)
        indices.append(rest - outer * size)
        rest = outer
    return rest, *reversed(indices)


implements(np.flatnonzero)(lambda a: repeated(cast(array(a), BOOL)))
implements(np.argwhere)(lambda a: np.stack(nonzero(a), axis=1))
