"""Traces a kernel for the arguments of one call, and gives its node.

Under `sdfg.jit` the body runs in the tracer that is at work, which so guards what it reads from outside, and its
statements are then taken out of that graph. Any other builder gets a tracer of the kernel's own.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sdfg.capture.builder import TracingBuilder
from sdfg.capture.history import History
from sdfg.capture.overflow.checks import with_overflow_checks
from sdfg.capture.tracer import Call, Tracer, active_tracer, trace
from sdfg.errors import UnsupportedError
from sdfg.frontend.builder import Builder
from sdfg.frontend.integer import SymbolicInt
from sdfg.frontend.numpy import primitives
from sdfg.frontend.tensor import Tensor
from sdfg.ir.access import span
from sdfg.ir.facts import Range
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import maximum, substitute, symbol, symbols_of
from sdfg.ir.nodes import Body, Map, Statement
from sdfg.ir.rewrite import MapMemlets, Names, splice
from sdfg.ir.threads import Discard, Grid
from sdfg.ir.types import Array, View
from sdfg.ir.uniformity import Uniformity
from sdfg.kernels.launch import Definition, output_types, plan
from sdfg.kernels.thread import Thread, common_array
from sdfg.library.errors import OperatorTypeError
from sdfg.library.kernel import Kernel
from sdfg.passes.lifetimes import house_transients
from sdfg.passes.scope import without_unused
from sdfg.validation.threads import DIVERGENT


class Recorded(NamedTuple):
    kernel: Kernel
    operands: list[Tensor]


def record(definition: Definition, builder: Builder, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Recorded:
    if isinstance(builder, TracingBuilder):
        return _Recorder(definition, active_tracer.get(), embeds=False).run(args, kwargs)
    values = [*args, *kwargs.values()]
    sizes = [size for value in values if isinstance(value, Tensor) for size in value.view.shape]
    outer = sorted(symbols_of(*sizes, *(value.index for value in values if isinstance(value, SymbolicInt))))
    found: list[Kernel] = []

    def run() -> None:
        tracer = active_tracer.get()
        inner = tracer.builder
        names = {name: inner.names.fresh("n" if "\0" in name else name) for name in outer}
        lows = {new: 0 if builder.facts.nonnegative(symbol(old)) else None for old, new in names.items()}
        inner.facts = inner.facts.with_ranges({name: Range(low, None) for name, low in lows.items()})
        inward = {old: symbol(new) for old, new in names.items()}
        inner.integers.update(names[name] for name in names.keys() - symbols_of(*sizes))

        def moved(value: Any) -> Any:
            if isinstance(value, SymbolicInt):
                return SymbolicInt(inner, substitute(value.index, inward))
            if isinstance(value, Tensor):  # only its type is looked at
                view = View.dense(tuple(substitute(size, inward) for size in value.view.shape))
                return Tensor(inner, value.container, view, weak=value.weak, scalar=value.scalar)
            return value

        recorder = _Recorder(definition, tracer, embeds=True)
        kernel, _ = recorder.run(list(map(moved, args)), {name: moved(value) for name, value in kwargs.items()})
        outward = {new: symbol(old) for old, new in names.items()}
        found.append(kernel.with_sizes(lambda size: substitute(size, outward)))

    trace(Call(run, definition.name, inspect.signature(run).bind(), frozenset(), standalone=True), History())
    return Recorded(found[-1], [value for value in values if isinstance(value, Tensor)])


class _Recorder:
    """One that `embeds` keeps the constants in the kernel. Otherwise they are further operands."""

    def __init__(self, definition: Definition, tracer: Tracer, embeds: bool) -> None:
        self.definition, self.tracer, self.builder, self.embeds = definition, tracer, tracer.builder, embeds
        self.inputs: dict[str, Tensor] = {}  # the operand that each container stands for
        self.connectors = Names(("Y",))
        self.parameters: list[str] = []

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Recorded:
        definition, builder = self.definition, self.builder
        with builder.apart() as made:
            start, names = builder.place, _positional_names(definition, len(args))
            args = [self.stand_in(name, value) for name, value in zip(names, args, strict=True)]
            kwargs = {name: self.stand_in(name, value) for name, value in kwargs.items()}
            buffers = self.outputs(args, kwargs)
            self.launch(args, buffers, kwargs)
            outputs = [buffer if buffer.ndim else primitives.copy(buffer) for buffer in buffers]
            builder.place = start
            body = splice(builder.since(), _as_map)

        for name in sorted(frozenset[str]().union(*(statement.writes for statement in body)) - made.keys()):
            raise UnsupportedError(definition.fault(f"writes to {name!r}, which is not one of its outputs"))
        touched = frozenset[str]().union(*(statement.touches for statement in body))
        captured = [builder.containers[name] for name in sorted(touched - made.keys())]
        constants = [container for container in captured if self.embeds and container.role == "constant"]
        for container in captured:
            if container not in constants:
                made[container.name], body = self.capture(container, body)
        arguments = [*self.inputs, *(output.container.name for output in outputs)]
        declarations = (
            *(replace(made[name], role="argument") for name in arguments),
            *(container for name, container in made.items() if name not in arguments),
            *constants,
        )
        program = house_transients(without_unused(Graph(definition.name, declarations, body)))
        self.tracer.without_hazards(program, may_mirror=False)
        program = with_overflow_checks(program, builder)
        sizes = tuple(map(symbol, program.symbol_names))
        return Recorded(Kernel(definition.name, tuple(self.parameters), sizes, program), list(self.inputs.values()))

    def stand_in(self, name: str, value: Any) -> Any:
        """A row-major array that the body may only read. All else is passed on as it is."""
        if not isinstance(value, Tensor):
            return value
        container = primitives.empty(self.builder, value.view.shape, value.dtype).container
        self.connect(name, container, value)
        return Tensor(self.builder, container, weak=value.weak, scalar=value.scalar, writeable=False)

    def connect(self, name: str, container: Container, operand: Tensor) -> None:
        self.inputs[container.name] = operand
        self.parameters.append(self.connectors.fresh(name))

    def capture(self, container: Container, body: Body) -> tuple[Container, Body]:
        """Make an operand of an array that the body has from outside. A strided one is all the memory that it spans."""
        operand = Tensor(self.builder, container)
        if container.view != View.dense(container.view.shape):
            first, last = span(container.view)
            operand = operand.viewed(View((maximum(last - first + 1, 0),), (1,), first))
            shift = MapMemlets(
                (container.name,), lambda m: replace(m, view=replace(m.view, offset=m.view.offset - first))
            )
            container, body = replace(container, type=Array(container.dtype, operand.view.shape)), shift.body(body)
        self.connect("captured", container, operand)
        return Container(container.name, container.type), body

    def option(self, given: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """A function gets the positional inputs, and those of the others that it names."""
        if not callable(given):
            return given
        named = inspect.signature(given).parameters
        return self.tracer.calls.callee(given)(*args, **{name: kwargs[name] for name in kwargs.keys() & named})

    def outputs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
        found = self.option(self.definition.outputs, args, kwargs)
        if self.definition.outputs is None:
            found = next((Array(x.dtype, x.view.shape) for x in self.inputs.values() if not x.scalar), None)
            if found is None:
                problem = "has no array of real numbers among its inputs for its output to be like. Give outputs="
                raise OperatorTypeError(self.definition.fault(problem))
        types = output_types(self.definition, found)
        outputs = [common_array(self.builder, each.view.shape, each.dtype) for each in types]
        for output in outputs:
            if self.definition.zeroed:
                output.assign(0)
            else:
                self.builder.emit(Discard(output.container.name))
        return outputs

    def launch(self, args: Sequence[Any], outputs: Sequence[Tensor], kwargs: Mapping[str, Any]) -> None:
        definition, builder, flow = self.definition, self.builder, self.tracer.flow
        overall, local = (self.option(f, args, kwargs) for f in (definition.global_threads, definition.local_threads))
        shapes = [tensor.view.shape for tensor in (*outputs, *self.inputs.values())]
        launch, outside = plan(definition, overall, local, shapes, builder.names), builder.place
        try:
            definition.signature.bind(*args, *outputs, **kwargs)
        except TypeError as mismatch:
            problem = f"is given {len(args)} inputs and {len(outputs)} outputs, after the thread: {mismatch}"
            advice = "A call takes only the inputs and returns the outputs. To have it write into an array, use out="
            raise OperatorTypeError(definition.fault(f"{problem}. {advice}")) from None
        for _, extent in launch.axes:
            if builder.sizes.knows(extent) and builder.sizes.peek(extent) <= 0:
                builder.sizes.at_least(0, extent)  # no thread runs, so what the body would raise is not raised
                return
        scope = builder.enter(Grid(launch.axes, launch.threads, ()))
        thread = Thread(self.tracer, definition, launch)
        with flow.within(flow.frame, undecided=1):
            returned = self.tracer.calls.callee(definition.function)(thread, *args, *outputs, **kwargs)
        if returned is not None:
            raise OperatorTypeError(definition.fault("must write its outputs, and return nothing"))
        assert isinstance(scope.header, Grid)
        scope.header = replace(
            scope.header,
            shared=tuple(thread.shared),
            declared=tuple(thread.shared.values()),
            volatile=tuple(thread.volatile),
            source=definition.source,
        )
        builder.place = outside


def _as_map(statement: Statement) -> Body:
    """Threads that have nothing to do with one another are an ordinary map."""
    if not isinstance(statement, Grid):
        return (statement,)
    for barrier in Uniformity(statement).divergent:
        raise UnsupportedError(f"{barrier.source}: {DIVERGENT}")
    if statement.threads or statement.volatile or any(inner.has_effects for inner in statement.body):
        return (statement,)
    return (Map(statement.axes, statement.body, locals=statement.locals, independent=True, source=statement.source),)


def _positional_names(definition: Definition, count: int) -> list[str]:
    names: list[str] = []
    for name, parameter in definition.signature.parameters.items():
        names += [f"{name}{n}" for n in range(count)] if parameter.kind is parameter.VAR_POSITIONAL else [name]
    return [*names, *["input"] * count][:count]
