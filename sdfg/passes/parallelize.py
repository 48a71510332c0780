"""Makes maps of exactly those loops whose iterations are provably independent, and runs all others in order.

    for k: for i: y[i] = y[i] + a[k, i]      =>      map i: s = 0; map k: s += a[k, i]; y[i] += s

Afterwards a map shares nothing between its iterations except scalars that it only combines into. Maps that
are steered by hand are the exception: they stay as they are, and their scheduler proves what it needs.
"""

from dataclasses import replace

from sdfg.ir.access import accesses, exits
from sdfg.ir.contraction import contractions, volume
from sdfg.ir.cost import SHORT, iterations, likely
from sdfg.ir.dependence import Carried, carried, in_scalars
from sdfg.ir.expr import Expr, Memlet, Read, apply, cast, identity, index_value, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import symbol, symbols_of
from sdfg.ir.nodes import Axis, Body, For, IfElse, Map, Schedule, Source, Statement, Tasklet, walk
from sdfg.ir.rewrite import Substitute, splice
from sdfg.ir.types import Scalar, working_dtype
from sdfg.passes.combines import with_combines
from sdfg.passes.dead_code import may_raise
from sdfg.passes.scope import Declarations, KnownScalars, local_values

SUNK = 2  # the arithmetic of a scalar that may be repeated in an inner loop, to make a reduction of the outer one


def parallelize(graph: Graph, facts: Facts) -> Graph:
    declarations = Declarations(graph)
    body = splice(graph.body, with_combines)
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
        case _ if loop.has_effects:
            return None
        case Map(independent=True):
            return loop
        case For(name, start, _, step, body) if not any(map(exits, body)):
            if (start, step) != (0, 1):
                body = Substitute({name: start + step * symbol(name)}).body(body)
            return as_map(Map((Axis(name, iterations(loop)),), body, locals=loop.locals, source=loop.source))
        case Map(axes, (inner,)) if not loop.locals and (nested := as_map(inner)) and not nested.independent:
            is_rectangle = symbols_of(*nested.indices).isdisjoint(loop.bound)
            return replace(nested, axes=axes + nested.axes) if is_rectangle else loop
        case Map():
            return loop
    return None


def _added(target: Memlet, value: Expr, source: Source | None) -> Tasklet:
    """Only a scalar can be reduced any further, and a matrix product needs a plain store to its elements."""
    if not target.view.shape:
        return Tasklet(target, value, source=source)
    return Tasklet(replace(target, combine=None), apply(target.combine or "", read(target), value), source=source)


def sunk(loop: Statement) -> Statement:
    """Cheap scalars moved into the one loop that follows them, which makes a perfect nest of the two."""
    match loop:
        case For(body=(*before, Map() | For() as inner)) if before and not inner.has_loops:
            values = local_values(loop, SUNK)
            if len(values) == len(before) == len(loop.locals) and not any(map(may_raise, before)):
                return replace(loop, body=(KnownScalars(values).statement(inner),), locals=())
    return loop


def _split(nest: Map, containers: frozenset[str]) -> tuple[Map, Map] | None:
    """The statements that are tied to these containers, and the others, if neither touches what the other writes."""
    if may_raise(nest):  # both would have to stop at the same iteration
        return None
    tied, known = set(containers), 0
    while known < (known := len(tied)):
        tied.update(*(each.touches & nest.writes for each in nest.body if not tied.isdisjoint(each.touches)))
    first, second = (
        replace(
            nest,
            body=tuple(each for each in nest.body if tied.isdisjoint(each.touches) == is_free),
            locals=tuple(name for name in nest.locals if (name not in tied) == is_free),
        )
        for is_free in (False, True)
    )
    return (first, second) if first.body and second.body else None


def _sides_of_products(nest: Map, facts: Facts) -> set[Axis]:
    """The axes that a register tile needs, so that no other loop may come between them and their sums."""
    products = (each for each in contractions(nest) if likely(volume(each.depth), SHORT + 1, facts))
    return {axis for each in products for axis in each.rows + each.columns}


class _Parallelizer:
    def __init__(self, declarations: Declarations) -> None:
        self.declarations = declarations
        loops = (statement for statement in walk(declarations.graph.body) if isinstance(statement, For))
        self.sources = {loop.name: loop.source for loop in loops}  # a map over several loops keeps only one line

    def body(self, body: Body, facts: Facts) -> Body:
        return tuple(new for old in body for new in self.statement(old, facts))

    def statement(self, statement: Statement, facts: Facts) -> Body:
        if statement.has_effects and isinstance(statement, Map):
            return self.body(in_order(statement), facts)
        if statement.steered and isinstance(statement, Map):  # one around a steered map is steered from now on too
            statement = replace(statement, schedule=statement.schedule or Schedule())
        nest = None if statement.steered else as_map(statement)
        if nest and (perfect := sunk(statement)) is not statement and (deeper := as_map(perfect)):
            found = carried(deeper, facts, self.declarations.containers)
            is_reduction = found[deeper.axes[0].name].reduced and not any(ordered for _, ordered in found.values())
            nest = deeper if is_reduction and len(deeper.axes) > 1 else nest
        if nest is None or nest.independent:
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
        ordered = frozenset().union(*(each.ordered for each in found.values()))
        # Steps that update several arrays, each by itself, become a loop for each, which may then go inside its map.
        is_steps = all(type(each) is Map for each in nest.body)
        first_part = nest.body[0].writes if is_steps and nest.body else ordered
        if ordered and (is_steps or not nest.has_loops) and (apart := _split(nest, first_part)):
            return tuple(new for each in apart for new in self.nest(each, facts))
        if found[nest.axes[0].name].ordered and (turned := self.free_axis_first(nest, found, facts)):
            return self.nest(turned, facts)
        first, *rest = nest.axes
        within = facts.within((first,))
        body = self.nest(replace(nest, axes=tuple(rest)), within) if rest else self.body(nest.body, within)
        outer = Map(
            (first,), body, locals=() if rest else nest.locals, source=self.sources.get(first.name, nest.source)
        )
        reduced, ordered = found[first.name]
        return (outer,) if not ordered and in_scalars(outer, reduced, self.declarations.containers) else in_order(outer)

    def free_axis_first(self, nest: Map, found: dict[str, Carried], facts: Facts) -> Map | None:
        """A sweep over independent lines becomes one map of sweeps, which threads and lanes share once for all."""
        sides = _sides_of_products(nest, facts)
        for axis in (axis for axis in nest.axes if not any(found[axis.name]) and axis not in sides):
            turned = replace(nest, axes=(axis, *(other for other in nest.axes if other != axis)))
            if not any(carried(turned, facts, self.declarations.containers)[axis.name]):
                return turned
        return None

    def reduction(self, nest: Map, reducing: tuple[Axis, ...], targets: frozenset[str], facts: Facts) -> Body | None:
        """Move the reducing axes inward and let them combine into scalars, if each target stays put under them."""
        kept = tuple(axis for axis in nest.axes if axis not in reducing)
        if _sides_of_products(replace(nest, axes=kept), facts.within(reducing)):
            return None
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
            *(_added(m, cast(Read(s.dtype, s.at()), m.dtype), source) for m, s in partial.items()),
        )
        axes = kept or (Axis(self.declarations.names.fresh("once"), 1),)
        result: Statement = Map(axes, body, locals=tuple(scalar.name for scalar in partial.values()), source=source)
        for axis in reducing:
            if not facts.nonnegative(axis.extent - 1):
                result = IfElse(index_value(axis.extent) > 0, (result,), source=source)
        return (result,)
