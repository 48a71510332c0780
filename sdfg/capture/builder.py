"""The builder of a trace. Unlike a plain one, it can leave scopes open, and go back to the end of a path."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn, TypeAlias

from sdfg.frontend.builder import Builder
from sdfg.frontend.draft import Level
from sdfg.frontend.provenance import Provenance
from sdfg.frontend.scopes import Item, Scope, freeze, scopes_in
from sdfg.frontend.source import user_source
from sdfg.ir.expr import Expr, Read, read
from sdfg.ir.facts import Facts, Range, margins
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index, functions_in, maximum, product, symbol, symbols_of
from sdfg.ir.nodes import ERRORS, Block, Body, Check, Compound, For, IfElse, Let, Loop, Statement, Tasklet
from sdfg.ir.sizes import Sizes
from sdfg.ir.types import DType
from sdfg.passes.scope import Rename

MOST_OPEN = 12  # minima and maxima in one size. Their number may double at each step of a loop that is written out

Place: TypeAlias = tuple[Level, ...]  # the scopes that are open, outermost first


def loops_at(place: Place) -> list[Scope]:
    return [level.scope for level in place if level.scope and isinstance(level.scope.header, Loop)]


class TracingBuilder(Builder):
    """`unknown` is called when Python needs the number for an index that has none in this call.

    One that is `sparing` with guards keeps a `min` or `max` of sizes as it is, and so also serves tiny arrays.
    """

    sizes: Sizes
    provenance: Provenance

    def __init__(self, name: str, sizes: Sizes, unknown: Callable[[Index], NoReturn], sparing: bool) -> None:
        super().__init__(name, sizes)
        self._unknown, self.sparing = unknown, sparing
        self._homes: dict[str, Scope] = {}  # the loops that containers are local to
        self._bound: dict[Expr, Scope] = {}
        # Since the last loop or branch: the scalar that first took each element, and for later ones, that first.
        self._loaded: dict[Expr, Expr] = {}
        self._twins: dict[Expr, Expr] = {}
        self._readers: dict[str, list[tuple[dict[Expr, Any], Expr]]] = {}  # the entries of those three, by container
        self._shared: dict[DType, set[str]] = defaultdict(set)
        self.errors: list[type[Exception]] = []  # those of the checks so far
        self.latest: Statement | None = None
        self.has_python_numbers, self.provenance = True, Provenance()
        self.variables: dict[str, str] = {}  # the user's names for transients
        self.integers: set[str] = set()  # the symbols of any size: arguments, data, and indices that start from those
        self._ranges: dict[str, Range] = {}  # of all the symbols so far, in scope or not

    @property
    def place(self) -> Place:
        return tuple(self._levels)

    @place.setter
    def place(self, place: Place) -> None:
        self._levels = list(place)
        self._loaded, self._twins = {}, {}

    @contextmanager
    def at(self, place: Place) -> Iterator[None]:
        here, self.place = self.place, place
        yield
        self.place = here

    @contextmanager
    def apart(self) -> Iterator[dict[str, Container]]:
        """Record statements that are no part of this graph. Their transients leave it too, for the dict."""
        here, known, made = self.place, len(self._containers), dict[str, Container]()
        self.place = (Level(None, [], self.facts), Level(None, [], self.facts))  # two, so requirements are checks
        try:
            yield made
        finally:
            self.place = here
            made.update(
                (name, each) for name, each in list(self._containers.items())[known:] if each.role == "transient"
            )
            for name in made:
                del self._containers[name]
                self._homes.pop(name, None)

    def enter(self, header: Compound) -> Scope:
        """Open a scope. It lasts until `place` is set to somewhere outside it."""
        scope = Scope(replace(header, source=user_source()))
        self._levels[-1].items.append(scope)
        self.names.taken.update(header.bound)
        self._levels.append(Level(scope, scope.body, self.facts.within(header)))
        self._ranges.update((name, self.facts.ranges[name]) for name in header.bound)
        if isinstance(header, Let) or (isinstance(header, For) and self.integers & symbols_of(header.start)):
            self.integers.add(header.name)
        if not isinstance(header, Let):
            self._loaded, self._twins = {}, {}
        if isinstance(header, IfElse):
            self.assume(header.condition, True)
        return scope

    @contextmanager
    def _open(self, scope: Scope, items: list[Item]) -> Iterator[None]:
        if not isinstance(scope.header, Block):
            self._loaded, self._twins = {}, {}
        with super()._open(scope, items):
            yield
        if not isinstance(scope.header, Block):
            self._loaded, self._twins = {}, {}

    def enter_else(self, scope: Scope) -> None:
        assert isinstance(scope.header, IfElse)
        self._levels.append(Level(scope, scope.otherwise, self.facts))
        self.assume(scope.header.condition, False)

    def assume(self, condition: Expr, holds: bool) -> None:
        if known := margins(condition, holds):
            self._levels[-1].facts = self.facts.assuming(known)

    def proves(self, margin: Index) -> bool:
        """Is it at least zero whatever the sizes? Unlike `holds`, this leaves no guard."""
        facts = Facts(self.facts.known)
        facts.ranges = self.facts.ranges
        return facts.nonnegative(margin)

    def settles(self, margin: Index) -> bool | None:
        if self.sparing and self.sizes.knows(margin) and len([*functions_in((margin,))]) <= MOST_OPEN:
            return True if self.proves(margin) else False if self.proves(-margin) else None
        return self.holds(margin)

    def highest(self, index: Index) -> Index | None:
        """A bound made of the call's sizes, also for symbols whose scopes have ended."""
        return Facts(sizes=self.sizes).with_ranges(self._ranges).highest(index)

    def most_runs(self, outer: Place) -> Index | None:
        """How often the open scope can run for each run of an outer one."""
        loops = [scope.header for scope in loops_at(self.place)[len(loops_at(outer)) :]]
        counts = [self.facts.highest(loop.stop - loop.start) if isinstance(loop, For) else None for loop in loops]
        return None if None in counts else product(maximum(count, 0) for count in counts if count is not None)

    def reserve(self) -> Place:
        """A place for statements that are to stand here, but are not known yet."""
        scope = Scope(Block((), source=user_source()))
        self._levels[-1].items.append(scope)
        return (*self._levels, Level(scope, scope.body, self.facts))

    def mark(self) -> int:
        """The position of the next statement among the items of the open scope."""
        self._levels[-1].run = None
        return len(self._levels[-1].items)

    def since(self, mark: int = 0) -> Body:
        return freeze(self._levels[-1].items[mark:])

    def bind(self, value: Expr) -> Index:
        """A symbol for an int64 value, from here to the end of the enclosing branch or iteration."""
        value = value.transform(lambda node: self._twins.get(node, node))  # equal bounds give equal sizes
        if not any(level.scope is self._bound.get(value, self) for level in self._levels):
            self._remember(self._bound, value, self.enter(Let(self.names.fresh("k"), value, ())))
        return symbol(self._bound[value].header.bound[0])

    def forget(self, container: str) -> None:
        """Its value changes, so the symbols that were read from it no longer stand for it."""
        for known, key in self._readers.pop(container, ()):
            known.pop(key, None)

    def share(self, containers: Iterable[Container]) -> None:
        """A write to one of these may change the others, as with arguments that overlap."""
        for container in containers:
            self._shared[container.dtype].add(container.name)

    def _remember(self, known: dict[Expr, Any], key: Expr, value: Any, *needed: Expr) -> None:
        """Until a container of the key, or of what else it needs, is written."""
        known[key] = value
        for memlet in (memlet for each in (key, *needed) for memlet in each.memlets):
            self._readers.setdefault(memlet.container, []).append((known, key))

    def pin(self, index: Index) -> int:
        return self.sizes.pin(index) if self.sizes.knows(index) else self._unknown(index)

    def sees(self, symbols: frozenset[str], container: Container | None = None) -> bool:
        """May the open scope use them?"""
        if container is not None:
            home = self._homes.get(container.name)
            if home is not None and home not in loops_at(self.place):
                return False
            symbols |= container.view.symbols
        return all(name in self.facts.ranges or self.sizes.knows(symbol(name)) for name in symbols)

    def _declare(self, container: Container) -> Container:
        if container.role == "transient" and (loops := loops_at(self.place)):
            self._homes[container.name] = loops[-1]
        return super()._declare(container)

    def emit(self, statement: Statement) -> None:
        self.latest = statement if statement.source else replace(statement, source=user_source())
        if isinstance(statement, Check):
            self.errors.append(ERRORS[statement.error])
        self.provenance.note(self.latest, self.body, self._containers)
        for memlet in statement.stores:
            self.forget(memlet.container)
            if memlet.container in (shared := self._shared[memlet.dtype]):
                self.provenance.disturb(shared - statement.writes, self.latest)
                for other in shared & self._readers.keys():
                    self.forget(other)
        super().emit(self.latest)
        match statement:
            case Tasklet(scalar, Read(dtype) as element) if dtype.kind in "iu" and self._is_fresh(statement):
                if (first := self._loaded.get(element)) is None:
                    self._remember(self._loaded, element, read(scalar), read(scalar))
                else:
                    self._remember(self._twins, read(scalar), first, first)
            case _ if statement.has_effects:
                self._loaded = {}

    def _is_fresh(self, tasklet: Tasklet) -> bool:
        """Does it give a scalar a value that is not made of its old one?"""
        name = tasklet.output.container
        return not self._containers[name].view.shape and name not in tasklet.reads

    def redeclare(self, containers: Iterable[Container]) -> None:
        """Put containers in place of those with their names, and after all others."""
        for container in containers:
            del self._containers[container.name]
            self._homes.pop(container.name, None)
            self._containers[container.name] = container

    def finish(self) -> Graph:
        """Close what is still open, and drop the transients of attempts that were given up."""
        del self._levels[1:]
        if self._homes:
            used = frozenset[str]().union(*(statement.touches for statement in self.since()))
            for name in self._homes.keys() - used:
                del self._containers[name]
            for scope in scopes_in(self._levels[0].items):
                scope.locals = [name for name in scope.locals if name in used]
        return super().finish()

    def tidied(self, graph: Graph) -> Graph:
        """Its finished graph, without the selections that turned out needless, and with the user's names."""
        graph = self.provenance.without_needless(graph)
        names = {old: self._named(name) for old, name in reversed(self.variables.items()) if old in graph.containers}
        if not names:
            return graph
        declarations = (replace(each, name=names.get(each.name, each.name)) for each in graph.declarations)
        return replace(graph, declarations=tuple(declarations), body=Rename(names).body(graph.body))

    def _named(self, variable: str) -> str:
        """Further containers of a variable `b` are `b#1` and so on, since `b1` may be another of the user's."""
        if variable not in self.names.taken:
            return self.names.fresh(variable)
        self.names.taken.add(f"{variable}#")
        return self.names.fresh(f"{variable}#")
