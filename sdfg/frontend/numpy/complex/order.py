"""What takes complex numbers one after another: sorts, and the reductions and scans that mix the two parts."""

import functools
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import implements_complex
from sdfg.frontend.numpy.primitives import any_array
from sdfg.frontend.numpy.reductions import to_axes
from sdfg.frontend.numpy.stepwise import fold_in_order, scan_in_order
from sdfg.frontend.numpy.views import with_axis


@implements_complex(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    z, axis = with_axis(a, axis)
    return np.lexsort((z.imag, z.real, np.isnan(z.imag), np.isnan(z.real)), axis)


@implements_complex(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    z, axis = with_axis(a, axis)
    return np.take_along_axis(z, argsort(z, axis), axis)


def _fold(ufunc: np.ufunc, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    z = any_array(a)
    axes = to_axes(axis, z)
    result = fold_in_order(ufunc, z, axes, None, None)
    return np.expand_dims(result, axes) if keepdims else result[()]


implements_complex(np.prod)(functools.partial(_fold, np.multiply))
implements_complex(np.max, np.amax)(functools.partial(_fold, np.maximum))
implements_complex(np.min, np.amin)(functools.partial(_fold, np.minimum))
implements_complex(np.cumprod)(lambda a, axis=None: scan_in_order(np.multiply, *with_axis(a, axis)))
