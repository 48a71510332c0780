"""`np.fft`. Cooley and Tukey's steps are matrix products here, so they get those kernels.

A length of `radix * rest` is a transform of `radix` points, which is a product with a small constant matrix, then a
turn of each element, and then transforms of `rest` points. Each step moves its digit of the frequency behind the
points that remain, which leaves the result in order. The steps depend on the length, so each length is compiled anew.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from sdfg.frontend.complex import Complex
from sdfg.frontend.constant import constant
from sdfg.frontend.dispatch import at_user_line, implements, implements_for_all, is_complex, traced
from sdfg.frontend.numpy.extents import demand, is_sequence
from sdfg.frontend.numpy.primitives import any_array
from sdfg.ir.types import FLOAT32, FLOAT64, DType

BEST_RADIX = 16
LARGEST_RADIX = 128  # a length with a greater prime factor becomes a convolution
SCALES = {"backward": 0, None: 0, "ortho": 0.5, "forward": 1}  # the power of 1/n in the forward transform


def _roots(powers: NDArray[Any], length: int) -> NDArray[Any]:
    """exp(-2 pi i powers / length). Whole quarter turns are taken out first, so that they are exact."""
    quarters, rest = np.divmod(4 * powers + length // 2, length)
    roots: NDArray[Any] = np.array([1, -1j, -1, 1j])[quarters % 4] * np.exp(
        -0.5j * np.pi * (rest - length // 2) / length
    )
    return roots


def _radices(length: int) -> list[int] | None:
    if length == 1:
        return []
    even = length ** (1 / math.ceil(math.log2(length) / math.log2(BEST_RADIX)))  # a step's work grows with its radix
    divisors = (each for each in range(2, LARGEST_RADIX + 1) if length % each == 0)
    radix = min(divisors, key=lambda each: abs(math.log(each / even)), default=None)
    others = None if radix is None else _radices(length // radix)
    return None if radix is None or others is None else [radix, *others]


def _by_steps(z: Any, radices: list[int]) -> Any:
    """Along the second of three axes."""
    (before, length, after), dtype = z.shape, z.real.dtype
    rest, done = length, after
    for radix in radices:
        rest //= radix
        roots = _roots(np.outer(range(radix), range(radix)), radix)
        matrix = np.block([[roots.real, -roots.imag], [roots.imag, roots.real]]).astype(dtype)
        parts = np.stack(z.parts if is_complex(z) else [z], 1).copy()
        height = parts.shape[1] * radix
        parts = constant(matrix[:, :height]) @ parts.reshape(before, height, rest * done)
        z = Complex(*parts.reshape(before, 2, radix, rest, done).transpose(1, 0, 3, 2, 4))
        if rest > 1:
            z = z * _table(_roots(np.outer(range(rest), range(radix)), radix * rest), dtype)[..., None]
        done = done * radix
    return z.reshape(before, length, after)


def _table(values: NDArray[Any], dtype: DType) -> Complex:
    return Complex(*(any_array(constant(part.astype(dtype))) for part in (values.real, values.imag)))


def _by_convolution(z: Any) -> Any:
    """Bluestein's way: between two products with a chirp, a transform is a convolution, which may have any length."""
    length = z.shape[1]
    longer, chirp = 1 << (2 * length - 2).bit_length(), _roots(np.arange(length) ** 2, 2 * length)
    taps = np.concatenate([chirp, np.zeros(longer - 2 * length + 1), chirp[:0:-1]]).conj()
    turn, taps = (_table(each, z.real.dtype)[:, None] for each in (chirp, taps))
    spectrum = _forward(_resized(z * turn, 1, longer)) * _forward(taps[None])
    return _forward(spectrum.conj())[:, :length].conj() * turn / longer


def _forward(z: Any) -> Any:
    radices = _radices(z.shape[1])
    return _by_convolution(z) if radices is None else _by_steps(z, radices)


def _resized(x: Any, axis: int, length: int) -> Any:
    kept = x[(*(slice(None),) * axis, slice(length))]
    missing = length - operator.index(kept.shape[axis])
    return np.pad(kept, [(0, missing * (each == axis)) for each in range(x.ndim)]) if missing else kept


def _prepared(a: Any, n: Any, axis: int) -> tuple[Any, int, int]:
    """The array in floats, the length and the axis."""
    x = any_array(a)
    axis = normalize_axis_index(axis, x.ndim)
    length = operator.index(x.shape[axis] if n is None else n)
    demand(length - 1, f"invalid number of FFT data points ({length})")
    return x.astype(np.result_type(x.dtype, FLOAT64 if x.dtype.kind in "biu" else FLOAT32), copy=False), length, axis


def _scale(inverse: bool, length: int, norm: Any) -> float:
    if norm not in SCALES:
        raise ValueError(at_user_line(f"the norm must be 'backward', 'ortho' or 'forward'; got {norm!r}"))
    return math.pow(length, -abs(inverse - SCALES[norm]))


def _transform(inverse: bool, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    x, length, axis = _prepared(a, n, axis)
    x = _resized(x.conj() if inverse else x, axis, length)
    z = _forward(x.reshape(math.prod(x.shape[:axis]), length, math.prod(x.shape[axis + 1 :]))).reshape(x.shape)
    z, scale = z.astype(np.result_type(z.dtype, np.complex64)), _scale(inverse, length, norm)
    return Complex(z.real * scale, z.imag * (-scale if inverse else scale))


fft, ifft = functools.partial(_transform, False), functools.partial(_transform, True)


@implements(np.fft.rfft)
def rfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    """An even number of real points is taken for half as many complex ones, whose two spectra are then parted."""
    x, length, axis = _prepared(a, n, axis)
    if length % 2:
        return _resized(fft(x, length, axis, norm), axis, length // 2 + 1).copy()
    x = np.moveaxis(_resized(x, axis, length), axis, -1)
    z = fft(Complex(x[..., ::2], x[..., 1::2]))
    z = np.concatenate([z, z[..., :1]], -1)
    mirrored, turn = z[..., ::-1].conj(), _table(-1j * _roots(np.arange(length // 2 + 1), length), x.dtype)
    z, scale = z + mirrored + turn * (z - mirrored), _scale(False, length, norm) / 2
    return traced(np.moveaxis, Complex(z.real * scale, z.imag * scale), -1, axis).copy()


@implements_for_all(np.fft.irfft)
def irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    """The frequencies that are left out mirror the others, so they add as much to the real part."""
    z, length, axis = _prepared(a, 2 * (np.shape(a)[axis] - 1) if n is None else n, axis)
    weights = np.where(2 * np.arange(length // 2 + 1) % length, 2, 1).astype(z.real.dtype)
    half = _resized(z, axis, len(weights)) * constant(weights)[(..., *(None,) * (z.ndim - 1 - axis))]
    return ifft(half, length, axis, norm).real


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
    counts = traced(np.arange, n)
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
