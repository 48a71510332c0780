"""`sdfg.ops`, called directly on arrays, beside the same operators of PyTorch and JAX and a formula in NumPy."""

import math
import operator

import numpy as np

from benchmarks import formulas
from benchmarks.cases import Case, data, label

SYSTEMS = ("sdfg", "numpy", "torch", "jax")
SIZES = ((4, 64), (512, 2048))  # rows and columns: one token's worth, and a batch


def case(name, formula, arguments, ours=None, torch=None, jax=None, **options):
    """`name` starts with the operator's. An idiom is a dotted name in its library, or a function of the module."""
    ours = ours or f"ops.{name.split()[0]}"
    idioms = {library: idiom for library, idiom in {"sdfg": ours, "torch": torch, "jax": jax}.items() if idiom}
    idioms = {library: operator.attrgetter(it) if isinstance(it, str) else it for library, it in idioms.items()}
    first = arguments[0]
    dtype = "" if first.dtype == "float32" else f" {first.dtype}"
    return Case(f"{name}{dtype} {label(first.shape)}", formula, arguments, idioms, **options)


def erf(x):
    return np.vectorize(math.erf)(x)


def rmsnorm(x, gain):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-5) * gain


def sort(x, count=None):
    order = np.argsort(x, axis=-1, stable=True)[..., :count]
    return np.take_along_axis(x, order, axis=-1), order


def topk(x):
    values, order = sort(-x, 8)
    return -values, order


