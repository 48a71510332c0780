"""What a user of work-item kernels may try, beyond the examples."""

import math

import ml_dtypes
import numpy as np
import pytest
from kernel_targets import numbers, run
from numpy.testing import assert_allclose, assert_array_equal

import sdfg
from benchmarks import work_items
from benchmarks.suites.kernels import CASES


@pytest.mark.parametrize("case", CASES[6:], ids=lambda case: case.name)
def test_the_classic_kernels(case):
    arguments = case.arguments(np.random.default_rng(0).random((128, 128), np.float32))
    assert_allclose(case.kernel(*arguments), case.expected(*arguments), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("width", [5, 64, 300, 1000])
def test_a_loop_that_some_work_items_take_further(width):
    x = numbers(3, width)
    assert_array_equal(sdfg.jit(work_items.row_sums, dynamic=True)(x), x.sum(1))


def test_the_ids_of_elements_in_groups(target):
    @sdfg.kernel(outputs=(sdfg.Array("int64", (4, 2, 3)),) * 3, tensor_dims=2, per_element=True, local_threads=(2, 3))
    def ids(t, element, local, group):
        t.write(element, t.element)
        t.write(local, t.local_element + 10 * t.local_column)
        t.write(group, t.group_element + 10 * t.group_column)

    column, element = np.indices((4, 6)).reshape(2, 4, 2, 3)
    expected = element, element % 3 + 10 * (column % 2), element // 3 + 10 * (column // 2)
    assert_array_equal(run(ids, target), expected)


def test_the_old_values_of_bitwise_atomics_and_subtraction(target):
    @sdfg.kernel(outputs=lambda x: sdfg.Array(x.dtype, (len(x), 4)), global_threads=lambda x: len(x), local_threads=4)
    def steps(t, x, out):
        cells, own = t.local_array(x, (2, 2)), (t.local_column // 2, t.local_column % 2)
        cells[own] = x[t.column]
        out[t.column, 0] = t.atomic_sub(cells, own, 77)
        out[t.column, 1] = t.atomic_and(cells, own, 0xF3)
        out[t.column, 2] = t.atomic_xor(cells, own, 0x55)
        out[t.column, 3] = cells[own]

    x = numbers(8, dtype="uint32")
    assert_array_equal(run(steps, target, x).T, [x, x - 77, x - 77 & 0xF3, x - 77 & 0xF3 ^ 0x55])


def test_arrays_of_three_axes_and_references_into_them(target):
    @sdfg.kernel(local_threads=(2, 2, 4))
    def turned(t, x, out):
        block, own = t.local_array(x, (2, 2, 4), volatile=True), t.private_array(x, (2, 3, 2))
        t.ref(block, (t.local_layer, t.local_row, t.local_column)).value = t.read(x)
        t.barrier()
        cell = t.ref(own, (t.local_row, t.column % 3, t.layer % 2))
        cell += block[t.local_row, t.local_layer, 3 - t.local_column]
        t.write(out, own.sum())

    x = numbers(2, 2, 8, dtype="int16")
    assert_array_equal(run(turned, target, x), x.reshape(2, 2, 2, 4).transpose(1, 0, 2, 3)[..., ::-1].reshape(x.shape))


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, ml_dtypes.bfloat16])
def test_narrow_types_in_local_memory(target, dtype):
    @sdfg.kernel(local_threads=5)
    def mirror(t, x, out):
        tile = t.local_array(x, 5)
        tile[t.local_column] = t.read(x)
        t.barrier()
        t.write(out, tile[-1 - t.local_column])

    x = (numbers(15) % 3).astype(dtype)
    assert_array_equal(run(mirror, target, x), x.reshape(3, 5)[:, ::-1].ravel())


def test_complex_numbers_inside_a_kernel(target):
    @sdfg.kernel
    def escape(t, x, y, out):
        z = c = complex(t.read(x), t.read(y))
        for _ in range(3):
            z = z * z + c
        t.write(out, abs(z) if abs(z) < 2 else math.inf)

    def expected(c):
        size = abs(((c * c + c) ** 2 + c) ** 2 + c)
        return np.where(size < 2, size, np.inf)

    x, y = np.random.default_rng(0).standard_normal((2, 40))
    assert_allclose(run(escape, target, x, y), expected(x + 1j * y))


def test_no_threads_at_all(target):
    @sdfg.kernel(local_threads=(4, 4))
    def nothing(t, x, out):
        t.barrier()
        t.write(out, 1)

    assert run(nothing, target, numbers(0, 7)).shape == (0, 7)


def test_a_search_that_runs_off_its_array_ends(target):
    @sdfg.kernel(local_threads=4)
    def next_nonzero(t, x, out):
        at = t.column
        while x[at] == 0:
            at += 1
        t.barrier()
        t.write(out, at)

    with pytest.raises(IndexError, match=r"test_kernel_corners\.py"):
        run(next_nonzero, target, np.array([0, 1, 0, 0]))


def test_an_assertion_before_a_barrier(target):
    @sdfg.kernel(local_threads=4)
    def roots(t, x, out):
        assert t.read(x) < 9, "too large"
        t.barrier()
        t.write(out, math.sqrt(t.read(x)))

    with pytest.raises(AssertionError, match="too large"):
        run(roots, target, np.array([0.0, 1, 10, 0]))


def test_a_kernel_after_a_failure_leaves_its_argument_alone(target):
    @sdfg.kernel(local_threads=4, zeroed=False)
    def lookup(t, x, at, out):
        t.barrier()
        t.write(out, x[t.read(at)] + 1)

    def twice(x, first, second, out):
        lookup(x[first], second, out=out)

    out = np.zeros(4)
    place = sdfg.to_device if target == "opencl" else np.asarray
    with pytest.raises(IndexError):
        np.asarray(sdfg.jit(twice)(np.ones(4), np.arange(4) + 1, np.arange(4), held := place(out)) or held)
    assert not np.asarray(held).any()


def test_more_arrays_than_the_device_takes_are_refused():
    from sdfg.codegen.opencl.runtime.device import current_device

    count = current_device().gpu.parameters + 1

    @sdfg.kernel(outputs=(sdfg.Array("int8", (2,)),) * count, local_threads=2, zeroed=False, target="opencl")
    def fill(t, *outputs):
        for out in outputs:
            t.write(out, 1)

    with pytest.raises(sdfg.UnsupportedError, match=f"needs {count} arrays"):
        fill()
