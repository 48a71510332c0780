"""What the built-in operators share: their decorator, checks of operands, and a few views."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import active_builder, at_user_line, call
from sdfg.frontend.numpy import primitives
from sdfg.frontend.numpy.extents import demand_equal
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index
from sdfg.ir.types import DType, View, kind, working_dtype
from sdfg.library.decorator import Function, define
from sdfg.library.registry import built_in


def operator(reference: Function, **members: Any) -> Callable[[Function], Any]:
    """As `sdfg.operator`, in the namespace of built-in operators. `members` go into the class."""
    return lambda function: define(built_in, function.__name__, function, reference, **members)


def expect(holds: bool, error: type[Exception], message: str) -> None:
    if not holds:
        raise error(at_user_line(message))


def expect_rank(name: str, tensor: Tensor, axes: str) -> None:
    """`axes` names them, as in "batch, seq, dim". It starts with "..." if there may be more."""
    count = len(axes.split(",")) - axes.startswith("...")
    holds = tensor.ndim >= count if axes.startswith("...") else tensor.ndim == count
    expect(holds, ValueError, f"{name} must have the axes [{axes}]; got the shape {tensor.view.shape}")


def expect_one_dtype(**tensors: Tensor) -> None:
    found = " and ".join(f"{name}: {tensor.dtype}" for name, tensor in tensors.items())
    same = len({tensor.dtype for tensor in tensors.values()}) == 1
    expect(same, TypeError, f"the operands must have one dtype; got {found}. Convert one with astype")


def expect_kind(name: str, tensor: Tensor, kinds: str, wanted: str) -> None:
    expect(
        kind(tensor.dtype) in kinds, TypeError, f"{name} must be {wanted}; got {tensor.dtype}. Convert it with astype"
    )


def same_size(left: Index, right: Index, what: str) -> Index:
    return demand_equal(left, right, f"{what} must be equal; got {left} and {right}")


def widened(x: Tensor) -> Tensor:
    """In the working dtype: float32 for the 16-bit floats."""
    return primitives.cast(x, working_dtype(x.dtype))


def floats(name: str, x: Tensor) -> Tensor:
    expect_kind(name, x, "f", "a float")
    return widened(x)


def parameter(name: str, tensor: Tensor, x: Tensor) -> Tensor:
    """A weight in the working dtype of x. It may be held in any dtype that loses nothing on the way there."""
    dtype = working_dtype(x.dtype)
    fits = kind(tensor.dtype) == kind(dtype) and np.can_cast(tensor.dtype, dtype)
    expect(fits, TypeError, f"{name} must have the dtype of x ({x.dtype}) or a narrower one; got {tensor.dtype}")
    return primitives.cast(tensor, dtype)


def vector(name: str, tensor: Tensor, x: Tensor, length: Index) -> Tensor:
    """A `parameter` with one axis of this length."""
    primitives.demand_shape(tensor, (length,), name)
    return parameter(name, tensor.viewed(View((length,), tensor.view.strides, tensor.view.offset)), x)


def narrowed(result: Tensor, x: Tensor) -> Tensor:
    return primitives.cast(result, x.dtype)


def split(tensor: Tensor, axis: int, outer: Index, inner: Index) -> Tensor:
    """A view with one axis as two."""
    shape, strides = tensor.view.shape, tensor.view.strides
    halves = (strides[axis] * inner, strides[axis])
    shape, strides = (*shape[:axis], outer, inner, *shape[axis + 1 :]), (*strides[:axis], *halves, *strides[axis + 1 :])
    return tensor.viewed(View(shape, strides, tensor.view.offset))


def empty(shape: Sequence[Index], dtype: DType) -> Tensor:
    return primitives.empty(active_builder.get(), tuple(shape), dtype)


def arange(length: Any) -> Tensor:
    steps: Tensor = call(active_builder.get(), np.arange, length)
    return steps
