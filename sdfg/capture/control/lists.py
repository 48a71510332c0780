"""Decides which of a function's lists lie in arrays.

A list starts as Python's own. When a loop or a branch would have to change its length, or to index it with what only a
run knows, the trace starts again, and the place in the source that made the list now makes a `StoredList`.
"""

from __future__ import annotations

import collections
import functools
from typing import TYPE_CHECKING, Any

from sdfg.capture.control import equivalents
from sdfg.capture.control.appends import common_growth
from sdfg.capture.control.items import Form, common_form, leaf_forms, taken_apart
from sdfg.capture.control.ranges import FEW_ITEMS, Countable, Counted, Generated, as_generated, counted, is_counted
from sdfg.capture.control.stored import Example, Layout, StoredList
from sdfg.capture.standins import python_type
from sdfg.capture.structures import leaves
from sdfg.capture.values import is_number
from sdfg.errors import UnsupportedError
from sdfg.frontend.dispatch import unsupported
from sdfg.frontend.integer import SymbolicInt, integer
from sdfg.frontend.numpy.extents import greatest, to_size
from sdfg.frontend.numpy.primitives import array, weakened
from sdfg.frontend.source import user_source
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import Expr
from sdfg.ir.index import maximum

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

METHODS = ("index", "count", "remove", "insert", "pop", "extend")  # that Python cannot always carry out
MOST_REVISIONS = 6  # of the room for a list. Two lists that fill each other would need ever more


