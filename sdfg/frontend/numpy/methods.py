"""The methods and attributes of arrays, and the functions that only ask about an array."""

from typing import Any

import numpy as np

from sdfg.frontend.dispatch import Symbolic, active_builder, call, implements
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy import views
from sdfg.frontend.numpy.extents import broadcast_shapes, demand_equal, to_shape
from sdfg.frontend.numpy.primitives import (
    array,
    copy,
    operand,
    output,
    stand_in,
    weakened,
    with_recipe,
)
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import product
from sdfg.ir.types import BOOL, FLOAT64, INT64, kind

# Methods that are the function of the same name, with the array first.
SAME_AS_FUNCTION = (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "clip", "conj", "conjugate", "cumprod", "cumsum"),
    *("diagonal", "dot", "imag", "max", "mean", "min", "prod", "ravel", "real", "repeat", "round", "squeeze", "std"),
    *("sum", "swapaxes", "take", "trace", "var"),
)


def _through(function: Any) -> Any:
    return lambda *args, **options: call(active_builder.get(), function, *args, **options)


for _name in SAME_AS_FUNCTION:
    implements(getattr(np.ndarray, _name))(_through(getattr(np, _name)))

implements(np.ndarray.T)(lambda a: views.transpose(a))
implements(np.ndarray.itemsize)(lambda a: array(a).dtype.itemsize)
implements(np.ndarray.nbytes)(lambda a: array(a).dtype.itemsize * array(a).size)
implements(np.ndarray.fill)(lambda a, value: output(a).assign(value))
implements(np.ndarray.flatten)(lambda a, order="C": copy(views.ravel(a, order)))
implements(np.shape)(lambda a: array(a).shape)
implements(np.ndim)(lambda a: array(a).ndim)
implements(np.size)(lambda a, axis=None: array(a).size if axis is None else array(a).shape[axis])
implements(np.iscomplexobj)(lambda x: False if isinstance(x, Symbolic) else np.iscomplexobj(x))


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
def item(a: Any, /) -> Tensor:
    tensor = array(a)
    demand_equal(product(tensor.view.shape), 1, "can only convert an array of size 1 to a Python scalar")
    dtype = {"b": BOOL, "f": FLOAT64}.get(kind(tensor.dtype), INT64)
    return with_recipe(
        weakened(copy(views.reshape(tensor, ()), dtype=dtype)), lambda value: np.asarray(value).item(), [a]
    )


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> Any:
    return np.result_type(*(stand_in(operand(v)) if isinstance(v, Symbolic) else v for v in arrays_and_dtypes))


@implements(np.broadcast_shapes)
def broadcast(*args: Any) -> tuple[Any, ...]:
    return tuple(integer(active_builder.get(), size) for size in broadcast_shapes(*map(to_shape, args)))
