"""The OpenCL schedule: what runs on the host, and which kind of kernel each map becomes."""

from dataclasses import replace

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.loops import Kernel
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.choice import choose_teams, direction
from sdfg.codegen.opencl.schedule.chunks import in_stages, last_apart
from sdfg.codegen.opencl.schedule.context import Context, exceeds, operations
from sdfg.codegen.opencl.schedule.flat import flat_kernel, through_tiles
from sdfg.codegen.opencl.schedule.grids import grid_kernel
from sdfg.codegen.opencl.schedule.launches import backwards, together
from sdfg.codegen.opencl.schedule.products import Products
from sdfg.codegen.opencl.schedule.recomputing import without_array
from sdfg.codegen.opencl.schedule.scatter import as_scatter, in_parallel
from sdfg.codegen.opencl.schedule.serial import serial
from sdfg.codegen.opencl.schedule.sort import sort_kernels
from sdfg.codegen.opencl.schedule.storage import Storage, local_sizes
from sdfg.codegen.opencl.schedule.tallies import in_shared_memory
from sdfg.codegen.opencl.schedule.teams import Teams, can_cooperate, shared_loops, team_kernel
from sdfg.codegen.opencl.schedule.units import Units
from sdfg.codegen.reductions import accurate_sums
from sdfg.codegen.restructure import Distribution, arrange, can_distribute, one_of, reduced_scalars
from sdfg.ir.expr import Expr, constant, index_value, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, symbols_of
from sdfg.ir.nodes import Body, Break, For, IfElse, Let, LibraryNode, Map, Statement, Tasklet, While, walk
from sdfg.ir.rewrite import splice
from sdfg.ir.threads import Grid
from sdfg.ir.types import BOOL
from sdfg.passes.parallelize import in_order


