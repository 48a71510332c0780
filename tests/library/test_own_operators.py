"""Operators that are defined outside the package, in the short form and the long."""

from typing import Literal

import numpy as np
import pytest

import sdfg
from sdfg import library
from sdfg.testing import check_operator

X = np.linspace(-3, 3, 24, dtype=np.float32).reshape(4, 6)


def graph_of(function, *types):
    builder = sdfg.Builder("own")
    builder.output("y", function(*(builder.input(f"x{n}", *type) for n, type in enumerate(types))))
    return builder.finish()


@sdfg.operator("test.mish")
def mish(x):
    return x * np.tanh(np.log1p(np.exp(x)))


@sdfg.operator
def blend_and_peak(first, *others, weight=0.5, floor=None):
    return first * weight + sum(others), first.max(axis=-1) if floor is None else first.max(axis=-1) + floor


@sdfg.register
class Total(sdfg.Operator):
    name = "test.total"
    inputs = ("x", "bias?", "*more")

    sign: Literal[1, -1] = 1
    scales: tuple[float, ...] = ()

    def compute(self, x, bias, *more):
        return self.sign * (x + (0 if bias is None else bias) + sum(more)) * float(np.prod(self.scales))

    reference = compute


@sdfg.register
class Pairs(sdfg.Operator):
    """Its own loops, which rely on the format that it asks for."""

    name = "test.pairs"
    formats = ({"x": ("float32", "C"), "Y": "float32"}, {"x": ("float64", "C"), "Y": "float64"})

    def infer(self, x):
        return sdfg.Array(x.dtype, (x.shape[0], x.shape[1] // 2))

    def expand(self, emit, x, y):
        assert x.strides[1] == 1 and x.dtype == y.dtype and x.dtype.itemsize >= 4
        with emit.map(*y.shape) as (row, pair):
            y[row, pair] = x[row, 2 * pair] - x[row, 2 * pair + 1]

    def reference(self, x):
        return x[:, : x.shape[1] - 1 : 2] - x[:, 1::2]


@sdfg.register
class Horner(sdfg.Operator):
    name = "test.horner"
    static_shapes = True

    def compute(self, x):
        total = x[0]
        for row in range(1, x.shape[0]):
            total = total * 0.5 + x[row]
        return total

    def infer(self, x):
        return sdfg.Array(x.dtype, x.shape[1:])

    reference = compute


@sdfg.register
class Marked(sdfg.Operator):
    """Each implementation leaves its own mark, to show which was picked."""

    name = "test.marked"
    implementations = (
        sdfg.Implementation(compute=lambda self, x: x * 0 + 1, supports=lambda self, target, x: "only for a GPU"),
        sdfg.Implementation(
            compute=lambda self, x: x * 0 + 2, supports=lambda self, target, x: None if x.shape == (4, 6) else "4 by 6"
        ),
        sdfg.Implementation(compute=lambda self, x: x * 0 + 3, formats=({"x": "float32"},)),
    )


def test_the_short_form_runs_saves_and_fuses():
    expected = X * np.tanh(np.log1p(np.exp(X)))
    np.testing.assert_allclose(mish(X), expected, rtol=1e-5)
    graph = sdfg.loads(sdfg.dumps(sdfg.jit(lambda x: mish(x) * 2).graph(X)))
    assert "test.mish" in str(graph)
    assert sum(isinstance(each, sdfg.Map) for each in sdfg.optimize(graph).walk()) == 1
    np.testing.assert_allclose(sdfg.compile(graph)(X), expected * 2, rtol=1e-5)
    check_operator(mish, dtypes=["float32"], targets=["cpu"])


def test_the_short_form_takes_variadic_inputs_attributes_and_several_outputs():
    blended, peak = blend_and_peak(X, X, X, weight=2, floor=1.0)
    np.testing.assert_allclose(blended, 4 * X, rtol=1e-6)
    np.testing.assert_allclose(peak, X[:, -1] + 1)
    check_operator(blend_and_peak, ("M", "N"), ("N",), dtypes=["float32"], weight=3.0, targets=["cpu"])


def test_a_decision_on_a_size_specialises_under_jit():
    @sdfg.operator("test.halve_long")
    def halve_long(x):
        return x / 2 if x.shape[0] > 4 else x

    for length in (3, 8, 9, 2):
        assert halve_long(np.ones(length))[0] == (0.5 if length > 4 else 1)


def test_the_long_form_inside_jit_follows_what_it_captures():
    held = [Total(sign=1)]
    both = sdfg.jit(lambda x, scale: held[0](x) + Total(scales=(scale,))(x))
    np.testing.assert_allclose(both(X, 2.0), 3 * X, rtol=1e-6)
    held[0] = Total(sign=-1)
    np.testing.assert_allclose(both(X, 4.0), 3 * X, rtol=1e-6)
    assert "test.total" in str(both.graph(X, 4.0))


def test_optional_and_variadic_inputs():
    np.testing.assert_allclose(Total(sign=-1)(X, None, X, X), -3 * X, rtol=1e-6)
    np.testing.assert_allclose(Total(scales=[2, 3])(X, 1.0), (X + 1) * 6, rtol=1e-6)
    check_operator(Total, ("M", "N"), None, ("N",), ("M", 1), dtypes=["float64"], scales=(0.5,), targets=["cpu"])
    with pytest.raises(TypeError, match="needs an array as its input 'x'"):
        Total()()


@pytest.mark.parametrize(
    ("attributes", "error", "message"),
    [
        ({"sign": 2}, ValueError, "'sign' of test.total must be 1 or -1; got 2"),
        ({"scales": ("a",)}, TypeError, r"tuple of \(a float, ...\)"),
    ],
)
def test_attributes_are_checked(attributes, error, message):
    with pytest.raises(error, match=message):
        Total(**attributes)


def test_special_floats_survive_saving():
    graph = graph_of(Total(scales=(float("nan"), -0.0, float("inf"))), ("float32", (3,)))
    assert sdfg.loads(sdfg.dumps(graph)) == graph
    assert Total(scales=(0.0,)) != Total(scales=(-0.0,))


def test_conversions_to_a_listed_format_are_inserted():
    check_operator(Pairs, targets=["cpu"])
    np.testing.assert_allclose(Pairs()(X.T), X.T[:, ::2] - X.T[:, 1::2])


def test_static_shapes():
    check_operator(Horner, dtypes=["float32"], sizes=(1, 2, 5), examples=3, targets=["cpu"])
    for rows in (2, 3, 4):
        np.testing.assert_allclose(Horner()(X[:rows]), Horner().reference(X[:rows]), rtol=1e-6)
    with pytest.raises(sdfg.UnsupportedError, match="needs static shapes"):
        sdfg.expand(graph_of(Horner(), ("float32", ("M", "N"))))


def test_the_first_implementation_that_does_not_decline_is_used():
    assert Marked()(X)[0, 0] == 2
    half = Marked()(X[0].astype(np.float16))
    assert (half[0], half.dtype) == (3, np.float16)
    with pytest.raises(
        sdfg.UnsupportedError, match=r"test_own_operators.py.*only for a GPU; 4 by 6; none of the formats"
    ):
        Marked()(np.ones(3))


def test_one_program_picks_an_implementation_for_each_call():
    graph = graph_of(Marked(), ("float32", ("M", "N")))
    program = sdfg.compile(graph)
    assert [program(x)[0, 0] for x in (X, X[:3], X, X.T.copy())] == [2, 3, 2, 3]
    assert sdfg.compile(sdfg.expand(graph))(X)[0, 0] == 3


def test_check_operator_passes_over_what_is_declined():
    @sdfg.register
    class Long(sdfg.Operator):
        name = "test.long"

        def supports(self, target, x):
            return None if x.shape[0] > 4 else "too short"

        def compute(self, x):
            return x + 1

        def reference(self, x):
            return x + (len(x) > 4)

    check_operator(Long, ("N",), dtypes=["float32"], sizes=(2, 9), targets=["cpu"])
    with pytest.raises(AssertionError, match=r"declined every example.*too short"):
        check_operator(Long, ("N",), dtypes=["float32"], sizes=(2,), examples=1, targets=["cpu"])


def test_loading_names_an_operator_that_is_not_registered():
    text = sdfg.dumps(graph_of(mish, ("float32", (3,))))
    with pytest.raises(sdfg.GraphError, match="'softmax' is not registered"):
        sdfg.loads(text.replace("test.mish", "softmax"))


def test_a_name_is_registered_once_but_a_definition_may_run_again():
    def define(factor):
        @sdfg.operator("test.scaled")
        def scaled(x):
            return x * factor

        return scaled

    assert [define(factor)(np.ones(1))[0] for factor in (2, 3)] == [2, 3]
    with pytest.raises(sdfg.GraphError, match="already registered"):
        sdfg.operator("test.scaled")(lambda x: x)


def test_a_user_may_take_a_built_in_name():
    own = sdfg.operator("gelu")(lambda x: x * 0)
    assert not own(X).any() and sdfg.ops.gelu(X).any()
    assert type(library.node("gelu")) is own.operator
    assert type(library.node("sdfg.gelu")) is sdfg.ops.gelu.operator


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"compute": lambda self, x: x}, "needs a `name`"),
        ({"name": "sdfg.mine", "compute": lambda self, x: x}, "does not start with"),
        ({"name": "test.bad"}, "needs compute, expand or implementations"),
        ({"name": "test.bad", "inputs": "x"}, "tuples of names"),
        ({"name": "test.bad", "inputs": ("x", "x")}, "distinct"),
        ({"name": "test.bad", "__annotations__": {"table": dict}}, "so that it can be saved"),
        ({"name": "test.bad", "__annotations__": {"check": bool}}, "uses that name"),
    ],
)
def test_bad_definitions(members, message):
    with pytest.raises(sdfg.GraphError, match=message):
        sdfg.register(type("Bad", (sdfg.Operator,), members))


def test_an_operator_cannot_write_to_its_inputs():
    @sdfg.operator("test.bump")
    def bump(x):
        x += 1
        return x

    with pytest.raises(ValueError, match="read-only"):
        bump(X.copy())


def test_check_operator_finds_a_wrong_value_at_one_size():
    wrong = sdfg.operator("test.wrong", reference=lambda x: x + (x.shape[1] == 17))(lambda x: x)
    with pytest.raises(AssertionError, match=r"test.wrong.*cpu.*17"):
        check_operator(wrong, dtypes=["float32"], sizes=(2, 17), examples=10, targets=["cpu"])
