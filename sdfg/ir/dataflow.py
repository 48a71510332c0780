"""A block as a directed acyclic graph of access nodes, tasklets and library nodes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import networkx

from sdfg.ir.expr import Memlet
from sdfg.ir.nodes import Block, LibraryNode, Statement


class Access(NamedTuple):
    """A container's contents after `version` writes in the block."""

    container: str
    version: int


class Node(NamedTuple):
    """A tasklet or library node, with its position in the block: two of them may be equal."""

    position: int
    statement: Statement


def dataflow(block: Block) -> "networkx.MultiDiGraph[Access | Node]":
    """Each edge has a `memlet`, and a `connector` that is None on a tasklet."""
    graph: networkx.MultiDiGraph[Access | Node] = networkx.MultiDiGraph()
    versions: dict[str, int] = {}
    for node in itertools.starmap(Node, enumerate(block.body)):
        inputs, outputs = _connections(node.statement)
        for connector, memlet in inputs:
            access = Access(memlet.container, versions.get(memlet.container, 0))
            graph.add_edge(access, node, memlet=memlet, connector=connector)
        for connector, memlet in outputs:
            versions[memlet.container] = versions.get(memlet.container, 0) + 1
            graph.add_edge(
                node, Access(memlet.container, versions[memlet.container]), memlet=memlet, connector=connector
            )
    networkx.freeze(graph)
    return graph


def _connections(statement: Statement) -> Iterator[Sequence[tuple[str | None, Memlet]]]:
    if isinstance(statement, LibraryNode):
        yield from (statement.inputs, statement.outputs)
    else:
        yield from ([(None, memlet) for memlet in side] for side in (statement.loads, statement.stores))
