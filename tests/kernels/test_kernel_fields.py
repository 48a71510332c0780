"""Kernels whose threads work alone: ids, fields of tensors, private memory, arguments and outputs."""

import math

import numpy as np
import pytest
from kernel_targets import numbers, run
from numpy.testing import assert_allclose, assert_array_equal

import sdfg


@sdfg.kernel
def doubled(t, x, out):
    t.write(out, 2 * t.read(x))


@pytest.mark.parametrize("shape", [(), (0,), (67,), (5, 19), (3, 4, 9)])
def test_a_thread_runs_for_each_point(target, shape):
    x = numbers(*shape)
    assert_array_equal(run(doubled, target, np.asarray(x)), 2 * x, strict=True)


def test_ids(target):
    @sdfg.kernel(outputs=sdfg.Array("int64", (4, 6, 10, 9)), global_threads=(3, 5, 9), local_threads=(2, 3, 5))
    def ids(t, out):
        own = [t.layer, t.row, t.column, t.local_layer, t.local_row, t.local_column]
        for position, value in enumerate([*own, t.group_layer, t.group_row, t.group_column]):
            out[t.layer, t.row, t.column, position] = value

    at, size = np.moveaxis(np.indices((4, 6, 10)), 0, -1), (2, 3, 5)
    assert_array_equal(run(ids, target), np.concatenate([at, at % size, at // size], axis=-1))


def test_ten_outputs_and_scalar_arguments(target):
    @sdfg.kernel(outputs=lambda x, scale, shift: (sdfg.Array(x.dtype, x.shape),) * 10)
    def ten(t, x, scale, shift, *outs):
        for number, out in enumerate(outs):
            t.write(out, t.read(x) * scale + shift * number)

    x = numbers(7, 9)
    assert_array_equal(run(ten, target, x, 0.5, 3), [x * 0.5 + 3 * number for number in range(10)])


def test_whole_tensors_and_a_field_of_one_point(target):
    @sdfg.kernel(outputs=lambda matrices, vector: sdfg.Array("float32", matrices.shape[:-1]), tensor_dims=1)
    def apply(t, matrices, vector, out):
        t.write(out, matrices[t.row, t.column] @ t.read(vector))

    matrices, vector = numbers(5, 11, 2, 3), numbers(3)
    assert_array_equal(run(apply, target, matrices, vector), matrices @ vector)


@pytest.mark.parametrize("tensor", [(3,), (2, 3)])
def test_walking_a_tensor(target, tensor):
    @sdfg.kernel(tensor_dims=len(tensor))
    def running(t, x, out):
        total = np.float32(0)
        for e in t.elements(x):
            total += t.read(x, element=e) + t.read(x, at=(0, t.column))[e]
            t.write(out, total, element=e)

    x = numbers(4, 9, *tensor)
    assert_array_equal(run(running, target, x), (x + x[0]).reshape(4, 9, -1).cumsum(-1).reshape(x.shape))


@pytest.mark.parametrize("local_threads", [None, (2, 3), (2, 3, 2)])
def test_a_thread_for_each_element(target, local_threads):
    @sdfg.kernel(
        outputs=lambda x: (sdfg.Array(x.dtype, x.shape),) * 2,
        tensor_dims=2,
        per_element=True,
        local_threads=local_threads,
    )
    def each(t, x, centred, ids):
        t.write(centred, t.read(x) - t.read(x).max())
        t.write(ids, t.element)

    x = numbers(4, 9, 2, 3)
    centred, ids = run(each, target, x)
    assert_array_equal(centred, x - x.max((2, 3), keepdims=True))
    assert_array_equal(ids, np.broadcast_to(np.arange(6).reshape(2, 3), x.shape))


@pytest.mark.parametrize("volatile", [False, True])
def test_private_arrays_and_references(target, volatile):
    @sdfg.kernel(outputs=lambda x: sdfg.Array(x.dtype, x.shape[:1]))
    def most_common(t, x, out):
        counts, best = t.private_array(x, (2, 2, 2), volatile=volatile), t.private_array(x.dtype, volatile=volatile)
        for value in x[t.column]:
            count = t.ref(counts, (value // 4, value // 2 % 2, value % 2))
            count += 1
            best[()] = max(best[()], count.value)
        t.ref(out, t.column).value = best

    x = numbers(37, 20, dtype="int32") % 8
    assert_array_equal(run(most_common, target, x), [np.bincount(row).max() for row in x])


def test_control_flow_and_math(target):
    def steps(n):
        count = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            count += 1
        return count

    def expected(n):
        return math.nan if n == 0 else math.inf if n == 7 else math.sqrt(steps(n)) + math.sin(n)

    @sdfg.kernel(outputs=lambda x: sdfg.Array("float64", x.shape))
    def collatz(t, x, out):
        if x[t.column] == 5:
            return
        out[t.column] = expected(x[t.column])

    assert_allclose(run(collatz, target, np.arange(40)), [0 if n == 5 else expected(n) for n in range(40)], 1e-12)


def test_stores_at_indices_from_data(target):
    @sdfg.kernel
    def permute(t, x, to, out):
        out[to[t.column]] = x[t.column]

    x, to = numbers(50_000), np.random.default_rng(0).permutation(50_000)
    assert_array_equal(run(permute, target, x, to)[to], x)


@pytest.mark.parametrize("local_threads", [None, (8,)])
def test_an_index_out_of_range(target, local_threads):
    @sdfg.kernel(local_threads=local_threads)
    def neighbour(t, x, to, out):
        out[t.column] = x[t.column + 1] if to[0] < 0 else x[to[t.column]]

    x = numbers(16)
    for to in (np.full(16, -1), np.full(16, 16)):
        with pytest.raises(IndexError, match=r"test_kernel_fields\.py"):
            run(neighbour, target, x, to)
    assert_array_equal(run(neighbour, target, x, -np.arange(16)), x[-np.arange(16)])


@pytest.mark.cpu
def test_threads_are_independent_without_proof():
    @sdfg.kernel
    def permute(t, x, to, out):
        out[to[t.column]] = x[t.column]

    assert "all threads" in permute.explain(numbers(500_000), np.arange(500_000))


@pytest.mark.parametrize("view", [np.transpose, lambda x: x[::-1, 1::2], lambda x: x[2:]])
def test_layouts_of_inputs_and_outputs(view):
    @sdfg.kernel(outputs=lambda x: sdfg.Array(x.dtype, x.shape), global_threads=lambda x: len(x), zeroed=False)
    def rows(t, x, out):
        out[t.column] = x[t.column][::-1]

    x, buffer = view(numbers(6, 8)), np.full((6, 8), -1, np.float32)
    expected = buffer.copy()
    view(expected)[...] = x[:, ::-1]
    rows(x, out=view(buffer))
    assert_array_equal(buffer, expected)


def test_an_output_that_is_also_the_input():
    @sdfg.kernel
    def rotated(t, x, out):
        out[t.column] = x[t.column - 1]

    x = numbers(40)
    expected = np.roll(x, 1)
    assert rotated(x, out=x) is x
    assert_array_equal(x, expected)


def test_changing_sizes_and_captured_values():
    table, settings = numbers(50), {"scale": 2.0}

    @sdfg.kernel
    def look_up(t, x, out, *, shift=0):
        out[t.column] = table[x[t.column]] * settings["scale"] + shift

    for length in range(1, 9):
        x, settings["scale"] = numbers(length, dtype="int64"), float(length // 3)
        table += 1
        assert_array_equal(look_up(x, shift=length), table[x] * settings["scale"] + length)
    assert look_up.compilations <= 4


def test_strided_arrays_in_a_list_and_from_outside(target):
    table = numbers(6, 8).T

    @sdfg.kernel(outputs=lambda parts: sdfg.Array("float32", parts[0].shape))
    def total(t, parts, out):
        out[t.column] = sum(part[t.column] for part in parts) + table[t.column].sum()

    x = numbers(16)
    assert_array_equal(run(total, target, [x[:8], x[::-2]]), x[:8] + x[::-2] + table.sum(1))


def test_print(target, capfd):
    @sdfg.kernel(outputs=(), global_threads=3)
    def speak(t, x):
        if t.column == 1:
            t.print('größe "%s"\\', t.column, x[t.column, 0], x[t.column].astype(np.uint8))

    assert run(speak, target, np.full((3, 2), 1.5, np.float32)) is None
    if target == "opencl":
        sdfg.device_zeros(1, "int32").wait()
    assert capfd.readouterr().out == 'größe "%s"\\ 1 1.5 [1 1]\n'


def test_equal_launches_each_print(capfd):
    @sdfg.kernel(outputs=lambda x: sdfg.Array(x.dtype, x.shape), zeroed=False)
    def speak(t, x, out):
        t.print("here")
        out[t.column] = x[t.column]

    sdfg.jit(lambda x: speak(x) + speak(x))(np.ones(1))
    assert capfd.readouterr().out == "here\n" * 2


def _writes_its_input(t, x, out):
    x[t.column] = 0


def _returns(t, x, out):
    return x[t.column]


def _adds_floats_to_integers(t, x, out):
    t.atomic_add(out, 0, 0.5)


def _has_no_groups(t, x, out):
    t.barrier()


@pytest.mark.parametrize(
    ("body", "options", "error", "message"),
    [
        (_writes_its_input, {}, ValueError, "read-only"),
        (_returns, {}, TypeError, "return nothing"),
        (_adds_floats_to_integers, {}, TypeError, "one number of that kind"),
        (_adds_floats_to_integers, {"outputs": sdfg.Array("int8", (4,))}, TypeError, "takes arrays of int32"),
        (_has_no_groups, {}, sdfg.UnsupportedError, "local_threads"),
        (_has_no_groups, {"outputs": lambda x: x.shape}, TypeError, "needs an sdfg.Array"),
        (_has_no_groups, {"outputs": (sdfg.Array("int8", (4,)),) * 2}, TypeError, "2 outputs"),
        (_has_no_groups, {"global_threads": (2, 2, 2, 2)}, ValueError, "at most 3 axes"),
        (_has_no_groups, {"local_threads": (0,)}, ValueError, "positive integers"),
        (_has_no_groups, {"tensor_dims": -1}, ValueError, "tensor_dims"),
    ],
)
def test_refusals_name_the_line(body, options, error, message):
    with pytest.raises(error, match=rf"test_kernel_fields.py:\d+.*{message}"):
        sdfg.kernel(**options)(body)(np.arange(4, dtype=np.int32))


def test_the_default_output_needs_an_array_input():
    with pytest.raises(TypeError, match="Give outputs="):
        doubled(2.0)
