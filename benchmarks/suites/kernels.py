"""Work-item kernels on the CPU target, on the OpenCL target, and written by hand in OpenCL C for the same device.

With PoCL all three run on the same cores. On a GPU the arrays are larger, and the CPU target is left out. The data
is on the device already, and results are checked against NumPy.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sdfg
from benchmarks import suites, work_items
from benchmarks.cases import data
from benchmarks.report import duration, markdown
from benchmarks.suites.gpu import timed
from examples import kernels

SIDES = {True: 2048, False: 8192}  # of the square arrays, by whether the device is a CPU
SOURCE = Path(work_items.__file__).with_suffix(".cl")


class Case(NamedTuple):
    kernel: Callable
    arguments: Callable  # from a square image
    expected: Callable
    launch: Callable  # from the first argument: the threads and the group in OpenCL's order, and any sizes to pass

    @property
    def name(self):
        return self.kernel.__name__


def _image(image):
    return [image]


def _flat(image):
    return [image.ravel()]


def _integers(dtype, below, share=1):
    return lambda image: [(image.ravel()[: image.size // share] * below).astype(dtype)]


def _factors(image):
    n = len(image) // 4 - 12
    return [image[:n, :n].copy(), image[-n:, -n:].copy()]


def _scanned(x):
    return x.reshape(-1, 256).cumsum(1, x.dtype).ravel()


def _pulls(bodies):
    def pull(body):
        apart = bodies[:, :3].astype(np.float64) - body[:3]
        return bodies[:, 3] / ((apart**2).sum(1) + 0.01) ** 1.5 @ apart

    return np.array(list(map(pull, bodies)), bodies.dtype)


def _collatz(starts):
    values, places = np.unique(starts, return_inverse=True)
    steps = np.zeros_like(values)
    while (going := values > 1).any():
        values, steps = np.where(going, np.where(values % 2, 3 * values + 1, values // 2), 1), steps + going
    return steps[places]


# fmt: off
CASES = [
    Case(work_items.copy, _image, np.asarray, lambda x: ((x.size // 4,), (256,))),
    Case(kernels.transpose, _image, np.transpose, lambda x: ((len(x), len(x) // 4), (32, 8), *x.shape)),
    Case(work_items.small_transpose, _image, np.transpose, lambda x: (x.shape, (16, 16), *x.shape)),
    Case(kernels.histogram, _integers(np.uint8, 256), lambda x: np.bincount(x, minlength=256).astype(np.int32),
         lambda x: ((x.size // 64,), (256,), x.size)),
    Case(kernels.group_sums, _flat, lambda x: x.reshape(-1, 256).sum(1), lambda x: (x.shape, (256,), x.size)),
    Case(kernels.image_filter, lambda x: [x, x[:5, :5].copy()], kernels.filtered,
         lambda x: (x.shape, (16, 16), *x.shape)),
    Case(work_items.tiled_product, _factors, np.matmul, lambda a: ((-(-len(a) // 16) * 16,) * 2, (16, 16), len(a))),
    Case(work_items.doubling_scan, _integers(np.int32, 99, share=4), _scanned, lambda x: (x.shape, (256,))),
    Case(work_items.tree_scan, _integers(np.int32, 99, share=4), _scanned, lambda x: ((x.size // 2,), (128,))),
    Case(work_items.bitonic_sort, lambda x: [x[: len(x) // 16].ravel()], lambda x: np.sort(x.reshape(-1, 256)).ravel(),
         lambda x: (x.shape, (256,))),
    Case(work_items.n_body, lambda x: [x[:4].reshape(-1, 4)], _pulls, lambda x: ((len(x),), (64,), len(x))),
    Case(work_items.squared_tensors, lambda x: [x[: len(x) // 32 * 9].reshape(-1, 3, 3)], lambda x: x @ x,
         lambda x: ((9, len(x)), None)),
    Case(work_items.collatz, _integers(np.int64, 50_000, share=64), _collatz, lambda x: (x.shape, None)),
    Case(work_items.median_of_nine, lambda x: [x.ravel()[: x.size // 16 + 8]],
         lambda x: np.sort(np.lib.stride_tricks.sliding_window_view(x, 9))[:, 4], lambda x: ((len(x) - 8,), None)),
    Case(work_items.row_sums, lambda x: [x[:, :-7].copy()], lambda x: x.sum(1),
         lambda x: ((len(x) * 64,), (64,), x.shape[1])),
    Case(work_items.count_above, _flat, lambda x: np.int32((x > 0.9).sum()), lambda x: (x.shape, None)),
]
# fmt: on
TALLIES = ("histogram", "count_above")  # their outputs must start as zeros


def by_hand(case, device, arrays, like):
    """A function that launches the OpenCL C, and one that fetches its result. The result's buffer is used again."""
    import pyopencl as cl

    kernel, flags = device.build(SOURCE.read_text())[case.name], cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(device.context, flags, hostbuf=array) for array in (*arrays, np.zeros(like.shape, like.dtype))]
    threads, group, *sizes = case.launch(arrays[0])
    kernel.set_args(*buffers, *map(np.int32, sizes))

    def launch():
        if case.name in TALLIES:
            cl.enqueue_fill_buffer(device.queue, buffers[-1], np.int32(0), 0, like.nbytes)
        return cl.enqueue_nd_range_kernel(device.queue, kernel, threads, group)

    def fetch(_):
        result = np.empty(like.shape, like.dtype)
        cl.enqueue_copy(device.queue, result, buffers[-1])
        return result

    return launch, fetch


def measure(case, device, image, seconds):
    arrays = case.arguments(image)
    expected = np.asarray(case.expected(*arrays), order="C")  # a transposed view is slow to compare
    launch, fetch = by_hand(case, device, arrays, expected)
    systems = {
        "sdfg, CPU": (case.kernel, arrays, lambda _: None, np.asarray),
        "sdfg, OpenCL": (case.kernel, list(map(sdfg.to_device, arrays)), lambda result: result.wait(), np.asarray),
        "OpenCL C": (launch, (), lambda event: event.wait(), fetch),
    }
    times = {}
    for name, (function, arguments, wait, download) in list(systems.items())[not device.gpu.is_cpu :]:
        result, found = timed(function, arguments, wait, seconds)
        if not np.allclose(download(result), expected, rtol=0, atol=1e-5 * np.abs(expected).max()):
            sys.exit(f"{name} is wrong on {case.name}")
        times[name] = found["seconds"]
    return times


def main(options):
    from sdfg.codegen.opencl.runtime.device import current_device

    device = current_device()
    side = SIDES[device.gpu.is_cpu]
    image = data(side, side, between=(0, 0.999)).make(0)
    cases = suites.chosen_cases(sys.modules[__name__], options)
    measured = {case.name: measure(case, device, image, options.seconds) for case in cases}
    header = ["kernel", *next(iter(measured.values())), "OpenCL C / sdfg"]
    rows = [
        [name, *map(duration, times.values()), f"{times['OpenCL C'] / next(iter(times.values())):.2f}"]
        for name, times in measured.items()
    ]
    print(f"{device.gpu.name}, {side} x {side} elements\n\n{markdown(header, rows)}")
    for name in (name for name in measured if "transpose" in name and "copy" in measured):
        share = min(measured["copy"].values()) / next(iter(measured[name].values()))
        print(f"{name} reaches {share:.0%} of the bandwidth of the best copy")
