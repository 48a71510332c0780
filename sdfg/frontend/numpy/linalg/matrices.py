"""What the routines share. As NumPy's do, they take stacks of matrices, and work in double precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from sdfg.frontend.dispatch import at_user_line, traced
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy.extents import demand, demand_equal, holds, least, to_size
from sdfg.frontend.numpy.loops import loop
from sdfg.frontend.numpy.primitives import any_array
from sdfg.ir.index import ceildiv
from sdfg.ir.types import FLOAT64, DType, kind

EPSILON = float(np.finfo(np.float64).eps)
SMALLEST = float(np.finfo(np.float64).smallest_normal)
PANEL = 32  # columns that are factored before a matrix product updates the rest


def result_dtype(*arrays: Any) -> DType:
    for each in arrays:
        if kind(each.dtype) == "f" and each.dtype.itemsize < 4:
            raise TypeError(at_user_line(f"array type {each.dtype.name} is unsupported in linalg"))
    return np.result_type(*(each.dtype if each.dtype.kind in "fc" else FLOAT64 for each in arrays))


def real_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype


def matrices(a: Any, square: bool = False) -> Any:
    stack = any_array(a)
    demand(stack.ndim - 2, f"expected an array of at least two dimensions; got {stack.ndim}", LinAlgError)
    if square:
        rows, columns = stack.view.shape[-2:]
        demand_equal(rows, columns, f"the last two dimensions must be equal; got {stack.view.shape}", LinAlgError)
    return stack


def working_copy(a: Any) -> Any:
    return a.astype(np.result_type(a.dtype, FLOAT64), order="C")


def identities(like: Any, rows: Any, columns: Any) -> Any:
    """One for each matrix of a stack."""
    identity = traced(np.eye, rows, columns, dtype=like.dtype)
    return np.broadcast_to(identity, (*like.shape[:-2], rows, columns)).copy()


def magnitudes(stack: Any) -> Any:
    """Divided by its largest element, a matrix has squares that stay in range."""
    return abs(stack).max((-2, -1), keepdims=True, initial=SMALLEST)


def adjoint(a: Any) -> Any:
    return a.mT.conj()


def squared_norm(x: Any) -> Any:
    return np.vecdot(x, x).real


def rotate(rows: Any, i: Any, j: Any, cosine: Any, sine: Any) -> None:
    """Two rows in place, element by element, so that neither needs a copy."""
    with loop(0, rows.shape[1]) as at:
        a, b = rows[i, at], rows[j, at]
        rows[i, at], rows[j, at] = cosine * a - sine * b, sine.conj() * a + cosine * b


def shorter_side(a: Any) -> Any:
    return integer(a.builder, least(*a.view.shape[-2:]))


def is_one_panel(size: Any) -> bool:
    return holds(2 * PANEL - to_size(size)) is True


@contextmanager
def panels(matrix: Any) -> Iterator[tuple[Any, Any]]:
    """A loop over the start and the stop of each panel of rows."""
    size = matrix.view.shape[0]
    if is_one_panel(size):
        yield 0, matrix.shape[0]
        return
    with loop(0, ceildiv(size, PANEL)) as panel:
        yield panel * PANEL, integer(matrix.builder, least(to_size(panel + 1) * PANEL, size))
