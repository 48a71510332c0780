"""What the generated loops promise: accuracy, tails, equal bits, and no access outside a buffer."""

import re

import ml_dtypes
import numpy as np
import pytest
from fuzzing.buffers import guarded, small_values
from fuzzing.machines import CPUS, FOREIGN, machine
from graph_shorthand import assign, traced
from seeded import RANDOM

import sdfg
from sdfg import library
from sdfg.codegen.llvm import engine

M, N = sdfg.symbols("M N")


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@pytest.mark.parametrize("optimize", [True, False])
def test_a_long_sum_does_not_stall(optimize):
    assert sdfg.compile(traced(lambda x: x.sum(), "N"), optimize=optimize)(np.ones(2**25, np.float32)) == 2**25


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1 << 21, 2), 0), ((1 << 15, 130), 0), ((3, 1 << 20), 1), ((4, 1 << 16, 9), 1), ((2000, 3, 700), (0, 2))],
)
def test_sums_are_as_accurate_as_pairwise_ones_on_every_axis(shape, axis, symbolic):
    x = np.full(shape, 0.1, np.float32)
    program = sdfg.compile(traced(lambda x: x.sum(axis), "ABC"[: len(shape)] if symbolic else shape))
    np.testing.assert_allclose(program(x), x.sum(axis, np.float64), rtol=2e-6)


def test_variance_does_not_cancel():
    assert sdfg.jit(lambda x: x.var())(np.float32(1e4) + np.arange(3, dtype=np.float32)) == pytest.approx(2 / 3)


def test_softmax_rounds_each_value_one_way():
    y = sdfg.jit(lambda x: softmax(x * 0.3))(RANDOM.uniform(0.9e12, 1e12, (5, 100)).astype(np.float32))
    np.testing.assert_allclose(y.sum(-1), 1, rtol=1e-6)


def test_softmax_of_a_masked_row():
    y = sdfg.jit(softmax)(np.array([-np.inf, -np.inf, 0, 1], np.float32))
    np.testing.assert_allclose(y, [0, 0, 0.2689, 0.7311], atol=1e-4)


