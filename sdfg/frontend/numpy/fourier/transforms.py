"""The functions of `np.fft`: lengths, axes, norms, and real signals as complex ones of half the length."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from sdfg.errors import UnsupportedError
from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import at_user_line, implements, implements_for_all, traced, unsupported
from sdfg.frontend.numpy.extents import demand, demand_one_of, is_sequence, to_shape
from sdfg.frontend.numpy.formulas import select
from sdfg.frontend.numpy.fourier.steps import forward, roots, table
from sdfg.frontend.numpy.primitives import any_array
from sdfg.ir.types import FLOAT16, FLOAT32, FLOAT64

SCALES = {"backward": 0, None: 0, "ortho": 0.5, "forward": 1}  # the power of 1/n in the forward transform


def _fixed(size: Any) -> int:
    try:
        return operator.index(size)
    except UnsupportedError:
        advice = "Each length has its own code, so give the axis a size that is fixed, or known when sdfg.jit is called"
        raise unsupported("np.fft of a length that is known only when the program runs", advice) from None


def _resized(x: Any, axis: int, length: int) -> Any:
    kept = x[(*(slice(None),) * axis, slice(length))]
    missing = length - _fixed(kept.shape[axis])
    return np.pad(kept, [(0, missing * (each == axis)) for each in range(x.ndim)]) if missing else kept


def _around(x: Any, axis: int) -> Any:
    """With three axes: all before this one, itself, and all after it."""
    return x.reshape(math.prod(x.shape[:axis]), _fixed(x.shape[axis]), math.prod(x.shape[axis + 1 :]))


def _like(rows: Any, x: Any, axis: int) -> Any:
    """The way back."""
    return rows.reshape(*x.shape[:axis], rows.shape[1], *x.shape[axis + 1 :])


def _prepared(a: Any, n: Any, axis: int) -> tuple[Any, int, int]:
    """The array in floats, the length and the axis."""
    x = any_array(a)
    axis = normalize_axis_index(axis, x.ndim)
    length = _fixed(x.shape[axis] if n is None else n)
    demand(length - 1, f"invalid number of FFT data points ({length})")
    return x.astype(np.result_type(x.dtype, FLOAT64 if x.dtype.kind in "biu" else FLOAT32), copy=False), length, axis


def _scale(inverse: bool, length: int, norm: Any) -> float:
    demand_one_of("the norm", norm, SCALES)
    return math.pow(length, -abs(inverse - SCALES[norm]))


def _transform(inverse: bool, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    """The inverse is the same transform with the two parts exchanged, before and after."""
    x, length, axis = _prepared(a, n, axis)
    z, order = _resized(x, axis, length), slice(None, None, -1 if inverse else 1)
    rows = forward(_around(Complex(*(z.real, z.imag)[order]), axis))
    return _like(Complex(*(part * _scale(inverse, length, norm) for part in rows.parts[order])), x, axis)


fft, ifft = functools.partial(_transform, False), functools.partial(_transform, True)


@implements(np.fft.rfft)
def rfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    """An even number of real points is taken for half as many complex ones, whose two spectra are then parted."""
    x, length, axis = _prepared(a, n, axis)
    if length % 2:
        return _resized(fft(x, length, axis, norm), axis, length // 2 + 1).copy()
    rows = _around(_resized(x, axis, length), axis)
    z = forward(Complex(rows[:, ::2], rows[:, 1::2]))
    z = np.concatenate([z, z[:, :1]], 1)
    mirrored, turn = z[:, ::-1].conj(), table(-1j * roots(np.arange(length // 2 + 1), length), x.dtype)
    z, scale = z + mirrored + turn[:, None] * (z - mirrored), _scale(False, length, norm) / 2
    return _like(Complex(z.real * scale, z.imag * scale), x, axis)


@implements_for_all(np.fft.irfft)
def irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    signal = _real_signal(a, n, axis, norm)
    return signal.astype(FLOAT16) if any_array(a).dtype == FLOAT16 else signal


def _real_signal(a: Any, n: Any, axis: int, norm: Any) -> Any:
    """The frequencies that are left out mirror the others. For an even length, this undoes the steps of `rfft`."""
    x, length, axis = _prepared(a, 2 * (np.shape(a)[axis] - 1) if n is None else n, axis)
    z, counts = _around(_resized(x, axis, length // 2 + 1), axis), traced(np.arange, length // 2 + 1)[:, None]
    if length % 2:
        return _like(ifft(z * np.where(counts, 2, 1).astype(z.real.dtype), length, 1, norm).real.copy(), x, axis)
    z = Complex(z.real, select((counts == 0) | (counts == length // 2), 0, z.imag))
    z, mirrored = z[:, :-1], z[:, :0:-1].conj()
    turn = table(1j * roots(-np.arange(length // 2), length), z.real.dtype)
    halves = ifft(z + mirrored + turn[:, None] * (z - mirrored), axis=1, norm="forward")
    signal = np.stack([part * _scale(True, length, norm) for part in halves.parts], 2)
    return _like(signal.reshape(z.shape[0], length, z.shape[2]), x, axis)


def _lengths_and_axes(a: Any, s: Any, axes: Any) -> list[tuple[Any, int]]:
    axes = range(-(np.ndim(a) if s is None else len(s)), 0) if axes is None else axes
    if s is not None and len(s) != len(axes):
        raise ValueError(at_user_line(f"expected a length for each of the axes {tuple(axes)}; got {s}"))
    return [(None if s is None or s[at] == -1 else s[at], axis) for at, axis in enumerate(axes)]


def _along_axes(last: Callable[..., Any], others: Callable[..., Any], default: Any) -> Callable[..., Any]:
    """The last axis comes first, unless its transform gives real numbers."""

    def transform(a: Any, s: Any = None, axes: Any = default, norm: Any = None) -> Any:
        pairs = _lengths_and_axes(a, s, axes)
        steps = [(last if at == len(pairs) - 1 else others, *pair) for at, pair in enumerate(pairs)]
        for step, length, axis in steps if last is irfft else reversed(steps):
            a = step(a, length, axis, norm)
        return a

    return transform


def _shifted(direction: int, x: Any, axes: Any = None) -> Any:
    axes = tuple(range(np.ndim(x)) if axes is None else axes if is_sequence(axes) else (axes,))
    return traced(np.roll, x, [direction * (np.shape(x)[axis] // 2) for axis in axes], axes)


@implements(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    counts = traced(np.arange, *to_shape(n))
    return np.where(2 * counts < n, counts, counts - n) * (1.0 / (n * d))


implements(np.fft.rfftfreq)(lambda n, d=1.0: traced(np.arange, n // 2 + 1) * (1.0 / (n * d)))
implements_for_all(np.fft.fft)(fft)
implements_for_all(np.fft.ifft)(ifft)
implements_for_all(np.fft.fftshift)(functools.partial(_shifted, 1))
implements_for_all(np.fft.ifftshift)(functools.partial(_shifted, -1))
_STEPS: dict[str, Any] = {"fft": (fft, fft), "ifft": (ifft, ifft), "rfft": (rfft, fft), "irfft": (irfft, ifft)}
for _name, (_last, _others) in _STEPS.items():
    _register = implements if _name == "rfft" else implements_for_all
    _register(getattr(np.fft, f"{_name}2"))(_along_axes(_last, _others, (-2, -1)))
    _register(getattr(np.fft, f"{_name}n"))(_along_axes(_last, _others, None))
