"""Replaces library nodes by the maps and tasklets that they stand for.

Elementwise("add", (M, N)): y = a, b      =>      map i < M, j < N: y[i*N + j] = a[i*N + j] + b[i*N + j]
"""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sdfg.errors import UnsupportedError
from sdfg.ir.expr import Memlet
from sdfg.ir.graph import Container, Graph, Requirement, demand_graph
from sdfg.ir.index import substitute, symbol, symbols_of
from sdfg.ir.nodes import Block, Body, Compound, LibraryNode, Operation, Statement, walk
from sdfg.ir.rewrite import Names, Substitute
from sdfg.ir.sizes import Sizes
from sdfg.ir.types import Array
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.errors import DeclinedError
from sdfg.library.formats import conversions
from sdfg.library.kernel import Kernel
from sdfg.library.operator import Implementation, Operator, type_of
from sdfg.library.reductions import Reduce, Scan
from sdfg.passes.lifetimes import house_transients

_REDUCTIONS = {"add": "sum", "mul": "prod", "and": "all", "or": "any"}


def expand(
    graph: Graph,
    only: Callable[[LibraryNode], bool] | None = None,
    target: str = "cpu",
    sizes: Sizes | None = None,
    keep: tuple[type, ...] = (),
) -> Graph:
    """The graph with all its library nodes expanded, or `only` those that a predicate picks.

    Operators choose their implementations for the `target`. Those that want static shapes take them from `sizes`.
    Nodes of the classes in `keep` stay for the target to schedule, each connector on the whole of a container.
    """
    demand_graph(graph)
    from_data = (name for result in graph.late_results for name in graph.containers[result].view.symbols)
    emit = Emitter(Names.of(graph), {*graph.containers, *graph.symbol_names, *from_data})
    expansion = _Expansion(emit, target, sizes, keep, graph)
    expansion.body(graph.body, only or _every)
    known = {requirement.margin for requirement in graph.requirements}
    added = (Requirement(margin, message) for margin, message in emit.requirements.items() if margin not in known)
    expanded = replace(
        graph,
        declarations=(*graph.declarations, *emit.containers),
        body=emit.body,
        requirements=(*graph.requirements, *added),
    )
    return house_transients(Substitute(expansion.pinned).graph(expanded))


def _every(node: LibraryNode) -> bool:
    return True


def _label(operator: Operation) -> str:
    """What `explain` calls it."""
    function = operator.attributes.get("op")
    match operator:
        case Kernel():
            return operator.label
        case Reduce() | Scan():
            return ("cum" if isinstance(operator, Scan) else "") + _REDUCTIONS.get(operator.op, operator.op)
    return function if isinstance(function, str) else operator.name.lower()


