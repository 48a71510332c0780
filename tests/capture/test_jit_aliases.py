"""Writes to an array that has several names, where a loop or a branch decides which."""

import numpy as np
import pytest
from jit_checks import agrees, floats

import sdfg
from sdfg.ir.nodes import walk


def writes_to_either(x, y):
    for i in range(len(x)):
        target = x if x[i, 0] > y[i, 0] else y
        target[i, 1:] += target[i, 0]
        target[i - 1, 0] = x[i, 1] - y[i, 1]


def keeps_the_best(x, y):
    best = x
    for i in range(len(x)):
        for j in range(x.shape[1]):
            if x[i, j] > 1.45:
                best = x.copy()
            x[i, j] -= y[i, j]
            y[i, j] = best[i, j]
    return best + 0


def rebinds_deep_inside(x, y):
    for i in range(len(x)):
        for j in range(i):
            k = 0
            while k < j and x[i, k] > 1.3:
                k += 1
                x = y.copy()
        x[i:, i:] = np.minimum(x[i:, i:], x[i:, i, None] + 0.1)
        y[i, i] = x[0, 0]
    return x + 0


def is_new_in_each_iteration(x, y):
    kept = x[0] + 0
    for i in range(len(x)):
        row = x[i] * 2
        if y[i, 0] > 1:
            kept = row
        row[0] = i
        y[i] = kept


def remembers_a_row(x, y):
    previous = x[0]
    for i in range(1, len(x)):
        row = x[i]
        row[0] = y[i, 0]
        row[1:] += previous[:-1] / 2
        previous[-1] = i
        previous = row


def chooses_a_row(x, y):
    for i in range(len(x)):
        row = x[i] if y[i, 0] > 1 else x[0]
        row[i] += 1


def uses_up(x, y):
    rest = x
    while len(rest) and rest[0, 0] < 100:
        rest[:, 0] += y[0, 0]
        rest = rest[1:]


PROGRAMS = [
    writes_to_either, keeps_the_best, rebinds_deep_inside, is_new_in_each_iteration, remembers_a_row, chooses_a_row,
    uses_up,
]  # fmt: skip


@pytest.mark.parametrize("function", PROGRAMS)
def test_a_write_shows_under_every_name(function):
    jitted = sdfg.jit(function)
    agrees(jitted, floats(40, 40), floats(40, 40))
    agrees(jitted, np.asfortranarray(floats(40, 40)), floats(40, 40))


@pytest.mark.parametrize("function", PROGRAMS)
def test_loops_stay_loops(function):
    graph = sdfg.jit(function).graph(np.ones((300, 300)), np.ones((300, 300)))
    assert len(list(walk(sdfg.loads(sdfg.dumps(graph)).body))) < 300


def test_a_bound_is_read_again_after_a_write_under_another_name():
    @sdfg.jit
    def total(ends, same, x):
        before = x[: ends[0]].sum()
        same[0] += 2
        return before, x[: ends[0]].sum()

    ends = np.array([1, 0])
    assert total(ends, ends, np.ones(5)) == (1, 3)


def test_a_mask_is_made_again_after_a_write_under_another_name():
    @sdfg.jit
    def total(x, same):
        chosen = x[x > 0]
        same[:] = 0
        return chosen.sum()

    x = np.array([1.0, -1.0, 2.0])
    assert total(x, x) == 3
