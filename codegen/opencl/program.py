"""A compiled graph on the OpenCL device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from sdfg.codegen.arguments import made_plain
from sdfg.codegen.call import Call, address_of, hidden
from sdfg.codegen.expansion import expansion
from sdfg.codegen.layout import Placement
from sdfg.codegen.locks import COMPILING
from sdfg.codegen.lowered import Lowered
from sdfg.codegen.opencl.gpu import Gpu
from sdfg.codegen.opencl.lower import lower
from sdfg.codegen.opencl.runtime.device import GroupTooLarge, current_device
from sdfg.codegen.opencl.runtime.launcher import Executable, Launcher, Profiler
from sdfg.codegen.opencl.runtime.plans import Plan, owners
from sdfg.codegen.opencl.transfers import mirrored
from sdfg.codegen.program import Program
from sdfg.codegen.reports import Timings
from sdfg.codegen.signature import by_name
from sdfg.codegen.variants import Variants
from sdfg.device_array import DeviceArray
from sdfg.errors import UnsupportedError
from sdfg.ir.graph import Graph
from sdfg.ir.sizes import Sizes
from sdfg.ir.types import Scalar

MOST_PLANS = 1024  # of one program; past this they are all worked out again

L = TypeVar("L", bound=Launcher)


class OpenclProgram(Program):
    """With any device array among the arguments, a call returns device arrays and does not wait."""

    on_device = True

    def __init__(self, graph: Graph, optimize: bool) -> None:
        super().__init__(graph, optimize)
        self.device = current_device()
        self._threads = self.device.gpu.threads  # the most that the driver has allowed each of its kernels
        self._variants: dict[tuple[tuple[Placement, ...], frozenset[str]], Variants[Executable]] = {}
        self._plans: dict[object, list[Plan]] = {}
        self._numbers: frozenset[str] = frozenset()  # of the latest new kind of call
        self._writes_arguments = not graph.writes.isdisjoint(graph.arguments)

    @property
    def _gpu(self) -> Gpu:
        return replace(self.device.gpu, threads=self._threads)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        names, values = (*self.graph.arguments[: len(arguments)], *named), (*arguments, *named.values())
        if call := self.recall(names, values):
            return call()
        return self._call(by_name(self.graph, arguments, named), Launcher)[0]

    def recall(self, names: tuple[str, ...], values: Sequence[Any]) -> Callable[..., Any] | None:
        """The call, ready to run, if one like it was made before with all its arrays on the device."""
        if DeviceArray in map(type, values):
            return self._planned(names, values)
        return None

    def _key(self, names: tuple[str, ...], values: Sequence[Any]) -> object:
        key = tuple([value.layout if type(value) is DeviceArray else type(value) for value in values])
        if not self._writes_arguments:
            return names, key
        firsts: dict[int, int] = {}
        memories = [id(value.memory) for value in values if type(value) is DeviceArray]
        return names, key, tuple([firsts.setdefault(memory, len(firsts)) for memory in memories])

    def _planned(self, names: tuple[str, ...], values: Sequence[Any]) -> Callable[..., Any] | None:
        for plan in self._plans.get(self._key(names, values), ()):
            if sizes := plan.sizes(values):
                return functools.partial(plan.run, values, sizes)
        return None

    def _call(self, given: Mapping[str, Any], kind: Callable[..., L]) -> tuple[Any, L]:
        """The results, and the launcher that ran the call."""
        graph, made = self.graph, []

        def launcher(*arguments: Any) -> L:
            made.append(kind(*arguments))
            return made[0]

        given = {n: int(v) if n in graph.symbol_names and isinstance(v, np.integer) else v for n, v in given.items()}
        with made_plain(given, graph.writes) as plain:
            if any(type(value) is not np.ndarray and isinstance(value, np.ndarray) for value in plain.values()):
                with COMPILING:
                    self.prepare(plain)  # which has its say on subclasses
            with mirrored(plain, graph.writes) as values:
                names, fed = tuple(values), tuple(values.values())
                results = (self._planned(names, fed) or self._plan(values))(launcher)
                if any(isinstance(value, DeviceArray) for value in given.values()):
                    return results, made[0]
                made[0].check()
                return self._on_host(results), made[0]

    def _on_host(self, results: Any) -> Any:
        arrays = [results] if isinstance(results, DeviceArray) else results or []
        scalars = (isinstance(self.graph.containers[name].type, Scalar) for name in self.graph.results)
        found = tuple(np.asarray(a)[()] if scalar else np.asarray(a) for a, scalar in zip(arrays, scalars, strict=True))
        return found[0] if len(found) == 1 else found or None

    def prepare(self, values: Mapping[str, Any]) -> tuple[Call, tuple[Placement, ...]]:
        call, layout = super().prepare(values)
        for name, owner in owners(self.graph, layout).items():
            array = call.operands[owner].array
            if isinstance(array, DeviceArray):
                call.define(hidden(name, "start"), (address_of(name) - array.memory.address) // array.itemsize)
        self._numbers = frozenset(name for name, operand in call.operands.items() if operand.number)
        return call, layout

    def _plan(self, values: Mapping[str, Any]) -> Callable[..., Any]:
        names, fed = tuple(values), tuple(values.values())
        with COMPILING:
            call, layout = self.prepare(values)
            plan = Plan(self.device, self._executable(layout, call.values), self.graph, layout, names, call)
            if len(self._plans) >= MOST_PLANS:
                self._plans = {}
            key = self._key(names, fed)
            self._plans[key] = [plan, *self._plans.get(key, ())][:MOST_PLANS]
        return functools.partial(plan.run, fed, plan.sizes(fed))

    def _executable(self, layout: tuple[Placement, ...], values: Mapping[str, int]) -> Executable:
        """Where the driver allows a kernel fewer threads than it has, all is scheduled anew for smaller groups."""
        if (layout, self._numbers) not in self._variants:
            self._variants[layout, self._numbers] = self._new_variants(self._relocated(layout), self._numbers)
        try:
            return self._variants[layout, self._numbers].get(values)
        except GroupTooLarge as refusal:
            if not 0 < refusal.most < self._gpu.threads:
                raise UnsupportedError(f"the device {self._gpu.name!r} has too few threads for this program") from None
            self._threads, self._variants = 1 << refusal.most.bit_length() - 1, {}
        return self._executable(layout, values)

    def _new_variants(self, graph: Graph, numbers: frozenset[str]) -> Variants[Executable]:
        return Variants(
            graph,
            options=(self._gpu, self.optimize, sorted(numbers)),
            lower=functools.partial(lower, gpu=self._gpu, optimize=self.optimize, numbers=numbers),
            expand=expansion("opencl", self.optimize),
            assemble=str.encode,
            load=functools.partial(Executable, self.device),
        )

    def _lower(self, graph: Graph, sizes: Sizes) -> Lowered:
        return lower(graph, sizes, self._gpu, self.optimize, self._numbers)

    def _profile(self, values: Mapping[str, Any]) -> Timings:
        _, profiler = self._call(values, Profiler)
        profiler.check()
        return zip(profiler.executable.lowered.kernels, profiler.seconds, strict=True)
