"""Recognises scans, and cuts long ones into chunks.

for k: s += x[k]; y[k] = s      =>      map c: part = 0; map k in chunk c: part += x[k]; parts[c] = part
                                        starts[0] = s; for c: s += parts[c]; starts[c + 1] = s
                                        map c: run = starts[c]; for k in chunk c: run += x[k]; y[k] = run
"""

from dataclasses import dataclass, replace

from sdfg.codegen.reductions import in_chunks
from sdfg.codegen.restructure import clamped, reduced_scalars, tile
from sdfg.ir.cost import trips
from sdfg.ir.dependence import carried
from sdfg.ir.expr import read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, symbol
from sdfg.ir.nodes import Axis, Body, For, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import Array, Scalar, working_dtype
from sdfg.passes.scope import Declarations, Rename


@dataclass(frozen=True)
class Scan(For):
    """A loop from zero that was found to be a scan, before its memory was moved to where that cannot be seen."""


def as_scan(loop: Statement, declarations: Declarations, facts: Facts) -> Map | None:
    """The iterations of a loop that carries only running scalars, and combines into them before it does all else.

    The result stands for those iterations in order, so it is not a map that may be run as one.
    """
    if isinstance(loop, Scan):
        return Map((Axis(loop.name, loop.stop),), loop.body, locals=loop.locals, source=loop.source)
    if type(loop) is not For or any(type(statement) is not Tasklet for statement in loop.body):
        return None
    scalars = reduced_scalars(loop, declarations)
    running = {memlet.container for memlet in scalars}
    if not scalars or len(running) < len(scalars) or any(m.dtype != working_dtype(m.dtype) for m in scalars):
        return None
    for statement in totals(loop.body, running):
        (output,) = statement.stores
        combines = output.container in running and output.combine is not None
        if not (combines or output.container in loop.locals) or any(m.container in running for m in statement.loads):
            return None
    (found,) = carried(loop, facts, declarations.containers).values()
    if abs(loop.step) != 1 or not (found.ordered | found.reduced) <= running:
        return None
    body = Substitute({loop.name: loop.start + loop.step * symbol(loop.name)}).body(loop.body)
    return Map((Axis(loop.name, trips(loop)),), body, locals=loop.locals, source=loop.source)


def totals(body: Body, running: set[str]) -> Body:
    """The part of a scan's body that computes its running scalars."""
    return body[: max(at for at, statement in enumerate(body) if not running.isdisjoint(statement.writes)) + 1]


def in_order(scan: Map, kind: type[For] = For) -> For:
    ((name, extent),) = scan.axes
    return kind(name, 0, extent, 1, scan.body, locals=scan.locals, source=scan.source)


def scan_in_chunks(scan: Map, size: Index, declarations: Declarations, facts: Facts) -> tuple[Body, tuple[str, ...]]:
    """The stages, and the arrays between them."""
    axis = Axis(scan.bound[0], clamped(scan.indices[0], facts))
    scan = replace(scan, axes=(axis,))
    scalars = reduced_scalars(scan, declarations)
    sums = replace(scan, body=totals(scan.body, {memlet.container for memlet in scalars}))
    copies = {name: declarations.add(name, declarations[name].type).name for name in scan.locals}
    first, second, parts = in_chunks(Rename(copies).statement(sums), axis, size, declarations)  # type: ignore[arg-type]

    (chunk,) = second.axes
    starts = {old: declarations.add("starts", Array(old.dtype, chunk.extent + 1)) for old in scalars}
    before = tuple(Tasklet(array.at(0), read(old)) for old, array in starts.items())
    after = tuple(Tasklet(array.at(chunk.at + 1), read(old)) for old, array in starts.items())

    chunks, inner = tile(scan, axis, size, declarations)
    runs = {old: declarations.add("running", Scalar(old.dtype)) for old in scalars}
    resumed = tuple(Tasklet(run.at(), read(starts[old].at(chunks.at))) for old, run in runs.items())
    loop = Rename({old.container: run.name for old, run in runs.items()}).statement(in_order(inner))
    third = Map((chunks,), (*resumed, loop), locals=tuple(run.name for run in runs.values()), source=scan.source)
    middle = in_order(replace(second, body=second.body + after))
    return (first, *before, middle, third), (*parts, *(array.name for array in starts.values()))
