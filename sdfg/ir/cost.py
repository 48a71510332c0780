"""Rough sizes and costs. They decide what is worth doing, and never what is correct."""

from collections.abc import Iterable

from sdfg.ir.access import Access, varying
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv, product, substitute, symbols_of, total
from sdfg.ir.nodes import For, LibraryNode, Map, Statement, While, walk
from sdfg.ir.threads import Grid

TYPICAL_SIZE = 256  # stands in for a size that is not known
SHORT = 16  # loops up to this long behave differently from all longer ones
SORT_COST = 48  # for each element of a sort, the one library node that stays whole


def arithmetic_of(body: Iterable[Statement]) -> int:
    """Of all expressions at any depth, each counted once."""
    return sum(value.cycles for statement in walk(body) for value in statement.expressions)


def iterations(loop: For) -> Index:
    """How often it runs if nothing breaks out of it. For an empty range this may be negative."""
    distance = loop.stop - loop.start
    return ceildiv(distance, loop.step) if loop.step > 0 else ceildiv(-distance, -loop.step)


def trips(statement: Statement) -> Index:
    """How often its body runs."""
    match statement:
        case Map() | Grid():
            return product(statement.indices)
        case For():
            return iterations(statement)
        case While():
            return TYPICAL_SIZE
    return 1


def in_sizes(amount: Index, facts: Facts) -> Index:
    """An amount that may vary from one iteration to the next, at about its largest."""
    if (bound := facts.highest(amount)) is not None:
        return bound
    bound = facts.highest(amount, (name for name, ends in facts.ranges.items() if None not in ends))
    typical = substitute(amount if bound is None else bound, dict.fromkeys(facts.ranges, TYPICAL_SIZE))
    # Two ends that come from data cancel out, as those of a sparse matrix's row do. Such loops are short, not empty.
    return max(typical, SHORT // 2) if isinstance(typical, int) else typical


def footprint(access: Access, outside: Facts) -> Index:
    """How many elements an access reaches as the loops between some place and it run."""
    moving = access.memlet.symbols if access.memlet.indirections else symbols_of(access.memlet.linear)
    ranges = (access.facts.ranges[name] for name in varying(access, outside) if name in moving)
    return in_sizes(
        product(high - low + 1 for low, high in ranges if low is not None and high is not None), access.facts
    )


def work(body: Iterable[Statement], facts: Facts) -> Index:
    """Scalar operations and accesses, in terms of sizes alone."""
    amounts: list[Index] = []
    for statement in body:
        memory = sum(bool(memlet.view.shape or memlet.view.offset) for memlet in statement.loads + statement.stores)
        amounts.append(max(memory + sum(value.cycles for value in statement.expressions), len(statement.stores)))
        inner = total(work(children, within) for children, within in facts.scopes(statement))
        if isinstance(statement, LibraryNode):
            amounts.append(SORT_COST * in_sizes(product(statement.loads[0].view.shape), facts))
        amounts.append(inner * in_sizes(trips(statement), facts))
    return total(amounts)


def likely(amount: Index, bound: Index, facts: Facts) -> bool:
    """Is the amount at least the bound: in the call at hand if there is one, or else at typical sizes?"""
    margin = in_sizes(amount, facts) - in_sizes(bound, facts)
    if facts.sizes is not None and facts.sizes.knows(margin):
        return facts.sizes.at_least(margin, 0)
    typical = substitute(margin, dict.fromkeys(symbols_of(margin), TYPICAL_SIZE))
    return isinstance(typical, int) and typical >= 0


def estimate(extent: Index, facts: Facts) -> int:
    """A number for a loop's length. Symbolic lengths fall into two classes, so that they cause few variants."""
    extent = in_sizes(extent, facts)
    if isinstance(extent, int):
        return max(extent, 1)
    return TYPICAL_SIZE if likely(extent, SHORT + 1, facts) else SHORT // 2
