"""Calling programs. Most calls are made twice: the first goes through Python, and the second is native."""

import copy
import pickle
import sys

import ml_dtypes
import numpy as np
import pytest
from call_graphs import add_into, double, traced

import sdfg

pytestmark = pytest.mark.usefixtures("target")

TWICE = range(2)
POINTER = sdfg.Pointer("float32")


def ones(*shape):
    return np.ones(shape, np.float32)


def python_calls(function, *arguments, **named):
    """How many Python functions a call runs."""
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        function(*arguments, **named)
    finally:
        sys.setprofile(None)
    return events.count("call")


@pytest.fixture
def add():
    program = sdfg.compile(add_into())
    program(ones(2, 3), ones(2, 3), ones(2, 3))
    return program


@pytest.fixture
def flat_add():
    program = sdfg.compile(add_into(POINTER))
    program(ones(6), ones(6), ones(6), M=2, N=3)
    return program


def test_arguments_go_by_position_or_name():
    subtract = sdfg.compile(add_into(op="sub"))
    a, b = ones(2, 3) * 5, ones(2, 3)
    for _ in TWICE:
        for call in (
            lambda y: subtract(a, b, y),
            lambda y: subtract(a, y=y, b=b),
            lambda y: subtract(y=y, b=b, a=a, N=3),
        ):
            y = ones(2, 3)
            assert call(y) is None
            assert (y == 4).all()


@pytest.mark.cpu
def test_a_repeated_call_runs_no_python(flat_add, add):
    assert python_calls(flat_add, ones(6), ones(6), y=ones(6), N=3, M=2) == 0
    for a, y in [(ones(2, 3), ones(2, 3)), (ones(3, 2).T, ones(2, 6)[:, ::2]), (same := ones(2, 3), same)]:
        add(a, a, y)
        assert python_calls(add, a, a, y) == 0


@pytest.mark.parametrize(
    ("arguments", "named", "error", "message"),
    [
        ((ones(2, 3),), {}, TypeError, "missing the arguments 'b'"),
        ((ones(2, 3),) * 4, {}, TypeError, "takes 3 arguments by position; got 4"),
        ((ones(2, 3),) * 2, {"a": ones(2, 3)}, TypeError, "two values for the argument 'a'"),
        ((ones(2, 3),) * 2, {"K": 1}, TypeError, "no argument or symbol 'K'"),
        ((ones(2, 3), np.ones((2, 3))), {}, TypeError, "'b' must have the dtype float32; got float64"),
        ((ones(2, 3), np.ones((2, 3), np.int32)), {}, TypeError, "got int32"),
        ((ones(2, 3), [[1.0] * 3] * 2), {}, TypeError, "'b' must be an array of float32; got list"),
        ((ones(2, 3), None), {}, TypeError, "got NoneType"),
        ((ones(2, 3), np.ma.ones((2, 3), np.float32)), {}, TypeError, "masked"),
        ((ones(2, 3), ones(6)), {}, ValueError, r"'b' must have the shape \[M, N\]; got \(6,\)"),
        ((ones(2, 3), ones(2, 4)), {}, ValueError, r"where M = 2, N = 3; got \(2, 4\)"),
        ((ones(2, 3),) * 2, {"N": 4}, ValueError, "N = 4"),
        ((ones(2, 3),) * 2, {"N": 3.0}, TypeError, "must be an integer"),
    ],
)
def test_a_bad_call_writes_nothing(add, arguments, named, error, message):
    y = ones(2, 3)
    with pytest.raises(error, match=message):
        add(*arguments, y=y, **named)
    assert (y == 1).all()


@pytest.mark.parametrize(
    ("b", "sizes", "error", "message"),
    [
        (ones(5), {"M": 2, "N": 3}, ValueError, "'b' is too short"),
        (ones(6), {"M": 2**32, "N": 2**32}, ValueError, "too short"),
        (ones(6), {"M": 2**64 + 2, "N": 3}, ValueError, "'M' must be from 0"),
        (ones(6), {"M": -2, "N": -3}, ValueError, "must be from 0"),
        (ones(6), {"M": 2}, TypeError, "cannot read 'N'"),
        (ones(12)[::2], {"M": 2, "N": 3}, ValueError, "C-contiguous"),
    ],
)
def test_bad_flat_buffers_and_sizes(flat_add, b, sizes, error, message):
    y = ones(6)
    with pytest.raises(error, match=message):
        flat_add(ones(6), b, y, **sizes)
    assert (y == 1).all()


def test_a_pointer_takes_any_shape_and_more_than_enough(flat_add):
    for _ in TWICE:
        y = ones(3, 3)
        flat_add(ones(1, 2, 3), ones(7), y, M=np.int32(2), N=3)
        assert y.ravel().tolist() == [2] * 6 + [1] * 3


def test_a_read_only_argument_is_never_written(add):
    frozen = ones(2, 3)
    frozen.flags.writeable = False
    add(frozen, frozen, ones(2, 3))
    with pytest.raises(ValueError, match="'y' is read-only"):
        add(ones(2, 3), ones(2, 3), frozen)


