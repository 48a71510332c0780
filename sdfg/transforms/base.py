"""What all transformations share: checking, applying and replaying."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from sdfg.errors import Error
from sdfg.ir.graph import Graph, demand_graph
from sdfg.ir.nodes import LibraryNode, walk
from sdfg.ir.threads import Grid
from sdfg.library.sorting import Sort
from sdfg.transforms.sites import Site, sites


class TransformError(Error):
    """A transformation does not apply to a graph."""


class Refusal(Exception):
    """Carries the reason from where it is found to `check` or `apply`."""


@dataclass(frozen=True)
class Transform(ABC):
    def check(self, graph: Graph) -> str | None:
        """Why it does not apply to the graph, or None if it does."""
        try:
            self._transformed(graph)
        except Refusal as refusal:
            return str(refusal)
        return None

    def apply(self, graph: Graph) -> Graph:
        """A new graph that computes the same. Raises TransformError with the reason that `check` gives."""
        return apply(graph, [self])

    @abstractmethod
    def _transformed(self, graph: Graph) -> Graph: ...


def apply(graph: Graph, steps: Iterable[Transform]) -> Graph:
    """The graph after each step in turn."""
    for number, step in enumerate(steps := list(steps), 1):
        if not isinstance(step, Transform):
            raise TypeError(f"expected a transformation, such as sdfg.transforms.Tile(0, 'i', 32); got {step!r}")
        try:
            graph = step._transformed(graph)
        except Refusal as refusal:
            place = f"step {number}, " if len(steps) > 1 else ""
            raise TransformError(f"{place}{step!r}: {refusal}") from None
    return graph


def refuse_for(reason: str | None) -> None:
    if reason is not None:
        raise Refusal(reason)


def site_of(graph: Graph, number: int) -> Site:
    demand_graph(graph)
    found = sites(graph)
    if not found:
        raise Refusal("the graph has no maps. sdfg.expand and sdfg.optimize make them of library nodes and loops")
    if type(number) is not int or not 0 <= number < len(found):
        raise Refusal(f"expected the number of a map, from 0 to {len(found) - 1}; got {number!r}")
    site = found[number]
    if any(isinstance(inner, LibraryNode) and not isinstance(inner.operator, Sort) for inner in walk((site.nest,))):
        raise Refusal(f"map {number} holds library nodes. Call sdfg.expand first")
    if site.nest.has_effects or any(isinstance(outer, Grid) for outer in site.around):
        raise Refusal(f"map {number} is part of a work-item kernel, or holds one")
    return site
