"""Programs on which a pass that looked less closely would change the result."""

import random
from dataclasses import replace

import numpy as np
import pytest
from fuzzing.interpreter import interpret
from fuzzing.loop_programs import loop_program
from fuzzing.outcomes import SYMBOLS, Discard, assert_same
from graph_shorthand import assign, traced
from jit_checks import agrees, floats

import sdfg
from sdfg.ir.expr import constant
from sdfg.ir.index import name_of
from sdfg.ir.sizes import Sizes
from sdfg.ir.types import View
from sdfg.passes.pipeline import FUSION, PLAIN, run_passes
from sdfg.validation import validate

N = sdfg.symbols("N")


def check_passes(seed):
    """Gives whether there was an outcome to compare."""
    draw = random.Random(seed)
    program, sizes = loop_program(draw), {name: draw.choice((0, 1, 2, 3, 3, 4, 5, 6)) for name in SYMBOLS}
    written, arguments = (program.arguments(sizes, seed) for _ in range(2))
    graph = program.whole
    validate(sdfg.optimize(graph))
    lengths = {name_of(graph.containers[name].length): arguments[name].size for name in graph.arguments}
    try:
        expected = interpret(graph, written)
    except Discard:
        return False
    try:
        optimised = run_passes(graph, (*PLAIN, *FUSION), Sizes(sizes | lengths))
    except ValueError:
        assert expected.error or program.has_shifted_views, seed
        return False
    found = interpret(optimised, sizes | arguments)
    assert found.error == expected.error, seed
    if not expected.error:
        for left, right in zip(
            (*found.results, *arguments.values()), (*expected.results, *written.values()), strict=True
        ):
            assert_same(left, right, 0, f"seed {seed}")
    return not expected.error


def test_the_passes_keep_the_meaning_of_random_loops():
    with np.errstate(all="ignore"):
        assert sum(map(check_passes, range(60))) > 20


def shift_right(a):
    a[1:] = a[:-1]


def add_transpose(a):
    a += a.T


def reverse(a):
    a[:] = a[::-1]


def copy_then_write(a):
    b = a.copy()
    a += 1
    return b


def view_then_write(a):
    v = a[::2]
    a += 1
    return v * 2


def growing_transients(a):
    y = np.zeros(a.shape[0])
    for i in range(20, a.shape[0]):
        y[i] = np.sort(a[0, :i])[i // 2] + np.cumsum(a[1, :i])[::-1][: i // 2].sum()
    return y


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function", [shift_right, add_transpose, reverse, copy_then_write, view_then_write, growing_transients]
)
def test_reads_and_writes_keep_their_order(function, dynamic):
    agrees(sdfg.jit(function, dynamic=dynamic), floats(300, 300))


