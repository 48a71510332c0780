"""NumPy functions under `sdfg.jit`."""

import numpy as np

from benchmarks import formulas
from benchmarks.cases import Case, data
from benchmarks.systems import PEERS

SYSTEMS = ("sdfg", "dynamic", "no-pool", *PEERS)

# What PyTorch's users would call in place of the formula.
SOFTMAX = {"torch": lambda torch: lambda x: torch.softmax(x, -1)}
ATTENTION = {"torch": lambda torch: lambda *qkv: _nn(torch).scaled_dot_product_attention(*(x[None] for x in qkv))[0]}
_LAYERNORM = {"torch": lambda torch: lambda x, gain, bias: _nn(torch).layer_norm(x, gain.shape, gain, bias)}
_CROSS_ENTROPY = {"torch": lambda torch: lambda logits, labels: _nn(torch).cross_entropy(logits, labels[:, 0])}


def _nn(torch):
    return torch.nn.functional


def case(name, formula, *arguments, **options):
    return Case(name, formula, arguments, **options)


def double(*shape, **options):
    return data(*shape, dtype="float64", **options)


def indices(*shape, below, dtype="int64"):
    return data(*shape, dtype=dtype, between=(0, below))


_ANGLES = double(10**6, between=(0, 1))
_HEADS = data(8, 1024, 64)
_WEIGHTS = data(1 << 21)

# fmt: off
CASES = [
    case("gelu_bias 512x3072", formulas.biased_gelu, data(512, 3072), data(3072)),
    case("swiglu 4096x4096", formulas.swiglu, data(4096, 4096), data(4096, 4096)),
    case("softmax 1024x1000", formulas.softmax, data(1024, 1000), idioms=SOFTMAX),
    case("softmax 4096x4096", formulas.softmax, data(4096, 4096), idioms=SOFTMAX),
    case("add_rmsnorm 512x2048", formulas.residual_rmsnorm, data(512, 2048), data(512, 2048), data(2048)),
    case("column_variance 8192x1024", formulas.column_variance, data(8192, 1024)),
    case("haversine f64 1M", formulas.haversine, _ANGLES, _ANGLES, _ANGLES, _ANGLES),
    case("stencil f64 1024x1024", formulas.five_point, double(1024, 1024, between=(0, 1))),
    case("nearest 20000x64x8", formulas.nearest_centre, data(20000, 8), data(64, 8)),
    case("cumsum 1024x1024", formulas.running_total, data(1024, 1024)),
    case("matmul 1024", formulas.product, data(1024, 1024), data(1024, 1024), flops=2 * 1024**3),
    case("bmm 4096x16x16", formulas.product, data(4096, 16, 16), data(4096, 16, 16), flops=2 * 4096 * 16**3),
    case("attention 8x1024x64", formulas.attention, _HEADS, _HEADS, _HEADS,
         idioms=ATTENTION, flops=4 * 8 * 1024**2 * 64),
    case("mlp 64x576x1536", formulas.perceptron,
         data(64, 576), data(576, 1536, scale=1 / 24), data(1536), data(1536, 576, scale=1 / 39),
         flops=4 * 64 * 576 * 1536),
    case("axpy 64", formulas.axpy, data(64), data(64)),
    case("layernorm 8x197x768", formulas.layernorm, data(8, 197, 768), data(768), data(768), idioms=_LAYERNORM),
    case("batchnorm_relu 16x64x56x56", formulas.batchnorm_relu, data(16, 64, 56, 56), data(64, 1, 1), data(64, 1, 1)),
    case("cross_entropy 128x32000", formulas.cross_entropy, data(128, 32000), indices(128, 1, below=32000),
         idioms=_CROSS_ENTROPY),
    case("softmax 100000x10", formulas.softmax, data(100_000, 10), idioms=SOFTMAX),
    case("softmax f64 Fortran 700x900", formulas.softmax, double(900, 700, view=np.transpose), idioms=SOFTMAX),
    case("swiglu f16 512x1536", formulas.swiglu, data(512, 1536, dtype="float16"), data(512, 1536, dtype="float16")),
    case("rotary 512x32x64", formulas.rotary, data(512, 32, 64), data(512, 1, 32), data(512, 1, 32)),
    case("lstm_cell 64x4x512", formulas.lstm_cell, data(64, 4, 512), data(64, 512)),
    case("adam 2M", formulas.adam_step, _WEIGHTS, _WEIGHTS, _WEIGHTS, data(1 << 21, between=(0.1, 1))),
    case("embedding_mean 1024x20x128", formulas.embedding_mean, data(20000, 128), indices(1024, 20, below=20000)),
    case("standardize f64 50000x37", formulas.standardize, double(50_000, 37)),
    case("cosine_scores 30000x384", formulas.cosine_scores, data(30_000, 384), data(384)),
    case("logistic_gradient f64 20000x100", formulas.logistic_gradient,
         double(20_000, 100), double(100, scale=0.1), double(20_000, between=(0, 1))),
    case("huber_loss 3M", formulas.huber_loss, data(3_000_001), data(3_000_001)),
    case("kernel_density f64 500x4001", formulas.kernel_density, double(500), double(4001)),
    case("count_in_range i32 2000x1500", formulas.count_in_range, indices(2000, 1500, below=1000, dtype="int32")),
    case("laplacian 130x130x130", formulas.laplacian_3d, data(130, 130, 130)),
    case("gravity f64 1000", formulas.gravity, double(1000, 3), double(1000, between=(0.5, 2))),
    case("grayscale u8 1080x1920x3", formulas.grayscale, indices(1080, 1920, 3, below=256, dtype="uint8")),
    case("sobel 1080x1920", formulas.sobel, data(1080, 1920)),
    case("symmetrize 1500x1500", formulas.symmetrize, data(1500, 1500)),
    case("unit_vectors 500000x3", formulas.unit_vectors, data(500_000, 3)),
]
# fmt: on
