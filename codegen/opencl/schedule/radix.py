"""One pass of a radix sort, which orders long rows stably by one byte of their keys.

A kernel counts the digits in each tile, and a scan over those counts finds where each tile's share of a digit goes.
A second kernel orders each tile in shared memory, so that it can write every share in one run.
"""

from collections.abc import Callable
from dataclasses import replace

from sdfg.codegen.loops import scope
from sdfg.codegen.math.primitives import convert, left, right
from sdfg.codegen.opencl.gpu import WARP, Gpu
from sdfg.codegen.opencl.loops import Kernel, Tally, below, bound, unrolled, when
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.collectives import Collectives
from sdfg.codegen.opencl.schedule.context import Context, small, trusted
from sdfg.codegen.scans import Scan
from sdfg.ir.expr import Expr, apply, cast, constant, index_value, read
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, ceildiv
from sdfg.ir.nodes import Body, Map, Tasklet
from sdfg.ir.threads import Barrier
from sdfg.ir.types import DTYPES, INT32, Array, DType

DIGITS = 256  # and so many threads in a group, one for each
WARPS = DIGITS // WARP

Source = Callable[[Index, Index], tuple[Expr, Expr]]  # the key and the place at a position in a row
Target = Callable[[Index, Index, Expr, Expr], Body]  # what becomes of those

_ZERO, _ONE, _MASK = constant(0, INT32), constant(1, INT32), DTYPES["uint32"]


def has_room(gpu: Gpu) -> bool:
    """Beside its keys and places, each thread has two words for every warp, and at most three more."""
    return gpu.threads >= DIGITS and gpu.local_bytes >= DIGITS * (tuning.RADIX_BYTES + 8 * WARPS + 12)


