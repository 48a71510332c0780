"""The ONNX operators, by topic. Any other that onnx defines by a function body is imported through that."""

from sdfg.serializers.onnx.operators import (
    control,
    elementwise,
    indexing,
    products,
    quantized,
    recurrent,
    reductions,
    resize,
    shapes,
    windows,
)

__all__ = [
    "control",
    "elementwise",
    "indexing",
    "products",
    "quantized",
    "recurrent",
    "reductions",
    "resize",
    "shapes",
    "windows",
]
