"""Reading a variable that the path taken did not assign raises, as in Python."""

import contextlib

import numpy as np
import pytest

import sdfg


def after_a_branch(x):
    if x[0] > 0:
        y = x * 2
    return y


def after_a_search(x):
    for i in range(len(x)):
        if x[i] > 0:
            found = i
            break
    return found


def updated(x):
    if x[0] > 0:
        total = 1.0
    total += x[1]
    return total


def after_a_loop_on_data(x):
    for i in range(int(x[0])):
        last = x[i]
    return last


def under_the_same_condition(x):
    if x[0] > 0:
        y = x * 2
    return y if x[0] > 0 else x


def by_walrus(x):
    if x[0] > 0:
        x = x + (y := x[1])
    return x * y


def by_walrus_in_a_test(x):
    if x[0] > 0:  # noqa: SIM102
        if (y := x[1]) > 5:
            x = x + y
    return x * y


def by_with(x):
    if x[0] > 5:
        y = x[0]
    if x[0] > 0:
        with contextlib.nullcontext(x[1]) as y, contextlib.nullcontext(y) as z:
            x = x + z
    return x * y


def by_pattern(x):
    if x[0] > 0:
        match (x[1], 2):
            case (y, 2) if y.ndim == 0:
                x = x + y
    return x * y


def by_nested_function(x):
    def bind():
        nonlocal y
        y = x[1]

    if x[0] > 5:
        y = x[0]
    if x[0] > 0:
        bind()
    return x * y


def deleted(x):
    y = x[1]
    if x[0] < 0:
        del y
    return y


def deleted_parameter(x):
    if x[0] < 0:
        del x
    return x + 1


def beside_namesakes(x):
    def twice(y):
        return 2 * y

    if x[0] > 5:
        y = x[0]
    x = sum([twice(y) for y in (x, x)]) + (lambda y: y)(x)
    if x[0] > 0:
        y = x[1]
    return x * y


BY_STATEMENTS = [after_a_branch, after_a_search, updated, after_a_loop_on_data, by_with, deleted, deleted_parameter]
BY_OTHER_MEANS = [by_walrus, by_walrus_in_a_test, by_pattern, by_nested_function, beside_namesakes]


@pytest.mark.parametrize("function", BY_STATEMENTS + BY_OTHER_MEANS)
def test_an_unassigned_variable_raises(function):
    jitted, x = sdfg.jit(function), np.array([2.0, 3.0])
    np.testing.assert_array_equal(jitted(x), function(x))
    with pytest.raises(UnboundLocalError, match="local variable"):
        jitted(-x)


def test_it_raises_only_when_it_is_read():
    jitted, x = sdfg.jit(under_the_same_condition), np.array([2.0, 3.0])
    for each in (x, -x):
        np.testing.assert_array_equal(jitted(each), under_the_same_condition(each))


def test_a_condition_on_data_may_begin_with_a_walrus():
    def prefix(x):
        i, total = 0, 0.0
        while (value := x[i]) < 5 and i < len(x) - 1:
            total += half if (half := value / 2) > 1 else value
            i += 1
        return total, value, (first := x[0]) > 1 and first < 3

    jitted = sdfg.jit(prefix)
    for values in ([1.0, 4, 9, 2], [2.0, 1, 3, 4], [7.0, 1, 1, 1]):
        assert jitted(np.array(values)) == prefix(np.array(values))


def test_a_loop_without_iterations_leaves_its_variables_unbound():
    @sdfg.jit
    def last(x):
        for each in x:
            doubled = 2 * each
        return doubled

    with pytest.raises(UnboundLocalError, match="local variable 'doubled'"):
        last(np.ones(0))
