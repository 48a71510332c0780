"""A compiled graph on the CPU."""

import functools
from collections.abc import Mapping
from typing import Any

from sdfg.codegen.call import Call
from sdfg.codegen.expansion import expansion
from sdfg.codegen.layout import Placement
from sdfg.codegen.llvm.cpu import current_cpu
from sdfg.codegen.llvm.dispatcher import Dispatcher
from sdfg.codegen.llvm.executable import Executable
from sdfg.codegen.llvm.forwarder import Forwarder
from sdfg.codegen.llvm.lower import lower
from sdfg.codegen.llvm.parts import compile_parts
from sdfg.codegen.llvm.route import ABSENT
from sdfg.codegen.locks import COMPILING
from sdfg.codegen.lowered import Lowered
from sdfg.codegen.program import Program
from sdfg.codegen.reports import Timings
from sdfg.codegen.signature import by_name
from sdfg.codegen.variants import Variants
from sdfg.ir.graph import Graph
from sdfg.ir.sizes import Sizes


class CpuProgram(Program, Forwarder):
    """Its calls go to a dispatcher, which comes back to Python only for a kind of call that it has not seen."""

    def __init__(self, graph: Graph, optimize: bool) -> None:
        super().__init__(graph, optimize)
        self.cpu = current_cpu()
        self._variants: dict[tuple[tuple[Placement, ...], bool], Variants[Executable]] = {}
        self._keywords = graph.arguments + graph.symbol_names
        self._dispatcher = Dispatcher(self._call_slowly, self._keywords, positional=len(graph.arguments))
        self._forward_to(self._dispatcher.call)

    def executable(self, call: Call, layout: tuple[Placement, ...], profile: bool = False) -> Executable:
        """The code for a prepared call. The caller holds `COMPILING`."""
        if (layout, profile) not in self._variants:
            self._variants[layout, profile] = self._new_variants(self._relocated(layout), profile)
        return self._variants[layout, profile].get(call.values)

    def _new_variants(self, graph: Graph, profile: bool) -> Variants[Executable]:
        return Variants(
            graph,
            options=(self.cpu, self.optimize, profile),
            lower=functools.partial(lower, cpu=self.cpu, optimize=self.optimize, profile=profile, report=profile),
            assemble=functools.partial(compile_parts, cpu=self.cpu),
            load=functools.partial(Executable, cpu=self.cpu, profile=profile),
            expand=expansion("cpu", self.optimize),
        )

    def _call_slowly(self, /, *arguments: Any, **named: Any) -> Any:
        values = by_name(self.graph, arguments, named)
        return self._dispatcher.learn(self, values, [name if name in values else ABSENT for name in self._keywords])

    def _lower(self, graph: Graph, sizes: Sizes) -> Lowered:
        return lower(graph, sizes, self.cpu, self.optimize)

    def _profile(self, values: Mapping[str, Any]) -> Timings:
        with COMPILING:
            call, layout = self.prepare(values)
            executable = self.executable(call, layout, profile=True)
            launch = executable.launch(call)
        return executable.profile(launch)
