"""The hooks for subscripts, `is`, `in` and comparisons of tuples, which Python would not leave to a symbolic value."""

from __future__ import annotations

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sdfg.capture.control import equivalents
from sdfg.capture.control.choices import OneOf
from sdfg.capture.control.ranges import FEW_ITEMS, Countable, CountedRange, with_arrays
from sdfg.capture.outside import LONG_SEQUENCE
from sdfg.capture.standins import python_type
from sdfg.capture.structures import leaves
from sdfg.capture.values import is_number
from sdfg.frontend.complex import Complex
from sdfg.frontend.constant import snapshot_of
from sdfg.frontend.dispatch import Symbolic, unsupported
from sdfg.frontend.integer import SymbolicInt
from sdfg.frontend.numpy.grids import BY_KEY
from sdfg.frontend.numpy.primitives import as_tensor, is_weak, weakened
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import symbols_of

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer


def _is_table(items: Sequence[Any], key: Any) -> bool:
    """A short list under a loop's index is better unrolled, as its items then stay plain numbers."""
    is_data = isinstance(key, Tensor)
    if isinstance(key, SymbolicInt):
        is_of_a_loop = not symbols_of(key.index).isdisjoint(key.builder.facts.ranges)
        is_data = len(items) > (FEW_ITEMS if is_of_a_loop and len({*map(type, items)}) == 1 else LONG_SEQUENCE)
    is_table = is_data and len(items) > 0 and all(map(is_number, items))
    if is_table and any(type(item) is int and not -(2**63) <= item < 2**63 for item in items):
        raise unsupported("a table with a Python integer of over 64 bits", "Make it an array of np.uint64")
    return is_table


def _is_chosen_by_data(items: Any, key: Any) -> bool:
    """By a chain of branches, for items that no array can hold."""
    is_data = any(
        isinstance(part, OneOf) or (isinstance(part, Tensor) and part.scalar and not part.recipe)
        for part in leaves(key)
    )
    if hasattr(items, "__missing__"):  # a Counter has no KeyError to raise
        return False
    return is_data and len(items) <= LONG_SEQUENCE and (isinstance(items, dict) or not _is_table(items, key))


class Operations(ABC):
    def __init__(self, tracer: Tracer) -> None:
        self.tracer, self.flow, self.loops, self.lists = tracer, tracer.flow, tracer.loops, tracer.lists

    @abstractmethod
    def callee(self, function: Any) -> Any:
        """What to call in its place."""

    def lift(self, value: Any) -> Any:
        """Make tensors of plain arrays, so that symbolic values can index them and be written to them."""
        if type(value) in (tuple, list):
            lifted = type(value)(map(self.lift, value))
            return value if all(map(operator.is_, lifted, value)) else lifted
        if type(value) is not np.ndarray:
            return value
        if self.tracer.choices.plain_tables:
            value.flags.writeable = False  # a write in a loop would be traced once, and so happen once
            return value
        tensor = as_tensor(self.tracer.builder, value)
        return tensor if snapshot_of(value) is not None else tensor.copy()

    def item(self, value: Any, key: Any) -> Any:
        if isinstance(value, Tensor | Complex):
            return value[with_arrays(key)]
        if isinstance(value, list) and isinstance(key, Symbolic | slice):
            is_constant = isinstance(key, Symbolic) and {*map(type, value)} <= {int, float, bool}
            if not is_constant:
                self.lists.indexed(value, key)
        if isinstance(value, list | tuple | dict) and _is_chosen_by_data(value, key):
            return self._look_up(value, key)
        if isinstance(value, list | tuple) and _is_table(value, key):
            found = as_tensor(self.tracer.builder, value)[key]
            return weakened(found) if found.scalar and all(map(is_weak, value)) else found
        if id(value) in BY_KEY and not self.tracer.choices.plain_tables:
            return BY_KEY[id(value)](key)
        return self.lift(value[key]) if type(value).__module__.startswith("numpy") else value[key]

    def get(self, items: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
        if not _is_chosen_by_data(items, key):
            return items.get(key, default)
        return self.callee(equivalents.get)(list(items.items()), key, default)

    def _look_up(self, items: Any, key: Any) -> Any:
        if isinstance(items, dict):
            return self.callee(equivalents.look_up)(list(items.items()), key, KeyError)
        position = self.flow.choose(key < 0, lambda: key + len(items), lambda: key)
        return self.callee(equivalents.look_up)(list(enumerate(items)), position, IndexError)

    def store(self, value: Any, key: Any) -> _Item:
        """The target of `value[key] = ...`."""
        self.lists.indexed(value, key)
        return _Item(self, value, with_arrays(key) if isinstance(value, Tensor | Complex) else key)

    def compare(self, name: str, left: Any, right: Any) -> Any:
        """Of two values, one of which is written as a tuple."""
        if not isinstance(left, tuple) or not isinstance(right, tuple):
            return getattr(operator, name)(left, right)
        test = self.callee(equivalents.equal if name in ("eq", "ne") else equivalents.precedes)
        truth = test(right, left) if name in ("gt", "le") else test(left, right)
        return self.flow.boolean(self.flow.negate(truth) if name in ("ne", "le", "ge") else truth)

    def same(self, left: Any, right: Any) -> Any:
        for one, other in ((left, right), (right, left)):
            if isinstance(one, OneOf):
                return one.either(functools.partial(self.same, other))
            if isinstance(one, Symbolic) and isinstance(other, bool) and python_type(one) is bool:
                return one == other
        return self.tracer.outside.same(left, right)

    def among(self, value: Any, items: Any) -> Any:
        """Python's `in`."""
        if isinstance(items, Tensor | Complex | CountedRange | Countable):
            return self.flow.boolean((with_arrays(items) == value).any())
        if isinstance(items, bytes) and isinstance(value, Symbolic):
            items = tuple(items)
        if not isinstance(items, tuple | list | set | dict | range):
            return value in items
        parts = leaves((value, items if isinstance(items, tuple | list) else ()))
        has_array = any(isinstance(part, Tensor) and part.ndim for part in leaves(value))
        if has_array or not any(map(self._is_unknown, parts)):
            return value in items
        if isinstance(items, range):
            steps = (value - items.start) / items.step
            return self.flow.boolean((steps >= 0) & (steps < len(items)) & (steps % 1 == 0))
        matches = (self.compare("eq", value, item) for item in items)
        return self.flow.boolean(functools.reduce(operator.or_, matches, False))

    def _is_unknown(self, value: Any) -> bool:
        """Is it symbolic, and more than a size of this call?"""
        return (
            not self.tracer.sizes.knows(value.index) if isinstance(value, SymbolicInt) else isinstance(value, Symbolic)
        )


class _Item(NamedTuple):
    """`item.value` stands for `holder[key]` on the left of an assignment."""

    calls: Operations
    holder: Any
    key: Any

    @property
    def value(self) -> Any:
        return self.calls.item(self.holder, self.key)

    @value.setter
    def value(self, value: Any) -> None:
        self.holder[self.key] = value

    @value.deleter
    def value(self) -> None:
        del self.holder[self.key]
