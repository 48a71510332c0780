"""What traced code holds in place of outside objects. They report every read, and refuse every change."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from sdfg.capture.paths import Path
from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import Indirect, unsupported
from sdfg.frontend.integer import SymbolicBool, SymbolicInt
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import kind

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
_PROTOCOLS = "getitem setitem delitem contains len iter next reversed bool enter exit int float index".split()  # noqa: SIM905
_SPECIAL = [
    *(f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r", "i")),
    *(f"__{name}__" for name in (*_PROTOCOLS, "neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne")),
    *("__hash__", "__repr__", "__str__", "__format__", "__array__", "__instancecheck__"),
]
MISSING: Any = object()


class Transparent:
    """A callable that means what its `__wrapped__` function means, so a trace looks through it."""

    __wrapped__: Callable[..., Any]


class Bound:
    """A `Transparent` callable as the method of an instance."""

    def __init__(self, function: Any, instance: Any) -> None:
        self.__func__, self.__self__ = function, instance


class Imitation:
    """Passes for an object of another class."""

    python_type: type


def refuse_change(what: str) -> NoReturn:
    raise unsupported(
        f"changing {what}, which belongs to the caller,",
        "That would happen only while tracing. Return the new value, or write into an array, as in a[...] = value",
    )


def _read_only(base: type[Any], mutators: str) -> type[Any]:
    def refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        refuse_change(f"a {base.__name__}")

    def put_back(self: Any, key: Any, value: Any) -> None:
        # `items[key] += 1` stores the array that it has just changed in place.
        if (base is dict and key not in self) or self[key] is not value:
            self.assign(key, value)

    methods = {
        "_original_": base,
        "__setitem__": put_back,
        "assign": refuse,  # unless `Outside` gives the instance its own
        "__reduce_ex__": lambda self, protocol: (base, (base(self),)),  # copies are the function's own
        **dict.fromkeys(f"clear pop {mutators}".split(), refuse),
    }
    return type(base.__name__, (base,), methods)


READ_ONLY: dict[type, type[Any]] = {
    list: _read_only(list, "append extend insert remove reverse sort __delitem__ __iadd__ __imul__"),
    dict: _read_only(dict, "popitem setdefault update __delitem__ __ior__"),
    set: _read_only(
        set,
        "add discard remove update difference_update intersection_update symmetric_difference_update "
        "__ior__ __iand__ __isub__ __ixor__",
    ),
}
DEFAULTING = type(  # for a defaultdict, which adds each key that it lacks
    "dict",
    (READ_ONLY[dict],),
    {"_original_": dict, "__missing__": lambda *_: refuse_change("the keys of a defaultdict")},
)


def class_member(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), MISSING)


def _simply_stores(target: Any, name: str) -> bool:
    """Would an assignment run no code, and be seen only through this object?"""
    member, setter = class_member(type(target), name), class_member(type(target), "__setattr__")
    has_room = isinstance(member, MemberDescriptorType) or (
        hasattr(target, "__dict__") and not hasattr(member, "__set__")
    )
    return (
        has_room
        and setter in (object.__setattr__, SimpleNamespace.__setattr__)
        and not isinstance(target, ModuleType | type)
    )


def _shared(name: str) -> Exception:
    return unsupported(f"changing {name!r} of one of several objects that data chooses between", "Keep it in an array")


class Slot(NamedTuple):
    """An attribute or an item of the caller's, which the function assigns to."""

    owner: Any
    store: Callable[[Any], None]  # into the owner's stand-in
    original: Any


