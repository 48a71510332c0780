"""Arrays that lie against a page which cannot be touched, so that a stray access crashes."""

import ctypes
import mmap

import numpy as np

_libc = ctypes.CDLL(None)
LAYOUTS = ("rows", "rows", "rows", "rows", "columns", "reversed", "stepped", "padded")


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


def laid_out(values, layout, at_end):
    """A guarded copy with other strides."""
    if layout == "rows" or not values.ndim:
        return guarded(values, at_end)
    if layout == "columns":
        return guarded(values.T, at_end).T
    if layout == "reversed":
        return np.flip(guarded(np.flip(values), at_end))
    if layout == "stepped":
        return guarded(np.repeat(values, 2, -1), at_end)[..., 1::2]
    return guarded(np.pad(values, [(0, 0)] * (values.ndim - 1) + [(3, 0)]), at_end)[..., 3:]


def small_values(random, shape, dtype):
    """Integers so small that floats add and multiply them without rounding, in any order."""
    values = random.integers(-3, 4, shape)
    return np.asarray(values > 0 if dtype == "bool" else values).astype(dtype)


def too_large(values):
    """Might a float sum on the way to these values have been rounded?"""
    values = np.asarray(values)
    if values.dtype.kind != "f":
        return False
    return bool((np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant - 3)).any())
