"""Arguments, results and versions of jitted functions."""

import collections
import copy
import dataclasses
import functools
import pickle
import threading
import traceback
import weakref

import numpy as np
import pytest
from jit_checks import agrees, floats

import sdfg

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True, slots=True)
class Layer:
    weight: np.ndarray
    bias: np.ndarray
    scale: float = 1.0

    def __call__(self, x):
        return np.tanh(x @ self.weight + self.bias) * self.scale


@sdfg.jit
def doubled(x):
    return 2 * x


def tripled(x):
    return 3 * x


def test_floats_never_recompile():
    axpy = sdfg.jit(lambda x, y, a=2.0, *, b=0.0: a * x + y + b)
    x, y = floats(9, dtype="f4"), floats(9, dtype="f4")
    for args, kwargs in [((), {}), ((3.0,), {}), ((), {"a": -0.5}), ((np.inf,), {"b": 1.5}), ((), {})] * 2:
        agrees(axpy, x, y, *args, **kwargs)
    assert axpy.compilations == 1


def test_the_type_of_a_number_decides_promotion():
    scale = sdfg.jit(lambda x, a: x * a)
    for a in (2, 2.0, True, np.float64(2), np.float32(2), np.int8(2), np.array(2.0), 2):
        agrees(scale, floats(5, dtype="f4"), a)
        agrees(scale, np.arange(5, dtype=np.int8), a)


def test_an_integer_that_changes_becomes_a_symbol():
    @sdfg.jit
    def append(cache, k, position):
        cache[:, position : position + k.shape[1]] = k
        return cache[:, : position + k.shape[1]].sum(axis=1)

    for position in range(10):
        agrees(append, floats(3, 12), floats(3, 2), position)
    assert append.compilations == 2


def test_negative_and_huge_integers():
    shift = sdfg.jit(lambda x, n: x + n)
    for n in (1, 2, -3, -4, 0, 2**70, 5, -(2**63)):
        agrees(shift, floats(4), n)


@pytest.mark.parametrize("rank", [1, 2, 3, 4])
@pytest.mark.parametrize("order", ["random", "nested"])
def test_a_hundred_shapes_cost_four_compilations_at_most(rank, order):
    function = sdfg.jit(lambda x, y, b: x * y + b)
    shapes = np.random.default_rng(rank).integers(0, 7, (100, rank)).tolist()
    for shape in sorted(shapes) if order == "nested" else shapes:
        function._version((floats(*shape), floats(*shape), floats(shape[-1])), {})
    assert function.compilations <= 4


def test_a_stencil_on_tiny_arrays_costs_four_compilations_at_most():
    function = sdfg.jit(lambda a: a[1:-1, 1:-1] + a[:-2, 2:])
    for shape in [(9, 9), (8, 9), (7, 7), (1, 7), (7, 1), (0, 0), (2, 2), (0, 3), (3, 0), (5, 6)]:
        agrees(function, floats(*shape))
    assert function.compilations <= 4


def test_sizes_where_python_wants_an_int():
    @sdfg.jit
    def diagonal(x):
        x[range(len(x)), range(len(x))] += 1
        return np.array(range(1, len(x), 2))

    flat = sdfg.jit(lambda x: x.reshape(np.prod(x.shape)) * len(x).conjugate())
    for n in (2, 3, 4):
        agrees(diagonal, floats(n, n))
        agrees(flat, floats(n, n))
    assert diagonal.compilations == 2


def test_arguments_are_not_kept_alive():
    function = sdfg.jit(lambda pair, x: pair[0] + x)
    for _ in range(2):
        x = floats(3)
        function((x,), x)
        x = weakref.ref(x)
        assert x() is None


def test_sizes_that_are_equal_only_at_first_or_become_one():
    function = sdfg.jit(lambda x, y: x[:, None] + y if len(x) > 3 else x + y)
    for m, n in [(2, 2), (3, 3), (1, 3), (3, 1), (5, 5), (6, 4), (0, 0), (0, 1), (2, 2)]:
        agrees(function, floats(m), floats(n))
    with pytest.raises(ValueError, match="broadcast"):
        function(floats(2), floats(3))


def test_dynamic_needs_one_compilation():
    function = sdfg.jit(dynamic=True)(lambda x, y, n: (x + y).sum(axis=0) * n)
    for n in (5, 2, 7, 1, 0):
        agrees(function, floats(n, n + 1), floats(n, n + 1), n)
    assert function.compilations == 1
    assert len(function.graph(floats(3, 4), floats(3, 4), 2).symbol_names) == 3


def unaligned(x):
    moved = np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, np.uint8), 1)
    moved[...] = x
    return moved