@pytest.mark.parametrize("idle_break", [False, True])
def test_a_local_is_large_enough_for_every_iteration(idle_break):
    builder = sdfg.Builder("f")
    builder.input("y", "float32", (N,))
    with builder.loop(i=(20, N)) as i:
        builder.add_container("t", sdfg.Array("float32", (i,)))
        if idle_break:
            with builder.if_(i < 10):
                builder.break_()
        assign(builder, ("t", 0), lambda: 1)
        with builder.loop(j=(1, i)) as j:
            assign(builder, ("t", j), lambda v: np.maximum(v, 1) + 1, ("t", j - 1))
        assign(builder, ("y", i), lambda v: v, ("t", i // 2))
    assert sdfg.optimize(builder.finish()).containers["t"].type.shape == (N - 1,)


def test_an_optimised_graph_takes_the_same_symbols():
    builder = sdfg.Builder("f")
    builder.output("y", builder.input("x", "float32"))
    builder.add_container("t", sdfg.Array("float32", (N,)))
    with builder.map(i=N) as i:
        assign(builder, ("t", i), lambda: 1)
    assert sdfg.compile(sdfg.optimize(builder.finish()))(np.float32(2), N=5) == 2


def test_writes_under_two_lets_of_one_name_do_not_add_up_to_the_whole():
    builder = sdfg.Builder("f")
    builder.add_container("y", sdfg.Array("float32", (N,)), role="result")
    with builder.let(n=builder.input("stop", "int64")) as n, builder.loop(i=n) as i:
        assign(builder, ("y", i), lambda: 1)
    with builder.let(n=builder.input("start", "int64")) as n, builder.loop(i=(n, N)) as i:
        assign(builder, ("y", i), lambda: 2)
    program = sdfg.compile(builder.finish())
    program(5, 0, N=5)  # leaves its result in the pool
    assert program(1, 4, N=5).tolist() == [1, 0, 0, 0, 2]


def test_a_graph_whose_fixed_index_is_out_of_range_can_be_saved_once_optimised():
    builder = sdfg.Builder("f")
    builder.input("x", "float32", (N,))
    with builder.map(i=1) as i:
        assign(builder, ("x", i - 1), lambda: 1)
    with pytest.raises(IndexError):
        sdfg.compile(sdfg.loads(sdfg.dumps(sdfg.optimize(builder.finish()))))(np.ones(3, np.float32))


def test_a_local_is_not_sized_for_iterations_after_a_break():
    def grow(limit):
        total = 0.0
        for i in range(10**6):
            total += np.cumsum(np.ones((i, i))).sum()
            if total > limit[0]:
                break
        return total

    assert sdfg.jit(grow)(np.array([1000.0])) == grow([1000.0])


def test_an_empty_range_with_far_ends_stays_empty():
    def count(x, ends):
        for _ in range(int(ends[0]), int(ends[1])):
            x[0] += 1

    agrees(sdfg.jit(count), np.zeros(4), np.array([2**63 - 6, 20 - 2**63]))


def test_loops_that_never_run_are_dropped():
    graph = sdfg.optimize(traced(lambda x: np.cumsum(x, 1) + x, (0, 2, 0)))
    assert not any(statement.stores or statement.children for statement in sdfg.loads(sdfg.dumps(graph)).body)


def test_a_write_after_a_break_does_not_make_an_earlier_one_dead():
    builder = sdfg.Builder("f")
    builder.add_container("y", sdfg.Scalar("float32"), role="result")
    stop = builder.input("stop", "int64")
    with builder.loop(i=N) as i:
        assign(builder, ("y",), lambda: i + 10)
        with builder.let(n=stop) as n:
            with builder.if_(i >= n):
                builder.break_()
            assign(builder, ("y",), lambda: 1)
    assert sdfg.compile(builder.finish())(2, N=5) == 12


def test_an_index_that_overflows_cannot_pass_for_one_in_range():
    builder = sdfg.Builder("f")
    builder.output("y", builder.input("x", "float64", (N,))[0])
    with builder.let(n=builder.input("k", "int64")) as n, builder.if_((n >= 0) & (3 * n < N)):
        assign(builder, ("y",), lambda v: v, ("x", n))
    program = sdfg.compile(builder.finish())
    assert program(np.arange(100.0), np.int64(7)) == 7
    with pytest.raises(OverflowError, match="too large for 64 bits"):
        program(np.arange(100.0), np.int64(2**62 + 2**50))


@pytest.mark.parametrize("size", [2**63, 2**64 + 1, N * 2**62 + 1])
def test_a_size_that_overflows_cannot_pass_for_a_small_one(size):
    builder = sdfg.Builder("f")
    builder.input("x", "float64", (N,))
    builder.add_container("t", sdfg.Array("float64", (size, N)))
    builder.add_container("y", sdfg.Scalar("float64"), "result")
    assign(builder, ("t", 2**40, 0), lambda v: v, ("x", 0))
    assign(builder, ("y",), lambda v: v, ("t", 2**40, 0))
    with pytest.raises(OverflowError, match="too large for 64 bits"):
        sdfg.compile(builder.finish(), optimize=False)(np.ones(4))


def test_a_view_past_a_scalar_is_checked():
    builder = sdfg.Builder("f")
    past = replace(builder.add_container("y", sdfg.Scalar("float64"), "result").at(combine="max"), view=View(offset=3))
    with builder.let(n=builder.input("k", "int64")) as n, builder.map(i=n):
        builder.emit(sdfg.Tasklet(past, constant(1, past.dtype)))
    program = sdfg.compile(builder.finish())
    assert program(np.int64(0)) == -np.inf
    with pytest.raises(IndexError, match="'y'"):
        program(np.int64(9))


@pytest.mark.parametrize("use", [lambda y: y[:2], lambda y: np.repeat(y[:2], 2), lambda y: y[0] * 0])
def test_a_bad_index_raises_even_if_its_element_is_not_used(use):
    with pytest.raises(IndexError):
        sdfg.jit(lambda x, i: use(x[i]) + 1)(np.ones(5), np.array([0, 1, 9, 1]))


def test_no_algebra_changes_a_special_value():
    x = np.array([np.inf, 1], np.float32)
    zero, below, above = sdfg.compile(traced(lambda x: (x * 0, 1 / (x * -0.0), 1 / (x * 0.0)), "N"))(x)
    assert np.isnan(zero[0])
    assert (below[1], above[1]) == (-np.inf, np.inf)


def test_a_narrowing_cast_is_kept():
    program = sdfg.compile(traced(lambda x: x.astype(np.int8).astype(np.int32), "N", dtype="int32"))
    assert program(np.array([300], np.int32)) == 44


def test_a_graph_that_was_fused_beforehand_never_misreads_overlapping_arguments():
    def fused(function):
        builder = sdfg.Builder("f")
        function(builder, *(builder.input(name, "float64", (N,)) for name in "xy"))
        graph = sdfg.Builder.from_graph(sdfg.optimize(builder.finish())).finish()
        return sdfg.compile(sdfg.loads(sdfg.dumps(graph)))

    def clears_between(builder, x, y):
        doubled = x * 2
        y[:] = 0
        builder.output("z", doubled + 1)

    def writes_last(builder, x, y):
        y[:] = x * 2 + 1

    a = np.arange(5.0)
    with pytest.raises(sdfg.UnsupportedError, match="overlap"):
        fused(clears_between)(a, a)
    fused(writes_last)(a[:-1], a[1:])
    np.testing.assert_array_equal(a, [0, 1, 3, 5, 7])
