"""`reduce`, `accumulate` and `at` of the ufuncs that no memlet combines with: loops that apply them in turn."""

from typing import Any

import numpy as np

from sdfg.frontend.dispatch import at_user_line
from sdfg.frontend.numpy.extents import demand, holds
from sdfg.frontend.numpy.loops import loop
from sdfg.frontend.numpy.primitives import Operand, array
from sdfg.frontend.numpy.views import as_rows
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import product

IN_ANY_ORDER = (
    *(np.fmax, np.fmin, np.hypot, np.logaddexp, np.logaddexp2, np.gcd),
    *(np.multiply, np.maximum, np.minimum),  # of complex numbers
)
PIECES, LANES, LEAST_STEPS = 8, 32, 4


def fold_in_order(ufunc: np.ufunc, tensor: Any, axes: tuple[int, ...], initial: Any, where: Tensor | None) -> Any:
    """The axes of `where` are those of the tensor."""
    if len(axes) > 1 and ufunc not in IN_ANY_ORDER:
        raise ValueError(at_user_line(f"the reduction operation {ufunc.__name__} has an order, so takes one axis"))
    rows, initial = _rows(tensor, axes), ufunc.identity if initial is None else initial
    if ufunc in IN_ANY_ORDER and where is None and holds(LANES - product(rows.view.shape[1:])):
        rows = _shortened(ufunc, _shortened(ufunc, rows, PIECES), 1)
    result = np.empty_like(tensor, shape=rows.shape[1:])
    if initial is None:
        if where is not None:
            raise ValueError(at_user_line(f"{ufunc.__name__} has no identity, so where= needs initial="))
        demand(rows.view.shape[0] - 1, f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
    result[...] = rows[0] if initial is None else initial
    with loop(int(initial is None), rows.shape[0]) as i:
        ufunc(result, rows[i], out=result, where=True if where is None else _rows(where, axes)[i])
    return result


def _shortened(ufunc: np.ufunc, rows: Any, pieces: int) -> Any:
    """Fewer rows with the same fold. The pieces and the lanes in each are folded side by side."""
    if not holds(rows.view.shape[0] - LEAST_STEPS * pieces * LANES):
        return rows
    steps, others = rows.shape[0] // (pieces * LANES), rows.shape[1:]
    blocks = rows[: pieces * steps * LANES].reshape(pieces, steps, LANES, *others)
    folds = blocks[:, 0].copy()
    with loop(0, pieces) as piece, loop(1, steps) as step:
        ufunc(folds[piece], blocks[piece, step], out=folds[piece])
    return np.concatenate([folds.reshape(pieces * LANES, *others), rows[pieces * steps * LANES :]])


def _rows(tensor: Any, axes: tuple[int, ...]) -> Any:
    return np.moveaxis(as_rows(tensor, axes), -1, 0)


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
