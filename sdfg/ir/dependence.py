"""Whether the iterations of a loop may run in any order, and if not, which of them meet."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sdfg.ir.access import Access, Coordinates, accesses, frames, pinned, varying
from sdfg.ir.constraints import impossible
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, Poly, functions_in, product, stride_of, substitute, symbol, symbols_of, terms_of
from sdfg.ir.nodes import Break, For, IfElse, Let, Loop, Map, Tasklet, walk
from sdfg.ir.types import View, working_dtype

MOST_PAIRS = 256  # of accesses to one container, beyond which they are taken to meet


class Carried(NamedTuple):
    """The containers through which one iteration may affect another."""

    reduced: frozenset[str]  # all iterations combine into the same elements, and nothing else touches those
    ordered: frozenset[str]


class Placed(NamedTuple):
    """An access, with its coordinates in a frame."""

    use: Access
    at: Coordinates


def shared_accesses(loop: Loop, facts: Facts) -> dict[str, list[Access]]:
    """The distinct accesses to each container that a loop writes and does not own."""
    shared = loop.writes - loop.private
    found: dict[str, dict[tuple[object, ...], Access]] = {name: {} for name in sorted(shared)}
    for access in accesses(loop.children, facts.within(loop), shared):
        found[access.memlet.container][access.memlet, access.writes, access.facts] = access
    return {name: list(distinct.values()) for name, distinct in found.items() if distinct}


def placements(container: Container, uses: Sequence[Access], outside: Facts) -> Iterator[list[Placed]]:
    """The accesses in each frame that holds them all."""
    return (list(map(Placed, uses, coordinates)) for _, coordinates in frames(container, uses, outside))


def carried(loop: Loop, facts: Facts, containers: Mapping[str, Container]) -> dict[str, Carried]:
    """For each symbol of a loop, what is carried along it while the symbols before it stay the same."""
    found, result, outside = shared_accesses(loop, facts), {}, facts
    for name in loop.bound:
        reduced, ordered = set(), set()
        for container, uses in found.items():
            if _reduces(uses, name):
                reduced.add(container)
            elif all(crossing(placed, name, outside) for placed in placements(containers[container], uses, outside)):
                ordered.add(container)
        result[name] = Carried(frozenset(reduced), frozenset(ordered))
        outside = outside.with_ranges({name: facts.within(loop).ranges[name]})
    return result


def crossing(placed: Sequence[Placed], name: str, outside: Facts) -> tuple[Access, Access] | None:
    """A write and an access that may meet it from an iteration with another value of the symbol."""
    moving = frozenset().union(*(varying(use, outside) for use, _ in placed))

    def plainly_miss(write: Placed, other: Placed) -> bool:
        pairs = [(a, b) for a, b in zip(write.at, other.at, strict=True) if a is not None and b is not None]
        if any((form := pinned(a, name, moving)) and form == pinned(b, name, moving) for a, b in pairs):
            return True
        return never_meet(*write, *other, outside)

    writes = [each for each in placed if each.use.writes]
    doubts = ((write, other) for write in writes for other in placed if not plainly_miss(write, other))
    # Solving takes longer, and is no use where all iterations may write one element.
    if len(writes) * len(placed) <= MOST_PAIRS and all(name in write.use.memlet.symbols for write in writes):
        distance = primed(name) - symbol(name)
        doubts = (pair for pair in doubts if any(may_meet(*pair, outside, (way * distance - 1,)) for way in (1, -1)))
    return next(((write.use, other.use) for write, other in doubts), None)


def primed(name: str) -> Poly:
    """The symbol of a loop as the second of two accesses sees it. No user's name holds a NUL."""
    return symbol(f"{name}\0second")


def may_meet(first: Placed, second: Placed, outside: Facts, where: Iterable[Index]) -> bool:
    """May two accesses reach one element, in two iterations for which these margins are not negative?"""
    primes: dict[str, Index] = {name: primed(name) for name in varying(second.use, outside)}
    pairs = zip(first.at, second.at, strict=True)
    zeros = [a - substitute(b, primes) for a, b in pairs if a is not None and b is not None]
    own = (substitute(margin, primes) for margin in _margins(second.use.facts))
    margins = dict.fromkeys((*where, *_margins(first.use.facts), *own))
    sizes = symbols_of(*margins, *zeros).difference(first.use.facts.ranges, symbols_of(*primes.values()))
    return not impossible((*margins, *map(symbol, sorted(sizes))), zeros)


def ruled_out(where: Collection[Index], facts: Facts) -> bool:
    """Is one of these margins negative whenever this place is reached? That holds too if it never is."""
    if any(facts.nonnegative(-1 - margin) for margin in where):
        return True
    margins = (*where, *_margins(facts))
    operands = (operand for atom in functions_in(margins) for operand in atom.operands)
    products = sorted({factors for index in (*margins, *operands) for factors, _ in terms_of(index) if factors[1:]})
    # The solver takes a product for one unknown, so it must be told of those that have a factor of 0.
    zeros = (factors for factors in products if any(facts.equal(atom.poly, 0) for atom in factors))
    sizes = map(symbol, sorted(symbols_of(*margins).difference(facts.ranges)))
    return impossible((*margins, *sizes), (product(atom.poly for atom in factors) for factors in zeros))


def _margins(facts: Facts) -> Iterator[Index]:
    yield from facts.known
    for name, (low, high) in facts.ranges.items():
        yield from [] if low is None else [symbol(name) - low]
        yield from [] if high is None else [high - symbol(name)]


def never_meet(one: Access, here: Coordinates, other: Access, there: Coordinates, outside: Facts) -> bool:
    """Is there an axis on which all that one reaches lies before all that the other does?"""
    moving = frozenset((*varying(one, outside), *varying(other, outside)))

    def before(first: Access, at: Index, second: Access, later: Index) -> bool:
        end, start = first.facts.highest(at, moving), second.facts.lowest(later, moving)
        return end is not None and start is not None and first.facts.nonnegative(start - end - 1)

    pairs = [(a, b) for a, b in zip(here, there, strict=True) if a is not None and b is not None and a != b]
    return any(before(one, a, other, b) or before(other, b, one, a) for a, b in pairs)


def in_scalars(nest: For | Map, targets: Collection[str], containers: Mapping[str, Container]) -> bool:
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
    """Does it end in its one store, and read no element that it has written, so that lanes may load and then store?"""
    inner = list(walk(loop.body))
    if (loop.start, loop.step) != (0, 1) or not inner or not all(isinstance(each, Tasklet | IfElse) for each in inner):
        return False
    *earlier, last = inner
    if not isinstance(last, Tasklet) or any(m.container not in loop.locals for each in earlier for m in each.stores):
        return False
    output, within = last.output, facts.within(loop)
    step = None if output.indirections or output.container in loop.locals else stride_of(output.linear, loop.name)
    own = (memlet for each in inner for memlet in each.loads if memlet.container == output.container)
    gaps = (None if memlet.indirections else memlet.linear - output.linear for memlet in own)
    return step in (1, -1) and all(
        gap is not None and loop.name not in symbols_of(gap) and within.nonnegative(gap * (step or 0)) for gap in gaps
    )


def _reduces(uses: Sequence[Access], name: str) -> bool:
    combine = uses[0].memlet.combine
    return combine is not None and all(
        use.memlet.combine == combine and name not in use.memlet.symbols and not use.memlet.indirections for use in uses
    )
