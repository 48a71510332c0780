"""Loops, branches and jumps in jitted functions."""

import dataclasses
import itertools
import math
import traceback

import numpy as np
import pytest
from jit_checks import agrees, floats

import sdfg

pytestmark = pytest.mark.usefixtures("target")

CASES = []
INPUTS = [np.array(row) for row in itertools.permutations([-2.0, 0.0, 0.5, 3.0])] + [np.zeros(4), -np.ones(4)]


def case(function):
    CASES.append(function)
    return function


@dataclasses.dataclass
class Body:
    position: np.ndarray
    time: float


@case
def branches(x):
    if x[0] > 1:
        y = x * 2
    elif x[1] > 0 and not x[2] < 0:
        y = x + 1
    elif -1 < x[2] <= x[3] or x[0]:
        y = -x
    else:
        y = np.ones(4)
    return y


@case
def conditions_as_values(x):
    return x[0] or x[1], x[1] and x[2], not x[0], bool(x[1]), x[0] < x[1] < x[2], x if x[0] > 0 else -x


@case
def nested_returns(x):
    if x[0] > 0:
        if x[1] > 0:
            return x[1], 1
        x[2] += 1
    elif x[3] > 1:
        return x[3], 2
    x[0] -= 1
    return x.sum(), 3


@case
def jumps(x):
    total = x[0]
    for i in range(4):
        for j in range(4):
            if i == j:
                continue
            if x[j] > x[i]:
                if x[i] > 0:
                    return total, i, j
                break
            total += x[j]
        else:
            x[i] += 1
            if i in (1, 2):
                break
            continue
        total *= 2
    return total, -1, i


@case
def jumps_in_an_unrolled_loop(x):
    total = x[0]
    for scale, i in [(1.0, 0), (2.0, 1), (3.0, 2), (4.0, 3)]:
        if x[i] == 0:
            continue
        if x[i] > 0:
            total += 1
            if total > 1:
                break
        total += scale * x[i]
    else:
        total = -total
    return total


@case
def while_loops(x):
    i = 0
    while (value := x[i]) < 1:
        i += 1
        if i == 4:
            break
    else:
        x[i] = -value
    while True:
        x = x * 2 + 3
        if x.sum() > 50:
            return x, i


@case
def first_iteration_differs(x):
    best, total, narrow = None, 0, x.astype(np.float32)
    for i in range(4):
        if i > 0:
            x[i] += previous  # noqa: F821
        previous = x[i]
        if best is None or previous > best:
            best = previous
        total = total + x
        narrow = narrow + x
    return best, total, narrow, previous


@case
def structures_are_carried(x):
    body, pair, totals = Body(x, 0.0), (x[0], x[1]), {"low": x[0], "high": x[0]}
    calls = 0

    def count():
        nonlocal calls
        calls += 1

    for value in x:
        body = dataclasses.replace(body, position=body.position + value, time=body.time + 0.5)
        pair = pair[1], pair[0] + pair[1]
        if value > 0:
            totals["high"] += value
            count()
    return body, pair, totals, calls


@case
def python_containers_unroll(x):
    layers, names, made = [x + 1, x * 2, x - 3], {"w0": 1.0, "w1": 2.0, "w2": 3.0}, []
    for i in range(3):
        x = x * layers[i] + names.get(f"w{i}", 0)
    for _ in range(2):
        made.append(x := x / 2)
    for _ in range(2):
        x = np.concatenate([x, x])
    while made:
        x[:4] += made.pop()
    return x


@case
def loops_on_plain_numbers_are_pythons(x):
    size, factorial = 1, 1
    while size < 3 * len(x):
        size *= 2
    for i in range(1, 30):
        factorial *= i
    return np.ones(size) * x[0], factorial / 1e20


@case
def a_name_for_the_same_array(x):
    r = x + 1
    p = r
    for _ in range(3):
        r -= 0.5 * p
        p = r + p
        x[0] += 1
        x = x * 2
    return p, x


@case
def folds(x):
    ends = min(x), max(value * i for i, value in enumerate(x) if i), max(x[0], x[1], x[2])
    return ends, sum(x), any(x[i] > 1 for i in range(2)), all(x), sum(a * b for a, b in zip(x, x[2:], strict=False))


@case
def lists_of_numbers_take_an_index_from_data(x):
    return [1.0, 2.0, 4.0, 8.0][np.argmax(x)]


@case
def a_view_from_data(x):
    return x[np.argmax(x) :]


@case
def slices_from_data(x):
    start, stop = int(x[0] * 2), int(x[1] * 2)
    return x[start:stop].sum(), x[start:stop:-1].sum(), x[:stop:2].sum(), len(x[start:])


@pytest.mark.parametrize("function", CASES)
def test_agrees_on_every_path(function):
    jitted = sdfg.jit(function)
    for x in INPUTS:
        agrees(jitted, x.copy())
    assert jitted.compilations == 1


