"""The items of a list that lies in arrays: each is taken apart into numbers and arrays, which get a column each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sdfg.capture.standins import READ_ONLY, Imitation, python_type
from sdfg.capture.structures import Structure, mapping, structure
from sdfg.capture.values import common_type, is_number
from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import unsupported
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import DType


class Number(NamedTuple):
    dtype: DType
    weak: bool  # it is Python's own
    in_array: DType  # which differs, since `np.array` does not take Python's numbers for weak

    def widened(self, other: Number) -> Number:
        examples = (each.dtype.type(0).item() if each.weak else each.dtype.type(0) for each in (self, other))
        return Number(*common_type(list(examples)), np.result_type(self.in_array, other.in_array))


class Group(NamedTuple):
    """`maker(*labels, *parts)` puts it together."""

    maker: Callable[..., Any]
    labels: tuple[Any, ...]
    parts: tuple[Form, ...]


Form = Number | Group | None  # None is an array


def taken_apart(item: Any) -> tuple[Form, list[Any]]:
    if isinstance(item, Complex | complex | np.complexfloating):
        found: Structure | None = Structure(Complex, (), (item.real, item.imag))
    elif is_number(item):
        dtype, weak = common_type([item])
        return Number(dtype, weak, dtype), [item]
    elif isinstance(item, Tensor | np.ndarray):
        return None, [item]
    else:
        is_container = issubclass(python_type(item), tuple | list | dict) and not isinstance(item, Imitation)
        found = structure(item) if is_container else None
    if not found or not found.parts:
        raise unsupported(f"a {python_type(item).__name__} in a list that is filled when the program runs")
    forms, leaves = zip(*map(taken_apart, found.parts), strict=True)
    return Group(found.maker, found.labels, forms), [leaf for some in leaves for leaf in some]


def put_together(form: Form, leaves: Iterator[Any]) -> Any:
    """An inner list or dict is a copy, so it must not change."""
    if not isinstance(form, Group):
        return next(leaves)
    item = form.maker(*form.labels, *(put_together(part, leaves) for part in form.parts))
    return READ_ONLY[type(item)](item) if type(item) in (list, dict) else item


def leaf_forms(form: Form) -> list[Number | None]:
    return [leaf for part in form.parts for leaf in leaf_forms(part)] if isinstance(form, Group) else [form]


def common_form(first: Form, second: Form) -> Form:
    match first, second:
        case Number(), Number():
            return first.widened(second)
        case Group(), Group() if (*first[:2], len(first.parts)) == (*second[:2], len(second.parts)):
            return first._replace(parts=tuple(map(common_form, first.parts, second.parts)))
        case (Number() as real, Group(parts=parts) as pair) | (Group(parts=parts) as pair, Number() as real):
            if pair.maker is Complex:
                return pair._replace(parts=tuple(common_form(part, real) for part in parts))
        case None, None:
            return None
    raise unsupported("a list with items of different kinds that is filled when the program runs")


def as_one_array(form: Form, columns: Iterator[Any]) -> Any:
    """What `np.array` makes of the list."""
    if not isinstance(form, Group):
        return next(columns).astype(form.in_array) if form else next(columns)
    if form.maker is mapping:
        raise unsupported("an array of dicts", "Take one item from each")
    parts = [as_one_array(part, columns) for part in form.parts]
    return Complex(*parts) if form.maker is Complex else np.stack(parts, 1)


def as_python(form: Form, columns: Sequence[Any]) -> list[Any]:
    """The list for the caller, from the columns that a program has returned."""

    def items(form: Form, waiting: Iterator[Any]) -> list[Any]:
        if not isinstance(form, Group):
            column = np.asarray(next(waiting))
            return column.tolist() if form and form.weak else list(column)
        parts = zip(*(items(part, waiting) for part in form.parts), strict=True)
        if form.maker is Complex:
            return [real + 1j * imag for real, imag in parts]
        return [form.maker(*form.labels, *each) for each in parts]

    return items(form, iter(columns))
