"""Holds a system's results to those of the same formula in float64 NumPy."""

import hashlib
import inspect
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import platformdirs

from benchmarks.systems import SYSTEMS

# Larger results are compared at this many evenly spread places, so that references are small enough to keep.
_SAMPLES = 100_003
_BLAS_SPIN_SECONDS = 0.25  # OpenBLAS's idle threads spin this long, and would take a core from the timing
_TOLERANCES = {2: 3e-2, 4: 1e-4, 8: 1e-11}  # by the bytes of the narrowest float among the arguments


class WrongResult(Exception):
    pass


def check(case, arrays, results):
    widths = [array.itemsize for array in arrays if _is_float(array)]
    tolerance = case.tolerance or _TOLERANCES[min(widths, default=4)]
    for result, (shape, expected) in zip(results, _references(case, arrays), strict=True):
        if result.shape != shape:
            raise WrongResult(f"expected the shape {shape}; got {result.shape}")
        error = np.abs(_sample(result) - expected)
        allowed = tolerance * (np.abs(expected) + np.abs(expected).mean()) if _is_float(result) else 0
        if not np.all(error <= allowed):
            raise WrongResult(f"{np.mean(~(error <= allowed)):.2%} of the values are off, by up to {error.max():.3g}")


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def _references(case, arrays):
    """The shape and a sample of each result. Kept on disk, since they take far longer than the timing."""
    digest = hashlib.sha256((case.name + Path(inspect.getfile(case.formula)).read_text()).encode())
    for array in arrays:
        digest.update(repr(np.shape(array)).encode() + _sample(np.asarray(array), 101).tobytes())
    path = platformdirs.user_cache_path("sdfg-benchmarks", ensure_exists=True) / f"{digest.hexdigest()}.npz"
    if not path.exists():
        formula = SYSTEMS["numba"].function(case) if case.slow else case.formula
        results = as_tuple(formula(*(each.astype(np.float64) if _is_float(each) else each for each in arrays)))
        parts = [part for result in results for part in (np.shape(result), _sample(np.asarray(result)))]
        np.savez(path.with_suffix(".partial.npz"), *parts)
        path.with_suffix(".partial.npz").replace(path)
        time.sleep(_BLAS_SPIN_SECONDS)
    with np.load(path) as saved:
        parts = list(saved.values())
    return [(tuple(shape), sample) for shape, sample in zip(parts[::2], parts[1::2], strict=True)]


def _sample(array, count=_SAMPLES):
    places = np.linspace(0, array.size - 1, min(array.size, count)).round().astype(np.int64)
    return array.flat[places].astype(np.float64)


def _is_float(value):
    return isinstance(value, np.ndarray) and (value.dtype.kind == "f" or value.dtype == ml_dtypes.bfloat16)
