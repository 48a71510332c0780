"""A list or deque whose items lie in the graph's arrays, so that a loop or a branch can change it and stay one.

Its two ends are scalars of the graph too. So paths have nothing to merge: the list is one object on all of them.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from sdfg.capture.builder import loops_at
from sdfg.capture.control import equivalents
from sdfg.capture.control.appends import Appends, Growth
from sdfg.capture.control.extents import SPARE_ELEMENTS
from sdfg.capture.control.items import (
    Form,
    Group,
    Number,
    as_one_array,
    common_form,
    leaf_forms,
    put_together,
    taken_apart,
)
from sdfg.capture.control.originals import Originals
from sdfg.capture.control.ranges import Countable, Counted, Generated
from sdfg.capture.standins import Imitation, with_traced_methods
from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import unsupported
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy.extents import check, demand_equal, equal, greatest, holds, least, to_size
from sdfg.frontend.numpy.primitives import array, empty, from_expression, weakened
from sdfg.frontend.source import user_source
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import index_value
from sdfg.ir.index import Index, product, symbols_of, total
from sdfg.ir.threads import Discard
from sdfg.ir.types import DType, Shape

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

MOST_ELEMENTS = 1 << 28  # for one whose limit is known, but may be far more than it needs

Example = tuple[Form, Sequence[tuple[DType, Shape]]]  # an item, and the types of its leaves


class Layout(NamedTuple):
    """What earlier traces have found out about the lists that one place in the source makes."""

    grows: bool = False
    room: Index | None = None  # for how many items, if the loops that add them have limits
    widened: Mapping[Form, Form] = MappingProxyType({})  # for a first item of numbers, types that hold the later ones
    example: Example | None = None  # lets a loop read the list before the line that first adds to it
    is_centred: bool = False  # it grows at its start too, so it has that room on either side
    is_full: bool = False  # it comes to fill that room
    is_regular: bool = True  # no loop changes its length in two places
    growth: Growth = MappingProxyType({})
    revisions: int = 0


class StoredList(Countable, Imitation):
    """`length` is fixed, or None for a list that grows and shrinks."""

    python_type: type = list
    maxlen: int | None = None  # of a deque

    def __init__(self, tracer: Tracer, site: object, layout: Layout, length: Index | None) -> None:
        self.tracer, self.builder = tracer, tracer.builder
        self.site, self.layout, self.length = site, layout, length
        self.source = user_source()
        self.home = self.builder.reserve()  # where the columns come to life, once an item shows their types
        self.form: Form = None
        self.first: Form = None  # the form that it started from
        self.columns: list[Tensor] = []
        self.seen: list[Form] = []
        self.appends = Appends(self.builder, self.home, layout.is_regular, layout.growth)
        self.has_rows = False  # its items are lists of the one column's rows
        self.is_moved = False
        self.originals = Originals()
        self._readers: set[str] = set()  # the indices of the loops over it
        self._origin: Any = 0  # where in the columns its ends are counted from
        if length is None:
            self._start, self._stop = array(0), array(0)

    def _allocate(self, form: Form, types: Sequence[tuple[DType, Shape]]) -> None:
        self.first, self.form = form, self.layout.widened.get(form, form)
        if self.form != form:
            types = [(leaf.dtype, ()) for leaf in leaf_forms(self.form) if leaf]
        room, width = self.length, greatest(total(product(shape) for _, shape in types), 1)
        if room is None:
            limit = self.layout.room
            most = (SPARE_ELEMENTS if limit is None else MOST_ELEMENTS) // width
            room = most if limit is None else limit if self.layout.is_full else least(limit, most)
            if self.layout.is_centred:
                self._origin, room = integer(self.builder, room), 2 * room
        with self.builder.at(self.home):
            if not self.builder.sees(symbols_of(*(size for _, shape in types for size in shape))):
                raise unsupported("a list of arrays whose shapes change, filled when the program runs,")
            self.columns = [empty(self.builder, (room, *shape), dtype) for dtype, shape in types]
            for column in self.columns:
                self.builder.emit(Discard(column.container.name))

    def _leaves(self, item: Any, is_next: bool = False) -> list[Any]:
        """The value for each column of an item that it is about to take."""
        form, leaves = (item.form, [item.as_row()]) if isinstance(item, StoredList) else taken_apart(item)
        if not self.columns:
            self.has_rows = isinstance(item, StoredList)
            self._allocate(form, [(array(leaf).dtype, array(leaf).view.shape) for leaf in leaves])
        if isinstance(form, Number) and isinstance(self.form, Group) and self.form.maker is Complex:
            form, leaves = taken_apart(item + 0j)
        self.tracer.lists.hold_still(item)
        self.seen.append(form)
        if (wider := common_form(self.form, form)) != self.form or self.has_rows != isinstance(item, StoredList):
            raise self.tracer.lists.widen(self, wider)
        if len(leaves) != len(self.columns):
            raise unsupported("a list with items of different kinds that is filled when the program runs")
        for column, leaf, leaf_form in zip(self.columns, leaves, leaf_forms(self.form), strict=True):
            if not leaf_form or self.has_rows:
                shapes = column.view.shape[1:], array(leaf).view.shape
                if leaf.ndim != column.ndim - 1 or not all(map(equal, *shapes)):
                    raise unsupported("a list of arrays of different shapes, filled when the program runs,")
                if leaf.dtype != column.dtype:
                    raise unsupported(
                        f"a list of arrays of {column.dtype} and {leaf.dtype}, filled when the program runs,",
                        "Give them one dtype: convert the first with astype before the loop",
                    )
        self.originals = self.originals.after(item, leaves, self.builder.place, is_next)
        return leaves

    def as_row(self) -> Tensor:
        """Give up the numbers to a list of lists, which takes a copy."""
        is_new = loops_at(self.home) == loops_at(self.builder.place) and self.site is not None
        if not is_new or self.length is None or self.has_rows or not isinstance(self.form, Number):
            raise unsupported("this list of lists, which is filled when the program runs,", "Use an array")
        (row,), self.is_moved = self.window(), True
        return row

    def _write(self, columns: list[Tensor], key: Any, leaves: list[Any]) -> None:
        for column, leaf, form in zip(columns, leaves, leaf_forms(self.form), strict=True):
            column[key if form else (to_size(key), ...)] = leaf
            if isinstance(leaf, Tensor) and not form:
                self.tracer.note_binding(adds=True)

    def _read(self, columns: list[Tensor], key: Any) -> Any:
        if self.has_rows:
            return self._over([columns[0][key]])
        leaves = []
        for column, form in zip(columns, leaf_forms(self.form), strict=True):
            leaves.append(column[key, ...].copy() if not form else weakened(column[key]) if form.weak else column[key])
            if not form:
                self.tracer.note_binding()
        return with_traced_methods(self.tracer, put_together(self.form, iter(leaves)))

    def _over(self, columns: list[Tensor]) -> StoredList:
        """A list of fixed length with items like these, in given columns."""
        other = StoredList(self.tracer, None, Layout(), columns[0].view.shape[0])
        other.form, other.columns = self.form, columns
        return other

    def taken(self, key: Any) -> StoredList:
        """A new list of the items at a slice, or at an array of positions."""
        columns = self.window()
        if self.has_rows or (None in leaf_forms(self.form) and not isinstance(key, slice)):
            raise unsupported("rearranging a list of arrays or lists that is filled when the program runs")
        copies = []
        for column, form in zip(columns, leaf_forms(self.form), strict=True):
            copies.append(column[key].copy())
            if not form:
                self.tracer.note_binding()
        other = self._over(copies)
        other.originals = self.originals.taken(key)
        return other

    def _demand_items(self) -> None:
        if not self.columns and self.layout.example:
            self._allocate(*self.layout.example)
        if not self.columns or self.is_moved:
            raise unsupported("reading a list here, which is filled when the program runs,", "Use an array")

    def window(self) -> list[Tensor]:
        """The columns from its start to its stop."""
        self._demand_items()
        if self.length is not None:
            return self.columns
        length = self.appends.length()
        start, stop = (
            map(self._place, (self._start, self._stop)) if length is None else (0, integer(self.builder, length))
        )
        return [column[start:stop] for column in self.columns]

    def _place(self, end: Tensor) -> Any:
        return end + self._origin if self.layout.is_centred else end[()]

    @property
    def tensors(self) -> list[Tensor]:
        return self.columns + ([self._start, self._stop] if self.length is None else [])

    @property
    def containers(self) -> frozenset[str]:
        return frozenset(tensor.container.name for tensor in self.tensors)

    def is_visible(self) -> bool:
        return all(self.builder.sees(tensor.view.symbols, tensor.container) for tensor in self.tensors)

    def size(self) -> Any:
        if (length := self.appends.length() if self.length is None else self.length) is not None:
            return integer(self.builder, length)
        return weakened(from_expression(self.builder, self._stop.expression - self._start.expression))

    def counted(self) -> Counted:
        columns = self.window()

        def at(position: Index) -> Any:
            self._readers |= symbols_of(position)
            return self._read(columns, integer(self.builder, position))

        return Counted(columns[0].view.shape[0], at)

    def as_array(self) -> Any:
        columns = self.window()
        return as_one_array(self.form, iter(columns)).copy()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self.tracer.lists.given_out("slice", self.taken(key))
        return self._read(self.window(), _one(key))

    def __setitem__(self, key: Any, item: Any) -> None:
        if self.has_rows:
            raise unsupported("replacing a row of a list of lists that lies in an array")
        self.originals = self.originals.rearranged()
        if isinstance(key, slice):
            self._overwrite(key, self.tracer.lists.of(Generated(item, position="[:]")))
        else:
            leaves = self._leaves(item)
            self._write(self.window(), _one(key), leaves)

    def _overwrite(self, key: slice, other: StoredList) -> None:
        if other.form != self.form or None in leaf_forms(self.form):
            raise unsupported("assigning such items to a slice of a list that is filled when the program runs")
        for column, new in zip(self.window(), other.window(), strict=True):
            message = "compiled code cannot change the length of a list by assigning to a slice of it"
            demand_equal((part := column[key]).view.shape[0], new.view.shape[0], message)
            part[...] = new

    def put(self, position: Any, item: Any) -> None:
        leaves = self._leaves(item)
        self._write(self.columns, position, leaves)

    def _resize(self, appends: bool = False) -> None:
        if self.length is not None:
            raise self.tracer.lists.revise(self, grows=True)
        if not self._readers.isdisjoint(self.builder.facts.ranges):
            raise unsupported("changing the length of a list in a loop over it", "Use a while loop")
        if self.appends.was_misjudged():
            raise self.tracer.lists.revise(self, is_regular=False)
        self.appends.is_regular &= appends
        if not appends:
            self.originals = self.originals.rearranged()

    def append(self, item: Any) -> None:
        self._resize(appends=self.maxlen is None)
        leaves, position = self._leaves(item, self.appends.is_at_home()), self.appends.add()
        if position is not None and holds(self.columns[0].view.shape[0] - 1 - position):
            self._write(self.columns, integer(self.builder, position), leaves)
            self._stop[...] = integer(self.builder, position + 1)
        else:
            self._write_at(self._place(self._stop), leaves)
            self._stop += 1
        if self.maxlen is not None:
            self._start[...] = np.maximum(self._start, self._stop - self.maxlen)

    def _write_at(self, place: Tensor, leaves: list[Any]) -> None:
        has_room = (place.expression >= 0) & (place.expression < index_value(self.columns[0].view.shape[0]))
        check(
            has_room, ValueError, "this list has outgrown the room that compiled code has for one. Write into an array"
        )
        self._write(self.columns, weakened(place), leaves)

    def appendleft(self, item: Any) -> None:
        if not self.layout.is_centred:
            raise self.tracer.lists.revise(self, grows=True, is_centred=True, is_regular=False)
        self._resize()
        leaves = self._leaves(item)
        self.appends.add()
        self._write_at(self._place(self._start) - 1, leaves)
        self._start -= 1
        if self.maxlen is not None:
            self._stop[...] = np.minimum(self._stop, self._start + self.maxlen)

    def insert(self, index: Any, item: Any) -> None:
        if self.maxlen is not None:
            raise unsupported("insert of a deque with a maxlen", "Use a list")
        if isinstance(index, int) and index == 0:
            return self.appendleft(item)
        self._resize()
        self.tracer.calls.callee(equivalents.insert)(self, index, item)

    def remove(self, item: Any) -> None:
        self._resize()
        self.pop(self.index(item))

    def extend(self, items: Any) -> None:
        self.tracer.lists.extend(self, items)

    def __iadd__(self, items: Any) -> StoredList:
        self.extend(items)
        return self

    def _take_end(self, end: Tensor, step: int) -> Any:
        self._demand_items()
        check(
            self._stop.expression > self._start.expression, IndexError, f"pop from an empty {self.python_type.__name__}"
        )
        item = self._read(self.columns, self._place(end) + min(step, 0))
        end += step
        return item

    def pop(self, index: Any = -1) -> Any:
        self._resize()
        if isinstance(index, int) and index in (0, -1):
            return self._take_end(self._stop, -1) if index else self._take_end(self._start, 1)
        return self.tracer.calls.callee(equivalents.pop)(self, _one(index))

    __delitem__ = pop

    def popleft(self) -> Any:
        return self.pop(0)

    def clear(self) -> None:
        self._resize()
        self._start[...] = self._stop[...] = 0

    def copy(self) -> StoredList:
        return self.tracer.lists.given_out("copy", self.taken(slice(None)))

    def __add__(self, other: Any) -> Any:
        return self.tracer.lists.joined(self, other)

    def __radd__(self, other: Any) -> Any:
        return self.tracer.lists.joined(other, self)

    def reverse(self) -> None:
        self._overwrite(slice(None), self.taken(slice(None, None, -1)))

    def sort(self, **options: Any) -> None:
        self._overwrite(slice(None), self.tracer.calls.callee(sorted)(self, **options))

    def index(self, item: Any) -> Any:
        return self.tracer.calls.callee(equivalents.index)(self, item)

    def count(self, item: Any) -> Any:
        return self.tracer.calls.callee(equivalents.count)(self, item)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(f"{self.python_type.__name__!r} object has no attribute {name!r}")
        raise unsupported(f"{name} of a list that is filled when the program runs", "Use an array")

    def __bool__(self) -> bool:
        return bool(self.size() != 0)

    def __len__(self) -> int:
        return operator.index(self.size())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.counted())

    def __eq__(self, other: object) -> bool:
        raise unsupported("comparing a list that is filled when the program runs", "Use np.array_equal")

    def __repr__(self) -> str:
        raise unsupported("formatting a list that is filled when the program runs")


def _one(key: Any) -> Any:
    if isinstance(key, slice) or np.ndim(key):
        raise unsupported("this key for a list that is filled when the program runs", "Use one integer")
    return key
