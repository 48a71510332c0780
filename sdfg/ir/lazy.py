"""An attribute that is computed on first use.

`functools.cached_property` takes one lock for all instances on Python 3.11. That is a tenth of the compiler's time, and
would hang the child of a fork. The IR is immutable, so two threads that race compute the same value.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.name] = self.compute(instance)
        return value
