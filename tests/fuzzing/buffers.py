"""The data of random programs, and arrays that lie against a page which cannot be touched."""

import ctypes
import mmap

import ml_dtypes
import numpy as np

from .outcomes import is_float

_libc = ctypes.CDLL(None)
LAYOUTS = ("rows", "rows", "rows", "rows", "columns", "reversed", "stepped", "padded")
SPECIAL = (np.nan, np.inf, -np.inf, -0.0)


def guarded(values, at_end=True):
    """A row-major copy that ends, or else starts, at a guard page."""
    page, values = mmap.PAGESIZE, np.asarray(values)
    room = -(-values.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page, flags=mmap.MAP_PRIVATE), np.uint8)
    for start in (0, page + room):
        assert _libc.mprotect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0) == 0
    array = np.ndarray(values.shape, values.dtype, memory, page + (room - values.nbytes if at_end else 0))
    array[...] = values
    return array


def unguarded(values, at_end=True):
    """For the reference, whose BLAS need not stay inside its arrays."""
    return np.array(values, order="C")


def laid_out(values, layout, place):
    """A copy with other strides. `place` makes the memory behind it."""
    if layout == "rows" or not values.ndim:
        return place(values)
    if layout == "columns":
        return place(values.T).T
    if layout == "reversed":
        return np.flip(place(np.flip(values)))
    if layout == "stepped":
        return place(np.repeat(values, 2, -1))[..., 1::2]
    return place(np.pad(values, [(0, 0)] * (values.ndim - 1) + [(3, 0)]))[..., 3:]


def small_values(random, shape, dtype):
    """Integers so small that floats add and multiply them without rounding, in any order."""
    values = random.integers(-3, 4, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * random.integers(-3, 4, shape)
    return np.asarray(values > 0 if dtype == "bool" else values).astype(dtype)


def special_values(random, shape, dtype):
    """Small integers, with a few NaNs, infinities or negative zeros among floats."""
    values = small_values(random, shape, dtype)
    if is_float(dtype) and values.size:
        count = random.choice((1, 2, 5, 1 + values.size // 10))
        values.flat[random.integers(values.size, size=count)] = random.choice(random.choice(SPECIAL, 2), count)
    return values


def wide_values(random, shape, dtype):
    """Any bits for integers, and floats with full mantissas, mixed with special values."""
    narrow = special_values(random, shape, dtype)
    if is_float(dtype):
        wide = np.asarray(random.standard_normal(shape) * 10.0 ** random.integers(-2, 3)).astype(dtype)
    elif narrow.dtype.kind in "iu":
        wide = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    else:
        return narrow
    return np.where(random.random(shape) < random.choice((0.5, 0.9, 1)), wide, narrow)


def too_large(values):
    """Might a float sum on the way to these values have been rounded?"""
    values = np.asarray(values)
    if values.dtype.kind == "c":
        return too_large(values.real) or too_large(values.imag)
    if not is_float(values.dtype):
        return False
    large = np.abs(values) > 2.0 ** (ml_dtypes.finfo(values.dtype).nmant - (3 if values.itemsize > 2 else 0))
    return bool(large.any() and np.isfinite(values[large]).any())
