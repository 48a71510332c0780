"""The lock under which calls are analysed and compiled, though not run.

Threads that race to a first call compile once. A fork waits until no other thread holds it, or any lock under it.
"""

import contextlib
import gc
import os
import signal
import threading
from collections.abc import Iterator

import llvmlite.binding as llvm

from sdfg.ir import interning


class _Compiling:
    """Reentrant. It pauses the garbage collector: compiling makes many objects and next to no cycles."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._collecting: list[bool] = []

    def __enter__(self) -> None:
        try:
            self.lock.acquire()
            self._collecting.append(gc.isenabled())
        except BaseException:  # Ctrl-C, in the wait for the lock or just after it
            with contextlib.suppress(RuntimeError):
                self.lock.release()
            raise
        gc.disable()

    def __exit__(self, *_: object) -> None:
        try:
            if self._collecting.pop():
                gc.enable()
        finally:
            self.lock.release()


COMPILING = _Compiling()

# The child of a fork has one thread, so no other may be holding a lock. They are taken in the reverse of this order.
for _lock in (interning.LOCK, llvm.ffi.lib._lock._lock, COMPILING.lock):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Puts Ctrl-C off until the end. Inside llvmlite, it could leave a lock taken or an object freed twice."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    frames = []
    signal.signal(signal.SIGINT, lambda _, frame: frames.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if frames:
            handler(signal.SIGINT, frames[0])
