"""One variant of a graph, loaded, with the layout of its launches."""

from collections.abc import Callable, Sequence
from typing import Any

from sdfg.codegen.call import Call, address_of
from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.panels import Panels
from sdfg.codegen.llvm.parts import load_parts
from sdfg.codegen.llvm.runtime import routines
from sdfg.codegen.llvm.runtime.launch import LATE, LONG_WORK, SCALAR, Launch, Result
from sdfg.codegen.llvm.runtime.process import RUNTIME
from sdfg.codegen.lowered import FIRST_ERROR, FRAME_HEADER, OUT_OF_MEMORY
from sdfg.codegen.reports import Timings
from sdfg.codegen.variants import Variant
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index, product, symbol
from sdfg.ir.nodes import ERRORS
from sdfg.ir.types import Scalar


class Executable:
    """`words` are the launch (see `runtime/launch.py`) in terms of a call's symbols."""

    def __init__(self, graph: Graph, variant: Variant, cpu: Cpu, profile: bool) -> None:
        lowered = variant.lowered
        self.guards = variant.guards
        self._graph = graph  # owns the constants and dtypes whose addresses are in `words`
        self._kernels = lowered.kernels
        for name in lowered.routines:
            routines.link(name, cpu)
        self._library = load_parts(variant.code)
        errors: list[tuple[type[BaseException], Callable[..., str]]] = [(KeyboardInterrupt, "".format)] * FIRST_ERROR
        lacking = f"there is not enough memory for the arrays that {graph.name} needs"
        errors[OUT_OF_MEMORY] = (MemoryError, lambda *bounds: lacking)
        self._errors = (*errors, *((ERRORS[error], message.format) for error, message in lowered.errors))

        frame: list[Index] = [0] * FRAME_HEADER
        self._packed = {name: _pack(graph, Panels(*panels)) for name, *panels in lowered.packed}
        frame += [
            self._packed[name].ctypes.data if name in self._packed else _address(graph.containers[name])
            for name in lowered.containers
        ]
        frame += map(symbol, lowered.symbols)
        frame += [0] * len(lowered.kernels) * profile
        self.words: list[Index] = [0] * (len(Launch) + len(Result) * len(graph.results))
        self.words[Launch.RUN] = self._library.address("run")
        self.words[Launch.ERRORS] = id(self._errors)
        self.words[Launch.WORK] = LONG_WORK if lowered.work is None else lowered.work
        self.words[Launch.RESULTS] = len(graph.results)
        self.words[Launch.FRAME] = start = self._append(frame)
        self._end_of_frame = len(self.words)
        slots = {name: slot for slot, name in enumerate(lowered.containers, start + FRAME_HEADER)}
        for index, name in enumerate(graph.results):
            slot = slots[name] if name in slots else self._append([0])
            at = len(Launch) + index * len(Result)
            self._describe(graph.containers[name], at, slot)
            self.words[at + Result.ZEROED] = int(name in lowered.zeroed)

    def launch(self, call: Call) -> list[int]:
        """The words for one call, good for as long as the call is kept."""
        words = [call.sizes.peek(word) for word in self.words]
        words[Launch.WORK] = min(words[Launch.WORK], LONG_WORK)
        return words

    def run(self, launch: Sequence[int]) -> Any:
        return RUNTIME.launch(launch)[0]

    def profile(self, launch: Sequence[int]) -> Timings:
        nanoseconds = RUNTIME.launch(launch)[1][self._end_of_frame - len(self._kernels) : self._end_of_frame]
        return zip(self._kernels, (time / 1e9 for time in nanoseconds), strict=True)

    def _append(self, words: Sequence[Index]) -> int:
        self.words += words
        return len(self.words) - len(words)

    def _describe(self, result: Container, at: int, slot: int) -> None:
        view, itemsize = result.view, result.dtype.itemsize
        self.words[at + Result.DTYPE] = id(result.dtype)
        self.words[at + Result.SLOT] = slot
        self.words[at + Result.NDIM] = SCALAR if isinstance(result.type, Scalar) else len(view.shape)
        is_late = result.name in self._graph.late_results
        layout = [*view.shape, *(stride * itemsize for stride in view.strides)]
        self.words[at + Result.RECORD] = self._append([0, *([0] * len(layout) if is_late else layout)])
        self.words[at + Result.BYTES] = LATE if is_late else product(view.shape) * itemsize


def _pack(graph: Graph, panels: Panels) -> Any:
    snapshot = graph.containers[panels.source].value
    assert snapshot is not None
    return panels.pack(snapshot)


def _address(container: Container) -> Index:
    if container.value is not None:
        return container.value.array.ctypes.data
    return address_of(container.name) if container.role == "argument" else 0
