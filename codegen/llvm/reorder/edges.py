"""Takes the ends off a row whose indices wrap, are clamped or are tested there, so that lanes load the rest whole.

map j in N: y[j] = x[(j + 1) % N]      =>      map j in N - 1: y[j] = x[j + 1]
                                               for j in the ends: y[j] = x[(j + 1) % N]
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from sdfg.codegen.restructure import arrange, part
from sdfg.ir import index as algebra
from sdfg.ir.contraction import contractions, volume
from sdfg.ir.cost import likely
from sdfg.ir.facts import Facts, margins
from sdfg.ir.graph import Graph
from sdfg.ir.index import Atom, Index, functions_in, maximum, minimum, stride_of, substitute, symbols_of
from sdfg.ir.nodes import Axis, Body, For, IfElse, Map, Statement, walk
from sdfg.ir.rewrite import MapIndices, Substitute
from sdfg.passes.scope import LoopPass
from sdfg.passes.simplify import simplified

END_SHARE = 8  # an end is at most one in this many elements of its row
LARGEST_WINDOW = 128  # iterations of a map inside, beyond which that one takes the lanes


def split_edges(graph: Graph, facts: Facts) -> Graph:
    return _Splitter(graph).run(facts)


class _Splitter(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        split = self.split(statement, facts) if isinstance(statement, Map) and statement.axes else None
        return (split or self.inside(statement, facts),)

    def split(self, nest: Map, facts: Facts) -> Statement | None:
        if not any(_questions(each) for each in walk(nest.body)) or any(contractions(nest)):
            return None
        nest = arrange(nest, facts)
        windows = (volume(each.axes) for each in walk(nest.body) if isinstance(each, Map))
        if not nest.axes or not all(likely(LARGEST_WINDOW, size, facts.within(nest)) for size in windows):
            return None
        *outer, axis = nest.axes
        around, row = facts.within(outer), replace(nest, axes=(axis,))
        usual = list(dict.fromkeys(_usual(row.body, axis, around, around.within(row))))
        if not usual:
            return None
        ends = [(stride_of(margin, axis.name), substitute(margin, {axis.name: 0})) for margin in usual]
        start = reduce(maximum, (-end for way, end in ends if way == 1), 0)
        stop = reduce(minimum, (end + 1 for way, end in ends if way == -1), axis.extent)
        start, stop = map(around.simplify, (start, stop))
        if not around.nonnegative(stop - start):
            return None
        within = around.within(row).assuming(usual)
        middle = replace(row, body=_unwrapped(row.body, within))
        body = (self.declarations.with_own_locals(part(middle, axis, start, stop - start)), _ends(row, start, stop))
        return Map(tuple(outer), body, source=nest.source) if outer else self.declarations.scope(body, (), nest.source)


def _ends(row: Map, start: Index, stop: Index) -> For:
    """One loop over both, which jumps the middle."""
    (axis,) = row.axes
    past = minimum(maximum(axis.at - start + 1, 0), 1)
    body = Substitute({axis.name: axis.at + past * (stop - start)}).body(row.body)
    return For(axis.name, 0, axis.extent - (stop - start), 1, body, locals=row.locals, source=row.source)


def _questions(statement: Statement) -> list[Index]:
    """Margins whose signs decide its branch, or the form of its indices."""
    found = []
    if isinstance(statement, IfElse):
        found += margins(statement.condition, True) + margins(statement.condition, False)
    for atom in functions_in(memlet.linear for memlet in statement.loads + statement.stores):
        left, right = atom.operands
        if atom.function == "mod":
            found += (left, right - 1 - left, left - right)
        elif atom.function in ("min", "max"):
            found += (left - right, right - left)
    return found


def _usual(body: Body, axis: Axis, around: Facts, within: Facts) -> Iterator[Index]:
    """Margins that settle a question, and that fail only at one end of the axis."""
    for statement in body:
        for question in _questions(statement):
            worst = within.lowest(question, within.ranges.keys() - around.ranges.keys() - {axis.name})
            way = None if worst is None else stride_of(worst, axis.name)
            if worst is not None and way in (1, -1):
                failing = -substitute(worst, {axis.name: 0 if way == 1 else axis.extent - 1})
                is_fixed = symbols_of(failing).isdisjoint(around.ranges)
                if is_fixed and likely(failing, 1, around) and likely(axis.extent, END_SHARE * failing, around):
                    yield worst
        for inner, facts in within.scopes(statement):
            yield from _usual(inner, axis, around, facts)


def _unwrapped(body: Body, facts: Facts) -> Body:
    """Simplified, also where a remainder is its dividend less one divisor: that is how `(j - 1) % 8` is written."""

    def resolve(atom: Atom) -> Index:
        if atom.function != "mod":
            return atom.poly
        left, right = atom.operands
        return left - right if symbols_of(left) <= known and facts.below(left - right, right) else atom.poly

    known = frozenset(facts.ranges).union(*(each.symbols for each in body))
    return simplified(MapIndices(lambda index: algebra.map_atoms(index, resolve)).body(body), facts)
