"""Slips that a newcomer makes with graphs get an error that says what is wrong."""

import pytest

import sdfg
from sdfg import library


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
