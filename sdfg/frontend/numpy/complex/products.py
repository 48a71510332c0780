"""Products of two arrays: four real ones, or two if one side is real."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import implements_complex, traced, unsupported
from sdfg.frontend.numpy.complex.parts import fresh, operand, part_type, parts_of, result_type, stored
from sdfg.frontend.numpy.einsum import Term, contract, in_pairs, labelled
from sdfg.frontend.numpy.extents import equal
from sdfg.ir.types import View

# Those of the second list conjugate their first operand.
PLAIN = (np.matmul, np.linalg.matmul, np.dot, np.inner, np.outer, np.tensordot, np.kron, np.matvec, np.convolve)
CONJUGATING = (np.vdot, np.vecdot, np.linalg.vecdot, np.vecmat)
OF_MATRICES = (np.matmul, np.linalg.matmul, np.dot)


def _bilinear(product: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    values = operand(left), operand(right)
    if not any(isinstance(value, Complex) for value in values):
        return product(*values)
    (a, b), (c, d) = (parts_of(value, part_type(result_type(*values))) for value in values)
    if not isinstance(values[0], Complex):
        return Complex(product(a, c), product(a, d))
    if not isinstance(values[1], Complex):
        return Complex(product(a, c), product(b, c))
    return Complex(product(a, c) - product(b, d), product(a, d) + product(b, c))


def _product(function: Any, a: Any, b: Any, /, *args: Any, out: Any = None, **options: Any) -> Any:
    def product(left: Any, right: Any) -> Any:
        return traced(function, left, right, *args, **options)

    if "dtype" in options or (args and function not in (np.tensordot, np.convolve)):
        raise unsupported(
            "a product of complex arrays with dtype=, or with an output by position,", "Use astype or out="
        )
    a = np.conjugate(a) if function in CONJUGATING else a
    direct = _matrix_and_vector(a, b) if function in OF_MATRICES else None
    return stored(_bilinear(product, a, b) if direct is None else direct, out)


def _matrix_and_vector(left: Any, right: Any) -> Complex | None:
    """One real product, if the parts of the matrix lie side by side. That reads it once, and in whole vectors."""
    match left, right:
        case (Complex(ndim=2), Complex(ndim=1)) if left.dtype == right.dtype:
            matrix, (real, imag) = left, right.parts
        case (Complex(ndim=1), Complex(ndim=2)) if left.dtype == right.dtype:
            matrix, (real, imag) = right.T, left.parts
        case _:
            return None
    if not equal(matrix.view.shape[1], real.view.shape[0]):
        return None
    if (pairs := _as_pairs(matrix)) is not None:
        factors = np.stack([np.stack([real, -imag], 1), np.stack([imag, real], 1)])
        return fresh(*(factors.reshape(2, pairs.shape[1]) @ pairs.T))
    if (pairs := _as_pairs(matrix.T)) is not None:
        first, second = np.stack([real, imag]) @ pairs
        return Complex(first[::2] - second[1::2], first[1::2] + second[::2])
    return None


def _as_pairs(matrix: Complex) -> Any:
    """A real one with rows twice as long, if a view can be that."""
    (real, imag), (rows, columns), (down, across) = matrix.parts, matrix.view.shape, matrix.view.strides
    if real.container != imag.container or imag.view != replace(real.view, offset=real.view.offset + 1):
        return None
    return real.viewed(View((rows, 2 * columns), (down, 1), real.view.offset)) if equal(across, 2) else None


for _function in PLAIN + CONJUGATING:
    implements_complex(_function)(functools.partial(_product, _function))


@implements_complex(np.einsum)
def einsum(*operands: Any, out: Any = None, optimize: Any = False) -> Any:
    terms, kept = labelled(operands)
    dtype = part_type(np.result_type(*(term.tensor.dtype for term in terms)))

    def pair(left: Term, right: Term, needed: set[Hashable]) -> Term:
        def product(a: Any, b: Any) -> Any:
            return contract([(a, left.labels), (b, right.labels)], labels, dtype)

        labels = [label for label in dict.fromkeys((*left.labels, *right.labels)) if label in needed]
        return Term(_bilinear(product, left.tensor, right.tensor), labels)

    last, labels = in_pairs(terms, kept, pair)
    parts = [contract([(part, labels)], kept, dtype) for part in parts_of(last, dtype)]
    return stored(Complex(*parts) if kept else fresh(*parts), out)
