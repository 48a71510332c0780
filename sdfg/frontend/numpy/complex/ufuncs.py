"""Elementwise functions and Python's operators."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import (
    at_user_line,
    implements,
    implements_complex,
    is_complex,
    traced,
)
from sdfg.frontend.numpy.complex.formulas import FORMULAS, whole_power
from sdfg.frontend.numpy.complex.parts import fresh, is_weak, operand, part_type, parts_of, result_type, stored
from sdfg.frontend.numpy.extents import check
from sdfg.frontend.numpy.operators import UFUNCS
from sdfg.frontend.numpy.primitives import only, weakened
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import FLOAT64

MULTIPLIED_OUT = 100  # as in NumPy, whole powers below this are products


def _formula(ufunc: np.ufunc, last: Any) -> Callable[..., Any]:
    is_whole = isinstance(last, int | float | np.integer) and last in range(1 - MULTIPLIED_OUT, MULTIPLIED_OUT)
    return functools.partial(whole_power, int(last)) if ufunc is np.power and is_whole else FORMULAS[ufunc]


def _masked(result: Any, out: Any, where: Any) -> Any:
    target = only(out)
    return stored(result if where is True or target is None else np.where(where, result, target), target)


def _call(ufunc: np.ufunc, *args: Any, out: Any = None, dtype: Any = None, where: Any = True) -> Any:
    inputs, out = args[: ufunc.nin], args[ufunc.nin] if len(args) > ufunc.nin else out
    if not is_complex([inputs, dtype]):
        return _masked(traced(ufunc, *inputs, dtype=dtype), out, where)
    values = list(map(operand, inputs))
    real = part_type(result_type(*values) if dtype is None else dtype)
    result = _formula(ufunc, inputs[-1])(*(parts_of(value, real) for value in values))
    return _masked(fresh(*result) if isinstance(result, tuple) else result, out, where)


def _apply(function: Callable[..., Any], *operands: Any) -> Any:
    are_numbers = all(map(is_weak, operands))
    if are_numbers and function in (operator.lt, operator.le, operator.gt, operator.ge):
        raise TypeError(at_user_line("Python's complex numbers have no order"))
    if are_numbers and function is operator.truediv:
        real, imag = parts_of(operand(operands[1]), FLOAT64)
        check(real.expression.ne(0) | imag.expression.ne(0), ZeroDivisionError, "division by zero")
    result = traced(UFUNCS[function], *operands)
    if not are_numbers:
        return result
    return Complex(*map(weakened, result.parts)) if isinstance(result, Complex) else weakened(result)


def _in_place(function: Callable[..., Any], target: Any, value: Any) -> Any:
    result = _apply(function, target, value)
    return stored(result, target) if isinstance(target, Complex | Tensor) and not target.scalar else result


for _ufunc in FORMULAS:
    implements_complex(_ufunc)(functools.partial(_call, _ufunc))
for _function, _ufunc in UFUNCS.items():
    if _ufunc in (*FORMULAS, np.matmul):
        implements_complex(_function)(functools.partial(_apply, _function))
        if _augmented := getattr(operator, f"i{_function.__name__}", None):
            implements_complex(_augmented)(functools.partial(_in_place, _function))


@implements(np.angle)
@implements_complex(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    value = operand(z)
    radians = np.arctan2(value.imag, value.real) if isinstance(value, Complex) else np.arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians


@implements(complex)
@implements_complex(complex)
def from_numbers(real: Any = 0, imag: Any = 0) -> Complex:
    (a, b), (c, d) = (parts_of(operand(value), FLOAT64) for value in (real, imag))
    parts = a - d if is_complex(imag) else a, b + c if is_complex(real) else c
    return Complex(*(part.item() for part in parts))
