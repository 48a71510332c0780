"""Rewriting a graph for arguments that are strided, or that overlap. Fusion removes most of the copies.

A strided argument becomes a transient between two copies:

    y[i] = f(x[i])      =>      x[i] = x_strided[i*s];  y[i] = f(x[i])

Arguments that overlap become views of one container. A map that writes to one of them reads the others from copies, as
NumPy would have; a library node promises that by itself.

    map i: y[i] = f(x[i])      =>      map i: x1[i] = memory[i];  map i: memory[i + 1] = f(x1[i])
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sdfg.codegen.layout import Placement
from sdfg.codegen.signature import has_own_strides
from sdfg.errors import UnsupportedError
from sdfg.ir.access import span
from sdfg.ir.expr import Memlet, read
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index
from sdfg.ir.nodes import Axis, Block, Body, LibraryNode, Map, Statement, Tasklet, While, walk
from sdfg.ir.rewrite import MapMemlets, Names, with_bodies, without_blocks
from sdfg.ir.types import Array, Pointer, View


def relocate(graph: Graph, placements: Sequence[Placement]) -> Graph:
    if not placements:
        return graph
    relocation = _Relocation(graph, placements)
    if graph.disjoint and relocation.members:
        raise UnsupportedError(
            f"the arguments {', '.join(map(repr, relocation.members))} overlap, but this graph is for arguments that "
            "do not: sdfg.optimize has fused it, or a loop or a branch binds the name of an argument to another array. "
            "Pass a copy, compile the graph as it was before fusion, or write into one array all along"
        )
    body = relocation.body(without_blocks(graph.body)) if relocation.members else graph.body
    containers = relocation.containers
    for placement in placements:
        original = graph.containers[placement.name]
        if placement.offset is not None:
            containers[placement.host] = Container(placement.host, Pointer(original.dtype), "argument")
            continue
        host = Container(placement.host, Array(original.dtype, original.view.shape, placement.strides), "argument")
        containers |= {host.name: host, original.name: replace(original, role="transient")}
        outside, inside = (host.name, host.view), (original.name, original.view)
        back = (relocation.copy(original, inside, outside),) if original.name in graph.writes else ()
        body = (relocation.copy(original, outside, inside), *body, *back)
    return replace(graph, declarations=tuple(containers.values()), body=body)


class _Relocation:
    """Moves the memlets of overlapping arguments, the members, to their hosts."""

    def __init__(self, graph: Graph, placements: Sequence[Placement]) -> None:
        self.containers = dict(graph.containers)
        self.members = {each.name: each for each in placements if each.offset is not None}
        self.names = Names.of(graph)
        for each in placements:
            self.names.taken |= {each.host, *View((), each.strides or (), each.offset or 0).symbols}

    def copy(self, like: Container, source: tuple[str, View], target: tuple[str, View]) -> Statement:
        axes = tuple(Axis(self.names.fresh("i"), size) for size in like.view.shape)
        load, store = (
            Memlet(name, like.dtype, view, tuple(axis.at for axis in axes)) for name, view in (source, target)
        )
        return Map(axes, (Tasklet(store, read(load)),)) if axes else Tasklet(store, read(load))

    def body(self, body: Body) -> Body:
        return tuple(new for unit in self._units(body) for new in self._unit(unit))

    def _units(self, body: Body) -> list[list[Statement]]:
        """The statements, where a map that combines into a member is one with the map before it that clears that."""
        units: list[list[Statement]] = []
        for statement in body:
            combined = {memlet.container for inner in walk([statement]) for memlet in inner.stores if memlet.combine}
            before = units[-1][-1] if units else None
            clears = isinstance(before, Map | Tasklet) and not before.reads and before.writes <= combined
            if clears and isinstance(statement, Map):
                units[-1].append(statement)
            else:
                units.append([statement])
        return units

    def _unit(self, unit: Sequence[Statement]) -> Iterator[Statement]:
        last = unit[-1]
        if not isinstance(last, Map | LibraryNode | Tasklet):
            unit = [with_bodies(last, self.body)]  # what remains are the memlets of its own condition
        whole = Block(tuple(unit))
        reads, writes = whole.reads & self.members.keys(), whole.writes & self.members.keys()
        hosts_written = {self.members[name].host for name in writes} if isinstance(last, Map) else set()
        mirrored = {name for name in reads - writes if self.members[name].host in hosts_written}
        for statement in walk(unit):
            memlets = (memlet for memlet in statement.loads + statement.stores if memlet.container in self.members)
            mirrored.update(memlet.container for memlet in memlets if self._view_in_host(memlet) is None)
        if mirrored and isinstance(last, While):
            raise UnsupportedError(
                f"the condition of the while loop at {last.source} reads part of {min(mirrored)!r}, which is strided "
                "and overlaps another argument. Pass a copy"
            )
        mirrors = {name: self._mirror(name) for name in sorted(mirrored)}

        def moved(memlet: Memlet) -> Memlet:
            if memlet.container in mirrors:
                mirror, whole = mirrors[memlet.container]
                return replace(memlet, container=mirror, view=_shifted(memlet.view, whole.offset))
            view = self._view_in_host(memlet)
            assert view is not None
            return replace(memlet, container=self.members[memlet.container].host, view=view)

        for name, mirror in mirrors.items():
            yield self.copy(self.containers[name], self._place(name), mirror)
        yield from MapMemlets(self.members, moved).body(tuple(unit))
        for name in sorted(mirrored & writes):
            yield self.copy(self.containers[name], mirrors[name], self._place(name))

    def _place(self, name: str) -> tuple[str, View]:
        """Where all of a member is."""
        member, view = self.members[name], self.containers[name].view
        return member.host, View(view.shape, member.strides or view.strides, member.offset or 0)

    def _view_in_host(self, memlet: Memlet) -> View | None:
        member = self.members[memlet.container]
        if member.strides is None:
            return _shifted(memlet.view, member.offset or 0)
        return self._place(member.name)[1] if memlet.view == self.containers[member.name].view else None

    def _mirror(self, name: str) -> tuple[str, View]:
        """A new transient that is laid out as a member is declared, and all of the member in it."""
        original = self.containers[name]
        first, last = span(original.view)
        shape = (last - first + 1,) if has_own_strides(original) else original.view.shape
        mirror = Container(self.names.fresh(name), Array(original.dtype, shape))
        self.containers[mirror.name] = mirror
        return mirror.name, _shifted(original.view, -first)


def _shifted(view: View, offset: Index) -> View:
    return replace(view, offset=view.offset + offset)
