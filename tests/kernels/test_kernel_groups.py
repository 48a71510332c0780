"""Kernels whose threads cooperate: local memory, barriers and atomics."""

import dataclasses
import functools

import numpy as np
import pytest
from kernel_targets import numbers, run
from numpy.testing import assert_array_equal

import sdfg
from examples import kernels


def test_the_examples(target, capsys):
    kernels.main(["--target", target])
    assert capsys.readouterr().out.count("agrees") == 4


def test_the_examples_on_symbolic_sizes(target):
    def all_four(image, weights):
        counts = kernels.histogram(image.ravel().astype(np.uint8))
        return kernels.transpose(image), kernels.image_filter(image, weights), kernels.group_sums(image.ravel()), counts

    jitted, weights = sdfg.jit(all_four, target=target, dynamic=True), numbers(3, 3)
    for shape in [(70, 131), (129, 64), (2, 3)]:
        image = numbers(*shape)
        transposed, filtered, sums, counts = jitted(image, weights)
        assert_array_equal(transposed, image.T)
        assert_array_equal(filtered, kernels.filtered(image, weights))
        assert sums.sum() == image.sum()
        assert_array_equal(counts, np.bincount(image.ravel().astype(int), minlength=256))


def test_a_grid_large_enough_for_all_cores(target):
    x = numbers(1000, 703)
    assert_array_equal(
        run(kernels.group_sums, target, x.ravel()[:512_000]), x.ravel()[:512_000].reshape(-1, 256).sum(1)
    )
    assert_array_equal(run(kernels.transpose, target, x), x.T)


def test_work_items_that_share_a_thread_as_on_a_gpu(monkeypatch):
    from sdfg.codegen.opencl.runtime.device import current_device

    device = current_device()
    monkeypatch.setattr(device, "gpu", dataclasses.replace(device.gpu, is_cpu=False, units=1))

    @sdfg.kernel(outputs=lambda x: sdfg.Array(x.dtype, (144, 112)), local_threads=(16, 16), target="opencl")
    def turned_tiles(t, x, out):
        tile, own = t.local_array(x, (16, 17)), np.float32(1)
        if t.row < x.shape[0] and t.column < x.shape[1]:
            own = tile[t.local_row, t.local_column] = x[t.row, t.column]
        t.barrier()
        out[t.row, t.column] = tile[t.local_column, t.local_row] - own

    x = numbers(130, 101)
    tiles, own = (np.pad(x, ((0, 14), (0, 11)), constant_values=outside) for outside in (0, 1))
    assert_array_equal(turned_tiles(x), tiles.reshape(9, 16, 7, 16).transpose(0, 3, 2, 1).reshape(144, 112) - own)
    assert "each 4 work-items" in turned_tiles.explain(x)
    assert_array_equal(run(kernels.group_sums, "opencl", own.ravel()), own.reshape(-1, 256).sum(1))


@sdfg.kernel(outputs=lambda a, b: sdfg.Array(a.dtype, (len(a), b.shape[1])), local_threads=(8, 8))
def product(t, a, b, out):
    left, right = t.local_array(a.dtype, (8, 8)), t.local_array(b.dtype, (8, 8))
    total = np.float32(0)
    for start in range(0, len(b), 8):
        row, column = start + t.local_row, start + t.local_column
        left[t.local_row, t.local_column] = a[t.row, column] if t.row < len(a) and column < len(b) else 0
        right[t.local_row, t.local_column] = b[row, t.column] if row < len(b) and t.column < b.shape[1] else 0
        t.barrier()
        for k in range(8):
            total += left[t.local_row, k] * right[k, t.local_column]
        t.barrier()
    if t.row < len(a) and t.column < b.shape[1]:
        out[t.row, t.column] = total


@pytest.mark.parametrize("optimize", [False, True])
def test_a_sum_carried_across_the_barriers_of_a_loop(target, optimize):
    a, b = numbers(21, 150), numbers(150, 30)
    assert_array_equal(sdfg.compile(product.graph(a, b), target, optimize)(a, b), a @ b)


def test_a_scan_whose_values_wait_at_barriers(target):
    @sdfg.kernel(local_threads=32)
    def scan(t, x, out):
        sums, own = t.local_array(x, 32, volatile=True), t.local_column
        sums[own] = x[t.column]
        for level in range(5):
            t.barrier()
            before = sums[own - (1 << level)] if own >= 1 << level else 0
            t.barrier()
            sums[own] += before
        out[t.column] = sums[own]

    x = numbers(96, dtype="int64")
    assert_array_equal(run(scan, target, x), x.reshape(3, 32).cumsum(1).ravel())


