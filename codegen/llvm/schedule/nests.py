"""The CPU schedule: what to do with each map, from the outside in."""

from dataclasses import replace

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.choice import Chooser, native_lanes
from sdfg.codegen.llvm.schedule.grids import schedule_grid
from sdfg.codegen.llvm.schedule.jam import jam
from sdfg.codegen.llvm.schedule.lanes import Vectorizer
from sdfg.codegen.llvm.schedule.matmul import multiply
from sdfg.codegen.llvm.schedule.product import Product
from sdfg.codegen.llvm.schedule.steered import steer
from sdfg.codegen.llvm.schedule.threads import share
from sdfg.codegen.loops import scope
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.reductions import SUM_BLOCK, in_blocks, in_chunks, is_float_sum, until_decided
from sdfg.codegen.restructure import Distribution, arrange, can_distribute, part, reduced_scalars, tile, tiles
from sdfg.ir.contraction import as_contraction, contractions, volume
from sdfg.ir.cost import estimate, likely, work
from sdfg.ir.dependence import reads_ahead
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv, maximum, minimum, symbols_of
from sdfg.ir.nodes import Axis, Body, For, Map, Statement
from sdfg.ir.threads import Grid
from sdfg.passes.scope import Declarations


class Scheduler:
    def __init__(self, declarations: Declarations, cpu: Cpu) -> None:
        self.declarations, self.cpu = declarations, cpu
        private = frozenset().union(*(statement.private for statement in declarations.graph.body))
        self.in_memory = declarations.graph.containers.keys() - private  # all others stay in the caches
        self.chooser = Chooser(declarations, cpu)
        self.vectorizer = Vectorizer(declarations, cpu, self.in_memory)

    def body(self, body: Body, facts: Facts, threads: bool = False) -> Body:
        return tuple(new for old in body for new in self.statement(old, facts, threads))

    def statement(self, statement: Statement, facts: Facts, threads: bool) -> Body:
        if isinstance(statement, Grid):
            return schedule_grid(statement, self.declarations, facts, threads, self.body)
        if isinstance(statement, Map) and statement.steered:
            return steer(self, statement, facts, threads)
        if isinstance(statement, Map):
            statement = arrange(statement, facts, self.in_memory)
            if statement.axes:
                return self.nest(
                    statement, facts, threads and likely(work((statement,), facts), 2 * tuning.GRAIN, facts)
                )
        if isinstance(statement, For) and (scan := self.vectorizer.scan(statement, facts)):
            return (scan,)
        if isinstance(statement, For) and reads_ahead(statement, facts):
            row = Map((Axis(statement.name, statement.stop),), statement.body, source=statement.source)
            return (self.vectorizer.lanes(row, facts),)
        return (facts.descend(statement, lambda inner, within: self.body(inner, within, threads)),)

    def nest(self, nest: Map, facts: Facts, threads: bool) -> Body:
        contraction = as_contraction(nest)
        if contraction and (product := Product.plan(contraction, self.cpu, facts)):
            if threads and product.is_small and (stages := self.share_inner_loops(nest, None, facts)):
                return stages
            return multiply(product, threads, self.declarations, self.body)
        if not contraction and any(contractions(nest)):
            return self.around_products(nest, facts, threads)
        lane = self.chooser.choose(nest, facts).axis
        if lane is None:
            nest = jam(nest, self.declarations, facts) or nest
        if not threads:
            return self.on_one_thread(nest, lane, facts)
        if reduced_scalars(nest, self.declarations):
            first, second, parts = self.chunks(nest, facts)
            return scope(self.on_threads(first, None, facts) + self.body((second,), facts), parts)
        return self.share_inner_loops(nest, lane, facts) or self.on_threads(nest, lane, facts)

    def on_one_thread(self, nest: Map, lane: Axis | None, facts: Facts) -> Body:
        ordered = tuple(sorted(nest.axes, key=lambda axis: axis == lane))
        if nest.axes and is_float_sum(nest, self.declarations):
            width = self.vectorizer.widths(replace(nest, axes=(lane,)), lane.extent, facts)[0] if lane else 1
            if blocked := in_blocks(replace(nest, axes=ordered), SUM_BLOCK * width, self.declarations, facts):
                return self.on_one_thread(blocked, None, facts)
        if lane and (
            search := until_decided(replace(nest, axes=ordered), tuning.SEARCH_BLOCK, self.declarations, facts)
        ):
            return (facts.descend(search, self.body),)
        return self.vectorizer.nest(nest, lane, facts) if lane else (facts.descend(nest, self.body),)

    def on_threads(self, nest: Map, lane: Axis | None, facts: Facts) -> Body:
        """Give the threads as few axes as make enough pieces. Those that the lanes work along go in tiles."""
        across = self.vectorizer.transposed_axis(nest, lane, facts) if lane else None
        shared: list[Axis] = []
        for axis in sorted(nest.axes, key=lambda axis: (axis == lane, axis == across)):
            if shared and likely(
                volume(tuple(shared)), tuning.FEW_PIECES if axis == lane else tuning.ENOUGH_PIECES, facts
            ):
                break
            if axis in (lane, across):
                size = self.lane_tile(nest, axis, facts) if axis == lane else tuning.CACHE_LINE
                outer, nest = tile(nest, axis, size, self.declarations)
                lane = next(other for other in nest.axes if lane and other.name == lane.name)
                shared.append(outer)
            else:
                shared.append(axis)
                nest = replace(nest, axes=tuple(other for other in nest.axes if other != axis))
        each = work((nest,), Facts(sizes=facts.sizes).within(shared))
        nesting = Nesting(facts, self.declarations.names)
        share(nesting, tuple(shared), each)
        return nesting.close(self.on_one_thread(nest, lane, nesting.facts))

    def lane_tile(self, nest: Map, lane: Axis, facts: Facts) -> int:
        """A power of two that is a fraction of the grain's work, in whole vectors and cache lines."""
        if self.vectorizer.walks_columns(nest, lane, facts):
            return self.vectorizer.strip_width(nest) // (
                1 if likely(lane.extent, 4 * self.vectorizer.strip_width(nest), facts) else 4
            )
        each = estimate(work(nest.body, facts.within(nest)), facts)
        return max(1 << (max(tuning.GRAIN // 2 // each, 1).bit_length() - 1), 4 * native_lanes(nest.body, self.cpu))

    def chunks(self, nest: Map, facts: Facts) -> tuple[Map, Map, tuple[str, ...]]:
        axis = next((a for a in nest.axes if likely(a.extent, tuning.FEW_PIECES, facts)), nest.axes[0])
        size: Index = ceildiv(axis.extent, tuning.CHUNKS)
        if axis == nest.axes[-1] and not nest.has_loops:
            size = ceildiv(size, tuning.LEAST_CHUNK) * tuning.LEAST_CHUNK
        return in_chunks(nest, axis, maximum(size, 1), self.declarations)

    def share_inner_loops(self, nest: Map, lane: Axis | None, facts: Facts) -> Body | None:
        """A map with too few iterations for the threads becomes several, which share the maps inside it too."""
        within = facts.within(nest)
        inner = [s for s in nest.body if isinstance(s, Map) and symbols_of(*s.indices).isdisjoint(nest.bound)]
        if not inner or not can_distribute(nest, self.declarations):
            return None
        pieces = tuning.FEW_PIECES * (self.lane_tile(nest, lane, facts) if lane else 1)
        if likely(volume(nest.axes), pieces, facts):
            return None
        long = [s for s in inner if likely(work((s,), within) * volume(nest.axes), 8 * tuning.GRAIN, within)]
        if lane is None and not any(likely(work((s,), within), 4 * tuning.GRAIN, within) for s in long):
            return None
        body: list[Statement] = []
        alone: list[Statement] = []
        locals = nest.locals
        for statement in nest.body:
            if not any(statement is other for other in long):
                body.append(statement)
            elif not reduced_scalars(statement, self.declarations):
                body.append(statement)
                alone.append(statement)
            elif isinstance(statement, Map) and likely(volume(statement.axes), 2 * tuning.LEAST_CHUNK, within):
                first, second, parts = self.chunks(arrange(statement, within), within)
                body, alone, locals = [*body, first, second], [*alone, first], locals + parts
            else:
                body.append(statement)
        if not alone:
            return None
        spread = Distribution(
            replace(nest, body=tuple(body), locals=locals),
            self.declarations,
            nest.indices,
            interleave=lane is not None,
            alone=lambda statement: any(statement is other for other in alone),
        )

        def finish(part: Map) -> Body:
            part = arrange(part, facts, self.in_memory)
            if not likely(work((part,), facts), 2 * tuning.GRAIN, facts):
                return self.body((part,), facts)
            if (contraction := as_contraction(part)) and (product := Product.plan(contraction, self.cpu, facts)):
                return multiply(product, True, self.declarations, self.body)
            return self.on_threads(part, self.chooser.choose(part, facts).axis, facts)

        return spread.body(finish)

    def around_products(self, nest: Map, facts: Facts, threads: bool) -> Body:
        """Matrix products among row-wise work need several rows at once, so each statement runs on a tile of rows."""
        sides = {axis for found in contractions(nest) for axis in found.rows + found.columns}
        rows = next((axis for axis in reversed(nest.axes) if axis in sides), None)
        if rows is None or not can_distribute(nest, self.declarations):
            return (
                threads and (self.share_inner_loops(nest, None, facts) or self.on_threads(nest, None, facts))
            ) or self.on_one_thread(nest, None, facts)

        def is_product(statement: Statement) -> bool:
            return isinstance(statement, Map) and any(contractions(statement, (nest,)))

        thin = all(found.is_thin(facts) for found in contractions(nest))
        enough = likely(volume(nest.axes), 4 * tuning.FUSED_ROWS[0], facts) and likely(
            rows.extent, tuning.FEW_PIECES, facts
        )
        if not (thin and enough):
            whole = Distribution(nest, self.declarations, nest.indices, interleave=False, alone=is_product)
            return whole.body(lambda part: self.part_of_products(part, facts, threads))
        # The last tile may go back over rows that are done, if doing them again changes nothing.
        repeatable = (nest.reads & nest.writes) <= nest.private
        fitting = (n for n in tuning.FUSED_ROWS if facts.nonnegative(9 * rows.extent - 8 * n * ceildiv(rows.extent, n)))
        full = next((n for n in fitting if facts.nonnegative(rows.extent - n)), None) if repeatable else None
        size = full or tuning.FUSED_ROWS[0]
        nesting = Nesting(facts, self.declarations.names)
        axis, start, length = tiles(nesting.names.fresh("tile"), rows.extent, size)
        outer = (*(other for other in nest.axes if other != rows), axis)
        share(nesting, outer, tuning.GRAIN) if threads else nesting.loop(*outer)
        if full and length != full:
            start, length = nesting.size("top", minimum(start, rows.extent - full), rows.extent - full, 0), full
        block = part(replace(nest, axes=(rows,)), rows, start, nesting.size("height", length, size))
        spread = Distribution(block, self.declarations, (size,), interleave=True, alone=is_product)
        return nesting.close(spread.body(lambda piece: self.part_of_products(piece, nesting.facts, False)))

    def part_of_products(self, part: Map, facts: Facts, threads: bool) -> Body:
        if arrange(part, facts).body == part.body and not as_contraction(part) and any(contractions(part)):
            return self.on_one_thread(part, None, facts)  # it cannot be taken apart any further
        return self.body((part,), facts, threads)