class Subject:
    """The object behind a proxy. Without a path the traced code made it, so it needs no guards and may change."""

    def __init__(self, tracer: Tracer, target: Any, path: Path | None, copy_of: Sequence[Any] = ()) -> None:
        self.tracer, self.target, self.path = tracer, target, path
        # Where paths meet, one of several objects becomes a copy. It holds only while none of them changes.
        self.originals = [
            (each, name, getattr(each, name)) for each in copy_of for name in subject_of(each).attributes()
        ]
        self.assigned: dict[str, Any] = {}  # the attributes that the caller's object gets when the call ends
        cls: type = type(target)
        self.proxy: Any = object.__new__(_proxy_type(cls))
        object.__setattr__(self.proxy, "_subject_", self)

    def get(self, name: str) -> Any:
        member = class_member(type(self.target), name)
        if name == "__class__":
            return type(self.target)
        if isinstance(member, property):
            return self._traced(name, member.fget)(self.proxy)
        if any(getattr(each, name) is not old for each, own, old in self.originals if own == name):
            raise _shared(name)
        if self.path is None:
            return self._get_own(name, member)
        if self.assigned.get(name, MISSING) is not MISSING:
            return self.assigned[name]
        if name == "__dict__":
            return READ_ONLY[dict]({key: self.get(key) for key in self.attributes()})
        outside = self.tracer.outside
        try:
            value = getattr(self.target, name)
        except AttributeError:
            outside.guard(self.path, "lacks attribute", name)
            raise
        path = self.path.attribute(name)
        if isinstance(value, MethodType | Bound) and value.__self__ is self.target:
            return MethodType(outside.adopt(value.__func__, path.attribute("__func__")), self.proxy)
        return outside.adopt(value, path)

    def _traced(self, name: str, function: Any) -> Any:
        """What to call for a property or a special method, for as long as the class keeps that."""
        cls: type = type(self.target)
        if getattr(cls, name, MISSING) is (member := class_member(cls, name)):
            self.tracer.outside.guard(Path.held(cls).attribute(name), "is", member)
        return self.tracer.calls.callee(function)

    def _get_own(self, name: str, member: Any) -> Any:
        cls = type(self.target)
        if name in getattr(self.target, "__dict__", ()) or inspect.isdatadescriptor(member):
            return getattr(self.target, name)
        if member is MISSING and isinstance(class_member(cls, "__getattr__"), FunctionType):
            return self.special("__getattr__", name)
        if isinstance(member, functools.cached_property):
            return vars(self.target).setdefault(name, self.tracer.calls.callee(member.func)(self.proxy))
        if isinstance(member, FunctionType | Transparent):
            return MethodType(getattr(self.tracer.calls.holder(cls), name), self.proxy)
        if member is MISSING or inspect.ismethoddescriptor(member):
            return getattr(self.target, name)
        return getattr(self.tracer.calls.holder(cls), name)

    def attributes(self) -> tuple[str, ...]:
        """The names of what the instance itself holds."""
        state: Any = object.__getstate__(self.target)
        parts = state if isinstance(state, tuple) else (state,)  # of the dict, and of the slots
        if self.path is not None and hasattr(self.target, "__dict__"):
            self.tracer.outside.guard(self.path.attribute("__dict__"), "keys", list(vars(self.target)))
        added = [name for name, value in self.assigned.items() if value is not MISSING]
        return tuple(dict.fromkeys(name for part in (*parts, added) for name in part or ()))

    def set(self, name: str, value: Any, setter: Callable[[Any, str, Any], None] = setattr) -> None:
        member = class_member(type(self.target), name)
        if isinstance(member, property) and member.fset:
            self._traced(name, member.fset)(self.proxy, value)
        elif self.originals:
            raise _shared(name)
        elif self.path is None:
            setter(self.target, name, value)
        elif (old := getattr(self.proxy, name, MISSING)) is not value:
            if not _simply_stores(self.target, name):
                refuse_change(f"the attribute {name!r} of a {type(self.target).__name__}")
            store = functools.partial(self.assigned.__setitem__, name)
            self.tracer.changes.assign(self.path.attribute(name), Slot(self.target, store, old), value)

    def delete(self, name: str) -> None:
        if self.path is not None:
            refuse_change(f"the attribute {name!r} of a {type(self.target).__name__}")
        delattr(self.target, name)

    def special(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """A special method, which Python looks up on the class."""
        member = class_member(type(self.target), name)
        if isinstance(member, FunctionType) and name != "__instancecheck__":
            return self._traced(name, member)(self.proxy, *args, **kwargs)
        if name in ("__eq__", "__ne__") and member is vars(object)[name]:
            return self.tracer.outside.same(self.proxy, *args) if name == "__eq__" else not self.proxy == args[0]  # noqa: SIM201
        if self.path is not None and name == "__getitem__" and type(args[0]) in (int, str):
            return self.tracer.outside.adopt(self.target[args[0]], self.path.item(args[0]))
        if self.path is not None and name != "__instancecheck__":
            if member is not vars(object).get(name):
                raise unsupported(
                    f"using a {type(self.target).__name__} from outside the function ({name})",
                    "Its state cannot be watched. Pass its contents as arrays, numbers, lists or dicts",
                )
            self.tracer.outside.guard(self.path, "is", self.target)
        return member(self.target, *args, **kwargs)


class Proxy:
    """Passes for an object, to `isinstance` and `super` too. Its methods run traced, whoever calls them."""

    __slots__ = ("__weakref__", "_subject_")

    def __getattribute__(self, name: str) -> Any:
        return subject_of(self).get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        subject_of(self).set(name, value)

    def __delattr__(self, name: str) -> None:
        subject_of(self).delete(name)


def subject_of(proxy: Any) -> Subject:
    subject: Subject = object.__getattribute__(proxy, "_subject_")
    return subject


def is_proxy(value: Any) -> bool:
    return issubclass(type(value), Proxy)


_PYTHON_SCALARS = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def python_type(value: Any) -> type:
    """The class that the value would have without sdfg."""
    if is_proxy(value):
        return type(subject_of(value).target)
    if isinstance(value, Imitation):
        return value.python_type
    if isinstance(value, Indirect):
        raise unsupported("asking for the type of a value that may be None or a string", "Compare it with == or is")
    if isinstance(value, SymbolicInt | SymbolicBool):
        return int if isinstance(value, SymbolicInt) else bool
    if isinstance(value, Tensor | Complex):
        return _PYTHON_SCALARS[kind(value.dtype)] if value.weak else value.dtype.type if value.scalar else np.ndarray
    cls: type = vars(type(value)).get("_original_", type(value))
    return cls


def with_traced_methods(tracer: Tracer, value: Any) -> Any:
    """A tuple of the user's class cannot have a proxy. It gets a subclass whose operators and properties run traced."""
    cls = python_type(value)
    if not isinstance(value, tuple) or cls is tuple:
        return value
    if cls not in tracer.tuples:

        def traced(function: Any) -> Callable[..., Any]:
            return lambda *args: tracer.calls.callee(function)(*args)

        found = {name: class_member(cls, name) for name in dir(cls)}
        members: dict[str, Any] = {n: traced(m) for n, m in found.items() if n in _SPECIAL and type(m) is FunctionType}
        members |= {name: property(traced(each.fget)) for name, each in found.items() if isinstance(each, property)}
        tracer.tuples[cls] = type(cls.__name__, (cls,), {**members, "__slots__": (), "_original_": cls})
    return tuple.__new__(tracer.tuples[cls], value)


@functools.lru_cache(maxsize=256)
def _proxy_type(cls: type) -> type[Proxy]:
    def special(name: str) -> Callable[..., Any]:
        return lambda self, *args, **kwargs: subject_of(self).special(name, *args, **kwargs)

    def field(name: str) -> property:
        """Where the `object.__setattr__` of a frozen dataclass lands."""
        return property(fset=lambda self, value: subject_of(self).set(name, value, object.__setattr__))

    def call(self: Proxy, /, *args: Any, **kwargs: Any) -> Any:
        subject = subject_of(self)
        return subject.tracer.calls.through(subject)(*args, **kwargs)

    members: dict[str, Any] = {"__slots__": ()}
    members |= {name: special(name) for name in _SPECIAL if class_member(cls, name) not in (MISSING, None)}
    if class_member(cls, "__call__") is not MISSING:
        members["__call__"] = call
    if fields := getattr(cls, "__dataclass_fields__", None):
        members |= {"__dataclass_fields__": fields, **{name: field(name) for name in fields}}
    return type(cls.__name__, (Proxy,), members)
