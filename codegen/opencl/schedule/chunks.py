"""Cuts the inner loops of a map into stages, where they are too long for one team of threads."""

from dataclasses import replace

from sdfg.codegen.opencl.schedule.choice import chunk_size
from sdfg.codegen.opencl.schedule.context import Context
from sdfg.codegen.opencl.schedule.one_pass import Chunks, fewer_passes
from sdfg.codegen.opencl.schedule.teams import Shared, as_shared
from sdfg.codegen.reductions import in_chunks
from sdfg.codegen.restructure import part, reduced_scalars
from sdfg.codegen.scans import Scan, scan_in_chunks
from sdfg.ir.contraction import volume
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, maximum, symbols_of
from sdfg.ir.nodes import Body, For, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute, splice
from sdfg.ir.types import View
from sdfg.passes.simplify import simplified


def in_stages(context: Context, nest: Map, facts: Facts, way: str | None) -> tuple[Map, list[Statement]] | None:
    """The map with its long loops in stages, and those stages that are plain maps. None if no loop is long."""
    within = facts.within(nest)
    loops = (as_shared(context, statement, within) for statement in nest.body)
    fixed = (loop for loop in loops if loop and symbols_of(*loop.nest.indices).isdisjoint(nest.bound))
    chunks: Chunks = {id(each.statement): n for each in fixed if (n := chunk_size(context, nest, each, facts, way))}
    if not chunks:
        return None
    nest, chunks = fewer_passes(context, nest, chunks)
    body: Body = ()
    wide: list[Statement] = []
    locals = nest.locals
    for statement in nest.body:
        loop = as_shared(context, statement, within) if id(statement) in chunks else None
        stages, arrays = _stages(context, loop, chunks[id(statement)]) if loop else ((statement,), ())
        body, locals = body + stages, locals + arrays
        wide += (s for s in stages if loop and isinstance(s, Map) and not reduced_scalars(s, context.declarations))
    return replace(nest, body=_started_late(body), locals=locals), wide


def _stages(context: Context, loop: Shared, size: Index) -> tuple[Body, tuple[str, ...]]:
    nest, declarations = loop.nest, context.declarations
    if isinstance(loop.statement, For):
        stages, arrays = scan_in_chunks(nest, size, declarations, loop.facts)
        return splice(stages, lambda s: (_as_scan(s) if type(s) is For and s.name in nest.bound else s,)), arrays
    if not reduced_scalars(nest, declarations):
        return (nest,), ()
    rows = maximum(size // maximum(volume(nest.axes[1:]), 1), 1)
    first, second, parts = in_chunks(nest, nest.axes[0], loop.facts.simplify(rows), declarations)
    return (first, second), parts


def _as_scan(loop: For) -> Scan:
    """A chunk of a scan is one too, though that may not be plain to see."""
    return Scan(loop.name, 0, loop.stop, 1, loop.body, locals=loop.locals, source=loop.source)


def _started_late(body: Body) -> Body:
    """Each constant is stored just before its first use, so that it needs no kernel of its own."""
    result: list[Statement] = []
    waiting: list[Statement] = []
    for statement in body:
        result += (start for start in waiting if start.writes & statement.touches)
        waiting = [start for start in waiting if not start.writes & statement.touches]
        is_start = type(statement) is Tasklet and not statement.reads and statement.output.view == View()
        (waiting if is_start else result).append(statement)
    return (*result, *waiting)


def last_apart(nest: Map, loops: list[Shared], facts: Facts) -> tuple[Map, Map] | None:
    """A map over chunks of a scan, as one over the full chunks and one for the last. Equal chunks run far faster."""
    lengths = symbols_of(*(n for loop in loops if isinstance(loop.statement, For) for n in loop.nest.indices))
    match [axis for axis in nest.axes if axis.name in lengths]:
        case [axis]:
            full = facts.descend(part(nest, axis, 0, axis.extent - 1), simplified)
        case _:
            return None
    if any(axis.name in symbols_of(*statement.indices) for statement in full.body) or not facts.below(0, axis.extent):
        return None
    others = tuple(other for other in nest.axes if other != axis)
    return full, replace(nest, axes=others, body=Substitute({axis.name: axis.extent - 1}).body(nest.body))
