"""The node of a work-item kernel. It holds the traced body, so it needs no Python source to load or to expand."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from functools import cached_property

from sdfg.ir.expr import Memlet
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index, substitute, symbol
from sdfg.ir.nodes import Axis, Body, For, Let, LibraryNode, Loop, Map, Source, Statement, walk
from sdfg.ir.rewrite import MapIndices
from sdfg.ir.threads import Discard, Grid
from sdfg.ir.types import Array, Scalar, View
from sdfg.library.connectors import Connectors
from sdfg.library.elementwise import Elementwise
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.errors import OperatorTypeError, OperatorValueError
from sdfg.library.operator import Operator, Signature
from sdfg.library.registry import built_in


@built_in
class Kernel(Operator):
    """The arguments of `program` are the inputs, one for each of `parameters`, and then the outputs."""

    name = "kernel"
    outputs = ("*Y",)

    label: str
    parameters: tuple[str, ...]
    sizes: tuple[Index, ...]  # the values of the program's symbols
    program: Graph

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and self.attributes == other.attributes

    def __hash__(self) -> int:
        return hash((self.label, self.sizes))

    @property
    def input_connectors(self) -> Connectors:
        return Connectors(self.parameters)

    @cached_property
    def values(self) -> dict[str, Index]:
        return dict(zip(self.program.symbol_names, self.sizes, strict=True))

    @cached_property
    def types(self) -> tuple[Array, ...]:
        """Of the program's arguments."""
        from sdfg.validation import validate  # it imports the library

        program = self.program
        validate(program)
        arguments = [program.containers[name] for name in program.arguments]
        if (
            program.results
            or program.requirements
            or len(self.sizes) != len(program.symbol_names)
            or len(self.parameters) > len(arguments)
            or not program.writes.isdisjoint(program.arguments[: len(self.parameters)])
            or any(not isinstance(c.type, Array | Scalar) or c.view != View.dense(c.view.shape) for c in arguments)
        ):
            raise OperatorValueError(
                f"the program of the kernel {self.label!r} needs a size for each symbol, row-major arguments of which "
                "it writes only the outputs, and neither results nor requirements"
            )
        return tuple(Array(c.dtype, [substitute(size, self.values) for size in c.view.shape]) for c in arguments)

    def signature(self, *inputs: Array | None) -> Signature:
        for name, given, wanted in zip(self.parameters, inputs, self.types, strict=False):
            if given != wanted:
                raise OperatorTypeError(f"the kernel {self.label!r} was traced for {name}: {wanted}; got {given}")
        return Signature(self.types[len(self.parameters) :])

    def expand(self, emit: Emitter, operands: Sequence[Buffer], views: Callable[[str], View]) -> Body:
        """The program's statements on these operands, library nodes and all. `views` gives a container's own view."""
        program, inputs = self.program, self.program.arguments[: len(self.parameters)]
        buffers = dict(zip(program.arguments, operands, strict=True))
        staged = {
            name: emit.transient(buffer.dtype, buffer.shape)
            for name, buffer in buffers.items()
            if buffer.strides != View.dense(buffer.shape).strides and _is_sliced(program, name)
        }
        for name in staged.keys() & inputs:
            emit.copy(buffers[name], staged[name])
        memlets = {name: buffer.memlet for name, buffer in (buffers | staged).items()}
        whole = {name for name, memlet in memlets.items() if memlet.view == views(memlet.container)}
        instance = _Instance(self, emit, memlets, whole)
        body = instance.body(program.body)
        emit.adopt(instance.containers(), body)
        return (*body, *(_copy(emit, staged[name], buffers[name]) for name in staged if name not in inputs))


def _is_sliced(program: Graph, name: str) -> bool:
    """Has some view of it strides and an offset of its own, which hold only while it is row-major?"""
    memlets = (memlet for statement in walk(program.body) for memlet in statement.loads + statement.stores)
    return any(memlet.container == name and memlet.view != program.containers[name].view for memlet in memlets)


def _copy(emit: Emitter, source: Buffer, target: Buffer) -> Statement:
    operator = Elementwise("copy", target.shape)
    return LibraryNode(operator, (("X", source.memlet),), (("Y", target.memlet),), source=emit.source)


class _Instance(MapIndices):
    """Puts the operands in place of the arguments, and gives all else in a kernel's program names that are free."""

    def __init__(self, kernel: Kernel, emit: Emitter, operands: Mapping[str, Memlet], whole: Set[str]) -> None:
        self.kernel, self.operands, self.whole, self.program = kernel, operands, whole, kernel.program
        bound = dict.fromkeys(name for statement in walk(self.program.body) for name in statement.bound)
        self.symbols = {name: emit.names.fresh(name) for name in bound}
        self.names = {
            name: operands[name].container if name in operands else emit.names.fresh(name)
            for name in self.program.containers
        }
        values = kernel.values | {old: symbol(new) for old, new in self.symbols.items()}
        super().__init__(lambda index: substitute(index, values))

    def containers(self) -> list[Container]:
        def moved(container: Container) -> Container:
            view = self.view(container.view)
            type = Array(container.dtype, view.shape, view.strides) if view.shape else container.type
            return replace(container, name=self.names[container.name], type=type)

        return [moved(container) for container in self.program.declarations if container.name not in self.operands]

    def memlet(self, memlet: Memlet) -> Memlet:
        name, moved = memlet.container, super().memlet(memlet)
        view = moved.view
        if operand := self.operands.get(name):
            is_whole = memlet.view == self.program.containers[name].view
            view = operand.view if is_whole else replace(view, offset=view.offset + operand.view.offset)
        return replace(moved, container=self.names[name], view=view)

    def body(self, body: Body) -> Body:
        """The rest of a container that an output is only a part of does matter."""
        return super().body(
            tuple(
                s
                for s in body
                if not isinstance(s, Discard) or s.container in self.whole or s.container not in self.operands
            )
        )

    def statement(self, statement: Statement) -> Statement:
        source = (statement.source or Source("<kernel>", 0))._replace(operation=self.kernel.label)
        new = replace(super().statement(statement), source=source)
        if isinstance(new, Loop):
            new = replace(new, locals=self._renamed(new.locals))
        match new:
            case LibraryNode(Operator() as operator):
                return replace(new, operator=operator.with_sizes(self.change))
            case Map(axes):
                return replace(new, axes=self._axes(axes))
            case Grid(axes, threads):
                shared, volatile = self._renamed(new.shared), self._renamed(new.volatile)
                return replace(
                    new, axes=self._axes(axes), threads=self._axes(threads), shared=shared, volatile=volatile
                )
            case For(name) | Let(name):
                return replace(new, name=self.symbols[name])
            case Discard(name):
                return replace(new, container=self.names[name])
        return new

    def _renamed(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(self.names[name] for name in names if name in self.names)

    def _axes(self, axes: Sequence[Axis]) -> tuple[Axis, ...]:
        return tuple(Axis(self.symbols[name], extent) for name, extent in axes)
