"""Counters, scalars that a loop hands on, and values that leave a loop or run ahead of it."""

import math
import re

import numpy as np
import pytest
from jit_checks import agrees, floats

import sdfg
from benchmarks.classics import insertion_sort
from sdfg.ir.nodes import For, Let, While, walk


def sequential(function, *arguments):
    graph = sdfg.optimize(sdfg.jit(function).graph(*arguments))
    return [type(each) for each in walk(graph.body) if isinstance(each, For | While) and each.indices != (0, 1)]


def packed(a):
    out, k = np.zeros(2 * a.size), -1
    for i in range(a.shape[0]):
        for j in range(a.shape[1] - 1, -1, -2):
            k += 1
            out[k] = a[i, j]
            k += 2
    return out, k


def counted(a):
    total, i = np.float64(0), 1
    while i < len(a):
        j = a.shape[1] - 1
        while j >= 0:
            total += a[i, j] * j
            j -= 3
        i += 2
    return total, i


def handed_on(a):
    change = 0.0
    for i in range(len(a)):
        new = a[i, 0] * 0.5
        change += abs(new - a[i, 0])
        a[i, 0] = new
    return change


def mirrored(a):
    for i in range(len(a)):
        for j in range(i):
            a[j, i] = a[i, j] + 1


def odd_from_even(a):
    for i in range(1, len(a) - 1):
        for j in range(1 + i % 2, len(a) - 1, 2):
            a[i, j] = a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]


@pytest.mark.parametrize("function", [packed, counted, handed_on, mirrored, odd_from_even])
def test_these_loops_become_maps(function):
    assert not sequential(function, floats(8, 8))
    agrees(sdfg.jit(function), floats(21, 21))
    dynamic = sdfg.jit(function, dynamic=True)
    for size in (9, 1, 0):
        agrees(dynamic, floats(size, size))


def test_a_counted_while_with_another_test_becomes_a_for():
    assert sequential(insertion_sort, floats(9)) == [For, For]
    agrees(sdfg.jit(insertion_sort), floats(70))


def triangle(a):
    out, k = np.zeros(a.size), 0
    for i in range(len(a)):
        for j in range(i):
            out[k - 3] = a[i, j]  # the first three count from the end
            k += 1
    return out, k


def left_between_steps(a):
    k = 0
    for i in range(len(a)):
        k += 2
        if a[i, 0] > 1.3:
            break
        k += 5
    return k


def stepped_by_data(a):
    i = 0
    while i < len(a):
        i += 2 if a[i, 0] > 1 else 1
    return i


def stepped_away(a):
    i = 2
    while i < 5:
        i -= 1
        if i < -20:
            break
    return i + a[0, 0]


def old_value_still_needed(a):
    last = 0.0
    for i in range(len(a)):
        new = last + a[i, 0]
        a[i, 1] = last * new
        last = new
    return last


def shifted_mirror(a):
    for i in range(len(a) - 1):
        for j in range(i + 1):
            a[j + 1, i] = a[i, j] + 1


def largest_and_count(a):
    best, at, count = 0.0, 0, 0
    for i in range(len(a)):
        if a[i, 0] > best:
            best, at = a[i, 0], i
        count += a[i, 1] > 1
    return best, at, count


def growth(a):
    level = 1.0
    for i in range(len(a) - 1, 0, -1):
        level = 0.5 * level * math.exp(a[i, 0] - 1) + np.sqrt(a[i, 1])
        a[i - 1, 1] = level
    return level


@pytest.mark.parametrize(
    "function",
    [
        *(triangle, left_between_steps, stepped_by_data, stepped_away, old_value_still_needed),
        *(shifted_mirror, largest_and_count, growth),
    ],
)
def test_what_only_looks_alike_keeps_its_values(function):
    agrees(sdfg.jit(function), floats(40, 40))


def test_a_counter_that_leaves_its_array_raises():
    with pytest.raises(IndexError):
        sdfg.jit(lambda a: packed(a)[0][packed(a)[1] + a.size])(floats(4, 4))


def divided(a, divisor, steps):
    for step in range(steps):
        a[step] = 1
        a[step + 1] = 1 / divisor


