"""Runs on OpenCL what asks for no target, with tuning constants so small that little arrays take every schedule."""

import contextlib
import dataclasses
import functools
from unittest import mock

import numpy as np

from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.targets import TARGETS
from sdfg.errors import UnsupportedError
from sdfg.library import calls

SMALL_TUNING = {
    "GROUP": 64,
    "THREADS_PER_UNIT": 128,
    "HELD": 8,
    "PRIVATE_ELEMENTS": 8,
    "SHORT": 4,
    "DETAILED": 256,
    "ONE_GROUP": 512,
    "SERIAL": 8,
    "CHUNK": 8,
    "LONG_ROW": 64,
    "COLUMNS": 16,
    "COLUMN_STEPS": 2,
    "SUM_BLOCK": 16,
    "TRANSPOSED_TILE": 16,
    "SPLIT_DEPTH": 16,
    "SMALLEST_PRODUCT": 16,
    "BETWEEN_KERNELS": 2048,
    "TALLY_PIECES": (64, 16),
    "SORTED_BY_GROUP": 32,
    "RADIX_LEVELS": -1,
    "SHORTEST_JOINED": 4,
}


def why_no_device():
    from sdfg.codegen.opencl.runtime.device import current_device

    try:
        current_device()
    except UnsupportedError as reason:
        return str(reason).splitlines()[0]
    return None


@contextlib.contextmanager
def poisoned_buffers():
    """New buffers, and the memory after them, hold NaN."""
    from sdfg.codegen.opencl.runtime.device import current_device

    device = current_device()
    with mock.patch.object(device, "allocate", lambda size: _soiled(device, size + 4096, 0xFF)):
        yield


@contextlib.contextmanager
def on_opencl(small=False, soiled=False):
    """If `soiled`, new buffers hold garbage, so that memory which was never written does not pass for zeros."""
    from sdfg.codegen.opencl.runtime.device import current_device

    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.dict(TARGETS, cpu=TARGETS["opencl"]))
        calls.jitted.cache_clear()  # operators keep their programs
        patches.callback(calls.jitted.cache_clear)
        device = current_device()
        if soiled:
            patches.enter_context(mock.patch.object(device, "allocate", functools.partial(_soiled, device)))
        if small:
            patches.enter_context(mock.patch.multiple(tuning, **SMALL_TUNING))
            patches.enter_context(mock.patch.object(device, "gpu", dataclasses.replace(device.gpu, units=4)))
        yield


def _soiled(device, size, byte=0x55):
    import pyopencl

    buffer = type(device).allocate(device, size)
    pyopencl.enqueue_fill_buffer(device.queue, buffer, np.uint8(byte), 0, size or 1)
    return buffer
