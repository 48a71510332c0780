"""Singular values and least squares: reflections make two diagonals, and rotations make one."""

import functools
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import SVDResult

from sdfg.frontend.dispatch import implements_for_all, traced
from sdfg.frontend.numpy.extents import demand, demand_equal, holds, least, needs_a_run
from sdfg.frontend.numpy.linalg.deferred import Deferred
from sdfg.frontend.numpy.linalg.elimination import solve_unchecked
from sdfg.frontend.numpy.linalg.matrices import (
    EPSILON,
    adjoint,
    demand_finite,
    identities,
    is_at_most,
    is_small,
    magnitudes,
    matrices,
    real_dtype,
    result_dtype,
    squared_norm,
    working_copy,
)
from sdfg.frontend.numpy.linalg.reflections import multiply, reflector, triangulated
from sdfg.frontend.numpy.linalg.rotations import diagonalize, singular_sweep
from sdfg.frontend.numpy.loops import fill_either, loop, loop_over, only_if
from sdfg.frontend.numpy.primitives import any_array
from sdfg.ir.index import product

SLENDER = 2  # rows for each column


def _clear_row(matrix: Deferred, k: Any, start: Any, normals: Any, scales: Any) -> tuple[Deferred, Any]:
    """Reflect the rows from `k` on, so that the first ends at `start`. Gives the element that it has there."""
    normal = normals[k, start:]
    scales[k], image = reflector(matrix.row(k, start), normal)
    shares = scales[k].conj() * matrix.times(normal.conj(), k + 1, start)
    return matrix.minus(shares, normal, k + 1, start), image


def _bidiagonalize(columns: Any, values: Any, beside: Any) -> tuple[Any, Any]:
    """Both diagonals come out real. Gives the normals and the scales of the left reflections, and of the right ones."""
    size, whole = values.shape[0], Deferred.of(columns)
    left, right = ((np.zeros_like(each), np.zeros_like(each, shape=size)) for each in (columns, columns[:, :size]))
    with loop(0, size) as k:
        matrix, values[k] = _clear_row(whole.at_step(k), k, k, *left)
        if not is_at_most(size, 1):
            with only_if(k + 1 < size):
                _, beside[k + 1] = _clear_row(matrix.transposed(), k, k + 1, *right)
    return left, (right[0][:-1, 1:], right[1][:-1])


def _solve(columns: Any, values: Any, *vectors: Any) -> None:
    """The left and the right `vectors`, if any, are identities at first, and lie in rows."""
    size, beside = values.shape[0], np.zeros_like(values)
    reflections = _bidiagonalize(columns, values, beside)
    rotated = diagonalize(singular_sweep, values, beside, len(vectors))
    order = np.argsort(-abs(values))
    if vectors:
        left, right = vectors
        left[:size, :size], right[...] = rotated[0][order], (rotated[1] * np.copysign(1, values)[:, None])[order]
        multiply(left, *reflections[0])
        multiply(right[:, 1:], *reflections[1])
    values[...] = abs(values)[order]


def _is_slender(stack: Any) -> bool:
    """Then it pays to start from its factor R, which is square."""
    height, width = stack.view.shape[-2:]
    return not is_small(height) and holds(height - SLENDER * width) is True


def _decomposed(stack: Any, with_vectors: bool = True, is_full: bool = False) -> list[Any]:
    """In double precision: the values alone, or with the vectors on either side of them."""
    tall = functools.partial(_of_tall, with_vectors=with_vectors, is_full=is_full)

    def wide() -> list[Any]:
        return [each.mT if each.ndim == stack.ndim else each for each in reversed(tall(stack.mT))]

    *batch, height, width = stack.view.shape
    is_tall = holds(height - width)
    if is_tall is not None or not needs_a_run(height - width):
        return wide() if is_tall is False else tall(stack)
    size, dtype = least(height, width), np.result_type(stack.dtype, float)
    left, right = ((height, height), (width, width)) if is_full else ((height, size), (size, width))
    factors = [(left, dtype), ((size,), real_dtype(dtype)), (right, dtype)]
    results = [traced(np.empty, (*batch, *shape), kind) for shape, kind in (factors if with_vectors else factors[1:2])]
    return fill_either(results, height - width, lambda: tall(stack), wide)


def _of_tall(stack: Any, with_vectors: bool, is_full: bool) -> list[Any]:
    *batch, height, size = stack.shape
    demand(stack.view.shape[-2] - stack.view.shape[-1], "a matrix of symbolic sizes must not be wider than it is high")
    if not with_vectors and _is_slender(stack):
        stack, height = np.triu(triangulated(stack, size)[0][..., :size, :]), size
    columns = working_copy(stack.mT)
    scale = magnitudes(columns)
    demand_finite(scale)
    columns, values = (columns / scale).copy(), np.zeros_like(scale, shape=(*batch, size))
    shapes = ((height if is_full else size, height), (size, size)) if with_vectors else ()
    vectors = [identities(columns, *shape) for shape in shapes]
    if not is_at_most(size, 0):
        with loop_over(tuple(batch)) as at:
            _solve(columns[at], values[at], *(each[at] for each in vectors))
    values = values * scale[..., 0]
    return [vectors[0].mT, values, vectors[1]] if with_vectors else [values]


@implements_for_all(np.linalg.svdvals)
def singular_values(x: Any, /) -> Any:
    stack = matrices(x)
    return _decomposed(stack, with_vectors=False)[0].astype(real_dtype(result_dtype(stack)))


@implements_for_all(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    stack = matrices(a)
    if not compute_uv:
        return singular_values(stack)
    (left, values, right), dtype = _decomposed(stack, is_full=full_matrices), result_dtype(stack)
    return SVDResult(left.astype(dtype, order="C"), values.astype(real_dtype(dtype)), right.astype(dtype, order="C"))


def _inverse_factors(stack: Any, tolerance: Any) -> tuple[Any, Any, Any, Any]:
    """Two factors of the pseudo-inverse, the singular values, and which of them count."""
    left, values, right = _decomposed(stack)
    kept = values > any_array(tolerance)[..., None] * values.max(-1, keepdims=True, initial=0)
    return adjoint(right * np.where(kept, 1 / values, 0)[..., None]), adjoint(left), values, kept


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
    square, targets, size = matrix, sides, matrix.shape[1]
    if _is_slender(matrix):
        top = np.triu(triangulated(np.column_stack([matrix, sides]), size)[0][:size])
        square, targets = top[:, :size], top[:, size if sides.ndim == 1 else slice(size, None)]
    left, right, values, kept = _inverse_factors(square, tolerance)
    solution, rank, dtype = left @ (right @ targets), kept.sum(dtype=np.int32), result_dtype(matrix, sides)
    misses = np.atleast_1d(squared_norm((sides - matrix @ solution).T)).astype(real_dtype(dtype))
    is_overdetermined = traced(np.greater, *matrix.shape) & (rank == size)
    residuals = misses[: 0 if is_at_most(matrix.shape[0] - size, 0) else is_overdetermined * misses.size]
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
    demand(product(stack.view.shape[-2:]) - 1, "cond is not defined on empty arrays", LinAlgError)
    if p in (None, 2, -2):
        values = singular_values(stack)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        inverse, is_regular = solve_unchecked(stack, identities(stack, *stack.shape[-2:]))
        inverse = np.where(is_regular[..., None, None], inverse, 1)
        ratio = np.where(is_regular, np.linalg.norm(stack, p, (-2, -1)) * np.linalg.norm(inverse, p, (-2, -1)), np.inf)
    return np.where(np.isnan(ratio) & ~np.isnan(stack).any((-2, -1)), np.inf, ratio)[()]
