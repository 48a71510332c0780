"""Deals the iterations of a map to threads, so that neighbouring threads touch neighbouring vectors.

    map i: y[i] = f(x[i])      =>      for step: held[step] = x[vector (batch*steps + step)*lanes + lane]
                                       for step: y[that vector] = f(held[step])

All loads of a batch come before the first use, which keeps enough of them under way to fill the memory bus.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.loops import Move, below, bound, unrolled, when
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context
from sdfg.codegen.restructure import clamped, memlets, unflatten
from sdfg.ir.collapse import at_position
from sdfg.ir.expr import Expr, Memlet, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, ceildiv, product, stride_of, substitute
from sdfg.ir.nodes import Axis, Body, For, Map, Tasklet
from sdfg.ir.rewrite import MapMemlets, Substitute
from sdfg.ir.types import Shape

Held = dict[tuple[str, Index], Container]  # a thread's copies, by the container and the position in it


def _certain(body: Body) -> list[Memlet]:
    """The accesses that happen whichever way the body's branches go, stores first."""
    return [*(m for s in body if type(s) is Tasklet for m in s.stores), *(m for s in body for m in s.loads)]


def vector_width(context: Context, nest: Map, facts: Facts, own: Collection[str]) -> int:
    """How many neighbours along the last axis one thread should take."""
    name, extent = nest.axes[-1]
    found = [memlet for memlet in memlets(nest.body) if memlet.container not in own and not memlet.indirections]
    if nest.has_loops or not {memlet for memlet in found if name in memlet.symbols} <= set(_certain(nest.body)):
        return 1
    stores = [memlet for statement in nest.body for memlet in statement.stores if memlet in found]
    if any(stride_of(memlet.linear, name) in range(2, tuning.SHORT) for memlet in stores):
        return 1  # its threads would write ever further apart
    sizes = [memlet.dtype.itemsize for memlet in found if stride_of(memlet.linear, name) == 1]
    width = min(tuning.VECTOR_BYTES // min(sizes, default=4), tuning.WIDEST)
    while not context.divides(width, extent, facts):
        width //= 2
    rows = (Substitute({name: 0}).memlet(memlet) for memlet in stores if stride_of(memlet.linear, name) == 1)
    return width if width <= 2 or all(context.is_aligned(row, width, facts) for row in rows) else 2


class Staged(NamedTuple):
    """The work on one vector. `body` is that on one element, and has the copies in place of memory."""

    loads: Body
    body: Body
    stores: Body
    copies: tuple[str, ...]


def stage(
    context: Context, body: Body, element: Axis, step: Axis, facts: Facts, own: Collection[str], held: Held
) -> Staged:
    """Route through a thread's own arrays what the body is sure to access. Adds its read-only ones to `held`."""
    assert isinstance(element.extent, int)
    width = element.extent
    written = frozenset().union(*(statement.writes for statement in body))
    hidden = {memlet.container for memlet in memlets(tuple(s for s in body if type(s) is not Tasklet))}
    loads: list[Tasklet | For] = []
    stores: list[Tasklet] = []
    copies: Held = {}
    fresh = []
    for memlet in _certain(body):
        name, key = memlet.container, (memlet.container, memlet.linear)
        stride = stride_of(memlet.linear, element.name)
        if name in own or memlet.indirections or stride == 0 or key in copies:
            continue
        if key in held:
            copies[key] = held[key]
            continue
        first = at_position(replace(memlet, combine=None), substitute(memlet.linear, {element.name: 0}))
        wide = width > 1 and stride == 1 and context.is_aligned(first, width, facts)
        if name in written:
            others = (m for m in memlets(body) if m.container == name and (m.indirections or m.linear != key[1]))
            if not wide or name in hidden or any(others):
                continue
        copy = copies[key] = context.array(name, memlet.dtype, step.extent * width)
        fresh.append(copy.name)
        vector = copy.at(step.at * width)
        if name in written:
            stores.append(Move(first, read(vector), width=width))
        else:
            held[key] = copy
        if name in next(statement for statement in body if name in statement.touches).reads:
            single = Tasklet(copy.at(step.at * width + element.at), read(memlet))
            loads += (Move(vector, read(first), width=width),) if wide else unrolled(element, (single,))  # type: ignore[arg-type]

    def moved(memlet: Memlet) -> Memlet:
        copy = None if memlet.indirections else copies.get((memlet.container, memlet.linear))
        return memlet if copy is None else copy.at(step.at * width + element.at, combine=memlet.combine)

    return Staged(tuple(loads), MapMemlets({name for name, _ in copies}, moved).body(body), tuple(stores), tuple(fresh))


class Spread:
    """One way to deal out all maps of some extents. With a `capacity`, positions count up to that on each axis."""

    def __init__(
        self,
        context: Context,
        extents: Shape,
        facts: Facts,
        lane: Index,
        lanes: int,
        width: int,
        steps: int,
        capacity: Shape | None = None,
        batch: Axis | None = None,
        conditions: Sequence[Expr] = (),
    ) -> None:
        self.context, self.facts = context, facts
        *outer, last = capacity or (clamped(extent, facts) for extent in extents)
        limits = (*outer, ceildiv(last, width))
        vectors = product(limits)
        if isinstance(vectors, int):
            steps = max(min(steps, -(-vectors // lanes)), 1)
        self.batch = Axis(batch.name if batch else context.axis("batch", 0).name, ceildiv(vectors, lanes * steps))
        self.step, self.element = context.axis("step", steps), context.axis("e", width)
        position = ((0 if self.batch.extent == 1 else self.batch.at) * steps + self.step.at) * lanes + lane

        # The first coordinate runs past its limit in the last batch.
        self.axes = tuple(context.axis("at", n + lanes * steps * (axis == 0)) for axis, n in enumerate(limits))
        self.coordinates = unflatten(position, self.axes)
        self.starts = (*(axis.at for axis in self.axes[:-1]), self.axes[-1].at * width)
        ragged = [extent != size for extent, size in zip(extents, (*outer, last), strict=True)]
        ragged[0] |= vectors % (lanes * steps) != 0
        inside = (below(at, extent) for at, extent, cut in zip(self.starts, extents, ragged, strict=True) if cut)
        self.conditions = [*conditions, *inside]
        self.slot = self.step.at * width + self.element.at
        self.slots = steps * width

    def enter(self, nest: Map) -> Body:
        """The body of a map, in terms of this spread's symbols."""
        index = (*self.starts[:-1], self.starts[-1] + self.element.at)
        return Substitute(dict(zip(nest.bound, index, strict=True))).body(nest.body)

    def stage(self, body: Body, own: Collection[str], held: Held | None = None) -> Staged:
        return stage(self.context, body, self.element, self.step, self.facts, own, {} if held is None else held)

    def inside(self, body: Body, otherwise: Body = ()) -> Body:
        """Run something for this thread's vector of the current step, if there is one."""
        body = when(self.conditions, body, otherwise)
        for axis in self.axes if body else ():
            body = bound(axis, self.coordinates[axis.name], body)
        return body

    def fetch(self, staged: Staged) -> Body:
        return unrolled(self.step, self.inside(staged.loads))

    def vector(self, body: Body, locals: tuple[str, ...]) -> Body:
        return unrolled(self.element, scope(body, locals))

    def compute(self, staged: Staged, locals: tuple[str, ...], otherwise: Body = ()) -> Body:
        return unrolled(self.step, self.inside(self.vector(staged.body, locals) + staged.stores, otherwise))

    def batches(self, body: Body) -> Body:
        return body if self.batch.extent == 1 else (For(self.batch.name, 0, self.batch.extent, 1, body),)