class Radix:
    """For keys of the dtype `key` that fit in `size` bytes, and rows that are shorter than 2**31."""

    def __init__(self, context: Context, rows: Index, length: Index, key: DType, size: int) -> None:
        self.context, self.length, self.key, self.size = context, length, key, size
        self.each = tuning.RADIX_BYTES // (key.itemsize + INT32.itemsize)
        self.tile = self.each * DIGITS
        self.row, self.piece = context.axis("row", rows), context.axis("piece", ceildiv(length, self.tile))
        self.step, self.start = context.axis("step", self.each), self.piece.at * self.tile

    def by_byte(self, byte: Index, source: Source, target: Target, schedule: Callable[[Body], Body]) -> Body:
        """`schedule` makes kernels of plain maps."""
        context, row, self.byte = self.context, self.row, byte
        share, total = context.axis("share", DIGITS * self.piece.extent), context.scalar("total", INT32)
        shape = Array(INT32, (row.extent, share.extent))
        counts, ends = (context.declarations.add(stem, shape) for stem in ("counts", "ends"))
        running = (
            Tasklet(replace(total, combine="add"), read(counts.at(row.at, share.at))),
            Tasklet(ends.at(row.at, share.at), read(total)),
        )
        sums = Map(
            (row,), (Tasklet(total, _ZERO), Scan(share.name, 0, share.extent, 1, running)), locals=(total.container,)
        )
        body = (self._counting(source, counts), *schedule((sums,)), self._moving(source, target, ends))
        return scope(body, (counts.name, ends.name))

    def _with_digit(self, key: Expr, body: Callable[[Index], Body]) -> Body:
        flipped = key ^ constant(-(1 << 8 * self.size - 1), self.key)  # so that negative keys come first
        digit = right(flipped, convert(index_value(8 * self.byte), self.key)) & DIGITS - 1
        return trusted(self.context, digit, DIGITS, body)

    def _each(self, position: Index, body: Body) -> Body:
        """Statements for each of a thread's positions in the tile that the row reaches."""
        return unrolled(self.step, when([below(self.start + position, self.length)], body))

    def _kernel(
        self, group: Collectives, body: Body, own: list[Container], shared: list[Container], what: str
    ) -> Kernel:
        tiles = self.piece.extent
        groups = self.context.axis("group", self.row.extent * tiles)
        body = bound(self.row, groups.at // tiles, bound(self.piece, groups.at % tiles, body))
        locals, common = (*group.locals, *(c.name for c in own)), (*group.shared, *(c.name for c in shared))
        return Kernel(groups, group.threads, body, locals=locals, shared=common, description=what)

    def _counting(self, source: Source, counts: Container) -> Kernel:
        group = Collectives(self.context, DIGITS, 1, across=False)
        keys, found = self.context.array("keys", self.key, self.each), self.context.array("found", INT32, DIGITS)
        key, position = keys.at(self.step.at), self.step.at * DIGITS + group.lane
        body = (
            *self._each(position, (Tasklet(key, source(self.row.at, self.start + position)[0]),)),
            Tasklet(found.at(group.lane), _ZERO),
            Barrier(),
            *self._each(position, self._with_digit(read(key), lambda at: (Tally(found.at(at, combine="add"), _ONE),))),
            Barrier(),
            Tasklet(counts.at(self.row.at, group.lane * self.piece.extent + self.piece.at), read(found.at(group.lane))),
        )
        return self._kernel(group, body, [keys], [found], "counts of digits")

    def _moving(self, source: Source, target: Target, ends: Container) -> Kernel:
        context, step, group = self.context, self.step.at, Collectives(self.context, DIGITS, 1, across=False)
        held = [context.array("held", dtype, self.each) for dtype in (self.key, INT32)]
        ordered = [context.array("ordered", dtype, self.tile) for dtype in (self.key, INT32)]
        ranks, seen = context.array("ranks", INT32, self.each), context.array("seen", INT32, WARPS * DIGITS)
        shifts, masks = context.array("shifts", INT32, DIGITS), context.array("masks", _MASK, WARPS * DIGITS)
        thread, key = group.lane, read(held[0].at(step))
        position, across = (thread // WARP * self.each + step) * WARP + thread % WARP, step * DIGITS + thread

        def in_order(digit: Index) -> Body:
            place = read(seen.at(thread // WARP * DIGITS + digit)) + read(ranks.at(step))
            pairs = list(zip(ordered, held, strict=True))
            return trusted(
                context, place, self.tile, lambda at: tuple(Tasklet(a.at(at), read(b.at(step))) for a, b in pairs)
            )

        def written(digit: Index) -> Body:
            place, pair = read(shifts.at(digit)) + small(across), [read(array.at(across)) for array in ordered]
            return trusted(context, place, self.length, lambda at: target(self.row.at, at, *pair))

        loads = map(Tasklet, (array.at(step) for array in held), source(self.row.at, self.start + position))
        body = (
            *self._each(position, tuple(loads)),
            *self._ranked(group, key, position, ranks, seen, masks),
            *self._starts(group, seen, shifts, ends),
            *self._each(position, self._with_digit(key, in_order)),
            Barrier(),
            *self._each(across, self._with_digit(read(ordered[0].at(across)), written)),
        )
        return self._kernel(group, body, [*held, ranks], [*ordered, seen, shifts, masks], "radix sort by one byte")

    def _ranked(
        self, group: Collectives, key: Expr, position: Index, ranks: Container, seen: Container, masks: Container
    ) -> Body:
        """Count in `seen` the digits of each warp's stretch, and leave in `ranks` how many equals precede each key.

        In each step the threads of a warp find those with the same digit by setting their bits in its mask.
        """
        warp, rank = self.context.axis("warp", WARPS), ranks.at(self.step.at)
        first, bit = group.lane // WARP * DIGITS, left(constant(1, _MASK), cast(small(group.lane % WARP), _MASK))
        equals = self.context.scalar("equals", _MASK)

        def post(at: Index) -> Body:
            return (Tally(masks.at(first + at, combine="or"), bit),)

        def look(at: Index) -> Body:
            earlier = cast(apply("popcount", read(equals) & bit - 1), INT32)
            return Tasklet(equals, read(masks.at(first + at))), Tasklet(rank, read(seen.at(first + at)) + earlier)

        def note(at: Index) -> Body:
            is_last = (read(equals) ^ bit) < bit
            updates = (Tasklet(seen.at(first + at), read(rank) + 1), Tasklet(masks.at(first + at), constant(0, _MASK)))
            return when([is_last], updates)

        inside = [below(self.start + position, self.length)]
        phases = ((*when(inside, self._with_digit(key, phase)), Barrier()) for phase in (post, look, note))
        cleared = (
            Tasklet(array.at(warp.at * DIGITS + group.lane), constant(0, array.dtype)) for array in (seen, masks)
        )
        steps = unrolled(self.step, scope(sum(phases, ()), (equals.container,)))
        return *unrolled(warp, tuple(cleared)), Barrier(), *steps

    def _starts(self, group: Collectives, seen: Container, shifts: Container, ends: Container) -> Body:
        """Turn `seen` into places in the ordered tile. A digit's shift leads from there to its places in the row."""
        warp, digit = self.context.axis("warp", WARPS), group.lane
        own, end = seen.at(warp.at * DIGITS + digit), ends.at(self.row.at, digit * self.piece.extent + self.piece.at)
        total, place, count = (group.scalar(stem, own) for stem in ("total", "place", "count"))
        following = (Tasklet(count, read(own)), Tasklet(own, read(place)), Tasklet(place, read(place) + read(count)))
        return (
            *unrolled(warp, (Tasklet(total, read(total) + read(own)),)),
            *group.scan("add", total, place),
            *unrolled(warp, following),
            Tasklet(shifts.at(digit), read(end) - read(place)),
            Barrier(),
        )
