"""Gives an axis to the vector lanes, on one thread."""

from collections.abc import Set
from dataclasses import replace

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.choice import lane_stride, native_lanes, per_lane
from sdfg.codegen.loops import Lanes, scope
from sdfg.codegen.reductions import in_blocks, pairwise
from sdfg.codegen.restructure import Distribution, arrange, can_distribute, memlets, reduced_scalars, tile, unroll
from sdfg.ir.access import accesses, varying
from sdfg.ir.contraction import volume
from sdfg.ir.cost import SHORT, arithmetic, footprint, likely, trips
from sdfg.ir.dependence import carried, runs_in_step
from sdfg.ir.expr import Memlet, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, product, stride_of, symbols_of
from sdfg.ir.nodes import Axis, Body, For, Map, Statement, Tasklet, walk
from sdfg.ir.rewrite import MapMemlets, Substitute
from sdfg.ir.types import BOOL, Array
from sdfg.passes.scope import Declarations


class Vectorizer:
    def __init__(self, declarations: Declarations, cpu: Cpu, in_memory: Set[str]) -> None:
        self.declarations, self.cpu, self.in_memory = declarations, cpu, in_memory

    def nest(self, nest: Map, lane: Axis, facts: Facts) -> Body:
        others = tuple(axis for axis in nest.axes if axis != lane)
        if (across := self.transposed_axis(nest, lane, facts)) is not None:
            rest = tuple(axis for axis in others if axis != across)
            return (Map(rest, self.transposing(replace(nest, axes=(across, lane)), facts.within(rest))),)
        row, within = replace(nest, axes=(lane,)), facts.within(others)
        body = self.strips(row, within) if self.walks_columns(nest, lane, facts) else (self.lanes(row, within),)
        return (Map(others, body),)

    def lanes(self, row: Map, facts: Facts, widest: int | None = None) -> Lanes:
        """The loop for a map with one axis."""
        ((name, extent),) = row.axes
        row = self.staged(row, facts)
        body = self.inner_loops(row.body, facts.within(row))
        widths = self.widths(row, extent, facts, widest)
        streamed = self.streamed(row, facts) if widths[0] > 1 else None
        return Lanes(name, 0, extent, 1, body, locals=row.locals, widths=widths, streamed=streamed, source=row.source)

    def widths(self, row: Map, extent: Index, facts: Facts, widest: int | None = None) -> tuple[int, ...]:
        native, lane = native_lanes(row.body, self.cpu), row.bound[0]
        own = per_lane(row, lane)
        in_memory = [m for m in memlets(row.body) if m.container not in row.private and lane_stride(m, lane, own) != 0]
        cost = sum(arithmetic(value) for statement in walk(row.body) for value in statement.expressions)
        vectors = next((count for limit, count in tuning.UNROLL if cost <= limit), 1)
        if not row.has_loops:
            # Lanes that are fetched one by one make a long body by themselves.
            vectors = vectors if all(lane_stride(m, lane, own) in (-1, 1, 2) for m in in_memory) else 1
        elif any(lane_stride(memlet, lane, own) != 1 for memlet in in_memory):
            vectors = min(vectors, 2)
        while vectors > 1 and vectors * len(reduced_scalars(row, self.declarations)) > tuning.ACCUMULATORS:
            vectors //= 2
        if not likely(extent, SHORT + 1, facts):
            vectors = 1
        # LLVM takes a longer vector of bools apart lane by lane.
        has_bools = any(value.dtype == BOOL for statement in walk(row.body) for value in statement.expressions)
        wide = widest or min(native * vectors, self.cpu.vector_bytes if has_bools else 128)
        if isinstance(extent, int):
            native = min(native, 1 << (max(extent, 1) - 1).bit_length())
            wide = max(min(wide, 1 << max(extent, 1).bit_length() - 1), native)
        maskable = all(0 < self.cpu.masked_bytes <= memlet.dtype.itemsize for memlet in in_memory)
        native = min(native, wide)
        return tuple(dict.fromkeys((wide, native) if maskable else (wide, min(native, tuning.NARROW_LANES), 1)))

    def inner_loops(self, body: Body, facts: Facts) -> Body:
        """Loops that each lane runs by itself: short ones are written out, and long sums go in blocks."""
        result: list[Statement] = []
        for statement in body:
            if type(statement) is Map:
                statement = arrange(statement, facts)
                count = volume(statement.axes)
                if (
                    not statement.has_loops
                    and isinstance(count, int)
                    and count * len(statement.body) <= tuning.UNROLLED_STATEMENTS
                ):
                    result += scope(unroll(statement), statement.locals)
                    continue
                statement = pairwise(statement, self.declarations, facts)
            result.append(facts.descend(statement, self.inner_loops))
        return tuple(result)

    def has_even_loops(self, nest: Map, lane: str) -> bool:
        return nest.has_loops and runs_in_step(nest, lane, self.declarations.containers)

    def walks_columns(self, nest: Map, lane: Axis, facts: Facts) -> bool:
        """Would each vector of lanes run a long way through memory, skipping what the next one needs?"""
        if not self.has_even_loops(nest, lane.name) or not can_distribute(nest, self.declarations):
            return False
        within = facts.within(nest)
        for use in accesses(nest.body, within, nest.touches - nest.private):
            if stride_of(use.memlet.linear, lane.name) in (-1, 1) and likely(
                footprint(use, within), SHORT + 1, use.facts
            ):
                return likely(lane.extent, 8 * native_lanes(nest.body, self.cpu) + 1, facts)
        return False

    def strip_width(self, nest: Map) -> int:
        return tuning.STRIP_BYTES // self.cpu.vector_bytes * native_lanes(nest.body, self.cpu)

    def strips(self, row: Map, facts: Facts) -> Body:
        """Run the long loops outside a strip of columns, whose state waits in the cache."""
        width = self.strip_width(row)
        strips, strip = tile(row, row.axes[0], width, self.declarations)
        within = facts.within((strips,))
        long: set[int] = set()

        def mark(body: Body, facts: Facts) -> Body:
            result = []
            for statement in body:
                if type(statement) is Map and reduced_scalars(statement, self.declarations):
                    if not statement.has_loops:
                        statement = (
                            in_blocks(arrange(statement, facts), tuning.STRIP_ROWS, self.declarations, facts)
                            or statement
                        )
                    statement = pairwise(statement, self.declarations, facts)
                if isinstance(statement, Map | For):
                    statement = facts.descend(statement, mark)
                    if likely(trips(statement), SHORT + 1, facts) or statement.has_loops:
                        long.add(id(statement))
                result.append(statement)
            return tuple(result)

        strip = replace(strip, body=mark(strip.body, within.within(strip)))
        capacity = min(width, row.axes[0].extent) if isinstance(row.axes[0].extent, int) else width
        spread = Distribution(strip, self.declarations, (capacity,), interleave=True, enter=lambda s: id(s) in long)
        return (Map((strips,), self.finish(spread.body(), strip.axes, within)),)

    def finish(self, body: Body, axes: tuple[Axis, ...], facts: Facts) -> Body:
        """Give lanes to the maps over these axes."""
        return tuple(
            self.lanes(statement, facts)
            if isinstance(statement, Map) and statement.axes == axes
            else facts.descend(statement, lambda inner, within: self.finish(inner, axes, within))
            for statement in body
        )

    def staged(self, row: Map, facts: Facts) -> Map:
        """Fetch once what is strided across the lanes and that inner loops read many times."""
        if not self.has_even_loops(row, row.bound[0]):
            return row
        within, lane = facts.within(row), row.bound[0]
        copies: list[Statement] = []
        moves: dict[Memlet, Memlet] = {}
        for use in accesses(row.body, within, row.reads - row.writes):
            memlet, loops = use.memlet, varying(use, within)
            used = [name for name in loops if name in symbols_of(memlet.linear)]
            if lane_stride(memlet, lane, row.private) in (-1, 0, 1) or memlet.indirections or len(used) == len(loops):
                continue
            ranges = [use.facts.ranges[name] for name in loops]
            if memlet in moves or not use.certain or any(low != 0 or high is None for low, high in ranges):
                continue
            extents = {name: (high or 0) + 1 for name, (_, high) in zip(loops, ranges, strict=True)}
            axes = tuple(Axis(name, extents[name]) for name in used)
            plain = symbols_of(*extents.values()).isdisjoint(loops) and all(
                facts.nonnegative(n - 1) for n in extents.values()
            )
            if plain and likely(tuning.PRIVATE_ELEMENTS, volume(axes), facts):
                copy = self.declarations.add("staged", Array(memlet.dtype, [axis.extent for axis in axes]))
                moves[memlet] = copy.at(*(axis.at for axis in axes))
                copies.append(Map(axes, (Tasklet(moves[memlet], read(memlet)),)))
        if not moves:
            return row
        # The same memlet may stand under other loops of the same names, where the copy is not what it reads.
        ambiguous = {
            use.memlet
            for use in accesses(row.body, within, {memlet.container for memlet in moves})
            if use.memlet in moves
            and not all(map(use.facts.below, moves[use.memlet].direct_index, moves[use.memlet].view.shape))
        }
        body = MapMemlets({m.container for m in moves}, lambda m: m if m in ambiguous else moves.get(m, m)).body(
            row.body
        )
        return replace(row, body=(*copies, *body), locals=(*row.locals, *(new.container for new in moves.values())))

    def transposed_axis(self, nest: Map, lane: Axis, facts: Facts) -> Axis | None:
        """Another axis along which lie the neighbours of what the lanes have to gather or scatter."""
        if any(not isinstance(statement, Tasklet) for statement in nest.body):
            return None
        gathered = [
            memlet.linear
            for memlet in memlets(nest.body)
            if memlet.container not in nest.writes & nest.reads
            and lane_stride(memlet, lane.name, nest.private) not in (-1, 0, 1)
        ]
        others = (axis for axis in nest.axes if axis != lane and facts.nonnegative(axis.extent))
        return next((a for a in others if any(stride_of(at, a.name) == 1 for at in gathered)), None)

    def transposing(self, nest: Map, facts: Facts) -> Body:
        """Take several rows at once, so that the emitter finds square blocks to load and transpose in registers."""
        across, lane = nest.axes
        native = native_lanes(nest.body, self.cpu)
        line = tuning.CACHE_LINE * native // self.cpu.vector_bytes
        cost = 1 + sum(arithmetic(value) for statement in nest.body for value in statement.expressions)
        rows = min(line, tuning.UNROLLED_STATEMENTS, 1 << (max(64 // cost, 1).bit_length() - 1))
        if isinstance(across.extent, int) and across.extent < 2 * rows:
            rows = max(across.extent, 1) if across.extent * cost <= 64 else 1
        elif not likely(across.extent, rows, facts):
            rows = 1
        groups = Axis(self.declarations.names.fresh("rows"), across.extent // rows)
        shifted = Substitute({across.name: groups.at * rows + across.at}).body(nest.body)
        block = replace(nest, axes=(lane,), body=unroll(Map((Axis(across.name, rows),), shifted)))
        rest = Axis(across.name, across.extent % rows)
        last = replace(nest, axes=(lane,), body=Substitute({rest.name: groups.extent * rows + rest.at}).body(nest.body))
        body = [Map((groups,), (self.lanes(block, facts.within((groups,)), max(native, min(line, 16))),))]
        if rest.extent != 0:
            body.append(Map((rest,), (self.lanes(last, facts.within((rest,))),)))
        return tuple(body)

    def scan(self, loop: For, facts: Facts) -> Lanes | None:
        """A sequential loop that carries nothing but running scalars, each combined once before it is read."""
        running = {memlet.container for memlet in reduced_scalars(loop, self.declarations)}
        if loop.step != 1 or not running or any(not isinstance(statement, Tasklet) for statement in loop.body):
            return None
        if any(loop.name in self.declarations[name].view.symbols for name in loop.locals):
            return None
        for name in running:
            first, *later = (statement for statement in loop.body if name in statement.touches)
            early = any(memlet.container == name for memlet in first.loads)
            if early or any(name in statement.writes for statement in later):
                return None
        (found,) = carried(loop, facts, self.declarations.containers).values()
        if not (found.ordered | found.reduced) <= running or not likely(trips(loop), SHORT + 1, facts):
            return None
        row = Map((Axis(loop.name, trips(loop)),), loop.body, locals=loop.locals)
        widths = self.widths(row, trips(loop), facts, native_lanes(loop.body, self.cpu))
        return Lanes(loop.name, loop.start, loop.stop, 1, loop.body, locals=loop.locals, widths=widths)

    def streamed(self, row: Map, facts: Facts) -> str | None:
        """An output so large that it would only push everything else out of the caches."""
        if (
            not self.cpu.x86
            or any(statement.children for statement in row.body)
            or reduced_scalars(row, self.declarations)
        ):
            return None
        (lane,) = row.axes
        stores = [
            memlet for statement in row.body for memlet in statement.stores if memlet.container not in row.private
        ]
        if len(stores) != 1 or stores[0].container not in self.in_memory or stores[0].container in row.reads:
            return None
        (store,) = stores
        if store.indirections:  # its alignment is not known before the loop
            return None
        size = product(self.declarations[store.container].view.shape) * store.dtype.itemsize
        large = likely(size, int(self.cpu.l3 * tuning.STREAM_SHARE), facts)
        long = large and likely(lane.extent * store.dtype.itemsize, tuning.STREAM_ROW_BYTES, facts)
        return store.container if long and lane_stride(store, lane.name, row.private) == 1 else None
