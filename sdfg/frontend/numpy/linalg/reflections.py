"""The QR factors by Householder's reflections, with LAPACK's choice of signs and so with NumPy's."""

from typing import Any

import numpy as np
from numpy.linalg._linalg import QRResult

from sdfg.frontend.dispatch import implements_for_all, unsupported
from sdfg.frontend.numpy.linalg.matrices import (
    PANEL,
    SMALLEST,
    identities,
    is_at_most,
    lesser,
    matrices,
    panels,
    result_dtype,
    rough_sizes,
    working_copy,
)
from sdfg.frontend.numpy.loops import loop, loop_over, scratch


def reflector(column: Any, normal: Any) -> tuple[Any, Any]:
    """Find the normal of the reflection that leaves only a real first element. Gives its scale, and that element."""
    first, others = column[0], rough_sizes(column[1:]).max(initial=0)
    is_done, largest = (others == 0) & (first.imag == 0), np.maximum(np.maximum(others, rough_sizes(first)), SMALLEST)
    scaled = column * (1 / largest)  # so that its squares stay in range
    image = -np.copysign(np.linalg.norm(scaled), first.real)
    normal[...] = scaled * np.where(is_done, 0, 1 / (scaled[0] - image))
    normal[0] = 1
    return np.where(is_done, 0, (image - scaled[0]) / image), np.where(is_done, first.real, image * largest)


def _reflect(columns: Any, normal: Any, scale: Any) -> None:
    """Here and below each column lies in a row, where it is contiguous."""
    columns -= (scale * (columns @ normal.conj()))[:, None] * normal


def _reflect_by_panel(columns: Any, first: Any, normals: Any, scales: Any) -> None:
    """The columns from `first` on. How much of its normal a reflection takes follows from what those before took."""
    overlaps, shares = normals.conj() @ normals.T, scratch(columns, (PANEL, columns.shape[0]))[:, first:]
    shares[...] = normals.conj() @ columns[first:].T
    with loop(0, PANEL) as k:
        shares[k] = scales[k] * (shares[k] - overlaps[k, :k] @ shares[:k])
    columns[first:] -= shares.T @ normals


def _triangulate(columns: Any, normals: Any, scales: Any) -> None:
    rank = scales.shape[0]
    for start, stop in panels(rank):
        end = None if stop is rank else stop
        with loop(start, stop) as k:
            scales[k], columns[k, k] = reflector(columns[k, k:], normals[k, k:])
            _reflect(columns[k + 1 : end, k:], normals[k, k:], scales[k].conj())
        if end is not None:
            _reflect_by_panel(columns[:, start:], stop, normals[start:stop, start:], scales[start:stop].conj())


def multiply(columns: Any, normals: Any, scales: Any, is_identity: bool = False) -> None:
    """By the product of the reflections. Those that come last leave the first columns of an identity as they are."""
    rank = scales.shape[0]
    for start, stop in panels(rank, backwards=True):
        if stop is rank:
            with loop(0, stop - start) as done:
                k = stop - 1 - done
                _reflect(columns[k * is_identity :, k:], normals[k, k:], scales[k])
        else:
            panel = normals[start:stop, start:][::-1], scales[start:stop][::-1]
            _reflect_by_panel(columns[:, start:], start * is_identity, *panel)


def triangulated(stack: Any, rank: Any) -> tuple[Any, Any, Any]:
    """The stack after the reflections that clear so many columns below the diagonal, their normals and their scales.

    What is cleared keeps its old values.
    """
    columns, (*batch, height, _) = working_copy(stack.mT), stack.shape
    normals, scales = np.zeros_like(columns, shape=(*batch, rank, height)), np.zeros_like(columns, shape=(*batch, rank))
    if not is_at_most(rank, 0):
        with loop_over(tuple(batch)) as at:
            _triangulate(columns[at], normals[at], scales[at])
    return columns.mT, normals, scales


@implements_for_all(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise unsupported(f"np.linalg.qr with the mode {mode!r}", "Use reduced, complete or r")
    stack = matrices(a)
    (*batch, height, width), dtype = stack.shape, result_dtype(stack)
    reflected, normals, scales = triangulated(stack, lesser(height, width))
    kept = height if mode == "complete" else lesser(height, width)
    upper = np.triu(reflected[..., :kept, :]).astype(dtype, order="C")
    if mode == "r":
        return upper
    basis = identities(reflected, kept, height)
    with loop_over(tuple(batch)) as at:
        multiply(basis[at], normals[at], scales[at], is_identity=True)
    return QRResult(basis.mT.astype(dtype, order="C"), upper)
