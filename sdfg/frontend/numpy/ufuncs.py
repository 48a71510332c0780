"""Calls of ufuncs: NumPy's promotion, `out=` and `where=`."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import Symbolic, at_user_line, implements, implements_for_all, unsupported
from sdfg.frontend.numpy.extents import broadcast_shapes
from sdfg.frontend.numpy.formulas import FORMULAS, constant_power, select
from sdfg.frontend.numpy.primitives import (
    Operand,
    any_array,
    array,
    cast,
    convert,
    copy,
    deliver,
    demand_cast,
    dtype_of,
    is_weak,
    operand,
    output,
    stretched,
    supported,
    with_recipe,
    write,
)
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import BOOL, INT64, DType

COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def _promotion_type(value: Operand) -> Any:
    """A dtype, or Python's `int` or `float` for what is weak."""
    if not is_weak(value):
        return dtype_of(value)
    if isinstance(value, Symbolic):
        return {"b": BOOL, "i": int, "f": float}[dtype_of(value).kind]
    return BOOL if isinstance(value, bool) else int if isinstance(value, int) else float


def resolve(ufunc: np.ufunc, values: Sequence[Operand], dtype: Any = None, casting: Any = "same_kind") -> list[DType]:
    """The dtypes of the inputs and outputs of the loop that NumPy would run."""
    types = map(dtype_of if all(map(is_weak, values)) else _promotion_type, values)
    options: dict[str, Any] = {"casting": casting}
    if dtype is not None:
        options["signature"] = (None,) * ufunc.nin + (supported(dtype),) * ufunc.nout
    return [supported(found) for found in ufunc.resolve_dtypes((*types, *(None,) * ufunc.nout), **options)]


def _comparable(value: Operand, other: Operand) -> Operand:
    """A Python integer is compared by its value, even if the other side's dtype cannot hold it."""
    if _promotion_type(value) is not int or is_weak(other) or dtype_of(other).kind not in "iu":
        return value
    if not isinstance(value, int):
        return array(value, INT64)
    limits = np.iinfo(dtype_of(other))
    return value if limits.min <= value <= limits.max else math.inf if value > 0 else -math.inf


def mask(where: Any) -> Tensor:
    """What was passed as `where`."""
    tensor = array(where, BOOL if isinstance(where, list | tuple | int) else None)
    demand_cast(tensor.dtype, BOOL, "safe")
    return tensor


def _evaluate(ufunc: np.ufunc, values: list[Operand], dtype: Any, casting: Any) -> list[Tensor]:
    if ufunc in COMPARISONS:
        values = [_comparable(*values), _comparable(*values[::-1])]
    loop = resolve(ufunc, values, dtype, casting)
    if ufunc in (np.power, np.float_power) and not isinstance(values[1], Symbolic):
        power = constant_power(convert(values[0], loop[0]), np.array(values[1], loop[1]).item())
        if power is not None:
            return [power]
    results = FORMULAS[ufunc](*map(convert, values, loop))
    return list(map(cast, results if ufunc.nout > 1 else [results], loop[ufunc.nin :]))


def _store(result: Tensor, out: Any, where: Any, casting: Any) -> Tensor:
    if out is None:
        if where is not True:
            result = copy(stretched(result, broadcast_shapes(result.view.shape, mask(where).view.shape)))
        return deliver(result)
    target = output(out)
    demand_cast(result.dtype, target.dtype, casting)
    return write(target, result if where is True else select(mask(where), cast(result, target.dtype), target))


def _call(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: Any = "K",
    subok: bool = True,
) -> Any:
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise TypeError(at_user_line(f"np.{ufunc.__name__} takes {ufunc.nin} operands; got {len(args)}"))
    if order != "K":
        raise unsupported(f"order={order!r} of a ufunc", "Call .copy(order) on the result")
    values = [operand(value) for value in args[: ufunc.nin]]
    if ufunc is np.power and where is not True and isinstance(values[1], Tensor) and not values[1].weak:
        values[1] = select(mask(where), values[1], 1)  # a negative exponent that is masked out is no error
    results = _evaluate(ufunc, values, dtype, casting)
    outs = (*args[ufunc.nin :], *(out if isinstance(out, tuple) else (out,)), None)
    stored = tuple(_store(result, target, where, casting) for result, target in zip(results, outs, strict=False))
    if ufunc.nout > 1:
        return stored
    return with_recipe(stored[0], functools.partial(ufunc, dtype=dtype), values)


for _ufunc in FORMULAS:
    implements(_ufunc)(functools.partial(_call, _ufunc))


@implements_for_all(np.ufunc.outer)
def outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    a, b = any_array(a), any_array(b)
    return ufunc(a[(..., *(None,) * b.ndim)], b, **options)
