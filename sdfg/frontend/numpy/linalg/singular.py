"""Singular values and least squares, by Jacobi's rotations.

Pairs of rows are rotated until all are orthogonal. Their lengths are then the singular values.
"""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import SVDResult

from sdfg.frontend.dispatch import implements_for_all, traced
from sdfg.frontend.numpy.extents import check, demand, demand_equal, holds
from sdfg.frontend.numpy.linalg.matrices import (
    EPSILON,
    SMALLEST,
    adjoint,
    identities,
    magnitudes,
    matrices,
    real_dtype,
    result_dtype,
    rotate,
    squared_norm,
    working_copy,
)
from sdfg.frontend.numpy.linalg.reflections import qr
from sdfg.frontend.numpy.loops import break_if, loop, loop_over, only_if
from sdfg.frontend.numpy.primitives import any_array

MOST_SWEEPS = 60  # convergence is quadratic, and takes about ten


def _orthogonalize(rows: Any, width: Any) -> None:
    """Only the first `width` columns count. The others are rotated along."""
    count, tolerance = rows.shape[0], EPSILON * (width + 1.0) ** 0.5
    with loop(0, MOST_SWEEPS):
        rotations = traced(np.zeros, 1, int)
        with loop(0, count) as i, loop(i + 1, count) as j:
            first, second = squared_norm(rows[i, :width]), squared_norm(rows[j, :width])
            overlap = np.vecdot(rows[j, :width], rows[i, :width])
            with only_if(abs(overlap) > tolerance * np.sqrt(first * second) + SMALLEST**0.5):
                cotangent = (second - first) / (2 * abs(overlap))  # of twice the angle
                tangent = np.copysign(1 / (abs(cotangent) + np.hypot(1, cotangent)), cotangent)
                cosine = 1 / np.sqrt(1 + tangent * tangent)
                sine = cosine * tangent * overlap / abs(overlap)
                rotate(rows, i, j, cosine, sine)
                rotations += 1
        break_if(rotations[0] == 0)


def _rotated(stack: Any, with_rotation: bool) -> tuple[Any, Any, Any]:
    """`rotation @ stack`, whose rows are orthogonal, their lengths, and the rotation. The longest row comes first."""
    count, width = stack.shape[-2:]
    scale = magnitudes(stack)
    check(~np.isnan(scale).any().expression, LinAlgError, "the decomposition did not converge: the matrix holds NaN")
    work = np.concatenate([stack / scale, identities(stack, count, count * with_rotation)], -1).copy()
    with loop_over(work.shape[:-2]) as at:
        _orthogonalize(work[at], width)
    lengths = np.sqrt(squared_norm(work[..., :width])) * scale[..., 0]
    order = np.argsort(-lengths)
    work = np.take_along_axis(work, order[..., None], -2)
    return work[..., :width] * scale, np.take_along_axis(lengths, order, -1), work[..., width:]


def _is_tall(stack: Any) -> bool:
    return holds(stack.view.shape[-1] - stack.view.shape[-2]) is False


@implements_for_all(np.linalg.svdvals)
def singular_values(x: Any, /) -> Any:
    stack = matrices(x)
    _, values, _ = _rotated(working_copy(stack.mT if _is_tall(stack) else stack), with_rotation=False)
    return values.astype(real_dtype(result_dtype(stack)))


@implements_for_all(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    stack = matrices(a)
    if not compute_uv:
        return singular_values(stack)
    if _is_tall(stack):
        left, values, right = svd(stack.mT, full_matrices)
        return SVDResult(right.mT.copy(), values, left.mT.copy())
    rows, values, rotation = _rotated(working_copy(stack), with_rotation=True)
    # Dividing the rows by their lengths would give no direction to those that vanish.
    basis, upper = qr(rows.mT, "complete" if full_matrices else "reduced")
    left = adjoint(rotation) * np.where(np.diagonal(upper, 0, -2, -1).real < 0, -1, 1)[..., None, :]
    dtype = result_dtype(stack)
    return SVDResult(left.astype(dtype, order="C"), values.astype(real_dtype(dtype)), basis.mT.astype(dtype, order="C"))


def _inverse_factors(stack: Any, tolerance: Any) -> tuple[Any, Any, Any, Any]:
    """Two factors of the pseudo-inverse, the singular values, and which of them count."""
    if _is_tall(stack):
        left, right, values, kept = _inverse_factors(stack.mT, tolerance)
        return right.mT, left.mT, values, kept
    rows, values, rotation = _rotated(working_copy(stack), with_rotation=True)
    kept = values > any_array(tolerance)[..., None] * values.max(-1, keepdims=True, initial=0)
    inverses = np.where(kept, 1 / values, 0)[..., None]
    return adjoint(rows * inverses), rotation * inverses, values, kept


def _usual_tolerance(stack: Any) -> Any:
    return traced(np.maximum, *stack.shape[-2:]) * float(np.finfo(result_dtype(stack)).eps)


@implements_for_all(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Any:
    stack, tolerance = matrices(a), rtol if rcond is None else rcond
    left, right, *_ = _inverse_factors(stack, _usual_tolerance(stack) if tolerance is None else tolerance)
    return (left @ right).astype(result_dtype(stack))


@implements_for_all(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    matrix, sides = matrices(a), any_array(b)
    demand(min(2 - matrix.ndim, 2 - sides.ndim, sides.ndim - 1), "expected a matrix, and one or a vector", LinAlgError)
    demand_equal(matrix.view.shape[0], sides.view.shape[0], "Incompatible dimensions", LinAlgError)
    tolerance = _usual_tolerance(matrix) if rcond is None else traced(np.where, rcond < 0, EPSILON / 2, rcond)
    left, right, values, kept = _inverse_factors(matrix, tolerance)
    solution, rank, dtype = left @ (right @ sides), kept.sum(dtype=np.int32), result_dtype(matrix, sides)
    misses = np.atleast_1d(squared_norm((sides - matrix @ solution).T)).astype(real_dtype(dtype))
    residuals = misses[: (rank == matrix.shape[1]) * misses.size if _is_tall(matrix) else 0]
    return solution.astype(dtype), residuals, rank, values.astype(real_dtype(dtype))


@implements_for_all(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    stack = np.atleast_2d(any_array(A))
    values = singular_values(stack)
    if tol is None:
        tol = values.max(-1, initial=0) * (_usual_tolerance(stack) if rtol is None else rtol)
    return (values > any_array(tol)[..., None]).sum(-1)


@implements_for_all(np.linalg.cond)
def condition_number(x: Any, p: Any = None) -> Any:
    stack = matrices(x)
    if p not in (None, 2, -2):
        return np.linalg.norm(stack, p, (-2, -1)) * np.linalg.norm(np.linalg.inv(stack), p, (-2, -1))
    values = singular_values(stack)
    ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return np.where(np.isnan(ratio), np.inf, ratio)[()]