def test_a_step_count_does_not_recompile():
    @sdfg.jit
    def function(x, start, stop):
        for i in range(start, stop, 3):
            x = x * 0.5 + i
        return x

    for start, stop in [(0, 10), (0, 100_000), (2, 3), (5, 5), (7, 0)]:
        agrees(function, floats(3), start, stop)
    assert function.compilations == 1


def test_a_float_condition_does_not_recompile():
    function = sdfg.jit(lambda x, a: x * a if a > 1 else x - math.exp(a))
    for a in (0.5, 2.0, -1.0):
        agrees(function, floats(3), a)
    assert function.compilations == 1


def swap(u, v, steps):
    for _ in range(steps):
        v[1:] = u[:-1] + u[1:]
        u, v = v, u
    u[0] += 1
    return u


def take_turns(u, v, steps):
    buffers = [u, v]
    for step in range(steps):
        buffers[(step + 1) % 2][1:] = buffers[step % 2][:-1] + 1


@pytest.mark.parametrize("function", [swap, take_turns])
def test_buffers_that_take_turns(function):
    jitted = sdfg.jit(function)
    for steps in (4, 5, 1, 6, 7):
        agrees(jitted, floats(5), floats(5), steps)
    assert any(isinstance(node, sdfg.For) for node in jitted.graph(floats(5), floats(5), 10**6).walk())


def test_a_reduction_keeps_its_form():
    def function(x):
        total = 0.0
        for i in range(len(x)):
            for j in range(len(x)):
                if x[i, j] > 1:
                    total += x[i, j]
        return total

    agrees(sdfg.jit(function), floats(9, 9))
    assert not any(isinstance(node, sdfg.For) for node in sdfg.optimize(sdfg.jit(function).graph(floats(9, 9))).walk())


NAMES = "exp expm1 log log2 log1p sqrt sin tan asin acos atanh acosh cosh erf fabs floor ceil trunc isnan degrees"


@pytest.mark.parametrize("function", [*(getattr(math, name) for name in NAMES.split()), int, float, abs, round])
def test_math_of_one_number(function):
    check_number(
        function,
        [(a,) for a in (0.5, -1.0, 0.0, 2.5, -2.5, 800.0, math.inf, math.nan)][: 6 if function is round else 8],
    )


@pytest.mark.parametrize("function", [math.pow, math.atan2, math.hypot, math.fmod, math.log, min, max])
def test_math_of_two_numbers(function):
    check_number(function, itertools.product((0.0, -2.0, 0.5, 1.0, math.inf, math.nan), repeat=2))


def check_number(function, arguments):
    jitted = sdfg.jit(lambda *values: function(*values))
    for values in arguments:
        try:
            function(*values)
        except (ValueError, ArithmeticError) as error:
            with pytest.raises(type(error)):
                jitted(*values)
        else:
            agrees(jitted, *values)
    assert jitted.compilations == 1


def test_exceptions_are_raised_when_their_path_is_taken():
    @sdfg.jit
    def function(x, n):
        assert x[0] > 0, f"got {x[0]:.2f}"
        for i in range(n):
            if x[i] > 2:
                return i
        raise RuntimeError("none found")

    assert function(np.array([1.0, 3.0]), 2) == 1
    with pytest.raises(AssertionError, match="got"):
        function(np.array([-1.0, 3.0]), 2)
    with pytest.raises(RuntimeError, match="none found"):
        function(np.ones(2), 2)
    with pytest.raises(IndexError):
        function(np.ones(2), 3)


def test_an_error_in_a_loop_shows_its_line():
    @sdfg.jit
    def function(x):
        for _ in range(10**6):
            x += np.ones(2)

    with pytest.raises(ValueError) as caught:
        function(floats(3))
    assert [frame.line for frame in traceback.extract_tb(caught.tb) if frame.name == "function"][
        -1
    ] == "x += np.ones(2)"


def shapes_differ(x):
    if x[0] > 0:
        x = x[None]
    return x


def writes_to_either(x):
    y = x[1:] if x[0] > 0 else x[:-1] if x[1] > 0 else -x[1:]
    y[0] = 0


def grows(x):
    history = []
    for _ in range(10**6):
        history.append(str(len(history)))


def catches(x):
    try:
        return math.sqrt(x[0])
    except ValueError:
        return 0.0


def iterates_twice(x):
    pairs = enumerate(x)
    return sum(i for i, _ in pairs) + sum(value for _, value in pairs)


@pytest.mark.parametrize(
    ("function", "line"), [(shapes_differ, 1), (iterates_twice, 2), (writes_to_either, 2), (grows, 3), (catches, 1)]
)
def test_refused_with_the_line(function, line):
    with pytest.raises(sdfg.UnsupportedError, match=f"control.py:{function.__code__.co_firstlineno + line}:"):
        sdfg.jit(function)(floats(3))
