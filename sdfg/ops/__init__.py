"""What NumPy lacks. Each adds a node when given symbolic tensors, runs at once on arrays, and takes `out=`."""

from sdfg.ops.arithmetic import add, div, div_rows, erf, gelu, gt, hadamard, relu, rsqrt, scalar_mul, sigmoid, silu, sub
from sdfg.ops.movement import clone, cumsum, embedding, flatten, gather, roll, scatter, sort, topk
from sdfg.ops.products import attention, bmm, dense
from sdfg.ops.rotary import rope, rope_freqs
from sdfg.ops.rows import layernorm, rmsnorm, softmax
from sdfg.ops.vision import avg_pool2d, conv2d, max_pool2d

__all__ = [
    "add",
    "attention",
    "avg_pool2d",
    "bmm",
    "clone",
    "conv2d",
    "cumsum",
    "dense",
    "div",
    "div_rows",
    "embedding",
    "erf",
    "flatten",
    "gather",
    "gelu",
    "gt",
    "hadamard",
    "layernorm",
    "max_pool2d",
    "relu",
    "rmsnorm",
    "roll",
    "rope",
    "rope_freqs",
    "rsqrt",
    "scalar_mul",
    "scatter",
    "sigmoid",
    "silu",
    "softmax",
    "sort",
    "sub",
    "topk",
]
