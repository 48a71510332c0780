"""Programs that nearly fit a schedule, and operations that drivers get wrong."""

import ml_dtypes
import numpy as np
import pytest
from emulated_ptx import emulate
from fuzzing.devices import on_opencl
from sample_graphs import tasklet
from seeded import RANDOM

import sdfg
from sdfg.codegen.opencl.runtime.device import current_device


def test_a_conditional_loop_that_ends_in_no_counter():
    def update(x, y):
        for i in range(1, len(x)):
            if x[i] > 0:
                x[i] = x[i - 1] // 3
                y[i] += x[i]

    given = RANDOM.integers(-99, 99, (2, 40), np.int32)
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
    x, planes = RANDOM.integers(0, 99, (3, 300, 300), np.int32), RANDOM.integers(0, 3, (300, 300))
    np.testing.assert_array_equal(sdfg.compile(builder.finish(), target="opencl")(x, planes), np.choose(planes, x.mT))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_the_largest_magnitudes_of_integers(dtype, monkeypatch):
    def largest(x, y):
        return abs(x), np.maximum(y, abs(x)), abs(x - y).max(0), abs(x) < 0

    x, y = RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (2, 97, 9), dtype)
    x[0] = np.iinfo(dtype).min
    emulate(monkeypatch)
    compiled = sdfg.jit(largest, target="opencl")
    np.testing.assert_equal(compiled(x, y), largest(x, y))
    if current_device().gpu.loses_negations:
        assert ("opaque" in compiled.source(x, y)) == (x.itemsize <= 4)


def test_nested_choices_of_negated_integers():
    def choices(a, b, c):
        inner = np.where(a > -b, a, -b)
        return np.where(inner > c, inner, c), np.minimum(np.minimum(a, -b), c)

    arguments = RANDOM.integers(-99, 99, (3, 500), np.int32)
    np.testing.assert_equal(sdfg.jit(choices, target="opencl")(*arguments), choices(*arguments))


