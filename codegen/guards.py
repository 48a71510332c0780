"""Frees a map over work-items of the guards and strides with which their author dealt the work out.

map l in 16: map k in ceil((20 - l) / 16): t[l + 16*k] = 0      =>      map l in 20: t[l] = 0           joined
map l in 256: if l < 64: A                                      =>      map l in 64: A                  tightened
map l in 16: if 16*g + l < N: A                                 =>      if 16*g + 15 < N: map l: A      interior
                                                                        else: as before
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain
from operator import and_

from sdfg.ir.cost import likely
from sdfg.ir.expr import Apply, Expr, IndexValue, index_value
from sdfg.ir.facts import Facts, margins
from sdfg.ir.index import Index, Poly, minimum, stride_of, substitute, symbols_of, undivided
from sdfg.ir.nodes import Axis, Body, IfElse, Map, Statement, walk
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import BOOL, Shape
from sdfg.passes.simplify import simplified

WRAPPED = 16  # a remainder by at least this much is likely to wrap round the ends of an array
NESTED_CLAMPS = 3  # as in min(max(i, 0), N - 1), each of which takes a round to resolve


def joined(nest: Map) -> Map:
    """With the axes of the only map inside it that step over its own."""
    if nest.locals or len(nest.body) != 1 or type(inner := nest.body[0]) is not Map:
        return nest
    if any(memlet.combine and memlet.container not in inner.private for s in walk((inner,)) for memlet in s.stores):
        return nest
    for own in nest.axes:
        for step in inner.axes:
            others = tuple(axis for axis in inner.axes if axis != step)
            rest = replace(inner, axes=others)
            length, first = _length(own, step), Substitute({step.name: 0}).statement(rest)
            if length is None or not symbols_of(length).isdisjoint(nest.bound) or step.name not in rest.symbols:
                continue
            if Substitute({own.name: own.at + own.extent * step.at}).statement(first) == rest:
                assert isinstance(first, Map)
                axes = tuple(Axis(own.name, length) if axis == own else axis for axis in nest.axes)
                return joined(replace(nest, axes=axes, body=(first,))) if others else replace(first, axes=axes)
    return nest


def _length(own: Axis, step: Axis) -> Index | None:
    """The n for which `own + own.extent * step` takes just the values below n."""
    if not isinstance(own.extent, int):
        return None
    if own.name not in symbols_of(step.extent):
        return own.extent * step.extent
    assert isinstance(step.extent, Poly)
    margin = undivided(step.extent - 1 - step.at, max(atom for atom in step.extent.atoms if own.name in atom.symbols))
    length = None if margin is None else margin + 1 + own.at + own.extent * step.at
    return None if length is None or {own.name, step.name} & symbols_of(length) else length


def tightened(nest: Map, facts: Facts) -> Map:
    match nest.body:
        case (IfElse(condition, _, ()),):
            extents = dict(nest.axes)
            for margin in margins(condition, True):
                names = symbols_of(margin).intersection(extents)
                if len(names) == 1 and stride_of(margin, name := min(names)) == -1:
                    extents[name] = facts.simplify(minimum(extents[name], substitute(margin, {name: 0}) + 1))
            if (axes := tuple(map(Axis, extents, extents.values()))) != nest.axes:
                return tightened(facts.descend(replace(nest, axes=axes), simplified), facts)
    return nest


def interior(nest: Map, facts: Facts) -> tuple[Expr, Map, Facts] | None:
    """A condition that most groups meet, the simpler map that they may run, and what they know."""
    assumed: dict[Index, None] = {}
    for _ in range(NESTED_CLAMPS):
        found = [margin for margin in _usual(nest.body, facts.within(nest), facts) if margin not in assumed]
        if not found:
            break
        assumed.update(dict.fromkeys(found))
        facts = facts.assuming(found)
        nest = facts.descend(nest, simplified)
    return (reduce(and_, (index_value(margin) >= 0 for margin in assumed)), nest, facts) if assumed else None


def _usual(body: Body, within: Facts, outside: Facts) -> Iterator[Index]:
    """Margins that would decide a question throughout the body, and that hold in the middle of the loops outside."""
    for statement in body:
        for question in dict.fromkeys(chain(*questions(statement, statement.indices))):
            worst = within.lowest(question, within.ranges.keys() - outside.ranges.keys())
            if not isinstance(worst, Poly) or any(atom.function in ("min", "max") for atom in worst.atoms):
                continue
            if not worst.symbols.isdisjoint(outside.ranges) and not outside.nonnegative(worst):
                yield from [worst] * _holds_midway(worst, outside)
        for inner, facts in within.scopes(statement):
            yield from _usual(inner, facts, outside)


def questions(statement: Statement, bounds: Shape = ()) -> Iterator[Shape]:
    """The margins whose sign would decide each comparison, clamp and remainder of a statement and of `bounds`."""
    nodes = [node for expression in statement.expressions for node in expression.nodes()]
    for node in nodes:
        if isinstance(node, Apply) and node.dtype == BOOL and node.operands[0].dtype != BOOL:
            yield from ((margin,) for holds in (True, False) for margin in margins(node, holds))
    indices = [*bounds, *(node.index for node in nodes if isinstance(node, IndexValue))]
    indices += (memlet.linear for memlet in statement.loads + statement.stores)
    while indices:
        index = indices.pop()
        for atom in sorted(atom for atom in index.atoms if atom.function) if isinstance(index, Poly) else ():
            left, right = atom.operands
            indices += (left, right)
            if atom.function in ("min", "max"):
                yield left - right, right - left
            elif atom.function == "mod" and not (isinstance(right, int) and right < WRAPPED):
                yield from ((left,), (left - right, right - 1 - left))


def _holds_midway(margin: Index, facts: Facts) -> bool:
    for name, (low, high) in reversed(facts.ranges.items()):
        if name in symbols_of(margin):
            if low is None or high is None:
                return False
            margin = substitute(margin, {name: (low + high) // 2})
    return likely(margin, 0, facts)


def versions(nest: Map, facts: Facts) -> Body:
    """The map in its simplest form for the interior, and as it is for the edges."""
    found = interior(nest, facts)
    if found is None:
        return (tightened(nest, facts),)
    condition, simpler, known = found
    return (IfElse(condition, (tightened(simpler, known),), (tightened(nest, facts),), source=nest.source),)
