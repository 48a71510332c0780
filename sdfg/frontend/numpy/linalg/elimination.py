"""Gaussian elimination with partial pivoting, Cholesky's factor, and what follows from them."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import SlogdetResult

from sdfg.frontend.dispatch import at_user_line, implements_for_all, traced
from sdfg.frontend.numpy.extents import check, demand, demand_equal
from sdfg.frontend.numpy.layout import typical
from sdfg.frontend.numpy.linalg.matrices import (
    PANEL,
    STRIP,
    adjoint,
    are_tiny,
    from_strips,
    identities,
    in_strips,
    is_at_most,
    lesser,
    matrices,
    panels,
    real_dtype,
    result_dtype,
    rough_sizes,
    steps,
    working_copy,
)
from sdfg.frontend.numpy.loops import as_index, loop, loop_over, only_if, scratch
from sdfg.frontend.numpy.primitives import any_array

LONGEST_STRIP = 256  # rows, up to which strips of the right-hand sides beat matrix products
LARGE = 1e300  # a float64 that is normal, as its reciprocal is


def _swap(stack: tuple[Any, ...], row: Any, below: Any) -> None:
    """In each matrix, a row with the one so far below it. A step that is written out chooses among all rows."""
    height = stack[0].shape[0]
    if isinstance(row, int):
        for other in range(row + 1, height):
            is_chosen = below == other - row
            for rows in stack:
                rows[row], rows[other] = (
                    np.where(is_chosen, rows[a], rows[b]) for a, b in ((other, row), (row, other))
                )
        return
    other = as_index(row + below, height)
    for rows in stack:
        with loop(0, rows.shape[1]) as at:
            rows[row, at], rows[other, at] = rows[other, at], rows[row, at]


def _eliminate_columns(panel: Any, top: Any, sign: Any, *beside: Any, written_out: bool = False) -> None:
    """Factor its rows from `top` on in place. Those of the matrices `beside` it are exchanged as its own are."""
    for k in steps(lesser(panel.shape[0] - top, panel.shape[1]), written_out):
        row = top + k
        below = np.argmax(rough_sizes(panel[row:, k]))
        _swap((panel, *beside), row, below)
        sign[...] = np.where(below == 0, sign, -sign)
        panel[row + 1 :, k] /= np.where(panel[row, k] == 0, 1, panel[row, k])
        panel[row + 1 :, k + 1 :] -= panel[row + 1 :, k, None] * panel[row, k + 1 :]


def _eliminate(work: Any, sign: Any, *beside: Any, written_out: bool) -> None:
    """Make it the factors L and U."""
    size = work.shape[0]
    for start, stop in panels(size):
        if stop is size:
            _eliminate_columns(work[:, start:], start, sign, work[:, :start], *beside, written_out=written_out)
            continue
        # In these copies the panel's columns are contiguous, and the last product reads nothing that it writes.
        panel, rows = scratch(work, (PANEL, size)).T, scratch(work, (PANEL, size))[:, stop:]
        panel[start:] = work[start:, start:stop]
        _eliminate_columns(panel, start, sign, work, *beside)
        rows[...] = work[start:stop, stop:]
        _by_rows(panel[start:stop], rows, has_ones=True)
        work[start:, start:stop], work[start:stop, stop:] = panel[start:], rows
        work[stop:, stop:] -= panel[stop:] @ rows


def _factored(work: Any, *beside: Any) -> tuple[Any, Any]:
    """Eliminate in each matrix. Gives the pivots, and the signs of the permutations."""
    signs = traced(np.ones, work.shape[:-2])
    if not is_at_most(work.shape[-2], 0):
        with loop_over(work.shape[:-2]) as at:
            _eliminate(work[at], signs[(*at, ...)], *(each[at] for each in beside), written_out=are_tiny(work))
    return np.diagonal(work, 0, -2, -1), signs


def _substitute(factors: Any, x: Any, method: Callable[[Any, Any, bool], None]) -> None:
    """Solve in place by L, and then by U, which is a lower triangle too when it is turned round."""
    method(factors, x, True)
    method(factors[::-1, ::-1], x[::-1], False)


def _by_rows(lower: Any, x: Any, has_ones: bool, written_out: bool = False) -> None:
    """`has_ones` says that its diagonal is taken for ones."""
    for k in steps(x.shape[0], written_out):
        rest = x[k] - lower[k, :k] @ x[:k]
        x[k] = rest if has_ones else rest / lower[k, k]


def _by_panels(lower: Any, x: Any, has_ones: bool) -> None:
    for start, stop in panels(x.shape[0]):
        rows = x[start:stop].copy()
        _by_rows(lower[start:stop, start:stop], rows, has_ones)
        x[start:stop] = rows
        x[stop:] -= lower[stop:, start:stop] @ rows


def _solved(factors: Any, x: Any) -> Any:
    size, count = x.shape[-2:]
    is_narrow = is_at_most(count, STRIP // 2)
    if is_narrow or is_at_most(size, LONGEST_STRIP):
        strips = in_strips(x, 1 if is_narrow else STRIP)
        with loop_over(strips.shape[:-2]) as at:
            _substitute(factors[at[:-1]], strips[at], functools.partial(_by_rows, written_out=are_tiny(factors)))
        return from_strips(strips, count)
    with loop_over(x.shape[:-2]) as at:
        _substitute(factors[at], x[at], _by_panels)
    return x


@implements_for_all(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    solution, is_regular = solve_unchecked(a, b)
    check(is_regular.all().expression, LinAlgError, "Singular matrix")
    return solution


def solve_unchecked(a: Any, b: Any) -> tuple[Any, Any]:
    """The solution, and which of the matrices have one."""
    square, sides = matrices(a, square=True), any_array(b)
    demand(sides.ndim - 1, "the right-hand side must have at least one dimension")
    columns = sides[:, None] if sides.ndim == 1 else sides
    message = f"the right-hand side must have {square.view.shape[-1]} rows; got the shape {sides.view.shape}"
    demand_equal(square.view.shape[-1], columns.view.shape[-2], message)
    batch, dtype = traced(np.broadcast_shapes, square.shape[:-2], columns.shape[:-2]), result_dtype(square, sides)
    work, x = (working_copy(np.broadcast_to(each, batch + each.shape[-2:]), dtype) for each in (square, columns))
    pivots, _ = _factored(work, x)
    solution = _solved(work, x)
    return (solution[..., 0] if sides.ndim == 1 else solution).astype(dtype, order="C"), (pivots != 0).all(-1)


@implements_for_all(np.linalg.inv)
def inv(a: Any) -> Any:
    square = matrices(a, square=True)
    return solve(square, identities(square, *square.shape[-2:]))


@implements_for_all(np.linalg.det)
def det(a: Any) -> Any:
    square = matrices(a, square=True)
    pivots, signs = _factored(working_copy(square))
    products = any_array(pivots.prod(-1)).copy()
    with loop_over(square.shape[:-2]) as at:
        sizes = abs(pivots[at])
        # Between these bounds lies each partial product. Logarithms round more, but cannot leave the range.
        with only_if(~((np.maximum(sizes, 1).prod() < LARGE) & (np.minimum(sizes, 1).prod() > 1 / LARGE))):
            products[(*at, ...)] = np.sign(pivots[at]).prod() * np.exp(np.log(sizes).sum())
    return (products * signs + 0.0).astype(result_dtype(square))  # the sum makes 0.0 of -0.0


@implements_for_all(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    square = matrices(a, square=True)
    (pivots, signs), dtype = _factored(working_copy(square)), result_dtype(square)
    sign, logarithm = np.sign(pivots).prod(-1) * signs + 0.0, np.log(abs(pivots)).sum(-1)
    return SlogdetResult(sign.astype(dtype), logarithm.astype(real_dtype(dtype)))


def _factor_upper(work: Any) -> None:
    """Row by row, in the upper triangle."""
    for start, stop in panels(work.shape[0]):
        work[start:stop, start:] -= adjoint(work[:start, start:stop]) @ work[:start, start:]
        with loop(start, stop) as k:
            row = work[k, k:] - work[start:k, k].conj() @ work[start:k, k:]
            pivot = row[0].real
            check(~(pivot.expression <= 0), LinAlgError, "Matrix is not positive definite")
            work[k, k:] = row / np.sqrt(pivot)
            work[k, k] = np.sqrt(pivot)


@implements_for_all(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    square = matrices(a, square=True)
    work = working_copy(square if upper else square.mT)
    with loop_over(work.shape[:-2]) as at:
        _factor_upper(work[at])
    return (np.triu(work) if upper else np.tril(work.mT)).astype(result_dtype(square), order="C")


@implements_for_all(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    square, count = matrices(a, square=True), operator.index(n)
    if count < 0:
        return matrix_power(inv(square), -count)
    if count < 2:
        return square if count else identities(square, *square.shape[-2:])
    half = matrix_power(square, count // 2)
    return half @ half @ square if count % 2 else half @ half


@implements_for_all(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    if len(arrays) < 2:
        raise ValueError(at_user_line(f"np.linalg.multi_dot takes at least two arrays; got {len(arrays)}"))
    factors = [any_array(each) for each in arrays]
    if len(factors) == 2:
        return np.dot(*factors)
    for at, factor in enumerate(factors):
        fits = factor.ndim == 2 or (factor.ndim == 1 and at in (0, len(factors) - 1))
        demand(
            fits - 1, f"expected matrices, or a vector at either end; got the shape {factor.view.shape}", LinAlgError
        )
    heights = [(1, *factors[0].view.shape)[-2], *(each.view.shape[0] for each in factors[1:])]
    sides = [typical(size) for size in (*heights, (*factors[-1].view.shape, 1)[1])]  # either end may be a vector

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The work for the product of these factors, and where they are parted for it."""
        ways = (
            (cheapest(start, cut)[0] + cheapest(cut, stop)[0] + sides[start] * sides[cut] * sides[stop], cut)
            for cut in range(start + 1, stop)
        )
        return min(ways, default=(0, start))

    def product(start: int, stop: int) -> Any:
        cut = cheapest(start, stop)[1]
        return factors[start] if cut == start else product(start, cut) @ product(cut, stop)

    return product(0, len(factors))
