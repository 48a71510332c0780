"""The QR factors by Householder's reflections, with LAPACK's choice of signs and so with NumPy's."""

from typing import Any

import numpy as np
from numpy.linalg._linalg import QRResult

from sdfg.frontend.dispatch import implements_for_all, unsupported
from sdfg.frontend.numpy.linalg.matrices import identities, matrices, result_dtype, shorter_side, working_copy
from sdfg.frontend.numpy.loops import loop, loop_over


def _reflect(columns: Any, normal: Any, scale: Any) -> None:
    columns -= (scale * (columns @ normal.conj()))[:, None] * normal


def _triangulate(columns: Any, normals: Any, scales: Any) -> None:
    """Each column lies in a row, where it is contiguous."""
    with loop(0, scales.shape[0]) as k:
        first, largest = columns[k, k], abs(columns[k, k:]).max()
        is_done = (columns[k, k + 1 :] == 0).all() & (first.imag == 0)
        image = -np.copysign(largest * np.linalg.norm(columns[k, k:] / largest), first.real)
        normals[k, k:] = np.where(is_done, 0, columns[k, k:] / (first - image))
        normals[k, k] = 1
        scales[k] = np.where(is_done, 0, (image - first) / image)
        columns[k, k] = np.where(is_done, first, image)
        _reflect(columns[k + 1 :, k:], normals[k, k:], scales[k].conj())


def _accumulate(columns: Any, normals: Any, scales: Any) -> None:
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
        _accumulate(basis[at], normals[at], scales[at])
    return QRResult(basis.mT.astype(dtype, order="C"), upper)
