"""The OpenCL target beside PyTorch, eager and compiled, on one NVIDIA GPU with the data already there.

A time is the median of several bursts of calls, each timed up to the end of its last kernel. Results are held to
PyTorch's in float64. Both libraries run in this process, since they take turns on one device.
"""

import json
import math
import statistics
import sys
import time

import numpy as np

from benchmarks import formulas, suites
from benchmarks.cases import Case, data
from benchmarks.checking import as_tuple
from benchmarks.report import duration, markdown
from benchmarks.suites.programs import ATTENTION, SOFTMAX, case, double
from benchmarks.systems import SYSTEMS as HOST

BURSTS = 5
PEERS = ("torch", "torch.compile")

_SORT = {
    "torch": lambda torch: lambda x: tuple(torch.sort(x, stable=True)),
    "sdfg": lambda sdfg: sdfg.ops.sort,
}
_TRANSPOSE = {"torch": lambda torch: lambda x: x.T.contiguous()}
_BFLOAT16 = {"torch": lambda torch: torch.matmul}
_WIDE, _SHORT, _LONG = (16384, 4096), (1 << 21, 32), (64, 1 << 20)  # 256 MB each
_ANGLES, _HEADS = double(1 << 24, between=(0, 1)), data(64, 1024, 64)


def _rows(shape):
    size, x = "x".join(map(str, shape)), data(*shape)
    return [
        case(f"softmax {size}", formulas.softmax, x, idioms=SOFTMAX),
        case(f"add_rmsnorm {size}", formulas.residual_rmsnorm, x, x, data(shape[1])),
        case(f"cumsum {size}", formulas.running_total, x),
        case(f"row sum {size}", lambda x: np.sum(x, axis=1), x),
    ]


# fmt: off
CASES: list[Case] = [
    case("gelu_bias 16384x4096", formulas.biased_gelu, data(*_WIDE), data(4096)),
    case("swiglu 16384x4096", formulas.swiglu, data(*_WIDE), data(*_WIDE)),
    *_rows(_WIDE), *_rows(_SHORT), *_rows(_LONG),
    case("column sum 16384x4096", lambda x: np.sum(x, axis=0), data(*_WIDE)),
    case("column sum 2097152x32", lambda x: np.sum(x, axis=0), data(*_SHORT)),
    case("transpose 16384x4096", lambda x: x.T.copy(), data(*_WIDE), idioms=_TRANSPOSE),
    case("transpose 2097152x32", lambda x: x.T.copy(), data(*_SHORT), idioms=_TRANSPOSE),
    case("column_variance 16384x4096", formulas.column_variance, data(*_WIDE)),
    case("haversine f64 16M", formulas.haversine, _ANGLES, _ANGLES, _ANGLES, _ANGLES),
    case("stencil f64 8192x4096", formulas.five_point, double(8192, 4096, between=(0, 1))),
    case("nearest 1000000x64x8", formulas.nearest_centre, data(10**6, 8), data(64, 8)),
    case("attention 64x1024x64", formulas.attention, _HEADS, _HEADS, _HEADS,
         idioms=ATTENTION, flops=4 * 64 * 1024**2 * 64),
    case("mlp 4096x576x1536", formulas.perceptron,
         data(4096, 576), data(576, 1536, scale=1 / 24), data(1536), data(1536, 576, scale=1 / 39),
         flops=4 * 4096 * 576 * 1536),
    case("bmm 262144x16x16", formulas.product, data(1 << 18, 16, 16), data(1 << 18, 16, 16)),
    case("matmul f32 4096", formulas.product, data(4096, 4096), data(4096, 4096), flops=2 * 4096**3),
    case("matmul bf16 4096", lambda a, b: (a @ b).astype(a.dtype), *[data(4096, 4096, dtype="bfloat16")] * 2,
         idioms=_BFLOAT16, flops=2 * 4096**3, tolerance=1e-2),
    case("sort 16384x4096", np.sort, data(*_WIDE), idioms=_SORT),
    case("sort 16M", np.sort, data(1 << 24), idioms=_SORT),
    case("axpy 64", formulas.axpy, data(64), data(64)),
]
# fmt: on