def test_symbols_are_solved_from_expressions():
    M, N = sdfg.symbols("M N")
    program = sdfg.compile(traced(lambda x, y: (x + x, y + y), x=("int32", (M * N + 1,)), y=("int32", (2 * N,))))
    for x, y in [(13, 8), (1, 2), (7, 4), (7, 4)]:
        assert [r.shape for r in program(np.ones(x, np.int32), np.ones(y, np.int32))] == [(x,), (y,)]
    for x, y in [(8, 4), (7, 5), (0, 4), (1, 0)]:
        assert not program.accepts(np.ones(x, np.int32), np.ones(y, np.int32))
        with pytest.raises((ValueError, TypeError)):
            program(np.ones(x, np.int32), np.ones(y, np.int32))


def test_requirements_are_checked():
    program = sdfg.compile(traced(lambda x: x.max(), x=("float32", ("N",))))
    assert program(ones(3)) == 1
    assert not program.accepts(ones(0))
    with pytest.raises(ValueError, match="N = 0"):
        program(ones(0))


@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [
        ("float64", [0.1, 3, np.float64(2), np.array(7.0)], [np.float32(1), "1"]),
        ("float32", [0.1, True, np.float32(2)], [np.int8(1), 1j]),
        ("bfloat16", [0.5, ml_dtypes.bfloat16(3)], [np.float16(1)]),
        ("int8", [5, -64, np.int8(2)], [1.0, np.int64(1), 128, 2**70]),
        ("uint64", [2**62 + 1, 0], [-1]),
    ],
)
def test_scalar_arguments_and_results(dtype, good, bad):
    program = sdfg.compile(double(dtype, ()))
    for value in good * 2:
        result, expected = program(value), np.dtype(dtype).type(value) * np.dtype(dtype).type(2)
        assert (type(result), result) == (type(expected), expected)
    for value in bad:
        with pytest.raises((TypeError, OverflowError)):
            program(value)


def test_results_are_ordinary_arrays_of_the_callers():
    program = sdfg.compile(traced(lambda x: (x + x, x.sum(), x.T * x.T), x=("float32", ("M", "N"))))
    kept = [program(ones(2, 3) * scale) for scale in (1, 2, 3)]
    for scale, (twice, total, squares) in zip((1, 2, 3), kept, strict=True):
        assert type(twice) is np.ndarray and twice.base is None
        assert twice.flags.owndata and twice.flags.writeable and twice.flags.c_contiguous
        assert (twice.tolist(), total, squares.tolist()) == ([[2 * scale] * 3] * 2, 6 * scale, [[scale**2] * 2] * 3)
    grown = program(ones(2, 3))[0]
    grown.resize(5000, refcheck=False)
    assert grown.tolist() == [2] * 6 + [0] * 4994


def test_a_result_that_cannot_be_allocated():
    program = sdfg.compile(traced(lambda x: np.broadcast_to(x, (sdfg.symbols("N"),)), x=("float32", ())))
    assert program(1.0, N=2**20).sum() == 2**20
    for _ in TWICE:
        with pytest.raises(MemoryError):
            program(1.0, N=2**50)
        with pytest.raises(ValueError, match="too big"):
            program(1.0, N=2**62)


def test_a_failed_check_raises_its_error():
    program = sdfg.compile(traced(lambda x, index: x[index], x=("float32", ("N",)), index=("int64", ("K",))))
    for _ in TWICE:
        assert program(ones(3), np.array([2, -1])).tolist() == [1, 1]
        with pytest.raises(IndexError):
            program(ones(3), np.array([2, 3]))


def test_any_name_is_a_keyword():
    names = ("self", "a b", 'x"); }', "größe")
    program = sdfg.compile(traced(lambda a, b, c, d: a + b + c + d, **dict.fromkeys(names, ("float32", ("lambda",)))))
    for _ in TWICE:
        assert program(**{"".join(name): ones(2) for name in names}, **{"lambda": 2}).tolist() == [4, 4]


@pytest.mark.cpu
def test_source_explain_and_profile():
    program = sdfg.compile(double())
    assert "define i32 @run" in program.source()
    assert "kernel 1" in program.explain(ones(100))
    profile = program.profile(ones(100_000))
    assert len(profile) == 1 and profile.seconds > 0 and "100%" in str(profile)


def test_submit_gives_a_future():
    program = sdfg.compile(double())
    assert program.submit(x=ones(2)).result().tolist() == [2, 2]
    assert isinstance(program.submit(ones(2, 2)).exception(), ValueError)


@pytest.mark.parametrize("duplicate", [copy.copy, lambda program: pickle.loads(pickle.dumps(program))])
def test_programs_can_be_copied_and_pickled(duplicate):
    program = sdfg.compile(traced(lambda x: x + np.float32([1, 2]), x=("float32", (2,))), optimize=False)
    program(ones(2))
    twin = duplicate(program)
    assert twin(duplicate(ones(2))).tolist() == [2, 3] and not twin.optimize


@pytest.mark.parametrize("use", [sdfg.compile, sdfg.optimize, sdfg.dumps])
def test_a_jitted_function_in_place_of_its_graph(use):
    with pytest.raises(TypeError, match=r"f\.graph\(\*args\)"):
        use(sdfg.jit(lambda x: x + 1))


def test_compile_refuses_what_it_does_not_know():
    with pytest.raises(TypeError, match="expected a Graph"):
        sdfg.compile(sdfg.Builder("unfinished"))
    with pytest.raises(ValueError, match="unknown target 'abacus'"):
        sdfg.compile(double(), target="abacus")
