"""A base for objects that are called as quickly as a built-in function."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, Self

from sdfg.codegen.llvm.runtime import objects
from sdfg.codegen.llvm.runtime.words import WORD_BYTES

_HAVE_VECTORCALL = 1 << 11
METHOD_DESCRIPTOR = 1 << 17  # calling what `__get__` gives is the same as calling the object with the instance first


def set_type_flag(cls: type, flag: int) -> None:
    """For those that Python code has no way to set."""
    ctypes.c_ulong.from_address(id(cls) + objects.TYPE_FLAGS * WORD_BYTES).value |= flag


class Forwarder(functools.partial[Any]):
    """Passes its calls to the function given to `_forward_to`, with no Python frame, tuple or dict on the way.

    `partial` is the one type with vectorcall that Python code can subclass. A `__call__` method costs a call with
    keywords more than all the rest of it.
    """

    def __new__(cls, /, *arguments: Any, **named: Any) -> Self:
        return super().__new__(cls, cls)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__call__ is functools.partial.__call__:  # Python does this itself from 3.12 on
            set_type_flag(cls, _HAVE_VECTORCALL)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self  # newer Pythons would bind a `partial` as a method

    def _forward_to(self, function: Callable[..., Any]) -> None:
        functools.partial.__setstate__(self, (function, (), {}, vars(self)))  # type: ignore[attr-defined]
