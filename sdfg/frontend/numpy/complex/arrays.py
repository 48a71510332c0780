"""Making, moving and adding up complex arrays. Most of that is done to each part by itself."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import (
    IMPLEMENTATIONS,
    at_user_line,
    implements,
    implements_complex,
    is_complex,
    name_of,
    traced,
    unsupported,
)
from sdfg.frontend.numpy import creation, pointwise
from sdfg.frontend.numpy.complex.parts import converted, operand, part_type, parts_of, result_type, stand_in, stored
from sdfg.frontend.numpy.layout import is_row_major
from sdfg.frontend.numpy.masked import unselected
from sdfg.frontend.numpy.primitives import array, deliver, demand_cast
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import BOOL, View

# These take one array first, and those of the second list a sequence of arrays.
PART_BY_PART = (
    *("reshape", "transpose", "swapaxes", "matrix_transpose", "moveaxis", "expand_dims", "squeeze", "broadcast_to"),
    *("flip", "flipud", "fliplr", "rot90", "diagonal", "diag", "tril", "triu", "atleast_1d", "atleast_2d"),
    *("array", "asarray", "asanyarray", "copy", "astype", "take", "take_along_axis", "roll", "tile", "repeat", "pad"),
    *("diff", "sum", "mean", "cumsum", "trace", "round", "around", "nan_to_num", "gradient", "trapezoid"),
    *("split", "array_split", "hsplit", "vsplit", "dsplit", "unstack", "atleast_3d"),
    *("ascontiguousarray", "asfortranarray"),
)
JOINING = ("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")
METHODS = ("T", "mT", "reshape", "transpose", "copy", "flatten", "astype", "item")
MAKING = (
    *("empty", "ndarray", "zeros", "ones", "full", "eye", "identity"),
    *("empty_like", "zeros_like", "ones_like", "full_like"),
)
OF_TRUTH = ("any", "all", "count_nonzero", "nonzero", "flatnonzero", "argwhere")
ADDENDS = ("initial", "prepend", "append", "constant_values")  # real numbers that only one of the parts should get


def _bound(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> inspect.BoundArguments:
    try:
        return inspect.signature(IMPLEMENTATIONS[function]).bind(*args, **options)
    except TypeError as mismatch:
        raise unsupported(f"this call of {name_of(function)}", f"It {mismatch}") from None


def _run(function: Any, bound: inspect.BoundArguments, **changes: Any) -> Any:
    changed = inspect.BoundArguments(bound.signature, bound.arguments | changes)
    return traced(function, *changed.args, **changed.kwargs)


def _part_by_part(function: Any, joins: bool, /, *args: Any, **options: Any) -> Any:
    bound = _bound(function, args, options)
    (name, given), *others = bound.arguments.items()
    for other, value in others:
        if other in ADDENDS or (other not in ("dtype", "out") and is_complex(value)):
            raise unsupported(f"{other}= of {name_of(function)} with complex numbers")
    joins = joins and not isinstance(given, Complex)  # the rows of one array are joined part by part
    values = list(map(operand, given if joins else [given]))
    wanted, out = bound.arguments.get("dtype"), bound.arguments.get("out")
    natural = np.result_type(*map(result_type, values))  # Python's numbers are not weak here
    dtype = natural if wanted is None else np.dtype(wanted)
    demand_cast(natural, dtype, bound.arguments.get("casting", "unsafe"))
    changes = {key: new for key, new in (("dtype", part_type(dtype)), ("out", None)) if key in bound.arguments}

    def on(parts: list[Any]) -> Any:
        return _run(function, bound, **{name: parts if joins else parts[0]}, **changes)

    if dtype.kind != "c":  # as in NumPy, the imaginary part is dropped
        return stored(on([np.positive(value.real) if isinstance(value, Complex) else value for value in values]), out)
    pairs = [converted(value, dtype).parts for value in values]
    real, imag = (on([pair[side] for pair in pairs]) for side in range(2))
    return stored(Complex(real, imag), out) if isinstance(real, Tensor) else type(real)(map(Complex, real, imag))


def _of_truth(function: Any, a: Any, /, *args: Any, **options: Any) -> Any:
    return function(_complex(a) != 0, *args, **options)


def _making(function: Any, /, *args: Any, **options: Any) -> Any:
    bound = _bound(function, args, options)
    given = {name: operand(bound.arguments[name]) for name in ("a", "fill_value") if name in bound.arguments}
    wanted = bound.arguments.get("dtype")
    dtype = result_type(next(iter(given.values()))) if wanted is None else np.dtype(wanted)
    reals = {name: value.real for name, value in given.items() if isinstance(value, Complex)}
    real = _run(function, bound, **reals, dtype=part_type(dtype))
    if dtype.kind != "c":
        return real
    filling = given.get("fill_value")
    return Complex(real, creation.full_like(real, filling.imag if isinstance(filling, Complex) else 0))


for _name in PART_BY_PART + JOINING:
    implements_complex(getattr(np, _name))(functools.partial(_part_by_part, getattr(np, _name), _name in JOINING))
for _method in (np.lib.stride_tricks.sliding_window_view, *(getattr(np.ndarray, _name) for _name in METHODS)):
    implements_complex(_method)(functools.partial(_part_by_part, _method, False))
for _name in OF_TRUTH:
    implements_complex(getattr(np, _name))(functools.partial(_of_truth, getattr(np, _name)))
for _name in MAKING:
    implements_complex(getattr(np, _name))(functools.partial(_making, getattr(np, _name)))


@implements_complex(operator.getitem)
def getitem(a: Any, key: Any, /) -> Complex:
    return Complex(*(part[key] for part in _complex(a).parts))


@implements_complex(operator.setitem)
def setitem(a: Any, key: Any, value: Any, /) -> None:
    given = operand(value)
    if isinstance(a, Complex):
        sources = parts_of(given, a.real.dtype)
        if isinstance(key, Tensor) and key.dtype == BOOL and key.view.shape == a.view.shape:
            # Each part may be made of both, so both are worked out before either is written.
            real, imag = (unselected(source, key) for source in sources)
            if real and imag:
                a[...] = where(key, Complex(real[0], imag[0]).reshape(a.shape), a)
                return
        for part, source in zip(a.parts, sources, strict=True):
            part[key] = source
    elif isinstance(given, Complex) and not given.weak:
        a[key] = given.real
    else:
        raise TypeError(at_user_line("a complex number can be neither an index nor an element of a real array"))


def _complex(value: Any) -> Complex:
    found = operand(value)
    if not isinstance(found, Complex):
        raise TypeError(
            at_user_line("expected a complex array; got a real one, with a complex number in another place")
        )
    return found


@implements_complex(np.ravel)
def ravel(a: Any) -> Complex:
    """A view exactly where NumPy's is one, though interleaved parts are not contiguous by themselves."""
    z = _complex(a)
    spacing = 2 if z.real.container == z.imag.container else 1
    is_dense = is_row_major(View(z.view.shape, tuple(stride // spacing for stride in z.view.strides)))
    return Complex(*(part.reshape(-1) if is_dense else part.flatten() for part in z.parts))


@implements_complex(np.where)
def where(condition: Any, x: Any, y: Any, /) -> Any:
    truth, values = condition != 0 if is_complex(condition) else condition, (operand(x), operand(y))
    if not is_complex(values):
        return pointwise.where(truth, x, y)
    pairs = (parts_of(value, part_type(result_type(*values))) for value in values)
    return Complex(*(pointwise.where(truth, *sides) for sides in zip(*pairs, strict=True)))


def _spread(finish: Callable[[Any], Any], a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return finish(sum(part.var(axis, ddof=ddof, keepdims=keepdims) for part in _complex(a).parts))


def _scalar_type(dtype: Any, value: Any = 0, /) -> Complex:
    return Complex(*(deliver(array(part).copy()) for part in converted(operand(value), np.dtype(dtype)).parts))


@implements_complex(np.ufunc.at)
def add_at(ufunc: np.ufunc, a: Any, indices: Any, b: Any, /) -> None:
    if ufunc not in (np.add, np.subtract):
        raise unsupported(f"{name_of(ufunc.at)} of complex numbers")
    for part, value in zip(_complex(a).parts, parts_of(operand(b), a.real.dtype), strict=True):
        ufunc.at(part, indices, value)


for _type in (np.complex64, np.complex128):
    implements(_type)(implements_complex(_type)(functools.partial(_scalar_type, _type)))

_SHORT: dict[Any, Callable[..., Any]] = {
    np.real: lambda val: _complex(val).real,
    np.imag: lambda val: _complex(val).imag,
    **dict.fromkeys((np.ndarray.conj, np.ndarray.conjugate), np.conjugate),
    np.result_type: lambda *given: np.result_type(
        *(stand_in(v) if isinstance(v, Complex | Tensor) else v for v in given)
    ),
    np.var: functools.partial(_spread, np.positive),
    np.std: functools.partial(_spread, np.sqrt),
}
for _function, _implementation in _SHORT.items():
    implements_complex(_function)(_implementation)
