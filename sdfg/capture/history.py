"""What a function's earlier calls had, and so which sizes, strides and numbers the next trace takes as symbols."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from sdfg.capture.paths import Path, equal

# How many traces may widen sizes before those of all direct arguments, and then those of all arrays, become symbols.
# With the first, specialised trace, that makes four at most.
WIDEN_ARGUMENTS, WIDEN_ALL = 2, 3


@dataclass
class History:
    dynamic: bool = False
    first: dict[Hashable, Any] = field(default_factory=dict)
    changed: set[Hashable] = field(default_factory=set)
    resized: set[tuple[Path, int]] = field(default_factory=set)  # sizes that changed, with their axes
    widenings: int = 0
    traces: int = 0

    @property
    def is_unsettled(self) -> bool:
        """Have guards on sizes failed before, or has the user said that they would?"""
        return self.dynamic or self.traces >= WIDEN_ARGUMENTS

    def copy(self) -> History:
        return replace(self, first=dict(self.first), changed=set(self.changed), resized=set(self.resized))

    def varies(self, key: Hashable, value: Any) -> bool:
        """Has anything else been seen under this key?"""
        if not equal(self.first.setdefault(key, value), value):
            self.changed.add(key)
        return key in self.changed

    def size_varies(self, path: Path, shape: tuple[int, ...], axis: int) -> bool:
        if self.varies((path, len(shape), axis), shape[axis]):
            self.resized.add((path, axis))
            return True
        if self.dynamic or self.widenings >= WIDEN_ALL:
            return True
        # An axis that has always had one element is most likely there to be broadcast.
        suspect = path.step == "argument" or any((path, other) in self.resized for other in range(len(shape)))
        return self.widenings >= WIDEN_ARGUMENTS and suspect and shape[axis] != 1