def row_operators(rows, columns):
    x, row, unit = data(rows, columns), data(columns), data(rows, columns, between=(0.5, 2))
    index = data(rows, columns, dtype="int64", between=(0, columns))
    mask = data(rows, columns, view=np.signbit)
    slow = {"skip": ("numpy",)}  # NumPy has no erf
    return [
        case("add", lambda a, b: a + b, (x, x), torch="add"),
        case("add broadcast", lambda a, b: a + b, (x, row), torch="add"),
        case("sub", lambda a, b: a - b, (x, x), torch="sub"),
        case("hadamard", lambda a, b: a * b, (x, x), torch="mul"),
        case("div", lambda a, b: a / b, (x, unit), torch="div"),
        case("div_rows", lambda a, b: a / b[:, None], (x, data(rows, between=(0.5, 2)))),
        case("scalar_mul", lambda a, b: a * b, (x, 0.5), torch="mul"),
        case("gt", lambda a, b: a > b, (x, x), torch="gt"),
        case("relu", lambda a: np.maximum(a, 0), (x,), torch="relu"),
        case("sigmoid", lambda a: 1 / (1 + np.exp(-a)), (x,), torch="sigmoid", jax="nn.sigmoid"),
        case("silu", lambda a: a / (1 + np.exp(-a)), (x,), torch="nn.functional.silu", jax="nn.silu"),
        case("erf", erf, (x,), torch="erf", jax="lax.erf", **slow),
        case(
            "gelu",
            lambda a: a / 2 * (1 + erf(a / 2**0.5)),
            (x,),
            torch="nn.functional.gelu",
            jax=lambda jax: lambda a: jax.nn.gelu(a, approximate=False),
            **slow,
        ),
        case("rsqrt", lambda a: 1 / np.sqrt(a), (unit,), torch="rsqrt", jax="lax.rsqrt"),
        case("softmax", formulas.softmax, (x,), torch=lambda torch: lambda a: torch.softmax(a, -1)),
        case("rmsnorm", rmsnorm, (x, row), torch=lambda torch: lambda a, b: torch.rms_norm(a, b.shape, b, 1e-5)),
        case(
            "layernorm",
            formulas.layernorm,
            (x, row, row),
            torch=lambda torch: lambda a, b, c: torch.layer_norm(a, b.shape, b, c),
        ),
        case("cumsum", formulas.running_total, (x,)),
        case("clone", lambda a: a.copy(), (x,), torch="clone"),
        case("roll", lambda a: np.roll(a, 5, 1), (x,), lambda sdfg: lambda a: sdfg.ops.roll(a, 5, 1)),
        case(
            "gather",
            lambda a, at: np.take_along_axis(a, at, -1),
            (x, index),
            torch=lambda torch: lambda a, at: torch.gather(a, -1, at),
        ),
        case("scatter", lambda a, where, value: np.where(where, value, a), (x, mask, 9.0), torch="masked_fill"),
        case(
            "embedding",
            lambda at, table: table[at],
            (data(rows, dtype="int64", between=(0, 999)), data(999, columns)),
            torch="nn.functional.embedding",
        ),
        sorting(rows, columns),
        case(
            "topk",
            topk,
            (x,),
            lambda sdfg: lambda a: sdfg.ops.topk(a, 8),
            lambda torch: lambda a: torch.topk(a, 8),
            lambda jax: lambda a: tuple(jax.lax.top_k(a, 8)),
        ),
        case(
            "rope",
            formulas.rotary,
            (data(1, rows, columns // 64, 64), data(rows, 1, 32), data(rows, 1, 32)),
            lambda sdfg: lambda a, cos, sin: sdfg.ops.rope(a, cos[:, 0], sin[:, 0]),
        ),
    ]


def sorting(*shape):
    return case("sort", sort, (data(*shape),), torch=lambda torch: lambda x: torch.sort(x, stable=True))


def dense(rows, inputs, outputs, dtype="float32"):
    arguments = (data(rows, inputs, dtype=dtype), data(outputs, inputs, dtype=dtype), data(outputs, dtype=dtype))
    skip = () if dtype == "float32" else ("numpy",)  # which has no BLAS for it
    return case(
        f"dense to {outputs}",
        lambda x, weight, bias: x @ weight.T + bias,
        arguments,
        torch="nn.functional.linear",
        flops=2 * rows * inputs * outputs,
        skip=skip,
    )


def bmm(batch, side):
    return case("bmm", formulas.product, (data(batch, side, side),) * 2, torch="bmm", flops=2 * batch * side**3)


def attention(heads, shared, queries, keys, causal=False):
    def formula(q, k, v):
        scores = q.reshape(1, shared, -1, queries, 64) @ np.swapaxes(k, 2, 3)[:, :, None] / 8
        scores = np.where(np.tri(queries, dtype=bool), scores, -np.inf) if causal else scores
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return (weights @ v[:, :, None] / weights.sum(axis=-1, keepdims=True)).reshape(q.shape)

    def in_torch(torch):
        attend = torch.nn.functional.scaled_dot_product_attention
        return lambda q, k, v: attend(q, k, v, is_causal=causal, enable_gqa=heads != shared)

    cached = data(1, shared, keys, 64)
    return case(
        f"attention {'causal ' * causal}on {shared}x{keys}",
        formula,
        (data(1, heads, queries, 64), cached, cached),
        lambda sdfg: lambda q, k, v: sdfg.ops.attention(q, k, v, causal),
        in_torch,
        flops=(2 if causal else 4) * heads * queries * keys * 64,
    )


def windows(image, size, stride, padding=0):
    padded = np.pad(image, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def conv2d(batch, inputs, side, outputs, size, stride=1, groups=1, layout="NCHW"):
    padding = size // 2
    inward, outward = [layout.index(axis) for axis in "NCHW"], ["NCHW".index(axis) for axis in layout]

    def formula(x, weight):
        patches = np.split(windows(x.transpose(inward), size, stride, padding), groups, axis=1)
        parts = [
            np.tensordot(a, b, [(1, 4, 5), (1, 2, 3)]) for a, b in zip(patches, np.split(weight, groups), strict=True)
        ]
        return np.concatenate(parts, axis=3).transpose(0, 3, 1, 2).transpose(outward)

    def in_torch(torch):
        return lambda x, weight: torch.conv2d(x.permute(inward), weight, None, stride, padding, 1, groups).permute(
            outward
        )

    def in_jax(jax):
        options = {"dimension_numbers": (layout, "OIHW", layout), "feature_group_count": groups}
        return lambda x, weight: jax.lax.conv_general_dilated(x, weight, (stride,) * 2, [(padding,) * 2] * 2, **options)

    shape = [(batch, inputs, side, side)[axis] for axis in outward]
    name = f"conv2d {size}x{size}/{stride} to {outputs}{' depthwise' * (groups > 1)} {layout}"
    return case(
        name,
        formula,
        (data(*shape), data(outputs, inputs // groups, size, size)),
        lambda sdfg: lambda x, weight: sdfg.ops.conv2d(x, weight, None, stride, padding, 1, groups, layout),
        in_torch,
        in_jax,
        skip=("numpy",),
        flops=2 * batch * (side // stride) ** 2 * outputs * inputs // groups * size**2,
    )


def pool(name, reduction, *shape):
    def of_two(function):
        return lambda x: function(x, 2)

    return case(
        name,
        lambda x: reduction(windows(x, 2, 2), axis=(4, 5)),
        (data(*shape),),
        lambda sdfg: of_two(getattr(sdfg.ops, name)),
        lambda torch: of_two(getattr(torch.nn.functional, name)),
        skip=("numpy", "jax"),
    )


CASES = [
    *(each for size in SIZES for each in row_operators(*size)),
    sorting(49152),
    sorting(1 << 20),
    dense(1, 64, 64),
    dense(256, 576, 1536),
    dense(1, 4096, 4096, "bfloat16"),
    dense(256, 576, 1536, "bfloat16"),
    bmm(2, 8),
    bmm(32, 128),
    attention(2, 2, 8, 8),
    attention(9, 3, 1, 1024),
    attention(12, 12, 512, 512),
    attention(9, 3, 1024, 1024, causal=True),
    conv2d(1, 3, 8, 8, 3),
    conv2d(1, 3, 224, 64, 7, stride=2),
    *(conv2d(4, 64, 56, 64, 3, layout=layout) for layout in ("NCHW", "NHWC")),
    conv2d(1, 256, 14, 256, 3),
    conv2d(4, 256, 28, 128, 1),
    conv2d(1, 128, 56, 128, 3, groups=128),
    *(
        pool(name, reduction, *shape)
        for name, reduction in (("max_pool2d", np.max), ("avg_pool2d", np.mean))
        for shape in ((1, 4, 8, 8), (4, 64, 112, 112))
    ),
]
