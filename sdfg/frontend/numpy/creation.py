"""New arrays: filled, counted, or copied from others."""

import functools
import math
from enum import Enum
from typing import Any

import numpy as np

from sdfg import library
from sdfg.frontend.dispatch import BFLOAT16_TYPE, active_builder, at_user_line, implements, implements_for_all, traced
from sdfg.frontend.numpy import primitives
from sdfg.frontend.numpy.extents import demand, demand_one_of, greatest, holds, least, to_shape, to_size, to_sizes
from sdfg.frontend.numpy.formulas import select
from sdfg.frontend.numpy.layout import is_row_major
from sdfg.frontend.numpy.primitives import (
    any_array,
    array,
    cast,
    convert,
    deliver,
    dtype_of,
    operand,
    supported,
    transposed,
)
from sdfg.frontend.numpy.views import axis_order, broadcast_arrays, diagonal, diagonal_of, expand_dims, moveaxis
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index, ceildiv
from sdfg.ir.types import BOOL, INT64, NUMPY_DTYPES, DType, View

COPY_MODES = {"ALWAYS": True, "IF_NEEDED": None, "NEVER": False}  # NumPy's enum, which libraries pass as copy=


def _filled(tensor: Tensor, value: Any) -> Tensor:
    """Unlike an assignment, it casts a scalar that does not fit, unless that is a Python integer."""
    is_cast = tensor.dtype.kind in "iu" and isinstance(value, Tensor) and not (value.weak and value.dtype.kind == "i")
    tensor.assign(primitives.cast(value, tensor.dtype) if is_cast else value)
    return tensor


def _unfilled(tensor: Tensor) -> Tensor:
    """A graph may read only what it has written, as `a[mask] = 1` reads `a`. A write of no elements is enough."""
    _filled(tensor.viewed(View((0,), (1,))) if tensor.ndim else tensor, 0)
    return tensor


def _new(shape: Any, dtype: Any = None, order: Any = "C") -> Tensor:
    sizes = to_shape(shape)
    demand_one_of("the order", order, ("C", "F"))
    axes = range(len(sizes))
    return primitives.empty(active_builder.get(), sizes, supported(dtype), axes[::-1] if order == "F" else axes)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Tensor:
    value = operand(fill_value)
    return _filled(_new(shape, dtype_of(value) if dtype is None else dtype, order), value)


def _of_value(value: int, shape: Any, dtype: Any = None, order: Any = "C") -> Tensor:
    return _filled(_new(shape, dtype, order), value)


def new_like(a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None) -> Tensor:
    model = array(a)
    sizes = model.view.shape if shape is None else to_shape(shape)
    axes = axis_order(model, order) if len(sizes) == model.ndim else range(len(sizes))[:: -1 if order == "F" else 1]
    return primitives.empty(model.builder, sizes, model.dtype if dtype is None else supported(dtype), axes)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Tensor:
    return _filled(new_like(a, dtype, order, subok, shape), fill_value)


