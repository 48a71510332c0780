"""The eigenvalues of Hermitian matrices: reflections make three diagonals, and the implicit QL method makes one."""

from typing import Any

import numpy as np
from numpy.linalg._linalg import EighResult

from sdfg.frontend.dispatch import at_user_line, implements_for_all
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy.linalg.matrices import (
    EPSILON,
    adjoint,
    identities,
    magnitudes,
    matrices,
    real_dtype,
    result_dtype,
    rotate,
    working_copy,
)
from sdfg.frontend.numpy.linalg.reflections import accumulate, reflector
from sdfg.frontend.numpy.loops import break_if, loop, loop_over
from sdfg.ir.expr import clamp

MOST_STEPS = 50  # for one eigenvalue. Convergence is cubic, and takes about two


def _tridiagonalize(work: Any, beside: Any, vectors: Any) -> None:
    """`beside` gets the elements next to the diagonal, which come out real."""
    normals, scales = np.zeros_like(work[1:, 1:]), np.zeros_like(np.diagonal(work)[1:])
    with loop(0, scales.shape[0]) as k:
        normal, rest = normals[k, k:], work[k + 1 :, k + 1 :]
        scales[k], beside[k] = reflector(work[k, k + 1 :].conj(), normal)
        product = scales[k] * (rest @ normal)
        other = product - scales[k] / 2 * np.vecdot(product, normal) * normal
        rest -= normal[:, None] * other.conj() + other[:, None] * normal.conj()
    if vectors is not None:
        accumulate(vectors[1:, 1:], normals, scales)


def _chase(values: Any, beside: Any, vectors: Any, first: Any, last: Any) -> None:
    """One step on the block from `first` to `last`: Wilkinson's shift makes a bulge, and rotations move it out."""
    slope = (values[first + 1] - values[first]) / (2 * beside[first])
    start = values[last] - values[first] + beside[first] / (slope + np.copysign(np.hypot(slope, 1), slope))
    pending, sine, cosine, moved = (np.full_like(start, value) for value in (start, 1, 1, 0))
    with loop(0, last - first) as done:
        i = last - 1 - done
        bulge, kept = sine * beside[i], cosine * beside[i]
        beside[i + 1] = length = np.sqrt(bulge * bulge + pending * pending)
        sine[...], cosine[...] = np.where(length > 0, bulge / length, 0), np.where(length > 0, pending / length, 1)
        lower = values[i + 1] - moved
        mixed = (values[i] - lower) * sine + 2 * cosine * kept
        moved[...], pending[...] = sine * mixed, cosine * mixed - kept
        values[i + 1] = lower + moved
        if vectors is not None:
            rotate(vectors, i, i + 1, cosine, sine)
    values[first] -= moved
    beside[first], beside[last] = pending, 0


def _diagonalize(work: Any, values: Any, vectors: Any) -> None:
    """The largest element is 1. Each eigenvector lies in a row, where it is contiguous."""
    beside = np.zeros_like(values)
    _tridiagonalize(work, beside, vectors)
    values[...] = np.diagonal(work).real
    with loop(0, values.shape[0]) as first, loop(0, MOST_STEPS):
        coupled = np.argmax(abs(beside[first:]) <= EPSILON / 2)
        break_if(coupled == 0)
        last = values.builder.bind(clamp((first + coupled).expression, 0, values.view.shape[0] - 1))  # for proofs
        _chase(values, beside, vectors, first, integer(values.builder, last))


def _decomposed(a: Any, triangle: str, with_vectors: bool) -> Any:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(at_user_line(f"UPLO must be 'L' or 'U'; got {triangle!r}"))
    stack = matrices(a, square=True)
    given, dtype = working_copy(stack if triangle.upper() == "L" else adjoint(stack)), result_dtype(stack)
    below = np.tril(given, -1)
    whole = below + adjoint(below) + np.triu(np.tril(given.real))
    scale, vectors = magnitudes(whole), identities(whole, *whole.shape[-2:])
    work, values = (whole / scale).copy(), np.zeros_like(whole.real, shape=whole.shape[:-1])
    with loop_over(work.shape[:-2]) as at:
        _diagonalize(work[at], values[at], vectors[at] if with_vectors else None)
    order = np.argsort(values)
    values = (np.take_along_axis(values, order, -1) * scale[..., 0]).astype(real_dtype(dtype))
    if not with_vectors:
        return values
    return EighResult(values, np.take_along_axis(vectors, order[..., None], -2).mT.astype(dtype, order="C"))


implements_for_all(np.linalg.eigh)(lambda a, UPLO="L": _decomposed(a, UPLO, with_vectors=True))
implements_for_all(np.linalg.eigvalsh)(lambda a, UPLO="L": _decomposed(a, UPLO, with_vectors=False))