class Scheduler:
    """Without `optimize`, everything runs in order on one thread."""

    def __init__(self, context: Context, units: Units, optimize: bool) -> None:
        self.context, self.declarations, self.units, self.optimize = context, context.declarations, units, optimize
        self.products = Products(context, self.nest)

    def body(self, body: Body, facts: Facts) -> Body:
        return sum(self.parts(self.units.of(body, facts), facts), ())

    def parts(self, units: Body, facts: Facts) -> list[Body]:
        """What runs for each unit. That is nothing for one whose kernel has joined the next."""
        parts = [self.unit(unit, facts) for unit in units]
        return together(self.context, parts, facts) if self.optimize else parts

    def unit(self, statement: Statement, facts: Facts) -> Body:
        match statement:
            case Map():
                return self.nest(statement, facts)
            case Grid():
                return grid_kernel(self.context, statement, facts, self.optimize)
            case LibraryNode():
                return sort_kernels(self.context, statement, facts, lambda body: self.body(body, facts))
            case For() if self.optimize and (scatter := as_scatter(self.context, statement, facts)):
                return self.body(in_parallel(self.context, *scatter, facts), facts)
            case While(condition, body) if not self.units.can_fetch(condition):
                leave = IfElse(~condition, (Break(),), source=statement.source)
                return self.unit(replace(statement, condition=constant(True, BOOL), body=(leave, *body)), facts)
            case IfElse(value) | Let(_, value) if not self.units.can_fetch(value):
                return self.after_reading(statement, value, facts)
        return (facts.descend(statement, self.body),)

    def after_reading(self, statement: IfElse | Let, value: Expr, facts: Facts) -> Body:
        """A kernel computes the value that the host needs."""
        slot = self.context.scalar("value", value.dtype)
        compute = self.body((Tasklet(slot, value, source=statement.source),), facts)
        field = {"condition" if isinstance(statement, IfElse) else "value": read(slot)}
        return scope((*compute, replace(facts.descend(statement, self.body), **field)), (slot.container,))  # type: ignore[arg-type]

    def nest(self, nest: Map, facts: Facts) -> Body:
        context = self.context
        nest = self.tidy(nest, facts) if self.optimize and nest.axes else nest
        sizes = local_sizes(context, nest, facts)
        if not nest.axes:
            return self.run(nest, facts, sizes)
        if sizes is None or any(isinstance(statement, LibraryNode | Grid) for statement in walk(nest.body)):
            return tuple(facts.descend(loop, self.body) for loop in in_order(nest))
        if reduced_scalars(nest, self.declarations):
            return self.run(Map((), (nest,)), facts, sizes)

        context.detailed = exceeds(operations((nest,), facts), tuning.DETAILED, facts)
        if kernels := self.products.kernels(nest, facts, bool(sizes)):
            return kernels
        if can_cooperate(context, (nest,)) and (found := in_shared_memory(context, nest, facts)):
            pieces, room = found
            if facts.nonnegative(room):
                return self.by_groups(pieces, facts)
            return (IfElse(index_value(room) >= 0, self.by_groups(pieces, facts), self.rows(nest, facts, sizes)),)
        if tiled := through_tiles(context, nest, facts):
            return self.by_groups(tiled, facts)
        return self.rows(nest, facts, sizes)

    def by_groups(self, nest: Map, facts: Facts) -> Body:
        """A work-group to each iteration."""
        sizes = local_sizes(self.context, nest, facts) or {}
        return team_kernel(self.context, nest, facts, sizes, Teams(self.context.group, 1))

    def tidy(self, nest: Map, facts: Facts) -> Map:
        """The map and those inside it arranged, and without scopes between them."""
        private = nest.private

        def inside(body: Body, within: Facts) -> Body:
            result: Body = ()
            for statement in body:
                if type(statement) is not Map:
                    result += (within.descend(statement, inside),)
                elif (inner := arrange(statement, within, private)).axes:
                    result += (inner,)
                elif symbols_of(*(n for name in inner.locals for n in self.declarations[name].view.shape)):
                    result += (within.descend(inner, inside),)
                else:
                    hoisted.extend(inner.locals)
                    result += inside(inner.body, within)
            return result

        hoisted: list[str] = []
        nest = arrange(nest, facts, private)
        nest = facts.descend(nest, inside)
        return replace(nest, locals=(*nest.locals, *hoisted))

    def run(self, run: Map, facts: Facts, sizes: dict[str, Index] | None) -> Body:
        """Statements outside any map."""
        context = self.context
        if sizes is None or not all(self.units.joins(statement, facts) for statement in run.body):
            return scope(self.body(run.body, facts), run.locals)
        context.detailed = exceeds(operations((run,), facts), tuning.DETAILED, facts)
        if self.optimize:
            tidied = self.tidy(Map((), (*run.body, Map((), ())), locals=run.locals), facts)
            if stages := in_stages(context, tidied, facts, None):
                return scope(self.body(stages[0].body, facts), stages[0].locals)
            loops = list(shared_loops(context, tidied.body, facts))
            if can_cooperate(context, run.body) and (teams := choose_teams(context, tidied, loops, facts, None)):
                return team_kernel(context, tidied, facts, sizes, teams)
            body = serial(context, run.body, facts, run.private)
        else:
            body = accurate_sums(run.body, self.declarations, facts)
        storage = Storage(context, sizes, facts, context.axis("group", 1), context.axis("thread", 1))
        return storage.launch(scope(body, run.locals), "one thread")

    def rows(self, nest: Map, facts: Facts, sizes: dict[str, Index]) -> Body:
        context = self.context
        loops = list(shared_loops(context, nest.body, facts.within(nest)))
        way = direction(nest, loops)
        if can_distribute(nest, self.declarations) and (stages := in_stages(context, nest, facts, way)):
            return self.passes(*stages, facts, across=way == "columns")
        if context.detailed and (parts := last_apart(nest, loops, facts)):
            return sum((self.nest(part, facts) for part in parts), ())
        held = tuning.HELD * (context.group // tuning.COLUMNS if way == "columns" else context.gpu.threads)
        for name in (name for name in nest.locals if exceeds(sizes.get(name, 1), held, facts)):
            if (shorter := without_array(nest, name)) is not nest:
                return self.nest(shorter, facts)
        if can_cooperate(context, nest.body) and (teams := choose_teams(context, nest, loops, facts, way)):
            return team_kernel(context, nest, facts, sizes, teams)
        return flat_kernel(context, nest, facts, sizes)

    def passes(self, nest: Map, wide: list[Statement], facts: Facts, across: bool) -> Body:
        """Kernels for the stages of a map, of which the `wide` ones run alone."""
        stages = Distribution(nest, self.declarations, nest.indices, across, one_of(wide))
        body = stages.body(lambda part: self.nest(part, facts))
        first = next(statement for statement in walk(body) if isinstance(statement, Kernel))
        # It ends where the next pass over the same memory starts, which then finds that part cached.
        return splice(body, lambda statement: (backwards(self.context, first) if statement is first else statement,))
