"""Operators that move, pick, order or accumulate elements."""

from typing import Any

import numpy as np

from sdfg import library
from sdfg.frontend.dispatch import call
from sdfg.frontend.numpy.extents import demand, to_size
from sdfg.frontend.numpy.primitives import cast, copy, emit, stretched
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index, product
from sdfg.ir.types import INT64, View
from sdfg.ops.common import empty, expect_kind, expect_rank, operator


@operator(np.copy)
def clone(x: Tensor) -> Tensor:
    """A row-major copy."""
    return x


@operator(lambda x: x.reshape(len(x), np.prod(x.shape[1:], dtype=int)))
def flatten(x: Tensor) -> Tensor:
    """A copy with all axes but the first as one."""
    expect_rank("x", x, "..., first")
    first, *others = x.view.shape
    return copy(x).viewed(View.dense((first, product(others))))


@operator(np.roll)
def roll(x: Tensor, shift: Index | tuple[Index, ...], axis: int | tuple[int, ...] | None = None) -> Any:
    """`np.roll`."""
    return call(x.builder, np.roll, x, shift, axis)


@operator(np.cumsum)
def cumsum(x: Tensor, axis: int | None = -1) -> Any:
    """`np.cumsum`, by default along the last axis."""
    return np.cumsum(x, axis)


@operator(np.take_along_axis)
def gather(x: Tensor, index: Tensor, axis: int = -1) -> Any:
    """`np.take_along_axis`."""
    return call(x.builder, np.take_along_axis, x, index, axis)


@operator(lambda index, table: table[index], unpromoted=("index",))
def embedding(index: Tensor, table: Tensor) -> Tensor:
    """`table[index]`: the rows that the indices name."""
    expect_kind("index", index, "iu", "an integer")
    expect_rank("table", table, "rows, dim")
    return table[index]


@operator(lambda x, mask, value: np.broadcast_to(np.where(mask, value, x), np.shape(x)).copy())
def scatter(x: Tensor, mask: Tensor, value: Tensor) -> Any:
    """A copy of x with `value` where `mask` holds. Both broadcast to x."""
    expect_kind("mask", mask, "b", "bool")
    return np.where(stretched(mask, x.view.shape), stretched(cast(value, x.dtype), x.view.shape), x)


def _sorted(x: Tensor, sorter: library.Sort) -> tuple[Tensor, Tensor]:
    values, indices = (empty(sorter.shape_of("Y0"), dtype) for dtype in (x.dtype, INT64))
    emit(sorter, {"X": x}, {"Y0": values, "Y1": indices})
    return values, indices


@operator(lambda x, axis, descending: library.Sort(x.shape, axis, descending).reference(x))
def sort(x: Tensor, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    """`(values, indices)`. Equal elements keep their order, and NaN is the greatest."""
    return _sorted(x, library.Sort(x.view.shape, axis, descending))


@operator(lambda x, k: library.Sort(x.shape, descending=True, count=k).reference(x))
def topk(x: Tensor, k: Index) -> tuple[Tensor, Tensor]:
    """`(values, indices)` of the k greatest along the last axis, in the order of a descending sort."""
    expect_rank("x", x, "..., n")
    count, length = to_size(k), x.view.shape[-1]
    for margin in (count, length - count):
        demand(margin, f"k must be from 0 to the length of the last axis ({length}); got {count}")
    return _sorted(x, library.Sort(x.view.shape, descending=True, count=count))
