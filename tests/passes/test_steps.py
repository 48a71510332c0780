import numpy as np
import pytest
from jit_checks import agrees, floats, raises_alike

import sdfg


def box(x, c):
    y = np.zeros((len(x) - 2, x.shape[1] - 2))
    for i in range(3):
        for j in range(3):
            y = y + c[i] * x[i : len(x) - 2 + i, j : x.shape[1] - 2 + j]
    return y / 9


def series(x, c):
    return sum(np.sin(x * k) * c[k] for k in range(1, 6))


def horner(x, c):
    y = np.zeros_like(x)
    for k in range(len(c)):
        y = y * x + c[k] / (k + 1)
    return y


def chebyshev(x, c):
    before, now, total = np.ones_like(x), x, 0 * x
    for k in range(len(c)):
        total += c[k] * now
        before, now = now, 2 * x * now - before
    return total


def driven(x, c):
    time = 0.0
    for _ in range(40):
        x = x + 0.01 * (np.sin(time) - x)
        time += 0.01
    return x, time


def backwards_in_place(x, c):
    for k in range(7, 0, -2):
        x *= c[k]
        x += k


def partly(x, c):
    y = x.copy()
    for k in range(3):
        y[1:] = y[1:] * c[k] + 1
    return y


def in_a_time_loop(x, c):
    for _ in range(20):
        y = x
        for k in range(3):
            y = y * c[k] + x
        x = np.roll(y, 1, 0) % 7
    return x


def fed_back(x, c):
    scale = 1.0
    for _ in range(12):
        x = x * scale + 1
        scale = 1 / x[0, 0]
    return x


def layers(x, c):
    for k in range(10):
        x = np.tanh(x @ (x[:1].T * c[k] + np.eye(x.shape[1])) / 9)
    return x


def two_oscillators(x, c):
    p, q, u, v = x + 1, x * 2, x * 0, x * 3
    for k in range(len(c)):
        u, v = u - 0.1 * p + c[k], v - 0.2 * q
        p, q = p + 0.1 * u, q + 0.1 * v
    return p * q


def through_a_list(x, c):
    path = [x * 2]
    for k in range(len(c) * 2):
        path.append(path[-1] * 0.5 + len(path) + c[k // 2])
    total = 0 * x
    for k in range(len(c) * 2, -1, -1):
        total = total * 0.5 + path[k]
    return total


def promoted(x, c):
    first, second, third = (np.ones(x.shape, "f4") for _ in range(3))
    for _ in range(5000):
        third, second, first = (third + second) / 2, (second + first) / 2, (first + x) / 2
    return third


ONE_PASS = (two_oscillators, through_a_list, promoted, box, series, horner, chebyshev, driven, backwards_in_place)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("function", [*ONE_PASS, partly, in_a_time_loop, fed_back, layers])
def test_steps_give_numpys_values(function, dynamic):
    agrees(sdfg.jit(function, dynamic=dynamic), floats(23, 37), floats(12))


@pytest.mark.parametrize("function", ONE_PASS)
def test_steps_make_one_trip_to_memory(function):
    graph = sdfg.optimize(sdfg.jit(function).graph(floats(230, 370), floats(12)))
    assert sum(isinstance(each, sdfg.Map) and np.prod(each.indices) > 100 for each in graph.body) == 1
    assert all(np.prod(each.view.shape) < 100 for each in graph.containers.values() if each.role == "transient")


def test_an_argument_shows_the_steps_before_an_error():
    def decay(x):
        for k in range(20):
            x += 1 / (k - 15)

    raises_alike(sdfg.jit(decay), floats(100))
    x = np.zeros(100)
    with pytest.raises(ZeroDivisionError):
        sdfg.jit(decay)(x)
    np.testing.assert_allclose(x, -sum(1 / k for k in range(1, 16)))


def test_an_arguments_element_shows_the_steps_before_a_raise():
    @sdfg.jit
    def follow(state, x):
        for value in x:
            state[0] = state[0] * 2 + value
            if value < 0:
                raise ValueError("negative")

    state = np.zeros(1)
    with pytest.raises(ValueError, match="negative"):
        follow(state, np.array([1.0, 2, -1, 5]))
    assert state[0] == 7
