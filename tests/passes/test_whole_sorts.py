"""A sort stays one node, or becomes one again after `sdfg.expand`, so that it gets its target's schedule."""

import numpy as np
import pytest

import sdfg
from sdfg import ops, transforms
from sdfg.codegen.expansion import expansion
from sdfg.ir.facts import Facts

X = np.random.default_rng(0).permutation(1800).reshape(6, 300).astype(np.float32)


def prefixes(x):
    medians = np.empty(len(x), x.dtype)
    for row in range(len(x)):
        medians[row] = np.sort(x[row, : 40 * row + 20])[10]
    return medians


def sorts_in(graph):
    return [node for node in graph.walk() if isinstance(node, sdfg.LibraryNode)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sort(x * 2) + 1,
        lambda x: np.argsort(x[::-1], axis=0),
        lambda x: np.median(x, axis=1),
        lambda x: np.sort(x[x > 900]),
        lambda x: ops.topk(x, 3)[0],
        prefixes,
    ],
)
def test_an_optimized_graph_keeps_its_sort(function, target):
    graph = sdfg.loads(sdfg.dumps(sdfg.optimize(sdfg.jit(function, dynamic=True).graph(X))))
    assert len(sorts_in(graph)) == len(sorts_in(sdfg.optimize(graph))) == 1
    assert np.array_equal(sdfg.compile(graph, target=target)(X), function(X))
    expanded = sdfg.loads(sdfg.dumps(sdfg.expand(graph)))
    assert not sorts_in(expanded)
    assert [node.operator for node in sorts_in(sdfg.optimize(expanded))] == [node.operator for node in sorts_in(graph)]
    assert [len(node.inputs) for node in sorts_in(sdfg.optimize(expanded))] == [len(sorts_in(graph)[0].inputs)]
    assert np.array_equal(sdfg.compile(expanded, target=target)(X), function(X))


def test_an_expanded_sort_that_was_edited_stays_as_it_is():
    text = sdfg.dumps(sdfg.expand(sdfg.jit(lambda x: np.sort(x)).graph(X)))
    edited = sdfg.loads(text.replace('"lt"', '"gt"'))
    assert not sorts_in(sdfg.optimize(edited))
    assert np.array_equal(sdfg.compile(edited)(X), sdfg.compile(edited, optimize=False)(X))


@pytest.mark.parametrize("step", [transforms.Parallelize, transforms.Vectorize])
def test_a_sort_beside_a_steered_map(step, target):
    graph = sdfg.optimize(sdfg.jit(lambda x: np.sort(x * 2)).graph(X))
    steered = step(0, transforms.maps(graph)[0].bound[-1]).apply(graph)
    assert len(sorts_in(expansion(target, optimize=True)(steered, Facts(())))) == 1
    assert np.array_equal(sdfg.compile(steered, target=target)(X), np.sort(X * 2))


def test_a_sort_inside_a_steered_map(target):
    builder = sdfg.Builder("rows")
    x, y = builder.input("x", "float32", X.shape), builder.input("y", "float32", X.shape)
    with builder.map(row=len(X)) as row:
        y[row] = np.sort(x[row])
    graph, found = sdfg.optimize(builder.finish()), np.empty_like(X)
    assert "holds a sort" in transforms.Vectorize(0, "row").check(graph)
    steered = transforms.apply(graph, [transforms.Tile(0, "row", 4), transforms.Parallelize(0, "row")])
    assert len(sorts_in(expansion(target, optimize=True)(steered, Facts(())))) == 1
    sdfg.compile(steered, target=target)(X, found)
    assert np.array_equal(found, np.sort(X))
