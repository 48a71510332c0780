"""Rotary position embeddings: the table of angles, and the rotation of pairs of features by them."""

from typing import Any

import numpy as np

from sdfg.frontend.numpy.extents import check, demand, to_size
from sdfg.frontend.numpy.primitives import cast, demand_shape
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index
from sdfg.ir.types import FLOAT32, FLOAT64, DType, View, to_dtype
from sdfg.ops.common import arange, empty, expect_kind, expect_rank, floats, operator, same_size, split


def _freqs_reference(dim: int, length: int, start: int, theta: float, dtype: DType) -> Any:
    angles = np.outer(np.arange(start, start + length), theta ** (-np.arange(0, dim, 2) / dim))
    return np.cos(angles), np.sin(angles)


@operator(_freqs_reference)
def rope_freqs(
    dim: Index, length: Index, start: Index = 0, theta: float = 10000.0, dtype: DType = FLOAT32
) -> tuple[Tensor, Tensor]:
    """`(cos, sin)` of `(start + i) * theta**(-2j / dim)`, each [length, dim / 2]."""
    for margin in (to_size(dim), -(to_size(dim) % 2)):
        demand(margin, f"dim must be even, and not negative; got {to_size(dim)}")
    demand(to_size(length), f"length must not be negative; got {to_size(length)}")
    # In float32, an angle of 100,000 would be off by up to 0.004.
    angles = cast(arange(length) + start, FLOAT64)[:, None] * theta ** (-2 * arange(dim // 2) / dim)
    return cast(np.cos(angles), to_dtype(dtype)), cast(np.sin(angles), to_dtype(dtype))


def _rope_reference(x: Any, cos: Any, sin: Any, start: int, interleaved: bool) -> Any:
    half = x.shape[-1] // 2
    first, second = (slice(0, None, 2), slice(1, None, 2)) if interleaved else (slice(half), slice(half, None))
    turned = (x[..., first] + 1j * x[..., second]) * (cos + 1j * sin)[start : start + x.shape[1], None]
    result = np.empty_like(x)
    result[..., first], result[..., second] = turned.real, turned.imag
    return result


@operator(_rope_reference)
def rope(x: Tensor, cos: Tensor, sin: Tensor, start: Index = 0, interleaved: bool = False) -> Tensor:
    """Turn each pair of features of x [batch, seq, heads, dim] by the angle in table row `start + position`.

    Feature j pairs with j + dim / 2, or if `interleaved` feature 2j with 2j + 1.
    """
    expect_rank("x", x, "batch, seq, heads, dim")
    expect_rank("cos", cos, "length, dim / 2")
    demand_shape(sin, cos.view.shape, "sin")
    half = cos.view.shape[1]
    same_size(x.view.shape[3], 2 * half, "the last axis of x and twice that of cos")

    def halves(tensor: Tensor) -> tuple[Tensor, Tensor]:
        pairs = split(tensor, 3, half, 2).swapaxes(3, 4) if interleaved else split(tensor, 3, 2, half)
        return pairs[..., 0, :], pairs[..., 1, :]

    first, second = halves(floats("x", x))
    cosines, sines = (cast(_rows(table, start, x), first.dtype)[:, None] for table in (cos, sin))
    result = empty(x.view.shape, x.dtype)
    turned = (first * cosines - second * sines, second * cosines + first * sines)
    for target, value in zip(halves(result), turned, strict=True):
        target.assign(value)
    return result


def _rows(table: Tensor, start: Any, x: Tensor) -> Tensor:
    """One row for each position of x. Unlike a slice, it refuses to run past the table."""
    expect_kind("cos and sin", table, "f", "floats")
    if isinstance(start, Tensor):
        within = (start >= 0) & (start + x.shape[1] <= table.shape[0])
        check(within.expression, ValueError, "rope: the rows from start on must be within cos and sin")
        return table[arange(x.shape[1]) + start]
    (length, half), first, count = table.view.shape, to_size(start), x.view.shape[1]
    for margin in (first, length - first - count):
        demand(margin, f"the rows from {first} to {first + count} must be within cos and sin, which have {length}")
    return table.viewed(View((count, half), table.view.strides, table.view.linear((first, 0))))
