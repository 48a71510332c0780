"""Gives a loop whose indices come from data a second form, for the usual case that all of them are in range.

    for k in a:b:                                       if a >= 0 and b <= N:
        check -N <= k < N                     =>            for k in a:b: s += x[k]
        s += x[k + N if k < 0 else k]                   else: (the loop as it was)

No loop is doubled within another that is. `simplify` then finds that the first form needs neither checks nor wrapping.
"""

from collections.abc import Iterator
from functools import reduce
from operator import and_

from sdfg.ir.cost import trips
from sdfg.ir.expr import Apply, Expr, IndexValue, Memlet, Read, index_value
from sdfg.ir.facts import Facts, Range, margins
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, Poly, functions_in, symbol, symbols_of
from sdfg.ir.nodes import Body, Check, For, IfElse, Let, Statement, walk
from sdfg.ir.rewrite import Rewriter
from sdfg.ir.types import INT64
from sdfg.passes.inline import INDEX_ONLY
from sdfg.passes.overflow import fits
from sdfg.passes.scope import KnownScalars, LoopPass, local_values
from sdfg.passes.simplify import as_index_arithmetic

MODEST = 2**30  # integers from data up to this size are far from overflow in the conditions, even multiplied
FEW_STEPS = 4  # check their indices as quickly as the test before them would
MOST_STATEMENTS = 40  # of a loop that is doubled


def speculate(graph: Graph, facts: Facts) -> Graph:
    return _Speculator(graph).run(facts)


class _Speculator(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        count = trips(statement)
        is_short = isinstance(count, int) and count <= FEW_STEPS
        is_candidate = not is_short and (not statement.has_loops or self.offsets(statement, facts))
        doubled = self.doubled(statement, facts) if isinstance(statement, For) and is_candidate else None
        return (doubled or self.inside(statement, facts),)

    def doubled(self, loop: For, facts: Facts) -> Statement | None:
        integers = {name: value for name, value in local_values(loop, INDEX_ONLY).items() if value.dtype == INT64}
        spelt = KnownScalars(integers).statement(loop)
        names = {memlet: self.declarations.names.fresh("k") for memlet in self.offsets(spelt, facts)}
        from_data = [*names.values(), *(name for name in _from_data(facts) if name in loop.symbols)]
        if not from_data or sum(1 for _ in walk(loop.body)) > MOST_STATEMENTS:
            return None
        modest = facts.with_ranges({name: Range(-MODEST, MODEST) for name in from_data})
        usual = _AsIndices(names, modest.within(loop)).statement(spelt)
        ends = (modest.within(loop).lowest(margin, loop.bound) for margin in _wanted(usual))
        needed = [end for end in dict.fromkeys(ends) if isinstance(end, Poly) and fits(end, modest)]
        inner = {name for statement in walk((loop,)) for name in statement.bound}
        needed = [end for end in needed if end.symbols.isdisjoint(inner) and not end.symbols.isdisjoint(from_data)]
        if not needed:
            return None
        limits = [MODEST + sign * symbol(name) for name in from_data for sign in (1, -1)]
        condition = reduce(and_, (index_value(margin) >= 0 for margin in Facts((*limits, *needed)).known))
        copy = self.declarations.with_own_locals(usual)
        result: Statement = IfElse(condition, (copy,), (loop,), source=loop.source)
        for memlet, name in names.items():
            result = Let(name, Read(INT64, memlet), (result,), source=loop.source)
        return result

    def offsets(self, loop: Statement, facts: Facts) -> list[Memlet]:
        """The integers that stay the same throughout and can be read before it, in indices that are worth proving."""
        inner, is_innermost = list(walk((loop,))), not loop.has_loops
        indices = (
            at
            for statement in inner[1:]
            for memlet in statement.loads + statement.stores
            for at in memlet.indirections
            if not at.symbols.isdisjoint(loop.bound)
            or (is_innermost and (memlet.container in loop.writes or statement in loop.children))
        )
        bound = {name for statement in inner for name in statement.bound}
        return [
            memlet
            for memlet in dict.fromkeys(memlet for at in indices for memlet in at.memlets)
            if memlet.dtype == INT64
            and memlet.container not in loop.writes
            and memlet.symbols.isdisjoint(bound)
            and not memlet.indirections
            and memlet.view == self.declarations[memlet.container].view
            and all(map(facts.below, memlet.direct_index, memlet.view.shape))
        ]


def _from_data(facts: Facts) -> list[str]:
    """The symbols whose ranges are not known before the program runs."""
    names: list[str] = []
    for name, ends in facts.ranges.items():
        if any(end is None or not symbols_of(end).isdisjoint(names) for end in ends):
            names.append(name)
    return names


class _AsIndices(Rewriter):
    """Puts symbols for some reads, and makes indices of their sums."""

    def __init__(self, names: dict[Memlet, str], facts: Facts) -> None:
        self.names, self.facts = names, facts

    def node(self, node: Expr) -> Expr:
        match node:
            case Read(memlet=memlet) if memlet in self.names:
                return index_value(symbol(self.names[memlet]))
            case Apply() if (index := as_index_arithmetic(node, self.facts)) is not None:
                return index
        return node


def _wanted(loop: Statement) -> Iterator[Index]:
    """Margins that are not negative when its checks pass and no index counts from the end."""
    for statement in walk(loop.children):
        if isinstance(statement, Check):
            yield from margins(statement.condition, True)
        for memlet in statement.loads + statement.stores:
            for at, size in zip(memlet.index or (), memlet.view.shape, strict=False):  # a sort has no index
                match at:
                    case Apply(_, "select", (_, _, IndexValue(index=index))):
                        yield from (index, size - 1 - index)
                    case IndexValue(index=index):
                        yield from _wrapped(index)
            yield from _wrapped(memlet.view.offset)


def _wrapped(index: Index) -> Iterator[Index]:
    """Each `x` that stands in it as `max(0, -x)`."""
    return (-atom.operands[1] for atom in functions_in((index,)) if atom.function == "max" and atom.operands[0] == 0)
