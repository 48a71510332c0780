"""Checks everything that the passes rely on, in one walk over a graph. Bounds are left to the passes."""

from sdfg.ir.graph import Graph
from sdfg.validation.declarations import check_declarations
from sdfg.validation.statements import check_statements


def validate(graph: Graph) -> None:
    """Raise GraphError for the first fault, naming the node, its connector and the user's line."""
    check_declarations(graph)
    check_statements(graph)
