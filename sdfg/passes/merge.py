"""Merges maps that share outer loops, so that what one writes or reads is still in cache for the next.

map i: m[i] = max(x[i, :])                        map i:
map i, j: y[i, j] = x[i, j] - m[i]      =>            m[i] = max(x[i, :])
                                                      map j: y[i, j] = x[i, j] - m[i]
"""

from collections.abc import Mapping

from sdfg.ir.access import accesses
from sdfg.ir.contraction import as_contraction
from sdfg.ir.cost import SHORT, footprint, likely
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index, stride_of, symbols_of
from sdfg.ir.nodes import Body, Map, Statement
from sdfg.ir.rewrite import Names
from sdfg.passes.pairing import UNPAIRED, conflicts, links_of, make_way, merged, paired_axes

WINDOW = 24  # how many statements back a partner is sought, which keeps this pass linear
MAX_ARITHMETIC = 400  # of one merged map; LLVM needs more than linear time for longer loop bodies
MAX_LOOPS = 3  # times as much, where the two stay loops of their own
COLUMN = 1024  # elements
BESIDE_PRODUCT, BETWEEN_PRODUCTS = 2, 8  # how many times its other operands a product's link must be
SHARE = 4  # a map gives up axes only for a link that is at least this fraction of its largest operand

TOO_LONG = "one kernel would grow too long"


def merge_maps(graph: Graph, facts: Facts) -> Graph:
    return graph.with_body(Merger(graph).body(graph.body, facts, ()))


class Merger:
    def __init__(self, graph: Graph) -> None:
        self.containers: Mapping[str, Container] = graph.containers
        self.names = Names.of(graph)

    def body(self, body: Body, facts: Facts, outer: tuple[Map, ...]) -> Body:
        done: list[Statement] = []
        for statement in body:
            self.append(done, statement, facts, outer)

        def inside(statement: Statement) -> Statement:
            around = (*outer, statement) if isinstance(statement, Map) else ()
            return facts.descend(statement, lambda inner, within: self.body(inner, within, around))

        return tuple(map(inside, done))

    def append(self, done: list[Statement], statement: Statement, facts: Facts, outer: tuple[Map, ...]) -> None:
        """Put a statement after the others, or into the latest one that will have it."""
        for position in reversed(range(max(len(done) - WINDOW, 0), len(done))) if isinstance(statement, Map) else ():
            partner = done[position]
            if not isinstance(partner, Map) or partner.touches.isdisjoint(statement.touches):
                continue
            if (way := make_way(partner, done[position + 1 :], statement)) is None:
                continue
            before, after = way
            assert isinstance(statement, Map)
            both = self.merge(partner, statement, facts, outer)
            if isinstance(both, Map):
                done[position:] = before
                self.append(done, both, facts, outer)
                done += after
                return
        done.append(statement)

    def merge(self, first: Map, second: Map, facts: Facts, outer: tuple[Map, ...] = ()) -> Map | str:
        """The merged map, or the reason why there is none."""
        if first.steered or second.steered:
            return "one of them is steered by hand"
        if first.bulk + second.bulk > MAX_LOOPS * MAX_ARITHMETIC:
            return TOO_LONG
        ordering = conflicts(first, second)
        shared = first.touches & second.touches
        pairs = paired_axes(first, second, links_of(first, second, self.containers), facts, self.containers)
        if not pairs:
            return UNPAIRED
        stay_loops = all(len(nest.axes) > len(pairs) or _is_only_loops(nest) for nest in (first, second))
        if first.bulk + second.bulk > MAX_ARITHMETIC and not stay_loops:
            return TOO_LONG
        one, other = _walks(first, facts), _walks(second, facts)
        if one and other and one.keys().isdisjoint(other) and set(one.values()).isdisjoint(other.values()):
            return "one reduces along rows and the other down columns, which need different lanes"
        both = merged(first, second, pairs, self.names)
        for nest in (first, second):
            contraction = as_contraction(nest, outer)
            whole = len(pairs) == len(nest.axes)
            if contraction and (
                not ordering or not (as_contraction(both, outer) if whole else contraction.is_thin(facts))
            ):
                return "a matrix product is faster with its own tiles"
            if contraction and not whole and not _link_outweighs_operands(nest, first, second, outer, facts):
                return "a matrix product is faster with its own tiles"
            if not whole and not _link_is_large(nest, (first, second), facts):
                return "they share too little data to give up an order of loops for"
            paired = set(pairs.values() if nest is first else pairs)
            # A transient between the two may shrink, and then its layout says nothing.
            lasting = (
                nest.touches - nest.private - {name for name in ordering if self.containers[name].role == "transient"}
            )
            longest = COLUMN if whole or first.writes & second.reads else SHORT  # with nothing handed on, little is won
            columns = (_spans_columns(nest, containers, paired, longest, facts) for containers in (shared, lasting))
            if (ordering or not whole) and not contraction and all(columns):
                return "they could share only long columns, which do not stay in cache"
        return both


def _is_only_loops(nest: Map) -> bool:
    return all(isinstance(statement, Map) for statement in nest.body)


def _link_is_large(nest: Map, both: tuple[Map, Map], facts: Facts) -> bool:
    shared = both[0].touches & both[1].touches
    operands = _footprints(nest, nest.touches - nest.private, facts)
    return all(
        any(all(likely(link * SHARE, other, facts) for other in operands) for link in _footprints(side, shared, facts))
        for side in both
    )


def _link_outweighs_operands(product: Map, first: Map, second: Map, outer: tuple[Map, ...], facts: Facts) -> bool:
    """Fusing a product by rows makes it pack its operands more often, and turn them round."""
    shared = first.touches & second.touches
    factor = BETWEEN_PRODUCTS if as_contraction(first, outer) and as_contraction(second, outer) else BESIDE_PRODUCT
    passing = product.reads & product.writes  # on their way through its epilogue, and not yet shrunk
    operands = _footprints(product, product.touches - product.private - passing - shared, facts)
    if facts.sizes is None and symbols_of(*operands):
        factor = 1  # all symbols look alike; the schedule takes the map apart again if the sizes turn out wrong
    return any(
        all(likely(link, factor * other, facts) for other in operands) for link in _footprints(product, shared, facts)
    )


def _footprints(nest: Map, containers: frozenset[str], facts: Facts) -> list[Index]:
    return list(dict.fromkeys(footprint(use, facts) for use in accesses((nest,), facts, containers)))


def _walks(nest: Map, facts: Facts) -> dict[str, bool]:
    """The matrices that a map with one axis reads in long loops, and whether those go down their columns."""
    if not nest.has_loops or len(nest.axes) > 1:
        return {}
    uses = accesses((nest,), facts, nest.reads - nest.private)
    long = (use.memlet for use in uses if likely(footprint(use, facts.within(nest)), SHORT + 1, facts))
    strides = ((memlet.container, stride_of(memlet.linear, nest.axes[0].name)) for memlet in long)
    return {name: stride == 1 for name, stride in strides if stride != 0}


def _spans_columns(nest: Map, containers: frozenset[str], paired: set[str], longest: int, facts: Facts) -> bool:
    """Does a paired axis run along memory, with much else to do for each step of it?"""
    outside = facts.within(axis for axis in nest.axes if axis.name in paired)
    return any(
        any(stride_of(use.memlet.linear, name) == 1 for name in paired)
        and likely(footprint(use, outside), longest + 1, facts)
        for use in accesses((nest,), facts, containers)
    )
