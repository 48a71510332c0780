"""Everything that a function did not make itself comes in through `Outside.adopt`, which leaves a guard on it.

Arrays become tensors, containers become read-only copies, and other objects become proxies. So traced code never
holds anything that could change between calls unseen.
"""

from __future__ import annotations

import collections
import enum
import functools
import numbers
import pathlib
from collections.abc import Iterable
from types import BuiltinMethodType, EllipsisType, FunctionType, MethodType, ModuleType, NoneType, UnionType
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfg.arrays import as_array, is_tensor
from sdfg.capture.origins import Origin, origin, package_of
from sdfg.capture.paths import Guard, Held, Path, Test
from sdfg.capture.standins import (
    DEFAULTING,
    MISSING,
    READ_ONLY,
    Bound,
    Slot,
    Subject,
    Transparent,
    refuse_change,
    with_traced_methods,
)
from sdfg.device_array import DeviceArray
from sdfg.frontend.constant import snapshot_of
from sdfg.frontend.dispatch import Symbolic, unsupported
from sdfg.frontend.numpy.primitives import as_tensor
from sdfg.ir.nodes import Operation

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

LONG_SEQUENCE = 64  # a longer list of plain values has one guard, and not one for each item

_PLAIN = (NoneType, bool, int, float, complex, str, bytes)
_IMMUTABLE = (
    *_PLAIN, EllipsisType, UnionType, numbers.Number, range, slice, frozenset, enum.Enum, pathlib.PurePath, np.generic,
    Operation,
)  # fmt: skip
_IMMUTABLE_PACKAGES = frozenset(("numpy", "ml_dtypes", "typing", "dataclasses", "re"))
_MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict)


class AlreadySymbolic(Exception):
    """The function was called on another builder's tensors."""


def array_or_none(value: Any) -> Any:
    """The value as a plain array on the same memory. Subclasses such as masked arrays would lose their meaning."""
    if isinstance(value, np.ndarray):
        return np.asarray(value) if type(value) in (np.ndarray, np.memmap) else None
    return as_array(value) if is_tensor(value) else None


