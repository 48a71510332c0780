"""Gaussian elimination with partial pivoting, Cholesky's factor, and what follows from them."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import SlogdetResult

from sdfg.frontend.dispatch import at_user_line, implements_for_all, traced
from sdfg.frontend.numpy.extents import check, demand, demand_equal
from sdfg.frontend.numpy.linalg.matrices import (
    PANEL,
    adjoint,
    as_index,
    identities,
    is_at_most,
    lesser,
    matrices,
    panels,
    real_dtype,
    result_dtype,
    rough_sizes,
    working_copy,
)
from sdfg.frontend.numpy.loops import loop, loop_over, scratch
from sdfg.frontend.numpy.primitives import any_array


def _swap(rows: Any, i: Any, j: Any) -> None:
    with loop(0, rows.shape[1]) as at:
        rows[i, at], rows[j, at] = rows[j, at], rows[i, at]


def _eliminate_columns(panel: Any, top: Any, sign: Any, *beside: Any) -> None:
    """Factor its rows from `top` on in place. Those of the matrices `beside` it are exchanged as its own are."""
    with loop(0, lesser(panel.shape[0] - top, panel.shape[1])) as k:
        row = top + k
        pivot = as_index(row + np.argmax(rough_sizes(panel[row:, k])), panel.shape[0])
        for rows in (panel, *beside):
            _swap(rows, row, pivot)
        sign[...] = np.where(pivot == row, sign, -sign)
        panel[row + 1 :, k] /= np.where(panel[row, k] == 0, 1, panel[row, k])
        panel[row + 1 :, k + 1 :] -= panel[row + 1 :, k, None] * panel[row, k + 1 :]


def _eliminate(work: Any, sign: Any) -> None:
    """Leave the factor U in the square at its left. The columns beyond it are right-hand sides."""
    size = work.shape[0]
    for start, stop in panels(size):
        if stop is size:
            _eliminate_columns(work[:, start:], start, sign)
            continue
        # In these copies the panel's columns are contiguous, and the last product reads nothing that it writes.
        panel, rows = scratch(work, (PANEL, size)).T, scratch(work, (PANEL, work.shape[1]))[:, stop:]
        panel[start:] = work[start:, start:stop]
        _eliminate_columns(panel, start, sign, work[:, stop:])
        rows[...] = work[start:stop, stop:]
        with loop(1, PANEL) as k:
            rows[k] -= panel[start + k, :k] @ rows[:k]
        work[start:stop, start:stop], work[start:stop, stop:] = panel[start:stop], rows
        work[stop:, stop:] -= panel[stop:] @ rows


def _factored(work: Any) -> tuple[Any, Any]:
    """Eliminate in each matrix. Gives the pivots, and the signs of the permutations."""
    signs = traced(np.ones, work.shape[:-2])
    if not is_at_most(work.shape[-2], 0):
        with loop_over(work.shape[:-2]) as at:
            _eliminate(work[at], signs[(*at, ...)])
    return np.diagonal(work[..., : work.shape[-2]], 0, -2, -1), signs


def _substitute(upper: Any, x: Any) -> None:
    """Solve in place, from the last row up."""
    for start, stop in panels(upper.shape[0], backwards=True):
        with loop(0, stop - start) as done:
            k = stop - 1 - done
            x[k] = (x[k] - upper[k, k + 1 : stop] @ x[k + 1 : stop]) / upper[k, k]
        x[:start] -= upper[:start, start:stop] @ x[start:stop]


@implements_for_all(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    square, sides = matrices(a, square=True), any_array(b)
    demand(sides.ndim - 1, "the right-hand side must have at least one dimension")
    columns, size = sides[:, None] if sides.ndim == 1 else sides, square.shape[-1]
    message = f"the right-hand side must have {square.view.shape[-1]} rows; got the shape {sides.view.shape}"
    demand_equal(square.view.shape[-1], columns.view.shape[-2], message)
    batch, dtype = traced(np.broadcast_shapes, square.shape[:-2], columns.shape[:-2]), result_dtype(square, sides)
    work = working_copy(np.concatenate([np.broadcast_to(x, batch + x.shape[-2:]) for x in (square, columns)], -1))
    pivots, _ = _factored(work)
    check((pivots != 0).all().expression, LinAlgError, "Singular matrix")
    solution = work[..., size].copy() if sides.ndim == 1 else work[..., size:]
    with loop_over(batch) as at:
        _substitute(work[at][:, :size], solution[at])
    return solution.astype(dtype)


@implements_for_all(np.linalg.inv)
def inv(a: Any) -> Any:
    square = matrices(a, square=True)
    return solve(square, identities(square, *square.shape[-2:]))


@implements_for_all(np.linalg.det)
def det(a: Any) -> Any:
    square = matrices(a, square=True)
    pivots, signs = _factored(working_copy(square))
    return (pivots.prod(-1) * signs + 0.0).astype(result_dtype(square))  # the sum makes 0.0 of -0.0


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
    if factors[-1].ndim == 1:  # from that end, each step only multiplies a vector
        return functools.reduce(lambda right, left: left @ right, reversed(factors))
    return functools.reduce(operator.matmul, factors)
