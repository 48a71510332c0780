"""Arrays of indices and coordinates. The objects that NumPy has for them, such as `np.mgrid`, take a key."""

import functools
import math
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import at_user_line, implements, implements_for_all, is_complex, traced, unsupported
from sdfg.frontend.numpy.extents import check, demand, demand_equal, demand_one_of, is_sequence
from sdfg.frontend.numpy.primitives import any_array, demand_cast, is_weak
from sdfg.ir.types import INT64


def _line(part: slice) -> Any:
    """An imaginary step is a number of points."""
    start = 0 if part.start is None else part.start
    if is_complex(part.step):
        return traced(np.linspace, start, part.stop, round(abs(part.step) // 1))
    return traced(np.arange, start, part.stop, part.step)


def _grid(sparse: bool, key: Any) -> Any:
    if isinstance(key, slice) and is_complex(key.step):  # here alone, NumPy spaces them by the count with its fraction
        start, points = key.start if key.start is not None else 0, abs(key.step)
        return traced(np.arange, points // 1) * ((key.stop - start) / (points - 1 + (points == 1))) + start
    if isinstance(key, slice):
        return _line(key)
    lines = list(map(_line, key))
    dtype = np.result_type(*lines)
    grids = np.meshgrid(*(line.astype(dtype) for line in lines), copy=False, sparse=sparse, indexing="ij")
    return grids if sparse else np.stack(grids)


def _joined(join: Any, key: Any) -> Any:
    parts = [_line(part) if isinstance(part, slice) else part for part in (key if isinstance(key, tuple) else (key,))]
    if any(isinstance(part, str) for part in parts):
        raise unsupported("a directive in np.r_ or np.c_", "Use np.concatenate or np.stack")
    dtype = traced(np.result_type, *(part if is_weak(part) else any_array(part) for part in parts))
    return join([np.atleast_1d(any_array(part, dtype)) for part in parts])


# By the id of the object, which has no hash.
BY_KEY = {
    id(np.mgrid): functools.partial(_grid, False),
    id(np.ogrid): functools.partial(_grid, True),
    id(np.r_): functools.partial(_joined, np.concatenate),
    id(np.c_): functools.partial(_joined, np.column_stack),
}


@implements(np.ix_)
def open_mesh(*args: Any) -> Any:
    lines = [np.flatnonzero(line) if line.dtype == bool else line for line in map(any_array, args)]
    for line in lines:
        demand_equal(line.ndim, 1, "each index of np.ix_ must have one dimension")
    return np.meshgrid(*lines, copy=False, sparse=True, indexing="ij")


implements(np.tril_indices)(lambda n, k=0, m=None: np.nonzero(traced(np.tri, n, m, k, bool)))
implements(np.triu_indices)(lambda n, k=0, m=None: np.nonzero(~traced(np.tri, n, m, k - 1, bool)))
implements(np.diag_indices)(lambda n, ndim=2: (traced(np.arange, n),) * ndim)
# Where the shape is fixed, so are the indices.
implements_for_all(np.tril_indices_from)(lambda arr, k=0: _of_shape(np.tril_indices, arr.shape[0], k, arr.shape[1]))
implements_for_all(np.triu_indices_from)(lambda arr, k=0: _of_shape(np.triu_indices, arr.shape[0], k, arr.shape[1]))


@implements_for_all(np.diag_indices_from)
def diagonal_places(arr: Any) -> Any:
    demand(arr.ndim - 2, "the array must have at least two dimensions")
    for size in arr.view.shape:
        demand_equal(size, arr.view.shape[0], "all the dimensions must be equal")
    return traced(np.diag_indices, arr.shape[0], arr.ndim)


def _of_shape(function: Any, *numbers: Any) -> Any:
    is_fixed = all(isinstance(number, int) for number in numbers)
    return tuple(map(any_array, function(*numbers))) if is_fixed else traced(function, *numbers)


def _steps(sizes: Any, order: str) -> list[Any]:
    demand_one_of("the order", order, ("C", "F"))
    return [math.prod(sizes[:axis] if order == "F" else sizes[axis + 1 :]) for axis in range(len(sizes))]


def _demand_below(indices: Any, size: Any) -> Any:
    index = any_array(indices)
    demand_cast(index.dtype, INT64, "same_kind")
    check(((index >= 0) & (index < size)).all().expression, ValueError, "an index is out of bounds for the shape")
    return index.astype(INT64)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    sizes = tuple(shape) if is_sequence(shape) else (shape,)
    index = _demand_below(indices, math.prod(sizes))
    return tuple(index // step % size for step, size in zip(_steps(sizes, order), sizes, strict=True))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, *, order: str = "C") -> Any:
    sizes = tuple(dims) if is_sequence(dims) else (dims,)
    if len(multi_index) != len(sizes):
        raise ValueError(at_user_line(f"expected an index for each of {len(sizes)} axes; got {len(multi_index)}"))
    axes = zip(multi_index, sizes, _steps(sizes, order), strict=True)
    return sum(_demand_below(index, size) * step for index, size, step in axes)
