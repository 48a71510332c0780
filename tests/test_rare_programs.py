"""The short forms of random programs that once went wrong, and programs aimed at the same places."""

import re
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from fuzzing.buffers import guarded
from fuzzing.machines import machine
from graph_shorthand import assign, traced
from jit_checks import agrees, floats, function_of

import sdfg
from sdfg.codegen.llvm.emit.storage import Storage
from sdfg.ir.access import span
from sdfg.ir.expr import clamp, read
from sdfg.ir.facts import MOST_STEPS, Facts
from sdfg.ir.index import symbol
from sdfg.ir.nodes import Axis, Map, Tasklet
from sdfg.ir.threads import Discard


@pytest.mark.parametrize("x", [np.arange(5.0), np.arange(-2.0, 3), floats(0), floats(3, 4)])
def test_a_mask_may_select_nothing(x):
    def square_negatives(x):
        x[x < 0] *= x[x < 0]

    agrees(sdfg.jit(square_negatives), x.copy())


def test_the_first_element_of_an_empty_axis_broadcasts_to_that_axis():
    program = sdfg.compile(traced(lambda x: x - x[:, :1], ("M", "N")))
    assert program(np.ones((3, 0), np.float32)).shape == (3, 0)
    assert program(np.array([[1, 3]], np.float32)).tolist() == [[0, 2]]


def test_a_loop_cannot_step_over_the_largest_integer():
    builder = sdfg.Builder("f")
    builder.add_container("last", sdfg.Scalar("int64"), role="result")
    start, stop = (builder.input(name, "int64") for name in ("start", "stop"))
    with builder.let(a=start) as a, builder.let(b=stop) as b, builder.loop(i=(a, b, 3)) as i:
        assign(builder, ("last",), lambda: i)
    program = sdfg.compile(builder.finish(), optimize=False)
    assert program(2, 9) == 8
    with pytest.raises(OverflowError):
        program(2**63 - 5, 2**63 - 1)


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", ["full", "same"])
@pytest.mark.parametrize("tap", [np.inf, np.nan])
def test_a_tap_beyond_the_end_of_a_signal_takes_no_part(function, mode, tap):
    def both(x, taps):
        return function(x, taps, mode), function(taps, x, mode)

    x, taps = np.arange(1.0, 8), np.array([tap, 2, 3, 4])
    np.testing.assert_equal(sdfg.jit(both)(x, taps), both(x, taps))


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_either_array_of_a_convolution_may_be_the_longer_when_it_runs(function, mode):
    def selected(x, taps):
        return function(x[x > 0], taps, mode), function(taps, x[x > 0] * 1j, mode)

    program = sdfg.compile(traced(lambda a, v: function(a, v, mode), (4,), "M", dtype="int32"))
    jitted, taps = sdfg.jit(selected), np.array([3, 1, 4, 2], np.int32)
    for length in range(1, 8):
        x = np.arange(length - 7, length + 1, dtype=np.int32)
        np.testing.assert_array_equal(program(taps, x[-length:]), function(taps, x[-length:], mode), strict=True)
        agrees(jitted, x, taps)
    with pytest.raises(ValueError, match="cannot be empty"):
        program(taps, taps[:0])


def test_a_transient_has_one_start_in_both_branches():
    builder = sdfg.Builder("f")
    x = builder.input("x", "int32", (2,))
    builder.add_container("t", sdfg.Array("int32", (1,)))
    builder.add_container("y", sdfg.Array("int32", (1,)), "result")
    for branch, combine in ((builder.if_(x[0] > 0), "add"), (builder.else_(), "min")):
        with branch:
            assign(builder, ("t", 0), lambda a: a, ("x", 1), combine=combine)
            assign(builder, ("y", 0), lambda a: a, ("t", 0))
    program = sdfg.compile(builder.finish())
    assert [program(np.array([sign, 5], np.int32))[0] for sign in (1, -1)] == [5, 0]


def test_a_convolution_keeps_bfloat16():
    x, taps = (np.arange(length).astype(ml_dtypes.bfloat16) for length in (9, 3))
    found = sdfg.jit(lambda x, taps: np.convolve(x, taps))(x, taps)
    np.testing.assert_array_equal(found, np.convolve(x, taps), strict=True)


def test_a_time_loop_over_a_reversed_array_stays_inside_its_buffers():
    def shift(a, steps):
        for _ in range(steps):
            a[1:, 1:] -= a[:-1, :-1]

    jitted = sdfg.jit(shift)
    found, wanted = (np.arange(1600).reshape(40, 40)[::-1, ::-1] for _ in range(2))
    with mock.patch.object(Storage, "allocate", autospec=True, side_effect=Storage.allocate) as allocate:
        jitted(found, 5)
    shift(wanted, 5)
    np.testing.assert_array_equal(found, wanted)
    views = [storage.function.module.containers[name].view for (storage, name), _ in allocate.call_args_list]
    assert views
    assert all(span(view)[0] == 0 for view in views)


