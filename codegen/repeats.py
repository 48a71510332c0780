"""Finds the kernels that do to other containers what an earlier one does, as the layers of a model do.

    map i: b[i] = a[i] + 0.5      =>      literal = 0.5; map i: b[i] = a[i] + literal
    map i: c[i] = b[i] + 0.7              literal1 = 0.7; the same kernel on b, c and literal1

A number in which such kernels differ becomes a container too.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from sdfg.codegen.restructure import memlets
from sdfg.ir.expr import Apply, Constant, Expr, Memlet, Read, read
from sdfg.ir.graph import Container, Graph
from sdfg.ir.nodes import Body, Statement, Tasklet
from sdfg.ir.rewrite import Rewriter
from sdfg.ir.types import FLOAT32, FLOAT64, Scalar
from sdfg.passes.dead_code import may_raise
from sdfg.passes.scope import Declarations, Rename

# On floats these gain nothing from knowing an operand.
_INDIFFERENT = frozenset(("add", "sub", "mul", "div", "lt", "le", "gt", "ge", "eq", "ne"))


class Repeat(NamedTuple):
    original: int  # its position in the graph's body
    containers: dict[str, str]  # by those of the original


class _Kernel(NamedTuple):
    position: int
    statement: Statement  # with a blank for each literal
    names: list[str]  # of its containers
    literals: dict[Expr, Expr]  # by their blanks


def find_repeats(graph: Graph, declarations: Declarations) -> tuple[Graph, dict[int, Repeat]]:
    """The graph with the new containers, and its repeats by position."""
    rewritten: dict[int, Body] = {}
    originals: dict[int, tuple[int, dict[str, str]]] = {}
    for group in _groups(graph):
        first = group[0]
        varying = [blank for blank in first.literals if len({kernel.literals[blank] for kernel in group}) > 1]
        for kernel in group:
            scalars = {blank: declarations.add("literal", Scalar(blank.dtype)).at() for blank in varying}
            if scalars:
                values = kernel.literals | {blank: read(scalar) for blank, scalar in scalars.items()}
                stores = (Tasklet(scalar, kernel.literals[blank]) for blank, scalar in scalars.items())
                rewritten[kernel.position] = (*stores, _Fill(values).statement(kernel.statement))
            kernel.names.extend(scalar.container for scalar in scalars.values())
            if kernel is not first:
                originals[kernel.position] = first.position, dict(zip(first.names, kernel.names, strict=True))

    body: list[Statement] = []
    places = []
    for position, statement in enumerate(graph.body):
        body += rewritten.get(position, (statement,))
        places.append(len(body) - 1)
    repeats = {places[position]: Repeat(places[first], names) for position, (first, names) in originals.items()}
    return declarations.finish(tuple(body)) if rewritten else graph, repeats


def _groups(graph: Graph) -> Iterable[list[_Kernel]]:
    """A kernel that may raise is in none, since its messages name its own containers and lines."""
    alike: dict[Hashable, list[tuple[int, list[str]]]] = {}
    for position, statement in enumerate(graph.body):
        if statement.children and not may_raise(statement):
            names = list(dict.fromkeys(memlet.container for memlet in memlets((statement,))))
            containers = (graph.containers[name] for name in names)
            outline = (statement.indices, *((each.type, _kind(each, statement)) for each in containers))
            alike.setdefault(outline, []).append((position, names))

    groups: dict[Hashable, list[_Kernel]] = {}
    for family, candidates in enumerate(alike.values()):
        for position, names in candidates if len(candidates) > 1 else ():
            blanks = _Blanks()
            statement = blanks.statement(graph.body[position])
            anonymous = Rename({name: f"\0{number}" for number, name in enumerate(names)}).statement(statement)
            groups.setdefault((family, anonymous), []).append(_Kernel(position, statement, names, blanks.literals))
    return groups.values()


def _kind(container: Container, statement: Statement) -> str:
    """What a schedule may rely on: a constant's values, and the alignment of an output that is not the caller's."""
    is_callers_output = container.role == "argument" and container.name in statement.writes
    return container.role if is_callers_output or container.role == "constant" else ""


class _Blanks(Rewriter):
    """Takes the literals out of a statement, each use by itself, since two may be equal by chance."""

    def __init__(self) -> None:
        self.literals: dict[Expr, Expr] = {}
        self._done: dict[Expr, Expr] = {}

    def node(self, node: Expr) -> Expr:
        if node not in self._done and isinstance(node, Apply) and node.function in _INDIFFERENT:
            self._done[node] = node.with_children(tuple(map(self._blank, node.operands)))
        return self._done.get(node, node)

    def _blank(self, operand: Expr) -> Expr:
        if not isinstance(operand, Constant) or operand.dtype not in (FLOAT32, FLOAT64):
            return operand
        blank = Read(operand.dtype, Memlet(f"\0literal{len(self.literals)}", operand.dtype))
        self.literals[blank] = operand
        return blank


class _Fill(Rewriter):
    def __init__(self, values: Mapping[Expr, Expr]) -> None:
        self.values = values

    def node(self, node: Expr) -> Expr:
        return self.values.get(node, node)
