"""What a host plan runs against: one call's way to the device."""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sdfg.codegen.opencl.emit.python import NAMES
from sdfg.codegen.opencl.runtime.device import Device, cl
from sdfg.codegen.opencl.runtime.memory import Buffer, Outcome, outcomes_of, upload
from sdfg.codegen.variants import Variant
from sdfg.device_array import DeviceArray, layout
from sdfg.errors import UnsupportedError
from sdfg.ir.graph import Graph, Snapshot
from sdfg.ir.types import DTYPES

PACE = 4096  # turns of the host's loops after which it lets the device catch up

# By the id of the snapshot, which all who hold the buffer hold too.
_constants: weakref.WeakValueDictionary[int, Buffer] = weakref.WeakValueDictionary()


def _uploaded(device: Device, snapshot: Snapshot) -> Buffer:
    """One copy for all programs that share a constant."""
    return _constants.get(id(snapshot)) or _constants.setdefault(id(snapshot), upload(device, snapshot.array))


class Executable:
    """One variant of a graph, built."""

    def __init__(self, device: Device, graph: Graph, variant: Variant) -> None:
        lowered, source = variant.lowered, variant.code.decode()
        self.lowered, self.guards = lowered, variant.guards
        self._snapshots = {c.name: c.value for c in graph.declarations if c.value and c.name in lowered.containers}
        self.constants = {name: _uploaded(device, snapshot) for name, snapshot in self._snapshots.items()}
        kernels = device.build(source) if "kernel0" in source else {}
        self.kernels = [kernels[f"kernel{number}"] for number in range(len(kernels))]
        for kernel in self.kernels:
            device.check_groups(kernel)
        scope: dict[str, Any] = dict(NAMES)
        exec(compile(lowered.host, "<host plan>", "exec"), scope)
        self.run: Callable[..., None] = scope["run"]


class Launcher:
    """`outcome` is that of all that has been launched, and at first that of the arguments."""

    part = 0  # the statement of the plan that is running
    _slot: bytes | None = None
    _turns = 0

    def __init__(self, device: Device, executable: Executable, causes: Sequence[Outcome]) -> None:
        self.device, self.queue, self.executable = device, device.queue, executable
        self.results: dict[int, DeviceArray] = {}  # those that the plan has made, by position
        self.outcome = causes[0] if causes else None
        if len(causes) > 1:
            self.outcome = Outcome((), causes)
            outcomes_of(device).add(self.outcome)

    def allocate(self, size: int, *shape: int) -> Any:
        for extent in shape:
            size *= max(extent, 0)
        return self.device.allocate(size)

    def result(self, number: int, dtype: str, sizes: Sequence[int], strides: Sequence[int]) -> Any:
        """The buffer of a new result."""
        element, shape = DTYPES[dtype], tuple(max(size, 0) for size in sizes)
        buffer = Buffer(self.device, math.prod(shape) * element.itemsize)
        steps = tuple(stride * element.itemsize for stride in strides)
        self.results[number] = DeviceArray(buffer, layout(element, shape, steps, 0, True))
        return buffer.handle

    def launch(self, number: int, groups: int, threads: int, *arguments: Any) -> Any:
        if groups <= 0:
            return None
        kernel = self.executable.kernels[number]
        for position, argument in enumerate(arguments):
            # `set_arg` takes 15 µs to find that bytes are not a buffer.
            (kernel._set_arg_buf if type(argument) is bytes else kernel.set_arg)(position, argument)
        try:
            return cl.enqueue_nd_range_kernel(self.queue, kernel, (groups * threads,), (threads,))
        except cl.Error as fault:
            if fault.code not in (cl.status_code.INVALID_WORK_GROUP_SIZE, cl.status_code.OUT_OF_RESOURCES):
                raise
            raise UnsupportedError(
                f"the device {self.device.gpu.name!r} cannot run a kernel in groups of {threads} threads ({fault}). "
                "If it is an sdfg.kernel, give it fewer local_threads or smaller local arrays"
            ) from None

    def status(self) -> tuple[Any, bytes]:
        """The arguments through which a kernel reports a failure."""
        outcomes = outcomes_of(self.device)
        if self._slot is None:
            self.outcome = Outcome(self.executable.lowered.errors, (self.outcome,) if self.outcome else ())
            self._slot = NAMES["int32"](outcomes.add(self.outcome))
        return outcomes.table, self._slot

    def check(self) -> None:
        """Wait for the outcome so far, and raise if it is a failure."""
        if self.outcome:
            with self.device.lock:
                self.queue.finish()
                outcomes_of(self.device).settle()
            self.outcome.check()
        self.outcome = self._slot = None

    def fail(self, word: int) -> None:
        self.check()
        failure = Outcome(self.executable.lowered.errors, ())
        failure.settle(word)
        failure.check()

    def read(self, buffer: Any, dtype: str) -> Any:
        value = np.empty(1, DTYPES[dtype])
        cl.enqueue_copy(self.queue, value.view(np.uint8), buffer)
        self.check()
        return value[0]

    def pace(self) -> None:
        self._turns += 1
        if self._turns % PACE == 0:
            self.queue.finish()
            self.check()


class Profiler(Launcher):
    """Runs on a queue of its own, since one that takes times slows every launch."""

    def __init__(self, device: Device, executable: Executable, causes: Sequence[Outcome]) -> None:
        super().__init__(device, executable, causes)
        self.queue = cl.CommandQueue(device.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self.seconds = [0.0] * len(executable.lowered.kernels)

    def launch(self, number: int, groups: int, threads: int, *arguments: Any) -> Any:
        self.device.queue.finish()
        if (event := super().launch(number, groups, threads, *arguments)) is not None:
            event.wait()
            self.seconds[self.part] += (event.profile.end - event.profile.start) / 1e9
