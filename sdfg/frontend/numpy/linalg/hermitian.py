"""The eigenvalues of Hermitian matrices: reflections make three diagonals, and rotations make one."""

from typing import Any

import numpy as np
from numpy.linalg._linalg import EighResult

from sdfg.frontend.dispatch import implements_for_all
from sdfg.frontend.numpy.extents import demand_one_of
from sdfg.frontend.numpy.linalg.deferred import Deferred
from sdfg.frontend.numpy.linalg.matrices import (
    adjoint,
    demand_finite,
    is_at_most,
    magnitudes,
    matrices,
    real_dtype,
    result_dtype,
    working_copy,
)
from sdfg.frontend.numpy.linalg.reflections import multiply, reflector
from sdfg.frontend.numpy.linalg.rotations import diagonalize, symmetric_sweep
from sdfg.frontend.numpy.loops import loop, loop_over, only_if, scratch


def _tridiagonalize(work: Any, values: Any, beside: Any) -> tuple[Any, Any]:
    """The elements beside the diagonal come out real. Gives the normals and the scales of the reflections."""
    size, whole = values.shape[0], Deferred.of(work)
    normals, scales = np.zeros_like(work), np.zeros_like(work, shape=size)
    with loop(0, size) as k:
        matrix, below = whole.at_step(k), k + 1
        row = matrix.row(k, k)
        values[k] = row[0].real
        with only_if(below < size):
            normal = normals[k, below:]
            scales[k], beside[below] = reflector(row[1:].conj(), normal)
            product = scales[k] * matrix.times(normal, below, below)
            other = product - scales[k] / 2 * np.vecdot(product, normal) * normal
            matrix.minus(normal, other.conj(), below, below).minus(other, normal.conj(), below, below)
    return normals[:-1, 1:], scales[:-1]


def _solve(work: Any, values: Any, vectors: Any) -> None:
    """Each eigenvector lies in a row, where it is contiguous."""
    beside = np.zeros_like(values)
    reflections = _tridiagonalize(work, values, beside)
    rotated = diagonalize(symmetric_sweep, values, beside, sets=int(vectors is not None))
    if vectors is not None:
        vectors[...] = rotated[0]
        multiply(vectors[:, 1:], *reflections)


def _decomposed(a: Any, triangle: str, with_vectors: bool) -> Any:
    demand_one_of("UPLO", triangle.upper(), ("L", "U"))
    stack = matrices(a, square=True)
    given, dtype = working_copy(stack if triangle.upper() == "L" else adjoint(stack)), result_dtype(stack)
    below = np.tril(given, -1)
    whole = below + adjoint(below) + np.triu(np.tril(given.real))
    scale, vectors = magnitudes(whole), scratch(whole, whole.shape)
    if not is_at_most(whole.shape[-1], 2):  # LAPACK has formulas for smaller ones, which pass a NaN on
        demand_finite(scale)
    work, values = (whole / scale).copy(), np.zeros_like(whole.real, shape=whole.shape[:-1])
    if is_at_most(work.shape[-1], 1):
        values[...], vectors[...] = work.real.sum(-1), 1
    else:
        with loop_over(work.shape[:-2]) as at:
            _solve(work[at], values[at], vectors[at] if with_vectors else None)
    order = np.argsort(values)
    values = (np.take_along_axis(values, order, -1) * scale[..., 0]).astype(real_dtype(dtype))
    if not with_vectors:
        return values
    return EighResult(values, np.take_along_axis(vectors, order[..., None], -2).mT.astype(dtype, order="C"))


implements_for_all(np.linalg.eigh)(lambda a, UPLO="L": _decomposed(a, UPLO, with_vectors=True))
implements_for_all(np.linalg.eigvalsh)(lambda a, UPLO="L": _decomposed(a, UPLO, with_vectors=False))
