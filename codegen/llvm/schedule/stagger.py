"""Finishes each row while it works on the next, so that stores and divisions overlap with the other arithmetic.

    map i: map j: t[j] = exp(x[i, j]); s += t[j]      =>      for i: map j: y[i - 1, j] = t[j] / before
           map j: y[i, j] = t[j] / s                                        t[j] = exp(x[i, j]); s += t[j]
                                                                     before = s
                                                              map j: y[last, j] = t[j] / before

The processor looks ahead by some hundred instructions, so it cannot do that for long rows by itself. The first row of
each block has none before it, and writes to its own place what the second then overwrites.
"""

from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.loops import ReadAhead
from sdfg.codegen.restructure import arrange, can_distribute, memlets, tiles
from sdfg.ir.collapse import at_position
from sdfg.ir.cost import SHORT, arithmetic_of, likely
from sdfg.ir.expr import Memlet, constant, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, maximum, minimum, product, stride_of, substitute, symbol, symbols_of
from sdfg.ir.nodes import Axis, For, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import Scalar
from sdfg.passes.dead_code import may_raise
from sdfg.passes.scope import Rename


def stagger(context: Context, nest: Map, facts: Facts) -> Map | None:
    """A map over blocks of rows, if the map has rows that are long and many enough."""
    *outer, rows = nest.axes
    declarations = context.declarations
    if not (passes := _passes(context, nest, facts)):
        return None
    *earlier, finish = passes
    if not isinstance(finish, Map) or not _is_worthwhile(nest, finish, facts):
        return None
    carried = [declarations[name] for name in nest.locals if name in finish.reads]
    kept = [container for container in carried if container.view.shape]
    if (host := _host(earlier, finish, nest, {container.name for container in kept})) is None:
        return None

    per_core = rows.extent * product(axis.extent for axis in outer) // (tuning.STAGGERED_BLOCKS * context.cpu.cores)
    size = maximum(minimum(per_core, tuning.STAGGERED_ROWS[1]), tuning.STAGGERED_ROWS[0])
    blocks, start, length = tiles(declarations.names.fresh("block"), rows.extent, size)
    before = {old.name: declarations.add("before", old.type) for old in carried if not old.view.shape}
    finish = Rename({name: new.name for name, new in before.items()}).statement(finish)

    def at_row(statement: Statement, row: Index) -> Statement:
        return Substitute({rows.name: start + row}).statement(statement)

    step = symbol(declarations.names.fresh("row"))
    body = [at_row(statement, step) for statement in earlier]
    hosting, late = body[host], at_row(finish, maximum(step - 1, 0))
    assert isinstance(hosting, Map) and isinstance(late, Map)
    ahead = _read_ahead(context, earlier, host, rows, facts)
    extra = tuple(at_row(hint, step) for hint in ahead)
    unused = tuple(hint.output.container for hint in ahead)
    body[host] = replace(hosting, body=late.body + extra + hosting.body, locals=late.locals + unused + hosting.locals)
    body += (Tasklet(new.at(), read(declarations[name].at())) for name, new in before.items())

    own = tuple(name for name in nest.locals if declarations[name] not in kept)
    loop = For(str(step), 0, length, 1, tuple(body), locals=own, source=nest.source)
    starts = [_ones(context, container.name) for container in (*kept, *before.values())]
    locals = tuple(container.name for container in (*kept, *before.values()))
    return Map((*outer, blocks), (*starts, loop, at_row(finish, length - 1)), locals=locals, source=nest.source)


def _passes(context: Context, nest: Map, facts: Facts) -> list[Statement] | None:
    """The statements of a row, if each is a tasklet or a plain loop of them, with one name for all their axes."""
    if may_raise(nest) or not can_distribute(nest, context.declarations):
        return None
    name = context.declarations.names.fresh("j")
    found: list[Statement] = []
    for statement in nest.body:
        if type(statement) is Map and all(isinstance(inner, Tasklet) for inner in statement.body):
            loop = arrange(statement, facts.within(nest))
            if len(loop.axes) != 1 or not symbols_of(*loop.indices).isdisjoint(nest.bound):
                return None
            body = Substitute({loop.axes[0].name: symbol(name)}).body(loop.body)
            statement = replace(loop, axes=(Axis(name, loop.axes[0].extent),), body=body)
        elif not isinstance(statement, Tasklet):
            return None
        found.append(statement)
    return found


def _host(earlier: list[Statement], finish: Map, nest: Map, arrays: set[str]) -> int | None:
    """The position of the busiest loop that can take the last one in: its arrays are not yet overwritten there."""
    outputs = finish.writes - finish.private
    if not outputs.isdisjoint(nest.private | nest.reads) or any(outputs & other.writes for other in earlier):
        return None
    if not (finish.reads & nest.writes) <= nest.private:
        return None
    candidates = []
    for position, statement in enumerate(earlier):
        if isinstance(statement, Map) and statement.axes == finish.axes and _in_step(statement, finish, arrays):
            candidates.append(position)
        if not arrays.isdisjoint(statement.writes):
            break
    return max(candidates, key=lambda position: arithmetic_of((earlier[position],)), default=None)


def _in_step(loop: Map, finish: Statement, arrays: set[str]) -> bool:
    """Does each iteration of the two touch the same element of those arrays that the loop writes?"""
    places = {(m.container, m.linear) for m in memlets((loop, finish)) if m.container in arrays & loop.writes}
    moving = all(stride_of(linear, loop.axes[0].name) == 1 for _, linear in places)
    return moving and len(places) == len(arrays & loop.writes)


def _is_worthwhile(nest: Map, finish: Map, facts: Facts) -> bool:
    ((name, length),) = finish.axes
    along = all(stride_of(memlet.linear, name) in (0, 1) for memlet in memlets((finish,)))
    rows = nest.axes[-1].extent
    return (
        along
        and likely(length, SHORT + 1, facts)
        and likely(rows, 2 * tuning.STAGGERED_ROWS[0], facts)
        and likely(product(nest.indices), tuning.STAGGERED_ROWS[0] * tuning.FEW_PIECES, facts)
    )


def _read_ahead(context: Context, earlier: list[Statement], host: int, rows: Axis, facts: Facts) -> list[ReadAhead]:
    """Hints for what the loops before the host will read of the next row."""
    hosting = earlier[host]
    assert isinstance(hosting, Map)
    wanted: dict[tuple[str, Index], Memlet] = {
        (memlet.container, memlet.linear): memlet
        for loop in earlier[:host]
        if isinstance(loop, Map) and loop.axes == hosting.axes
        for memlet in memlets((loop,))
        if memlet.container in context.in_memory
        and rows.name in symbols_of(memlet.linear)
        and stride_of(memlet.linear, hosting.axes[0].name) == 1
    }
    following = (at_position(m, substitute(m.linear, {rows.name: rows.at + 1})) for m in wanted.values())
    return [
        ReadAhead(context.declarations.add("unused", Scalar(m.dtype)).at(), read(replace(m, combine=None)))
        for m in following
    ]


def _ones(context: Context, name: str) -> Statement:
    container = context.declarations[name]
    axes = tuple(Axis(context.declarations.names.fresh("i"), size) for size in container.view.shape)
    fill = Tasklet(container.at(*(axis.at for axis in axes)), constant(1, container.dtype))
    return Map(axes, (fill,)) if axes else fill
