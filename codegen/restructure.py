"""Changes to the loops of a map that keep its meaning. Schedules are made of these."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, product

from sdfg.codegen.loops import scope
from sdfg.ir import index as algebra
from sdfg.ir.access import absolute, magnitude
from sdfg.ir.collapse import collapse
from sdfg.ir.expr import Memlet, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv, maximum, minimum, stride_of, symbols_of
from sdfg.ir.nodes import Axis, Body, For, Map, Statement, Tasklet, walk
from sdfg.ir.rewrite import MapMemlets, Substitute
from sdfg.ir.types import Array, Shape, View
from sdfg.passes.scope import Declarations


def memlets(body: Body) -> list[Memlet]:
    """At any depth, stores first."""
    inner = list(walk(body))
    return [*(m for statement in inner for m in statement.stores), *(m for statement in inner for m in statement.loads)]


def arrange(nest: Map, facts: Facts, in_memory: Container[str] = ()) -> Map:
    """As few axes as possible, in the order of memory. The layout of containers that are `in_memory` matters most."""
    while not nest.locals and len(nest.body) == 1 and type(inner := nest.body[0]) is Map:
        if not symbols_of(*inner.indices).isdisjoint(nest.bound):
            break
        nest = replace(inner, axes=nest.axes + inner.axes)
    if single := {axis.name: 0 for axis in nest.axes if axis.extent == 1}:
        nest = replace(nest, axes=tuple(a for a in nest.axes if a.extent != 1), body=Substitute(single).body(nest.body))
    if len(nest.axes) < 2:
        return nest
    positions = [
        memlet.linear for memlet in sorted(memlets(nest.body), key=lambda memlet: memlet.container not in in_memory)
    ]
    leading = max(positions, key=lambda linear: len(symbols_of(linear).intersection(nest.bound)), default=0)

    def distance(axis: Axis) -> tuple[int, int]:
        stride = stride_of(leading, axis.name)
        return magnitude(absolute(stride)) if stride else (len(nest.axes) + 1, 0)

    return collapse(replace(nest, axes=tuple(sorted(nest.axes, key=distance, reverse=True))), facts)


def clamped(extent: Index, facts: Facts) -> Index:
    return extent if facts.nonnegative(extent) else maximum(extent, 0)


def tiles(name: str, extent: Index, size: Index) -> tuple[Axis, Index, Index]:
    """An axis over the tiles that cover an extent, and the start and length of the current tile."""
    outer = Axis(name, 1 if extent == size else ceildiv(extent, size))
    if outer.extent == 1:
        return outer, 0, extent
    start = outer.at * size
    return outer, start, size if extent % size == 0 else minimum(size, extent - start)


def tile(nest: Map, axis: Axis, size: Index, declarations: Declarations) -> tuple[Axis, Map]:
    """An axis over tiles, and the map over one tile."""
    outer, start, length = tiles(declarations.names.fresh("tile"), axis.extent, size)
    return outer, part(nest, axis, start, length)


def part(nest: Map, axis: Axis, start: Index, length: Index) -> Map:
    """The map over a stretch of one of its axes."""
    axes = tuple(Axis(axis.name, length) if other == axis else other for other in nest.axes)
    return replace(
        nest, axes=axes, body=Substitute({axis.name: start + axis.at}).body(nest.body) if start else nest.body
    )


def unroll(nest: Map) -> Body:
    """The body once for each iteration of a map whose extents are numbers."""
    ranges = (range(axis.extent) for axis in nest.axes if isinstance(axis.extent, int))
    copies = (Substitute(dict(zip(nest.bound, at, strict=True))).body(nest.body) for at in product(*ranges))
    return tuple(statement for copy in copies for statement in copy)


def unflatten(position: Index, axes: Sequence[Axis]) -> dict[str, Index]:
    """The indices at a row-major position among some axes."""
    values = {}
    for axis in reversed(axes[1:]):
        values[axis.name], position = position % axis.extent, position // axis.extent
    return {**values, axes[0].name: position} if axes else {}


class Distribution:
    """Splits a map into several maps over the same axes, each of which runs a part of its body.

        map i, with t: A; B      =>      map i: A        (t becomes t[i])
                                         map i: B

    `alone` picks the statements that get a map of their own, and `enter` the loops that go outside the axes, which
    their bounds must not use. `capacity` bounds the extents. With `interleave`, the copies of a local that belong to
    neighbouring iterations lie side by side.
    """

    def __init__(
        self,
        nest: Map,
        declarations: Declarations,
        capacity: Shape,
        interleave: bool,
        alone: Callable[[Statement], bool] = lambda _: False,
        enter: Callable[[Statement], bool] = lambda _: False,
    ) -> None:
        self.nest, self.declarations, self.alone, self.enter = nest, declarations, alone, enter
        self.interleave, self.copies = interleave, algebra.product(capacity)
        self.copy = View.dense(capacity).linear(tuple(axis.at for axis in nest.axes))
        self.owned = list(nest.locals)
        users = Counter(name for part in self._parts(nest.body) for name in _touched(part))
        self.wide = {
            name: declarations.add(name, Array(declarations[name].dtype, self._size(name) * self.copies))
            for name in self.owned
            if users[name] > 1
        }

    def body(self, finish: Callable[[Map], Body] = lambda nest: (nest,)) -> Body:
        """The result, with `finish` applied to each of the new maps."""
        return scope(self._rebuild(self.nest.body, finish), tuple(container.name for container in self.wide.values()))

    def _groups(self, body: Body) -> Iterator[Body | Map | For]:
        for separate, run in groupby(body, lambda statement: self.alone(statement) or self.enter(statement)):
            if not separate:
                yield tuple(run)
                continue
            for statement in run:
                yield statement if isinstance(statement, Map | For) and self.enter(statement) else (statement,)

    def _parts(self, body: Body) -> Iterator[Body]:
        for group in self._groups(body):
            if isinstance(group, tuple):
                yield group
            else:
                self.owned += group.locals
                yield from self._parts(group.body)

    def _rebuild(self, body: Body, finish: Callable[[Map], Body]) -> Body:
        result: Body = ()
        for group in self._groups(body):
            if isinstance(group, tuple):
                result += finish(self._map(group))
            else:
                result += (replace(group, body=self._rebuild(group.body, finish), locals=()),)
        return result

    def _map(self, part: Body) -> Map:
        """A scalar that the part reduces into stays a scalar there, and is loaded before and stored after."""
        touched = _touched(part)
        reduced = {m.container for m in memlets(part) if m.combine and not self.declarations[m.container].view.shape}
        held = [self.declarations[name].at() for name in self.wide if name in reduced]
        body = MapMemlets(self.wide.keys() - reduced, self._widen).body(part)
        before = (Tasklet(scalar, read(self._widen(scalar))) for scalar in held)
        after = (Tasklet(self._widen(scalar), read(scalar)) for scalar in held)
        locals = tuple(name for name in self.owned if name in touched and (name not in self.wide or name in reduced))
        return replace(self.nest, body=(*before, *body, *after), locals=locals)

    def _size(self, name: str) -> Index:
        return algebra.product(self.declarations[name].view.shape)

    def _widen(self, memlet: Memlet) -> Memlet:
        view = memlet.view
        if self.interleave:
            strides = tuple(stride * self.copies for stride in view.strides)
            view = View(view.shape, strides, view.offset * self.copies + self.copy)
        else:
            view = replace(view, offset=view.offset + self.copy * self._size(memlet.container))
        return replace(memlet, container=self.wide[memlet.container].name, view=view)


def one_of(statements: Sequence[Statement]) -> Callable[[Statement], bool]:
    """A test for these very statements, not for equal ones."""
    return lambda statement: any(statement is other for other in statements)


def can_distribute(nest: Map, declarations: Declarations) -> bool:
    """Have its locals sizes that stay the same throughout, and does it reduce into nothing outside?"""
    bound = {name for statement in walk((nest,)) for name in statement.bound}
    fixed = all(declarations[name].view.symbols.isdisjoint(bound) for name in nest.private)
    return fixed and not reduced_scalars(nest, declarations)


def reduced_scalars(nest: Statement, declarations: Declarations) -> list[Memlet]:
    """The scalars outside a loop that it combines into."""
    outside = {name for name in nest.writes - nest.private if not declarations[name].view.shape}
    stores = (memlet for statement in walk((nest,)) for memlet in statement.stores) if outside else ()
    return list(dict.fromkeys(memlet for memlet in stores if memlet.combine and memlet.container in outside))


def _touched(body: Body) -> frozenset[str]:
    return frozenset().union(*(statement.touches for statement in body))
