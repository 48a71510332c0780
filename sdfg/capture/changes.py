"""Assignments to the attributes and items of the caller's objects, such as `self.steps += 1`.

While tracing they change only the stand-ins. The last values are returned with the function's own, and each call ends
by assigning them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sdfg.capture.paths import Path
from sdfg.capture.standins import MISSING, Slot, refuse_change

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

SETTERS: dict[str, Callable[[Any, Any, Any], None]] = {"attribute": setattr, "item": operator.setitem}


class Changes:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.slots: dict[Path, Slot] = {}
        self.values: dict[Path, Any] = {}

    def assign(self, path: Path, slot: Slot, value: Any) -> None:
        slot = self.slots.setdefault(path, slot)
        if self.tracer.call.standalone or (slot.original is MISSING and self.tracer.flow.undecided):
            refuse_change(f"{path.name!r}")
        self.values[path] = value
        slot.store(value)

    def restore(self, values: dict[Path, Any]) -> None:
        """What has no value here is as the caller gave it."""
        self.values = dict(values)
        for path, value in self.completed(values).items():
            self.slots[path].store(value)

    def completed(self, values: dict[Path, Any]) -> dict[Path, Any]:
        return {path: values.get(path, slot.original) for path, slot in self.slots.items()}

    def last(self) -> dict[Path, Any]:
        """What the call must assign."""
        for path, slot in self.slots.items():
            self._demand_one_name(path, slot.owner)
        return {path: value for path, value in self.values.items() if value is not self.slots[path].original}

    def _demand_one_name(self, path: Path, owner: Any) -> None:
        """A stand-in for the same object under another name has missed the change."""
        outside = self.tracer.outside
        assert path.parent is not None
        for other, value in outside.adopted():
            twin = path._replace(parent=other)
            if other != path.parent and type(value) is type(owner) and (twin in self.slots or outside.has_read(twin)):
                if value is owner:
                    refuse_change(f"{path.name!r}, which is also used as {twin.name!r} and")
                if (other, "is not path", path.parent) not in outside.guards:
                    outside.guard(path.parent, "is not path", other)