class Outside:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.guards: dict[tuple[Path, Test, Any], Guard] = {}
        self._standins: dict[Path, Any] = {}
        self._originals: dict[int, tuple[Path, Any]] = {}  # by the id of the stand-in
        self._open: set[int] = set()

    def guard(self, path: Path, test: Test, operand: Any = None) -> None:
        if path.step != "held" or test not in ("is", "type", "equals"):
            key = operand if test in ("lacks item", "lacks attribute", "is path", "is not path") else None
            self.guards.setdefault((path, test, key), Guard(path, test, operand))

    def path_of(self, standin: Any) -> Path | None:
        return self._originals.get(id(standin), (None,))[0]

    def original(self, standin: Any) -> Any:
        """What a stand-in stands for in this call. Anything else stands for itself."""
        return self._originals.get(id(standin), (None, standin))[1]

    def adopted(self) -> Iterable[tuple[Path, Any]]:
        return self._originals.values()

    def has_read(self, path: Path) -> bool:
        return path in self._standins

    def same(self, left: Any, right: Any) -> bool:
        """Python's `is`, guarded."""
        truth = self.original(left) is self.original(right)
        paths = [self.path_of(side) or Path.held(side) for side in (left, right)]
        if left is not right and (truth or (self.path_of(left) and self.path_of(right))):
            self.guard(paths[0], "is path" if truth else "is not path", paths[1])
        return truth

    def adopt(self, value: Any, path: Path) -> Any:
        if path not in self._standins:
            if id(value) in self._open:
                raise unsupported(f"{path.name}, which contains itself,", "Pass its parts")
            self._open.add(id(value))
            try:
                standin = self._standins[path] = self._standin(value, path)
            finally:
                self._open.discard(id(value))
            if standin is not value:
                self._originals.setdefault(id(standin), (path, value))
        return self._standins[path]

    def _standin(self, value: Any, path: Path) -> Any:
        cls = type(value)
        if cls is int:
            return self.tracer.inputs.integer(value, path)
        is_numpys = isinstance(value, np.generic) and value.dtype.kind in "biufcV" and cls is not np.void
        if cls in (float, complex) or is_numpys:
            return self.tracer.inputs.scalar(value, path)
        if isinstance(value, np.vectorize):
            self.guard(path, "is", value)
            return self.tracer.calls.vectorized(self.adopt(value.pyfunc, path.attribute("pyfunc")), value)
        if isinstance(value, Symbolic):
            raise AlreadySymbolic
        if cls is DeviceArray:
            self.guard(path, "type", cls)
            if self.tracer.call.standalone and not self.tracer.is_given(path):
                return as_tensor(self.tracer.builder, np.asarray(value))
            return self.tracer.inputs.array(value, path)
        if is_tensor(value):
            return self._array(value, path)
        if cls in (list, tuple) or (isinstance(value, tuple) and hasattr(cls, "_fields")):
            return self._sequence(value, path)
        if cls in _MAPPINGS:
            self.guard(path, "type", cls)
            self.guard(path, "keys", list(value))
            items = {key: self.adopt(item, path.item(key)) for key, item in value.items()}
            return self._assignable(dict, items, value, path)
        if cls is set:
            self.guard(path, "equals", set(value))
            return READ_ONLY[set](value)
        if isinstance(value, _IMMUTABLE) or cls is object:
            self.guard(path, "equals", value)
            return value
        return self._object(value, path)

    def _array(self, value: Any, path: Path) -> Any:
        array = array_or_none(value)
        if array is None:
            raise unsupported(f"{path.name}, a {type(value).__name__},", "Convert it with np.asarray first")
        tracer = self.tracer
        if snapshot_of(array) is not None and not tracer.history.varies((path, "constant"), Held(value)):
            self.guard(path, "is", value)
            return as_tensor(tracer.builder, array)
        if tracer.call.standalone and not tracer.is_given(path):
            if tracer.call.guards_contents and value is array:
                self.guard(path, "equals", array.copy())
                return np.broadcast_to(array, array.shape)  # read-only
            return as_tensor(tracer.builder, array) if array.dtype.kind == "c" else tracer.builder.capture(array)
        self.guard(path, "array")
        return tracer.inputs.array(array, path)

    def _sequence(self, value: Any, path: Path) -> Any:
        cls = type(value)
        if len(value) > LONG_SEQUENCE and all(type(item) in _PLAIN for item in value):
            self.guard(path, "equals", value[:])
            return READ_ONLY[list](value) if cls is list else tuple.__new__(cls, value)
        self.guard(path, "type", cls)
        self.guard(path, "length", len(value))
        items = [self.adopt(item, path.item(position)) for position, item in enumerate(value)]
        if cls is list:
            return self._assignable(list, items, value, path)
        return with_traced_methods(self.tracer, tuple.__new__(cls, items))

    def _assignable(self, base: Any, items: Any, owner: Any, path: Path) -> Any:
        """A copy whose items may be replaced. New keys are only names: others would differ from call to call."""
        standin = (DEFAULTING if isinstance(owner, collections.defaultdict) else READ_ONLY[base])(items)

        def store(key: Any, value: Any) -> None:
            dict.pop(standin, key, None) if value is MISSING else base.__setitem__(standin, key, value)

        def assign(key: Any, value: Any) -> None:
            if isinstance(key, slice) or (base is dict and key not in standin and not isinstance(key, str)):
                refuse_change(f"the length of a {base.__name__}")
            key = range(len(standin))[key] if base is list else next((own for own in standin if own == key), key)
            old = standin[key] if base is list else standin.get(key, MISSING)
            self.tracer.changes.assign(path.item(key), Slot(owner, functools.partial(store, key), old), value)

        standin.assign = assign
        return standin

    def _object(self, value: Any, path: Path) -> Any:
        if isinstance(value, MethodType | Bound):
            self.guard(path, "type", type(value))
            return MethodType(*(self.adopt(getattr(value, name), path.attribute(name)) for name in _METHOD_PARTS))
        owner = value.__self__ if isinstance(value, BuiltinMethodType) else None
        if type(owner) in (*_MAPPINGS, list, set, np.ndarray):
            self.guard(path.attribute("__name__"), "equals", value.__name__)
            return getattr(self.adopt(owner, path.attribute("__self__")), value.__name__)
        is_pure = origin(value) is Origin.PURE and (owner is None or isinstance(owner, ModuleType | type | np.ufunc))
        is_code = isinstance(value, ModuleType | type | FunctionType | Transparent)
        if isinstance(value, type) or (is_pure and (is_code or callable(value) or _is_immutable(value))):
            self.guard(path, "is" if owner is None else "equals", value)
            return value
        # A closure that is made anew for each call is known by its code, and read like any other object.
        is_fresh = isinstance(value, FunctionType) and self.tracer.history.varies(path, Held(value))
        if is_code and not is_fresh and path.step != "held":
            self.guard(path, "is", value)
            self._open.discard(id(value))
            return self.adopt(value, Path.held(value))
        self.guard(path, "type", type(value))
        return Subject(self.tracer, value, path).proxy


_METHOD_PARTS = ("__func__", "__self__")


def _is_immutable(value: Any) -> bool:
    return package_of(value) in _IMMUTABLE_PACKAGES
