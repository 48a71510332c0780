"""Fixes those sizes of a large job on which its best loops depend: sizes of 1, and short rows."""

from sdfg.ir.cost import SHORT, likely, work
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, name_of, symbol
from sdfg.ir.nodes import Map, walk
from sdfg.ir.rewrite import Substitute

LARGE = 1 << 18  # operations; below this, another variant would cost more than it ever saves


def specialize(graph: Graph, facts: Facts) -> Graph:
    sizes = facts.sizes
    if sizes is None or not graph.symbol_names or not likely(work(graph.body, facts), LARGE, facts):
        return graph
    statements = list(walk(graph.body))
    memlets = (m for statement in statements for m in statement.loads + statement.stores)
    arguments = [memlet for memlet in memlets if graph.containers[memlet.container].role == "argument"]
    rows = {
        name_of(size)
        for m in arguments
        for size, stride in zip(m.view.shape, m.view.strides, strict=True)
        if stride == 1
    }
    extents = {name_of(axis.extent) for nest in statements if isinstance(nest, Map) for axis in nest.axes}
    values: dict[str, Index] = {
        name: sizes.pin(symbol(name))
        for name in graph.symbol_names
        if name in extents and sizes.at_least(SHORT if name in rows else 1, symbol(name))
    }
    return Substitute(values).graph(graph)