def test_a_result_that_must_be_empty_needs_no_write():
    builder = sdfg.Builder("f")
    x = builder.input("x", "float32", ("N",))
    builder.require(-x.view.shape[0], "x must be empty")
    builder.output("y", x + 1)
    graph = sdfg.loads(sdfg.dumps(sdfg.optimize(builder.finish())))
    assert graph.body == (Discard("y"),)
    assert sdfg.compile(graph)(np.ones(0, np.float32)).shape == (0,)


@pytest.mark.parametrize("length", [3, 5, 7, 13])
def test_a_masked_load_stays_before_the_store_that_follows_it(length):
    def sum_then_square(x):
        total = x.sum()
        x *= x
        return total

    with machine(whim=1170171):  # which gives even so short a loop to the lanes
        agrees(sdfg.jit(sum_then_square), np.arange(length, dtype=np.float32))


def test_no_expansion_binds_the_name_of_a_size_from_data():
    graph = sdfg.jit(lambda x: np.flatnonzero(sdfg.ops.topk(x, 2)[1] > 3)).graph(np.arange(232))
    assert sdfg.compile(sdfg.loads(sdfg.dumps(sdfg.expand(graph))))(np.arange(232)).tolist() == [0, 1]


def test_an_axis_of_one_element_does_not_fix_its_stride_for_other_sizes():
    def clear(x):
        x[...] = 0

    graph = sdfg.jit(clear, dynamic=True).graph(np.ones((4, 1, 6))[..., 3:])
    x = np.ones((4, 2, 6))
    sdfg.compile(sdfg.loads(sdfg.dumps(sdfg.expand(graph))))(x[..., 3:])
    assert x.sum(axis=(0, 1)).tolist() == [8, 8, 8, 0, 0, 0]


def test_the_copy_of_a_rebound_argument_does_not_hide_an_overlap():
    def shift(x, y, steps):
        for _ in range(steps):
            x += 1
            x[1:] = y[:-1]
            y = x.copy()

    jitted, x = sdfg.jit(shift), np.arange(8.0)
    agrees(jitted, x, x * 2, np.array(2))
    with pytest.raises(sdfg.UnsupportedError, match="'x', 'y' overlap"):
        jitted(x, x, np.array(2))


def test_a_sort_that_is_alone_in_its_scope_keeps_its_output():
    jitted, x = function_of("np.sort((y := np.cumsum(x, -1))[y > -2])", {"x": floats(0, 17, 5, 8)}, dynamic=True)
    agrees(jitted, x)
    agrees(jitted, floats(1, 2, 3, 8))


def test_a_map_does_not_race_along_an_axis_that_another_limits_to_one_step():
    builder = sdfg.Builder("f")
    x = builder.input("x", "float32", ("B", "H", "T", "D"))
    builder.output("y", sdfg.ops.attention(x, x - 1, x * 2, causal=True, scale=0.25))
    graph = sdfg.optimize(builder.finish())
    assert sdfg.loads(sdfg.dumps(graph)) == graph


def test_a_local_whose_copies_overflow_is_not_taken_for_a_small_one():
    builder = sdfg.Builder("f")
    x, w = builder.input("x", "float32", ("B", 2, 6, "N")), builder.input("w", "float32", (4, 2, 3, 3))
    builder.output("y", sdfg.ops.conv2d(x, w, stride=2, padding=1))
    padded_rows_made_huge = re.sub(r"\b8\b", str(2**62), sdfg.dumps(sdfg.optimize(builder.finish()), sources=False))
    with machine(small=True, fenced=True), pytest.raises(MemoryError):
        sdfg.compile(sdfg.loads(padded_rows_made_huge))(floats(7, 2, 6, 70, dtype="f4"), floats(4, 2, 3, 3, dtype="f4"))


@pytest.mark.parametrize("count", [100, 200])
def test_selections_that_nest_too_deeply_are_refused(count):
    text = ", ".join(f"(x := x[x > {step}]).size" for step in range(count))
    function, x = function_of(text, {"x": floats(9)})
    with pytest.raises(sdfg.UnsupportedError, match="nests too deeply"):
        function(x)


def sorted_maxima(x, y):
    for row in range(x.shape[0]):
        x[row] += 1
    return np.sort((x @ y).max(-1), None)


