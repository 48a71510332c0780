"""Convolution and pooling, as sums and maxima over a view of an image's windows."""

from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from sdfg import library
from sdfg.frontend.numpy import primitives
from sdfg.frontend.numpy.extents import demand
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import identity
from sdfg.ir.index import Index
from sdfg.ir.types import Shape, View, working_dtype
from sdfg.library.attributes import checked
from sdfg.ops.common import (
    expect,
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

Layout: TypeAlias = Literal["NCHW", "NHWC"]
Pair: TypeAlias = int | tuple[int, int]  # for height and width, or one number for both


def _pair(name: str, value: Pair, least: int) -> tuple[int, int]:
    value = checked(value, Pair, name)
    pair = (value, value) if isinstance(value, int) else value
    expect(min(pair) >= least, ValueError, f"{name} must be at least {least}; got {value}")
    return pair


def _permuted(image: Any, source: str, target: str) -> Any:
    return image.transpose([source.index(axis) for axis in target])


def _channels_first(x: Tensor, layout: Layout) -> Tensor:
    expect_rank("x", x, ", ".join(checked(layout, Layout, "layout")))
    image: Tensor = _permuted(x, layout, "NCHW")
    return image


def _padded(image: Tensor, padding: Pair, fill: Any, layout: Layout) -> Tensor:
    """The image with a margin. A copy lies in memory in the given layout."""
    (batch, channels, height, width), (top, left) = image.view.shape, _pair("padding", padding, 0)
    if top == left == 0:
        return image
    shape = (batch, channels, height + 2 * top, width + 2 * left)
    padded = primitives.empty(image.builder, shape, image.dtype, _order(layout))
    padded.assign(fill)
    padded.viewed(View(image.view.shape, padded.view.strides, padded.view.linear((0, 0, top, left)))).assign(image)
    return padded


def _order(layout: Layout) -> list[int]:
    return ["NCHW".index(axis) for axis in layout]


def _windows(padded: Tensor, size: Shape, stride: Pair, dilation: Pair = 1) -> Tensor:
    """A view [batch, channels, out height, out width, window height, window width] of the padded image."""
    view, steps, gaps = padded.view, _pair("stride", stride, 1), _pair("dilation", dilation, 1)
    counts: list[Index] = []
    for extent, taps, step, gap in zip(view.shape[2:], size, steps, gaps, strict=True):
        span = gap * (taps - 1) + 1
        demand(extent - span, f"a window of {span} must fit in the padded image, whose side is {extent}")
        counts.append((extent - span) // step + 1)
    moves = [pitch * by for pair in (steps, gaps) for pitch, by in zip(view.strides[2:], pair, strict=True)]
    return padded.viewed(View((*view.shape[:2], *counts, *size), (*view.strides[:2], *moves), view.offset))


def _window_reference(x: Any, size: Pair, stride: Pair, padding: Pair, dilation: Pair, layout: str, fill: Any) -> Any:
    sizes, steps, pads, gaps = (np.broadcast_to(pair, 2) for pair in (size, stride, padding, dilation))
    image = np.pad(_permuted(x, layout, "NCHW"), [(0, 0), (0, 0), *zip(pads, pads, strict=True)], constant_values=fill)
    spans = np.lib.stride_tricks.sliding_window_view(image, tuple(gaps * (sizes - 1) + 1), axis=(2, 3))
    return spans[:, :, :: steps[0], :: steps[1], :: gaps[0], :: gaps[1]]


def _conv_reference(
    x: Any, weight: Any, bias: Any, stride: Pair, padding: Pair, dilation: Pair, groups: int, layout: str
) -> Any:
    windows = _window_reference(x, weight.shape[2:], stride, padding, dilation, layout, 0)
    parts = zip(np.split(windows, groups, axis=1), np.split(weight, groups), strict=True)
    result = np.concatenate([np.einsum("nchwij,ocij->nohw", *part) for part in parts], axis=1)
    return _permuted(result if bias is None else result + bias[:, None, None], "NCHW", layout)


@operator(_conv_reference, specialised=("weight",))
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
    layout: Layout = "NCHW",
) -> Tensor:
    """Cross-correlation with zero padding. In either layout, weight is [out, in / groups, height, width]."""
    image = _channels_first(x, layout)
    expect_rank("weight", weight, "out, in / groups, height, width")
    groups, _ = _pair("groups", groups, 1)
    outputs, inputs, *size = weight.view.shape
    batch, channels, *sides = image.view.shape
    same_size(channels, groups * inputs, "the channels of x and those of weight times groups")
    image = image.viewed(replace(image.view, shape=(batch, groups * inputs, *sides)))
    demand(-(outputs % groups), f"the {outputs} output channels must be a multiple of the {groups} groups")

    padded = _padded(widened(image), padding, 0, layout)
    windows = _windows(padded, tuple(size), stride, dilation)
    height, width = windows.view.shape[2:4]
    result = primitives.empty(x.builder, (batch, outputs, height, width), working_dtype(x.dtype), _order(layout))
    # The axes: batch, group, output channel, height and width, and then those summed over.
    shape = (batch, groups, outputs // groups, height, width, *size, inputs)
    patches = split(windows, 1, groups, inputs).transpose(0, 1, 3, 4, 5, 6, 2)[:, :, None]
    filters = split(parameter("weight", weight, x), 0, groups, outputs // groups)
    filters = filters.transpose(0, 1, 3, 4, 2)[:, :, None, None]
    target = split(result, 1, groups, outputs // groups)
    primitives.emit(library.Contract(shape, (5, 6, 7)), {"A": patches, "B": filters}, {"Y": target})
    if bias is not None:
        result = result + vector("bias", bias, x, outputs)[:, None, None]
    return narrowed(_permuted(result, "NCHW", layout), x)


def _pools(x: Tensor, size: Pair, stride: Pair | None, padding: Pair, layout: Layout, fill: Any) -> Tensor:
    window, margins = _pair("size", size, 1), _pair("padding", padding, 0)
    inside = all(margin < side for margin, side in zip(margins, window, strict=True))
    expect(inside, ValueError, f"padding must be less than the size {window}; got {margins}")
    return _windows(
        _padded(_channels_first(x, layout), padding, fill, layout), window, size if stride is None else stride
    )


def _pool_reference(reduction: Any, fill: float) -> Any:
    def reference(x: Any, size: Pair, stride: Pair | None, padding: Pair, layout: str) -> Any:
        windows = _window_reference(x.astype(float), size, stride or size, padding, 1, layout, fill)
        return _permuted(reduction(windows, axis=(4, 5)), "NCHW", layout)

    return reference


@operator(_pool_reference(np.max, -np.inf))
def max_pool2d(x: Tensor, size: Pair, stride: Pair | None = None, padding: Pair = 0, layout: Layout = "NCHW") -> Any:
    """The greatest of each window. The stride is the size by default, and padding never wins."""
    windows = _pools(x, size, stride, padding, layout, identity("max", x.dtype).value)
    return _permuted(windows.max(axis=(4, 5)), "NCHW", layout)


@operator(_pool_reference(np.mean, 0))
def avg_pool2d(x: Tensor, size: Pair, stride: Pair | None = None, padding: Pair = 0, layout: Layout = "NCHW") -> Any:
    """The mean of each window. The stride is the size by default, and padding counts as zeros."""
    windows = _pools(floats("x", x), size, stride, padding, layout, 0)
    return narrowed(_permuted(windows.mean(axis=(4, 5)), "NCHW", layout), x)
