"""Reductions, scans, softmax and the normalisations."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from sdfg import ops
from sdfg.ir.expr import identity
from sdfg.ir.types import FLOAT64, kind, working_dtype
from sdfg.serializers.onnx.files import to_dtype
from sdfg.serializers.onnx.table import OPERATORS, Int, Ints, Traced, Value, Wide, cast, converts, wide

SINGLE_AXIS_SOFTMAX = 13  # the opset before which Softmax and its kin treat all axes from theirs on as one


def greatest(x: Any, **options: Any) -> Any:
    return np.max(x, initial=identity("max", x.dtype).value, **options)


def _real(x: Any) -> Any:
    return x if kind(x.dtype) == "f" else cast(x, FLOAT64)


def _log_sum_exp(x: Any, axis: tuple[int, ...], keepdims: bool) -> Any:
    x = _real(x)
    top = greatest(x, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    result = np.log(np.exp(x - top).sum(axis=axis, keepdims=True)) + top
    return result if keepdims else np.squeeze(result, axis)


REDUCTIONS: dict[str, Callable[..., Any]] = {
    "Sum": np.sum,
    "Prod": np.prod,
    "Mean": np.mean,
    "Max": greatest,
    "Min": lambda x, **options: np.min(x, initial=identity("min", x.dtype).value, **options),
    "SumSquare": lambda x, **options: np.sum(x * x, **options),
    "L1": lambda x, **options: np.sum(abs(x), **options),
    "L2": lambda x, **options: np.sqrt(np.sum(np.square(_real(x)), **options)),
    "LogSum": lambda x, **options: np.log(np.sum(_real(x), **options)),
    "LogSumExp": _log_sum_exp,
}


def _reduce(
    function: Callable[..., Any], x: Wide, axes: Ints = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Any:
    axes = axes or (() if noop_with_empty_axes else tuple(range(x.ndim)))
    return function(x, axis=axes, keepdims=bool(keepdims))


def _position(
    function: Callable[..., Any], x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Any:
    if select_last_index:
        return x.shape[axis] - 1 - function(np.flip(x, axis), axis, keepdims=bool(keepdims))
    return function(x, axis, keepdims=bool(keepdims))


def _scan(ufunc: np.ufunc, x: Wide, axis: Int, *, exclusive: int = 0, reverse: int = 0) -> Any:
    rows = np.moveaxis(x, axis, -1)[..., :: -1 if reverse else 1]
    if exclusive:
        rows = np.pad(rows, [(0, 0)] * (x.ndim - 1) + [(1, 0)], constant_values=ufunc.identity)[..., :-1]
    return np.moveaxis(ufunc.accumulate(rows, axis=-1, dtype=x.dtype)[..., :: -1 if reverse else 1], -1, axis)


OPERATORS.update({f"Reduce{name}": functools.partial(_reduce, function) for name, function in REDUCTIONS.items()})
OPERATORS.update(ArgMax=functools.partial(_position, np.argmax), ArgMin=functools.partial(_position, np.argmin))
OPERATORS.update(CumSum=functools.partial(_scan, np.add), CumProd=functools.partial(_scan, np.multiply))


def _log_softmax(x: Any, axis: int) -> Any:
    """The 1 that the greatest element adds to the sum is left to log1p, or the others would round away beside it."""
    shifted = wide(x) - greatest(wide(x), axis=axis, keepdims=True)
    others = np.where(shifted == 0, 0, np.exp(shifted)).sum(axis=axis, keepdims=True)
    ties = (shifted == 0).sum(axis=axis, keepdims=True, dtype=shifted.dtype) - 1
    return shifted - np.log1p(others + ties)


def _hardmax(x: Any, axis: int) -> Any:
    if x.view.shape[axis] == 0:
        return x
    places = np.arange(x.shape[axis], like=x).reshape(x.shape[axis], *(1,) * (x.ndim - 1 - axis))
    return places == np.argmax(x, axis, keepdims=True)


def _over_rows(function: Callable[..., Any], x: Traced, *, axis: int | None = None, opset: int) -> Any:
    single = opset >= SINGLE_AXIS_SOFTMAX
    axis = normalize_axis_index((-1 if single else 1) if axis is None else axis, x.ndim)
    if single:
        return function(x, axis)
    return function(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), axis).reshape(x.shape)


for _name, _function in {"Softmax": ops.softmax, "LogSoftmax": _log_softmax, "Hardmax": _hardmax}.items():
    OPERATORS[_name] = functools.partial(_over_rows, _function)


# onnx's bodies for these take the variance as mean(x**2) - mean(x)**2, which cancels.


def _moments(x: Any, axes: tuple[int, ...]) -> tuple[Any, Any, Any]:
    """The mean, the deviations from it, and the variance."""
    mean = x.mean(axis=axes, keepdims=True)
    centred = x - mean
    return mean, centred, (centred * centred).mean(axis=axes, keepdims=True)


def _from_axis(x: Any, axis: int) -> tuple[int, ...]:
    return tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))


def _stashed(x: Any, stash_type: int) -> Any:
    """At least as precise as a normalisation's first stage is asked to be."""
    return cast(x, np.result_type(x.dtype, working_dtype(to_dtype(stash_type))))