def test_loops_and_branches_on_data_that_the_group_agrees_on(target):
    @sdfg.kernel(local_threads=16)
    def bubble_sort(t, x, out):
        values, moved, own = t.local_array(x, 16), t.local_array(np.int32), t.local_column
        values[own] = x[t.column]
        if x[t.group_column * 16] % 2 == 0:
            while True:
                for parity in (0, 1):
                    t.barrier()
                    if own % 2 == parity and own < 15 and values[own] > values[own + 1]:
                        values[own], values[own + 1] = values[own + 1], values[own]
                        t.atomic_or(moved, (), 1)
                t.barrier()
                if moved[()] == 0:
                    break
                t.barrier()
                if own == 0:
                    moved[()] = 0
        out[t.column] = values[own]

    x = numbers(8, 16, dtype="int32")
    assert_array_equal(run(bubble_sort, target, x.ravel()), np.where(x[:, :1] % 2 == 0, np.sort(x), x).ravel())


def test_private_arrays_and_views_from_data_across_a_barrier(target):
    @sdfg.kernel(outputs=lambda table, rows: sdfg.Array(table.dtype, rows.shape), local_threads=8)
    def exchange(t, table, rows, out):
        firsts, row, kept = t.local_array(table, 8), table[rows[t.column]], t.private_array(table, 3)
        kept[:] = row[1:]
        firsts[t.local_column] = row[0]
        t.barrier()
        out[t.column] = firsts[7 - t.local_column] + row[3] + kept[rows[t.column] % 3]

    table, rows = numbers(50, 4), numbers(24, dtype="int64")
    expected = table[rows, 0].reshape(3, 8)[:, ::-1].ravel() + table[rows, 3] + table[rows, 1 + rows % 3]
    assert_array_equal(run(exchange, target, table, rows), expected)


def test_a_global_barrier(target):
    @sdfg.kernel(local_threads=8)
    def mirror(t, x, out):
        out[t.column] = x[t.column]
        t.barrier("global")
        other = out[t.column + 7 - 2 * t.local_column]
        t.barrier("global")
        out[t.column] = other

    x = numbers(32)
    assert_array_equal(run(mirror, target, x), x.reshape(4, 8)[:, ::-1].ravel())


def test_local_arrays_start_as_zeros_in_every_group(target):
    @sdfg.kernel(outputs=sdfg.Array("float32", (48,)), local_threads=16)
    def reversed_groups(t, x, out):
        tile = t.local_array(x, 16)
        if t.column < len(x):
            tile[t.local_column] = x[t.column]
        t.barrier()
        out[t.column] = tile[15 - t.local_column]

    x = numbers(37) + 1
    assert_array_equal(run(reversed_groups, target, x), np.pad(x, (0, 11)).reshape(3, 16)[:, ::-1].ravel())


