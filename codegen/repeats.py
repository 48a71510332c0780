"""Finds the kernels that do to other containers what an earlier one does, as the layers of a model do."""

from collections.abc import Hashable
from typing import NamedTuple

from sdfg.codegen.restructure import memlets
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Statement
from sdfg.passes.dead_code import may_raise
from sdfg.passes.redundancy import Rename


class Repeat(NamedTuple):
    original: int  # its position in the graph's body
    containers: dict[str, str]  # by those of the original


def find_repeats(graph: Graph) -> dict[int, Repeat]:
    """By position. A kernel that may raise is never one, since its messages name its own containers and lines."""
    alike: dict[Hashable, list[tuple[int, list[str]]]] = {}
    for position, statement in enumerate(graph.body):
        if statement.children and not may_raise(statement):
            names = list(dict.fromkeys(memlet.container for memlet in memlets((statement,))))
            containers = (graph.containers[name] for name in names)
            outline = (statement.indices, *((each.type, each.role == "constant") for each in containers))
            alike.setdefault(outline, []).append((position, names))

    repeats = {}
    for candidates in (group for group in alike.values() if len(group) > 1):
        originals: dict[Statement, tuple[int, list[str]]] = {}
        for position, names in candidates:
            anonymous = Rename({name: f"\0{number}" for number, name in enumerate(names)}).statement(
                graph.body[position]
            )
            original, theirs = originals.setdefault(anonymous, (position, names))
            if original != position:
                repeats[position] = Repeat(original, dict(zip(theirs, names, strict=True)))
    return repeats
