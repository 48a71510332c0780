"""The one runtime of this process: building it, tying it to CPython and NumPy, and its settings.

It is loaded on import, from the disk cache after the first time, so that no call has to wait for it.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sdfg.arrays import capsule_pointer
from sdfg.codegen import cache, machine
from sdfg.codegen.llvm import engine
from sdfg.codegen.llvm.cpu import Cpu, host_cpu
from sdfg.codegen.llvm.runtime import entry, interrupts, launch, memory, objects, threads, views
from sdfg.codegen.llvm.runtime.words import WORD_BYTES, Module

_EXPORTS = (
    "sdfg_allocate",
    "sdfg_reserve",
    "sdfg_release",
    "sdfg_parallel",
    "sdfg_share",
    "sdfg_poll",
    "sdfg_fail_outside",
    "sdfg_clock",
)
_POOL_BYTES = 1 << 30  # or an eighth of the machine's memory, if that is less
_METH_FASTCALL_KEYWORDS = 0x82
_WORD = ctypes.c_int64


class _MemoryHandler(ctypes.Structure):
    """NumPy's `PyDataMem_Handler`: a context, then malloc, calloc, realloc and free."""

    _fields_ = (("name", ctypes.c_char * 127), ("version", ctypes.c_uint8), ("allocator", _WORD * 5))


class _Method(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = (("name", ctypes.c_char_p), ("function", _WORD), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def source(cpu: Cpu) -> str:
    module = Module()
    memory.define(module)
    interrupts.define(module)
    threads.define(module, cpu)
    launch.define(module)
    entry.define(module)
    views.define(module)
    return str(module)


def _object_code() -> bytes:
    cpu = host_cpu()
    return cache.stored_or_made(cache.key("runtime", cpu), lambda: engine.object_code(source(cpu), cpu, ("sroa",), 1))


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


class Runtime:
    """The loaded runtime. There is one, `RUNTIME`."""

    def __init__(self) -> None:
        self.numpy_functions = capsule_pointer(np._core.multiarray._ARRAY_API, None)  # type: ignore[attr-defined]
        objects.check_layouts(self.numpy_functions)
        self.library = engine.Library(_object_code())
        for name in _EXPORTS:
            engine.export(name, self.library.address(name))
        self.allocate = self.function("sdfg_allocate", 1)
        self.release = self.function("sdfg_release", 1)
        self.drain = self.function("sdfg_drain", 0)
        self._launch = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p)(self.library.address("sdfg_launch"))
        self._methods = {
            name: _Method(name.encode(), self.library.address(f"sdfg_{name}"), _METH_FASTCALL_KEYWORDS, None)
            for name in ("entry", "window", "from_pairs")
        }

        self.pool = self._words("sdfg_pool", memory.Pool.WORDS)
        self.team = self._words("sdfg_team", threads.Team.WORDS)
        self._signals = self._words("sdfg_signals", len(interrupts.Signals))
        self.pool[memory.Pool.LIMIT] = machine.setting("SDFG_POOL_BYTES", min(_POOL_BYTES, machine.memory() // 8), 0)
        self.team[threads.Team.THREADS] = min(machine.thread_count(), threads.MAX_THREADS)
        self._signals[interrupts.Signals.MAIN_THREAD] = threading.main_thread().ident or 0

        self._memory_handler = self._new_memory_handler()
        python = self._words("sdfg_python", len(launch.Python))
        python[:] = [self.numpy_functions, id(np.ndarray), id(self._memory_handler), id(None)]

        os.register_at_fork(after_in_child=self._after_fork)
        _python_function("Py_IncRef", None, ctypes.py_object)(self)  # not even shutdown may unload this code

    def function(self, name: str, parameters: int) -> Callable[..., int]:
        """A function of the runtime, to be called without the GIL."""
        return ctypes.CFUNCTYPE(_WORD, *[_WORD] * parameters)(self.library.address(name))

    def launch(self, words: Sequence[int]) -> tuple[Any, Sequence[int]]:
        """What `sdfg_launch` returns, and the words as it left them."""
        block = (_WORD * len(words))(*words)
        return self._launch(block), block[:]

    def builtin(self, name: str, bound: object) -> Callable[..., Any]:
        """A function of `entry.py` or `views.py` as one of Python's, with this as its `self`."""
        new = _python_function("PyCFunction_NewEx", ctypes.py_object, _WORD, ctypes.py_object, _WORD)
        function: Callable[..., Any] = new(ctypes.addressof(self._methods[name]), bound, 0)
        return function

    def _words(self, name: str, count: int) -> ctypes.Array[_WORD]:
        return (_WORD * count).from_address(self.library.address(name))

    def _new_memory_handler(self) -> object:
        """All its functions are native: a signal handler that raised in a Python callback would spoil the result."""
        functions = (self.library.address(f"sdfg_numpy_{name}") for name in ("malloc", "calloc", "realloc", "free"))
        self._handler = _MemoryHandler(b"sdfg", 1, (0, *functions))
        new_capsule = _python_function("PyCapsule_New", ctypes.py_object, _WORD, ctypes.c_char_p, _WORD)
        return new_capsule(ctypes.addressof(self._handler), b"mem_handler", 0)

    def _after_fork(self) -> None:
        """Only the forking thread lives on. Forget the others, and whatever they were in the middle of."""
        _clear(self.team, threads.Team.WORKERS)
        if self.pool[memory.Pool.LOCK]:
            _clear(self.pool, memory.Pool.LOCK)
        self._signals[interrupts.Signals.MAIN_THREAD] = threading.get_ident()
        self._signals[interrupts.Signals.RAISED] = 0


def _clear(words: ctypes.Array[_WORD], start: int) -> None:
    ctypes.memset(ctypes.addressof(words) + start * WORD_BYTES, 0, (len(words) - start) * WORD_BYTES)


RUNTIME = Runtime()


def set_num_threads(count: int) -> None:
    """Use at most `count` threads for each call from now on, the calling thread included."""
    RUNTIME.team[threads.Team.THREADS] = min(machine.checked("the number of threads", count, 1), threads.MAX_THREADS)


def get_num_threads() -> int:
    """How many threads a call may use, the calling thread included."""
    return int(RUNTIME.team[threads.Team.THREADS])


def set_pool_bytes(limit: int) -> int:
    """Free what the memory pool holds, and let it keep at most `limit` bytes from now on. Returns the old limit."""
    old = int(RUNTIME.pool[memory.Pool.LIMIT])
    RUNTIME.pool[memory.Pool.LIMIT] = min(machine.checked("the pool's limit", limit, 0), memory.LARGEST)
    RUNTIME.drain()
    return old
