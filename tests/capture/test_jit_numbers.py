"""`math`, `cmath` and the arithmetic of Python's own numbers, on data."""

import math

import numpy as np
import pytest
from jit_checks import agrees, floats, function_of, raises_alike, rows

import sdfg

NUMBERS = {"a": 2.675, "b": -7.5, "k": np.array([0, 5, 20, 62, 2**62 - 1]), "z": 0.3 - 2j}


@pytest.mark.parametrize(
    "text",
    rows("""
    math.frexp(b), math.modf(b), math.ldexp(a, 3), math.ulp(a), math.remainder(b, 3), math.dist((a, b), (1, 2))
    round(a, 2), round(b, 0), round(a / 2.14, 1), b.is_integer(), pow(a, 2), int(k[3]).bit_length()
    math.isqrt(k[4]), math.factorial(k[2]), math.comb(k[3], 31), math.comb(k[1], 9), math.perm(k[2], k[1])
    pow(int(k[3]), 1000, 10007), int(k[4]) * 2654435761 + 1 & 0xFFFFFFFF, sum(a * 10**-i for i in range(k[2]))
    cmath.exp(z), cmath.sqrt(b), cmath.log(z, 2), cmath.acos(z), cmath.polar(z), cmath.rect(a, b), cmath.isnan(z)
    """),
)
def test_results_are_pythons(text):
    agrees(*function_of(text, NUMBERS))


@pytest.mark.parametrize(
    "text", ["math.gamma(b + 0.5)", "math.gamma(a * 99)", "math.isqrt(-k[1])", "cmath.log(z * 0)", "a ** (b * -200)"]
)
def test_exceptions_are_pythons(text):
    raises_alike(*function_of(text, NUMBERS))


@pytest.mark.parametrize("text", ["int(k[4]) * 3", "3 ** int(k[3])", "2 << int(k[3])", "math.factorial(k[2] + 1)"])
def test_an_integer_does_not_wrap_in_silence(text):
    function, *arguments = function_of(text, NUMBERS)
    with pytest.raises(OverflowError, match="64 bits"):
        function(*arguments)


@pytest.mark.parametrize(
    ("function", "low", "high"), [(math.erfc, -6, 26), (math.gamma, -30, 170), (math.lgamma, -50, 900)]
)
def test_special_functions(function, low, high):
    x = np.concatenate([np.random.default_rng(0).uniform(low, high, 3000), floats(500) * 3 - 1.5, [1, 2, 9, np.inf]])
    got, expected = sdfg.jit(lambda x: np.array([function(each) for each in x]))(x), list(map(function, x))
    np.testing.assert_allclose(got, expected, rtol=4e-15, atol=1e-14 * (function is math.lgamma))


def test_scipys_ufuncs():
    special = pytest.importorskip("scipy.special")
    functions = [getattr(special, name) for name in ("erf", "erfc", "ndtr", "gamma", "gammaln", "expit", "logit")]
    agrees(sdfg.jit(lambda x: [special.xlogy(x, x), *(each(x / 2) for each in functions)]), floats(9, dtype="f4"))


def test_short_loops_on_plain_numbers_may_add_up_to_a_long_one():
    def weighted(x):
        total = 0
        for _ in range(x.shape[0]):
            for j in range(x.shape[1]):
                total += j
        return x * total

    agrees(sdfg.jit(weighted), floats(33, 64))
