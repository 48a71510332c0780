"""The QR factors by Householder's reflections, with LAPACK's choice of signs and so with NumPy's."""

from typing import Any

import numpy as np
from numpy.linalg._linalg import QRResult

from sdfg.frontend.dispatch import implements_for_all, unsupported
from sdfg.frontend.numpy.linalg.matrices import identities, matrices, result_dtype, shorter_side, working_copy
from sdfg.frontend.numpy.loops import loop, loop_over


def _reflect(columns: Any, normal: Any, scale: Any) -> None:
    columns -= (scale * (columns @ normal.conj()))[:, None] * normal


def reflector(column: Any, normal: Any) -> tuple[Any, Any]:
    """Find the normal of the reflection that leaves only a real first element. Gives its scale, and that element."""
    first, largest = column[0], abs(column).max()
    is_done = (column[1:] == 0).all() & (first.imag == 0)
    image = -np.copysign(largest * np.linalg.norm(column / largest), first.real)
    normal[...] = np.where(is_done, 0, column / (first - image))
    normal[0] = 1
    return np.where(is_done, 0, (image - first) / image), np.where(is_done, first.real, image)


def _triangulate(columns: Any, normals: Any, scales: Any) -> None:
    """Each column lies in a row, where it is contiguous."""
    with loop(0, scales.shape[0]) as k:
        scales[k], columns[k, k] = reflector(columns[k, k:], normals[k, k:])
        _reflect(columns[k + 1 :, k:], normals[k, k:], scales[k].conj())


def accumulate(columns: Any, normals: Any, scales: Any) -> None:
    """Make the product of the reflections of an identity."""
    with loop(0, scales.shape[0]) as done:
        k = scales.shape[0] - 1 - done
        _reflect(columns[k:, k:], normals[k, k:], scales[k])


@implements_for_all(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise unsupported(f"np.linalg.qr with the mode {mode!r}", "Use reduced, complete or r")
    stack = matrices(a)
    columns, dtype, rank = working_copy(stack.mT), result_dtype(stack), shorter_side(stack)
    *batch, height, _ = stack.shape
    normals, scales = np.zeros_like(columns, shape=(*batch, rank, height)), np.zeros_like(columns, shape=(*batch, rank))
    kept = height if mode == "complete" else rank
    with loop_over(tuple(batch)) as at:
        _triangulate(columns[at], normals[at], scales[at])
    upper = np.triu(columns.mT[..., :kept, :]).astype(dtype, order="C")
    if mode == "r":
        return upper
    basis = identities(columns, kept, height)
    with loop_over(tuple(batch)) as at:
        accumulate(basis[at], normals[at], scales[at])
    return QRResult(basis.mT.astype(dtype, order="C"), upper)
