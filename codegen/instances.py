"""The program of a template: one program for each set of values that its shapes depend on."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from sdfg.codegen.arguments import made_plain
from sdfg.codegen.locks import COMPILING
from sdfg.codegen.program import Program
from sdfg.codegen.reports import Profile
from sdfg.codegen.signature import bind, by_name
from sdfg.codegen.variants import MOST_VARIANTS
from sdfg.errors import GraphError
from sdfg.ir.graph import Graph
from sdfg.library.template import Template


class TemplateProgram(Program):
    def __init__(self, graph: Graph, template: Template, compile: Callable[[Graph], Program], optimize: bool) -> None:
        super().__init__(graph, optimize)
        if unknown := set(template.needs) - {*graph.arguments, *graph.symbol_names}:
            raise GraphError(f"{graph.name} has no argument or symbol {min(unknown)!r} to be specialised on")
        self._template, self._compile = template, compile
        self._instances: dict[tuple[Any, ...], Program] = {}  # the latest comes last

    def _recipe(self) -> tuple[Any, ...]:
        return self._compile, self.graph

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        program, rest = self._instance(by_name(self.graph, arguments, named))
        return program(**rest)

    def source(self, /, *arguments: Any, **named: Any) -> str:
        program, rest = self._to_describe(by_name(self.graph, arguments, named))
        return program.source(**rest)

    def explain(self, /, *arguments: Any, **named: Any) -> str:
        program, rest = self._to_describe(by_name(self.graph, arguments, named))
        return program.explain(**rest)

    def profile(self, /, *arguments: Any, **named: Any) -> Profile:
        program, rest = self._instance(by_name(self.graph, arguments, named))
        return program.profile(**rest)

    def _lower(self, *ignored: Any) -> NoReturn:
        raise NotImplementedError("only the instances have code")

    def _profile(self, *ignored: Any) -> NoReturn:
        self._lower()

    def _to_describe(self, values: Mapping[str, Any]) -> tuple[Program, dict[str, Any]]:
        if values:
            return self._instance(values)
        if not self._instances:
            raise ValueError(f"the code of {self.graph.name} depends on its arguments; pass those of a call")
        return next(reversed(self._instances.values())), {}

    def _instance(self, values: Mapping[str, Any]) -> tuple[Program, dict[str, Any]]:
        """The program for a call, and the arguments that it still takes."""
        needs = self._template.needs
        # Only the shapes of the others matter here, and they may live on a device.
        stand_ins = {name: value if name in needs else _blank(value) for name, value in values.items()}
        with COMPILING, made_plain(stand_ins, written=()) as plain:
            call = bind(self.graph, plain)
            fixed = {name: call.operands[name].array if name in call.operands else call.values[name] for name in needs}
            key = tuple(np.asarray(value).tobytes() for value in fixed.values())
            program = self._instances.pop(key, None) or self._compile(self._template.instance(self.graph, fixed))
            self._instances[key] = program
            if len(self._instances) > MOST_VARIANTS:
                del self._instances[next(iter(self._instances))]
        return program, {name: values[name] for name in program.graph.arguments}


def _blank(value: Any) -> Any:
    if isinstance(getattr(value, "dtype", None), np.dtype) and value.shape:
        return np.broadcast_to(np.zeros((), value.dtype.newbyteorder("=")), value.shape)
    return value
