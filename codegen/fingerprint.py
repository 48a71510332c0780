"""A digest of all in a graph that its compiled code depends on, the same in every process."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from sdfg.ir.expr import Expr
from sdfg.ir.graph import Graph, Snapshot
from sdfg.ir.index import Poly
from sdfg.ir.interning import Interned, remembered

# The compiler may look at the values of constants up to this size. Larger ones are only ever passed to the code.
VISIBLE_CONSTANT_BYTES = 4096

_PLAIN = frozenset((str, int, float, bool, type(None)))


def fingerprint(graph: Graph) -> str:
    """Source lines count, since they stand in error messages."""
    outline = _Outline()
    return hashlib.sha256(ascii((outline.of(graph), outline.shared)).encode()).hexdigest()


class _Outline:
    """Turns values into plain ones. What is interned goes into `shared` once, and is then named by its place there."""

    def __init__(self) -> None:
        self.shared: list[Any] = []
        self._places: dict[Interned, bytes] = {}

    def of(self, value: Any) -> Any:
        if not isinstance(value, Interned):
            return self._plain(value)
        if value not in self._places:
            for part in value.nodes() if isinstance(value, Expr) else (value,):  # expressions can be deep
                if part not in self._places:
                    self.shared.append(self._plain(part))
                    self._places[part] = b"%d" % len(self.shared)
        return self._places[value]

    def _plain(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return [item if type(item) in _PLAIN else self.of(item) for item in value]
        if isinstance(value, Poly):
            return value.terms
        if isinstance(value, np.dtype):
            return value.char, value.itemsize
        if isinstance(value, Snapshot):
            array = value.array
            return self._plain(array.dtype), array.shape, array.nbytes <= VISIBLE_CONSTANT_BYTES and value.digest
        if isinstance(value, str | int | float):
            return value
        name, fields = _layout(type(value))
        return name, self._plain(tuple([getattr(value, field) for field in fields]))


@remembered
def _layout(kind: type) -> tuple[str, list[str]]:
    if not dataclasses.is_dataclass(kind):
        raise TypeError(f"a graph cannot hold a {kind.__name__}")
    return f"{kind.__module__}.{kind.__qualname__}", [field.name for field in dataclasses.fields(kind)]
