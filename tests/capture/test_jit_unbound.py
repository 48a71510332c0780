"""Reading a variable that the path taken did not assign raises, as in Python."""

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


@pytest.mark.parametrize("function", [after_a_branch, after_a_search, updated, after_a_loop_on_data])
def test_an_unassigned_variable_raises(function):
    jitted, x = sdfg.jit(function), np.array([2.0, 3.0])
    np.testing.assert_array_equal(jitted(x), function(x))
    with pytest.raises(UnboundLocalError, match="local variable"):
        jitted(-x)


def test_it_raises_only_when_it_is_read():
    jitted, x = sdfg.jit(under_the_same_condition), np.array([2.0, 3.0])
    for each in (x, -x):
        np.testing.assert_array_equal(jitted(each), under_the_same_condition(each))