@pytest.mark.parametrize("length", [3, 70, 200_000])
def test_no_reduction_loses_a_nan(length):
    program = sdfg.compile(traced(lambda x: (x.max(), x.min(), x.argmax(), np.maximum.accumulate(x)[-1]), "N"))
    for at in (0, 1, length // 2, length - 1):
        x = np.arange(length, dtype=np.float32)
        x[at] = np.nan
        np.testing.assert_array_equal(program(x), (np.nan, np.nan, at, np.nan))


def test_a_running_sum_keeps_negative_zeros():
    assert np.signbit(sdfg.jit(lambda x: np.cumsum(x))(np.full(40, -0.0))).all()


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_no_stray_lane_is_read_written_or_counted(cpu, dtype):
    def work(x, out):
        out[...] = x[::-1] // x + x
        return x.max(initial=-100), x.sum(), np.cumsum(x), (x == 0).any(), x[::2] + 1

    with machine(cpu):
        program = sdfg.compile(traced(work, "N", "N", dtype=dtype))
        for length in range(68):
            for at_end in (False, True):
                x, wanted = guarded(RANDOM.integers(-9, 0, length).astype(dtype), at_end), np.empty(length, dtype)
                y = guarded(wanted, at_end)
                np.testing.assert_equal(program(x, y), work(x, wanted))
                np.testing.assert_array_equal(y, wanted)


def test_the_bits_depend_on_neither_threads_nor_alignment():
    def work(x):
        return x.sum(), x.sum(0), x.sum(1), x.T @ x, np.cumsum(x.reshape(-1)), softmax(x)

    values, threads = RANDOM.standard_normal((1500, 301), np.float32), sdfg.get_num_threads()
    program, outcomes = sdfg.compile(traced(work, values.shape)), set()
    try:
        for count, offset in ((1, 0), (2, 1), (3, 5), (7, 16)):
            sdfg.set_num_threads(count)
            x = np.empty(values.size + offset, np.float32)[offset:].reshape(values.shape)
            x[...] = values
            outcomes.add(b"".join(result.tobytes() for result in program(x)))
    finally:
        sdfg.set_num_threads(threads)
    assert len(outcomes) == 1


def test_repeated_indices_all_count_on_many_threads():
    counts, index = np.zeros(3, np.int64), RANDOM.integers(0, 3, 1 << 20)
    sdfg.jit(lambda counts, index: np.add.at(counts, index, 1))(counts, index)
    np.testing.assert_array_equal(counts, np.bincount(index))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("sizes", [{"M": 2**32, "N": 2**32}, {"M": 2**62, "N": 4}, {"M": 8, "N": 9}])
def test_sizes_that_a_buffer_cannot_hold_are_refused(sizes, optimize):
    builder = sdfg.Builder("negate")
    builder.add_container("x", sdfg.Pointer("float32"), role="argument")
    block = builder.add_block()
    node = builder.add_library_node(block, library.Elementwise("neg", shape=(M, N)))
    builder.add_memlet(block, builder.add_access(block, "x"), node["X"])
    builder.add_memlet(block, node["Y"], builder.add_access(block, "x"))
    program, x = sdfg.compile(builder.finish(), optimize=optimize), guarded(np.ones(64, np.float32))
    program(x, M=8, N=8)
    with pytest.raises(ValueError, match="too short"):
        program(x, **sizes)
    assert (x == -1).all()


@pytest.mark.parametrize("optimize", [True, False])
def test_an_index_that_cannot_be_proved_is_checked(optimize):
    builder = sdfg.Builder("squares")
    builder.input("x", "float32", (M,))
    builder.input("y", "float32", (N,))
    with builder.map(i=N) as i:
        assign(builder, ("y", i), lambda v: v, ("x", i * i % 1000))
    program, y = sdfg.compile(builder.finish(), optimize=optimize), np.zeros(30, np.float32)
    program(guarded(np.arange(842, dtype=np.float32)), y)
    np.testing.assert_array_equal(y, np.arange(30) ** 2)
    with pytest.raises(IndexError):
        program(guarded(np.arange(841, dtype=np.float32)), y)


def test_a_large_row_is_stored_at_an_index_from_data():
    def put(rows, index, row):
        rows[index[0]] = row

    rows, row = np.zeros((3, 500)), np.arange(500.0)
    with machine(small=True):
        sdfg.jit(put)(rows, np.array([1]), row)
    np.testing.assert_array_equal(rows, [0 * row, row, 0 * row])


def test_a_transient_of_negative_size_is_empty():
    builder = sdfg.Builder("f")
    x = builder.input("x", "float32", (M, N))
    builder.add_container("t", sdfg.Array("float32", (N - 2,)))
    with builder.map(i=N - 2) as i:
        assign(builder, ("t", i), lambda v: v, ("x", 0, i))
    builder.output("y", np.exp(x)[:, ::-1])
    assert (sdfg.compile(builder.finish())(np.zeros((100_000, 1), np.float32)) == 1).all()


def test_an_array_of_more_than_two_to_the_31_elements_is_right_to_its_last():
    x = np.zeros(2**31 + 5, np.int8)  # its pages are shared until they are written
    x[[2**31 - 1, -2, -1]] = 1, 2, 3
    total, place, tail = sdfg.jit(lambda x: (x.sum(), x.argmax(), x[-6:] + 1))(x)
    assert (total, place, tail.tolist()) == (6, 2**31 + 4, [2, 1, 1, 1, 3, 4])


SHAPES = [(1, 1, 1), (5, 0, 7), (0, 3, 2), (1, 70, 33), (37, 19, 1), (7, 5, 9), (17, 33, 25), (50, 67, 49), (6, 16, 48)]
PRODUCTS = {
    "plain": (lambda a, b: a @ b, "MK", "KN"),
    "left transposed": (lambda a, b: a.T @ b, "KM", "KN"),
    "right transposed": (lambda a, b: a @ b.T, "MK", "NK"),
    "result transposed": (lambda a, b: (a @ b).T + 1, "MK", "KN"),
}


@pytest.mark.parametrize(
    ("form", "dtype", "cpu"),
    [
        *((form, "float32", "host") for form in PRODUCTS),
        *(("plain", dtype, "host") for dtype in ("float64", "float16", "int32", "int8", "bool")),
        *(("right transposed", "float32", cpu) for cpu in CPUS if cpu != "host"),
    ],
)
def test_products_of_odd_shapes(form, dtype, cpu):
    function, *shapes = PRODUCTS[form]
    with machine(cpu, small=True):
        program = sdfg.compile(traced(function, *shapes, dtype=dtype))
        for sizes in SHAPES:
            named = dict(zip("MKN", sizes, strict=True))
            operands = [guarded(small_values(RANDOM, [named[name] for name in shape], dtype)) for shape in shapes]
            np.testing.assert_array_equal(program(*operands), function(*operands), strict=True)


@pytest.mark.parametrize("small", [False, True])
def test_products_with_a_constant(small):
    x, w = (small_values(RANDOM, shape, "float32") for shape in ((37, 130), (130, 101)))

    def work(x):
        return x @ w, w.T @ x.T, x[:, 1:] @ w[1:, ::-1]

    with machine(small=small):
        np.testing.assert_equal(sdfg.compile(traced(work, ("M", 130)))(x), work(x))


def test_a_product_of_several_blocks_in_each_direction():
    a, b = (guarded(small_values(RANDOM, shape, "float32")) for shape in ((613, 1101), (1101, 587)))
    np.testing.assert_array_equal(sdfg.jit(lambda a, b: a @ b)(a, b), a @ b)


@pytest.mark.cpu
@pytest.mark.parametrize(("cpu", "register"), list(zip(FOREIGN, ("zmm", ".4s"), strict=True)))
def test_vector_code_is_emitted_for_other_machines(cpu, register):
    graph = traced(lambda x, w: (softmax(x @ w), np.cumsum(x, 1), x.T + 1), (512, 300), (300, 70))
    with machine(cpu, small=True) as described:
        assert register in engine.assembly(sdfg.compile(graph).source(), described)


def bfloat16_product(a, b):
    return a @ b


@pytest.mark.parametrize("depth", [64, 601, 1030])
def test_bfloat16_products_sum_in_float32(depth):
    a, b = (RANDOM.standard_normal(shape).astype(ml_dtypes.bfloat16) for shape in ((37, depth), (depth, 50)))
    exact = a.astype(np.float64) @ b.astype(np.float64)
    np.testing.assert_allclose(sdfg.jit(bfloat16_product)(a, b).astype(np.float64), exact, rtol=2**-8, atol=1e-4)


@pytest.mark.cpu
def test_bfloat16_products_use_the_dot_instruction_where_there_is_one():
    square = np.ones((64, 64), ml_dtypes.bfloat16)
    with machine("cooperlake") as described:
        source = sdfg.compile(sdfg.jit(bfloat16_product).graph(square, square)).source()
    assert "vdpbf16ps" in engine.assembly(source, described)


def test_a_tail_of_one_narrowed_element_is_stored_under_a_mask():
    """Where LLVM makes a plain store of it, that has the wide size. It takes no AVX-512 to look."""
    x = np.ones(17, ml_dtypes.bfloat16)
    with machine("x86-64-v4") as cpu:
        program = sdfg.compile(sdfg.jit(lambda x: np.minimum.accumulate(sdfg.ops.relu(x))).graph(x))
        assert re.search(r"\) \{%k\d\}$", engine.assembly(program.source(x), cpu), re.MULTILINE)
