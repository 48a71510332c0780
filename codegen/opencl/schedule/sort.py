"""A stable sort. One work-group sorts a tile in shared memory, and longer rows are then merged tile by tile.

The longest take a radix sort instead. What is sorted are integer keys with their places. Zeros and NaNs, which share
keys, are fetched by place in the end.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

from sdfg.codegen.loops import scope
from sdfg.codegen.math.primitives import bitcast, integer_dtype, left
from sdfg.codegen.opencl.loops import Kernel, below, bound, unrolled, when
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, count_of, exceeds, power_of_two, small, trusted
from sdfg.codegen.opencl.schedule.merging import EACH, Runs, Tile, search
from sdfg.codegen.opencl.schedule.radix import Radix, Source, has_room
from sdfg.codegen.restructure import clamped, unflatten
from sdfg.ir.expr import Expr, Memlet, apply, cast, constant, identity, index_value, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv, maximum, minimum, symbols_of, total
from sdfg.ir.nodes import Axis, Body, For, Let, LibraryNode, Map, Tasklet
from sdfg.ir.threads import Barrier
from sdfg.ir.types import INT32, INT64, Array, DType, kind
from sdfg.library.primitive import inserted, without
from sdfg.library.sorting import Sort, sort_key

SMALLEST_TILE = 512
MOST_LEVELS = 30  # of merges between tiles


def sort_kernels(context: Context, node: LibraryNode, facts: Facts, schedule: Callable[[Body], Body]) -> Body:
    """`schedule` makes kernels of plain maps."""
    context.detailed = True
    return _Sort(context, node, facts).kernels(schedule)


def _key(value: Expr, descending: bool) -> Expr:
    key = sort_key(value)
    key = cast(key, INT64 if key.dtype == INT64 else INT32)
    return ~key if descending else key


def _value(key: Expr, dtype: DType, descending: bool) -> tuple[Expr, list[Expr]]:
    """The value that a key stands for, and the conditions under which it stands for only one."""
    key = cast(~key if descending else key, integer_dtype(dtype))
    least, greatest = identity("max", key.dtype), identity("min", key.dtype)
    if kind(dtype) == "f":
        return bitcast(select(key < 0, -key | least, key), dtype), [key.ne(0), key.ne(greatest)]
    return cast(key ^ least if kind(dtype) == "u" else key, dtype), []


class _Sort:
    def __init__(self, context: Context, node: LibraryNode, facts: Facts) -> None:
        assert isinstance(node.operator, Sort)
        self.context, self.facts, self.sort, self.memlets = context, facts, node.operator, node.memlets
        shape = self.memlets["X"].view.shape  # passes keep views up to date, and not attributes
        self.length = clamped(shape[self.sort.axis], facts)
        self.kept = node.stores[0].view.shape[self.sort.axis]
        self.others = tuple(context.axis("row", size) for size in without(shape, self.sort.axis))
        self.rows = count_of(self.others, facts)
        self.key = INT64 if self.memlets["X"].dtype.itemsize == 8 else INT32
        self.place = INT32 if facts.nonnegative(2**31 - 1 - self.length) else INT64
        self.largest = min(tuning.SORTED_BY_GROUP, context.gpu.threads * EACH)
        while (self.largest + 8 * EACH) * (self.key.itemsize + self.place.itemsize) > context.gpu.local_bytes:
            self.largest //= 2

    def element(self, connector: str, row: Index, at: Index) -> Memlet:
        memlet, index = self.memlets[connector], unflatten(row, self.others)
        others = tuple(index[axis.name] for axis in self.others)
        return Memlet(memlet.container, memlet.dtype, memlet.view, inserted(others, self.sort.axis, at))

    def results(self, row: Index, at: Index, key: Expr, place: Expr) -> Body:
        body: Body = ()
        if "Y0" in self.memlets:
            output = self.element("Y0", row, at)
            value, exact = _value(key, output.dtype, self.sort.descending)
            fetched = trusted(
                self.context, place, self.length, lambda i: (Tasklet(output, read(self.element("X", row, i))),)
            )
            body += when(exact, (Tasklet(output, value),), fetched)
        if "Y1" in self.memlets:
            body += (Tasklet(self.element("Y1", row, at), cast(place, INT64)),)
        return body

    def finish(self, row: Index, at: Index, key: Expr, place: Expr) -> Body:
        return when([below(at, self.kept)], self.results(row, at, key, place))

    def given(self, row: Index, at: Index) -> tuple[Expr, Expr]:
        return _key(read(self.element("X", row, at)), self.sort.descending), cast(index_value(at), self.place)

    def first_few(self, source: Source, length: Index) -> Body:
        """Sort what fits one tile. Of a longer row, only the first few of each tile go on to the next round."""
        context, kept = self.context, self.kept
        capacity = context.capacity(length, self.facts)
        if capacity is not None and capacity <= self.largest:
            return (self.in_tiles(source, length, max(power_of_two(capacity), EACH), 1, self.finish),)
        tiles = ceildiv(length, self.largest)
        arrays = [context.declarations.add("best", Array(d, (self.rows, tiles * kept))) for d in (self.key, self.place)]

        def keep(row: Index, at: Index, *pair: Expr) -> Body:
            place = at // self.largest * kept + at % self.largest
            stores = tuple(Tasklet(array.at(row, place), value) for array, value in zip(arrays, pair, strict=True))
            return when([below(at % self.largest, kept)], stores)

        rest = self.first_few(lambda row, at: (read(arrays[0].at(row, at)), read(arrays[1].at(row, at))), tiles * kept)
        return scope((self.in_tiles(source, length, self.largest, tiles, keep), *rest), tuple(a.name for a in arrays))

    def kernels(self, schedule: Callable[[Body], Body]) -> Body:
        context, kept, facts = self.context, self.kept, self.facts
        capacity = context.capacity(self.length, facts)
        is_few = self.place == INT32 and symbols_of(kept, self.length).isdisjoint(facts.ranges)
        if (capacity is not None and capacity <= self.largest) or (is_few and facts.below(kept, self.largest // 4)):
            return self.first_few(self.given, self.length)

        def keep(row: Index, at: Index, *pair: Expr) -> Body:
            return when([below(at, self.length)], self.keep(0, row, at, *pair))

        # Each level of merges, or pass by one byte, goes from one side of these to the other.
        shape, tiles = (2, self.rows, self.length), ceildiv(self.length, self.largest)
        self.arrays = [context.declarations.add("runs", Array(dtype, shape)) for dtype in (self.key, self.place)]
        size = self.memlets["X"].dtype.itemsize
        if self.place == INT32 and has_room(context.gpu) and exceeds(tiles, 1 << size + tuning.RADIX_LEVELS, facts):
            return scope(self.by_bytes(size, schedule), tuple(array.name for array in self.arrays))
        levels, level = context.axis("levels", 0), context.axis("level", 0)
        needed = total(minimum(maximum(tiles - 1, 0) // 2**power, 1) for power in range(MOST_LEVELS))
        row, at = context.axis("row", self.rows), context.axis("i", kept)
        final = self.results(row.at, at.at, *self.held(levels.at % 2, row.at, at.at))
        merges = For(level.name, 0, levels.at, 1, self.merges(level.at, tiles, schedule))
        body = (
            self.in_tiles(self.given, self.length, self.largest, tiles, keep),
            Let(levels.name, index_value(needed), (merges, *schedule((Map((row, at), final),)))),
        )
        return scope(body, tuple(array.name for array in self.arrays))

    def by_bytes(self, size: int, schedule: Callable[[Body], Body]) -> Body:
        radix, byte = Radix(self.context, self.rows, self.length, self.key, size), self.context.axis("byte", size)

        def one_pass(number: Index) -> Body:
            source = self.given if number == 0 else functools.partial(self.held, number % 2)
            target = self.finish if number == size - 1 else functools.partial(self.keep, (number + 1) % 2)
            return radix.by_byte(number, source, target, schedule)

        middle = (For(byte.name, 1, size - 1, 1, one_pass(byte.at)),) if size > 2 else ()
        return one_pass(0) + middle + (one_pass(size - 1) if size > 1 else ())

    def held(self, side: Index, row: Index, at: Index) -> tuple[Expr, Expr]:
        return read(self.arrays[0].at(side, row, at)), read(self.arrays[1].at(side, row, at))

    def keep(self, side: Index, row: Index, at: Index, *pair: Expr) -> Body:
        return tuple(Tasklet(array.at(side, row, at), value) for array, value in zip(self.arrays, pair, strict=True))

    def across(self, tile: Tile, body: Callable[[Index], Body]) -> Body:
        """Statements for each position in a tile, with neighbouring threads on neighbouring positions."""
        step = self.context.axis("step", EACH)
        return unrolled(step, body(step.at * tile.threads.extent + tile.threads.at))

    def kernel(self, tile: Tile, groups: Axis, body: Body, description: str) -> Kernel:
        held, shared = (tuple(array.name for array in arrays) for arrays in (tile.held, tile.shared))
        return Kernel(groups, tile.threads, body, locals=held, shared=shared, description=description)

    def in_tiles(self, source: Source, length: Index, run: int, pieces: Index, finish: Callable[..., Body]) -> Kernel:
        """Sort each of the pieces of every row, filled up to `run` elements with the greatest key."""
        context = self.context
        tile = Tile(context, max(run, min(SMALLEST_TILE, self.largest)), self.key, self.place)
        groups = context.axis("group", ceildiv(self.rows * pieces, tile.size // run))

        def located(position: Index) -> tuple[Index, Index, list[Expr]]:
            piece = groups.at * (tile.size // run) + (position // run if tile.size > run else 0)
            row, at = piece // pieces, piece % pieces * run + position % run
            return row, at, [below(row, self.rows), below(at, length)]

        def load(position: Index) -> Body:
            (row, at, inside), places = located(position), [array.at(position) for array in tile.shared]
            absent = identity("min", self.key), constant(0, self.place)
            return when(inside, tuple(map(Tasklet, places, source(row, at))), tuple(map(Tasklet, places, absent)))

        def store(position: Index) -> Body:
            row, at, inside = located(position)
            return when(inside[:1], finish(row, at, *(read(array.at(position)) for array in tile.shared)))

        level = context.axis("level", (run // EACH).bit_length() - 1)
        width, start = left(constant(EACH, INT32), small(level.at)), small(tile.start)
        first = start & -(width + width)
        merge = tile.merge(Runs(first, first + width, first + width, first + width + width), start - first)
        levels = For(level.name, 0, level.extent, 1, merge + tile.put())
        body = (*self.across(tile, load), Barrier(), *tile.take(), *tile.sort_held(), *tile.put(), levels)
        return self.kernel(tile, groups, body + self.across(tile, store), f"sort in tiles of {tile.size}")

    def merges(self, level: Index, tiles: Index, schedule: Callable[[Body], Body]) -> Body:
        """Join pairs of runs: find which part of the first run each tile takes, and then merge."""
        context, size, length = self.context, self.largest, index_value(self.length)
        row, piece, end = context.axis("row", self.rows), context.axis("piece", tiles), context.axis("end", 2)
        width, start = left(constant(size, INT64), index_value(level)), index_value(piece.at * size)
        first = start & -(width + width)
        middle, stop = (apply("min", limit, length) for limit in (first + width, first + width + width))
        # Tiles that all run at once can search for themselves, which saves a launch.
        is_few = not exceeds(self.rows * tiles, tuning.STEPS * context.gpu.units, self.facts)
        splits = context.declarations.add("splits", Array(INT64, (2,) if is_few else (self.rows, tiles, 2)))
        own = () if is_few else (row.at, piece.at)
        low = context.scalar("low", INT64)
        rank = apply("min", index_value((piece.at + end.at) * size), length) - first

        def key(at: Index) -> Memlet:
            return self.arrays[0].at(level % 2, row.at, at)

        found = search(context, key, self.length, Runs(first, middle, middle, stop), rank, low)
        partition = scope((*found, Tasklet(splits.at(*own, end.at), read(low))), (low.container,))

        tile, count = Tile(context, size, self.key, self.place), minimum(size, self.length - piece.at * size)
        before, after = (read(splits.at(*own, side)) for side in (0, 1))
        taken = after - before

        def load(position: Index) -> Body:
            place = index_value(position)
            source = select(place < taken, first + before, middle + (start - first - before) - taken) + place

            def copies(at: Index) -> Body:
                pairs = zip(tile.shared, self.arrays, strict=True)
                return tuple(Tasklet(near.at(position), read(far.at(level % 2, row.at, at))) for near, far in pairs)

            return when([below(position, count)], trusted(context, source, self.length, copies))

        def store(position: Index) -> Body:
            pair = (read(array.at(position)) for array in tile.shared)
            return when([below(position, count)], self.keep((level + 1) % 2, row.at, piece.at * size + position, *pair))

        runs = Runs(constant(0, INT32), cast(taken, INT32), cast(taken, INT32), small(count))
        merged = tile.merge(runs, small(minimum(tile.start, count)))
        body = (*self.across(tile, load), Barrier(), *merged, *tile.put(), *self.across(tile, store))
        groups = context.axis("group", self.rows * tiles)
        if is_few:
            body = (For(end.name, tile.threads.at, 2, size // EACH, partition), Barrier(), *body)
        body = bound(row, groups.at // tiles, bound(piece, groups.at % tiles, body))
        kernel = self.kernel(tile, groups, body, "merges of tiles")
        if is_few:
            return (replace(kernel, shared=(*kernel.shared, splits.name)),)
        return scope((*schedule((Map((row, piece, end), partition),)), kernel), (splits.name,))
