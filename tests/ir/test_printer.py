from sample_graphs import SAMPLES

import sdfg
from sdfg.ir.expr import read

X = read(sdfg.Container("x", sdfg.Scalar("float32")).at())


def test_an_expanded_node_shows_linear_indices():
    assert str(sdfg.expand(SAMPLES["add"].graph())).splitlines() == [
        "graph add(a: float32*, b: float32*, y: float32*):",
        "    symbols M, N",
        "    map i in 0:M, j in 0:N:",
        "        y[i*N + j] = a[i*N + j] + b[i*N + j]",
    ]


def test_branches_and_locals_are_shown():
    assert "        if j <= i:\n            y[i*N + j] = a[i*N + j]\n        else:" in str(SAMPLES["triangles"].graph())
    assert "    for t in 0:T:\n        local b: float32[N]\n" in str(SAMPLES["smooth"].graph())


def test_odd_names_are_quoted():
    assert "'line\\nbreak': float32['n\"); é']" in str(SAMPLES["odd_names"].graph())


def test_brackets_show_the_order_of_operations():
    assert repr((X + 1) * (X - (X - 2)) < -(X * 3)) == "(x + 1.0) * (x - (x - 2.0)) < -(x * 3.0)"


def test_shared_and_deep_expressions_print_in_linear_space():
    shared = deep = X
    for _ in range(3000):
        shared, deep = shared * shared, deep + 1
    assert len(repr(shared)) < 30 * 3000
    assert len(repr(deep)) < 30 * 3000


def test_a_pointers_length_is_named():
    assert str(sdfg.Container("p", sdfg.Pointer("int8")).length) == "len(p)"
