"""Means, spreads, norms and the reductions that skip NaN, composed of the plain reductions."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import at_user_line, implements, implements_for_all, is_complex, traced, unsupported
from sdfg.frontend.numpy.extents import check
from sdfg.frontend.numpy.formulas import select
from sdfg.frontend.numpy.masked import unselected
from sdfg.frontend.numpy.primitives import (
    any_array,
    array,
    cast,
    deliver,
    demand_shape,
    operand,
    reduce,
    stretched,
    supported,
)
from sdfg.frontend.numpy.reductions import finish, to_axes, widened, without_nan
from sdfg.frontend.numpy.ufuncs import mask
from sdfg.frontend.numpy.views import diagonal, expand_dims, moveaxis
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import product
from sdfg.ir.types import BOOL, FLOAT64, DType, kind, working_dtype


def _float_dtype(tensor: Tensor, dtype: Any = None) -> DType:
    return supported(dtype) if dtype is not None else tensor.dtype if kind(tensor.dtype) == "f" else FLOAT64


def _count(tensor: Tensor, axes: tuple[int, ...], where: Any) -> Any:
    if where is True:
        return operand(product(tensor.view.shape[axis] for axis in axes))
    return stretched(mask(where), tensor.view.shape).sum(axes)


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Tensor:
    tensor = array(a)
    axes, dtype = to_axes(axis, tensor), _float_dtype(tensor, dtype)
    if where is True and axes and (found := unselected(tensor)):
        tensor, where = found
    if where is True and kind(dtype) == "f":
        return finish(reduce("mean", widened(tensor, dtype), axes, dtype), axes, keepdims, out)
    total = tensor.sum(axes, working_dtype(dtype), where=where)
    return finish(cast(total / array(_count(tensor, axes, where), total.dtype), dtype), axes, keepdims, out)


_mean = mean  # np.var has a parameter of that name


def _spread(
    last_step: Callable[[Any], Any],
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Tensor:
    tensor = array(a)
    axes, dtype = to_axes(axis, tensor), _float_dtype(tensor, dtype)
    if kind(dtype) != "f":
        raise unsupported(f"a variance in {dtype.name}", "Compute it in a float dtype, and cast the result")
    inner = working_dtype(dtype)
    deviations = cast(
        tensor - (_mean(tensor, axes, inner, keepdims=True, where=where) if mean is None else mean), inner
    )
    squares = deviations * deviations
    lost = ddof if correction is None else correction
    if isinstance(lost, int) and lost == 0:
        variance = _mean(squares, axes, where=where)
    else:
        variance = squares.sum(axes, where=where) / np.maximum(array(_count(tensor, axes, where) - lost, inner), 0)
    return finish(cast(last_step(variance), dtype), axes, keepdims, out)


implements(np.var)(functools.partial(_spread, lambda variance: variance))
implements(np.std)(functools.partial(_spread, np.sqrt))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False) -> Any:
    tensor = array(a)
    axes = to_axes(axis, tensor)
    if weights is None and not returned:
        return mean(tensor, axes, keepdims=keepdims)
    scale: Any = np.ones_like(tensor) if weights is None else array(weights)
    if scale.ndim != tensor.ndim:
        if axis is None:
            raise TypeError(at_user_line("the axis must be given when the shapes of the array and the weights differ"))
        demand_shape(scale, tuple(tensor.view.shape[each] for each in axes), "the weights")
        scale = moveaxis(expand_dims(scale, range(len(axes), tensor.ndim)), range(len(axes)), axes)
    else:
        demand_shape(scale, tensor.view.shape, "the weights")
    scale = cast(scale, np.result_type(_float_dtype(tensor), scale.dtype))
    total = scale.sum(axes, keepdims=keepdims)
    if weights is not None:
        check((total != 0).all().expression, ZeroDivisionError, "the weights sum to zero")
    result = (tensor * scale).sum(axes, keepdims=keepdims) / total
    return (result, total + np.zeros_like(result)) if returned else result


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Tensor:
    tensor = array(a)
    return deliver(tensor.max(axis, keepdims=keepdims) - tensor.min(axis, keepdims=keepdims), out)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return array(a, BOOL).sum(axis, keepdims=keepdims)


@implements(np.trace)
def trace(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


implements_for_all(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: traced(np.trace, x, offset, -2, -1, dtype))


def _vector_norm(x: Any, order: Any, axes: tuple[int, ...]) -> Any:
    if order is None or order == 2:
        return np.sqrt((x * x.conj()).real.sum(axes))
    if isinstance(order, str):
        raise ValueError(at_user_line(f"{order!r} is no order of a vector's norm"))
    if order == 0:
        return (x != 0).sum(axes, x.real.dtype)
    if math.isinf(order):
        return abs(x).max(axes, initial=0) if order > 0 else abs(x).min(axes)
    return abs(x).sum(axes) if order == 1 else (abs(x) ** order).sum(axes) ** (1 / order)


def _matrix_norm(x: Any, order: Any, axes: tuple[int, ...]) -> Any:
    if order in (None, "fro", "f"):
        return _vector_norm(x, None, axes)
    if order in (2, -2, "nuc"):
        values = np.linalg.svdvals(np.moveaxis(x, axes, (-2, -1)))
        return values.sum(-1) if order == "nuc" else values.max(-1, initial=0) if order == 2 else values.min(-1)
    if order not in (1, -1, math.inf, -math.inf):
        raise ValueError(at_user_line(f"{order!r} is no order of a matrix's norm"))
    sums = abs(x).sum(axes[math.isinf(order)], keepdims=True)
    return sums.max(axes, initial=0) if order > 0 else sums.min(axes)


def _norm(formula: Callable[..., Any], tensor: Tensor, order: Any, axes: tuple[int, ...], keepdims: Any) -> Tensor:
    dtype = _float_dtype(tensor.real)
    wide = tensor if is_complex(tensor) else cast(tensor, working_dtype(dtype))
    return finish(cast(formula(wide, order, axes), dtype), axes, keepdims)


@implements_for_all(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Tensor:
    tensor = any_array(x)
    axes = to_axes(axis, tensor)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError(at_user_line(f"a norm is taken over 1 or 2 axes; got {len(axes)}"))
    return _norm(_matrix_norm if len(axes) == 2 else _vector_norm, tensor, ord, axes, keepdims)


@implements_for_all(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Tensor:
    tensor = any_array(x)
    return _norm(_vector_norm, tensor, ord, to_axes(axis, tensor), keepdims)


implements_for_all(np.linalg.matrix_norm)(lambda x, /, *, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims))


def _replacing_nan(function: Any, value: float, a: Any, *args: Any, **options: Any) -> Any:
    return function(without_nan(a, value), *args, **options)


def _masking_nan(function: Any, a: Any, *args: Any, where: Any = True, **options: Any) -> Any:
    tensor = array(a)
    if kind(tensor.dtype) == "f":
        where = ~np.isnan(tensor) & mask(where)
    return function(tensor, *args, where=where, **options)


def _nan_spread(
    function: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Tensor:
    tensor = array(a)
    result = _masking_nan(function, tensor, axis, dtype, None, ddof, keepdims, where=where)
    # With no degree of freedom left NumPy gives NaN here, where np.var gives infinity.
    if kind(tensor.dtype) == "f" and not (isinstance(ddof, int) and ddof == 0):
        present = np.sum(~np.isnan(tensor), axis, keepdims=keepdims, where=where)
        result = select(present > ddof, result, np.nan)
    return deliver(result, out, "unsafe")


def _nan_extreme(function: Any, value: float, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    tensor = array(a)
    result = function(without_nan(tensor, value), axis, keepdims=keepdims)
    if kind(tensor.dtype) == "f":
        # Counted in floats, which are as wide as the extreme beside them.
        numbers = array(~np.isnan(tensor), working_dtype(tensor.dtype)).sum(axis, keepdims=keepdims)
        result = select(numbers == 0, np.nan, result)
    return deliver(result, out, "unsafe")


def _nan_position(
    function: Any, value: float, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Any:
    tensor = array(a)
    result = function(without_nan(tensor, value), axis, out, keepdims=keepdims)
    if kind(tensor.dtype) == "f":
        check(~np.isnan(tensor).all(axis).any().expression, ValueError, "All-NaN slice encountered")
    return result


for _function, _implementation in {
    np.nansum: functools.partial(_replacing_nan, np.sum, 0),
    np.nanprod: functools.partial(_replacing_nan, np.prod, 1),
    np.nancumsum: functools.partial(_replacing_nan, np.cumsum, 0),
    np.nancumprod: functools.partial(_replacing_nan, np.cumprod, 1),
    np.nanmean: functools.partial(_masking_nan, np.mean),
    np.nanvar: functools.partial(_nan_spread, np.var),
    np.nanstd: functools.partial(_nan_spread, np.std),
    np.nanmax: functools.partial(_nan_extreme, np.max, -np.inf),
    np.nanmin: functools.partial(_nan_extreme, np.min, np.inf),
    np.nanargmax: functools.partial(_nan_position, np.argmax, -np.inf),
    np.nanargmin: functools.partial(_nan_position, np.argmin, np.inf),
}.items():
    implements(_function)(_implementation)


@implements_for_all(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    def variables(given: Any) -> Any:
        tensor = any_array(given, complex if is_complex(given) else FLOAT64)
        if tensor.ndim > 2:
            raise ValueError(at_user_line(f"expected at most 2 dimensions; got the shape {tensor.view.shape}"))
        return tensor.T if tensor.ndim == 2 and not rowvar else np.atleast_2d(tensor)

    rows = variables(m) if y is None else np.concatenate([variables(m), variables(y)])
    centred = rows - rows.mean(axis=1, keepdims=True)
    lost = int(not bias) if ddof is None else ddof
    return np.squeeze(centred @ centred.T.conj() / np.maximum(array(rows.shape[1] - lost, FLOAT64), 0))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    deviations = np.sqrt(np.diagonal(covariance))
    return np.clip(covariance / deviations[:, None] / deviations, -1, 1)
