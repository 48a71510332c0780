"""Products of two arrays: four real ones, or two if one side is real."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import implements_complex, traced, unsupported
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
        return traced(function, left, right, *args, **options)

    if "dtype" in options or (args and function not in (np.tensordot, np.convolve)):
        raise unsupported(
            "a product of complex arrays with dtype=, or with an output by position,", "Use astype or out="
        )
    return stored(_bilinear(product, np.conjugate(a) if function in CONJUGATING else a, b), out)


for _function in PLAIN + CONJUGATING:
    implements_complex(_function)(functools.partial(_product, _function))


def _terms(product: Callable[..., Any], values: list[Any]) -> Iterator[Any]:
    """The product for each choice of parts, times i for each imaginary one."""
    choices = ([(value.real, 1), (value.imag, 1j)] if isinstance(value, Complex) else [(value, 1)] for value in values)
    for choice in itertools.product(*choices):
        yield product(*(part for part, _ in choice)) * math.prod(unit for _, unit in choice)


@implements_complex(np.einsum)
def einsum(subscripts: str, *operands: Any, out: Any = None, optimize: Any = False) -> Any:
    summed = functools.partial(traced, np.einsum, subscripts)
    match [operand(value) for value in operands] if isinstance(subscripts, str) else []:
        case [Complex(parts=parts)]:
            return stored(Complex(*map(summed, parts)), out)
        case [left, right]:
            return stored(_bilinear(summed, left, right), out)
        case [_, _, *_] as values:
            return stored(functools.reduce(operator.add, _terms(summed, values)), out)
    raise unsupported("this np.einsum of complex arrays", "Give it subscripts as text")
