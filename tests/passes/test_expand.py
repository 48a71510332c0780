"""Expansion: the maps that it makes, their names, and nodes whose outputs overlap their inputs."""

import numpy as np
import pytest

import sdfg
from sdfg import library, ops

POINTER = sdfg.Pointer("float32")


def add_node(builder, operator, **ends):
    """Each end is a container's name, or that and the memlet's options."""
    block = builder.add_block()
    node = builder.add_library_node(block, operator)
    for connector, end in ends.items():
        name, options = (end, {}) if isinstance(end, str) else end
        access = builder.add_access(block, name)
        pair = (node[connector], access) if connector == "Y" else (access, node[connector])
        builder.add_memlet(block, *pair, **options)
    return node


def builder_with(*names):
    builder = sdfg.Builder("test")
    for name in names:
        builder.add_container(name, POINTER, "argument")
    return builder


def of_class(graph, cls):
    return [each for each in graph.walk() if isinstance(each, cls)]


def test_memlets_show_linear_indices_and_tasklets_keep_the_line():
    i, j, n = sdfg.symbols("i j N")
    builder = builder_with("a", "b", "y")
    add_node(builder, library.Elementwise("add", ("M", "N")), A="a", B="b", Y="y")
    graph = builder.finish()
    expanded = sdfg.expand(graph)
    assert not of_class(expanded, sdfg.LibraryNode)
    assert {memlet.linear_index for memlet in of_class(expanded, sdfg.Memlet)} == {i * n + j}
    assert str(of_class(expanded, sdfg.Tasklet)[0].source) == str(of_class(graph, sdfg.LibraryNode)[0].source)


def test_loop_names_avoid_symbols_containers_and_enclosing_loops():
    builder = builder_with("j", "y")
    with builder.loop(k=2):
        add_node(builder, library.Elementwise("neg", ("i", 2)), X="j", Y="y")
    assert of_class(sdfg.expand(builder.finish()), sdfg.Map)[0].bound == ("l", "m")


def test_one_node_expands_alone():
    builder = builder_with("x", "y")
    first = add_node(builder, library.Elementwise("neg", (4,)), X="x", Y="y")
    add_node(builder, library.Elementwise("exp", (4,)), X="y", Y="x")
    builder.expand(first)
    assert [node.operator.op for node in of_class(builder.finish(), sdfg.LibraryNode)] == ["exp"]


def test_transients_inside_a_map_are_private_to_each_iteration():
    builder = builder_with("x", "y")
    with builder.map(row=500) as row:
        view = {"shape": (40,), "offset": row * 40}
        add_node(builder, library.node("softmax"), x=("x", view), Y=("y", view))
    x, y = np.random.default_rng(0).standard_normal((2, 500, 40), np.float32)
    sdfg.compile(sdfg.loads(sdfg.dumps(sdfg.expand(builder.finish()))))(x, y)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("optimize", [False, True])
def test_a_node_reads_everything_before_it_writes(optimize):
    builder = builder_with("a")
    add_node(builder, library.Elementwise("add", (9, 9)), A="a", B=("a", {"strides": (1, 9)}), Y="a")
    add_node(builder, library.Matmul((), 9, 9, 9), A="a", B="a", Y="a")
    a = np.arange(81, dtype=np.float32).reshape(9, 9)
    expected = (a + a.T) @ (a + a.T)
    sdfg.compile(builder.finish(), optimize=optimize)(a)
    np.testing.assert_array_equal(a, expected)


def test_an_output_may_combine():
    builder = builder_with("x", "y")
    add_node(builder, library.Reduce("sum", (2, 3), 1), X="x", Y=("y", {"combine": "add"}))
    y = np.array([10, 20], np.float32)
    sdfg.compile(builder.finish())(np.ones(6, np.float32), y)
    assert y.tolist() == [13, 23]


def test_a_requirement_in_a_branch_holds_only_when_that_runs():
    (n,) = sdfg.symbols("N,")
    builder = builder_with("x", "y")
    with builder.loop(step="T"):
        add_node(builder, library.Reduce("max", (n,), 0), X="x", Y="y")
    program, empty, y = sdfg.compile(builder.finish()), np.ones(0, np.float32), np.ones(1, np.float32)
    program(empty, y, N=0, T=0)
    with pytest.raises(ValueError, match="empty"):
        program(empty, y, N=0, T=1)


def test_expansion_does_not_depend_on_who_asks():
    builder = sdfg.Builder("test")
    builder.output("y", ops.dense(builder.input("x", "float32", ("M", "K")), builder.input("w", "float32", ("N", "J"))))
    graph = builder.finish()
    first = sdfg.dumps(sdfg.expand(graph))
    assert sdfg.dumps(sdfg.expand(graph)) == first
