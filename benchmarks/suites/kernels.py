"""The work-item examples on the CPU target, on the OpenCL target, and written by hand in OpenCL C for the same device.

With PoCL all three run on the same cores. On a GPU the arrays are larger, and the CPU target is left out. The data
is on the device already, and results are checked against NumPy.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import sdfg
from benchmarks import suites
from benchmarks.cases import data
from benchmarks.report import duration, markdown
from benchmarks.suites.gpu import timed
from examples import kernels

SIDES = {True: 2048, False: 8192}  # of the square arrays, by whether the device is a CPU

# Line for line what the kernels say in Python.
SOURCE = """
kernel void copy(global const float4 *restrict x, global float4 *restrict out, int height, int width) {
    out[get_global_id(0)] = x[get_global_id(0)];
}

kernel void transpose(global const float *restrict x, global float *restrict out, int height, int width) {
    local float tile[32][33];
    int top = get_group_id(1) * 32, left = get_group_id(0) * 32, column = get_local_id(0);
    for (int row = get_local_id(1); row < 32; row += 8)
        if (top + row < height && left + column < width) tile[row][column] = x[(top + row) * width + left + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int row = get_local_id(1); row < 32; row += 8)
        if (left + row < width && top + column < height) out[(left + row) * height + top + column] = tile[column][row];
}

kernel void small_transpose(global const float *restrict x, global float *restrict out, int height, int width) {
    local float tile[16][17];
    int down = get_local_id(1), across = get_local_id(0), row = get_global_id(1), column = get_global_id(0);
    if (row < height && column < width) tile[down][across] = x[row * width + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    row = get_group_id(0) * 16 + down, column = get_group_id(1) * 16 + across;
    if (row < width && column < height) out[row * height + column] = tile[across][down];
}

kernel void histogram(global const uchar *restrict data, global int *restrict counts, int height, int width) {
    local int bins[256];
    int own = get_local_id(0), first = get_group_id(0) * 256 * 64 + own;
    bins[own] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 0; step < 64; step++)
        if (first + step * 256 < height * width) atomic_add(&bins[data[first + step * 256]], 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&counts[own], bins[own]);
}

kernel void group_sums(global const float *restrict x, global float *restrict sums, int height, int width) {
    local float partial[256];
    int own = get_local_id(0);
    partial[own] = get_global_id(0) < height * width ? x[get_global_id(0)] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 128; step > 0; step /= 2) {
        if (own < step) partial[own] += partial[own + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (own == 0) sums[get_group_id(0)] = partial[0];
}

kernel void image_filter(global const float *restrict image, global const float *restrict weights,
                         global float *restrict out, int height, int width) {
    local float tile[20][20];
    int top = get_group_id(1) * 16 - 2, left = get_group_id(0) * 16 - 2;
    for (int row = get_local_id(1); row < 20; row += 16)
        for (int column = get_local_id(0); column < 20; column += 16)
            tile[row][column] = image[clamp(top + row, 0, height - 1) * width + clamp(left + column, 0, width - 1)];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_global_id(1) < height && get_global_id(0) < width) {
        float total = 0;
        for (int row = 0; row < 5; row++)
            for (int column = 0; column < 5; column++)
                total += weights[row * 5 + column] * tile[get_local_id(1) + row][get_local_id(0) + column];
        out[get_global_id(1) * width + get_global_id(0)] = total;
    }
}
"""


@sdfg.kernel(
    outputs=lambda x: sdfg.Array(x.dtype, x.shape[::-1]),
    global_threads=lambda x: x.shape,
    local_threads=(16, 16),
    zeroed=False,
)
def small_transpose(t, x, out):
    """A thread to each element of a tile."""
    tile = t.local_array(x.dtype, (16, 17))
    if t.row < x.shape[0] and t.column < x.shape[1]:
        tile[t.local_row, t.local_column] = x[t.row, t.column]
    t.barrier()
    row, column = t.group_column * 16 + t.local_row, t.group_row * 16 + t.local_column
    if row < out.shape[0] and column < out.shape[1]:
        out[row, column] = tile[t.local_column, t.local_row]


@sdfg.kernel(zeroed=False)
def copy(t, x, out):
    t.write(out, t.read(x))


class Case(NamedTuple):
    kernel: Callable
    arguments: Callable  # from a square image
    expected: Callable
    threads: Callable  # from the image's side, in OpenCL's order
    group: tuple[int, ...]

    @property
    def name(self):
        return self.kernel.__name__


def _bytes(image):
    return [(image.ravel() * 256).astype(np.uint8)]


def _with_weights(image):
    return [image, image[:5, :5].copy()]


# fmt: off
CASES = [
    Case(copy, lambda x: [x], np.asarray, lambda n: (n * n // 4,), (256,)),
    Case(kernels.transpose, lambda x: [x], np.transpose, lambda n: (n, n // 4), (32, 8)),
    Case(small_transpose, lambda x: [x], np.transpose, lambda n: (n, n), (16, 16)),
    Case(kernels.histogram, _bytes, lambda x: np.bincount(x, minlength=256).astype(np.int32),
         lambda n: (n * n // 64,), (256,)),
    Case(kernels.group_sums, lambda x: [x.ravel()], lambda x: x.reshape(-1, 256).sum(1), lambda n: (n * n,), (256,)),
    Case(kernels.image_filter, _with_weights, kernels.filtered, lambda n: (n, n), (16, 16)),
]
# fmt: on


def by_hand(case, device, arrays, like, side):
    """A function that launches the OpenCL C, and one that fetches its result. The result's buffer is used again."""
    import pyopencl as cl

    kernel, flags = device.build(SOURCE)[case.name], cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(device.context, flags, hostbuf=array) for array in (*arrays, np.zeros(like.shape, like.dtype))]
    kernel.set_args(*buffers, np.int32(side), np.int32(side))

    def launch():
        if case.kernel is kernels.histogram:
            cl.enqueue_fill_buffer(device.queue, buffers[-1], np.int32(0), 0, like.nbytes)
        return cl.enqueue_nd_range_kernel(device.queue, kernel, case.threads(side), case.group)

    def fetch(_):
        result = np.empty(like.shape, like.dtype)
        cl.enqueue_copy(device.queue, result, buffers[-1])
        return result

    return launch, fetch


def measure(case, device, image, seconds):
    arrays = case.arguments(image)
    expected = case.expected(*arrays)
    launch, fetch = by_hand(case, device, arrays, expected, len(image))
    systems = {
        "sdfg, CPU": (case.kernel, arrays, lambda _: None, np.asarray),
        "sdfg, OpenCL": (case.kernel, list(map(sdfg.to_device, arrays)), lambda result: result.wait(), np.asarray),
        "OpenCL C": (launch, (), lambda event: event.wait(), fetch),
    }
    times = {}
    for name, (function, arguments, wait, download) in list(systems.items())[not device.gpu.is_cpu :]:
        result, found = timed(function, arguments, wait, seconds)
        if not np.allclose(download(result), expected, rtol=1e-5, atol=0):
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
