"""Quantisation to whole bytes or more, and the products of quantised tensors."""

from typing import Any

import numpy as np

from sdfg.ir.types import FLOAT32
from sdfg.serializers.onnx.files import to_dtype
from sdfg.serializers.onnx.operators.windows import convolve
from sdfg.serializers.onnx.table import Traced, Value, cast, converts, wide


def _spread(parameter: Any, x: Any, axis: int, block_size: int) -> Any:
    """A scale or zero point, for the tensor, for each slice along an axis, or for each block, in the shape of x."""
    if block_size:
        return np.take(parameter, np.arange(x.shape[axis], like=x) // block_size, axis)
    return parameter.reshape(() if parameter.size == 1 else (-1, *(1,) * (x.ndim - 1 - axis % x.ndim)))


@converts("DequantizeLinear")
def dequantize(
    x: Value, scale: Value, zero: Value = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Any:
    centred = x if zero is None else cast(x, np.int32) - _spread(zero, x, axis, block_size)
    values = cast(centred, FLOAT32) * _spread(wide(scale), x, axis, block_size)
    return cast(values, to_dtype(output_dtype) if output_dtype else scale.dtype)


@converts("QuantizeLinear")
def quantize(
    x: Value,
    scale: Value,
    zero: Value = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Any:
    dtype = zero.dtype if zero is not None else to_dtype(output_dtype) if output_dtype else np.dtype(np.uint8)
    working = to_dtype(precision) if precision else scale.dtype
    steps = cast(x, working) / _spread(cast(scale, working), x, axis, block_size)
    return _rounded(steps, 0 if zero is None else _spread(zero, x, axis, block_size), dtype)


def _rounded(steps: Any, zero: Any, dtype: Any) -> Any:
    return cast(np.clip(wide(np.rint(steps)) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


def _by_rows(parameter: Any, a: Any) -> Any:
    return parameter[:, None] if parameter.ndim == 1 and a.ndim > 1 else parameter


@converts("MatMulInteger")
def matmul_integer(a: Value, b: Value, a_zero: Value = None, b_zero: Value = None) -> Any:
    a, b = cast(a, np.int32), cast(b, np.int32)
    if a_zero is not None:
        a = a - _by_rows(a_zero, a)
    return a @ (b if b_zero is None else b - b_zero)


@converts("QLinearMatMul")
def matmul_quantized(*operands: Value) -> Any:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = operands
    factor = wide(_by_rows(a_scale, a)) * wide(b_scale) / wide(_by_rows(scale, a))
    return _rounded(cast(matmul_integer(a, b, a_zero, b_zero), FLOAT32) * factor, _by_rows(zero, a), zero.dtype)


@converts("ConvInteger")
def convolve_integers(x: Traced, weight: Traced, x_zero: Traced = None, zero: Traced = None, **options: Any) -> Any:
    """float64 holds every sum of products of bytes that int32 does."""
    x = cast(x, np.float64) - (0 if x_zero is None else x_zero)
    weight = cast(weight, np.float64) - (0 if zero is None else zero.reshape(-1, *(1,) * (weight.ndim - 1)))
    return cast(convolve(x, weight, **options), np.int32)


@converts("QLinearConv")
def convolve_quantized(*operands: Traced, **options: Any) -> Any:
    x, x_scale, x_zero, weight, weight_scale, weight_zero, scale, zero, *bias = operands
    sums = convolve_integers(x, weight, x_zero, weight_zero, **options)
    sums = sum((_spread(each, sums, 1, 0) for each in bias if each is not None), sums)
    factor = _spread(x_scale * weight_scale / scale, sums, 1, 0)
    return _rounded(cast(sums, FLOAT32) * factor, zero, zero.dtype)
