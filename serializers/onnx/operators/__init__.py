"""The ONNX operators, by topic. Any other that onnx defines by a function body is imported through that."""

from sdfg.serializers.onnx.operators import (  # noqa: F401
    control,
    elementwise,
    indexing,
    products,
    quantized,
    recurrent,
    reductions,
    resize,
    shapes,
    signals,
    vision,
    windows,
)  # fmt: skip
