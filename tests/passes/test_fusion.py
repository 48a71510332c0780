"""What the optimiser makes of common programs: how many kernels, and which arrays are still stored."""

import textwrap

import numpy as np
import pytest
from graph_shorthand import assign, traced

import sdfg
from sdfg.ir.expr import Apply
from sdfg.ir.nodes import walk

M, N = sdfg.symbols("M N")


def kernels(graph):
    return [statement for statement in graph.body if statement.children]


def stored(graph):
    """The shapes of the transient arrays: those in memory, and those that are local to a loop."""
    private = frozenset().union(*(statement.private for statement in graph.body))
    arrays = [each for each in graph.containers.values() if each.role == "transient" and each.view.shape]
    return [[each.type.shape for each in arrays if (each.name in private) == local] for local in (False, True)]


def applications(graph, function):
    nodes = (node for statement in walk(graph.body) for value in statement.expressions for node in value.nodes())
    return sum(isinstance(node, Apply) and node.function == function for node in nodes)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def test_a_chain_of_elementwise_steps_is_one_tasklet():
    graph = sdfg.optimize(traced(lambda a, b: (a + b.T) * (2.0 * 0.5) - a / 4, "MN", "NM"))
    assert str(graph.body[0]) == textwrap.dedent("""\
        map i in 0:M, j in 0:N:
            y[i*N + j] = a[i*N + j] + b[j*M + i] - a[i*N + j] * 0.25""")
    assert len(graph.body) == 1


def test_softmax_is_one_map_that_keeps_a_row():
    graph = sdfg.optimize(traced(softmax, "MN"))
    assert (len(kernels(graph)), stored(graph), applications(graph, "exp")) == (1, [[], [(N,)]], 1)


@pytest.mark.parametrize(
    "norm",
    [
        lambda x, w: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w,
        lambda x, w: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w,
    ],
    ids=["rms", "layer"],
)
def test_a_norm_is_one_map_that_keeps_at_most_a_row(norm):
    graph = sdfg.optimize(traced(norm, "MN", "N"))
    in_memory, local = stored(graph)
    assert (len(kernels(graph)), in_memory) == (1, [])
    assert set(local) <= {(N,)}


def test_a_broadcast_before_a_reduction_is_never_stored():
    graph = sdfg.optimize(traced(lambda a, b: np.sqrt(((a[:, None] - b[None]) ** 2).sum(-1)), "MK", "NK"))
    assert (len(kernels(graph)), stored(graph)) == (1, [[], []])


def test_attention_never_holds_the_matrix_of_scores():
    graph = sdfg.optimize(traced(lambda q, k, v: softmax(q @ k.mT * 0.125) @ v, *[(4, 512, 64)] * 3))
    in_memory, local = stored(graph)
    assert (len(kernels(graph)), in_memory) == (1, [])
    assert set(local) == {(512,)}


def test_an_epilogue_joins_its_product():
    graph = sdfg.optimize(traced(lambda x, w, b: np.tanh(x @ w + b), "MK", "KN", "N"))
    assert (len(kernels(graph)), stored(graph)) == (1, [[], []])


def test_a_costly_value_is_not_computed_again_for_each_row():
    graph = sdfg.optimize(traced(lambda x, w: x * np.exp(w), "MN", "N"))
    (kernel,) = (each for each in walk(graph.body) if "w" in each.reads and isinstance(each, sdfg.Map))
    assert [axis.extent for axis in kernel.axes] == list(graph.containers["w"].view.shape)


def test_equal_statements_are_computed_once():
    graph = sdfg.optimize(traced(lambda x: np.exp(x).sum(0) * np.exp(x).sum(0), "MN"))
    assert applications(graph, "exp") == 1


def test_equal_statements_with_a_write_between_them_are_both_kept():
    def twice(x):
        before = np.exp(x).sum(0)
        x += 1
        return before - np.exp(x).sum(0)

    assert applications(sdfg.optimize(traced(twice, "MN")), "exp") == 2


def test_unused_and_overwritten_values_are_not_computed():
    def wasteful(x):
        np.sin(x).sum()
        y = np.cos(x)
        y[...] = x + 1
        return y

    graph = sdfg.optimize(traced(wasteful, "MN"))
    assert (len(graph.body), applications(graph, "sin"), applications(graph, "cos")) == (1, 0, 0)


def test_a_result_is_built_in_place():
    assert stored(sdfg.optimize(traced(lambda x: np.concatenate([np.exp(x), x]), "MN"))) == [[], []]


def loops(shift):
    builder = sdfg.Builder("f")
    builder.input("a", "float32", (M, N))
    builder.input("y", "float32", (N + 1,))
    with builder.loop(k=M, i=N) as (k, i):
        assign(builder, ("y", i + shift), lambda old, new: old + new, ("y", i), ("a", k, i))
    return [type(each).__name__ for each in walk(sdfg.optimize(builder.finish()).body) if hasattr(each, "locals")]


def test_loops_become_maps_exactly_where_their_iterations_are_independent():
    assert loops(shift=0) == ["Map", "Map"]
    assert set(loops(shift=1)) == {"For"}


@pytest.mark.cpu
def test_a_transient_is_released_before_later_ones_are_made():
    def chain(x):
        for _ in range(6):
            x = np.cumsum(x[::-1], 0).T[::-1].copy()
        return x

    source = sdfg.compile(traced(chain, "NN")).source().split("@run(")[1]
    held = np.cumsum([("@sdfg_allocate" in line) - ("@sdfg_release" in line) for line in source.splitlines()])
    assert source.count("@sdfg_allocate") >= 5
    assert held.max() <= 3


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x - x.sum(), "it needs elements from more than one of the other's iterations"),
        (lambda x: x @ x @ x, "a matrix product is faster with its own tiles"),
        (lambda x: np.cumsum(x[0]), "passes from one iteration to the next"),
    ],
)
def test_explain_says_why_not(function, reason):
    assert reason in sdfg.compile(traced(function, (1024, 1024))).explain()


@pytest.mark.parametrize(
    ("formula", "operations"),
    [
        (lambda k: k // 4 + k % 8, "floordiv, mod, add"),
        (lambda k: k[k], "gather"),
        (lambda k: k.argmax(), "argmax"),
        (lambda k: sdfg.ops.gelu(k.astype(np.float32)), "gelu"),
    ],
)
def test_explain_names_the_operations_as_they_were_written(formula, operations):
    assert f"fused: {operations}\n" in sdfg.jit(formula).explain(np.arange(64))