def _like_of_value(
    value: int, a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Tensor:
    return full_like(a, value, dtype, order, subok, shape)


implements(np.empty)(lambda shape, dtype=None, order="C": _unfilled(_new(shape, dtype, order)))
implements(np.empty_like)(
    lambda a, dtype=None, order="K", subok=True, shape=None: _unfilled(new_like(a, dtype, order, subok, shape))
)
implements(np.ndarray)(lambda shape, dtype=None: _unfilled(_new(shape, dtype)))
implements(np.zeros)(functools.partial(_of_value, 0))
implements(np.ones)(functools.partial(_of_value, 1))
implements(np.zeros_like)(functools.partial(_like_of_value, 0))
implements(np.ones_like)(functools.partial(_like_of_value, 1))


def iota(length: Index, start: Index = 0, step: Index = 1, dtype: DType = INT64) -> Tensor:
    result = primitives.empty(active_builder.get(), (length,), dtype)
    primitives.emit(library.Iota(length, start, step), {}, {"Y": result})
    return result


@implements(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    if stop is None:
        start, stop = None, start
    start, stop, step = map(operand, (0 if start is None else start, stop, 1 if step is None else step))
    natural = np.result_type(INT64, *map(dtype_of, (start, stop, step)))
    dtype = supported(natural if dtype is None else dtype)
    if not isinstance(step, Tensor) and step == 0:
        raise ZeroDivisionError("division by zero")
    if natural.kind != "f":
        first, last, stride = to_sizes((start, stop, step))
        sign, distance = greatest(least(stride, 1), -1), greatest(stride, -stride)
        demand(distance - 1, "division by zero", ZeroDivisionError)
        return iota(ceildiv(greatest(sign * (last - first), 0), greatest(distance, 1)), first, stride, dtype)
    steps = (stop - start) / step
    length = greatest(to_size(round(np.ceil(steps))), 0)
    # As NumPy does, step by the difference of the first two elements.
    origin = convert(start, dtype)
    counted: Tensor = origin + iota(length, dtype=dtype) * (convert(start + step, dtype) - origin)
    return counted


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    count, ends = to_size(num), [operand(start), operand(stop)]
    demand(count, f"the number of samples must not be negative; got {count}")
    inner = primitives.result_type(*ends, 0.0)
    first, last = (convert(end, inner) for end in ends)
    steps = count - 1 if endpoint else count
    divisor = operand(greatest(steps, 1))  # one point alone lies at the start
    step = (last - first) / convert(divisor, inner)
    at = expand_dims(iota(count), range(1, 1 + max(first.ndim, last.ndim)))
    values = cast(at, inner) * step + first
    if endpoint:
        values = select(at == divisor, last, values)
    if dtype is not None:
        values = cast(np.floor(values) if supported(dtype).kind in "iu" else values, supported(dtype))
    values = moveaxis(values, 0, axis)
    if not retstep:
        return values
    has_step = holds(steps - 1)
    if has_step is None:
        return values, select(convert(operand(steps), INT64) > 0, step, math.nan)[()]
    return values, step if has_step else math.nan


@implements(np.logspace)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0
) -> Any:
    if any_array(base).ndim:  # its axes count when the new one is placed
        start, stop, base = traced(np.broadcast_arrays, start, stop, base)
        base = np.expand_dims(base, axis)
    powers = np.power(base, linspace(start, stop, num, endpoint, axis=axis))
    return powers if dtype is None else powers.astype(dtype)


def _diagonal_numbers(rows: Any, columns: Any, k: Any) -> tuple[Any, Any]:
    """For each point of a matrix: the column of diagonal k in its row, and its own column."""
    height, width = to_shape((rows, rows if columns is None else columns))
    return iota(height, to_size(k))[:, None], iota(width)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    return cast(np.equal(*_diagonal_numbers(N, M, k)), supported(dtype))


implements(np.identity)(lambda n, dtype=None: eye(n, dtype=dtype))


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    return cast(np.greater_equal(*_diagonal_numbers(N, M, k)), supported(dtype))


def _triangle(tensor: Tensor, k: Any) -> Tensor:
    """True up to diagonal k of its matrices. A vector stands for each row of a square one."""
    sides = tensor.view.shape[-2:]
    if not sides:
        raise TypeError(at_user_line("a triangle needs an array of at least one dimension"))
    return tri(sides[0], sides[-1], k, BOOL)


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Tensor:
    tensor = array(m)
    return select(_triangle(tensor, k), tensor, 0)


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Tensor:
    tensor = array(m)
    return select(_triangle(tensor, to_size(k) - 1), 0, tensor)


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Tensor:
    tensor = array(v)
    if tensor.ndim == 2:
        return diagonal(tensor, k)
    if tensor.ndim != 1:
        raise ValueError(at_user_line(f"np.diag takes an array of 1 or 2 dimensions; got {tensor.ndim}"))
    side = tensor.view.shape[0] + greatest(to_size(k), -to_size(k))
    result = full((side, side), 0, tensor.dtype)
    diagonal_of(result, k).assign(tensor)
    return result


implements_for_all(np.diagflat)(lambda v, k=0: np.diag(any_array(v).reshape(-1), k))


@implements_for_all(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Tensor, ...]:
    demand_one_of("the indexing", indexing, ("xy", "ij"))
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines: Any = [np.expand_dims(any_array(x).reshape(-1), [*axes[:at], *axes[at + 1 :]]) for at, x in enumerate(xi)]
    grids = lines if sparse else broadcast_arrays(*lines)
    return tuple(grid.copy() if copy else grid for grid in grids)


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    lines = [iota(size, dtype=supported(dtype)) for size in to_shape(dimensions)]
    grids = meshgrid(*lines, copy=False, sparse=sparse, indexing="ij")
    return grids if sparse else np.stack(grids)


@implements(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*indices(shape, dtype), **kwargs)


@implements(np.array)
def to_array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> Tensor:
    copy = COPY_MODES[copy.name] if isinstance(copy, Enum) else copy
    tensor = array(object, dtype)
    axes = axis_order(tensor, order or "K")
    in_order = order in (None, "K", "A") or is_row_major(transposed(tensor, axes).view)
    shared = isinstance(object, np.ndarray | Tensor) and tensor.dtype == object.dtype and in_order
    if copy is False and not shared:
        raise ValueError(at_user_line("unable to avoid a copy while making this array"))
    result = tensor if shared and not copy else primitives.copy(tensor, axes)
    return expand_dims(result, range(ndmin - result.ndim)) if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Tensor:
    return to_array(a, dtype, copy=copy, order=order)


implements(np.ascontiguousarray)(lambda a, dtype=None: to_array(a, dtype, copy=None, order="C", ndmin=1))
implements(np.asfortranarray)(lambda a, dtype=None: to_array(a, dtype, copy=None, order="F", ndmin=1))
implements(np.copy)(lambda a, order="K", subok=False: to_array(a, order=order))


@implements(np.astype, np.ndarray.astype)
def astype(
    x: Any, /, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Tensor:
    tensor = array(x)
    primitives.demand_cast(tensor.dtype, supported(dtype), casting)
    if tensor.dtype == supported(dtype) and not copy:
        result = asarray(tensor, order=order)
    else:
        result = primitives.copy(tensor, axis_order(tensor, order), supported(dtype))
    return deliver(result) if getattr(x, "scalar", False) else result


def _scalar_type(dtype: DType, value: Any = 0, /) -> Tensor:
    """As `np.float32(value)`."""
    return primitives.with_recipe(deliver(to_array(value, dtype)), dtype.type, [operand(value)])


implements(BFLOAT16_TYPE)(_scalar_type)
for _dtype in NUMPY_DTYPES:
    implements(_dtype.type)(functools.partial(_scalar_type, _dtype))
