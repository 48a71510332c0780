"""Programs that nearly fit a schedule, and operations that drivers get wrong."""

import numpy as np
import pytest
from emulated_ptx import emulate
from sample_graphs import tasklet

import sdfg
from sdfg.codegen.opencl.runtime.device import current_device

rng = np.random.default_rng(7)


def test_a_conditional_loop_that_ends_in_no_counter():
    def update(x, y):
        for i in range(1, len(x)):
            if x[i] > 0:
                x[i] = x[i - 1] // 3
                y[i] += x[i]

    given = rng.integers(-99, 99, (2, 40), np.int32)
    x, y = given[0].copy(), given[1].copy()
    sdfg.jit(update, target="opencl")(x, y)
    update(*given)
    np.testing.assert_array_equal([x, y], given)


def test_a_transposed_read_at_a_place_that_the_body_finds():
    builder = sdfg.Builder("f")
    builder.input("x", "int32", (3, 300, 300))
    planes = builder.input("planes", "int64", (300, 300))
    builder.add_container("y", sdfg.Array("int32", (300, 300)), role="result")
    with builder.map(i=300, j=300) as (i, j), builder.let(n=planes[i, j]) as n:
        tasklet(builder, lambda v: v, ("x", n % 3, j, i), out=("y", i, j))
    x, planes = rng.integers(0, 99, (3, 300, 300), np.int32), rng.integers(0, 3, (300, 300))
    np.testing.assert_array_equal(sdfg.compile(builder.finish(), target="opencl")(x, planes), np.choose(planes, x.mT))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_the_largest_magnitudes_of_integers(dtype, monkeypatch):
    def largest(x, y):
        return abs(x), np.maximum(y, abs(x)), abs(x - y).max(0), abs(x) < 0

    x, y = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (2, 97, 9), dtype)
    x[0] = np.iinfo(dtype).min
    emulate(monkeypatch)
    compiled = sdfg.jit(largest, target="opencl")
    np.testing.assert_equal(compiled(x, y), largest(x, y))
    if current_device().gpu.loses_negations:
        assert ("max_unfused" in compiled.source(x, y)) == (x.itemsize <= 4)