class _Expansion:
    def __init__(self, emit: Emitter, target: str, sizes: Sizes | None, keep: tuple[type, ...], graph: Graph) -> None:
        self.emit, self.target, self.sizes, self.keep, self.graph = emit, target, sizes, keep, graph
        self.pinned: dict[str, int] = {}  # the symbols that operators were specialised on
        self.operation = ""  # of the outermost node that is being expanded

    def body(self, body: Body, wanted: Callable[[LibraryNode], bool]) -> None:
        def changes(statement: Statement) -> bool:
            return any(isinstance(inner, LibraryNode) and wanted(inner) for inner in walk((statement,)))

        for statement in body:
            self.emit.source = statement.source
            match statement:
                case LibraryNode() if changes(statement):
                    outer, self.operation = self.operation, self.operation or _label(statement.operator)
                    self.emit.source = statement.source and statement.source._replace(operation=self.operation)
                    self.node(statement)
                    self.operation = outer
                case Block() if changes(statement):  # a block holds no maps, so it is cut around them
                    for changing, run in itertools.groupby(statement.body, changes):
                        members = tuple(run)
                        self.body(members if changing else (replace(statement, body=members),), wanted)
                case Compound() if changes(statement):
                    self.emit.nest(statement, lambda inner: self.body(inner, wanted))
                case _:
                    self.emit.add(statement)

    def node(self, node: LibraryNode) -> None:
        assert isinstance(node.operator, Operator)
        (operator, node), emit = self.specialised(node.operator, node), self.emit
        implementation, transients = self.choose(operator, node)
        inputs, outputs = dict(node.inputs), dict(node.outputs)
        for name in _in_the_way(operator, inputs, outputs):
            transients.setdefault(name, type_of(node.memlets[name]))
        if is_kept := isinstance(operator, self.keep):
            transients |= {name: type_of(m) for name, m in node.memlets.items() if not self.stands_alone(m, node)}

        own = {name: Buffer(emit, memlet) for name, memlet in node.memlets.items()}
        staged = {name: emit.transient(t.dtype, t.view.shape, strides=t.view.strides) for name, t in transients.items()}
        for name in staged:
            if name in inputs or operator.partial:
                emit.copy(own[name], staged[name])
        buffers = own | staged
        operands = operator.input_connectors.by_position({name: buffers[name] for name in inputs})
        results = operator.output_connectors.by_position({name: buffers[name] for name in outputs})
        if is_kept:
            inward, outward = (tuple((name, buffers[name].memlet) for name in side) for side in (inputs, outputs))
            emit.add(replace(node, inputs=inward, outputs=outward, source=emit.source))
        elif isinstance(operator, Kernel):
            body = operator.expand(emit, list(filter(None, (*operands, *results))), lambda n: self.container(n).view)
            _Expansion(emit, self.target, self.sizes, (), self.graph).body(body, _every)  # its threads keep nothing
        elif implementation.compute is not None:
            from sdfg.library.tracing import traced_body  # the builder imports this module

            self.body(traced_body(emit, operator, implementation.compute, operands, results), _every)
        elif implementation.expand is not None:
            implementation.expand(operator, emit, *operands, *results)
        for name in staged:
            if name in outputs:
                emit.copy(staged[name], own[name])

    def stands_alone(self, memlet: Memlet, node: LibraryNode) -> bool:
        """Is it all of a container that no other connector uses?"""
        name = memlet.container
        return memlet.view == self.container(name).view and sum(m.container == name for m in node.memlets.values()) == 1

    def container(self, name: str) -> Container:
        return self.graph.containers.get(name) or next(c for c in self.emit.containers if c.name == name)

    def choose(self, operator: Operator, node: LibraryNode) -> tuple[Implementation, dict[str, Array]]:
        """The first implementation that does not decline, and the conversions that it needs."""
        inputs, reasons = dict(node.inputs), []
        for implementation in operator.choices():
            formats = implementation.formats or operator.formats
            needed = conversions(formats, inputs, dict(node.outputs))
            if needed is None:
                reasons.append(f"none of the formats {list(formats)} takes these types without narrowing")
                continue
            tests = (test for test in (getattr(type(operator), "supports", None), implementation.supports) if test)
            reason = next(filter(None, (self.objection(operator, test, node, needed) for test in tests)), None)
            if reason is None:
                return implementation, needed
            reasons.append(reason)
        given = ", ".join(f"{name}: {type_of(memlet)}" for name, memlet in node.inputs)
        why = "; ".join(dict.fromkeys(reasons))
        raise _declined(node, f"has no implementation for ({given}) on the target {self.target!r}: {why}")

    def objection(
        self, operator: Operator, supports: Callable[..., Any], node: LibraryNode, converted: Mapping[str, Array]
    ) -> str | None:
        from sdfg.library.tracing import placeholders

        types = {name: converted.get(name) or type_of(memlet) for name, memlet in node.inputs}
        inputs = placeholders(operator.input_connectors.by_position(types), self.sizes)
        try:
            verdict = supports(operator, self.target, *inputs)
            return None if verdict is None or (not isinstance(verdict, str) and verdict) else verdict or "it declines"
        except UnsupportedError:
            return "it depends on sizes that only a call gives"

    def specialised(self, operator: Operator, node: LibraryNode) -> tuple[Operator, LibraryNode]:
        """With this call's values for the symbols in the shapes that the operator wants as integers."""
        fixed = (
            memlet for name, memlet in node.memlets.items() if operator.static_shapes or name in operator.specialised
        )
        wanted = sorted(symbols_of(*(size for memlet in fixed for size in memlet.view.shape)))
        values = {
            name: self.sizes.pin(symbol(name)) for name in wanted if self.sizes and self.sizes.knows(symbol(name))
        }
        if operator.static_shapes and len(values) < len(wanted):
            advice = "Give its operands integer sizes, or leave the node for sdfg.compile to expand"
            raise _declined(node, f"needs static shapes; got the symbols {', '.join(wanted)}. {advice}")
        if not values:
            return operator, node
        self.pinned |= values
        changed = Substitute(values).statement(node)
        assert isinstance(changed, LibraryNode)
        return operator.with_sizes(lambda size: substitute(size, values)), changed


def _in_the_way(operator: Operator, inputs: Mapping[str, Memlet], outputs: Mapping[str, Memlet]) -> list[str]:
    """The connectors that need a transient for the node to act as if it read everything first, and then wrote."""

    def clash(read: Memlet, written: Memlet) -> bool:
        repeats = any(
            stride == 0 and size != 1 for size, stride in zip(read.view.shape, read.view.strides, strict=True)
        )
        harmless = operator.in_place and read.view == written.view and not repeats
        return read.container == written.container and not harmless

    if operator.partial:
        return [name for name, read in inputs.items() if any(clash(read, written) for written in outputs.values())]
    return [
        name
        for name, written in outputs.items()
        if written.combine or any(clash(read, written) for read in inputs.values())
    ]


def _declined(node: LibraryNode, problem: str) -> DeclinedError:
    return DeclinedError(f"{f'{node.source}: ' if node.source else ''}the operator {node.operator.name} {problem}")