FOLDS = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}
FOLDS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integer_atomics_in_local_and_global_memory(target, dtype):
    @sdfg.kernel(
        outputs=lambda x: (sdfg.Array(x.dtype, (7,)), sdfg.Array(x.dtype, (len(x) // 64, 7))),
        global_threads=lambda x: x.shape,
        local_threads=64,
    )
    def fold(t, x, overall, groups):
        local = t.local_array(x, 7)
        for position, name in enumerate(FOLDS):
            getattr(t, f"atomic_{name}")(overall, position, x[t.column])
            getattr(t, f"atomic_{name}")(local, position, x[t.column])
        t.barrier()
        if t.local_column < 7:
            groups[t.group_column, t.local_column] = local[t.local_column]

    def expected(values):
        return np.stack([function.reduce(values, -1, values.dtype, initial=0) for function in FOLDS.values()], -1)

    x = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 64 * 500, dtype)
    overall, groups = run(fold, target, x)
    assert_array_equal(overall, expected(x))
    assert_array_equal(groups, expected(x.reshape(-1, 64)))


@pytest.mark.parametrize("count", [100, 60_000])
def test_atomics_give_the_old_value(target, count):
    @sdfg.kernel(outputs=(sdfg.Array("int32", (count, 3)), sdfg.Array("int32", (3,))), global_threads=count)
    def tickets(t, olds, state):
        olds[t.column, 0] = t.atomic_add(state, 0, 1)
        olds[t.column, 1] = t.atomic_exchange(state, 1, t.column + 1)
        olds[t.column, 2] = t.atomic_compare_exchange(state, -1, 0, t.column + 1)

    olds, state = run(tickets, target)
    assert sorted(olds[:, 0]) == list(range(count))
    assert sorted([*olds[:, 1], state[1]]) == list(range(count + 1))
    assert_array_equal(olds[:, 2], np.where(np.arange(count) == state[2] - 1, 0, state[2]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_atomics(target, dtype):
    @sdfg.kernel(
        outputs=lambda x, to: (sdfg.Array(x.dtype, (50,)), sdfg.Scalar(x.dtype)), global_threads=lambda x, to: len(x)
    )
    def sums(t, x, to, bins, total):
        t.atomic_add(bins, to[t.column], x[t.column])
        t.atomic_add(total, (), x[t.column])

    x, to = numbers(50_000, dtype=dtype), numbers(50_000, dtype="int16")[::-1]
    bins, total = run(sums, target, x, to)
    assert_array_equal(bins, np.bincount(to, x))
    assert total == x.sum()
    with pytest.raises(IndexError, match=r"test_kernel_groups\.py"):
        run(sums, target, x, to + 1)


def test_tallies_that_many_groups_share(target):
    types = (sdfg.Array("int32", (5, 10)), sdfg.Array("int64", (2,)), sdfg.Array("int32", (1,)))

    @sdfg.kernel(outputs=types, global_threads=lambda x: x.shape, local_threads=(2, 8))
    def tally(t, x, counts, least, mixed):
        if t.row < len(x):
            value = t.read(x)
            t.atomic_add(counts, (value // 10, value % 10), 1)
            t.atomic_min(least, t.column % 2, -value - t.row)
            t.atomic_add(mixed, 0, 2)
            t.atomic_or(mixed, 0, 1)

    x = numbers(1001, 64, dtype="int32")
    counts, least, mixed = run(tally, target, x)
    assert_array_equal(counts.ravel(), np.bincount(x.ravel()))
    assert_array_equal(least, (-x - np.arange(1001)[:, None]).reshape(-1, 2).min(0))
    assert mixed[0] == 2 * x.size + 1


def test_a_failed_index_still_reaches_its_barriers(target):
    @sdfg.kernel(local_threads=8)
    def shuffle(t, to, out):
        tile = t.local_array(to, 8)
        tile[to[t.column]] = 1
        t.barrier()
        out[t.column] = tile[t.local_column]

    with pytest.raises(IndexError, match=r"test_kernel_groups\.py"):
        run(shuffle, target, np.arange(16))


def _in_a_branch(t, x, out):
    if t.local_column < 4:
        t.barrier()


def _after_a_return(t, x, out):
    if x[t.column] > 0:
        return
    t.barrier()


def _in_a_loop(t, x, out):
    for _ in range(x[t.column]):
        t.barrier()


def _before_a_break(t, x, out):
    left = 9
    while left > 0:
        t.barrier()
        if t.local_column == 0:
            left -= 1


def _after_an_atomic(t, x, out):
    if t.atomic_add(out, 0, 1) == 0:
        t.barrier()


@pytest.mark.parametrize(
    ("body", "line"),
    [(_in_a_branch, 2), (_after_a_return, 3), (_in_a_loop, 2), (_before_a_break, 3), (_after_an_atomic, 2)],
)
def test_a_barrier_that_only_some_threads_reach(body, line):
    with pytest.raises(sdfg.UnsupportedError, match=f"groups.py:{body.__code__.co_firstlineno + line}: only some"):
        sdfg.kernel(body, local_threads=8)(np.arange(16))


def test_groups_inside_groups_are_refused(target):
    @sdfg.kernel(local_threads=2)
    def outer(t, x, out):
        out[t.column] = kernels.group_sums(x)[0]

    with pytest.raises(sdfg.UnsupportedError, match="inside another"):
        run(outer, target, numbers(4))


def test_limits_of_the_device(target):
    def body(t, x, size, out):
        tile = t.local_array(x, size)
        tile[t.local_column] = 1
        out[0] = tile[0]

    line, launch = body.__code__.co_firstlineno, functools.partial(sdfg.kernel, body, target=target)
    with pytest.raises(sdfg.UnsupportedError, match=f"groups.py:{line + 1}: .* local memory"):
        launch(local_threads=1)(numbers(1), 1 << 22)
    with pytest.raises(sdfg.UnsupportedError, match=f"groups.py:{line}: a group of 8192 threads"):
        launch(local_threads=8192)(numbers(1), 8192)


@pytest.mark.parametrize("local_threads", [None, (1, 1)])
def test_a_body_that_no_thread_runs_raises_nothing(target, local_threads):
    @sdfg.kernel(local_threads=local_threads, target=target)
    def rolled(t, x, y):
        y[t.row, t.column] = x[(t.row + 1) % x.shape[0], t.column] + x[0, 0]

    for rows in (0, 3, 4, 0, 2):
        x = np.arange(rows * 2.0).reshape(rows, 2)
        assert_array_equal(rolled(x), np.roll(x, -1, 0))
    with pytest.raises(TypeError, match="out="):
        rolled(x, x)
