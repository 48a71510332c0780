"""Softmax and the normalisations, which treat each row alone."""

from typing import Any

import numpy as np

from sdfg.frontend.numpy.primitives import elementwise
from sdfg.frontend.tensor import Tensor
from sdfg.ops.common import expect_rank, floats, narrowed, operator, vector


def exponentials(x: Any, axis: int) -> Any:
    """The numerators of softmax, scaled so that the greatest of each row is 1."""
    return np.exp(x - np.max(x, axis=axis, keepdims=True, initial=-np.inf))


def softmax_reference(x: Any, axis: int = -1) -> Any:
    numerators = exponentials(x, axis)
    return numerators / numerators.sum(axis=axis, keepdims=True)


@operator(softmax_reference)
def softmax(x: Tensor, axis: int = -1) -> Tensor:
    """`exp(x) / sum(exp(x), axis)`."""
    numerators = exponentials(floats("x", x), axis)
    return narrowed(numerators * (1 / numerators.sum(axis=axis, keepdims=True)), x)


def _unit_rows(x: Tensor, eps: float) -> Any:
    return x * elementwise("rsqrt", (x * x).mean(axis=-1, keepdims=True) + eps)


@operator(lambda x, weight, eps: x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps) * weight)
def rmsnorm(x: Tensor, weight: Tensor, eps: float = 1e-5) -> Tensor:
    """`x / sqrt(mean(x**2) + eps) * weight`, over the last axis."""
    expect_rank("x", x, "..., dim")
    return narrowed(_unit_rows(floats("x", x), eps) * vector("weight", weight, x, x.view.shape[-1]), x)


def _layernorm_reference(x: Any, weight: Any, bias: Any, eps: float) -> Any:
    scaled = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + eps) * weight
    return scaled if bias is None else scaled + bias


@operator(_layernorm_reference)
def layernorm(x: Tensor, weight: Tensor, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    """`(x - mean(x)) / sqrt(var(x) + eps) * weight + bias`, over the last axis."""
    expect_rank("x", x, "..., dim")
    wide, length = floats("x", x), x.view.shape[-1]
    scaled = _unit_rows(wide - wide.mean(axis=-1, keepdims=True), eps) * vector("weight", weight, x, length)
    return narrowed(scaled if bias is None else scaled + vector("bias", bias, x, length), x)