def _per_channel(parameter: Any, x: Any) -> Any:
    return parameter.reshape(*parameter.shape, *(1,) * (x.ndim - 1 - parameter.ndim))


@converts("LayerNormalization")
def layer_normalization(
    x: Wide, scale: Wide, bias: Wide = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1, outputs: int
) -> Any:
    mean, centred, variance = _moments(_stashed(x, stash_type), _from_axis(x, axis))
    inverse = 1 / np.sqrt(variance + epsilon)
    y = centred * inverse * scale
    return y if bias is None else y + bias, *(
        cast(each, to_dtype(stash_type)) for each in (mean, inverse)[: outputs - 1]
    )


@converts("RMSNormalization")
def rms_normalization(x: Wide, scale: Wide, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Any:
    x = _stashed(x, stash_type)
    return x * (1 / np.sqrt((x * x).mean(axis=_from_axis(x, axis), keepdims=True) + epsilon)) * scale


@converts("InstanceNormalization")
def instance_normalization(x: Wide, scale: Wide, bias: Wide, *, epsilon: float = 1e-5) -> Any:
    _, centred, variance = _moments(x, tuple(range(2, x.ndim)))
    return centred * (_per_channel(scale, x) / np.sqrt(variance + epsilon)) + _per_channel(bias, x)


@converts("GroupNormalization")
def group_normalization(
    x: Wide, scale: Wide, bias: Wide, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    """The scale and bias are for each channel, or before opset 21 for each group."""
    groups = _stashed(x, stash_type).reshape(x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:])
    scale, bias = (each.reshape(num_groups, -1) for each in (scale, bias))
    return instance_normalization(groups, scale, bias, epsilon=epsilon).reshape(x.shape)


@converts("MeanVarianceNormalization")
def mean_variance_normalization(x: Wide, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9) -> Any:
    _, centred, variance = _moments(x, axes or tuple(range(x.ndim)))
    return centred / (np.sqrt(variance) + epsilon)


@converts("BatchNormalization")
def batch_normalization(
    x: Wide,
    *statistics: Any,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
    outputs: int,
) -> Any:
    """Known statistics fold into one factor for each channel, which fuses into the convolution before."""
    scale, bias, mean, variance = (_per_channel(wide(each), x) for each in statistics)
    if not training_mode and outputs == 1:
        return (x - mean) * (scale / np.sqrt(variance + epsilon)) + bias
    own_mean, centred, own_variance = _moments(x, (0, *range(2, x.ndim)) if spatial else (0,))
    pairs = ((mean, own_mean), (variance, own_variance))
    running = [old * momentum + new * (1 - momentum) for old, new in pairs]
    y = centred * (scale / np.sqrt(own_variance + epsilon)) + bias
    return y, *(each.reshape(statistics[0].shape) for each in (*running, own_mean, own_variance))


@converts("LpNormalization")
def lp_normalization(x: Wide, *, axis: int = -1, p: int = 2) -> Any:
    norm = REDUCTIONS[f"L{p}"](x, axis=axis, keepdims=True)
    return np.where(norm == 0, 0, x / norm)


@converts("LRN")
def local_response_normalization(
    x: Wide, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Any:
    squares = np.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    sums = np.lib.stride_tricks.sliding_window_view(squares, size, axis=1).sum(axis=-1)
    return x / (bias + alpha / size * sums) ** beta
