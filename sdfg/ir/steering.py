"""Whether a map may run as a schedule asks. Each check gives its reason for refusing, or None.

`sdfg.transforms` asks before it steers a map, and the scheduler asks again before it obeys: a file may have been
edited, and the arguments of a call may overlap.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sdfg.ir.dependence import carried, in_scalars, runs_in_step
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import format_name
from sdfg.ir.nodes import Body, LibraryNode, Map, Schedule, Statement, memlets_in, walk
from sdfg.ir.rewrite import splice

Containers = Mapping[str, Container]


def why_not_reordered(nest: Map, facts: Facts, containers: Containers) -> str | None:
    """Why its iterations may not run one after another in any order."""
    ordered = {name for found in carried(nest, facts, containers).values() for name in found.ordered}
    if names := [name for name in ordered if not _only_combines(nest, name)]:
        return f"its iterations may depend on one another through {_listed(names)}"
    return None


def why_not_threads(nest: Map, name: str, facts: Facts, containers: Containers) -> str | None:
    """Why iterations that differ on one axis may not run at the same time, whatever their other indices are."""
    outermost = replace(nest, axes=tuple(sorted(nest.axes, key=lambda axis: axis.name != name)))
    reduced, ordered = carried(outermost, facts, containers)[name]
    along = f"the iterations along {format_name(name)}"
    if shared := [each for each in ordered if not _only_combines(nest, each)]:
        return f"{along} may depend on one another through {_listed(shared)}"
    if shared := [*ordered, *(each for each in reduced if not in_scalars(nest, {each}, containers))]:
        return f"{along} may combine into the same element of {_listed(shared)}"
    return None


def why_not_lanes(nest: Map, name: str, facts: Facts, containers: Containers) -> str | None:
    if any(inner.steered for inner in nest.body):
        return "a map inside it is steered too"
    if any(isinstance(inner, LibraryNode) for inner in walk(nest.body)):  # all others have been expanded
        return "it holds a sort, which has lanes of its own"
    if not runs_in_step(nest, name, containers):
        return f"the iterations along {format_name(name)} may not all run the same loops"
    return why_not_threads(nest, name, facts, containers)


def proved(nest: Map, facts: Facts, containers: Containers) -> tuple[Schedule, list[str]]:
    """As much of a map's schedule as is provably safe, and a note on each part that is not."""
    schedule, notes = nest.schedule or Schedule(), []
    if schedule.tiles and (reason := why_not_reordered(nest, facts, containers)):
        schedule = replace(schedule, tiles=())
        notes.append(f"not tiled as asked: {reason}")
    if schedule.lanes is not None and (reason := why_not_lanes(nest, schedule.lanes, facts, containers)):
        schedule = replace(schedule, lanes=None)
        notes.append(f"not vectorised as asked: {reason}")
    if schedule.threads is not None and (reason := why_not_threads(nest, schedule.threads, facts, containers)):
        schedule = replace(schedule, threads=None)
        notes.append(f"not parallelised as asked: {reason}")
    return schedule, notes


def unsteered(graph: Graph) -> Graph:
    """The graph with every choice left to the compiler again."""

    def release(statement: Statement) -> Body:
        return (replace(statement, schedule=None) if isinstance(statement, Map) else statement,)

    return graph.with_body(splice(graph.body, release)) if any(each.steered for each in graph.body) else graph


def _only_combines(nest: Map, container: str) -> bool:
    """Is the container only ever combined into, and by one function?"""
    combines = {memlet.combine for memlet in memlets_in(nest.body) if memlet.container == container}
    return len(combines) == 1 and None not in combines


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, sorted(names)))
