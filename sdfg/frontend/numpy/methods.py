"""The methods and attributes of arrays, and the functions that only ask about an array."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import Symbolic, active_builder, implements, implements_for_all, is_complex, traced
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy import views
from sdfg.frontend.numpy.editing import cycled_over
from sdfg.frontend.numpy.extents import broadcast_shapes, demand_equal, to_shape
from sdfg.frontend.numpy.primitives import (
    any_array,
    array,
    as_number,
    copy,
    operand,
    stand_in,
    with_recipe,
)
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import product

# Methods that are the function of the same name, with the array first.
SAME_AS_FUNCTION = (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "clip", "cumprod", "cumsum"),
    *("diagonal", "dot", "imag", "max", "mean", "min", "prod", "ravel", "real", "repeat", "round", "squeeze", "std"),
    *("sum", "searchsorted", "swapaxes", "take", "trace", "var"),
)


for _name in SAME_AS_FUNCTION:
    implements_for_all(getattr(np.ndarray, _name))(functools.partial(traced, getattr(np, _name)))

implements(np.ndarray.T)(lambda a: views.transpose(a))
implements(np.ndarray.conj, np.ndarray.conjugate)(lambda a: a)
implements_for_all(np.ndarray.itemsize)(lambda a: a.dtype.itemsize)
implements_for_all(np.ndarray.nbytes)(lambda a: a.dtype.itemsize * a.size)
implements_for_all(np.ndarray.fill)(lambda a, value: traced(operator.setitem, a, ..., value))
implements(np.ndarray.flatten)(lambda a, order="C": copy(views.ravel(a, order)))
implements_for_all(np.shape)(lambda a: any_array(a).shape)
implements_for_all(np.ndim)(lambda a: any_array(a).ndim)
implements_for_all(np.size)(lambda a, axis=None: any_array(a).size if axis is None else any_array(a).shape[axis])
implements_for_all(np.iscomplexobj)(lambda x: is_complex(x))
implements_for_all(np.isrealobj)(lambda x: not is_complex(x))
implements_for_all(np.can_cast)(lambda from_, to, casting="safe": np.can_cast(from_.dtype, to, casting))


@implements(np.ndarray.reshape)
def reshape(a: Any, /, *shape: Any, order: Any = "C", copy: bool | None = None) -> Tensor:
    return views.reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(np.ndarray.transpose)
def transpose(a: Any, /, *axes: Any) -> Tensor:
    return views.transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.ndarray.copy)
def copied(a: Any, /, order: Any = "C") -> Tensor:
    tensor = array(a)
    return a if getattr(a, "scalar", False) else copy(tensor, views.axis_order(tensor, order))


@implements(np.ndarray.item)
def item(a: Any, /, *index: Any) -> Tensor:
    a = a.reshape(-1)[index] if len(index) == 1 else a[index] if index else a
    tensor = array(a)
    demand_equal(product(tensor.view.shape), 1, "can only convert an array of size 1 to a Python scalar")
    return with_recipe(as_number(views.reshape(tensor, ())), lambda value: np.asarray(value).item(), [a])


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> Any:
    return np.result_type(*(stand_in(operand(v)) if isinstance(v, Symbolic) else v for v in arrays_and_dtypes))


@implements(np.broadcast_shapes)
def broadcast(*args: Any) -> tuple[Any, ...]:
    return tuple(integer(active_builder.get(), size) for size in broadcast_shapes(*map(to_shape, args)))


@implements_for_all(np.ndarray.flat)
class Flat:
    """`a.flat`: the elements in row-major order. Where no view has them so, a write goes through a copy."""

    def __init__(self, a: Any) -> None:
        self.base = a

    def __getitem__(self, key: Any) -> Any:
        return self.base.reshape(-1)[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        elements = self.base.reshape(-1)
        elements[key] = cycled_over(elements[key], value) if any_array(value).ndim else value
        self.base[...] = elements.reshape(self.base.shape)

    def __iter__(self) -> Iterator[Any]:
        yield from self.base.reshape(-1)
