"""The short forms of random programs that once went wrong, and programs aimed at the same places."""

import numpy as np
import pytest
from graph_shorthand import traced
from jit_checks import agrees, floats

import sdfg


@pytest.mark.parametrize("x", [np.arange(5.0), np.arange(-2.0, 3), floats(0), floats(3, 4)])
def test_a_mask_may_select_nothing(x):
    def square_negatives(x):
        x[x < 0] *= x[x < 0]

    agrees(sdfg.jit(square_negatives), x.copy())


def test_the_first_element_of_an_empty_axis_broadcasts_to_that_axis():
    program = sdfg.compile(traced(lambda x: x - x[:, :1], ("M", "N")))
    assert program(np.ones((3, 0), np.float32)).shape == (3, 0)
    assert program(np.array([[1, 3]], np.float32)).tolist() == [[0, 2]]
