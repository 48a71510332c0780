"""Questions about the values that traced code holds, plain and symbolic alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sdfg.capture.paths import equal
from sdfg.capture.standins import python_type
from sdfg.frontend.complex import Complex
from sdfg.frontend.integer import SymbolicBool, SymbolicInt
from sdfg.frontend.numpy import primitives
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import INT64, DType

_NUMBERS = (SymbolicInt, SymbolicBool, int, float, np.number, np.bool_)


def is_number(value: Any) -> bool:
    return value.scalar if isinstance(value, Tensor | Complex) else isinstance(value, _NUMBERS)


def is_same(left: Any, right: Any) -> bool:
    match left, right:
        case Tensor(), Tensor():
            return left.memlet == right.memlet and (left.weak, left.scalar) == (right.weak, right.scalar)
        case Complex(), Complex():
            return all(map(is_same, left.parts, right.parts))
        case SymbolicInt(), SymbolicInt():
            return left.index == right.index
    return left is right or (type(left) in (int, float, complex, str) and equal(left, right))


def common_type(values: Sequence[Any]) -> tuple[DType, bool]:
    """A dtype that holds all these numbers, and whether they are all Python's."""
    operands = [False if isinstance(value, SymbolicBool) else value for value in values]
    dtype = primitives.result_type(*operands)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        dtype = dtype if all(limits.min <= value <= limits.max for value in values if type(value) is int) else INT64
    return dtype, all(map(primitives.is_weak, operands))


def described(value: Any) -> str:
    if isinstance(value, Tensor | Complex) and not value.scalar:
        return f"{value.dtype.name}{list(value.view.shape)}"
    return "a number" if is_number(value) else python_type(value).__name__
