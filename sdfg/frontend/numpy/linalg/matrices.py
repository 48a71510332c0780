"""What the routines share. As NumPy's do, they take stacks of matrices, and work in double precision."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from sdfg.frontend.dispatch import active_builder, at_user_line, traced
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy.extents import check, demand, demand_equal, greatest, holds, least, needs_a_run, to_size
from sdfg.frontend.numpy.loops import loop
from sdfg.frontend.numpy.primitives import any_array
from sdfg.ir.types import FLOAT64, DType, kind

EPSILON = float(np.finfo(np.float64).eps)
SMALLEST = float(np.finfo(np.float64).smallest_normal)
PANEL = 32  # columns that are factored before a matrix product updates the rest
SMALL = 64  # rows, up to which a matrix is one panel
TINY = 4  # rows, up to which the steps for a stack of matrices are written out
STRIP = 16  # columns that stay in the cache while rows are combined: enough vectors to hide the wait for each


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


def working_copy(a: Any, *beside: DType) -> Any:
    return a.astype(np.result_type(a.dtype, FLOAT64, *beside), order="C")


def in_strips(stack: Any, width: int) -> Any:
    """A copy in which each strip of so many columns is a matrix of its own. Zeros fill up the last."""
    count = (stack.shape[-1] + width - 1) // width
    padded = np.pad(stack, [(0, 0)] * (stack.ndim - 1) + [(0, count * width - stack.shape[-1])])
    return padded.reshape(*stack.shape[:-1], count, width).swapaxes(-2, -3).copy()


def from_strips(strips: Any, columns: Any) -> Any:
    *batch, count, rows, width = strips.shape
    return strips.swapaxes(-2, -3).reshape(*batch, rows, count * width)[..., :columns]


def identities(like: Any, rows: Any, columns: Any) -> Any:
    """One for each matrix of a stack."""
    identity = traced(np.eye, rows, columns, dtype=like.dtype)
    return np.broadcast_to(identity, (*like.shape[:-2], rows, columns)).copy()


def magnitudes(stack: Any) -> Any:
    """The power of two next below its largest element. Divided by that, a matrix has squares that stay in range."""
    largest = rough_sizes(stack).max((-2, -1), keepdims=True, initial=SMALLEST)
    return largest / (2 * np.frexp(largest)[0])


def demand_finite(scale: Any) -> None:
    """Of the matrices that have these `magnitudes`."""
    message = "the decomposition did not converge: the matrix is not finite"
    check(~np.isnan(scale).any().expression, LinAlgError, message)


def adjoint(a: Any) -> Any:
    return a.mT.conj()


def squared_norm(x: Any) -> Any:
    return np.vecdot(x, x).real


def rough_sizes(x: Any) -> Any:
    """Within a factor of 2 of the absolute values, which for complex numbers take far longer."""
    return abs(x.real) + abs(x.imag) if x.is_complex else abs(x)


def panels(size: Any, backwards: bool = False) -> Iterator[tuple[Any, Any]]:
    """The start and the stop of each panel: in a loop over the whole ones, and once for the rest.

    A `for` over them traces its body twice at most. A fixed width makes the loop's indices easy to prove.
    """
    start = _start_of_rest(size)
    if backwards:
        yield start, size
    if not is_small(size):
        with loop(0, start // PANEL) as done:
            first = start - PANEL * (done + 1) if backwards else PANEL * done
            yield first, first + PANEL
    if not backwards:
        yield start, size


def steps(size: Any, written_out: bool) -> Iterator[Any]:
    """`range(size)`, or the one symbolic index of a loop over that."""
    if written_out:
        yield from range(size)
    else:
        with loop(0, size) as k:
            yield k


def are_tiny(stack: Any) -> bool:
    """Then it pays to write out their steps: each lane keeps one of the matrices in registers."""
    size = stack.view.shape[-1]
    is_tiny = stack.ndim > 2 and not needs_a_run(size) and is_at_most(size, TINY)
    return is_tiny and active_builder.get().pin(size) is not None


def is_at_most(size: Any, bound: int) -> bool:
    """The body of a loop is traced even if it never runs, so even the least sizes are asked for."""
    return holds(bound - to_size(size)) is True


def is_small(size: Any) -> bool:
    return is_at_most(size, SMALL)


def _start_of_rest(size: Any) -> Any:
    """The last panel is too small to gain from a matrix product."""
    if is_small(size):
        return 0
    excess = size - SMALL + PANEL - 1
    return (excess if holds(to_size(excess)) else greater(excess, 0)) // PANEL * PANEL


def lesser(left: Any, right: Any) -> Any:
    return integer(active_builder.get(), least(to_size(left), to_size(right)))


def greater(left: Any, right: Any) -> Any:
    return integer(active_builder.get(), greatest(to_size(left), to_size(right)))
