"""Questions about sizes and demands on them, put to the builder of the call in progress."""

import operator
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import active_builder, at_user_line
from sdfg.frontend.integer import SymbolicInt
from sdfg.frontend.tensor import Tensor
from sdfg.ir import index as algebra
from sdfg.ir.expr import Expr, cast, index_value
from sdfg.ir.index import Index, Poly
from sdfg.ir.nodes import Check
from sdfg.ir.symbolic import to_index
from sdfg.ir.types import FLOAT64, INT64, Shape, View, kind


def is_from_data(value: Any) -> bool:
    """Is it an integer that is known only when the program runs?"""
    return isinstance(value, Tensor) and value.recipe is None and not value.ndim and value.dtype.kind in "iu"


def bound(tensor: Tensor) -> Index:
    """A symbol for an integer that comes from data."""
    fixed = tensor if tensor.scalar else tensor[()]  # a 0-d array may be written later
    return tensor.builder.bind(cast(fixed.expression, INT64))


def to_size(value: Any) -> Index:
    """An index from what a user gave as an integer. Anything else raises TypeError, as in NumPy."""
    if isinstance(value, SymbolicInt | Poly) or hasattr(value, "is_Symbol"):
        return to_index(value)
    return bound(value) if is_from_data(value) else operator.index(value)


def is_sequence(value: Any) -> bool:
    return value.ndim > 0 if isinstance(value, np.ndarray | Tensor) else isinstance(value, Iterable)


def to_sizes(values: Any) -> Shape:
    """Several integers, or one alone."""
    return tuple(map(to_size, values if is_sequence(values) else (values,)))


def to_shape(values: Any) -> Shape:
    shape = to_sizes(values)
    for size in shape:
        demand(size, "negative dimensions are not allowed")
    return shape


def holds(margin: Index) -> bool | None:
    """Is the margin at least zero? None if the builder cannot tell."""
    return margin >= 0 if isinstance(margin, int) else active_builder.get().holds(margin)


def needs_a_run(size: Index) -> bool:
    """Does it depend on data or on a loop's index? Then neither a guard nor a requirement can speak of it."""
    return not algebra.symbols_of(size).isdisjoint(active_builder.get().facts.ranges)


def equal(left: Index, right: Index) -> bool | None:
    if left == right:
        return True
    above = holds(left - right)
    if above is False:
        return False
    below = holds(right - left)
    return below and above


def least(left: Index, right: Index) -> Index:
    verdict = active_builder.get().settles(right - left)
    return algebra.minimum(left, right) if verdict is None else left if verdict else right


def greatest(left: Index, right: Index) -> Index:
    verdict = active_builder.get().settles(left - right)
    return algebra.maximum(left, right) if verdict is None else left if verdict else right


def check(condition: Expr, error: type[Exception], message: str) -> None:
    """Raise when the program runs, unless the condition holds."""
    active_builder.get().emit(Check(condition, error.__name__, message))


def check_fits_an_int(number: Expr) -> None:
    """Raise as Python does when a number becomes one of its integers, which have 64 bits here."""
    if kind(number.dtype) == "f":
        number = cast(number, FLOAT64)
        check(number.eq(number), ValueError, "cannot convert float NaN to integer")
    if number.dtype in (FLOAT64, np.uint64):
        check(abs(number) < 2**63, OverflowError, "cannot convert this number to a 64-bit integer")


def demand(margin: Index, message: str, error: type[Exception] = ValueError) -> None:
    """Raise unless the margin is at least zero: now if that is known, or else when the program is called."""
    verdict = holds(margin)
    if verdict is False:
        raise error(at_user_line(message))
    if verdict is None and error is ValueError:
        active_builder.get().require(margin, at_user_line(message))
    elif verdict is None:
        check(index_value(margin) >= 0, error, message)


def demand_equal(left: Index, right: Index, message: str, error: type[Exception] = ValueError) -> Index:
    """The common size, in the simpler of its two forms."""
    if left == right:
        return left
    demand(left - right, message, error)
    demand(right - left, message, error)
    return right if isinstance(right, int) else left


def demand_one_of(what: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        *others, last = map(repr, choices)
        raise ValueError(at_user_line(f"{what} must be {', '.join(others)} or {last}; got {value!r}"))


def is_one(size: Index, other: Index = 1) -> bool:
    """A size that cannot be above 1, like that of `x[:1]`, is required to be 1. Any other is taken to be more.

    Beside an `other` size that is 0, it may be 0 too.
    """
    if not holds(1 - size) or holds(size - 1) is False:
        return False
    demand(size - algebra.minimum(other, 1), f"an axis of size {size} is broadcast, so it must not be empty")
    return True


def stretches(size: Index, other: Index) -> bool:
    """Is it a size of 1 beside another size? Equal sizes are asked for first, since that takes fewer guards."""
    return size in (1, algebra.minimum(1, other)) or (not equal(size, other) and is_one(size, other))


def _may_stretch(size: Index, other: Index) -> bool:
    """Is it a count from data, which only a run can tell from 1, beside a size that is known before?"""
    return active_builder.get().is_from_data(size) and not needs_a_run(other)


def broadcast_shapes(*shapes: Shape, error: type[Exception] = ValueError) -> Shape:
    sizes: list[Index] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(sizes) - len(shape)):
            if size == sizes[axis] or size == 1:
                continue
            if stretches(sizes[axis], size) or (_may_stretch(sizes[axis], size) and not is_one(size)):
                sizes[axis] = size
            elif not (stretches(size, sizes[axis]) or _may_stretch(size, sizes[axis])):
                message = f"operands could not be broadcast together with shapes {' '.join(map(str, shapes))}"
                sizes[axis] = demand_equal(sizes[axis], size, message, error)
    return tuple(sizes)


def broadcast_view(view: View, shape: Shape) -> View:
    """The view stretched to a shape, with a stride of zero on each axis that repeats."""
    if view.shape == shape:
        return view
    strides: list[Index] = [0] * (len(shape) - len(view.shape))
    if len(view.shape) > len(shape):
        raise ValueError(at_user_line(f"could not broadcast the shape {view.shape} to {shape}"))
    for size, stride, wanted in zip(view.shape, view.strides, shape[len(strides) :], strict=True):
        strides.append(stride if size == wanted else stride * _advances(size, wanted, view.shape, shape))
    return View(shape, tuple(strides), view.offset)


def _advances(size: Index, wanted: Index, given: Shape, shape: Shape) -> Index:
    """0 if the axis repeats its one element, and 1 if it has the size that is wanted."""
    if stretches(size, wanted):
        return 0
    message = f"could not broadcast the shape {given} to {shape}"
    if _may_stretch(size, wanted) and not equal(size, wanted):
        check(index_value(size).eq(1) | index_value(size - wanted).eq(0), ValueError, message)
        return algebra.minimum(algebra.maximum(size - 1, 0), 1)
    demand_equal(size, wanted, message)
    return 1
