"""Builds a nest of loops and bindings from the outside in, keeping track of what holds inside."""

from collections.abc import Callable
from dataclasses import replace

from sdfg.codegen.loops import Size
from sdfg.codegen.restructure import tiles
from sdfg.ir.expr import index_value
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, Poly, name_of, symbol
from sdfg.ir.nodes import Axis, Body, For, Let, Map
from sdfg.ir.rewrite import Names


class Nesting:
    """Each call opens one more level or adds to the innermost; `close` gives the statements."""

    def __init__(self, facts: Facts, names: Names) -> None:
        self.facts, self.names = facts, names
        self._wrappers: list[Callable[[Body], Body]] = []

    def open(self, wrap: Callable[[Body], Body], facts: Facts) -> None:
        self._wrappers.append(wrap)
        self.facts = facts

    def enter(self, statement: For | Map | Let) -> None:
        self.open(lambda body: (replace(statement, body=body),), self.facts.within(statement))

    def add(self, before: Body = (), after: Body = ()) -> None:
        """Statements around all that is opened from now on."""
        self.open(lambda body: (*before, *body, *after), self.facts)

    def loop(self, *axes: Axis) -> None:
        self.enter(Map(axes, ()))

    def in_order(self, stem: str, start: Index, stop: Index) -> Poly:
        """Open a sequential loop. Gives its index."""
        loop = For(self.names.fresh(stem), start, stop, 1, ())
        self.enter(loop)
        return symbol(loop.name)

    def size(self, stem: str, value: Index, most: Index, least: Index = 1) -> Index:
        """A name for a value that lies between two limits, unless it is simple as it is."""
        if isinstance(value, int) or name_of(value):
            return value
        name = self.names.fresh(stem)
        self.enter(Size(name, index_value(value), (), least=least, most=most))
        return symbol(name)

    def tiles(self, stem: str, extent: Index, size: Index) -> tuple[Index, Index]:
        """Loop over the tiles of an extent. Gives the start and the length of the current one."""
        axis, start, length = tiles(self.names.fresh(stem), extent, size)
        if axis.extent == 1:
            return 0, extent
        self.loop(axis)
        return start, self.size("length", length, size)

    def close(self, body: Body = ()) -> Body:
        for wrap in reversed(self._wrappers):
            body = wrap(body)
        return body
