"""The kernels for NVIDIA's tensor cores. On other devices their instructions are emulated."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest
from emulated_ptx import emulate

import sdfg
from sdfg import ops
from sdfg.codegen.opencl.runtime.device import current_device
from sdfg.codegen.opencl.schedule import tuning


@pytest.fixture(autouse=True, params=[80, 90])
def nvidia(request, monkeypatch):
    """Either generation runs on a Hopper."""
    emulate(monkeypatch, request.param)
    device = current_device()
    monkeypatch.setattr(device, "gpu", dataclasses.replace(device.gpu, ptx=min(device.gpu.ptx, request.param)))


def floats(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def check(function, arguments, tolerance, words="tensor cores"):
    compiled = sdfg.jit(function, target="opencl")
    exact = function(*(x.astype(np.float64) if x.dtype != bool else x for x in arguments))
    np.testing.assert_allclose(compiled(*arguments).astype(np.float64), exact, rtol=tolerance, atol=tolerance)
    assert words in compiled.explain(*arguments)


@pytest.mark.parametrize(
    ("dtype", "order", "depth", "tolerance"),
    [(ml_dtypes.bfloat16, "C", 72, 1e-2), (np.float16, "F", 37, 1e-3), (np.float64, "C", 37, 1e-13)],
)
def test_products(dtype, order, depth, tolerance):
    factors = [np.asarray(x, order=order) for x in floats(dtype, (40, depth), (depth, 56))]
    is_plain = dtype == np.float64 and not current_device().gpu.double_tensor_cores
    check(lambda a, b: (a @ b).astype(a.dtype), factors, tolerance, "tiles" if is_plain else "tensor cores")


def test_unaligned_factors_of_a_large_product_are_copied_first(monkeypatch):
    monkeypatch.setattr(tuning, "WORTH_A_COPY", 64)
    check(lambda a, b: (a @ b).astype(a.dtype), floats(np.float16, (131, 67), (67, 141)), 1e-3, "then matrix product")


def test_a_padded_convolution():
    check(lambda x, w: ops.conv2d(x, w, padding=1), floats(np.float16, (1, 8, 10, 10), (16, 8, 3, 3)), 1e-3)


def test_causal_attention_with_shared_keys(monkeypatch):
    monkeypatch.setattr(tuning, "WORTH_SKIPPING", 16)
    arguments = floats(np.float16, (1, 4, 70, 24), (1, 2, 70, 24), (1, 2, 70, 24))
    arguments[2][0, 1, -1, 3] = np.nan  # it reaches the rows that cannot see it too
    check(lambda q, k, v: ops.attention(q, k, v, causal=True), arguments, 6e-4, "one pass")


def test_attention_whose_mask_hides_whole_tiles_and_rows():
    mask = np.random.default_rng(1).random((70, 100)) < 0.5
    mask[3], mask[5, :70] = False, False
    arguments = *floats(ml_dtypes.bfloat16, (1, 3, 70, 16), (1, 3, 100, 16), (1, 3, 100, 16)), mask
    check(lambda q, k, v, mask: ops.attention(q, k, v, mask=mask), arguments, 5e-3, "one pass")


def test_attention_whose_heads_are_as_long_as_a_tile_of_keys():
    """NVIDIA's assembler then overwrote queries that were held in registers."""
    check(ops.attention, floats(np.float16, (1, 1, 256, 64), (1, 1, 256, 64), (1, 1, 256, 64)), 6e-4, "attention")