def field(x):
    records = np.zeros(x.shape, [("flag", "i1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


LAYOUTS = [
    np.asarray,
    np.asfortranarray,
    lambda x: x[::-1, ::2],
    lambda x: x[1:, 2:5],
    lambda x: np.broadcast_to(x[0], x.shape),
    lambda x: x.astype(">f8"),
    unaligned,
    field,
]


def test_one_function_takes_every_layout():
    function = sdfg.jit(lambda x: (x + 1, x.reshape(-1) * 2))
    for layout in LAYOUTS:
        agrees(function, layout(floats(4, 6)))


def test_a_view_of_an_argument_is_returned_as_a_view():
    function = sdfg.jit(lambda x: (x[1:, ::-2].T, x.reshape(-1), x))
    for layout in LAYOUTS[:-1]:
        x = layout(floats(4, 6))
        for got, expected in zip(function(x), function.__wrapped__(x), strict=True):
            np.testing.assert_array_equal(got, expected)
            assert np.shares_memory(got, x) == np.shares_memory(expected, x)
            assert got.flags.writeable == expected.flags.writeable
        assert function(x)[2] is x


def test_results_alias_each_other_as_in_numpy():
    @sdfg.jit
    def function(x):
        y = x + 1
        return y, y, y[1:], y.copy()

    for n in (4, 5, 6):
        first, second, tail, own = agrees(function, floats(n))
        assert first is second
        assert np.shares_memory(first, tail) and not np.shares_memory(first, own)


def test_results_keep_numpys_layout():
    x = floats(3, 4)
    assert agrees(sdfg.jit(lambda x: x.T + 1), x).flags.f_contiguous
    assert agrees(sdfg.jit(lambda x: (x + 1).T), x).flags.f_contiguous


def test_kinds_of_results():
    @sdfg.jit
    def function(x, a):
        sizes = {"rows": len(x), "half": a / 2, "name": "x", "none": None}
        return [x.sum(), np.asarray(x.max()), x[0, 0] > 0], sizes, Pair(a, np.arange(3)), Layer(x * 2, x[0] + a)

    for n in (2, 3):
        agrees(function, floats(n, 3), 1.5)


def test_containers_and_objects_as_arguments():
    @sdfg.jit
    def function(layers, inputs, *more, **named):
        x = inputs["x"] + sum(more) + named["pair"].second
        for layer in layers:
            x = layer(x)
        return dataclasses.replace(layers[0], bias=x)

    for scale in (1.0, 2.0):
        layers = [Layer(floats(3, 3), floats(3), scale) for _ in range(2)]
        agrees(function, layers, {"x": floats(3)}, floats(3), 1.0, pair=Pair(None, floats(3)))
    assert function.compilations == 1
    agrees(function, layers[:1], {"x": floats(3)}, pair=Pair(None, 2))


class Base:
    gain = 2.0

    def __init__(self):
        self.__weight = floats(3)

    @property
    def weight(self):
        return self.__weight * self.gain

    def forward(self, x):
        return x * self.weight


class Model(Base):
    @sdfg.jit
    def forward(self, x):
        return self.step(super().forward(x))

    @sdfg.jit
    def step(self, x):
        return doubled(x) + np.zeros(len(x))


def test_methods():
    x = floats(3)
    for model in (Model(), Model()):
        np.testing.assert_allclose(model.forward(x), 2 * x * model.weight)
    assert model.forward.compilations == 1
    assert isinstance(model.forward.explain(x), str)


def test_other_callables():
    x = floats(3)
    agrees(sdfg.jit(np.exp), x)
    agrees(sdfg.jit(functools.partial(lambda a, x: a * x, floats(3))), x)
    agrees(sdfg.jit(Layer(floats(3, 3), floats(3))), x)
    agrees(sdfg.jit(Base().forward), x)
    agrees(sdfg.jit(doubled), x)
    agrees(sdfg.jit(lambda xp, x: xp.exp(x) + xp.ones(3)), np, x)


def test_fresh_closures_do_not_keep_recompiling():
    apply = sdfg.jit(lambda function, x: function(x))
    for a in (1.0, 2.0, 3.0, 4.0):
        agrees(apply, lambda x, a=a: a * x, floats(3))
    assert apply.compilations == 2


def test_types_look_as_they_do_in_python():
    @sdfg.jit
    def function(x, a, items):
        seen = (isinstance(x, np.ndarray), isinstance(a, float), type(items) is list, np.isscalar(x.sum()))
        return seen, type(x.sum()), x is items[0]

    x = floats(3)
    for other in (x, x.copy(), x):
        assert function(x, 1.0, [other]) == function.__wrapped__(x, 1.0, [other])


def test_python_may_look_into_constant_arrays_and_numpy_integers():
    agrees(sdfg.jit(lambda x: x.transpose(np.argsort([1, 2, 0])) + np.hanning(3)), floats(2, 3, 4))
    function = sdfg.jit(lambda x, n: np.ones(n) * x)
    for n in np.arange(1, 3):
        agrees(function, floats(1), n)


def test_overlapping_arguments():
    def function(a, b):
        a += b
        a[0] = b[-1]
        return b * 2

    jitted = sdfg.jit(function)
    for split in (
        lambda x: (x[:4], x[4:]),
        lambda x: (x[:4], x[:4]),
        lambda x: (x[1:5], x[:4]),
        lambda x: (x, x[::-1]),
    ):
        got = floats(8)
        expected = got.copy()
        np.testing.assert_array_equal(jitted(*split(got)), function(*split(expected)))
        np.testing.assert_array_equal(got, expected)


def test_bad_calls_raise_what_numpy_would():
    @sdfg.jit
    def function(x):
        x += 1

    function(floats(3))
    with pytest.raises(ValueError, match="read-only"):
        function(np.broadcast_to(floats(3), 3))
    with pytest.raises(TypeError, match="function"):
        sdfg.jit(function.__wrapped__)()
    with pytest.raises(TypeError):
        function(floats(3), 1)
    with pytest.raises(sdfg.UnsupportedError, match="MaskedArray"):
        function(np.ma.array(floats(3)))


def test_a_traceback_shows_the_users_line():
    def inner(x):
        return x + np.ones(2)

    with pytest.raises(ValueError) as caught:
        sdfg.jit(lambda x: inner(x))(floats(3))
    lines = [frame.line for frame in traceback.extract_tb(caught.tb) if frame.name == "inner"]
    assert lines == ["return x + np.ones(2)"]


def test_dlpack_is_not_copied():
    class Foreign:
        def __init__(self, array):
            self.__dlpack_device__, self.__dlpack__ = array.__dlpack_device__, array.__dlpack__

    @sdfg.jit
    def function(x):
        x += 1

    x = np.zeros(3)
    for value in (Foreign(x), x, Foreign(x)):
        function(value)
    assert x.tolist() == [3, 3, 3] and function.compilations == 1
    Foreign.requires_grad = True
    with pytest.raises(TypeError, match="gradients"):
        function(Foreign(x))


def test_the_graph_stands_alone():
    weight = floats(3)
    function = sdfg.jit(lambda x, eps=0.5: (x * weight + eps, x[1:]))
    x = floats(3)
    expected = copy.deepcopy(function(x))
    program = sdfg.compile(function.graph(x))
    weight += 1
    for got, wanted in zip(program(x), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_submit_profile_and_pickle():
    x = floats(3)
    np.testing.assert_array_equal(doubled.submit(x).result(), 2 * x)
    assert str(doubled.profile(x))
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    agrees(pickle.loads(pickle.dumps(sdfg.jit(tripled))), x)


def test_a_builders_tensors_pass_through():
    builder = sdfg.Builder("outer")
    builder.output("y", doubled(builder.input("x", "float64", (3,))))
    assert sdfg.compile(builder.finish())(np.ones(3)).tolist() == [2, 2, 2]


def test_disabled(monkeypatch, capsys):
    monkeypatch.setenv("SDFG_DISABLE_JIT", "1")
    sdfg.jit(lambda x: print(x))(3)
    assert capsys.readouterr().out == "3\n"


def test_racing_threads_compile_once():
    function, x = sdfg.jit(tripled), floats(100)
    barrier, results = threading.Barrier(8), []

    def work():
        barrier.wait()
        results.append(function(x))

    threads = [threading.Thread(target=work) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(results, [3 * x] * 8)
    assert function.compilations == 1


def test_lambdas_on_one_line_are_told_apart():
    signs = lambda x: np.abs(x), lambda x: -np.abs(x), lambda x: np.abs(-x) + 1, lambda x: np.abs(x) + 1
    sums = lambda x: x + np.ones(3), lambda x: x - np.ones(3)
    parts = lambda d: d["T"], lambda d: d.T
    choices = lambda x, c: x if c else -x, lambda x, c: x if not c else -x
    x = np.arange(3.0)
    for function, *arguments in [*((f, x) for f in signs + sums), (parts[1], x), *((f, x, True) for f in choices)]:
        agrees(sdfg.jit(function), *arguments)


def reads_past_the_end(x, at):
    total = 0.0
    for i in range(len(x)):
        total += x[i + at[0]]
    return total


def writes_past_the_end(x, at):
    for i in range(len(at)):
        x[2 * i + 1] = at[i]


@pytest.mark.parametrize(
    ("function", "first", "index"),
    [
        (reads_past_the_end, 3, 50),
        (writes_past_the_end, 3, 51),
        (lambda x, at: x[at], -77, -77),
        (lambda x, at: x[at[::-1]], 50, 50),
        (lambda x, at: x[:, None][at[0]] + 1, 90, 90),
        (lambda x, at: np.add.at(x, at, 1), 2**40, 2**40),
    ],
)
def test_an_index_error_shows_the_index_and_the_size(function, first, index):
    with pytest.raises(IndexError, match=f"index {index} is out of bounds for .* with size 50 .*calls.py"):
        sdfg.jit(function)(np.ones(50), np.array([first, *range(40)]))


@pytest.mark.parametrize("mode", ["raise", "call"])
def test_floating_point_errors_cannot_be_trapped(mode):
    @sdfg.jit
    def inverse(x, mode):
        with np.errstate(divide=mode):
            return 1 / x

    with pytest.raises(sdfg.UnsupportedError, match=f"np.errstate with the mode '{mode}'"):
        inverse(np.zeros(1), mode)
    with pytest.raises(sdfg.UnsupportedError, match="seterr"):
        sdfg.jit(lambda x: np.seterr(mode))(np.zeros(1))
    assert inverse(np.zeros(1), "ignore") == np.inf
