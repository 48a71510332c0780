"""Finds room for the locals of a map: a thread's registers, a group's shared memory, or scratch in global memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.loops import Kernel, bound
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context
from sdfg.codegen.restructure import clamped
from sdfg.ir.expr import Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, ceildiv, minimum, product, symbols_of
from sdfg.ir.nodes import Axis, Body, For, Loop, Map, Statement
from sdfg.ir.rewrite import MapMemlets, splice
from sdfg.ir.threads import Barrier
from sdfg.ir.types import Array, View
from sdfg.ir.uniformity import has_barriers

RESERVED_BYTES = 8192  # of shared memory, for reductions and scans
ALIGNMENT = 16  # elements


def local_sizes(context: Context, nest: Map, facts: Facts) -> dict[str, Index] | None:
    """The most elements in each array that is local to a map. None if the host cannot know one of them."""

    def visit(statement: Statement, around: Facts) -> Iterator[tuple[str, Index | None]]:
        for body, within in around.scopes(statement) if statement.private else ():
            inner = within.ranges.keys() - facts.ranges.keys()
            for name in statement.locals if isinstance(statement, Loop) else ():
                ends = [within.highest(size, inner) for size in context.declarations[name].view.shape]
                known = [clamped(end, facts) for end in ends if end is not None and symbols_of(end).isdisjoint(inner)]
                yield from [(name, product(known) if len(known) == len(ends) else None)] * bool(ends)
            for child in body:
                yield from visit(child, within)

    found = dict(visit(nest, facts))
    sizes = {name: size for name, size in found.items() if size is not None}
    return sizes if len(sizes) == len(found) else None


def relocated(memlet: Memlet, target: Container, scale: Index, offset: Index) -> Memlet:
    """The access at `position * scale + offset` in another container."""
    view = memlet.view
    view = View(view.shape, tuple(stride * scale for stride in view.strides), view.offset * scale + offset)
    return replace(memlet, container=target.name, view=view)


def _moved(body: Body, name: str, target: Container, scale: Index, offset: Index) -> Body:
    return MapMemlets((name,), lambda memlet: relocated(memlet, target, scale, offset)).body(body)


class Storage:
    """The memory of one kernel. Scratch belongs to running groups, each of which then takes several of `groups`."""

    def __init__(self, context: Context, sizes: dict[str, Index], facts: Facts, groups: Axis, threads: Axis) -> None:
        self.context, self.sizes, self.facts, self.groups, self.threads = context, sizes, facts, groups, threads
        self.running = context.axis("running", minimum(groups.extent, context.machine // threads.extent))
        self.room = context.gpu.local_bytes - RESERVED_BYTES
        self.shared: list[str] = []
        self.scratch: list[str] = []

    def for_teams(self, body: Body, names: Iterable[str], team: Index, teams: int) -> Body:
        """Give each team of a group its own copies of some containers."""
        for name in names:
            dtype, size = self.context.declarations[name].dtype, self.sizes.get(name, 1)
            capacity = self.context.capacity(size, self.facts)
            if capacity is not None and capacity * teams * dtype.itemsize <= self.room:
                self.room -= capacity * teams * dtype.itemsize + ALIGNMENT
                target = self.context.array(name, dtype, capacity * teams)
                self.shared.append(target.name)
                body = _moved(body, name, target, 1, team * capacity)
            else:
                size = ceildiv(size, ALIGNMENT) * ALIGNMENT
                target = self._scratch(name, self.running.extent * teams * size)
                body = _moved(body, name, target, 1, (self.running.at * teams + team) * size)
        return body

    def _scratch(self, name: str, size: Index) -> Container:
        container = self.context.array(name, self.context.declarations[name].dtype, size)
        self.scratch.append(container.name)
        return container

    def launch(self, body: Body, description: str, shared: Iterable[str] = (), busy: Index | None = None) -> Body:
        """The kernel, with the arrays of its threads placed. Only the first `busy` threads use any."""
        containers, evicted = self.context.declarations.containers, set()
        copies = self.running.extent * self.threads.extent
        copies = copies if busy is None else minimum(copies, busy)
        for name in sorted(Map((), body).private & self.sizes.keys()):
            size = self.sizes[name]
            if self.facts.nonnegative(tuning.PRIVATE_ELEMENTS - size):
                fixed = size if isinstance(size, int) else tuning.PRIVATE_ELEMENTS
                containers[name] = replace(containers[name], type=Array(containers[name].dtype, (fixed,)))
                continue
            evicted.add(name)
            thread = self.running.at * self.threads.extent + self.threads.at
            body = _moved(body, name, self._scratch(name, size * copies), copies, thread)

        def without_evicted(statement: Statement) -> Body:
            if not isinstance(statement, Loop):
                return (statement,)
            return (replace(statement, locals=tuple(name for name in statement.locals if name not in evicted)),)

        body, groups = splice(body, without_evicted) if evicted else body, self.groups
        if self.scratch:
            turn = self.context.axis("turn", ceildiv(groups.extent - self.running.at, self.running.extent))
            body = bound(groups, turn.at * self.running.extent + self.running.at, body)
            body += (Barrier(everything=True),) * has_barriers(body)
            body, groups = (For(turn.name, 0, turn.extent, 1, body),), self.running
        kernel = Kernel(groups, self.threads, body, shared=(*self.shared, *shared), description=description)
        return scope((kernel,), tuple(self.scratch))
