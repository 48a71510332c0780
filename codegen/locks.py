"""The lock under which calls are analysed and compiled, though not run, and what signals may do meanwhile.

Threads that race to a first call compile once. A fork waits until no other thread holds it, or any lock under it.

A signal's handler can raise on entering any Python function, an `__exit__` included. What must be undone whatever
happens is therefore undone by a `with` on an object written in C, or by a `finally` that calls only such functions.
"""

import contextlib
import functools
import gc
import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import ParamSpec, TypeVar

import llvmlite.binding as llvm

from sdfg.ir import interning

P = ParamSpec("P")
R = TypeVar("R")

COMPILING = threading.RLock()
_SIGNALS = tuple(map(int, signal.valid_signals()))

# The child of a fork has one thread, so no other may be holding a lock. They are taken in the reverse of this order.
for _lock in (interning.LOCK, llvm.ffi.lib._lock._lock, COMPILING):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def uncollected(function: Callable[P, R]) -> Callable[P, R]:
    """Pauses the garbage collector, under `COMPILING`: compiling makes many objects and next to no cycles."""

    @functools.wraps(function)
    def paused(*args: P.args, **kwargs: P.kwargs) -> R:
        collecting = gc.isenabled()
        try:
            gc.disable()
            return function(*args, **kwargs)
        finally:
            if collecting:
                gc.enable()

    return paused


def uninterrupted(function: Callable[P, R]) -> Callable[P, R]:
    """Puts signals off until the end. Inside llvmlite, one could leave a lock taken or an object freed twice."""

    @functools.wraps(function)
    def shielded(*args: P.args, **kwargs: P.kwargs) -> R:
        with contextlib.ExitStack() as late:  # each runs, though another has raised
            return _with_signals(late.callback, lambda: function(*args, **kwargs))

    return shielded


class _Interruption(BaseException):
    """Unwinds the compiler in place of what a signal's handler has raised."""


def interruptible(function: Callable[P, R]) -> Callable[P, R]:
    """What a handler raises, such as a `TimeoutError`, gets past finalisers and the code that tries another way."""

    @functools.wraps(function)
    def transparent(*args: P.args, **kwargs: P.kwargs) -> R:
        raised: list[BaseException] = []

        def handle(handler: Callable[[], object]) -> None:
            try:
                handler()
            except BaseException as error:
                raised.append(error)
                raise _Interruption from None

        try:
            return _with_signals(handle, lambda: function(*args, **kwargs))
        finally:
            if raised:
                raise raised.pop() from None

    return transparent


def _with_signals(handle: Callable[[Callable[[], object]], object], work: Callable[[], R]) -> R:
    """For each signal that comes during the work, `handle` gets the call of its handler."""
    if threading.current_thread() is not threading.main_thread():  # which alone runs handlers
        return work()
    handlers = {number: handler for number in _SIGNALS if callable(handler := signal.getsignal(number))}
    is_over = False

    def divert(number: int, frame: FrameType | None) -> None:
        call = functools.partial(handlers[number], number, frame)
        if is_over:  # this stays in place if one handler raises while the others are being put back
            call()
        else:
            handle(call)

    try:
        for number in handlers:
            signal.signal(number, divert)
        return work()
    finally:
        is_over = True
        for number, handler in handlers.items():
            if signal.getsignal(number) is divert:  # or else a traced function has set another
                signal.signal(number, handler)
