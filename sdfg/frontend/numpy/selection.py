"""Selecting by a mask or by counts. The length of the result is a symbol that is bound from data."""

from typing import Any

import numpy as np

from sdfg import library
from sdfg.frontend.builder import Builder
from sdfg.frontend.dispatch import at_user_line, implements
from sdfg.frontend.numpy.primitives import array, cast, emit, empty, operand
from sdfg.frontend.tensor import Tensor
from sdfg.ir import expr
from sdfg.ir.index import product
from sdfg.ir.threads import Discard
from sdfg.ir.types import BOOL, INT64, DType, Shape


def repeated(counts: Tensor, source: Tensor | None = None) -> Tensor:
    """In row-major order, each element as often as its count (bool or int64) says. With no source, each position."""
    builder, length = counts.builder, product(counts.view.shape)
    counter, flat = library.Offsets(length), counts.reshape(operand(length))
    offsets = empty(builder, counter.shape_of("Y"), INT64)
    emit(counter, {"C": flat}, {"Y": offsets})
    last, dtype = offsets[-1].expression, INT64 if source is None else source.dtype
    total = builder.bind(expr.clamp(last, 0, length) if counts.dtype == BOOL else expr.apply("max", last, 0))
    result = unwritten(builder, (total,), dtype)
    elements = {} if source is None else {"X": source.reshape(operand(length))}
    emit(library.Repeat(length, total), {"C": flat, "S": offsets, **elements}, {"Y": result})
    return result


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
