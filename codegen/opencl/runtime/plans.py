"""All that a call needs, worked out once for its arguments' layouts, so that later calls do little but launch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sdfg.codegen.call import Call
from sdfg.codegen.layout import Placement
from sdfg.codegen.opencl.emit.python import python_index
from sdfg.codegen.opencl.runtime.device import Device, check_process
from sdfg.codegen.opencl.runtime.launcher import Executable, Launcher
from sdfg.codegen.opencl.runtime.memory import Buffer, Outcome
from sdfg.device_array import DeviceArray, layout
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, Poly, product, substitute, symbol
from sdfg.ir.types import DType, View

_LARGEST = 2**63 - 1


def owners(graph: Graph, placements: Sequence[Placement]) -> dict[str, str]:
    """For each argument of the relocated graph, one of the caller's that lies in the same buffer."""
    moved = {placement.name for placement in placements}
    return {name: name for name in graph.arguments if name not in moved} | {each.host: each.name for each in placements}


class Plan:
    """Serves the calls with the same layouts whose symbols pass its guards. Values come in the order of `names`."""

    def __init__(
        self,
        device: Device,
        executable: Executable,
        graph: Graph,
        placements: Sequence[Placement],
        names: Sequence[str],
        call: Call,
    ) -> None:
        self.device, self.executable = device, executable
        lowered, position = executable.lowered, {name: at for at, name in enumerate(names)}
        arrays = [name for name, operand in call.operands.items() if not operand.number]
        self._arrays = [position[name] for name in arrays]
        self._written = [position[name] for name in arrays if name in graph.writes]

        # Each of the plan's containers is a buffer that is known, a result's, an argument's, or a number.
        sources, constants = owners(graph, placements), executable.constants
        self._template = [constants[name].handle if name in constants else None for name in lowered.containers]
        slots = {name: slot for slot, name in enumerate(lowered.containers)}
        passed = [(slots[name], source) for name, source in sources.items() if name in slots]
        self._buffers = [(slot, position[source]) for slot, source in passed if source in arrays]
        self._numbers = [(slot, position[s], graph.containers[s].dtype) for slot, s in passed if s not in arrays]
        self._results = [slots.get(name) for name in graph.results]
        self.sizes = self._sizes(graph, call, position)

    def _sizes(self, graph: Graph, call: Call, position: Mapping[str, int]) -> Callable[[Sequence[Any]], Any]:
        """A function from a call's values to its symbols and its results' layouts, or to None if a guard fails."""
        values: dict[str, Index] = {**call.values, **{name: symbol(name) for name in call.given}}
        for name, definition in call.definitions.items():
            values[name] = substitute(definition, values)

        def text(*indices: Index) -> str:
            known = (substitute(index, values) for index in indices)
            return "".join(f"{python_index(index, lambda name: f'v[{position[name]}]')}, " for index in known)

        given = [symbol(name) for name in call.given]
        views = [_first_view(graph, name) for name in graph.results]
        dtypes = [graph.containers[name].dtype for name in graph.results]
        lengths = (product(view.shape) * dtype.itemsize for view, dtype in zip(views, dtypes, strict=True))
        guards = (
            *given,
            *(_LARGEST - each for each in (*given, *lengths)),
            *call.sizes.guards,
            *self.executable.guards,
        )
        open_guards = [guard for guard in guards if isinstance(substitute(guard, values), Poly)]
        scope: dict[str, Any] = {"layout": layout}
        results = ""
        for number, (view, dtype) in enumerate(zip(views, dtypes, strict=True)):
            size, scope[f"dtype{number}"] = dtype.itemsize, dtype
            strides = text(*(stride * size for stride in view.strides))
            results += f"(layout(dtype{number}, ({text(*view.shape)}), ({strides}), 0, True), "
            results += f"{text(product(view.shape) * size)}), "
        symbols = text(*map(symbol, self.executable.lowered.symbols))
        sizes: Callable[[Sequence[Any]], Any] = eval(
            f"lambda v: (({symbols}), ({results})) if min((0, {text(*open_guards)})) >= 0 else None", scope
        )
        fixed = None if given else sizes(())
        return sizes if given else lambda _: fixed

    def run(self, values: Sequence[Any], sizes: Any, launcher: Callable[..., Launcher] = Launcher) -> Any:
        """Queue the call, and return device arrays. `sizes` is what `self.sizes` gave for the values."""
        check_process()
        device, (symbols, shapes), arguments = self.device, sizes, self._template.copy()
        for slot, position in self._buffers:
            arguments[slot] = values[position].memory.handle
        for slot, position, dtype in self._numbers:
            arguments[slot] = _scalar(values[position], dtype)
        with device.lock:
            results = []
            for place, (lying, size) in zip(self._results, shapes, strict=True):
                results.append(DeviceArray(buffer := Buffer(device, size), lying))
                if place is not None:
                    arguments[place] = buffer.handle
            causes: tuple[Outcome, ...] = ()
            for position in self._arrays:
                memory = values[position].memory
                if memory.outcome and (cause := memory.pending()) and cause not in causes:
                    causes += (cause,)
            call = launcher(device, self.executable, causes)
            self.executable.run(call, *arguments, *symbols)
            call.queue.flush()
            for number, result in call.results.items():
                results[number] = result
            if call.outcome:
                for position in self._written:
                    values[position].memory.outcome = call.outcome
                for result in results:
                    result.memory.outcome, result.memory.is_spoilt = call.outcome, True  # type: ignore[attr-defined]
        return results[0] if len(results) == 1 else tuple(results) or None


def _first_view(graph: Graph, result: str) -> View:
    """A result whose size comes from data is empty until the host plan makes it."""
    view = graph.containers[result].view
    return View.dense((0,) * len(view.shape)) if result in graph.late_results else view


def _scalar(number: Any, dtype: DType) -> Any:
    array = np.empty((), dtype)
    array[()] = number
    return array[()]
