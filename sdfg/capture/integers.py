"""The functions of `math` on integers that are known only when the program runs."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.capture.numbers import as_number, read_number
from sdfg.frontend.dispatch import at_user_line, implements, traced
from sdfg.frontend.numpy.extents import check
from sdfg.frontend.numpy.loops import break_if, loop
from sdfg.frontend.numpy.primitives import any_array, dtype_of, operand, weakened
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import Expr, apply, cast
from sdfg.ir.types import FLOAT64, INT64, kind

LARGEST = 2**63 - 1


def _integer(function: Callable[..., int], value: Any) -> Expr:
    if kind(dtype_of(operand(value))) == "f":
        raise TypeError(at_user_line(f"{function.__name__} takes integers; got a float"))
    return read_number(value, INT64)


def _natural(function: Callable[..., int], value: Any) -> Any:
    check(_integer(function, value) >= 0, ValueError, f"{function.__name__}() takes no negative numbers")
    return any_array(value, INT64)


def _of_magnitudes(function: Callable[..., int], /, *integers: Any) -> Tensor:
    values = [abs(_integer(function, value)) for value in integers]
    return as_number(functools.reduce(functools.partial(apply, function.__name__), values), function, integers)


implements(math.gcd)(functools.partial(_of_magnitudes, math.gcd))
implements(math.lcm)(functools.partial(_of_magnitudes, math.lcm))


@implements(math.isqrt)
def isqrt(n: Any, /) -> Tensor:
    """The root in floats is right, or too large by one."""
    value = _natural(math.isqrt, n).expression
    root = cast(apply("sqrt", cast(value, FLOAT64)), INT64)
    return as_number(root - cast(root * root > value, INT64), math.isqrt, [n])


def _falling_product(function: Callable[..., int], n: Any, k: Any = None, /) -> Any:
    """n (n - 1) ... of k factors, and for `comb` divided by 1, 2, ... as it goes."""
    given = [n] if k is None else [n, k]
    if not any(isinstance(value, Tensor) for value in given):
        return function(*map(operator.index, given))  # sizes and a loop's index get Python's own, which is exact
    top, count = _natural(function, n), _natural(function, given[-1])
    result = any_array(count <= top, INT64)
    with loop(0, np.minimum(count, top - count) if function is math.comb else count * result) as step:
        divisor = step + 1 if function is math.comb else 1
        common = np.gcd(result, divisor)
        left, right = result // common, (top - step) // (divisor // common)
        check((left <= LARGEST // right).expression, OverflowError, f"this {function.__name__}() needs over 64 bits")
        result[...] = left * right
    return weakened(result.copy())


for _function in (math.factorial, math.perm, math.comb):
    implements(_function)(functools.partial(_falling_product, _function))


@implements(int.bit_length)
def bit_length(n: Any, /) -> Any:
    bits = abs(any_array(n, INT64))
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return traced(int, np.bitwise_count(bits.astype(np.uint64)))


implements(int.bit_count)(lambda n, /: traced(int, np.bitwise_count(n)))


@implements(pow)
def power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    bits, modulus = _natural(pow, exp), any_array(mod, INT64)
    check(_integer(pow, mod).ne(0), ValueError, "pow() 3rd argument cannot be 0")
    check(
        (abs(modulus) <= math.isqrt(LARGEST)).expression, OverflowError, "the square of this modulus needs over 64 bits"
    )
    square, result = any_array(base % modulus), any_array(1 % modulus)
    with loop(0, 63) as bit:
        break_if(bits >> bit == 0)
        result[...] = np.where(bits >> bit & 1, result * square % modulus, result)
        square[...] = square * square % modulus
    return weakened(result.copy())
