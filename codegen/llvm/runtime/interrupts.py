"""How Ctrl-C reaches compiled code, and the clock.

Python runs signal handlers on its main thread only. That thread looks for signals now and then, whether it is in a
loop or waiting for workers. When a handler raises, every thread that works on the main thread's call is told to stop.
"""

import time
from enum import IntEnum

from sdfg.codegen.llvm.runtime.words import Code, Module, Word

CALLER = 1  # the word of a frame that identifies the thread which made the call
_CHECK_NANOSECONDS = 50_000_000  # a check takes the GIL, which may mean a wait of 5 ms


class Signals(IntEnum):
    """The words of `sdfg_signals`."""

    MAIN_THREAD = 0
    RAISED = 1  # a handler has raised, and the main thread's call has yet to return
    NEXT_CHECK = 2


def define(module: Module) -> None:
    module.data("sdfg_signals", len(Signals))
    with module.function("sdfg_clock", 0) as (code,):
        now = code.stack(2)
        code.call("clock_gettime", time.CLOCK_MONOTONIC, now)
        code.return_(now[0] * 1_000_000_000 + now[1])
    with module.function("sdfg_check_signals", 0) as (code,):
        _check_signals(code)
    with module.function("sdfg_poll", 1) as (code, frame):
        code.call("sdfg_check_signals")
        code.return_(interrupted(code, frame))


def interrupted(code: Code, frame: Word) -> Word:
    """Non-zero if a signal handler has raised during the call that `frame` belongs to."""
    signals = code.data("sdfg_signals")
    return frame[CALLER].equals(signals[Signals.MAIN_THREAD]).choose(signals.load_atomic(Signals.RAISED), 0)


def _check_signals(code: Code) -> None:
    signals = code.data("sdfg_signals")
    with code.if_(code.call("PyThread_get_thread_ident").differs(signals[Signals.MAIN_THREAD])):
        code.return_()
    now = code.call("sdfg_clock")
    with code.if_((now >= signals[Signals.NEXT_CHECK]) & signals[Signals.RAISED].equals(0)):
        signals[Signals.NEXT_CHECK] = now + _CHECK_NANOSECONDS
        state = code.call("PyGILState_Ensure")
        signals.publish(Signals.RAISED, code.call("PyErr_CheckSignals") & 1)
        code.call("PyGILState_Release", state)
