"""Whether the iterations of a loop may run in any order."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sdfg.ir.access import Access, Coordinates, accesses, frames, pinned, varying
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, stride_of, symbols_of
from sdfg.ir.nodes import Break, For, Let, Loop, Map, Tasklet, walk
from sdfg.ir.types import View, working_dtype


class Carried(NamedTuple):
    """The containers through which one iteration may affect another."""

    reduced: frozenset[str]  # all iterations combine into the same elements, and nothing else touches those
    ordered: frozenset[str]


def carried(loop: Loop, facts: Facts, containers: Mapping[str, Container]) -> dict[str, Carried]:
    """For each symbol of a loop, what is carried along it while the symbols before it stay the same."""
    shared = loop.writes - loop.private
    found: dict[str, dict[tuple[object, ...], Access]] = {name: {} for name in shared}
    for access in accesses(loop.children, facts.within(loop), shared):
        found[access.memlet.container][access.memlet, access.writes, access.facts] = access

    result = {}
    outside = facts
    for name in loop.bound:
        reduced, ordered = set(), set()
        for container, distinct in found.items():
            uses = list(distinct.values())
            if _reduces(uses, name):
                reduced.add(container)
            elif not any(_apart(uses, at, name, outside) for _, at in frames(containers[container], uses, outside)):
                ordered.add(container)
        result[name] = Carried(frozenset(reduced), frozenset(ordered))
        outside = outside.with_ranges({name: facts.within(loop).ranges[name]})
    return result


def in_scalars(nest: Map, targets: Collection[str], containers: Mapping[str, Container]) -> bool:
    """Are these containers scalars in which a reduction may be carried out as it stands?"""
    stores = (memlet for inner in walk(nest.body) for memlet in inner.stores if memlet.container in targets)
    return all(
        memlet.view == containers[memlet.container].view == View() and memlet.dtype == working_dtype(memlet.dtype)
        for memlet in stores
    )


def runs_in_step(nest: Map, name: str, containers: Mapping[str, Container]) -> bool:
    """Do all iterations along an axis run the same loops, as vector lanes must?"""
    for statement in walk(nest.body):
        if isinstance(statement, Let | Break) or name in symbols_of(*statement.indices):
            return False
    return all(name not in symbols_of(*containers[local].view.shape) for local in nest.private)


def reads_ahead(loop: For, facts: Facts) -> bool:
    """Is it one assignment that reads no element which it has written, so that lanes may load and then store?"""
    match loop:
        case For(name, 0, _, 1, (Tasklet(output) as tasklet,), locals=()) if not output.indirections:
            step, within = stride_of(output.linear, name), facts.within(loop)
            own = (memlet for memlet in tasklet.loads if memlet.container == output.container)
            gaps = (None if memlet.indirections else memlet.linear - output.linear for memlet in own)
            return step in (1, -1) and all(
                gap is not None and name not in symbols_of(gap) and within.nonnegative(gap * (step or 0))
                for gap in gaps
            )
    return False


def _reduces(uses: Sequence[Access], name: str) -> bool:
    combine = uses[0].memlet.combine
    return combine is not None and all(
        use.memlet.combine == combine and name not in use.memlet.symbols and not use.memlet.indirections for use in uses
    )


def never_meet(one: Access, here: Coordinates, other: Access, there: Coordinates, outside: Facts) -> bool:
    """Is there an axis on which all that one reaches lies before all that the other does?"""
    moving = frozenset((*varying(one, outside), *varying(other, outside)))

    def before(first: Access, at: Index, second: Access, later: Index) -> bool:
        end, start = first.facts.highest(at, moving), second.facts.lowest(later, moving)
        return end is not None and start is not None and first.facts.nonnegative(start - end - 1)

    pairs = [(a, b) for a, b in zip(here, there, strict=True) if a is not None and b is not None and a != b]
    return any(before(one, a, other, b) or before(other, b, one, a) for a, b in pairs)


def _apart(uses: Sequence[Access], coordinates: Sequence[Coordinates], name: str, outside: Facts) -> bool:
    """Does no write meet an access of another iteration?"""
    moving = frozenset().union(*(varying(use, outside) for use in uses))

    def miss(write: Access, here: Coordinates, use: Access, there: Coordinates) -> bool:
        pairs = [(a, b) for a, b in zip(here, there, strict=True) if a is not None and b is not None]
        if any((form := pinned(a, name, moving)) and form == pinned(b, name, moving) for a, b in pairs):
            return True
        return never_meet(write, here, use, there, outside)

    placed = list(zip(uses, coordinates, strict=True))
    return all(miss(write, here, use, there) for write, here in placed if write.writes for use, there in placed)