class Lists:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.layouts = tracer.choices.lists  # None for a site whose lists are better left to Python
        self.stored: list[StoredList] = []
        self._sites: dict[int, tuple[Any, object]] = {}  # by the id of a plain list, which is kept alive
        self._held: list[tuple[Any, list[Any], object]] = []
        self._depth = 0  # of comprehensions that are loops of the graph

    def made(self, position: object, value: Any) -> Any:
        """What a variable gets in place of a new list or deque."""
        if type(value) not in (list, collections.deque) or id(value) in self._sites:
            return value
        site = user_source(), position
        if (layout := self.layouts.get(site)) is None:
            self._sites[id(value)] = value, site
            return value
        if len(value) > FEW_ITEMS and {*map(type, value)} in ({int}, {float}):
            table = array(list(value))
            items = Counted(len(value), lambda at: weakened(table[integer(self.tracer.builder, at)]))
            stored = self.of(Generated(items, position=position))
        else:
            stored = self._new(site, layout, None if layout.grows else len(value))
            for at, item in enumerate(value):
                stored.append(item) if layout.grows else stored.put(at, item)
        stored.python_type, stored.maxlen = type(value), getattr(value, "maxlen", None)
        return stored

    def repeated(self, position: object, items: list[Any], count: Any) -> Any:
        """`[item] * count`."""
        site = user_source(), position
        layout = self.layouts.get(site) or (Layout() if self._depth else None)  # a row of a list that lies in an array
        if layout and not layout.grows and len(items) == 1 and is_number(items[0]) and is_number(count):
            stored = self._new(site, layout, greatest(to_size(count), 0))
            stored.put(slice(None), items[0])
            return stored
        if any(isinstance(item, list) for item in items):  # the same list each time, which no array can stand for
            return items * count
        return self.made(position, items * count)

    def comprehended(self, generated: Generated) -> Any:
        site = user_source(), generated.position
        if self.layouts.get(site):
            return self.of(generated)
        if is_counted(generated.items) and site not in self.layouts and not self.tracer.choices.rigid:
            sequence = counted(generated.items)
            generated = generated.over(sequence)
            if sequence is not None and not sequence.is_short:
                try:
                    return self.of(generated)
                except UnsupportedError:
                    raise self._restart({site: None}) from None
        return self.made(generated.position, self._unrolled(site, generated))

    def _unrolled(self, site: object, generated: Generated) -> list[Any]:
        items: list[Any] = []
        for item in generated.items:
            is_kept = generated.keep is None or self.tracer.flow.truth(generated.keep(item))
            if isinstance(is_kept, Expr):
                self._convert({site: Layout(grows=True)})
                raise unsupported("this comprehension, whose condition depends on data,", "Index an array with a mask")
            if is_kept:
                items += self._unrolled(site, generated.term(item)) if generated.is_nested else [generated.term(item)]
        return items

    def of(self, generated: Generated) -> StoredList:
        layout = self.layouts.get(site := (user_source(), generated.position)) or Layout()
        items, length = generated.items, None
        if not (layout.grows or generated.keep or generated.is_nested):
            sequence = counted(items)
            items = list(items) if sequence is None else sequence
            length = len(items) if sequence is None else greatest(sequence.count, 0)
        stored = self._new(site, layout, length)
        self._depth += 1
        try:
            self.tracer.calls.run(
                equivalents.extend if length is None else equivalents.fill, generated.over(items), stored
            )
        finally:
            self._depth -= 1
        return stored

    def given_out(self, position: str, stored: StoredList) -> StoredList:
        """A list of fixed length that is made of another's items. The function may yet show that it has to grow."""
        stored.site = user_source(), position
        return self.of(Generated(stored, position=position)) if self.layouts.get(stored.site) else stored

    def _new(self, site: object, layout: Layout, length: Any) -> StoredList:
        self.tracer.is_flexible = True
        self.stored.append(StoredList(self.tracer, site, layout, length))
        return self.stored[-1]

    def extend(self, stored: StoredList, items: Any) -> None:
        self.tracer.calls.run(equivalents.extend, as_generated(items), stored)

    def joined(self, *lists: Any) -> Any:
        if not all(python_type(each) is list for each in lists):
            return NotImplemented
        return self.of(Generated(lists, Generated, is_nested=True, position="+"))

    def _restart(self, changes: dict[object, Layout | None]) -> BaseException:
        return self.tracer.restart(lists=self.layouts | changes)

    def _convert(self, layouts: dict[object, Layout]) -> None:
        new: dict[object, Layout | None] = {site: each for site, each in layouts.items() if not self.layouts.get(site)}
        if new and not self.tracer.choices.rigid:
            self.tracer.is_flexible = True
            raise self._restart(new)

    def resized(self, lists: list[tuple[Any, list[Any]]]) -> None:
        """Their lengths differ between paths, on which each holds these items."""
        known = ((self._sites[id(value)][1], items) for value, items in lists if id(value) in self._sites)
        self._convert({site: Layout(grows=True, example=self._example(items)) for site, items in known})

    def _example(self, items: list[Any]) -> Example | None:
        try:
            form, parts = taken_apart(items[-1])
        except UnsupportedError:
            return None
        types = tuple((array(leaf).dtype, array(leaf).view.shape) for leaf in parts)
        return (form, types) if all(self.tracer.sizes.knows(size) for _, shape in types for size in shape) else None

    def _is_data(self, value: Any) -> bool:
        return any(isinstance(leaf, Tensor) and leaf.recipe is None for leaf in leaves(value))

    def indexed(self, value: Any, key: Any) -> None:
        """A short list under a loop's index is better unrolled, as its items then stay plain numbers."""
        parts = (key.start, key.stop) if isinstance(key, slice) else (key,)
        is_index = any(isinstance(part, SymbolicInt) and not self.tracer.sizes.knows(part.index) for part in parts)
        if id(value) in self._sites and ((is_data := self._is_data(parts)) or is_index):
            numbers = [each for item in value for each in (item if isinstance(item, list) else [item])]
            if all(map(is_number, numbers)) and (is_data or len(numbers) > FEW_ITEMS):
                self._convert({self._sites[id(value)][1]: Layout()})

    def call(self, method: Any, /, *args: Any) -> Any:
        """One of `METHODS` of a plain list. An item, a position or a number of items may depend on data."""
        items, name = method.__self__, method.__name__
        if id(items) in self._sites and args:
            is_sized = isinstance(args[0], Countable) or (isinstance(args[0], Tensor) and args[0].ndim > 0)
            count = self.tracer.calls.callee(len)(args[0]) if is_sized else 0
            is_long = not isinstance(count, int) or count > FEW_ITEMS
            if is_long if name == "extend" else self._is_data(args[0]):
                self._convert({self._sites[id(items)][1]: Layout(grows=name not in ("index", "count"))})
        return method(*args)

    def revise(self, stored: StoredList, **changes: Any) -> BaseException:
        if stored.site is None:
            return unsupported("changing the length of this list, which lies in an array,")
        return self._restart({stored.site: stored.layout._replace(**changes)})

    def widen(self, stored: StoredList, form: Form) -> BaseException:
        if stored.site is None or stored.has_rows or None in leaf_forms(form) or form == stored.form:
            return unsupported("a list with items of different types that is filled when the program runs")
        return self.revise(stored, widened={**stored.layout.widened, stored.first: form})

    def hold_still(self, item: Any) -> None:
        """A list or dict for which a copy now stands must not change any more."""
        if isinstance(item, list | dict):
            self._held.append((item, _contents(item), user_source()))
        for part in _contents(item) if isinstance(item, list | tuple | dict) else ():
            self.hold_still(part)

    def leave_to_python(self, containers: frozenset[str]) -> dict[object, Layout | None]:
        """The layouts, without those of the lists in these containers."""
        return self.layouts | {each.site: None for each in self.stored if each.containers & containers}

    def settle(self) -> None:
        """Start again unless each list had the room and the growth that its appends have turned out to give it."""
        for item, then, source in self._held:
            if list(map(id, _contents(item))) != list(map(id, then)):
                raise UnsupportedError(
                    f"{source}: this line takes a copy of a list or dict that changes later. Copy it yourself"
                )
        changes: dict[object, Layout | None] = {}
        for site in dict.fromkeys(each.site for each in self.stored):
            alike = [each for each in self.stored if each.site == site]
            if any(each.seen and functools.reduce(common_form, each.seen) != each.form for each in alike):
                problem = "the lists that this line makes start alike, and then differ in their types"
                raise UnsupportedError(f"{alike[0].source}: {problem}")
            if any(each.appends.left_gaps() for each in alike):
                raise self.revise(alike[0], is_regular=False)
            lengths, layout = [each.appends.so_far() for each in alike], alike[0].layout
            needs = [each.appends.most for each in alike] if None in lengths else lengths
            is_unlimited = None in needs or layout.revisions >= MOST_REVISIONS
            room = None if is_unlimited else functools.reduce(maximum, needs)  # type: ignore[arg-type]
            growth = common_growth(each.appends for each in alike) if layout.revisions < MOST_REVISIONS else {}
            if alike[0].length is None and (room, growth) != (layout.room, layout.growth):
                changes[site] = layout._replace(
                    grows=True, room=room, growth=growth, is_full=None not in lengths, revisions=layout.revisions + 1
                )
        if changes:
            raise self._restart(changes)


def _contents(item: Any) -> list[Any]:
    return list(item.values() if isinstance(item, dict) else item)
