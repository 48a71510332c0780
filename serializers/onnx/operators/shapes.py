"""Operators that read shapes, make tensors from them, or rearrange elements. Most are views, and add no node."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from sdfg.errors import UnsupportedError
from sdfg.frontend.dispatch import active_builder, call
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy.extents import (
    broadcast_shapes,
    demand,
    demand_equal,
    greatest,
    holds,
    to_shape,
    to_size,
    to_sizes,
)
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import product
from sdfg.ir.types import FLOAT32, INT64, kind
from sdfg.serializers.onnx.broadcasting import common_size, stretched_to
from sdfg.serializers.onnx.files import to_dtype
from sdfg.serializers.onnx.table import Extents, Ints, Moved, Traced, Value, cast, converts, wide
from sdfg.serializers.onnx.values import MOST_FOLDED, extents, from_indices, growing, known, stretched

# Exporters write "to the end" as the largest int32 or int64.
_INT32_END, _INT64_END = 2**31 - 1, 2**63 - 1
_AXES_AS_INPUT = 13  # the opset from which Squeeze tells an empty list of axes from none


def sliced(x: Any, axis: int, part: slice) -> Any:
    return x[(*(slice(None),) * normalize_axis_index(axis, x.ndim), part)]


@converts("Constant")
def constant(**forms: Any) -> Any:
    ((form, value),) = forms.items()
    if form.startswith(("sparse", "value_string")):
        raise UnsupportedError(f"a Constant with a {form}")
    return np.asarray(value, None if form == "value" else FLOAT32 if "float" in form else INT64)


@converts("Identity")
def identity(x: Any) -> Any:
    return x


@converts("Shape")
def shape_of(x: Any, *, start: int = 0, end: int | None = None) -> Any:
    return from_indices(to_sizes(x.shape)[start:end])


@converts("Size")
def size_of(x: Any) -> Any:
    return from_indices(product(to_sizes(x.shape)))


@converts("ConstantOfShape")
def constant_of_shape(shape: Extents, *, value: Any = None) -> Any:
    return stretched(np.zeros((), FLOAT32) if value is None else value.reshape(()), shape)


@converts("Range")
def arange(*bounds: Any, stash_type: int = 1) -> Any:
    if kind(bounds[0].dtype) == "f":
        start, limit, delta = (wide(known(each)).reshape(()) for each in bounds)
        count = max(math.ceil((float(limit) - float(start)) / float(delta)), 0)
        return start + cast(arange(*np.array([0, count, 1])), start.dtype) * delta
    (start,), (limit,), delta = extents(bounds[0]), extents(bounds[1]), known(bounds[2]).item()
    if isinstance(start, int) and isinstance(limit, int) and len(range(start, limit, delta)) <= MOST_FOLDED:
        return np.arange(start, limit, delta)
    return call(active_builder.get(), np.arange, start, limit, delta)


@converts("EyeLike")
def eye_like(x: Traced, *, dtype: int = 0, k: int = 0) -> Any:
    return call(x.builder, np.eye, *x.shape, k=k, dtype=to_dtype(dtype) if dtype else x.dtype)


@converts("Trilu")
def triangle(x: Traced, k: Value = None, *, upper: int = 1) -> Any:
    rows, columns = (np.arange(size, like=x) for size in x.shape[-2:])
    diagonals, edge = columns - rows[:, None], 0 if k is None else k.reshape(())
    return np.where(diagonals >= edge if upper else diagonals <= edge, x, x.dtype.type(0))


@converts("Reshape")
def reshape(x: Moved, shape: Extents, *, allowzero: int = 0) -> Any:
    """A 0 copies the size of x. A symbolic size is taken as it stands, even where it turns out to be 0."""
    copies = [not allowzero and isinstance(size, int) and size == 0 for size in shape]
    return x.reshape([x.shape[axis] if copies[axis] else size for axis, size in enumerate(shape)])


@converts("Flatten")
def flatten(x: Moved, *, axis: int = 1) -> Any:
    if abs(axis) > x.ndim:
        raise ValueError(f"the axis must be from {-x.ndim} to {x.ndim}; got {axis}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@converts("Squeeze")
def squeeze(x: Moved, axes: Ints = None, *, opset: int) -> Any:
    """Without axes, the rank depends on the sizes."""
    if axes is None or (not axes and opset < _AXES_AS_INPUT):
        axes = tuple(axis for axis, size in enumerate(x.shape) if int(size) == 1)
    return np.squeeze(x, axes)


@converts("Unsqueeze")
def unsqueeze(x: Moved, axes: Ints) -> Any:
    return np.expand_dims(x, axes)


@converts("Transpose")
def transpose(x: Moved, *, perm: Ints = None) -> Any:
    return np.transpose(x, perm)


@converts("Expand")
def expand(x: Moved, shape: Extents) -> Any:
    wanted = list(to_shape(shape))
    if isinstance(x, Tensor):
        shapes = (x.view.shape, tuple(wanted))
        x = stretched_to(x, shapes)
        wanted = [common_size(shapes, at) or size for at, size in enumerate(wanted, -len(wanted))]
    common = broadcast_shapes(to_sizes(x.shape), tuple(wanted))
    return stretched(x, (integer(active_builder.get(), size) for size in common))


@converts("Tile")
def tile(x: Value, repeats: Extents) -> Any:
    demand_equal(len(repeats), x.ndim, f"expected {x.ndim} repeats; got {len(repeats)}")
    spread = stretched(np.expand_dims(x, tuple(range(0, 2 * x.ndim, 2))), itertools.chain(*zip(repeats, x.shape)))  # noqa: B905
    return spread.reshape([count * size for count, size in zip(repeats, x.shape, strict=True)])


@converts("Concat")
def concatenate(*parts: Moved, axis: int) -> Any:
    return np.concatenate(parts, axis)


@converts("Split")
def split(x: Moved, split: Extents = None, *, axis: int = 0, num_outputs: int = 0, outputs: int) -> Any:
    size = x.shape[axis]
    if (parts := len(split) if split else num_outputs or outputs) != outputs:
        raise ValueError(f"it makes {parts} parts, and has {outputs} outputs")
    if not split:
        part = (size + outputs - 1) // outputs
        return [sliced(x, axis, slice(number * part, (number + 1) * part)) for number in range(outputs)]
    cuts = list(itertools.accumulate(split, initial=0))
    demand_equal(to_size(cuts[-1]), to_size(size), f"the parts {split} must add up to the axis' size, {size!r}")
    to_shape(split)
    return [sliced(x, axis, slice(*ends)) for ends in itertools.pairwise(cuts)]


def _end(at: Any, size: Any, step: int, is_start: bool) -> Any:
    """None for an end that is beyond any size, which keeps it out of the symbolic sizes."""
    if is_start and step < 0 and not holds(to_size(at) + 1):  # where NumPy would give nothing, ONNX takes the first
        return integer(active_builder.get(), greatest(to_size(at), -greatest(to_size(size), 1)))
    if not isinstance(at, int):
        return at
    outwards = at if (step > 0) != is_start else -at
    return None if outwards in (_INT32_END, _INT32_END + 1) or outwards >= _INT64_END else at


@converts("Slice")
def slices(x: Moved, starts: Extents, ends: Extents, axes: Ints = None, steps: Ints = None) -> Any:
    for start, end, axis, step in zip(starts, ends, axes or range(len(starts)), steps or [1] * len(ends), strict=True):
        size = x.shape[axis]
        x = sliced(x, axis, slice(_end(start, size, step, True), _end(end, size, step, False), step))
    return x


@converts("Pad")
def pad(x: Value, pads: Extents, value: Value = None, axes: Ints = None, *, mode: str = "constant") -> Any:
    """A negative width crops. It may reach into constant padding; the other modes repeat only what is kept."""
    axes = range(x.ndim) if axes is None else axes
    demand_equal(len(pads), 2 * len(axes), f"expected {2 * len(axes)} pads; got {len(pads)}")
    widths: list[Any] = [(0, 0)] * x.ndim
    kept = [slice(None)] * x.ndim
    for axis, *pair in zip(axes, pads, pads[len(axes) :], strict=False):
        demand(to_size(x.shape[axis] + sum(pair)), "cannot crop more than there is")
        before, after = (-width if holds(to_size(width)) is False else 0 for width in pair)
        widths[axis] = (pair[0] + before, pair[1] + after)
        kept[axis] = slice(before, -after if to_size(after) != 0 else None)
    x = growing(x, [size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)])
    if mode != "constant":
        return np.pad(x[tuple(kept)], widths, mode)  # type: ignore[call-overload]
    return np.pad(x, widths, constant_values=0 if value is None else np.reshape(value, ())[()])[tuple(kept)]


@converts("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Any:
    batch, channels, height, width = x.shape
    depth, block = channels // blocksize**2, (blocksize, blocksize)
    parts, order = {"DCR": ((*block, depth), (0, 3, 4, 1, 5, 2)), "CRD": ((depth, *block), (0, 1, 4, 2, 5, 3))}[mode]
    blocks = x.reshape(batch, *parts, height, width).transpose(order)
    return blocks.reshape(batch, depth, height * blocksize, width * blocksize)


@converts("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Any:
    (batch, channels), rows, columns = x.shape[:2], x.shape[2] // blocksize, x.shape[3] // blocksize
    order = {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}[mode]
    blocks = x.reshape(batch, channels, rows, blocksize, columns, blocksize).transpose(order)
    return blocks.reshape(batch, channels * blocksize**2, rows, columns)
