"""Values of which only one object exists at a time, so that they compare and hash by identity, and share analyses."""

import functools
import threading
import weakref
from typing import Any

# The passes make the same few values, and ask the same few questions about them, again and again.
remembered = functools.lru_cache(maxsize=1 << 13)

_alive: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()
_lock = threading.RLock()


class _Interning(type):
    @remembered
    def __call__(cls, *fields: Any, **named: Any) -> Any:
        made = super().__call__(*fields, **named)
        with _lock:
            return _alive.setdefault((cls, *vars(made).values()), made)


class Interned(metaclass=_Interning):
    """The base of a frozen dataclass with `eq=False`."""

    __match_args__: tuple[str, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.__match_args__)
