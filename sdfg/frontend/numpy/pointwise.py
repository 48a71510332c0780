"""Elementwise functions that are not ufuncs."""

import functools
import math
import operator
from numbers import Number
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import Symbolic, at_user_line, implements, implements_for_all, traced, unsupported
from sdfg.frontend.numpy.extents import check, check_fits_an_int, demand_one_of, equal, least
from sdfg.frontend.numpy.formulas import select
from sdfg.frontend.numpy.primitives import (
    any_array,
    array,
    cast,
    convert,
    deliver,
    demand_cast,
    is_weak,
    operand,
    result_type,
    weakened,
    with_recipe,
)
from sdfg.frontend.numpy.selection import nonzero
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import BOOL, FLOAT32, INT64, kind

EXACT_POWERS_OF_TEN = 23  # in float64
WHERE_WRAPS = np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0"  # a Python integer that does not fit; later it raises


@implements(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        raise ValueError(at_user_line("either both or neither of x and y should be given"))
    values = list(map(operand, choices))
    dtype = result_type(*values)
    x, y = (array(array(value) if dtype.kind in "iu" and WHERE_WRAPS else value, dtype) for value in values)
    return select(array(condition, BOOL), x, y)


@implements(np.select)
def first_match(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    values = list(map(operand, (*choicelist, default)))
    dtype = result_type(*values)
    *choices, result = (convert(value, dtype) for value in values)
    for condition, choice in reversed(list(zip(map(array, condlist), choices, strict=True))):
        demand_cast(condition.dtype, BOOL, "safe")
        result = select(condition, choice, result)
    return result


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Tensor:
    tensor = result = array(a)
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if tensor.dtype.name == "bfloat16" and low is not None and high is not None:
        result = cast(tensor, FLOAT32)  # ml_dtypes has a minimum and a maximum, but no clip
    for ufunc, limit in ((np.maximum, low), (np.minimum, high)):
        if type(limit) is int and tensor.dtype.kind in "iu":
            # A Python integer past the dtype's range limits nothing.
            extremes = np.iinfo(tensor.dtype)
            limit = limit if (limit > extremes.min if ufunc is np.maximum else limit < extremes.max) else None
        result = result if limit is None else ufunc(result, limit)
    return deliver(np.positive(tensor) if result is tensor else result, out)


@implements(np.round, np.around)
def around(a: Any, decimals: int = 0, out: Any = None) -> Tensor:
    tensor, places = array(a), operator.index(decimals)
    if tensor.dtype.kind in "iu" and places >= 0:
        return deliver(np.positive(tensor), out)
    if not places:
        return deliver(np.rint(tensor), out)
    scale = 10.0 ** abs(places)
    rounded = np.rint(tensor * scale) / scale if places > 0 else np.rint(tensor / scale) * scale
    return deliver(cast(rounded, tensor.dtype), out)


def _in_decimal(x: Any, ndigits: int) -> Any:
    """Python rounds the exact product with a power of ten. Where the rounded one is a tie, its error decides."""
    if ndigits not in range(EXACT_POWERS_OF_TEN):
        raise unsupported(f"round() of a Python float to {ndigits} decimal places", "Use np.round")
    scale = 10.0**ndigits
    (a, b), (c, d), product = _halves(x), _halves(scale), x * scale
    error = a * c - product + a * d + b * c + b * d
    is_tie = abs(product - np.rint(product)) == 0.5
    whole = np.copysign(np.rint(product + np.where(is_tie, np.sign(error) / 2, 0)), x)
    return np.where(abs(product) < 2.0**52, whole / scale, x)


def _halves(x: Any) -> tuple[Any, Any]:
    """Veltkamp's split, into two numbers whose products with others like them are exact."""
    large = x * (2.0**27 + 1)
    high = large - (large - x)
    return high, x - high


@implements(round)
def python_round(number: Any, ndigits: Any = None) -> Any:
    if isinstance(number, Tensor) and not number.scalar:
        raise TypeError(at_user_line("round() does not take an array. Use np.round"))
    if ndigits is None:
        check_fits_an_int(array(number).expression)
        whole = deliver(cast(around(number), INT64))
        return with_recipe(weakened(whole), round, [number])
    if is_weak(number):
        return weakened(around(number, ndigits) if kind(array(number).dtype) != "f" else _in_decimal(number, ndigits))
    return around(number, ndigits)


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    tensor = array(x)
    if kind(tensor.dtype) != "f":
        return deliver(tensor.copy("K")) if copy else tensor
    largest = np.nextafter(tensor.dtype.type(np.inf), tensor.dtype.type(0))
    result = tensor
    for found, value in (
        (np.isnan(tensor), nan),
        (tensor == np.inf, largest if posinf is None else posinf),
        (tensor == -np.inf, -largest if neginf is None else neginf),
    ):
        result = select(found, array(value, tensor.dtype), result)
    return deliver(result, None if copy else tensor)


implements(np.isposinf)(lambda x, out=None: np.equal(array(x), np.inf, out=out))
implements(np.isneginf)(lambda x, out=None: np.equal(array(x), -np.inf, out=out))
implements(np.real)(lambda val: val if isinstance(val, Tensor) else array(val))


@implements(np.imag)
def imag(val: Any) -> Tensor:
    tensor = array(val)
    return deliver(np.broadcast_to(convert(0, tensor.dtype), tensor.shape))


@implements_for_all(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    dtype = traced(
        np.result_type, *(each if isinstance(each, Symbolic | Number) else any_array(each) for each in (a, b)), 1.0
    )
    x, y = any_array(a, dtype), any_array(b, dtype)
    close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return close | np.isnan(x) & np.isnan(y) if equal_nan else close


@implements_for_all(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Tensor:
    return weakened(isclose(a, b, rtol, atol, equal_nan).all())


@implements_for_all(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = any_array(a1), any_array(a2)
    pairs = list(zip(x.view.shape, y.view.shape, strict=False))
    if x.ndim != y.ndim or any(equal(*pair) is False for pair in pairs):
        return False
    # Sizes that only a run can compare are compared then, and the elements where both arrays have them.
    agree = [traced(np.equal, *pair) for pair in pairs if not equal(*pair)]
    if agree:
        x, y = (each[tuple(slice(least(*pair)) for pair in pairs)] for each in (x, y))
    same = ((x == y) | np.isnan(x) & np.isnan(y) if equal_nan else x == y).all()
    return weakened(functools.reduce(operator.and_, agree, same))


@implements(np.sinc)
def sinc(x: Any) -> Tensor:
    angle = math.pi * array(x)
    return deliver(select(angle == 0, 1, np.sin(angle) / angle))


implements(np.fix)(lambda x, out=None: np.trunc(array(x), out=out))
implements_for_all(np.isreal)(lambda x: any_array(x).imag == 0)
implements_for_all(np.iscomplex)(lambda x: any_array(x).imag != 0)


@implements(np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Tensor:
    index: Any = array(a)
    options, last = list(choices), len(choices) - 1
    demand_cast(index.dtype, INT64, "safe")
    demand_one_of("the mode", mode, ("raise", "wrap", "clip"))
    if mode == "raise":
        check(((index >= 0) & (index <= last)).all().expression, ValueError, "invalid entry in choice array")
    index = index % len(options) if mode == "wrap" else index
    return deliver(first_match([index <= at for at in range(len(options))], options, options[last]), out)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    phases: Any = np.moveaxis(any_array(p), axis, -1)
    dtype = np.result_type(phases, period)
    if kind(dtype) != "f":
        raise unsupported("np.unwrap of integers with a whole period", "Make the period a float")
    steps, half, result = np.diff(phases), period / 2, phases.astype(dtype)
    wrapped = (steps + half) % period - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    result[..., 1:] += np.where(abs(steps) < (half if discont is None else discont), 0, wrapped - steps).cumsum(-1)
    return np.moveaxis(result, -1, axis)
