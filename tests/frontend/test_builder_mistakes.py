"""Slips that a newcomer makes get an error that says what is wrong."""

import numpy as np
import pytest

import sdfg
from sdfg import library
from sdfg.testing import check_operator


def product(b_shape):
    builder = sdfg.Builder("product")
    builder.add_container("a", sdfg.Array("float32", ("M", "K")), role="argument")
    builder.add_container("b", sdfg.Array("float32", b_shape), role="argument")
    builder.add_container("y", sdfg.Array("float32", ("M", "N")), role="result")
    block = builder.add_block()
    node = builder.add_library_node(block, library.Matmul((), "M", "N", "K"))
    builder.add_memlet(block, builder.add_access(block, "a"), node["A"])
    builder.add_memlet(block, builder.add_access(block, "b"), node["B"])
    builder.add_memlet(block, node["Y"], builder.add_access(block, "y"))
    return builder.finish()


def test_a_forgotten_transpose_is_not_taken_for_a_reshape():
    with pytest.raises(sdfg.GraphError, match=r"'B' expects the shape \[K, N\]; got \[N, K\]"):
        product(("N", "K"))


@pytest.mark.parametrize("function", [sdfg.expand, sdfg.optimize, sdfg.compile, sdfg.dumps, sdfg.Builder.from_graph])
def test_a_builder_is_not_a_graph(function):
    with pytest.raises(TypeError, match=r"builder\.finish\(\)"):
        function(sdfg.Builder())


def test_a_plain_array_is_no_output():
    total = np.zeros(3)
    with pytest.raises(sdfg.UnsupportedError, match="zeros_like"):
        total += sdfg.Builder().input("x", "float64", (3,))


@pytest.mark.parametrize("calls", [0, 1, 9])
def test_a_call_that_does_not_fit_names_the_function(calls):
    @sdfg.jit
    def first(parts):
        return parts[0] + 1

    for _ in range(calls):
        first([np.ones(2)])
    with pytest.raises(TypeError, match=r"first\(\).* positional argument"):
        first([np.ones(2)], 1)


def test_an_operator_is_checked_on_the_values_given():
    wrong = sdfg.operator("mistaken_abs", reference=lambda x: abs(x))(lambda x: x * 1)
    check_operator(wrong, np.array([1.0, 2.0]), dtypes=["float32"], targets=["cpu"])
    with pytest.raises(AssertionError):
        check_operator(wrong, np.array([1.0, -2.0]), dtypes=["float32"], targets=["cpu"])
