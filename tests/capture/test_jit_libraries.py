"""Jitted functions that call `math`, and libraries that are written over NumPy."""

import cmath
import itertools
import math

import numpy as np
import pytest
from jit_checks import agrees, floats

import sdfg


def test_isclose():
    close = sdfg.jit(lambda x: (math.isclose(x[0], x[1]), math.isclose(x[0], x[1], rel_tol=0.5, abs_tol=0.1)))
    for pair in itertools.product([0.0, 0.05, 1.0, 1 + 1e-12, 2.0, -1.0, np.inf, -np.inf, np.nan], repeat=2):
        agrees(close, np.array(pair))


def test_functions_of_integers():
    both = sdfg.jit(lambda k: (math.lcm(k[0], k[1], 2), math.gcd(k[0], k[1])))
    agrees(both, np.array([-9, 15]))
    agrees(both, np.array([0, 0]))
    with pytest.raises(TypeError, match="integers"):
        both(np.array([9.5, 15]))


def test_a_missing_function_is_named_and_still_takes_sizes():
    with pytest.raises(sdfg.UnsupportedError, match=r"cmath\.isclose of a number"):
        sdfg.jit(lambda x: cmath.isclose(x[0], 1))(floats(3))
    agrees(sdfg.jit(lambda x: x * cmath.isclose(len(x) / 2, 1.5) * math.prod(x.shape), dynamic=True), floats(3))


@pytest.mark.parametrize("mode", np._CopyMode)
def test_numpys_modes_of_copying(mode):
    def bump(x):
        np.array(x, copy=mode)[0] += 1

    agrees(sdfg.jit(bump), floats(3))
