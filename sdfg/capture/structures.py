"""Takes containers and objects apart, in such a way that another can be made from other parts."""

import collections
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

from sdfg.capture.standins import Imitation, class_member, is_proxy, python_type, subject_of


class Structure(NamedTuple):
    """`maker(*labels, *parts)` makes it again."""

    maker: Callable[..., Any]
    labels: tuple[Any, ...]
    parts: tuple[Any, ...]


def pack(*items: Any) -> tuple[Any, ...]:
    return items


def collection(cls: Any, *items: Any) -> Any:
    return tuple.__new__(cls, items) if issubclass(cls, tuple) else cls(items)


def mapping(cls: Any, keys: tuple[Any, ...], *values: Any) -> Any:
    return cls(dict(zip(keys, values, strict=True)))


def _defaulting(factory: Any, keys: tuple[Any, ...], *values: Any) -> Any:
    return collections.defaultdict(factory, zip(keys, values, strict=True))


def _deque(maxlen: int | None, *items: Any) -> Any:
    return collections.deque(items, maxlen)


def instance(cls: Any, names: tuple[str, ...], *values: Any) -> Any:
    made = cls.__new__(cls)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(made, name, value)
    return made


def structure(value: Any) -> Structure | None:
    cls = python_type(value)
    if cls is SimpleNamespace or (is_proxy(value) and class_member(cls, "__new__") is object.__new__):
        names = subject_of(value).attributes() if is_proxy(value) else tuple(vars(value))
        return Structure(instance, (cls, names), tuple(getattr(value, name) for name in names))
    if is_proxy(value):
        return None
    if cls is collections.defaultdict:
        return Structure(_defaulting, (value.default_factory, tuple(value)), tuple(value.values()))
    if cls is collections.deque and not isinstance(value, Imitation):
        return Structure(_deque, (value.maxlen,), tuple(value))
    if issubclass(cls, dict):
        kept = cls if cls in (collections.OrderedDict, collections.Counter) else dict
        return Structure(mapping, (kept, tuple(value)), tuple(value.values()))
    if cls is tuple:
        return Structure(pack, (), value)
    if issubclass(cls, tuple | list | set | collections.deque):
        return Structure(collection, (cls,), tuple(value))
    return None


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from leaves(item)
    else:
        yield value
