"""A `Discard` may be a false promise. What is read is then any value, but no access leaves its array."""

import contextlib

import numpy as np
import pytest

import sdfg
from sdfg.frontend.numpy.selection import unwritten


def never_written(x):
    return x[unwritten(x.builder, (8,), np.dtype("int64"))]


def local_index(x):
    y = x.copy()
    for i in range(len(x)):
        y[i] = x[unwritten(x.builder, (), np.dtype("int64"))[()] + i]
    return y


def local_condition(x):
    y = x.copy()
    for i in range(len(x)):
        if unwritten(x.builder, (), np.dtype("int64"))[()] > i:
            y[i] = x[int(x[i])]
    return y


def partly_written(x):
    y = x.copy()
    for i in range(len(x)):
        places = unwritten(x.builder, (2,), np.dtype("int64"))
        places[0] = i
        y[i] = x[places[0]] * x[places[1]]
    return y


def written_by_dead_code(x):
    y = x.copy()
    for i in range(len(x)):
        place = unwritten(x.builder, (), np.dtype("int64"))
        if np.zeros_like(x[i]):
            place[()] = 0
        y[i] = x[place[()] + i]
    return y


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    "function", [never_written, local_index, local_condition, partly_written, written_by_dead_code]
)
def test_a_loaded_graph_stays_in_its_buffers(function, optimize, target):
    x = np.ones(8)
    graph = sdfg.loads(sdfg.dumps(sdfg.jit(function).graph(x)))
    with contextlib.suppress(IndexError):
        np.testing.assert_array_equal(sdfg.compile(graph, optimize=optimize, target=target)(x), x)