def less_first_column(x):
    for column in range(x.shape[-1] - 1, 0, -2):
        x[..., column] += x[..., column - 1]
    x[...] -= x[..., :1] * x[-1]


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (lambda x, y: x @ y, (np.ones(3, complex), np.ones((3, 0), complex))),
        (sorted_maxima, (np.ones((0, 5, 17), int), np.ones((0, 17, 5), int))),
        (less_first_column, (np.ones((9, 7, 0), int),)),
        (lambda x: (x[x > 0], np.convolve((x @ np.ones((0, 17))).ravel(), [2], "same")), (np.ones((17, 0)),)),
        (lambda x: np.argwhere(x > 1), (np.ones((1, 8, 0, 2)),)),
        (lambda x, y: (rest := x[..., 2:] - x[..., :-2])[rest != y] * 2, (np.ones((3, 1, 1)), np.ones((3, 1, 1)))),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_what_the_requirements_keep_from_running_is_no_fault(function, arguments, dynamic):
    graph = sdfg.optimize(sdfg.jit(function, dynamic=dynamic).graph(*arguments))
    assert sdfg.loads(sdfg.dumps(graph)) == graph


def test_a_map_inside_an_empty_one_does_not_race():
    builder, x = sdfg.Builder("f"), np.ones(2)
    builder.add_container("x", sdfg.Array("float64", (2,)), role="argument")
    with builder.map(i=0), builder.map(j=2) as j:
        assign(builder, ("x", 0), lambda v: v + 1, ("x", j))
    sdfg.compile(sdfg.loads(sdfg.dumps(builder.finish())))(x)
    assert x.tolist() == [1, 1]


def test_fusing_renames_an_index_in_the_size_of_a_local():
    builder, size = sdfg.Builder("f"), symbol("N")
    builder.add_container("x", sdfg.Array("float64", (size,)), role="argument")
    for name in "ij":
        with builder.map(**{name: size}) as at:
            builder.add_container(f"row_{name}", sdfg.Array("float64", (at + 1,)))
            assign(builder, (f"row_{name}", at), lambda v: v + 1, ("x", at))
            assign(builder, ("x", at), lambda v: v * 2, (f"row_{name}", at))
    fused, x = sdfg.transforms.Fuse(0, 1).apply(builder.finish()), np.arange(3.0)
    sdfg.compile(sdfg.loads(sdfg.dumps(fused)))(x)
    assert x.tolist() == [6, 10, 14]


def test_a_proof_that_fails_does_not_try_all_triples_of_margins():
    first, *others = (symbol(f"n{number}") for number in range(60))
    facts = Facts([*(first * 2 - other for other in others), first - others[0] - others[1]])
    with mock.patch.object(Facts, "_prove", autospec=True, side_effect=Facts._prove) as prove:
        assert not facts.nonnegative(first * 9 - 1)
        assert facts.nonnegative(first - others[0] - others[1])  # by the last margin, once the steps are spent
    assert prove.call_count < 5 * MOST_STEPS


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("cpu", ["host", "x86-64", "x86-64-v2"])
def test_a_choice_between_scalars_reads_no_more_than_those(cpu, dtype):
    def choose(x, y, z):
        return np.where(x[0] == 0, y[0], x[0]), np.where(x[0] < 0, x[0], z[0])

    with machine(cpu):
        assert sdfg.jit(choose)(*(guarded(np.array([value], dtype)) for value in (0, 5, 7))) == (5, 7)


def test_a_loop_with_offsets_from_data_may_hold_a_sort():
    def shift(x, a, places):
        for i in range(1, len(x) - 1):
            for j in range(len(x)):
                a[j, places[i]] = a[j - 1, places[i]]
                a[:, j - 1] = np.sort(x + a[i, j])

    agrees(sdfg.jit(shift), floats(23), floats(23, 23), np.arange(23)[::-1].copy())


@pytest.mark.parametrize("whim", range(4))
def test_a_table_that_each_lane_reads_at_its_own_place_is_not_copied_without_end(whim):
    builder = sdfg.Builder("f")
    places, _ = builder.input("places", "int64", ("N", 3)), builder.input("table", "float32", (3, 20))
    builder.add_container("y", sdfg.Array("float32", (3, "N")), "result")
    [length, _] = places.view.shape
    row = Map((Axis("i", 3), Axis("j", length)), ())
    with builder.scope(row):
        i, j = (axis.at for axis in row.axes)
        place = builder.bind(clamp(read(builder.containers["places"].at(j, i)), 0, 19))
        builder.emit(Tasklet(builder.containers["y"].at(i, j), read(builder.containers["table"].at(i, place))))
    places, table = np.arange(600).reshape(200, 3) % 20, floats(3, 20, dtype="f4")
    with machine(small=True, whim=whim):
        found = sdfg.compile(builder.finish())(places, table)
    np.testing.assert_array_equal(found, np.take_along_axis(table, places.T, 1))
