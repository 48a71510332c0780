"""Values of which only one object exists at a time, so that they compare and hash by identity, and share analyses."""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

REMEMBERED_ANSWERS = 1 << 13  # of each function

_alive: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()
LOCK = threading.RLock()


def remembered(function: F) -> F:
    """The passes make the same few values, and ask the same few questions about them, again and again."""
    return cast(F, functools.lru_cache(REMEMBERED_ANSWERS)(function))


class _Interning(type):
    @remembered
    def __call__(cls, *fields: Any, **named: Any) -> Any:
        made = super().__call__(*fields, **named)
        with LOCK:
            return _alive.setdefault((cls, *vars(made).values()), made)


class Interned(metaclass=_Interning):
    """The base of a frozen dataclass with `eq=False`."""

    __match_args__: tuple[str, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.__match_args__)
