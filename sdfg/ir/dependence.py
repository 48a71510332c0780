"""Whether the iterations of a loop may run in any order."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sdfg.ir.access import Access, Coordinates, accesses, frames, pinned, varying
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, symbols_of
from sdfg.ir.nodes import Break, Let, Loop, Map, walk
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


def _reduces(uses: Sequence[Access], name: str) -> bool:
    combine = uses[0].memlet.combine
    return combine is not None and all(
        use.memlet.combine == combine and name not in use.memlet.symbols and not use.memlet.indirections for use in uses
    )


def _apart(uses: Sequence[Access], coordinates: Sequence[Coordinates], name: str, outside: Facts) -> bool:
    """Does no write meet an access of another iteration?"""
    moving = frozenset().union(*(varying(use, outside) for use in uses))

    def before(first: Access, at: Index, second: Access, other: Index) -> bool:
        end, start = first.facts.highest(at, moving), second.facts.lowest(other, moving)
        return end is not None and start is not None and first.facts.nonnegative(start - end - 1)

    def miss(write: Access, here: Coordinates, use: Access, there: Coordinates) -> bool:
        pairs = [(a, b) for a, b in zip(here, there, strict=True) if a is not None and b is not None]
        if any((form := pinned(a, name, moving)) and form == pinned(b, name, moving) for a, b in pairs):
            return True
        return any(before(write, a, use, b) or before(use, b, write, a) for a, b in pairs if a != b)

    placed = list(zip(uses, coordinates, strict=True))
    return all(miss(write, here, use, there) for write, here in placed if write.writes for use, there in placed)