# The reference workloads that are not mainly matrix products.
FUSABLE = (
    *(f"{name} 16384x4096" for name in ("gelu_bias", "swiglu", "softmax", "add_rmsnorm", "column_variance", "cumsum")),
    *("haversine f64 16M", "stencil f64 8192x4096", "nearest 1000000x64x8"),
)


def timed(function, arguments, wait, seconds):
    """The results, and the times of the first call and of later ones."""

    def burst(calls):
        begun = time.perf_counter()
        for _ in range(calls):
            results = function(*arguments)
        wait(results)
        return (time.perf_counter() - begun) / calls, results

    first, results = burst(1)
    calls = math.ceil(seconds / BURSTS / burst(3)[0]) or 1
    return results, {"first": first, "seconds": statistics.median(burst(calls)[0] for _ in range(BURSTS))}


def measure(case, systems, seconds):
    import torch

    import sdfg

    arrays = case.arrays()
    tensors = [HOST["torch"].upload(array).cuda() for array in arrays]
    found = {
        name: timed(HOST[name].function(case), tensors, lambda _: torch.cuda.synchronize(), seconds)[1]
        for name in systems
        if name in PEERS
    }
    expected = as_tuple(HOST["torch"].function(case)(*(tensor.double() for tensor in tensors)))
    on_device = list(map(sdfg.to_device, arrays))
    results, found["sdfg"] = timed(HOST["sdfg"].function(case), on_device, lambda it: as_tuple(it)[0].wait(), seconds)
    for result, wanted in zip(as_tuple(results), expected, strict=True):
        error = (HOST["torch"].upload(np.asarray(result)).cuda() - wanted).double().norm() / wanted.double().norm()
        if not error <= (case.tolerance or 1e-5) * wanted.is_floating_point():
            sys.exit(f"sdfg is wrong on {case.name}: the relative error is {error:.3g}")
    found["bytes"] = sum(array.nbytes for array in (*arrays, *as_tuple(results)))
    return found


def copy_bandwidth(seconds):
    import torch

    source = torch.randn(_WIDE, device="cuda")
    copy = timed(torch.empty_like(source).copy_, [source], lambda _: torch.cuda.synchronize(), seconds)[1]
    return 2 * source.nbytes / copy["seconds"]


def main(options):
    import torch

    systems = options.systems.split(",") if options.systems else PEERS
    bandwidth, measured, rows = copy_bandwidth(options.seconds), {}, []
    for each in suites.chosen_cases(sys.modules[__name__], options):
        found = measured[each.name] = measure(each, systems, options.seconds)
        ours = found["sdfg"]["seconds"]
        rate = f"{each.flops / ours / 1e12:.1f} TFLOP/s" if each.flops else f"{found['bytes'] / ours / bandwidth:.0%}"
        times = [duration(found[name]["seconds"]) if name in found else "" for name in ("sdfg", *PEERS)]
        firsts = [duration(found[name]["first"]) if name in found else "" for name in ("sdfg", "torch.compile")]
        rows.append([each.name, *times, rate, *firsts])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; a copy moves {bandwidth / 1e12:.2f} TB/s\n")
    print(markdown(["case", "sdfg", *PEERS, "of the copy's rate", "first call", "torch.compile's"], rows))
    leads = [
        min(found[peer]["seconds"] for peer in PEERS) / found["sdfg"]["seconds"]
        for name, found in measured.items()
        if name in FUSABLE and all(peer in found for peer in PEERS)
    ]
    if leads:
        print(f"\nsdfg over the better peer on {len(leads)} fusable programs: {statistics.geometric_mean(leads):.2f}")
    if options.save:
        options.save.write_text(json.dumps({"copy": bandwidth, "cases": measured}, indent=1))