def test_a_check_stays_behind_a_write_that_shows():
    jitted, a = sdfg.jit(divided), np.zeros(9)
    with pytest.raises(ZeroDivisionError):
        jitted(a, 0.0, 5)
    assert a.tolist() == [1] + [0] * 8
    agrees(jitted, a, 0.0, 0)


def collatz(starts):
    steps = np.zeros_like(starts)
    for i in range(len(starts)):
        x = int(starts[i])
        while x > 1 and steps[i] < 5:
            x = x // 2 if x % 2 == 0 else 3 * x + 1
            steps[i] += 1
    return steps


def test_a_check_that_leaves_its_branch_holds_only_there():
    jitted = sdfg.jit(collatz)
    agrees(jitted, np.array([2**62, 7, 1, -3, 6]))
    with pytest.raises(OverflowError):
        jitted(np.array([2**62 + 1, 7, 1, -3, 6]))


def signs_and_remainders(a, divisor):
    balance, rest = 0, 0
    for value in a:
        if value > 0:
            balance += 2
        elif value < -3:
            balance -= value
        rest = (rest + value) % divisor - value // divisor + value % 7
    return balance, rest


@pytest.mark.parametrize("divisor", [5, -5])
def test_counts_under_conditions_and_remainders_of_either_sign(divisor):
    agrees(sdfg.jit(signs_and_remainders), np.arange(-20, 20) * 7 % 23 - 11, divisor)


def by_direction(x, y):
    totals = np.zeros((2, 9))
    np.add.at(totals, ((x > 0) * 1, (np.arctan2(y, x) * 2).astype(int)), np.hypot(x, y))
    return totals


def test_the_costly_index_of_a_scatter_runs_ahead_and_is_still_checked():
    x, y = np.random.default_rng(0).standard_normal((2, 700))
    agrees(sdfg.jit(by_direction), x, y)
    with pytest.raises(IndexError):
        sdfg.jit(lambda x: np.add.at(np.zeros(3), np.exp(x).astype(int), x))(x)


def ranks(sources):
    rank = np.ones(4)
    for _ in range(3):
        rank = np.bincount(sources, rank[sources], np.bincount(sources).size) / 2
    return rank


def test_the_spare_room_of_a_result_is_not_filled():
    sources = np.array([0, 3, 3, 1])

    def after_a_size(sources):
        return ranks(sources[sources >= 0])

    agrees(sdfg.jit(after_a_size), sources)
    assert not re.search(r"in 0:16777216", str(sdfg.optimize(sdfg.jit(after_a_size).graph(sources))))


def binomial_trees(prices, steps):
    values = prices
    for _ in range(steps):
        values = 0.4 * values[:, 1:] + 0.6 * values[:, :-1]
    return values


def halving(x, steps):
    for _ in range(steps):
        x = x[1::2] + x[:-1:2]
    return x


def first_of_trees(prices):
    return binomial_trees(prices, prices.shape[1] - 1)[:, 0]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("steps", [0, 11, 19, 20, 30])
def test_an_array_may_shrink_to_nothing_and_at_any_pace(steps, dynamic):
    agrees(sdfg.jit(binomial_trees, dynamic=dynamic), floats(7, 20), steps)
    agrees(sdfg.jit(halving, dynamic=dynamic), floats(3000), steps)
    agrees(sdfg.jit(first_of_trees, dynamic=dynamic), floats(7, steps + 1))


def test_the_steps_of_an_array_that_shrinks_evenly_run_inside_its_rows():
    graph = sdfg.optimize(sdfg.jit(first_of_trees).graph(floats(50, 40)))
    assert not any(isinstance(each, For) for each in graph.body)
    assert not any(isinstance(each, Let) for each in walk(graph.body))


def pascal(row, steps):
    for _ in range(steps):
        row = np.concatenate([row[:1], row[1:] + row[:-1], row[-1:]])
    return row


def test_a_size_that_is_made_from_itself_again_and_again_stays_simple():
    jitted = sdfg.jit(pascal, dynamic=True)
    for length in (25, 1, 0):
        agrees(jitted, floats(length), 14)