def test_a_loop_whose_count_is_a_negation(monkeypatch):
    def sweep(x, rows):
        for i in range(x.shape[1]):
            for j in range(i % 2, x.shape[1], 2):
                x[rows[i], i] += x[i % len(x), i] + x[len(x) // 2, j]
                x[rows[i], i] -= x[:, j // 2].sum()

    x, rows = RANDOM.integers(-3, 4, (17, 12)).astype(float), RANDOM.integers(-17, 17, 12)
    expected = x.copy()
    sweep(expected, rows)
    emulate(monkeypatch)
    compiled = sdfg.jit(sweep, target="opencl", dynamic=True)
    with on_opencl(small=True):  # the fault shows in a group of one warp
        compiled(x, rows)
        source = compiled.source(x, rows)
    np.testing.assert_equal(x, expected)
    assert ("< opaque(-" in source) == current_device().gpu.loses_negations


def test_more_threads_read_a_constant_array_in_each_turn():
    """NVIDIA's assembler let the second thread use what only the first had loaded."""

    def substitute(a, weights, distances):
        for i in range(1, a.shape[2] - 1):
            for j in range(i):
                a[i + 1, 0, i] -= weights[j] * a[j, -1, i - 1]
            distances[:] = np.minimum(distances, abs(distances[:, i, None] + distances[i]))

    given = [RANDOM.integers(1, 99, shape, np.int32) for shape in ((4, 31, 4), 4, (4, 4))]
    copies = [array.copy() for array in given]
    with on_opencl(small=True):
        sdfg.jit(substitute)(*copies)
    substitute(*given)
    np.testing.assert_equal(copies, given)


def test_a_branch_of_some_threads_ends_a_branch_with_a_barrier():
    @sdfg.kernel(local_threads=(16,), target="opencl")
    def exchange(t, x, out):
        tile = t.local_array(x.dtype, (16,))
        tile[t.local_column] = x[t.column]
        if t.group_column > 0:
            t.barrier()
            if t.local_column > 4:
                out[t.column] = tile[15 - t.local_column]

    x = np.arange(1, 49, dtype=np.int32)
    expected = x.reshape(3, 16)[:, ::-1].copy()
    expected[0], expected[:, :5] = 0, 0
    np.testing.assert_array_equal(exchange(x), expected.ravel())


def test_a_loop_of_some_threads_straight_after_a_barrier():
    """PoCL asked only the last thread whether to run it."""

    def shift(a, b):
        for _ in range(2):
            a = np.roll(a, 1) - np.roll(a, -1)
            b[2:-2] = (b[4:] + 2 * b[1:-3]) % 7
        return a

    a, b = RANDOM.integers(-9, 9, (2, 24)).astype(np.float32)
    copy = b.copy()
    with on_opencl(small=True):
        found = sdfg.jit(shift, dynamic=True)(a, copy)
    np.testing.assert_equal((found, copy), (shift(a, b), b))


def test_a_branch_of_some_threads_straight_after_the_test_of_a_loop_with_barriers():
    """PoCL asked only the last thread which way to go."""

    @sdfg.kernel(local_threads=(8, 8))
    def follow(t, x, out):
        (rows, columns), kept = x.shape, t.private_array(np.int32, 3)
        own, tile = t.local_row * 8 + t.local_column, t.local_array(np.int32, 128)
        place, at, inside = np.int32(own), np.int32(1), t.row < rows and t.column < columns
        turns = 4
        while turns > 0:
            turns //= 2
            if inside:
                at = x[t.row % rows, int(at) % columns]
            else:
                kept[2] = kept[int(place) % 3] % 13
            length = 64
            while length > 1:
                if own + (length + 1) // 2 < length:
                    tile[own] += tile[own + (length + 1) // 2] % 9
                t.barrier()
                length = (length + 1) // 2
            t.barrier()
        if not inside:
            return
        out[t.row, t.column] += place + 100 * (at % 50) + kept.sum() % 9 + np.int32(2)

    x = RANDOM.integers(2, 8, (67, 8), np.int32)
    expected = np.arange(x.size).reshape(x.shape) % 64 + [[100 * row[row[row[1]]] + 2] for row in x]
    np.testing.assert_array_equal(sdfg.jit(lambda x: follow(x[:, ::-1]), target="opencl")(x[:, ::-1].copy()), expected)


def test_a_product_inside_a_reduction_without_axes():
    def norm(a, b):
        return np.abs(a @ b.T).sum(-1).max()

    a, b = RANDOM.standard_normal((2, 48, 4))
    with on_opencl(small=True):
        np.testing.assert_allclose(sdfg.jit(norm, dynamic=True)(a, b), norm(a, b))


def test_a_choice_between_a_written_array_and_a_constant_one():
    """NVIDIA's compiler made one read-only load of the two, and moved it before the store."""

    def choose(written, given, places, out):
        for i in range(len(out)):
            written[i, places[i, 0] % 3] = i
            out[i] = written[i, 1] if places[i, 1] > 1 else given[i, places[i, 0] % 2]

    arguments = [RANDOM.integers(0, 3, shape, np.int32) for shape in ((500, 3), (500, 3), (500, 2), 500)]
    copies = [array.copy() for array in arguments]
    compiled = sdfg.jit(choose, target="opencl")
    compiled(*copies)
    choose(*arguments)
    np.testing.assert_equal(copies, arguments)
    assert "const int *restrict" not in compiled.source(*copies)
    assert "const int *restrict" in sdfg.jit(lambda x: x + 1, target="opencl").source(copies[0])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_masks_on_values_just_rounded_to_16_bits(dtype, monkeypatch):
    """NVIDIA's assembler left every other one as it was."""

    def masked(x):
        return abs(x.astype(dtype)), np.copysign((x * 2).astype(dtype), (1 - x).astype(dtype))

    x = RANDOM.standard_normal(1 << 16, np.float32)
    emulate(monkeypatch)
    compiled = sdfg.jit(masked, target="opencl")
    np.testing.assert_equal(compiled(x), masked(x))
    assert ("float16_pair" in compiled.source(x)) == current_device().gpu.tensor_cores


@pytest.mark.parametrize("divisor", [2**31, 2**32, 2**33, 2**62])
def test_a_small_index_is_shifted_by_more_than_its_width(divisor):
    builder, size = sdfg.Builder("f"), sdfg.symbols("N M")[0]
    builder.input("x", "int64", (size,))
    builder.add_container("y", sdfg.Array("int64", (size,)), role="result")
    with builder.map(i=size, j=1) as (i, _):
        tasklet(builder, lambda v: v, ("x", i // divisor), out=("y", i))
    assert sdfg.compile(builder.finish(), "opencl", optimize=False)(np.arange(7, 12)).tolist() == [7] * 5


def test_an_index_that_is_hashed_wraps_around():
    factor = 6364136223846793005

    def hashes(x):
        y = np.empty_like(x)
        for i in range(len(x)):
            y[i] = (i * factor * factor + i * i * factor) % 2**20
        return y

    @sdfg.kernel(target="opencl")
    def signs(t, x, out):
        out[t.column] = np.int64(t.column) * factor > 0

    x = np.arange(9)
    np.testing.assert_array_equal(sdfg.jit(hashes, target="opencl")(x), hashes(x))
    np.testing.assert_array_equal(signs(x), x * factor > 0)


def test_a_name_asks_for_no_extension():
    def move(atom):
        return atom + 1

    program = sdfg.compile(sdfg.jit(move).graph(np.ones(3, np.float32)), "opencl")
    program(np.ones(3, np.float32))
    assert "atom_" in program.source() and "atomics" not in program.source()


def test_any_byte_but_zero_is_true():
    def use(a, b):
        return (
            a & b,
            a.astype(np.int32),
            a == b,
            a.sum(),
            a.cumsum(),
            np.sort(a).astype(np.int8),
            a.reshape(4, -1).all(0),
        )

    a, b = np.tile(np.uint8([2, 1, 0, 255]), 1 << 10).view(bool), np.ones(1 << 12, bool)
    for found, expected in zip(sdfg.jit(use, target="opencl")(a, b), use(a.view(np.uint8) != 0, b), strict=True):
        np.testing.assert_array_equal(found, expected)
