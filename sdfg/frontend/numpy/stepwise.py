"""`reduce`, `accumulate` and `at` of the ufuncs that no memlet combines with: loops that apply them in order."""

import math
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import at_user_line
from sdfg.frontend.numpy.extents import demand
from sdfg.frontend.numpy.loops import loop
from sdfg.frontend.numpy.primitives import Operand, array
from sdfg.frontend.tensor import Tensor


def fold_in_order(ufunc: np.ufunc, tensor: Any, axes: tuple[int, ...], initial: Any, where: Tensor | None) -> Any:
    """The axes of `where` are those of the tensor."""
    if len(axes) > 1:
        ufunc.reduce(np.ones((1, 1), tensor.dtype), (0, 1))  # raises unless the order is free
    rows, initial = _rows(tensor, axes), ufunc.identity if initial is None else initial
    result = np.empty_like(tensor, shape=rows.shape[1:])
    if initial is None:
        if where is not None:
            raise ValueError(at_user_line(f"{ufunc.__name__} has no identity, so where= needs initial="))
        demand(rows.view.shape[0] - 1, f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
    result[...] = rows[0] if initial is None else initial
    with loop(int(initial is None), rows.shape[0]) as i:
        ufunc(result, rows[i], out=result, where=True if where is None else _rows(where, axes)[i])
    return result


def _rows(tensor: Any, axes: tuple[int, ...]) -> Any:
    """With these axes as one, in front."""
    moved = np.moveaxis(tensor, axes, range(len(axes)))
    return moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])


def scan_in_order(ufunc: np.ufunc, tensor: Any, axis: int) -> Any:
    result = tensor.copy("K")
    rows = np.moveaxis(result, axis, 0)
    with loop(1, rows.shape[0]) as i:
        rows[i] = ufunc(rows[i - 1], rows[i])
    return result


def at_in_order(ufunc: np.ufunc, target: Tensor, indices: Any, values: list[Operand]) -> None:
    flat = target.flatten()
    chosen = np.arange(target.size, like=flat).reshape(target.shape)[indices]
    # A row of one index is a gather and a scatter, which need no symbol from data.
    columns: list[Any] = [np.broadcast_to(array(each), chosen.shape).reshape(-1, 1) for each in (chosen, *values)]
    places, *others = columns
    with loop(0, places.shape[0]) as i:
        flat[places[i]] = ufunc(flat[places[i]], *(each[i] for each in others))
    target[...] = flat.reshape(target.shape)
