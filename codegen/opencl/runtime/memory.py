"""Buffers that callers hold, and the errors that travel with them.

A call that may fail gets a word in a table on the device, which its kernels set. Nobody waits for it: the table is
read when the host next waits for any data, and the error is raised for the buffers that the call wrote, and for all
that were computed from those.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfg.codegen.opencl.runtime.device import Device, check_process, cl
from sdfg.ir.nodes import ERRORS

UNSETTLED = 4096  # calls that may fail, after which the host waits to see whether they did

_addresses = itertools.count(1 << 48, 1 << 48)


class Outcome:
    """How a call ends. Until that is settled, `error` is None."""

    def __init__(self, errors: Sequence[tuple[str, str]], causes: Sequence[Outcome]) -> None:
        self.errors, self.causes = errors, causes
        self.error: tuple[str, str] | None = None
        self.settled = self.raised = False

    def settle(self, word: int) -> None:
        inherited = next((cause.error for cause in self.causes if cause.error), None)
        self.error = inherited or (self.errors[word - 1] if word else None)
        self.settled, self.causes = True, ()

    def check(self) -> None:
        if self.error:
            self.raised = True
            raise ERRORS[self.error[0]](self.error[1])


class Outcomes:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.table = device.allocate(4 * UNSETTLED)
        self._open: list[Outcome] = []
        self._clear()

    def _clear(self) -> None:
        cl.enqueue_copy(self.device.queue, self.table, np.zeros(UNSETTLED, np.int32))

    def add(self, outcome: Outcome) -> int:
        """Its place in the table."""
        if len(self._open) == UNSETTLED:
            self.settle()
        self._open.append(outcome)
        return len(self._open) - 1

    def settle(self) -> None:
        with self.device.lock:
            if not self._open:
                return
            words = np.empty(len(self._open), np.int32)
            cl.enqueue_copy(self.device.queue, words, self.table)
            if words.any():
                self._clear()
            for outcome, word in zip(self._open, words.tolist(), strict=True):
                outcome.settle(word)
            self._open = []


outcomes_of = functools.cache(Outcomes)


class Buffer:
    """A failed call spoils its results for good. An argument that it wrote can be used again once it has raised."""

    __slots__ = ("__weakref__", "address", "device", "handle", "is_spoilt", "outcome")

    def __init__(self, device: Device, size: int) -> None:
        self.device, self.handle, self.address = device, device.allocate(size), next(_addresses)
        self.outcome: Outcome | None = None
        self.is_spoilt = False  # if the outcome is a failure

    def pending(self) -> Outcome | None:
        """The outcome, if it may still have to be raised."""
        outcome = self.outcome
        if outcome and outcome.settled and (not outcome.error or (outcome.raised and not self.is_spoilt)):
            self.outcome = outcome = None
        return outcome

    def _check(self) -> None:
        if outcome := self.pending():
            outcomes_of(self.device).settle()
            outcome.check()

    def wait(self) -> None:
        check_process()
        with self.device.lock:
            self.device.queue.finish()
            self._check()

    def read(self, start: int, target: NDArray[np.uint8]) -> None:
        check_process()
        with self.device.lock:
            cl.enqueue_copy(self.device.queue, target, self.handle, src_offset=start)
            self._check()


def upload(device: Device, data: NDArray[Any], start: int = 0) -> Buffer:
    """A buffer with the bytes of a C-contiguous array from `start` on. The array may change once this returns."""
    with device.lock:
        buffer = Buffer(device, start + data.nbytes)
        if data.size:
            cl.enqueue_copy(device.queue, buffer.handle, data.reshape(-1).view(np.uint8), dst_offset=start)
    return buffer


def zeros(device: Device, size: int) -> Buffer:
    words = -(-size // 4)
    with device.lock:
        buffer = Buffer(device, 4 * words)
        if words:
            cl.enqueue_fill_buffer(device.queue, buffer.handle, np.zeros(1, np.int32), 0, 4 * words)
    return buffer
