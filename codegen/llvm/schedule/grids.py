"""Work-item kernels on the CPU. A group runs on one thread, as a map over its work-items for each of its phases."""

from collections.abc import Callable
from dataclasses import replace

from sdfg.codegen.guards import joined, versions
from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.tallies import PIECES, Tally, tallies
from sdfg.codegen.llvm.schedule.threads import share
from sdfg.codegen.local_memory import check_limits, count, shared_arrays, to_clear
from sdfg.codegen.loops import scope
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.phases import Phases
from sdfg.codegen.restructure import part, tiles
from sdfg.ir.contraction import volume
from sdfg.ir.cost import likely, work
from sdfg.ir.expr import Memlet, apply, constant, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import ceildiv, maximum
from sdfg.ir.nodes import Axis, Body, For, IfElse, Map, Statement, Tasklet
from sdfg.ir.rewrite import splice
from sdfg.ir.threads import Atomic, Barrier, Grid
from sdfg.ir.types import Scalar, View
from sdfg.passes.parallelize import in_order
from sdfg.passes.scope import Declarations, Rename

MOST_THREADS, MOST_LOCAL_BYTES = 4096, 4 << 20  # for a group; no GPU offers more
EVEN_TURNS = 4  # the fewest that all work-items must take of an uneven loop, for those to be split off

Finish = Callable[[Body, Facts], Body]


def schedule_grid(grid: Grid, declarations: Declarations, facts: Facts, threads: bool, finish: Finish) -> Body:
    """`finish` schedules what one group does."""
    threads = threads and likely(work((grid,), facts), 2 * tuning.GRAIN, facts)
    is_long = threads and any(likely(axis.extent, tuning.FEW_PIECES, facts) for axis in grid.axes[:1])
    if is_long and (found := tallies(grid, declarations, facts)):
        return _with_tallies(grid, found, declarations, facts, finish)
    shared = 0
    while threads and shared < len(grid.axes) and not likely(volume(grid.axes[:shared]), tuning.ENOUGH_PIECES, facts):
        shared += 1
    nesting = Nesting(facts, declarations.names)
    if shared:
        piece = replace(grid, axes=grid.axes[shared:])
        share(nesting, grid.axes[:shared], work((piece,), Facts(sizes=facts.sizes).within(grid.axes[:shared])))
    nesting.loop(*grid.axes[shared:])
    own = grid.private if shared else grid.writes
    return nesting.close(finish(_group(grid, declarations, facts, own), nesting.facts))


def _with_tallies(grid: Grid, found: list[Tally], declarations: Declarations, facts: Facts, finish: Finish) -> Body:
    copies = {tally.container: tally.copy.name for tally in found}
    grid, (first, *others) = replace(grid, body=Rename(copies).body(grid.body)), grid.axes
    size = maximum(ceildiv(first.extent, PIECES), 1)
    piece, start, length = tiles(declarations.names.fresh("piece"), first.extent, size)
    nesting = Nesting(facts, declarations.names)
    share(nesting, (piece,), tuning.GRAIN)
    nesting.enter(Map((), (), locals=tuple(copies.values())))
    nesting.add(finish(tuple(tally.start for tally in found), nesting.facts), tuple(tally.merge for tally in found))
    stretch = For(first.name, start, start + length, 1, ())
    nesting.open(lambda body: (replace(stretch, body=body),), nesting.facts.within((first,)))
    nesting.loop(*others)
    return nesting.close(finish(_group(grid, declarations, facts, grid.private.union(copies.values())), nesting.facts))


def plain_grids(body: Body, declarations: Declarations, facts: Facts) -> Body:
    """With each grid as plain loops."""

    def plain(statement: Statement) -> Body:
        if isinstance(statement, Grid):
            return schedule_grid(statement, declarations, facts, False, lambda group, _: group)
        return (facts.descend(statement, lambda inner, within: plain_grids(inner, declarations, within)),)

    return tuple(new for old in body for new in (plain(old) if old.has_effects else (old,)))


def _group(grid: Grid, declarations: Declarations, facts: Facts, own: frozenset[str]) -> Body:
    """No other group touches the `own` containers meanwhile."""
    check_limits(grid, declarations, "the CPU", MOST_THREADS, MOST_LOCAL_BYTES)
    private = grid.private.difference(grid.shared)

    def steps_over_threads(statement: Statement) -> bool:
        phase = Map(grid.threads, (statement,))
        return private.isdisjoint(statement.touches - statement.private) and joined(phase) is not phase

    def uncontended(statement: Statement) -> Body:
        if isinstance(statement, Atomic) and statement.target.container in own:
            return _in_steps(statement, declarations)
        return (statement,)

    def phases(body: Body, facts: Facts) -> Body:
        result: Body = ()
        for statement in body:
            if isinstance(statement, Map) and id(statement) in marked:
                result += splice(versions(_evened(joined(statement), facts), facts), ordered)
            elif not isinstance(statement, Barrier):
                result += (facts.descend(statement, phases),)
        return result

    def ordered(statement: Statement) -> Body:
        """Lanes cannot take turns, as work-items with atomics must."""
        if not isinstance(statement, Map) or not statement.has_effects:
            return (statement,)
        return in_order(statement) if statement.axes else (statement,)

    marked: dict[int, Map] = {}
    split = Phases(grid, grid.threads, declarations, steps_over_threads)
    body = phases(split.body(lambda phase: (marked.setdefault(id(phase), phase),)), facts.within(grid.axes))
    clear = (IfElse(when, (_zeros(array, declarations),)) for array, when in to_clear(grid, declarations, facts))
    return scope((*clear, *splice(body, uncontended)), tuple(array.name for array in shared_arrays(grid, declarations)))


def _evened(phase: Map, facts: Facts) -> Map:
    """A loop that some work-items take further than others, as the turns that all take, unmasked, and the rest."""
    within = facts.within(phase)

    def split(loop: Statement) -> Body:
        if type(loop) is not Map or len(loop.axes) != 1 or loop.has_loops or loop.has_effects:
            return (loop,)
        (axis,) = loop.axes
        least = within.lowest(axis.extent, phase.bound)
        if least is None or least == axis.extent or not facts.nonnegative(least - EVEN_TURNS):
            return (loop,)
        return part(loop, axis, 0, least), part(loop, axis, least, axis.extent - least)

    return replace(phase, body=tuple(new for old in phase.body for new in split(old)))


def _zeros(array: Container, declarations: Declarations) -> Map:
    axis = Axis(declarations.names.fresh("i"), count(array.view.shape))
    flat = Memlet(array.name, array.dtype, View.dense((axis.extent,)), (axis.at,))
    return Map((axis,), (Tasklet(flat, constant(0, array.dtype)),))


def _in_steps(atomic: Atomic, declarations: Declarations) -> Body:
    """An atomic that nothing can interrupt, as a read and a write."""
    target, function = replace(atomic.target, combine=None), atomic.target.combine or ""
    before = declarations.add("old", Scalar(target.dtype)).at()
    old, new = read(before), atomic.operands[-1]
    if function == "compare_exchange":
        new = select(old.eq(atomic.operands[0]), new, old)
    elif function != "exchange":
        new = apply(function, old, new)
    steps = ((before, read(target)), (target, new), (atomic.old, old))
    return scope(tuple(Tasklet(*step, source=atomic.source) for step in steps), (before.container,))
