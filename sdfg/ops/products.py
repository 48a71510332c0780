"""Operators that are built on matrix products."""

from typing import Any

import numpy as np

from sdfg.frontend.numpy.extents import demand
from sdfg.frontend.numpy.primitives import cast, convert, elementwise, stretched
from sdfg.frontend.tensor import Tensor
from sdfg.ir import index as algebra
from sdfg.ir.index import Index
from sdfg.ir.types import FLOAT64
from sdfg.ops.common import (
    arange,
    empty,
    expect_kind,
    expect_one_dtype,
    expect_rank,
    floats,
    narrowed,
    operator,
    parameter,
    same_size,
    split,
    vector,
    widened,
)
from sdfg.ops.rows import exponentials, softmax_reference


@operator(np.matmul)
def bmm(a: Tensor, b: Tensor) -> Any:
    """`a @ b` for each matrix of a batch. The batch axes broadcast."""
    expect_rank("a", a, "..., m, k")
    expect_rank("b", b, "..., k, n")
    expect_one_dtype(a=a, b=b)
    return a @ b


@operator(lambda x, weight, bias: x @ weight.T + (0 if bias is None else bias))
def dense(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, where weight is [out, in]."""
    expect_rank("x", x, "..., in")
    expect_rank("weight", weight, "out, in")
    same_size(x.view.shape[-1], weight.view.shape[1], "the last axes of x and weight")
    product = widened(x) @ parameter("weight", weight, x).T
    return narrowed(product if bias is None else product + vector("bias", bias, x, weight.view.shape[0]), x)


def _attention_reference(q: Any, k: Any, v: Any, causal: bool, mask: Any, scale: float | None) -> Any:
    k, v = (np.repeat(each, q.shape[1] // max(each.shape[1], 1), axis=1) for each in (k, v))
    scores = q @ k.swapaxes(2, 3) * (1 / np.sqrt(q.shape[3]) if scale is None else scale)
    queries, keys = scores.shape[2:]
    visible = np.tri(queries, keys, keys - queries if causal else keys, dtype=bool) & (True if mask is None else mask)
    return softmax_reference(np.where(visible, scores, -np.inf)) @ v


@operator(_attention_reference)
def attention(
    q: Tensor, k: Tensor, v: Tensor, causal: bool = False, mask: Tensor | None = None, scale: float | None = None
) -> Tensor:
    """`softmax(q @ k.T * scale) @ v` on [batch, heads, seq, d]. The scale is `1 / sqrt(d)` by default.

    k and v may have fewer heads, each shared by a run of query heads. `causal` aligns the last query with the last key.
    True in `mask`, which broadcasts to [batch, heads, queries, keys], means attend.
    """
    _check_attention(q, k, v)
    (batch, heads, queries, _), (_, shared, keys, _) = q.view.shape, k.view.shape
    run = _heads_per_key(heads, shared)

    def grouped(tensor: Tensor) -> Tensor:
        return split(tensor, 1, shared, run)

    wide = floats("q", q)
    scores = grouped(wide) @ widened(k)[:, :, None].swapaxes(3, 4)
    scores = scores * (cast(elementwise("rsqrt", convert(q.shape[3], FLOAT64)), wide.dtype) if scale is None else scale)
    if causal:
        visible = arange(k.shape[2]) <= arange(q.shape[2])[:, None] + (k.shape[2] - q.shape[2])
        scores = np.where(visible, scores, -np.inf)
    if mask is not None:
        expect_kind("mask", mask, "b", "bool")
        scores = np.where(grouped(stretched(mask, (batch, heads, queries, keys))), scores, -np.inf)
    # Dividing after the product takes fewer operations, and lets the weights be used as soon as they are made.
    weights = exponentials(scores, -1)
    factors = 1 / np.maximum(weights.sum(axis=-1, keepdims=True), 1)  # it is less only where there are no keys
    result = empty((batch, heads, queries, v.view.shape[3]), q.dtype)
    grouped(result).assign(weights @ widened(v)[:, :, None] * factors)
    return result


def _check_attention(q: Tensor, k: Tensor, v: Tensor) -> None:
    for name, tensor in (("q", q), ("k", k), ("v", v)):
        expect_rank(name, tensor, "batch, heads, seq, d")
    expect_one_dtype(q=q, k=k, v=v)
    for axis, what in enumerate(("batch sizes", "heads", "lengths")):
        same_size(k.view.shape[axis], v.view.shape[axis], f"the {what} of k and v")
    same_size(q.view.shape[0], k.view.shape[0], "the batch sizes of q and k")
    same_size(q.view.shape[3], k.view.shape[3], "the last axes of q and k")


def _heads_per_key(heads: Index, shared: Index) -> Index:
    message = f"the heads of q ({heads}) must be a multiple of those of k ({shared})"
    demand(shared - algebra.minimum(heads, 1), message)
    if shared == 0:
        return 0
    demand(-(heads % shared), message)
    return heads // shared
