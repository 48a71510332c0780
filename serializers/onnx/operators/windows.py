"""Convolutions and pools, over any number of spatial axes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdfg import ops
from sdfg.frontend.constant import constant
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy.creation import iota
from sdfg.frontend.numpy.extents import demand, greatest, to_size
from sdfg.frontend.numpy.layout import memory_order
from sdfg.ir.expr import identity
from sdfg.ir.index import Index, ceildiv, minimum
from sdfg.ir.types import FLOAT32, INT64, View
from sdfg.serializers.onnx.table import Extents, Ints, Traced, Wide, converts, wide
from sdfg.serializers.onnx.values import growing, to_tensor


@dataclass(frozen=True)
class Axis:
    """How a window moves along one spatial axis."""

    size: Index
    taps: int
    stride: int
    dilation: int
    before: Index
    after: Index
    count: Index  # of its positions

    @property
    def reach(self) -> Index:
        """How far the last window goes past the data, which with `ceil_mode` may be further than the padding."""
        span = (self.count - 1) * self.stride + (self.taps - 1) * self.dilation + 1
        return greatest(span - self.before - self.size, self.after)


def _explicit(pads: Any, auto_pad: str, rank: int) -> Any:
    """The pads that count. Exporters write them beside `auto_pad` too, which then wins."""
    if auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ValueError(f"auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER; got {auto_pad!r}")
    return pads if pads and auto_pad == "NOTSET" else [0] * (2 * rank)


def axes_of(
    x: Any,
    kernel_shape: Any,
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> list[Axis]:
    rank, axes = x.ndim - 2, []
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, _explicit(pads, auto_pad, rank)
    if min(*map(int, kernel_shape), *strides, *dilations) < 1 or min(pads) < 0:
        raise ValueError("kernel sizes, strides and dilations must be positive, and pads not negative")
    rows = zip(x.view.shape[2:], map(int, kernel_shape), strides, dilations, pads[:rank], pads[rank:], strict=True)
    for size, taps, stride, dilation, before, after in rows:
        span = (taps - 1) * dilation + 1
        if auto_pad.startswith("SAME"):
            total = greatest((ceildiv(size, stride) - 1) * stride + span - size, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            after = total - before
        room = size + before + after - span
        count = room // stride + 1
        if ceil_mode:  # but no window starts in the padding after the data
            count = minimum(ceildiv(room, stride) + 1, ceildiv(size + before, stride))
        demand(count - 1, f"a window of {span} must fit in the padded axis, whose size is {size + before + after}")
        axes.append(Axis(size, taps, stride, dilation, before, after, count))
    return axes


def _padded(x: Any, widths: list[Any], fill: Any) -> Any:
    """The last axes padded, in the same order in memory."""
    if all(pair == (0, 0) for pair in widths):
        return x
    widths, order = [(0, 0)] * (x.ndim - len(widths)) + widths, memory_order([x.view])
    padded = np.pad(x.transpose(order), [widths[axis] for axis in order], constant_values=fill)
    return padded.transpose(np.argsort(order).tolist())


def _windows(x: Any, axes: list[Axis], fill: Any) -> Any:
    """A view whose last axes are the positions of the window, and then its taps."""
    padded = _padded(x, [(axis.before, axis.reach) for axis in axes], fill)
    view, outer = padded.view, x.ndim - len(axes)
    pitches = list(zip(view.strides[outer:], axes, strict=True))
    shape = (*view.shape[:outer], *(axis.count for axis in axes), *(axis.taps for axis in axes))
    moves = [pitch * axis.stride for pitch, axis in pitches] + [pitch * axis.dilation for pitch, axis in pitches]
    return padded.viewed(View(shape, (*view.strides[:outer], *moves), view.offset))


def _taps(axes: list[Axis]) -> tuple[int, ...]:
    return tuple(range(-len(axes), 0))


@converts("Conv")
def convolve(
    x: Traced, weight: Any, bias: Traced = None, *, group: int = 1, kernel_shape: Any = None, **moves: Any
) -> Any:
    """Images come out with their channels last in memory, and stay so through the elementwise operators and pools."""
    axes, weight = axes_of(x, weight.shape[2:], **moves), _filters(weight)
    if len(axes) > 2:
        return _convolve_volume(wide(x), wide(weight), bias, group, axes)
    if len(axes) == 1:
        x, weight, axes = x[:, :, None], weight[:, :, None], [Axis(1, 1, 1, 1, 0, 0, 1), *axes]
        return _convolve_image(x, weight, bias, group, axes)[:, :, 0]
    return _convolve_image(x, weight, bias, group, axes)


def _filters(weight: Any) -> Any:
    """Known weights are stored in the order in which the product reads them: taps, input channels, output channels."""
    if isinstance(weight, np.ndarray):
        weight = np.moveaxis(constant(np.moveaxis(weight, (0, 1), (-1, -2))), (-1, -2), (0, 1))
    return to_tensor(weight)


def _convolve_image(x: Any, weight: Any, bias: Any, group: int, axes: list[Axis]) -> Any:
    even = all(isinstance(axis.before, int) and axis.before == axis.after for axis in axes)
    image = x if even else _padded(x, [(axis.before, axis.after) for axis in axes], 0)
    strides, dilations = tuple(axis.stride for axis in axes), tuple(axis.dilation for axis in axes)
    padding = tuple(axis.before for axis in axes) if even else 0
    result = ops.conv2d(image.transpose(0, 2, 3, 1), weight, bias, strides, padding, dilations, group, "NHWC")
    return result.transpose(0, 3, 1, 2)


def _convolve_volume(x: Any, weight: Any, bias: Any, group: int, axes: list[Axis]) -> Any:
    windows = _windows(x.reshape(x.shape[0], group, weight.shape[1], *x.shape[2:]), axes, 0)
    filters = weight.reshape(group, weight.shape[0] // group, *weight.shape[1:])
    places, taps = range(4, 4 + len(axes)), range(4 + len(axes), 4 + 2 * len(axes))
    result = np.einsum(windows, [0, 1, 2, *places, *taps], filters, [1, 3, 2, *taps], [0, 1, 3, *places])
    result = result.reshape(x.shape[0], weight.shape[0], *result.shape[3:])
    return result if bias is None else result + bias[(..., *(None,) * len(axes))]


@converts("ConvTranspose")
def convolve_transposed(
    x: Traced,
    weight: Any,
    bias: Traced = None,
    *,
    group: int = 1,
    kernel_shape: Any = None,
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    auto_pad: str = "NOTSET",
    output_padding: Any = None,
    output_shape: Any = None,
) -> Any:
    """A convolution with the reversed filters, which has a set of output channels for each place within a stride."""
    rank = x.ndim - 2
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, _explicit(pads, auto_pad, rank)
    if min(*strides, *dilations) < 1:
        raise ValueError("strides and dilations must be positive")
    gaps = [dilation if stride == 1 else 1 for stride, dilation in zip(strides, dilations, strict=True)]
    filters = _phases(weight, group, strides, [dilation // gap for dilation, gap in zip(dilations, gaps, strict=True)])
    margins = [(taps - 1) * gap for taps, gap in zip(filters.shape[2:], gaps, strict=True)]
    phases = convolve(x, filters, group=group, dilations=gaps, pads=margins * 2)

    batch, counts = x.shape[0], phases.shape[2:]
    phases = phases.reshape(batch, group, *strides, weight.shape[1], *counts)
    interleaved = [axis for at in range(rank) for axis in (3 + rank + at, 2 + at)]
    sizes = [count * stride for count, stride in zip(counts, strides, strict=True)]
    image = phases.transpose(0, *interleaved, 1, 2 + rank).reshape(batch, *sizes, group * weight.shape[1])

    widths, crops = [], []
    for axis, (size, taps) in enumerate(zip(x.shape[2:], weight.shape[2:], strict=True)):
        whole = (size - 1) * strides[axis] + 1 + (taps - 1) * dilations[axis]
        whole += output_padding[axis] if output_padding else 0
        before, wanted = pads[axis], whole - pads[axis] - pads[rank + axis]
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[axis - rank] if output_shape else size * strides[axis]
            spare = integer(x.builder, greatest(to_size(whole - wanted), 0))
            before = spare // 2 if auto_pad == "SAME_UPPER" else spare - spare // 2
        widths.append((0, greatest(to_size(before + wanted - sizes[axis]), 0)))
        crops.append(slice(before, before + wanted))
    result = _padded(np.moveaxis(image, -1, 1), widths, 0)[(..., *crops)]
    return result if bias is None else result + bias[(..., *(None,) * rank)]


def _phases(weight: Any, group: int, strides: list[int], dilations: list[int]) -> Any:
    """The filters of that convolution. Those of a place have the taps that reach it, and zeros to make them alike."""
    inputs, outputs, *kernel = weight.shape
    spans = [(int(taps) - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
    pairs = [(math.ceil(span / stride), stride) for span, stride in zip(spans, strides, strict=True)]
    shape = (inputs, outputs, *map(math.prod, pairs))
    spread: Any = np.zeros_like(growing(weight, shape), shape=shape, order="C")
    spread[(..., *(slice(0, span, dilation) for span, dilation in zip(spans, dilations, strict=True)))] = weight
    parts = spread.reshape(group, inputs // group, outputs, *(size for pair in pairs for size in pair))
    filters = parts.transpose(0, *range(4, parts.ndim, 2), 2, 1, *range(3, parts.ndim, 2))
    filters = filters.reshape(group * math.prod(strides) * outputs, inputs // group, *(taps for taps, _ in pairs))
    return np.flip(filters, tuple(range(2, filters.ndim)))


@converts("MaxPool")
def max_pool(x: Traced, *, storage_order: int = 0, outputs: int, **moves: Any) -> Any:
    axes = axes_of(x, **moves)
    windows = _windows(x, axes, identity("max", x.dtype).value)
    if outputs == 1:
        return windows.max(axis=_taps(axes))
    # The first place, in row-major order, that holds the maximum. Padding has the greatest number, so it never wins.
    top, nowhere = windows.max(axis=_taps(axes), keepdims=True), np.iinfo(INT64).max
    places = _windows(np.arange(x.size, like=x).reshape(x.shape), axes, nowhere)
    first = np.where((windows == top) | (windows != windows), places, nowhere).min(axis=_taps(axes))
    if storage_order:
        reverse = (0, 1, *range(x.ndim - 1, 1, -1))
        numbers = np.arange(x.size, like=x).reshape(x.transpose(reverse).shape).transpose(reverse)
        first = np.take(numbers, first)
    return np.squeeze(top, _taps(axes)), first


@converts("AveragePool")
def average_pool(x: Traced, *, count_include_pad: int = 0, **moves: Any) -> Any:
    axes = axes_of(x, **moves)
    sums = _windows(wide(x), axes, 0).sum(axis=_taps(axes))
    counts = (_counted(axis, count_include_pad, len(axes) - 1 - number) for number, axis in enumerate(axes))
    return sums / math.prod(counts)


def _counted(axis: Axis, include_pad: int, later: int) -> Any:
    """How many taps count at each position along an axis.

    `ceil_mode` can put taps beyond the padding. Models from PyTorch need them left out, as ONNX Runtime does. onnx's
    tests count them, and do so only with dilations, which PyTorch lacks.
    """
    after = axis.after if axis.dilation == 1 else axis.reach
    low, high = (-axis.before, axis.size + after) if include_pad else (0, axis.size)
    if low == -axis.before and high == axis.size + axis.reach:
        return axis.taps
    places: Any = iota(axis.count, -axis.before, axis.stride)[:, None] + iota(axis.taps, 0, axis.dilation)
    return ((places >= low) & (places < high)).sum(axis=1, dtype=FLOAT32)[(..., *(None,) * later)]


@converts("LpPool")
def lp_pool(x: Traced, *, p: int = 2, **moves: Any) -> Any:
    axes = axes_of(x, **moves)
    return _windows(abs(wide(x)) ** p, axes, 0).sum(axis=_taps(axes)) ** (1 / p)


@converts("MaxUnpool")
def max_unpool(
    x: Traced, indices: Traced, shape: Extents = None, *, kernel_shape: Any, strides: Any = None, pads: Any = None
) -> Any:
    rank = x.ndim - 2
    strides, pads = strides or [1] * rank, pads or [0] * (2 * rank)
    rows = zip(x.shape[2:], kernel_shape, strides, pads[:rank], pads[rank:], strict=True)
    sizes = [(size - 1) * stride + taps - before - after for size, taps, stride, before, after in rows]
    result = np.zeros_like(x, shape=shape or (*x.shape[:2], *sizes), order="C")
    result.reshape(-1)[indices] = x
    return result


@converts("Col2Im")
def fold(columns: Traced, image_shape: Extents, block_shape: Ints, **moves: Any) -> Any:
    """Each tap of each window is added to its place. Those in the padding go to a spare one."""
    batch, channels = columns.shape[0], columns.shape[1] // math.prod(block_shape)
    size, rank = math.prod(image_shape), len(image_shape)
    numbers: Any = iota(to_size(size)).reshape(1, 1, *image_shape)
    places = _windows(numbers, axes_of(numbers, block_shape, **moves), -1)[0, 0]
    places = np.moveaxis(places, range(rank), range(rank, 2 * rank))
    result = np.zeros_like(wide(columns), shape=(batch, channels, size + 1), order="C")
    key: Any = (..., places)
    np.add.at(result, key, wide(columns).reshape(batch, channels, *places.shape))
    return result[..., :-1].reshape(batch, channels, *image_shape)


@converts("GlobalAveragePool")
def global_average_pool(x: Wide) -> Any:
    return x.mean(axis=tuple(range(2, x.ndim)), keepdims=True)


@converts("GlobalMaxPool")
def global_max_pool(x: Wide) -> Any:
    return x.max(axis=tuple(range(2, x.ndim)), keepdims=True)


@converts("GlobalLpPool")
def global_lp_pool(x: Wide, *, p: int = 2) -> Any:
    return (abs(x) ** p).sum(axis=tuple(range(2, x.ndim)), keepdims=True) ** (1 / p)
