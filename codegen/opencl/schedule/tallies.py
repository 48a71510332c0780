"""Runs loops in parallel whose iterations meet only where they combine into elements that data chooses.

    for i: h[x[i]] += 1      =>      map i: h[x[i]] += 1, atomically

Threads would queue up at a small array, so each work-group tallies in shared memory first:

    map piece, with own: own = 0
                         map i in the piece: own[x[i]] += 1, atomically
                         map b: h[b] += own[b], atomically
"""

from dataclasses import replace

from sdfg.codegen.opencl.loops import Tally
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, exceeds, operations
from sdfg.codegen.opencl.schedule.storage import relocated
from sdfg.codegen.restructure import can_distribute, memlets, tile
from sdfg.ir.contraction import volume
from sdfg.ir.dependence import carried
from sdfg.ir.expr import Constant, Memlet, cast, neutral, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, product
from sdfg.ir.nodes import Body, For, Let, Map, Statement, Tasklet, walk
from sdfg.ir.rewrite import splice
from sdfg.ir.types import INT32, INT64, View
from sdfg.passes.parallelize import as_map


def as_tallies(context: Context, loop: For, facts: Facts, threads: Index) -> Map | None:
    """`threads` already run side by side, in the maps around the loop."""
    from_data = {name for statement in walk(loop.body) if isinstance(statement, Let) for name in statement.bound}
    stores = (m for statement in walk(loop.body) for m in statement.stores if m.container not in loop.private)
    targets = {m.container for m in stores if m.combine and (m.indirections or m.symbols & from_data)}
    if not targets or (nest := as_map(loop)) is None or not all(_is_tallied(context, nest, name) for name in targets):
        return None
    scalars = {name for name in nest.writes if not context.declarations[name].view.shape}
    for reduced, ordered in carried(nest, facts, context.declarations.containers).values():
        if not (ordered <= targets and reduced <= targets | scalars):
            return None
    if exceeds(threads, context.machine // 2, facts) or not exceeds(operations((nest,), facts), tuning.SERIAL, facts):
        return None

    def atomic(statement: Statement) -> Body:
        if isinstance(statement, Tasklet) and statement.output.container in targets:
            return (Tally(statement.output, statement.value, source=statement.source),)
        return (statement,)

    return replace(nest, body=splice(nest.body, atomic))


def _is_tallied(context: Context, nest: Map, name: str) -> bool:
    """Is it only combined into, by one function, and in elements that the device has atomics for?"""
    functions = {memlet.combine for memlet in memlets(nest.body) if memlet.container == name}
    size = context.declarations[name].dtype.itemsize
    return len(functions) == 1 and None not in functions and (size == 4 or (size == 8 and context.gpu.atomics64))


def in_shared_memory(context: Context, nest: Map, facts: Facts) -> tuple[Map, Index] | None:
    """A map over pieces that tally by themselves, and a margin that must not be negative for them to have room."""
    tallies = [statement for statement in walk(nest.body) if isinstance(statement, Tally)]
    functions = {tally.output.container: tally.output.combine or "" for tally in tallies}
    targets = [context.declarations[name] for name in functions]
    if not tallies or not can_distribute(nest, context.declarations) or not nest.private.isdisjoint(functions):
        return None
    if any(target.view != View.dense(target.view.shape) for target in targets):
        return None
    room = tuning.TALLY_BYTES // sum(target.dtype.itemsize for target in targets)
    size = sum(product(target.view.shape) for target in targets)
    is_known = facts.highest(size) is not None
    if (is_known and not facts.nonnegative(room - size)) or not exceeds(volume(nest.axes), context.machine // 2, facts):
        return None
    first, others = nest.axes[0], volume(nest.axes[1:])
    enough = (n for n in tuning.TALLY_PIECES if exceeds(volume(nest.axes), n * context.gpu.units, facts))
    length = next(enough, tuning.TALLY_PIECES[-1])
    if not isinstance(others, int) or others > length:
        return None
    pieces, inner = tile(nest, first, length // others, context.declarations)

    # Neighbouring threads use different copies, of which there is an odd number, so that all strides reach all.
    copies = max(min(room // (context.capacity(size, facts) or room), tuning.TALLY_COPIES) - 1, 0) | 1
    parts = [_Own(context, target, functions[target.name], inner, room, copies) for target in targets]
    for part in parts:
        inner = replace(inner, body=splice(inner.body, part.redirected))
    body = (*(part.cleared() for part in parts), inner, *(part.merged() for part in parts))
    return Map((pieces,), body, locals=tuple(part.own.name for part in parts), source=nest.source), room - size


class _Own:
    """A work-group's copies of one array."""

    def __init__(self, context: Context, target: Container, function: str, piece: Map, room: int, copies: int) -> None:
        self.context, self.target, self.function, self.copies = context, target, function, copies
        self.size, self.copy = product(target.view.shape), piece.axes[-1].at % copies
        values = [s.value for s in walk(piece.body) if isinstance(s, Tally) and s.output.container == target.name]
        counts = all(isinstance(value, Constant) and value.value == 1 for value in values)
        is_count = target.dtype == INT64 and function == "add" and counts and not piece.has_loops
        self.own = context.array(target.name, INT32 if is_count else target.dtype, room)

    def redirected(self, statement: Statement) -> Body:
        if not isinstance(statement, Tally) or statement.output.container != self.target.name:
            return (statement,)
        output = replace(relocated(statement.output, self.own, self.copies, self.copy), dtype=self.own.dtype)
        return (replace(statement, output=output, value=cast(statement.value, self.own.dtype)),)

    def cleared(self) -> Map:
        at = self.context.axis("at", self.size * self.copies)
        return Map((at,), (Tasklet(self.own.at(at.at), neutral(self.function, self.own.dtype)),))

    def merged(self) -> Map:
        context, dtype = self.context, self.target.dtype
        at, copy, total = context.axis("at", self.size), context.axis("copy", self.copies), context.scalar("all", dtype)
        part = cast(read(self.own.at(at.at * self.copies + copy.at)), dtype)
        body = (
            Tasklet(total, neutral(self.function, dtype)),
            Map((copy,), (Tasklet(replace(total, combine=self.function), part),)),
            Tally(Memlet(self.target.name, dtype, View.dense((self.size,)), (at.at,), self.function), read(total)),
        )
        return Map((at,), body, locals=(total.container,))
