"""Matrix products. Attention and RotaryEmbedding come from onnx's function bodies."""

from typing import Any

import numpy as np

from sdfg.serializers.onnx.table import Value, Wide, cast, converts


@converts("MatMul")
def matmul(a: Value, b: Value) -> Any:
    return a @ b


@converts("Gemm")
def gemm(
    a: Wide, b: Wide, c: Wide = None, *, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0
) -> Any:
    product = (a.mT if transA else a) @ (b.mT if transB else b)
    product = product if alpha == 1 else product * alpha
    return product if c is None or beta == 0 else product + (c if beta == 1 else c * beta)


@converts("Einsum")
def einsum(*operands: Wide, equation: str) -> Any:
    return np.einsum(equation.replace(" ", ""), *operands)


@converts("MatMulInteger")
def matmul_integer(a: Value, b: Value, a_zero: Value = None, b_zero: Value = None) -> Any:
    a, b = cast(a, np.int32), cast(b, np.int32)
    if a_zero is not None:
        a = a - (a_zero[:, None] if a_zero.ndim == 1 and a.ndim > 1 else a_zero)
    return a @ (b if b_zero is None else b - b_zero)
