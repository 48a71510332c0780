"""`reduce`, `accumulate` and `at` of the ufuncs that no memlet combines with: loops that apply them in order."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import at_user_line
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy.extents import demand
from sdfg.frontend.numpy.primitives import Operand, array, convert, empty, operand
from sdfg.frontend.numpy.views import moveaxis
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index, symbol
from sdfg.ir.nodes import For


@contextmanager
def steps(tensor: Tensor, start: Index) -> Iterator[Any]:
    """A loop along its first axis."""
    builder = tensor.builder
    name = builder.names.fresh("i")
    with builder.scope(For(name, start, tensor.view.shape[0], 1, ())):
        yield integer(builder, symbol(name))


def fold_in_order(ufunc: np.ufunc, tensor: Tensor, axes: tuple[int, ...], initial: Any, where: Tensor | None) -> Tensor:
    """The axes of `where` are those of the tensor."""
    if len(axes) > 1:
        ufunc.reduce(np.ones((1, 1), tensor.dtype), (0, 1))  # raises unless the order is free
    rows, initial = _rows(tensor, axes), ufunc.identity if initial is None else initial
    result = empty(tensor.builder, rows.view.shape[1:], tensor.dtype)
    if initial is None:
        if where is not None:
            raise ValueError(at_user_line(f"{ufunc.__name__} has no identity, so where= needs initial="))
        demand(rows.view.shape[0] - 1, f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
    result[...] = rows[0] if initial is None else convert(operand(initial), tensor.dtype)
    with steps(rows, int(initial is None)) as i:
        ufunc(result, rows[i], out=result, where=True if where is None else _rows(where, axes)[i])
    return result


def _rows(tensor: Tensor, axes: tuple[int, ...]) -> Any:
    """With these axes as one, in front."""
    moved = moveaxis(tensor, axes, range(len(axes)))
    return moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])


def scan_in_order(ufunc: np.ufunc, tensor: Tensor, axis: int) -> Tensor:
    result: Tensor = tensor.copy("K")
    rows = moveaxis(result, axis, 0)
    with steps(rows, 1) as i:
        rows[i] = ufunc(rows[i - 1], rows[i])
    return result


def at_in_order(ufunc: np.ufunc, target: Tensor, indices: Any, values: list[Operand]) -> None:
    flat = target.flatten()
    chosen = np.arange(target.size, like=flat).reshape(target.shape)[indices]
    # A row of one index is a gather and a scatter, which need no symbol from data.
    columns: list[Any] = [np.broadcast_to(array(each), chosen.shape).reshape(-1, 1) for each in (chosen, *values)]
    places, *others = columns
    with steps(places, 0) as i:
        flat[places[i]] = ufunc(flat[places[i]], *(each[i] for each in others))
    target[...] = flat.reshape(target.shape)
