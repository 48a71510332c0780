"""Python's integers have 64 bits at run time, and never wrap around in silence."""

import sys

import numpy as np
import pytest
from jit_checks import agrees

import sdfg
from sdfg.ir.nodes import Check, walk

SMALL, LARGE = np.arange(-500, 1500), np.full(2000, 2**61 + 12345)


def total(x):
    return sum(int(each) for each in x)


def total_of_some(x):
    result = 0
    for row in x.reshape(-1, 50):
        for each in row:
            if each % 3:
                result -= int(each)
    return result


def total_that_is_watched(x):
    result = steps = 0
    while steps < len(x) and result != 7:
        result += int(x[steps])
        steps += 1
    return steps


def fibonacci(x):
    a, b = 0, 1
    for _ in range(min(x[-1] // 20, 200)):
        a, b = b, a + b
    return a


def near_the_limit(x):
    costs = [sys.maxsize - 2000] * len(x)
    for i in range(len(x)):
        costs[x[i] % len(x)] += min(int(x[i]), 5)
    return max(costs)


def one_sum(x):
    return int(x[0]) + int(x[1]) + int(x[2]) + int(x[3])


def masked_and_whole(x):
    square = int(x[1]) * int(x[2])
    return square & 255, square >> 60


@pytest.mark.parametrize(
    "function", [total, total_of_some, total_that_is_watched, fibonacci, near_the_limit, one_sum, masked_and_whole]
)
def test_a_sum_is_right_or_raises(function):
    jitted = sdfg.jit(function)
    agrees(jitted, SMALL)
    with pytest.raises(OverflowError, match="64 bits"):
        jitted(LARGE)


@pytest.mark.parametrize("terms", [[2**63 - 2, 1], [-(2**63) + 1, -1], [2**62] * 300 + [-(2**62)] * 299])
def test_a_total_may_reach_the_limit_or_pass_it_on_the_way(terms):
    agrees(sdfg.jit(total), np.array(terms))


@pytest.mark.parametrize("terms", [[2**63 - 1, 1], [-(2**63), -1], [2**62] * 4, [2**62] * 1024])
def test_a_total_raises_just_past_the_limit_and_after_whole_turns(terms):
    with pytest.raises(OverflowError):
        sdfg.jit(total)(np.array(terms))


@pytest.mark.parametrize(
    "function", [lambda n: n * n * n, lambda n: n**3 % 1000003, lambda n: n**3 / 2, lambda n: n << 40]
)
def test_arithmetic_on_an_integer_argument(function):
    jitted = sdfg.jit(function, dynamic=True)
    agrees(jitted, 1000)
    with pytest.raises(OverflowError):
        jitted(2**30)


@pytest.mark.parametrize("function", [lambda x: x[0].item() + 1, lambda x: x.tolist()[0]])
def test_an_unsigned_number_of_64_bits_does_not_turn_negative(function):
    jitted = sdfg.jit(function)
    agrees(jitted, np.array([5, 0], np.uint64))
    with pytest.raises(OverflowError):
        jitted(np.array([2**63 + 5, 1], np.uint64))


def test_a_table_of_long_integers_is_refused():
    with pytest.raises(sdfg.UnsupportedError, match="over 64 bits"):
        sdfg.jit(lambda x: [1, 2**63][x[0]] + 1)(np.arange(2))


def generator(state, steps):
    for _ in range(steps):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
    return state


def test_a_modulus_of_64_bits_is_left_to_python():
    for steps in (1, 3, 50):
        assert sdfg.jit(generator)(12345, steps) == generator(12345, steps)
    for function in (lambda n: -n % 2**64, lambda n: -n & (2**64 - 1), lambda n: -n >> 70, lambda n: -n // 2**65):
        assert sdfg.jit(function, dynamic=True)(5) == function(5)


def test_low_bits_are_right_wherever_the_mask_stands():
    @sdfg.jit
    def digest(x):
        state = 17
        for each in x:
            state = state * 31 + int(each)
        return state & 0xFFFFFFFF

    agrees(digest, LARGE)


def test_counters_need_no_checks():
    @sdfg.jit
    def counts(x):
        low, high, steps, ones = 0, len(x), 0, 0
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if x[middle] < 9 else (low, middle)
            steps += 1
            ones += int(x[middle]) & 1
        return low, steps + ones

    agrees(counts, SMALL)
    assert not [each for each in walk(counts.graph(SMALL).body) if isinstance(each, Check) and "bits" in each.message]


@pytest.mark.parametrize("function", [total, total_of_some])
def test_a_checked_total_stays_a_reduction(function):
    assert "in order" not in sdfg.jit(function).explain(np.arange(100_000))


@pytest.mark.parametrize("from_data", [False, True])
def test_the_index_of_a_loop_that_starts_far_out(from_data):
    def last(x, start):
        for i in range(x[1] if from_data else start, (x[1] if from_data else start) + 3):
            x[0] = i * 16 // 7
        return x[0]

    jitted = sdfg.jit(last, dynamic=True)
    assert jitted(np.array([0, 2**50]), 2**50) == (2**50 + 2) * 16 // 7
    with pytest.raises(OverflowError):
        jitted(np.array([0, 2**60]), 2**60)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_float_that_is_stored_in_an_array_of_integers_must_fit(dtype, target):
    def store(x):
        out = np.zeros(len(x), np.int8)
        for i in range(len(x)):
            out[i] = x[i]
        return out

    jitted, x = sdfg.jit(store, target=target), np.array([-128.5, 127.5, -0.5], dtype)
    np.testing.assert_array_equal(jitted(x), store(x))
    for value, error in ((np.nan, ValueError), (np.inf, OverflowError), (128, OverflowError), (-129, OverflowError)):
        x[1] = value
        for function in (store, jitted):
            with pytest.raises(error):
                function(x)


def test_full_and_at_cast_a_scalar_that_does_not_fit():
    def fill(x, n):
        added = np.zeros(2, np.int8)
        np.add.at(added, 0, x[0])
        return np.full(2, x[0], np.int8), np.full(2, n[0], np.int8), added

    arguments = np.array([300.0]), np.array([300])
    np.testing.assert_array_equal(sdfg.jit(fill)(*arguments)[1], fill(*arguments)[1])


@pytest.mark.parametrize("step", [2**32, 2**62])
def test_an_index_does_not_wrap_around_into_its_range(step):
    def strided(x, step):
        for i in range(len(x)):
            x[i * step * step] += 1

    @sdfg.kernel()
    def gathered(t, x, step, out):
        out[t.column] = x[t.column * step * step]

    for function in (sdfg.jit(strided), gathered):
        with pytest.raises(IndexError, match="out of bounds"):
            function(np.ones(4), step)
