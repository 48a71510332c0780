"""What Python's variables hold at one point of a trace, with all the lists, dicts and objects that they reach."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Mapping
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any, TypeAlias

from sdfg.capture.changes import Changes
from sdfg.capture.control.choices import OneOf
from sdfg.capture.control.ranges import Countable, Generated
from sdfg.capture.functions import Globals, contents
from sdfg.capture.standins import MISSING, READ_ONLY, Subject, is_proxy, subject_of
from sdfg.capture.structures import Structure, structure
from sdfg.frontend.complex import Complex
from sdfg.frontend.tensor import Tensor

Contents: TypeAlias = dict[Any, Any]
Cells: TypeAlias = Mapping[str, CellType]

_UNCHANGING = tuple(READ_ONLY.values())


def cells_of(function: Any) -> dict[str, CellType]:
    """The variables that a function shares with the one around it."""
    if not isinstance(function, FunctionType) or not isinstance(function.__globals__, Globals):
        return {}
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _read(holder: Any) -> Contents | None:
    """None for anything that traced code cannot change."""
    if is_proxy(holder):
        subject = subject_of(holder)
        return None if subject.path else {name: getattr(subject.target, name) for name in subject.attributes()}
    match holder:
        case CellType():
            return {} if contents(holder) is MISSING else {0: holder.cell_contents}
        case Changes():
            return dict(holder.values)
        case _ if isinstance(holder, _UNCHANGING):
            return None
        case list() | collections.deque():
            return dict(enumerate(holder))
        case dict():
            return dict(holder)
        case set():
            return dict.fromkeys(holder)
        case SimpleNamespace():
            return dict(vars(holder))
    return None


def write(holder: Any, new: Contents) -> None:
    if is_proxy(holder) or isinstance(holder, SimpleNamespace):
        target = subject_of(holder).target if is_proxy(holder) else holder
        for name in (_read(holder) or {}).keys() - new.keys():
            object.__delattr__(target, name)
        for name, value in new.items():
            object.__setattr__(target, name, value)
    elif isinstance(holder, Changes):
        holder.restore(new)
    elif isinstance(holder, CellType):
        holder.cell_contents = new.get(0)
        if not new:
            del holder.cell_contents
    else:
        holder.clear()
        holder.update(new) if isinstance(holder, dict | set) else holder.extend(new.values())


def _inside(value: Any) -> Iterable[Any]:
    """What an unchanging value refers to."""
    if is_proxy(value):
        return ()
    match value:
        case tuple():
            return value
        case Complex():
            return value.parts
        case OneOf():
            return value.tag, value.other
        case Generated():
            return value.items, value.term, value.keep
        case Subject():
            return (value.proxy,)
        case MethodType():
            return value.__self__, value.__func__
        case functools.partial():
            return value.func, *value.args, *value.keywords.values()
    return cells_of(value).values()


class State:
    """`dead` are the ids of the cells that will not be read again."""

    def __init__(self, cells: Cells, dead: frozenset[int] = frozenset()) -> None:
        self.names = {id(cell): name for name, cell in cells.items()}
        self.holders: dict[int, tuple[Any, Contents]] = {}
        self.references: collections.Counter[str] = collections.Counter()  # to each container, from live variables
        waiting: list[Any] = list(cells.values())
        while waiting:
            value = waiting.pop()
            if type(value) is Tensor:
                self.references[value.container.name] += 1
            elif id(value) not in self.holders:
                held = _read(value)
                if held is not None:
                    self.holders[id(value)] = value, held
                parts = _inside(value) if held is None else held.values()
                waiting += (part for part in parts if id(value) not in dead or type(part) is not Tensor)

    def restore(self) -> None:
        for holder, held in self.holders.values():
            write(holder, held)

    def structure(self, value: Any) -> Structure | None:
        """As it was at this point. A list that lies in arrays has no parts to merge."""
        if isinstance(value, Countable):
            return None
        if id(value) not in self.holders:
            return structure(value)
        now = _read(value) or {}
        write(value, self.holders[id(value)][1])
        found = structure(value)
        write(value, now)
        return found
