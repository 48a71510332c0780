"""Arithmetic, logic, comparisons, casts and activations."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sdfg import ops
from sdfg.errors import UnsupportedError
from sdfg.frontend.numpy.layout import memory_order
from sdfg.frontend.numpy.primitives import empty
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import bitcast, read
from sdfg.ir.nodes import Axis, Block, Map, Tasklet
from sdfg.ir.types import BOOL, FLOAT32, kind
from sdfg.serializers.onnx.broadcasting import alike
from sdfg.serializers.onnx.files import to_dtype
from sdfg.serializers.onnx.table import OPERATORS, Known, Moved, Traced, Value, Wide, cast, converts, wide
from sdfg.serializers.onnx.values import Sizes, known, stretched, to_tensor

BOUNDS_AS_INPUTS = 11  # the opset before which Clip's bounds are attributes, with finite defaults

# fmt: off
UNARY: dict[str, Callable[..., Any]] = {
    "Abs": np.abs, "Neg": np.negative, "Sign": np.sign, "Reciprocal": np.reciprocal, "Sqrt": np.sqrt,
    "Ceil": np.ceil, "Floor": np.floor, "Round": np.rint,
    "Exp": np.exp, "Expm1": np.expm1, "Log": np.log, "Log1p": np.log1p,
    "Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan,
    "Sinh": np.sinh, "Cosh": np.cosh, "Tanh": np.tanh, "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh,
    "Not": np.logical_not, "BitwiseNot": np.invert, "IsNaN": np.isnan,
}
# These take two or more operands.
BINARY: dict[str, Callable[..., Any]] = {
    "Add": np.add, "Sum": np.add, "Sub": np.subtract, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum,
    "Equal": np.equal, "Less": np.less, "LessOrEqual": np.less_equal,
    "Greater": np.greater, "GreaterOrEqual": np.greater_equal,
    "And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor,
    "BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor,
}
# fmt: on


def in_memory_order(function: Callable[..., Any], x: Any) -> Any:
    """An elementwise operator of `sdfg.ops`, whose result lies in memory as x does, and not in row-major order."""
    order = memory_order([x.view])
    return function(x.transpose(order)).transpose(np.argsort(order).tolist())


def _unary(function: Callable[..., Any], x: Value) -> Any:
    return function(x)


def _chained(function: Callable[..., Any], *operands: Value) -> Any:
    return functools.reduce(function, alike(operands))


for _table, _form in ((UNARY, _unary), (BINARY, _chained)):
    OPERATORS.update({name: functools.partial(_form, function) for name, function in _table.items()})


@converts("Mean")
def mean(*operands: Wide) -> Any:
    return functools.reduce(np.add, alike(operands)) / len(operands)


@converts("Div")
def divide(a: Value, b: Value) -> Any:
    """Integers round toward zero."""
    a, b = alike((a, b))
    return a / b if kind(a.dtype) == "f" else (a - np.fmod(a, b)) // b


@converts("Mod")
def modulo(a: Value, b: Value, *, fmod: int = 0) -> Any:
    return (np.fmod if fmod else np.remainder)(*alike((a, b)))


@converts("Pow")
def power(base: Any, exponent: Any) -> Any:
    """The exponent has a dtype of its own."""
    base, exponent = (to_tensor(each) if isinstance(each, Sizes) else each for each in (base, exponent))
    if isinstance(exponent, np.ndarray) and exponent.size == 1 and exponent.ndim <= base.ndim and exponent.item() == 2:
        return base * base
    if isinstance(exponent, np.ndarray) and np.array_equal(narrow := exponent.astype(FLOAT32), exponent):
        exponent = narrow if kind(base.dtype) == "f" else exponent  # so that it does not widen the base
    if isinstance(base, Tensor) or isinstance(exponent, Tensor):
        base, exponent = alike((to_tensor(base), to_tensor(exponent)))
    if "f" in (kind(base.dtype), kind(exponent.dtype)):
        return np.power(wide(base), wide(exponent))
    # NumPy refuses negative exponents. They give a fraction, which truncates to 0 unless the base is 1 or -1.
    return np.where(
        (exponent < 0) & (abs(base) != 1), 0, np.power(cast(base, np.uint64), cast(abs(exponent), np.uint64))
    )


@converts("BitShift")
def shift(x: Value, by: Value, *, direction: str) -> Any:
    return {"LEFT": np.left_shift, "RIGHT": np.right_shift}[direction](*alike((x, by)))


@converts("IsInf")
def is_infinite(x: Wide, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return ((x == -np.inf) & bool(detect_negative)) | ((x == np.inf) & bool(detect_positive))


@converts("Where")
def where(condition: Value, a: Moved, b: Moved) -> Any:
    return np.where(*alike((condition, a, b)))


@converts("Clip")
def clip(x: Value, min: Value = None, max: Value = None, *, opset: int) -> Any:
    if opset < BOUNDS_AS_INPUTS:
        largest = float(np.finfo(FLOAT32).max)
        min, max = -largest if min is None else min, largest if max is None else max
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def _converted(x: Any, dtype: Any) -> Any:
    if not isinstance(x, Sizes):
        return cast(x, dtype)
    # Exporters pass sizes through int32, and take them to fit.
    return replace(x, dtype=dtype) if dtype.kind == "i" and dtype.itemsize >= 4 else cast(to_tensor(x), dtype)


@converts("Cast")
def cast_to(x: Any, *, to: int, **for_8_bit_floats: Any) -> Any:
    return _converted(x, to_dtype(to))


@converts("CastLike")
def cast_like(x: Any, model: Any, **for_8_bit_floats: Any) -> Any:
    return _converted(x, model.dtype)


@converts("BitCast")
def bit_cast(x: Traced, *, to: int) -> Any:
    dtype = to_dtype(to)
    if dtype.itemsize != x.dtype.itemsize:
        raise TypeError(f"the dtypes must have one width; got {x.dtype} and {dtype}")
    if x.dtype == dtype or BOOL in (x.dtype, dtype):
        return cast(x, dtype)
    axes = tuple(Axis(x.builder.names.fresh("_i"), size) for size in x.view.shape)
    result, index = empty(x.builder, x.view.shape, dtype), tuple(axis.at for axis in axes)
    store = Tasklet(replace(result.memlet, index=index), bitcast(read(replace(x.memlet, index=index)), dtype))
    x.builder.emit(Map(axes, (Block((store,)),)) if axes else store)
    return result


@converts("Dropout")
def dropout(x: Value, ratio: Any = None, training_mode: Known = None, *, seed: int = 0, outputs: int) -> Any:
    if training_mode and (ratio is None or known(ratio) != 0):
        raise UnsupportedError("Dropout in training mode")
    return x, *([stretched(np.array(True), x.shape)] if outputs > 1 else [])


# Activations. onnx's bodies serve for the rest; these would overflow, lose digits or be slow.


@converts("Relu")
def relu(x: Value) -> Any:
    return in_memory_order(ops.relu, x) if isinstance(x, Tensor) else np.maximum(x, 0)


@converts("Sigmoid")
def sigmoid(x: Traced) -> Any:
    return in_memory_order(ops.sigmoid, x)


@converts("Erf")
def erf(x: Traced) -> Any:
    return in_memory_order(ops.erf, x if kind(x.dtype) == "f" else cast(x, FLOAT32))


@converts("Gelu")
def gelu(x: Traced, *, approximate: str = "none") -> Any:
    if {"none": True, "tanh": False}[approximate]:
        return in_memory_order(ops.gelu, x)
    x = wide(x)
    return x * in_memory_order(ops.sigmoid, x * (1 + 0.044715 * x * x) * math.sqrt(8 / math.pi))


@converts("Softplus")
def softplus(x: Wide) -> Any:
    return np.logaddexp(x, 0)


@converts("Elu")
def elu(x: Wide, *, alpha: float = 1.0) -> Any:
    return np.where(x < 0, alpha * np.expm1(x), x)


@converts("Selu")
def selu(x: Wide, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Any:
    return gamma * elu(x, alpha=alpha)


@converts("Celu")
def celu(x: Wide, *, alpha: float = 1.0) -> Any:
    return np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0)


# These have no body in the older opsets.


@converts("LeakyRelu", "PRelu")
def leaky_relu(x: Value, alpha: Value = 0.01) -> Any:
    x, alpha = alike((x, alpha))
    return np.where(x < 0, alpha * x, x)


@converts("HardSigmoid")
def hard_sigmoid(x: Wide, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return np.clip(alpha * x + beta, 0, 1)
