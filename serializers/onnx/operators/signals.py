"""Fourier transforms. The last axis of a signal holds a real number, or the two parts of a complex one."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from sdfg.frontend.complex import Complex
from sdfg.serializers.onnx.table import Int, Traced, converts, wide

AXIS_AS_INPUT = 20  # the opset in which DFT's default axis changed too
# By whether they are inverse, and one-sided.
TRANSFORMS: dict[tuple[int, int], Any] = {
    (0, 0): np.fft.fft,
    (0, 1): np.fft.rfft,
    (1, 0): np.fft.ifft,
    (1, 1): np.fft.irfft,
}


@converts("DFT")
def fourier(x: Traced, length: Int = None, axis: Int = None, *, inverse: int = 0, onesided: int = 0, opset: int) -> Any:
    axis = normalize_axis_index((-2 if opset >= AXIS_AS_INPUT else 1) if axis is None else axis, x.ndim)
    if (count := int(x.shape[-1])) not in (1, 2) or (count == 2 and onesided and not inverse):
        raise ValueError(f"the last axis must have the size 1, or 2 unless the result is one-sided; got {count}")
    parts: Any = np.unstack(wide(x), axis=-1)
    result = TRANSFORMS[inverse, onesided](Complex(*parts) if count == 2 else parts[0], length, axis)
    return np.stack(result.parts, -1) if isinstance(result, Complex) else result[..., None]


@converts("STFT")
def short_time_fourier(x: Traced, step: Int, window: Traced = None, length: Int = None, *, onesided: int = 1) -> Any:
    if step < 1:
        raise ValueError(f"the step must be positive; got {step}")
    length = int(x.shape[1] if window is None else window.shape[0]) if length is None else length
    frames = sliding_window_view(wide(x), length, axis=1)[:, ::step].swapaxes(2, 3)
    return fourier(frames if window is None else frames * window[:, None], onesided=onesided, opset=AXIS_AS_INPUT)
