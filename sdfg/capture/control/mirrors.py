"""Repeats a write in the copies that stand for the same array. Each has an identity, by which a run tells them.

a = b if c else d           if c: a[:] = b; id_a = id_b
a[i] = 1             ->     else: a[:] = d; id_a = id_d
                            a[i] = 1
                            if id_a == id_b: b[i] = a[i]
                            if id_a == id_d: d[i] = a[i]
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from sdfg import library
from sdfg.capture.control.aliases import Aliases, Binding
from sdfg.frontend.scopes import in_blocks
from sdfg.ir.expr import Memlet, constant, read
from sdfg.ir.graph import Container, Graph
from sdfg.ir.nodes import Block, IfElse, LibraryNode, Loop, Statement, Tasklet, walk
from sdfg.ir.rewrite import Names, splice, with_bodies
from sdfg.ir.types import INT64, Scalar


def mirrored(graph: Graph, aliases: Aliases) -> Graph | None:
    """None unless each container is always bound through one view, which does not depend on data or a loop."""
    bindings = [aliases.bindings[id(each)] for each in walk(graph.body) if id(each) in aliases.bindings]
    names = _connected({hazard.stale for hazard in aliases.hazards}, bindings)
    bindings = [each for each in bindings if each.copy.touches & names]
    memlets = {memlet for each in bindings for memlet in (*each.copy.loads, *each.copy.stores)}
    is_fixed = len(memlets) == len(names) and all(each.symbols.issubset(graph.symbol_names) for each in memlets)
    if not is_fixed or not all(each.writeable and not each.adds for each in bindings):
        return None
    return _Mirrors(graph, aliases, {memlet.container: memlet for memlet in memlets}).mended()


def _connected(names: set[str], bindings: list[Binding]) -> set[str]:
    count = 0
    while count < len(names):
        count = len(names)
        for binding in (*bindings, *reversed(bindings)):
            if binding.copy.touches & names:
                names |= binding.copy.touches
    return names


class _Mirrors:
    """`windows` has, for each container, the part of it that names are bound to."""

    def __init__(self, graph: Graph, aliases: Aliases, windows: Mapping[str, Memlet]) -> None:
        self.graph, self.aliases, self.windows = graph, aliases, windows
        names = Names.of(graph)
        self.count = Container(names.fresh("_arrays"), Scalar(INT64))
        self.identities = {name: Container(names.fresh("_identity"), Scalar(INT64)) for name in sorted(windows)}

    def mended(self) -> Graph:
        body = splice(self.graph.body, self._statement)
        start = (Tasklet(self.count.at(), constant(0, INT64)), *self._made(self.identities))
        declarations = (*self.graph.declarations, self.count, *self.identities.values())
        return replace(self.graph, declarations=declarations, body=(Block(start), *body))

    def _made(self, names: Iterable[str]) -> Iterator[Tasklet]:
        """Each of them is a new array from here on."""
        for name in names:
            if name in self.identities:
                yield Tasklet(self.count.at(), read(self.count.at()) + 1)
                yield Tasklet(self.identities[name].at(), read(self.count.at()))

    def _statement(self, statement: Statement) -> Iterator[Statement]:
        if isinstance(statement, Block):
            yield from in_blocks(statement.body, statement.source)
        elif isinstance(statement, Loop) and (made := tuple(self._made(statement.locals))):
            yield with_bodies(statement, lambda body: (Block(made), *body))
        else:
            yield statement
            yield from self._after(statement)

    def _after(self, statement: Statement) -> Iterator[Statement]:
        if id(statement) in self.aliases.bindings and statement.touches <= self.identities.keys():
            source, target = (self.identities[name].at() for name in (*statement.reads, *statement.writes))
            yield Tasklet(target, read(source), source=statement.source)
        for stale, written, _ in sorted(self.aliases.missed.get(id(statement), ()), key=str):
            for store in statement.stores if stale in self.identities else ():
                if store.container == written:
                    is_same = read(self.identities[stale].at()).eq(read(self.identities[written].at()))
                    copy = replace(self._copy(store, self.windows[stale]), source=statement.source)
                    yield IfElse(is_same, (Block((copy,)),), source=statement.source)

    def _copy(self, store: Memlet, window: Memlet) -> Statement:
        """Of only what was written, where that is easily found in the other container."""
        own, containers = self.windows[store.container], self.graph.containers
        source = replace(store, combine=None)
        if source.view == own.view and not source.inner:
            target = replace(window, index=source.index)
        elif own.view == window.view == containers[own.container].view and not source.inner:
            target = replace(source, container=window.container)
        else:
            source, target = own, window
        if source.index is not None:
            return Tasklet(target, read(source))
        return LibraryNode(library.Elementwise("copy", source.view.shape), (("X", source),), (("Y", target),))
