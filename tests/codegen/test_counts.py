"""The bytes and operations that a profile reports, and its trace."""

import json

import numpy as np
import pytest
from sample_graphs import SAMPLES

import sdfg


def triangle(a, y):
    for i in range(len(a)):
        for j in range(i):
            y[i] += a[i, j]


def pyramid(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            for j in range(k + 1, len(a)):
                a[i, j] -= a[i, k] * a[k, j]


def halving(x):
    while x[0] > 1:
        x /= 2


def ones(*shape):
    return np.ones(shape, np.float32)


COUNTS = {
    "axpy": (lambda x, y: 2 * x + y, [ones(1000), ones(1000)], 3 * 4000, 2000),
    "row sums": (lambda x: x.sum(axis=1), [ones(30, 50)], 4 * (1500 + 30), 1500),
    "product": (lambda a, b: a @ b, [ones(20, 30), ones(30, 40)], 4 * (600 + 1200 + 800), 2 * 20 * 30 * 40),
    "stencil": (lambda x: x[2:] + x[1:-1] + x[:-2], [ones(100)], 4 * (100 + 98), 2 * 98),
    "slice": (lambda x: np.exp(x[:20]), [ones(100)], 4 * 40, 20),
    "integers": (lambda x: x + 1, [np.ones(100, np.int16)], 400, 0),
}


@pytest.mark.parametrize(("target", "dynamic"), [("cpu", False), ("cpu", True), ("opencl", True)])
@pytest.mark.parametrize("name", COUNTS)
def test_counts(name, target, dynamic):
    function, arguments, moved, flops = COUNTS[name]
    (kernel,) = sdfg.jit(function, target=target, dynamic=dynamic).profile(*arguments)
    assert (kernel.bytes, kernel.flops) == (moved, flops)
    assert kernel.gigabytes_per_second == pytest.approx(moved / kernel.seconds / 1e9)


def test_counts_follow_the_call_and_survive_the_cache():
    graph = sdfg.jit(lambda x: x * x, dynamic=True).graph(ones(100))
    assert [sdfg.compile(graph).profile(ones(size))[0].flops for size in (100, 101, 102)] == [100, 101, 102]


def test_loops_whose_bounds_vary():
    def total(function, *arguments):
        return sum(kernel.flops for kernel in sdfg.jit(function, dynamic=True).profile(*arguments))

    assert total(triangle, ones(40, 40), ones(40)) == pytest.approx(40 * 39 // 2, abs=40)  # and a sum for each row
    assert total(pyramid, ones(60, 60)) == pytest.approx(2 * sum(n * n for n in range(60)), rel=0.02)


def test_a_work_item_kernel():
    @sdfg.kernel(local_threads=(16,), zeroed=False)
    def mirrored(t, x, out):
        shared = t.local_array(x.dtype, (16,))
        shared[t.local_column] = 3 * x[t.column]
        t.barrier()
        out[t.column] = shared[15 - t.local_column]

    assert [(kernel.bytes, kernel.flops) for kernel in mirrored.profile(ones(64))] == [(512, 64)]


def test_a_count_that_depends_on_data_is_unknown():
    profile = sdfg.jit(halving).profile(ones(50) * 100)
    assert profile[0].flops is None and profile[0].gigaflops_per_second is None and "?" in str(profile)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_trace_has_the_kernels_end_to_end(name, tmp_path):
    profile = sdfg.compile(SAMPLES[name].graph()).profile(**SAMPLES[name].arguments())
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["bytes"] for event in events] == [kernel.bytes for kernel in profile]
    assert [event["ts"] + event["dur"] for event in events] == pytest.approx(
        np.cumsum([k.seconds * 1e6 for k in profile])
    )
