"""Drivers that give a kernel less than the device has, and kernels that take all of it."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sdfg
from sdfg.codegen.opencl.runtime.device import cl, current_device


@pytest.fixture
def frugal_driver(monkeypatch):
    """It allows each kernel 48 threads."""
    device, ask = current_device(), cl.Kernel.get_work_group_info
    if device.gpu.ptx:
        pytest.skip("NVIDIA's driver is not asked")

    def answer(kernel, question, handle):
        return 48 if question == cl.kernel_work_group_info.WORK_GROUP_SIZE else ask(kernel, question, handle)

    monkeypatch.setattr(cl.Kernel, "get_work_group_info", answer)


def test_a_program_is_scheduled_again_for_smaller_groups(frugal_driver):
    def mixed(x):
        return x @ x, x.sum(0), np.sort(x.ravel())

    x, compiled = np.random.default_rng(0).integers(0, 9, (70, 70), np.int32), sdfg.jit(mixed, target="opencl")
    np.testing.assert_equal(compiled(x), mixed(x))
    assert "reqd_work_group_size(32," in compiled.source(x)


def test_groups_that_their_author_chose_are_refused(frugal_driver):
    @sdfg.kernel(local_threads=64, target="opencl")
    def double(t, x, out):
        out[t.column] = 2 * x[t.column]

    with pytest.raises(sdfg.UnsupportedError, match="Make local_threads smaller"):
        double(np.ones(64, np.int32))


def test_a_launch_that_the_driver_refuses(monkeypatch):
    def refuse(*_):
        code = cl.status_code.OUT_OF_RESOURCES
        raise cl.RuntimeError(SimpleNamespace(code=lambda: code, routine=lambda: "launch", what=lambda: "no room"))

    x, compiled = np.arange(5), sdfg.jit(lambda x: x + 1, target="opencl")
    with monkeypatch.context() as patches:
        patches.setattr(cl, "enqueue_nd_range_kernel", refuse)
        with pytest.raises(sdfg.UnsupportedError, match="cannot run a kernel in groups of"):
            compiled(x)
    assert_array_equal(compiled(x), x + 1)


def test_a_kernel_that_fills_local_memory_still_stops_after_a_failure(monkeypatch):
    device = current_device()
    monkeypatch.setattr(device, "gpu", dataclasses.replace(device.gpu, local_bytes=1024))

    @sdfg.kernel(local_threads=64)
    def permute(t, x, order, out):
        tile = t.local_array(np.int32, 256)
        tile[t.local_column + 1] = x[t.column]
        t.barrier()
        out[t.column] = tile[order[t.column]]

    @sdfg.jit(target="opencl")
    def twice(x, first, second, out):
        permute(permute(x, first), second, out=out)

    x, out, order = np.arange(1, 65, dtype=np.int32), np.zeros(64, np.int32), np.arange(64)
    twice(x, order, order, out)
    assert_array_equal(out, [0, 0, *x[:-2]])
    assert "stopped" in (source := twice.source(x, order, order, out))
    assert "local int stopped" not in source
    with pytest.raises(IndexError):
        twice(x, order + 999, order[::-1].copy(), out)
    assert_array_equal(out, [0, 0, *x[:-2]])
