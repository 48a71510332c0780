"""Products of two arrays: four real ones, or two if one side is real."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import active_builder, call, implements_complex, unsupported
from sdfg.frontend.numpy.complex.parts import operand, part_type, parts_of, result_type, stored

# Those of the second list conjugate their first operand.
PLAIN = (np.matmul, np.linalg.matmul, np.dot, np.inner, np.outer, np.tensordot, np.kron, np.matvec, np.convolve)
CONJUGATING = (np.vdot, np.vecdot, np.linalg.vecdot, np.vecmat)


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
        return call(active_builder.get(), function, left, right, *args, **options)

    if "dtype" in options or (args and function not in (np.tensordot, np.convolve)):
        raise unsupported(
            "a product of complex arrays with dtype=, or with an output by position,", "Use astype or out="
        )
    return stored(_bilinear(product, np.conjugate(a) if function in CONJUGATING else a, b), out)


for _function in PLAIN + CONJUGATING:
    implements_complex(_function)(functools.partial(_product, _function))


@implements_complex(np.einsum)
def einsum(subscripts: str, *operands: Any, out: Any = None, optimize: Any = False) -> Any:
    summed = functools.partial(call, active_builder.get(), np.einsum, subscripts)
    match [operand(value) for value in operands] if isinstance(subscripts, str) else []:
        case [Complex(parts=parts)]:
            return stored(Complex(*map(summed, parts)), out)
        case [left, right]:
            return stored(_bilinear(summed, left, right), out)
    raise unsupported("this np.einsum of complex arrays", "Give it subscripts as text, and one or two operands")
