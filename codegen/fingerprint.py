"""A digest of all in a graph that its compiled code depends on, the same in every process."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from sdfg.ir.expr import Expr
from sdfg.ir.graph import Graph, Snapshot
from sdfg.ir.index import Poly

# The compiler may look at the values of constants up to this size. Larger ones are only ever passed to the code.
VISIBLE_CONSTANT_BYTES = 4096


def fingerprint(graph: Graph) -> str:
    return _Digests().of(graph)


class _Digests:
    """Digests each shared part once. Source lines count, since they stand in error messages."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[object, str]] = {}  # holds the values, so that their ids stay their own

    def of(self, value: Any) -> str:
        if isinstance(value, str | int | float | None):
            return ascii(value)
        if id(value) not in self._known:
            for part in value.nodes() if isinstance(value, Expr) else (value,):  # expressions can be deep
                if id(part) not in self._known:
                    self._known[id(part)] = (part, hashlib.sha256(self._text(part).encode()).hexdigest())
        return self._known[id(value)][1]

    def _text(self, value: Any) -> str:
        match value:
            case tuple():
                return ",".join(map(self.of, value))
            case Poly():
                return ascii(value.terms)
            case np.dtype():
                return f"{value.char}{value.itemsize}"
            case Snapshot(array=array):
                contents = value.digest.hex() if array.nbytes <= VISIBLE_CONSTANT_BYTES else ""
                return f"{self.of(array.dtype)} {array.shape} {contents}"
            case _ if dataclasses.is_dataclass(value):
                fields = ",".join(self.of(getattr(value, field.name)) for field in dataclasses.fields(value))
                return f"{type(value).__module__}.{type(value).__qualname__}({fields})"
        raise TypeError(f"a graph cannot hold {value!r}")
