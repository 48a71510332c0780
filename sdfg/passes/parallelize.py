"""Makes maps of exactly those loops whose iterations are provably independent, and runs all others in order.

    for k: for i: y[i] = y[i] + a[k, i]      =>      map i: s = 0; map k: s += a[k, i]; y[i] += s

Afterwards a map shares nothing between its iterations except scalars that it only combines into. Maps that
are steered by hand are the exception: they stay as they are, and their scheduler proves what it needs.
"""

from dataclasses import replace

from sdfg.ir.access import accesses, exits
from sdfg.ir.dependence import carried, in_scalars
from sdfg.ir.expr import Apply, Read, cast, identity, index_value, read
from sdfg.ir.facts import Facts
from sdfg.ir.functions import COMBINERS
from sdfg.ir.graph import Graph
from sdfg.ir.index import ceildiv, symbol, symbols_of
from sdfg.ir.nodes import Axis, Body, For, IfElse, Map, Schedule, Statement, Tasklet, walk
from sdfg.ir.rewrite import Substitute, splice
from sdfg.ir.types import Scalar, working_dtype
from sdfg.passes.scope import Declarations


def parallelize(graph: Graph, facts: Facts) -> Graph:
    declarations = Declarations(graph)
    body = splice(graph.body, _with_combines)
    return declarations.finish(_Parallelizer(declarations).body(body, facts))


def in_order(nest: Map) -> Body:
    """Sequential loops over the axes of a map."""
    body, locals = nest.body, nest.locals
    for axis in reversed(nest.axes):
        body, locals = (For(axis.name, 0, axis.extent, 1, body, locals=locals, source=nest.source),), ()
    return body


def as_map(loop: Statement) -> Map | None:
    """A loop and the loops that are perfectly nested in it, as one map that means the same."""
    match loop:
        case For(name, start, stop, step, body) if not any(map(exits, body)):
            if (start, step) != (0, 1):
                body = Substitute({name: start + step * symbol(name)}).body(body)
            extent = ceildiv(stop - start, step) if step > 0 else ceildiv(start - stop, -step)
            return as_map(Map((Axis(name, extent),), body, locals=loop.locals, source=loop.source))
        case Map(axes, (inner,)) if not loop.locals and symbols_of(*inner.indices).isdisjoint(loop.bound):
            nested = as_map(inner)
            return replace(nested, axes=axes + nested.axes) if nested else loop
        case Map():
            return loop
    return None


def _with_combines(statement: Statement) -> Body:
    return (replace(statement, body=splice(statement.body, _as_combine)) if isinstance(statement, For) else statement,)


def _as_combine(statement: Statement) -> Body:
    """`s = s + x` is `s += x`."""
    match statement:
        case Tasklet(output, Apply(_, function, (left, right))) if (
            not output.combine and output.container in statement.reads
        ):
            old = read(output)
            if function == "sub" and left is old and output.dtype == working_dtype(output.dtype):
                function, right = "add", -right
            for own, other in ((left, right), (right, left)):
                if own is old and function in COMBINERS and all(m.container != output.container for m in other.memlets):
                    return (replace(statement, output=replace(output, combine=function), value=other),)
    return (statement,)


class _Parallelizer:
    def __init__(self, declarations: Declarations) -> None:
        self.declarations = declarations

    def body(self, body: Body, facts: Facts) -> Body:
        return tuple(new for old in body for new in self.statement(old, facts))

    def statement(self, statement: Statement, facts: Facts) -> Body:
        if statement.steered and isinstance(statement, Map):  # one around a steered map is steered from now on too
            statement = replace(statement, schedule=statement.schedule or Schedule())
        nest = None if statement.steered else as_map(statement)
        if nest is None:
            return (facts.descend(statement, self.body),)
        return self.nest(nest, facts)

    def nest(self, nest: Map, facts: Facts) -> Body:
        found = carried(nest, facts, self.declarations.containers)
        if not any(ordered for _, ordered in found.values()):
            reducing = tuple(axis for axis in nest.axes if found[axis.name].reduced)
            targets = frozenset().union(*(reduced for reduced, _ in found.values()))
            if in_scalars(nest, targets, self.declarations.containers):
                return (facts.descend(nest, self.body),)
            if (result := self.reduction(nest, reducing, targets, facts)) is not None:
                return result
        first, *rest = nest.axes
        within = facts.within((first,))
        body = self.nest(replace(nest, axes=tuple(rest)), within) if rest else self.body(nest.body, within)
        outer = Map((first,), body, locals=() if rest else nest.locals, source=nest.source)
        reduced, ordered = found[first.name]
        return (outer,) if not ordered and in_scalars(outer, reduced, self.declarations.containers) else in_order(outer)

    def reduction(self, nest: Map, reducing: tuple[Axis, ...], targets: frozenset[str], facts: Facts) -> Body | None:
        """Move the reducing axes inward and let them combine into scalars, if each target stays put under them."""
        kept = tuple(axis for axis in nest.axes if axis not in reducing)
        within = facts.within(kept)
        inner = replace(nest, axes=reducing)
        moving = {name for statement in walk((inner,)) for name in statement.bound}
        uses = list(accesses((inner,), within, targets))
        depth = len(within.ranges) + len(reducing)
        for use in uses:
            # The target will be touched even if the loops are empty, so it must be one that exists then too.
            sure = not self.declarations[use.memlet.container].view.shape or (
                use.certain and len(use.facts.ranges) == depth
            )
            if not sure or not use.memlet.symbols.isdisjoint(moving):
                return None

        sums = {use.memlet: None for use in uses}
        partial = {m: self.declarations.add("partial", Scalar(working_dtype(m.dtype))) for m in sums}

        def redirect(statement: Statement) -> Body:
            if isinstance(statement, Tasklet) and (scalar := partial.get(statement.output)):
                output = scalar.at(combine=statement.output.combine)
                return (replace(statement, output=output, value=cast(statement.value, scalar.dtype)),)
            return (statement,)

        source = nest.source
        body: Body = (
            *(Tasklet(s.at(), identity(m.combine or "", s.dtype), source=source) for m, s in partial.items()),
            within.descend(replace(inner, body=splice(inner.body, redirect)), self.body),
            *(Tasklet(m, cast(Read(s.dtype, s.at()), m.dtype), source=source) for m, s in partial.items()),
        )
        axes = kept or (Axis(self.declarations.names.fresh("once"), 1),)
        result: Statement = Map(axes, body, locals=tuple(scalar.name for scalar in partial.values()), source=source)
        for axis in reducing:
            if not facts.nonnegative(axis.extent - 1):
                result = IfElse(index_value(axis.extent) > 0, (result,), source=source)
        return (result,)
