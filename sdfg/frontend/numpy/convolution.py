"""Convolutions and correlations of two vectors: the shorter slides along the longer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import implements, implements_for_all, traced
from sdfg.frontend.numpy.assembly import pad
from sdfg.frontend.numpy.creation import iota
from sdfg.frontend.numpy.extents import demand, demand_equal, demand_one_of, greatest, holds, least, needs_a_run
from sdfg.frontend.numpy.loops import fill_either
from sdfg.frontend.numpy.primitives import any_array, cast, result_type
from sdfg.frontend.numpy.products import dot
from sdfg.frontend.numpy.views import sliding_window_view
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import kind, working_dtype

Slide = Callable[[Any, Any, str], Any]


def _longer_first(straight: Slide, swapped: Slide, a: Any, v: Any, mode: str) -> Any:
    """Each function takes the longer array first. If only a run can tell which that is, the program has both."""
    first, second = (value if value.ndim else value[None] for value in map(any_array, (a, v)))
    for vector in (first, second):
        demand_equal(vector.ndim, 1, f"expected an array of one dimension; got the shape {vector.view.shape}")
        demand(vector.view.shape[0] - 1, "the arrays of a convolution cannot be empty")
    demand_one_of("the mode", mode, ("full", "same", "valid"))
    [n], [m] = first.view.shape, second.view.shape
    if holds(n - m) is None and not isinstance(n, int) and not needs_a_run(n - m):
        # The usual order is required of a symbol, since what follows a branch is not fused with it.
        demand(n - m, "the first array of a convolution must be the longer, if its size is a symbol")
    if (is_straight := holds(n - m)) is not None:
        return straight(first, second, mode) if is_straight else swapped(second, first, mode)
    length = {"full": n + m - 1, "same": greatest(n, m), "valid": greatest(n, m) - least(n, m) + 1}[mode]
    result = traced(np.empty, (length,), np.result_type(first.dtype, second.dtype))
    fill_either([result], n - m, lambda: [straight(first, second, mode)], lambda: [swapped(second, first, mode)])
    return result


def _convolve(signal: Tensor, taps: Tensor, mode: str) -> Tensor:
    width = taps.view.shape[0]
    margins = {"full": (width - 1, width - 1), "same": (width // 2, (width - 1) // 2), "valid": (0, 0)}[mode]
    windows = sliding_window_view(signal if mode == "valid" else pad(signal, margins), width)
    if mode == "valid" or kind(taps.dtype) != "f":
        return dot(windows, taps[::-1])
    # The padding takes no part, since zero times an infinite tap is NaN.
    places, dtype = iota(windows.view.shape[0], -margins[0])[:, None] + iota(width), result_type(signal, taps)
    products = cast(windows, working_dtype(dtype)) * cast(taps[::-1], working_dtype(dtype))
    return cast(traced(np.where, (places >= 0) & (places < signal.size), products, 0).sum(-1), dtype)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _longer_first(_convolve, _convolve, a, v, mode)


def _correlate(signal: Any, taps: Any, mode: str) -> Any:
    return traced(np.convolve, signal, taps[::-1].conj(), mode)


@implements_for_all(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    """Which end a "same" result loses depends on which array is the longer."""
    return _longer_first(_correlate, lambda *operands: _correlate(*operands)[::-1].conj(), a, v, mode)
