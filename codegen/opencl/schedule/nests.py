"""The OpenCL schedule: what runs on the host, and which kind of kernel each map becomes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.emit.host import is_host_value
from sdfg.codegen.opencl.loops import Kernel, bound
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.choice import choose_teams, chunk_size, direction
from sdfg.codegen.opencl.schedule.context import Context, exceeds, operations
from sdfg.codegen.opencl.schedule.flat import flat_kernel, through_tiles
from sdfg.codegen.opencl.schedule.grids import grid_kernel
from sdfg.codegen.opencl.schedule.matmul import is_tiled, product_kernel, split_depth
from sdfg.codegen.opencl.schedule.one_pass import Chunks, fewer_passes
from sdfg.codegen.opencl.schedule.scans import scan_in_chunks
from sdfg.codegen.opencl.schedule.scatter import as_scatter, in_parallel
from sdfg.codegen.opencl.schedule.serial import serial
from sdfg.codegen.opencl.schedule.sort import sort_kernels
from sdfg.codegen.opencl.schedule.storage import Storage, local_sizes
from sdfg.codegen.opencl.schedule.teams import Shared, Teams, as_shared, can_cooperate, shared_loops, team_kernel
from sdfg.codegen.reductions import accurate_sums, in_chunks
from sdfg.codegen.restructure import Distribution, arrange, can_distribute, reduced_scalars
from sdfg.ir.access import exits
from sdfg.ir.contraction import as_contraction, contractions, volume
from sdfg.ir.expr import Expr, constant, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, maximum, symbols_of
from sdfg.ir.nodes import Body, Break, Check, For, IfElse, Let, LibraryNode, Map, Statement, Tasklet, While, walk
from sdfg.ir.rewrite import splice
from sdfg.ir.threads import Grid
from sdfg.ir.types import BOOL, View
from sdfg.passes.parallelize import in_order

MOST_PARAMETERS = 64  # OpenCL promises room for 128, and symbols need some


class Scheduler:
    """Without `optimize`, everything runs in order on one thread."""

    def __init__(self, context: Context, optimize: bool) -> None:
        self.context, self.declarations, self.optimize = context, context.declarations, optimize

    def body(self, body: Body, facts: Facts) -> Body:
        return tuple(new for unit in self.units(body, facts) for new in self.unit(unit, facts))

    def units(self, body: Body, facts: Facts) -> Body:
        """The statements, with each run of those that can share one work-group as a map without axes."""
        units: Body = ()
        for joins, run in groupby(body, lambda statement: self.joins(statement, facts)):
            statements = tuple(run)
            units += tuple(_in_runs(statements)) if joins else statements
        return units

    def joins(self, statement: Statement, facts: Facts) -> bool:
        inner = list(walk((statement,)))
        if isinstance(statement, Check):
            return not is_host_value(statement.condition)
        if exits(statement) or any(isinstance(s, LibraryNode | Grid) for s in inner):
            return False
        if not statement.children:
            return True
        if local_sizes(self.context, Map((), (statement,)), facts) is None:
            return False
        if not self.optimize:
            return True
        if as_shared(self.context, statement, facts):
            return bool(reduced_scalars(statement, self.declarations))
        if any(as_scatter(self.context, s, within) for s, within in _with_facts((statement,), facts)):
            return False
        loops = list(shared_loops(self.context, (statement,), facts))
        limit = tuning.ONE_GROUP if can_cooperate((statement,)) else tuning.ONE_GROUP // self.context.group
        return not any(exceeds(operations((loop.nest,), loop.facts), limit, loop.facts) for loop in loops)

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
            case While(condition, body) if not is_host_value(condition):
                leave = IfElse(~condition, (Break(),), source=statement.source)
                return self.unit(replace(statement, condition=constant(True, BOOL), body=(leave, *body)), facts)
            case IfElse(value) | Let(_, value) if not is_host_value(value):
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
        contraction = as_contraction(nest)
        if contraction and not sizes and is_tiled(context, contraction, facts):
            if size := split_depth(context, contraction, facts):
                return self.in_stages(nest, {id(s): size for s in nest.body if s.children}, facts, across=False)
            return product_kernel(context, contraction, facts)
        if not contraction and can_distribute(nest, self.declarations) and (parts := self.around_products(nest, facts)):
            return parts
        if tiled := through_tiles(context, nest, facts):
            return team_kernel(context, tiled, facts, local_sizes(context, tiled, facts) or {}, Teams(context.group, 1))
        return self.rows(nest, facts, sizes)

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
        if sizes is None or not all(self.joins(statement, facts) for statement in run.body):
            return scope(self.body(run.body, facts), run.locals)
        context.detailed = exceeds(operations((run,), facts), tuning.DETAILED, facts)
        if self.optimize:
            tidied = self.tidy(Map((), (*run.body, Map((), ())), locals=run.locals), facts)
            if chunks := self.long_loops(tidied, facts, None):
                cut, _ = self.cut(*fewer_passes(context, tidied, chunks), facts)
                return scope(self.body(cut.body, facts), cut.locals)
            loops = list(shared_loops(context, tidied.body, facts))
            if can_cooperate(run.body) and (teams := choose_teams(context, tidied, loops, facts, None)):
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
        if can_distribute(nest, self.declarations) and (chunks := self.long_loops(nest, facts, way)):
            return self.in_stages(*fewer_passes(context, nest, chunks), facts, across=way == "columns")
        if can_cooperate(nest.body) and (teams := choose_teams(context, nest, loops, facts, way)):
            return team_kernel(context, nest, facts, sizes, teams)
        return flat_kernel(context, nest, facts, sizes)

    def long_loops(self, nest: Map, facts: Facts, way: str | None) -> Chunks:
        """The size of a chunk for each inner loop that needs more than one team, by the loop's id."""
        loops = (as_shared(self.context, statement, facts.within(nest)) for statement in nest.body)
        fixed = (loop for loop in loops if loop and symbols_of(*loop.nest.indices).isdisjoint(nest.bound))
        found = {id(loop.statement): chunk_size(self.context, nest, loop, facts, way) for loop in fixed}
        return {key: size for key, size in found.items() if size}

    def cut(self, nest: Map, chunks: Chunks, facts: Facts) -> tuple[Map, list[Statement]]:
        """The map with its long loops in stages, and those stages that are plain maps."""
        body: Body = ()
        wide: list[Statement] = []
        locals = nest.locals
        for statement in nest.body:
            loop = as_shared(self.context, statement, facts.within(nest)) if id(statement) in chunks else None
            stages, arrays = self.stages(loop, chunks[id(statement)]) if loop else ((statement,), ())
            body, locals = body + stages, locals + arrays
            wide += (s for s in stages if loop and isinstance(s, Map) and not reduced_scalars(s, self.declarations))
        return replace(nest, body=_started_late(body), locals=locals), wide

    def stages(self, loop: Shared, size: Index) -> tuple[Body, tuple[str, ...]]:
        nest = loop.nest
        if isinstance(loop.statement, For):
            return scan_in_chunks(nest, size, self.declarations, loop.facts)
        if not reduced_scalars(nest, self.declarations):
            return (nest,), ()
        rows = maximum(size // maximum(volume(nest.axes[1:]), 1), 1)
        first, second, parts = in_chunks(nest, nest.axes[0], loop.facts.simplify(rows), self.declarations)
        return (first, second), parts

    def in_stages(self, nest: Map, chunks: Chunks, facts: Facts, across: bool) -> Body:
        cut, wide = self.cut(nest, chunks, facts)
        stages = Distribution(cut, self.declarations, nest.indices, across, lambda s: any(s is other for other in wide))
        body = self.parts(stages, facts)
        first = next(statement for statement in walk(body) if isinstance(statement, Kernel))
        return splice(body, lambda statement: (self.backwards(first) if statement is first else statement,))

    def backwards(self, kernel: Kernel) -> Kernel:
        """It ends where the next pass over the same memory starts, which then finds that part cached."""
        groups = self.context.axis("group", kernel.groups.extent)
        return replace(kernel, groups=groups, body=bound(kernel.groups, groups.extent - 1 - groups.at, kernel.body))

    def parts(self, distribution: Distribution, facts: Facts) -> Body:
        return distribution.body(lambda part: self.nest(part, facts))

    def around_products(self, nest: Map, facts: Facts) -> Body | None:
        """Matrix products among row-wise work get kernels of their own."""

        def is_product(statement: Statement) -> bool:
            found = contractions(statement, (nest,)) if isinstance(statement, Map) else ()
            fixed = symbols_of(*statement.indices).isdisjoint(nest.bound)
            return fixed and any(is_tiled(self.context, each, facts) for each in found)

        if (len(nest.body) == 1 and not nest.locals) or not any(map(is_product, nest.body)):
            return None
        return self.parts(Distribution(nest, self.declarations, nest.indices, False, is_product), facts)


def _in_runs(body: Body) -> Iterator[Map]:
    """Maps without axes, each of which touches no more containers than a kernel can take."""
    start, touched = 0, frozenset[str]()
    for position, statement in enumerate(body):
        shared = statement.touches - statement.private
        if position > start and len(touched | shared) > MOST_PARAMETERS:
            yield Map((), body[start:position])
            start, touched = position, frozenset()
        touched |= shared
    yield Map((), body[start:])


def _started_late(body: Body) -> Body:
    """Each constant is stored just before its first use, so that it needs no kernel of its own."""
    result: list[Statement] = []
    waiting: list[Statement] = []
    for statement in body:
        result += (start for start in waiting if start.writes & statement.touches)
        waiting = [start for start in waiting if not start.writes & statement.touches]
        is_start = type(statement) is Tasklet and not statement.reads and statement.output.view == View()
        (waiting if is_start else result).append(statement)
    return (*result, *waiting)


def _with_facts(body: Body, facts: Facts) -> Iterator[tuple[Statement, Facts]]:
    """The statements outside maps."""
    for statement in body:
        yield statement, facts
        for inner, within in facts.scopes(statement) if not isinstance(statement, Map) else ():
            yield from _with_facts(inner, within)
