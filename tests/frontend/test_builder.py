import subprocess
import sys

import numpy as np
import pytest
import sympy
from sample_graphs import POINTER, SAMPLES, M, N, add, declare, library_node, tasklet

import sdfg
from sdfg import library


@pytest.fixture
def builder():
    return sdfg.Builder("test")


def statements(graph, kind):
    return [node for node in graph.walk() if isinstance(node, kind)]


def test_a_node_expands_to_linear_indices(builder):
    node = add(builder)
    graph = builder.finish()
    assert (graph.arguments, graph.symbols) == (("a", "b", "y"), (M, N))
    builder.expand(node)
    expanded = builder.finish()
    assert expanded == sdfg.expand(graph) != graph
    i, j = sdfg.symbols("i j")
    assert [memlet.linear_index for memlet in statements(expanded, sdfg.Memlet)] == [i * N + j] * 3


def test_only_the_chosen_one_of_two_equal_nodes_expands(builder):
    add(builder)
    library_node(builder, library.Elementwise("add", (M, N)), A="a", B="b", Y="y")
    graph = builder.finish()
    editor = sdfg.Builder.from_graph(graph)
    editor.expand(statements(graph, sdfg.LibraryNode)[1])
    assert [type(statement) for statement in editor.finish().body] == [sdfg.Block, sdfg.Map]


def test_one_name_is_one_symbol(builder):
    declare("argument", builder, a=(sympy.Symbol("N"),), b=("N",), y=(N,))
    library_node(builder, library.Elementwise("add", ("N",)), A="a", B="b", Y="y")
    assert builder.finish().symbols == (N,)


def test_nodes_keep_the_users_line(builder):
    x = builder.input("x", "float32", (N,))
    line = sys._getframe().f_lineno + 1
    builder.output("y", np.exp(x))
    assert {str(node.source) for node in statements(builder.finish(), sdfg.LibraryNode)} == {f"{__file__}:{line}"}


