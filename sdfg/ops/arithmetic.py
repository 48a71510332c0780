"""Elementwise operators: arithmetic that broadcasts but never promotes, and activation functions."""

import math
from typing import Any

import numpy as np

from sdfg.frontend.numpy.primitives import cast, elementwise
from sdfg.frontend.tensor import Tensor
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.types import kind, working_dtype
from sdfg.ops.common import expect, expect_kind, expect_one_dtype, floats, narrowed, operator, widened

_sigmoid, _erf = FUNCTIONS["sigmoid"].reference, FUNCTIONS["erf"].reference


@operator(np.add)
def add(a: Tensor, b: Tensor) -> Any:
    """`a + b`."""
    expect_one_dtype(a=a, b=b)
    return a + b


@operator(np.subtract)
def sub(a: Tensor, b: Tensor) -> Any:
    """`a - b`."""
    expect_one_dtype(a=a, b=b)
    return a - b


@operator(np.multiply)
def hadamard(a: Tensor, b: Tensor) -> Any:
    """`a * b`."""
    expect_one_dtype(a=a, b=b)
    return a * b


@operator(np.divide)
def div(a: Tensor, b: Tensor) -> Any:
    """`a / b`. Integers give float64, as in NumPy."""
    expect_one_dtype(a=a, b=b)
    return a / b


@operator(np.greater)
def gt(a: Tensor, b: Tensor) -> Any:
    """`a > b`."""
    expect_one_dtype(a=a, b=b)
    return a > b


@operator(np.multiply, unpromoted=("s",))
def scalar_mul(x: Tensor, s: Tensor) -> Tensor:
    """`x * s` in the dtype of x, for one number s."""
    expect(s.ndim == 0, ValueError, f"s must be one number; got the shape {s.view.shape}. Use hadamard for arrays")
    if kind(x.dtype) != "f":
        expect_kind("s", s, "biu", f"an integer beside x of {x.dtype}")
    return narrowed(widened(x) * cast(s, working_dtype(x.dtype)), x)


@operator(lambda x, d: x / d[..., None])
def div_rows(x: Tensor, d: Tensor) -> Any:
    """`x / d[..., None]`: one divisor for each row."""
    expect_one_dtype(x=x, d=d)
    return x / d[..., None]


@operator(FUNCTIONS["relu"].reference)
def relu(x: Tensor) -> Tensor:
    """`max(x, 0)`."""
    expect_kind("x", x, "iuf", "a number")
    return elementwise("relu", x)


@operator(_sigmoid)
def sigmoid(x: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return narrowed(elementwise("sigmoid", floats("x", x)), x)


@operator(lambda x: x * _sigmoid(x))
def silu(x: Tensor) -> Tensor:
    """`x * sigmoid(x)`."""
    wide = floats("x", x)
    return narrowed(wide * elementwise("sigmoid", wide), x)


@operator(lambda x: x / 2 * (1 + _erf(x / math.sqrt(2))))
def gelu(x: Tensor) -> Tensor:
    """`x / 2 * (1 + erf(x / sqrt(2)))`."""
    wide = floats("x", x)
    return narrowed(0.5 * wide * (1 + elementwise("erf", wide * math.sqrt(0.5))), x)


@operator(_erf)
def erf(x: Tensor) -> Tensor:
    """The error function."""
    return narrowed(elementwise("erf", floats("x", x)), x)


@operator(lambda x: 1 / np.sqrt(x))
def rsqrt(x: Tensor) -> Tensor:
    """`1 / sqrt(x)`."""
    return narrowed(elementwise("rsqrt", floats("x", x)), x)
