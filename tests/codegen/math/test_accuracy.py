"""The bound of 3.5 ULP, and the exact values and ranges that callers rely on."""

import functools
import math

import mpmath
import numpy as np
import pytest
from vector_harness import CPUS, assert_close, evaluate

from benchmarks import accuracy
from benchmarks.every_float32 import worst_stretch
from sdfg.ir.expr import constant

floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])
cpus = pytest.mark.parametrize("cpu", CPUS.values(), ids=CPUS)
needs_long_double = pytest.mark.skipif(not accuracy.LONG_DOUBLE_IS_WIDER, reason="nothing here can judge float64")
judged_floats = pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=needs_long_double)])


@cpus
@judged_floats
@pytest.mark.parametrize("name", accuracy.NAMES)
def test_sampled_error_is_within_the_bound(name, dtype, cpu):
    operands = accuracy.samples(name, dtype, 1 << (10 if name in accuracy.ONLY_IN_MPMATH else 15))
    error, where = accuracy.worst(name, functools.partial(evaluate, name, cpu=cpu), [operands])
    assert error <= accuracy.BOUND, where


@pytest.mark.parametrize("name", ["log", "sinh", "tan"])
def test_the_exhaustive_search_agrees_with_mpmath(name):
    assert 0.4 < accuracy.exhausted(name, every=257)[0] <= accuracy.BOUND


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("wrong", [np.nan, np.inf, 1.0])
def test_the_exhaustive_search_finds_one_wrong_result(wrong):
    error, inputs = worst_stretch("sqrt", lambda x: np.where(x == 2, wrong, np.sqrt(x)), 1 << 12)
    assert error > 1000 and 2 in inputs


@cpus
@judged_floats
@pytest.mark.parametrize("exponent", [3, 4, -2, 1.5, -0.5, -1.5])
def test_constant_exponents_are_within_the_bound(exponent, dtype, cpu):
    (x,) = accuracy.samples("sqrt", dtype, 1 << 16)
    got = evaluate("pow", x, constant(exponent, x.dtype), cpu=cpu)
    assert accuracy.errors("pow", [x, np.full_like(x, exponent)], got).max() <= accuracy.BOUND


@cpus
@floats
def test_exact_values(dtype, cpu):
    counts = np.arange(11.0)
    cases = [
        ("exp", [0, -np.inf, -1000, 1000], [1, 0, 0, np.inf]),
        ("exp2", counts - 5, 2 ** (counts - 5)),
        ("log", [1], [0]),
        ("log2", 2 ** (counts - 5), counts - 5),
        ("log10", 10**counts, counts),
        ("cbrt", counts**3, counts),
        ("cos", [0, 1e-9, np.pi], [1, 1, -1]),
        ("sin", [1e-20, np.pi / 2], [1e-20, 1]),
        ("cosh", [0], [1]),
        ("tanh", [1e-20, 25, -100], [1e-20, 1, -1]),
        ("erf", [6, -100], [1, -1]),
        ("erfc", [0, 30, -7, np.inf, -np.inf], [1, 0, 2, 0, 2]),
        ("gamma", range(1, 24), [float(math.factorial(n)) for n in range(23)]),
        ("gamma", [0, -0.0, -3, 172, -200.5, -np.inf], [np.inf, -np.inf, np.nan, np.inf, -0.0, np.nan]),
        ("lgamma", [1, 2, 0, -3, np.inf, -np.inf], [0, 0, np.inf, np.inf, np.inf, np.inf]),
        ("sigmoid", [0, 40, -np.inf, np.inf], [0.5, 1, 0, 1]),
        ("expm1", [1e-20, -100], [1e-20, -1]),
        ("arccos", [1, -1], [0, np.pi]),
        ("arcsin", [1], [np.pi / 2]),
    ]
    for name, x, want in cases:
        assert_close(evaluate(name, np.array(x, dtype), cpu=cpu), np.array(want, dtype), [[name] * len(x), x])


@cpus
@floats
def test_small_whole_powers_are_exact(dtype, cpu):
    x, y = (axis.ravel().astype(dtype) for axis in np.mgrid[-10:11, 0:8])
    assert_close(evaluate("pow", x, y, cpu=cpu), (x.astype(int) ** y.astype(int)).astype(dtype), [x, y])


@cpus
@floats
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf", "sigmoid"])
def test_bounded_functions_never_pass_one(name, dtype, cpu):
    assert abs(evaluate(name, np.linspace(-45, 45, 1 << 19, dtype=dtype), cpu=cpu)).max() <= 1


@cpus
@needs_long_double
def test_log_gamma_beside_its_zeros(cpu):
    guesses = [1, 2, -2.457, -2.7477, -3.1436, -3.9553, -4.0394, -4.9915, -5.0082, -5.9986, -6.0014]
    zeros = [mpmath.findroot(lambda x: abs(mpmath.rgamma(x)) - 1, (at, at + 1e-5)) for at in guesses]
    x = np.ravel([float(zero) + np.arange(-9, 10) * np.spacing(float(zero)) for zero in zeros])
    assert accuracy.errors("lgamma", [x], evaluate("lgamma", x, cpu=cpu), accuracy.by_mpmath).max() <= accuracy.BOUND


def test_huge_angles():
    assert evaluate("sin", np.array([1e10, 0.5], np.float32))[0] == np.float32(-0.48750603)


@cpus
@judged_floats
def test_every_multiple_of_a_quarter_turn_short_of_huge(dtype, cpu):
    """Here the remainder is smallest, and needs the most bits of pi."""
    counts = np.arange(1, 84_000 if dtype is np.float32 else 668_000)
    x = (counts * 2 * np.arctan(np.longdouble(1))).astype(dtype)
    assert accuracy.errors("tan", [x], evaluate("tan", x, cpu=cpu)).max() <= accuracy.BOUND


@pytest.mark.parametrize("name", ["exp", "sin", "pow"])
def test_compiled_programs_give_the_same_bits(name):
    operands = accuracy.samples(name, np.float32, 1000)
    assert_close(accuracy.compiled(name, np.float32)(*operands), evaluate(name, *operands), operands)
