"""Blocks under construction: access nodes, tasklets and library nodes, joined by memlets on connectors."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sdfg.errors import GraphError
from sdfg.frontend.source import user_error, user_source
from sdfg.frontend.tasklets import parameters_of, trace
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, product
from sdfg.ir.nodes import Body, LibraryNode, Source
from sdfg.ir.printer import format_operator
from sdfg.ir.types import Shape, View, row_major
from sdfg.library import Operator
from sdfg.library.connectors import Connectors
from sdfg.library.primitive import Primitive
from sdfg.validation.statements import located


@dataclass(eq=False, repr=False)
class AccessNode:
    block: OpenBlock
    container: Container
    writers: list[Node] = field(default_factory=list)
    readers: list[Node] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"the access node {self.container.name!r}"


@dataclass(frozen=True)
class Connection:
    """A memlet as the user gave it. Its view may depend on the node's other memlets."""

    container: Container
    index: tuple[Index | Expr, ...] | None = None
    combine: str | None = None
    shape: Shape | None = None
    strides: Shape | None = None
    offset: Index = 0

    def memlet(self, default: Callable[[], View]) -> Memlet:
        if self.shape is None:
            view = default()
        else:
            view = self.container.view if self.shape == self.container.view.shape else View.dense(self.shape)
        view = View(view.shape, view.strides if self.strides is None else self.strides, self.offset)
        if len(view.strides) != len(view.shape):
            raise GraphError(f"a memlet of the shape {view.shape} needs as many strides; got {view.strides}")
        return Memlet(self.container.name, self.container.dtype, view, self.index, self.combine)


class Connector(NamedTuple):
    node: Node
    name: str

    def __repr__(self) -> str:
        return f"the connector {self.name!r} of {self.node}"


class Node:
    """A tasklet or library node. `node["A"]` is one of its connectors."""

    inputs: Connectors
    outputs: Connectors

    def __init__(self, block: OpenBlock) -> None:
        self.block, self.source = block, user_source()
        self.connections: dict[str, Connection] = {}
        self.statements: Body = ()  # as last built
        block.nodes.append(self)

    def __getitem__(self, name: str) -> Connector:
        if not isinstance(name, str) or (name not in self.inputs and name not in self.outputs):
            raise self.error(f"unknown connector {name!r}; the inputs are {self.inputs} and the outputs {self.outputs}")
        return Connector(self, name)

    def error(self, fault: object, source: Source | None = None) -> GraphError:
        return GraphError(located(fault, repr(self), source or user_source()))

    def connect(self, name: str, connection: Connection) -> None:
        if name in self.connections:
            raise self.error(f"the connector {name!r} already has a memlet, and takes only one")
        self.connections[name] = connection

    def freeze(self) -> Body:
        try:
            self.statements = self._build(self._side(self.inputs), self._side(self.outputs))
        except GraphError as fault:
            raise self.error(fault, self.source) from fault.__cause__
        return self.statements

    def _side(self, side: Connectors) -> dict[str, Connection]:
        """In the order of the connectors, whatever that in which the memlets came."""
        connections = {name: each for name, each in self.connections.items() if name in side}
        side.by_position(connections)  # raises for one that is missing
        return {name: connections[name] for name in sorted(connections, key=side.position)}

    def _build(self, inputs: Mapping[str, Connection], outputs: Mapping[str, Connection]) -> Body:
        raise NotImplementedError


class OperatorNode(Node):
    def __init__(self, block: OpenBlock, operator: Operator) -> None:
        self.use(operator)
        super().__init__(block)

    def use(self, operator: Operator) -> None:
        if not isinstance(operator, Operator):
            raise user_error(f"expected an operator, such as library.Elementwise(...); got {operator!r}")
        self.operator, self.inputs, self.outputs = operator, operator.input_connectors, operator.output_connectors

    def __repr__(self) -> str:
        return format_operator(self.operator)

    def _build(self, inputs: Mapping[str, Connection], outputs: Mapping[str, Connection]) -> Body:
        memlets: dict[str, Memlet] = {}
        for name, connection in self.connections.items():
            if name not in inputs and name not in outputs:  # its operator was replaced
                raise GraphError(f"unknown connector {name!r}, with a memlet on {connection.container.name!r}")
        for name, connection in (*inputs.items(), *outputs.items()):
            memlets[name] = connection.memlet(functools.partial(self._default_view, name, connection, memlets))
        first, second = (tuple((name, memlets[name]) for name in side) for side in (inputs, outputs))
        return (LibraryNode(self.operator.resolved(memlets), first, second, source=self.source),)

    def _default_view(self, name: str, connection: Connection, memlets: Mapping[str, Memlet]) -> View:
        container = connection.container
        if isinstance(self.operator, Primitive) and (connection.strides is not None or connection.offset != 0):
            return View.dense(self.operator.shape_of(name))
        return self.operator.default_view(name, container, memlets)


