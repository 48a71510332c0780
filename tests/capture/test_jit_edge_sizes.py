"""Counts of 0 and 1, ranges and lists that are symbols or data to the trace."""

import numpy as np
import pytest
from jit_checks import agrees, floats

import sdfg

SPACED = [
    "np.mgrid[-1:1:n*1j], np.ogrid[-1:1:n*1j, 0:2:(n+1)*1j], np.mgrid[0:1:n*1j, :2], np.r_[-1:1:n*1j, 5]",
    "np.mgrid[-1:1:n*1.3j], np.mgrid[-1:1:n*1.3j, :2], np.r_[-1:1:n*1.3j]",
    "np.linspace(2, 3, n, retstep=True), np.hstack(np.linspace(2, 3, k[0], retstep=True))",
    "np.hstack(np.linspace(2, 3, k[0], endpoint=False, retstep=True))",
    "np.logspace(1, 2, n), np.geomspace(1, 8, n)",
]


@pytest.mark.parametrize("text", SPACED)
def test_few_evenly_spaced_points(text):
    function = sdfg.jit(eval(f"lambda n, k: ({text})", {"np": np}))
    for n in (3, 2, 1, 0):
        agrees(function, n, np.array([n]))


@pytest.mark.parametrize("ends", ["0, top", "-top, 0", "0, np.float32(top)", "np.float32(0), top", "0, len(x) - 5"])
def test_a_histogram_with_one_end_that_is_not_fixed(ends):
    function = sdfg.jit(eval(f"lambda x, top: np.histogram(x, 4, ({ends}))", {"np": np}), dynamic=True)
    for size, top in ((9, 1.5), (5, 0.0)):
        agrees(function, floats(size).astype(np.float32) - 1, top)


@pytest.mark.parametrize("join", [np.column_stack, np.dstack, np.hstack])
@pytest.mark.parametrize("shape", [(), (3,), (3, 2), (3, 2, 4)])
def test_joining_a_list_whose_length_comes_from_data(join, shape):
    @sdfg.jit
    def halvings(x, limit):
        found = [x[0] * 1]
        for _ in range(9):
            if found[-1].sum() < limit:
                break
            found.append(found[-1] / 2)
        return join(found)

    for limit in (0.2, 99.0):
        agrees(halvings, floats(2, *shape), limit)


def test_the_truth_of_an_array_names_its_line_once():
    with pytest.raises(ValueError, match="ambiguous") as caught:
        sdfg.jit(lambda x: x if x > 0 else -x)(floats(3))
    assert str(caught.value).count(__file__) == 1


@pytest.mark.parametrize("make", [lambda x: np.bincount(x.astype(int), minlength=2), lambda x: x[x > 1.2]])
def test_an_array_of_a_length_from_data_that_only_some_paths_bind(make):
    def in_loop(x, steps):
        for _ in range(steps):
            found = make(x)
            x += 0.4
        return found

    def in_branch(x, steps):
        if x[0] > 0:
            found = make(x * steps)
        x += 1
        return found

    for function in map(sdfg.jit, (in_loop, in_branch)):
        for steps in (3, 9, 1):
            agrees(function, floats(6), steps)
        with pytest.raises(NameError, match="found"):
            function(-floats(6), 0)


@pytest.mark.parametrize("is_ragged", [False, True])
def test_a_short_loop_with_a_long_body_stays_a_loop_if_its_list_allows(is_ragged):
    @sdfg.jit
    def states(rows):
        x, found = np.zeros(3), [np.zeros(2)] * is_ragged
        for row in rows:
            for weight in (0.1, 0.2, 0.3, 0.4) * 3:
                x = x * weight + row - 1
            found.append(x)
        return found

    agrees(states, floats(12, 3))
    assert ("for " in repr(states.graph(floats(12, 3)))) != is_ragged


@pytest.mark.parametrize(("traced", "called", "condition"), [(5, 1, "x_size0 >= 3"), (2, 5, "x_size0 <= 2")])
def test_a_graph_says_for_which_sizes_it_was_traced(traced, called, condition):
    function = sdfg.jit(lambda x: x + 1 if len(x) > 2 else x - 1, dynamic=True)
    with pytest.raises(
        ValueError, match=rf"f\.graph\(\*args\).* needs {condition}, which fails where x_size0 = {called}"
    ):
        sdfg.compile(function.graph(floats(traced)))(floats(called))
