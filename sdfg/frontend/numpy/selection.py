"""Selecting by a mask. The length of the result is a symbol that is bound from data."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import at_user_line, implements
from sdfg.frontend.numpy.primitives import array, cast, empty, from_expression
from sdfg.frontend.tensor import Tensor
from sdfg.ir import expr
from sdfg.ir.index import product, symbol
from sdfg.ir.nodes import For, Tasklet
from sdfg.ir.types import BOOL, INT64, Shape, View


def _at(tensor: Tensor, index: Shape | tuple[expr.Expr]) -> expr.Memlet:
    return expr.Memlet(tensor.container.name, tensor.dtype, tensor.view, index)


def compressed(mask: Tensor, sources: Sequence[Tensor | int]) -> list[Tensor]:
    """In row-major order where the mask holds: the elements of each tensor of its shape, or the index on each axis."""
    builder, shape = mask.builder, mask.view.shape
    count = builder.bind(expr.clamp(mask.sum().expression, 0, product(shape)))
    # Every element is stored, and only the selected ones move the place on. So no branch can mispredict.
    results = [empty(builder, (count + 1,), INT64 if isinstance(each, int) else each.dtype) for each in sources]
    for result in results:
        result.assign(0)
    place, names = from_expression(builder, expr.constant(0, INT64)), [builder.names.fresh("i") for _ in shape]
    index = tuple(map(symbol, names))
    with ExitStack() as loops:
        for name, size in zip(names, shape, strict=True):
            loops.enter_context(builder.scope(For(name, 0, size, 1, ())))
        for result, source in zip(results, sources, strict=True):
            value = expr.index_value(index[source]) if isinstance(source, int) else expr.read(_at(source, index))
            builder.emit(Tasklet(_at(result, (place.expression,)), value))
        builder.emit(Tasklet(place.element, place.expression + expr.cast(expr.read(_at(mask, index)), INT64)))
    return [result.viewed(View((count,), (1,))) for result in results]


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Any) -> tuple[Tensor, ...]:
    mask = cast(array(a), BOOL)
    if not mask.ndim:
        raise ValueError(at_user_line("nonzero needs an array of at least one dimension. Use np.atleast_1d"))
    return tuple(compressed(mask, range(mask.ndim)))


implements(np.flatnonzero)(lambda a: nonzero(array(a).ravel())[0])
implements(np.argwhere)(lambda a: np.stack(nonzero(a), axis=1))
