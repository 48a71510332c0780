"""Puts a Sort back where its expansion stands, since the targets sort far faster than those loops do.

The operands are guessed from what a map touches. A guess holds only if expanding it gives the very same statements.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from sdfg.errors import GraphError
from sdfg.ir.expr import Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph
from sdfg.ir.nodes import Body, LibraryNode, Map, Statement, walk
from sdfg.ir.rewrite import Names, with_bodies, without_blocks
from sdfg.ir.threads import Grid
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.operator import check_node
from sdfg.library.sorting import Sort


def restore_sorts(graph: Graph) -> Graph:
    def restored(body: Body) -> Body:
        return tuple(each if isinstance(each, Grid) or not each.private else inside(each) for each in body)

    def has_two_sides(name: str) -> bool:
        """As the keys of a row have. Few other maps need be looked into."""
        return graph.containers[name].view.shape[:-1] == (2,)

    def inside(statement: Statement) -> Statement:
        if isinstance(statement, Map) and any(map(has_two_sides, statement.locals)):
            nest = replace(statement, body=without_blocks(statement.body))
            if node := next((node for node in _guesses(nest) if _expands_to(node, nest, graph)), None):
                return node
        return with_bodies(statement, restored)

    return replace(graph, body=restored(graph.body))


def _guesses(nest: Map) -> Iterator[LibraryNode]:
    statements = list(walk((nest,)))
    inputs = _operands(nest, [memlet for statement in statements for memlet in statement.loads])
    outputs = _operands(nest, [memlet for statement in statements for memlet in statement.stores])
    bound = {name for statement in statements for name in statement.bound}
    if len(inputs) not in (1, 2) or len(outputs) not in (1, 2) or not nest.reads & nest.writes <= nest.private:
        return
    if any(not bound.isdisjoint(memlet.view.symbols) for memlet in inputs + outputs):
        return
    shape, kept = inputs[0].view.shape, outputs[0].view.shape
    choices = (range(len(shape) * (len(kept) == len(shape))), (False, True), itertools.combinations("01", len(outputs)))
    for axis, descending, numbers in itertools.product(*choices):
        sort = Sort(shape, axis, descending, None if kept == shape else kept[axis])
        written = tuple((f"Y{number}", memlet) for number, memlet in zip(numbers, outputs, strict=True))
        yield LibraryNode(sort, tuple(zip("XK", inputs, strict=False)), written, source=nest.source)


def _operands(nest: Map, memlets: list[Memlet]) -> list[Memlet]:
    wholes = (Memlet(each.container, each.dtype, each.view, None) for each in memlets)
    return [memlet for memlet in dict.fromkeys(wholes) if memlet.container not in nest.private]


def _expands_to(node: LibraryNode, nest: Map, graph: Graph) -> bool:
    own = [container for container in graph.declarations if container.name in nest.private]
    emit = _Copyist(nest, own)
    try:
        check_node(node, Facts())
    except GraphError:
        return False
    assert isinstance(node.operator, Sort)
    buffers = {name: Buffer(emit, memlet) for name, memlet in node.memlets.items()}
    node.operator.expand(emit, buffers["X"], *map(buffers.get, ("K", "Y0", "Y1")))
    return emit.body == (nest,) and emit.containers == own


class _Copyist(Emitter):
    """Gives its loops and transients the names that those of a map have."""

    def __init__(self, nest: Map, containers: list[Container]) -> None:
        super().__init__(Names(), ())
        self._loops = (name for statement in walk((nest,)) for name in statement.bound)
        self._transients = (container.name for container in containers)

    def _loop_names(self, count: int) -> list[str]:
        return [next(self._loops, "i") for _ in range(count)]

    def _transient_name(self, stem: str) -> str:
        return next(self._transients, stem)
