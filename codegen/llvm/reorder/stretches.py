"""Cuts a map where a choice between indices changes, so that the long stretches need no selects and no gathers.

map i in n: y[i] = x[(i + 1) % n] + x[max(i - 1, 0)]      =>      y[0] = x[1] + x[0]
                                                                  map i in n - 2: y[i + 1] = x[i + 2] + x[i]
                                                                  y[n - 1] = x[0] + x[n - 2]

That is done for the innermost axis with such choices. For the axes around it, a long stretch gets a second version.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import pairwise

from sdfg.codegen.guards import questions, versions
from sdfg.codegen.loops import scope
from sdfg.codegen.restructure import arrange, part, unroll
from sdfg.ir.contraction import contractions
from sdfg.ir.cost import likely
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, ceildiv, maximum, minimum, stride_of, substitute, symbols_of
from sdfg.ir.nodes import Axis, Block, Body, Map, Statement, walk
from sdfg.ir.types import Shape
from sdfg.passes.simplify import simplified

LONG = 8  # iterations of a stretch that gets its own code
MOST_CUTS = 16
LONG_STEP = 4  # of an index that is cut. A longer one counts chunks, whose last is not worth its own code


def cut_into_stretches(graph: Graph, facts: Facts) -> Graph:
    return graph.with_body(_visit(graph.body, facts))


def _visit(body: Body, facts: Facts) -> Body:
    return tuple(new for old in body for new in _statement(old, facts))


def _statement(statement: Statement, facts: Facts) -> Body:
    if statement.steered or statement.has_effects or not statement.children:
        return (statement,)
    asked = {question for inner in walk(statement.children) for question in questions(inner)}
    if not asked or (isinstance(statement, Map) and any(contractions(statement))):
        return (statement,)
    inside = facts.descend(statement, _visit)
    if inside is not statement or type(statement) is not Map:
        return (inside,)
    nest = arrange(statement, facts)
    for position in reversed(range(len(nest.axes))):
        outer, inner = nest.axes[:position], replace(nest, axes=nest.axes[position:])
        if stretches := _stretches(inner, facts.within(outer)):
            return (Map(outer, stretches, source=nest.source),) if outer else stretches
    return (statement,)


def _stretches(nest: Map, facts: Facts) -> Body | None:
    """The parts of a map along its first axis."""
    axis = nest.axes[0]
    cuts = _cuts(nest, axis, facts)
    if not cuts or len(cuts) > MOST_CUTS:
        return None
    if isinstance(axis.extent, int) and axis.extent <= LONG and len(nest.axes) == 1 and not nest.has_loops:
        return scope(_simplified(unroll(nest), facts), nest.locals)

    in_order = sorted(cuts, key=lambda cut: sum(likely(cut, other, facts) for other in cuts))
    ends: list[Index] = [0, *in_order, axis.extent]
    if not all(facts.nonnegative(stop - start) for start, stop in pairwise(ends)):
        return None
    is_long = [likely(stop - start, LONG, facts) for start, stop in pairwise(ends)]
    if not any(is_long):
        return None
    kept = [0, *(end for end, sides in zip(ends[1:], pairwise(is_long), strict=False) if any(sides)), axis.extent]
    result: Body = ()
    for start, stop in pairwise(kept):
        match stretch := _simplified((part(nest, axis, start, stop - start),), facts):
            case (Map() as long,) if likely(stop - start, LONG, facts):
                result += _simplified(versions(long, facts), facts)
            case _:
                result += stretch
    return result


def _simplified(body: Body, facts: Facts) -> Body:
    """Maps of one iteration go, however deep they lay, and their locals need a home."""
    simpler = simplified(body, facts)
    before, after = Block(body), Block(simpler)
    return scope(simpler, tuple(sorted((before.private - after.private) & after.touches)))


def _cuts(nest: Map, axis: Axis, facts: Facts) -> list[Index]:
    """The values of an index, inside its range, at which the answer to some question changes."""
    sizes, choices = nest.symbols - facts.ranges.keys(), []
    for question in dict.fromkeys(_asked(nest.body, facts.within(nest), facts.within(nest))):
        lines = [(stride_of(margin, axis.name), substitute(margin, {axis.name: 0})) for margin in question]
        steps = [(stride, start) for stride, start in lines if isinstance(stride, int) and 0 < abs(stride) <= LONG_STEP]
        if steps == lines and all(symbols_of(start, axis.extent) <= sizes for _, start in steps):
            choices.append([ceildiv(-start, step) if step > 0 else start // -step + 1 for step, start in steps])
    cuts: list[Index] = []
    for options in sorted(choices, key=len):  # a clamp is decided by a cut on either side of its tie
        if all(cut not in cuts and facts.below(cut - 1, axis.extent - 1) for cut in options):
            nearest_end = minimum if likely(axis.extent, 2 * options[0], facts) else maximum
            cuts.append(reduce(nearest_end, options))
    return cuts


def _asked(body: Body, facts: Facts, outside: Facts) -> Iterator[Shape]:
    """Its questions at their worst over the loops inside, as where a window hangs over the edge."""
    inner = facts.ranges.keys() - outside.ranges.keys()
    for statement in body:
        for question in questions(statement):
            if worst := tuple(end for margin in question if (end := facts.lowest(margin, inner)) is not None):
                yield worst
        for children, within in facts.scopes(statement):
            yield from _asked(children, within, outside)