def test_expressions_import_neither_sympy_nor_networkx():
    code = """
import sys, sdfg
builder = sdfg.Builder()
builder.output("y", builder.input("x", "float32", ("N",)) * 2)
sdfg.loads(sdfg.dumps(builder.finish()))
print({"sympy", "networkx"} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def connect(builder, block, source, function, target):
    node = builder.add_tasklet(block, function)
    builder.add_memlet(block, source, node["v"])
    builder.add_memlet(block, node["out"], target)


def test_memlets_order_a_block(builder):
    declare("argument", builder, a=())
    declare("transient", builder, t=())
    block = builder.add_block()
    last, middle, first = (builder.add_access(block, name) for name in "ata")
    connect(builder, block, middle, lambda v: v + 2, last)
    connect(builder, block, first, lambda v: v + 1, middle)
    assert list(map(str, builder.finish().body[0].body)) == ["t = a + 1.0", "a = t + 2.0"]


def test_an_earlier_access_node_is_read_before_a_later_one_is_written(builder):
    declare("argument", builder, a=(), b=(), c=())
    block = builder.add_block()
    old, new, b, c = (builder.add_access(block, name) for name in "aabc")
    connect(builder, block, b, lambda v: v, new)
    connect(builder, block, old, lambda v: v, c)
    assert list(map(str, builder.finish().body[0].body)) == ["c = a", "a = b"]


def test_a_block_gives_its_dataflow_back():
    [block] = statements(SAMPLES["shared_scalar"].graph(), sdfg.Block)
    accesses = {node for node in block.dataflow if hasattr(node, "container")}
    assert accesses == {("a", 0), ("twice", 1), ("y", 1)}
    assert block.dataflow.number_of_edges() == 5
    assert block.dataflow is block.dataflow


@pytest.mark.parametrize(
    ("function", "dtype", "text"),
    [
        (lambda v: 2 * v - 1, "float32", "y = 2.0 * x - 1.0"),
        (np.tanh, "float32", "y = tanh(x)"),
        (lambda v: np.where(v > 0, v, 0), "float32", "y = select(x > 0.0, x, 0.0)"),
        (lambda v: v.astype("int8"), "int8", "y = int8(x)"),
        (lambda v: N * v, "float32", "y = float32(N) * x"),
        (lambda v: np.where(N > 3, v, -v), "float32", "y = select(N > 3, x, -x)"),
        (lambda v, scale=3: scale, "uint8", "y = 3"),
        (lambda v: N / 3, "float32", "y = float32(float64(N) / float64(3))"),
    ],
)
def test_tasklets_are_traced(builder, function, dtype, text):
    declare("argument", builder, x=())
    declare("result", builder, dtype, y=())
    tasklet(builder, function, "x", out="y")
    assert str(builder.finish().body[0]) == text


def test_a_tasklet_sees_captured_variables_as_they_were(builder):
    declare("result", builder, y=2)
    for k in range(2):
        tasklet(builder, lambda: k + 5, out=("y", k))  # noqa: B023
    assert list(map(str, builder.finish().body)) == ["y[0] = 5.0", "y[1] = 6.0"]


def test_a_scalar_that_one_map_writes_first_is_local_to_it():
    assert SAMPLES["shared_scalar"].graph().body[0].locals == ("twice",)


def test_a_scalar_that_iterations_may_pass_on_stays_shared(builder):
    declare("argument", builder, a=N)
    declare("transient", builder, last=())
    with builder.map(i=N) as i:
        with builder.if_(i % 4 < 1):
            tasklet(builder, lambda v: v, ("a", i), out="last")
        tasklet(builder, lambda v: v, "last", out=("a", i))
    assert builder.finish().body[0].locals == ()


def test_a_loop_index_may_be_negative(builder):
    with builder.loop(i=(-3, 3), j=N) as (i, j):
        assert (j >= 0) is sympy.true
        assert (i >= 0) is not sympy.true


def test_a_tasklet_keeps_the_checks_of_its_operations(builder):
    declare("argument", builder, "int32", x=())
    with builder.loop(i=("start", -2, -1)) as i:
        tasklet(builder, lambda v: v**i + abs(i), "x", out="x")
    with pytest.raises(ValueError, match="negative"):
        sdfg.compile(builder.finish())(np.array(2, np.int32), start=1)


def test_a_slice_may_end_where_data_says(builder):
    x, k = builder.input("x", "float32", (M, N)), builder.input("k", "int64")
    total = builder.output("y", np.cumsum(x[k][:k] * 2).sum())
    with builder.loop(t=2) as t:
        total += np.sort(x[k + t][k:]).sum()
    graph, x = builder.finish(), np.arange(20, dtype=np.float32).reshape(4, 5)
    for program in (sdfg.compile(graph), sdfg.compile(sdfg.loads(sdfg.dumps(sdfg.optimize(graph))), optimize=False)):
        for k in (2, 0, -2):
            assert program(x, k) == np.cumsum(x[k][:k] * 2).sum() + x[k][k:].sum() + x[k + 1][k:].sum()
        with pytest.raises(IndexError):
            program(x, 4)


def test_an_array_sized_by_data_lives_across_a_break(builder):
    x, k = builder.input("x", "float32", (N,)), builder.input("k", "int64")
    with builder.loop(t=N):
        head = x[:k] * 2
        with builder.if_(head.sum() > 0):
            builder.break_()
        x[:k] = head
        x[0] += 1
    values = np.array([-0.5, -0.25, 7, 7], np.float32)
    sdfg.compile(builder.finish())(values, 2)
    assert values.tolist() == [3, -2, 7, 7]


def test_a_constant_is_a_snapshot(builder):
    array = np.ones((2, 3), np.float32)
    builder.add_container("c", POINTER, "constant", value=array)
    array[:] = 0
    assert builder.finish().containers["c"].value.array.sum() == 6


def test_a_requirement_in_a_branch_holds_only_there(builder):
    margin = sdfg.ir.index.symbol("N") - 4
    with builder.if_(M > 1):
        builder.require(N > 3, "too short")
        assert (builder.holds(margin + 1), builder.holds(-margin - 1)) == (True, False)
    assert builder.holds(margin) is None
    graph = builder.finish()
    assert (graph.requirements, len(statements(graph, sdfg.Check))) == ((), 1)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_builder_gives_back_the_graph_that_it_came_from(name):
    for graph in (SAMPLES[name].graph(), sdfg.expand(SAMPLES[name].graph())):
        assert sdfg.Builder.from_graph(graph).finish() == graph


def test_nodes_are_replaced_and_removed(builder):
    node = add(builder)
    builder.replace(node, library.Elementwise("mul", (M, N)))
    graph = builder.finish()
    [frozen] = statements(graph, sdfg.LibraryNode)
    assert frozen.operator.op == "mul"

    editor = sdfg.Builder.from_graph(graph)
    editor.replace(frozen, library.Elementwise("sub", (M, N)))
    assert [node.operator.op for node in statements(editor.finish(), sdfg.LibraryNode)] == ["sub"]
    assert frozen.operator.op == "mul"

    builder.remove(node)
    builder.remove_container("b")
    assert (builder.finish().body, builder.finish().arguments) == ((), ("a", "y"))


def test_statements_are_inserted_inside_loops():
    graph = SAMPLES["suffix_sums"].graph()
    [node] = statements(graph, sdfg.Tasklet)
    editor = sdfg.Builder.from_graph(graph)
    with editor.before(node):
        declare("transient", editor, old=())
        tasklet(editor, lambda v: v, ("a", "i"), out="old")
    with editor.after(node):
        tasklet(editor, lambda v: v, "old", out=("a", "i"), combine="max")
    [loop] = editor.finish().body
    assert loop.locals == ("old",)
    assert list(map(str, loop.body[0].body)) == ["old = a[i]", "a[i] = a[i] + a[i + 1]", "a[i] max= old"]