class TaskletNode(Node):
    def __init__(self, block: OpenBlock, function: Callable[..., Any]) -> None:
        self.function, self.inputs, self.outputs = function, Connectors(parameters_of(function)), Connectors(("out",))
        super().__init__(block)

    def __repr__(self) -> str:
        return f"the tasklet {getattr(self.function, '__name__', 'function')}({', '.join(self.inputs.fixed)})"

    def connect(self, name: str, connection: Connection) -> None:
        super().connect(name, connection)
        if len(self.connections) > len(self.inputs.fixed):
            self.freeze()  # at once, before the variables that the function captured move on

    def _build(self, inputs: Mapping[str, Connection], outputs: Mapping[str, Connection]) -> Body:
        memlets = {name: _element(name, connection) for name, connection in inputs.items()}
        output = _element("out", outputs["out"])
        return self.statements or trace(self.function, memlets, output, self.block.facts, self.source)


def _element(connector: str, connection: Connection) -> Memlet:
    """A tasklet's memlet. One index for several axes is a linear index."""
    memlet = connection.memlet(lambda: connection.container.view)
    view, index = memlet.view, memlet.index
    if index is None and product(view.shape) == 1:
        return replace(memlet, index=(0,) * len(view.shape))
    if index is not None and len(index) == len(view.shape):
        return memlet
    if index is not None and len(index) == 1 and view.strides == row_major(view.shape):
        return replace(memlet, view=View((product(view.shape),), (1,), view.offset))
    raise GraphError(
        f"the connector {connector!r} takes one element of {memlet.container!r}, which is {connection.container.type}, "
        f"so its memlet needs index= with {len(view.shape)} indices; got {index}"
    )


@dataclass(eq=False, repr=False)
class OpenBlock:
    owner: object  # the builder
    facts: Facts
    source: Source | None
    accesses: list[AccessNode] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    def ends(self, source: object, target: object) -> tuple[AccessNode, Connector]:
        """The two ends of a new memlet, checked."""
        access, connector = (source, target) if isinstance(source, AccessNode) else (target, source)
        if not isinstance(access, AccessNode) or not isinstance(connector, Connector):
            raise user_error(
                f'a memlet joins an access node and a connector, such as node["A"]; got {source} and {target}. '
                'Between two nodes, put a transient; between two containers, an Elementwise("copy", shape)'
            )
        node, name = connector
        if access.block is not self or node.block is not self:
            raise node.error(f"the memlet on the connector {name!r} must join two nodes of the block that it is in")
        if (name in node.inputs) != (access is source):
            side = "input" if name in node.inputs else "output"
            raise node.error(f"the connector {name!r} is an {side}. Swap the memlet's ends")
        return access, connector

    def remove(self, node: Node) -> None:
        self.nodes = [other for other in self.nodes if other is not node]
        for access in self.accesses:
            access.writers = [other for other in access.writers if other is not node]
            access.readers = [other for other in access.readers if other is not node]

    def freeze(self) -> Body:
        return tuple(statement for node in self._in_order() for statement in node.freeze())

    def _in_order(self) -> list[Node]:
        """Memlets decide; then the order of access nodes on one container; then that of the nodes themselves."""
        flows = [(w, r) for access in self.accesses for w in access.writers for r in access.readers]
        if len(self.nodes) < 2 and not flows:
            return self.nodes
        import networkx

        order: networkx.DiGraph[Node] = networkx.DiGraph()
        order.add_edges_from((pair for pair in self._hazards() if pair[0] is not pair[1]), memlet=False)
        order.add_edges_from(flows, memlet=True)
        order.add_nodes_from(self.nodes)
        while not networkx.is_directed_acyclic_graph(order):
            cycle = networkx.find_cycle(order)
            hazards = [edge for edge in cycle if not order.edges[edge]["memlet"]]
            if not hazards:
                path = " -> ".join(repr(node) for node, _ in (*cycle, cycle[0]))
                advice = "Read and write a container through two access nodes"
                raise cycle[0][0].error(f"the memlets form a cycle: {path}. {advice}", cycle[0][0].source)
            order.remove_edge(*max(hazards, key=lambda edge: self.nodes.index(edge[0]) - self.nodes.index(edge[1])))
        positions = {node: position for position, node in enumerate(self.nodes)}
        return list(networkx.lexicographical_topological_sort(order, key=positions.__getitem__))

    def _hazards(self) -> Iterator[tuple[Node, Node]]:
        """Pairs of nodes that use one container, one of them writing, in the order of their access nodes."""
        writer: dict[str, list[Node]] = defaultdict(list)  # the last one
        readers: dict[str, list[Node]] = defaultdict(list)  # those since
        for access in self.accesses:
            name = access.container.name
            for node in access.writers:
                yield from itertools.product(writer[name] + readers[name], (node,))
                writer[name], readers[name] = [node], []
            yield from itertools.product(writer[name], access.readers)
            readers[name] += access.readers
