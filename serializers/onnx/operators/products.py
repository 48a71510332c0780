"""Matrix products. Attention and RotaryEmbedding come from onnx's function bodies."""

from typing import Any

import numpy as np

from sdfg.serializers.onnx.broadcasting import alike
from sdfg.serializers.onnx.table import Traced, Value, Wide, converts, wide


@converts("MatMul")
def matmul(a: Value, b: Value) -> Any:
    return np.matmul(*alike((a, b), kept=2))


@converts("Gemm")
def gemm(
    a: Wide, b: Wide, c: Wide = None, *, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0
) -> Any:
    product = (a.mT if transA and a.ndim > 1 else a) @ (b.mT if transB else b)
    product = product if alpha == 1 else product * alpha
    return product if c is None or beta == 0 else np.add(*alike((product, c if beta == 1 else c * beta)))


@converts("Det")
def determinant(x: Traced) -> Any:
    return np.linalg.det(wide(x))


@converts("Einsum")
def einsum(*operands: Wide, equation: str) -> Any:
    return np.einsum(equation.replace(" ", ""), *operands)
