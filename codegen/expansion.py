"""How a target expands library nodes: all but the sorts, which it schedules whole."""

from dataclasses import replace

from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import LibraryNode, Map
from sdfg.passes.pipeline import SAFETY, Pass, expand_all, expand_around_sorts


def expansion(target: str, optimize: bool) -> Pass:
    def expand_nodes(graph: Graph, facts: Facts) -> Graph:
        return (expand_around_sorts if optimize else expand_all)(graph, facts, target)

    return expand_nodes


def plain_passes(target: str, optimize: bool) -> tuple[Pass, ...]:
    return (expansion(target, optimize), *SAFETY)


def nodes_as_kernels(graph: Graph, facts: Facts) -> Graph:
    """A kernel is a statement with a body, so each node that is left at the top gets one."""
    body = (Map((), (each,), source=each.source) if isinstance(each, LibraryNode) else each for each in graph.body)
    return replace(graph, body=tuple(body))
