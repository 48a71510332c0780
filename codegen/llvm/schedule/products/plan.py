"""Plans a matrix product: which side takes the lanes, the register tile, and which operands are read in place."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.panels import Packer, Panels
from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.products.pairs import in_pairs
from sdfg.codegen.llvm.schedule.products.rows import jumps_of, row_stride
from sdfg.codegen.restructure import arrange, memlets
from sdfg.ir.contraction import Contraction, volume
from sdfg.ir.cost import TYPICAL_SIZE, estimate, in_sizes, likely
from sdfg.ir.expr import Expr, Memlet, Read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, stride_of
from sdfg.ir.lazy import lazy
from sdfg.ir.nodes import Axis, Map, Tasklet

SHALLOW = 4  # products with no more depth than this are elementwise work
SMALL_SIDE = 32  # stands in for a symbolic side of an image that is below twice this
FMA_LATENCY = 4.25  # cycles; a tile with fewer sums than twice this waits for them
DIVISION = 8  # cycles, by a symbolic size
STAGING = 1.5  # how much dearer a copy of the left operand is, which takes shorter runs
LOOP_END = 2  # cycles


class Move(Enum):
    """How elements get from one layout to another, and the cycles that each takes."""

    STRAIGHT = 0.2
    TRANSPOSED = 0.6
    ONE_BY_ONE = 2.0

    @staticmethod
    def of(accesses: Iterable[Memlet], along: tuple[Axis, ...], across: tuple[Axis, ...]) -> Move:
        """Between these accesses and a buffer that is contiguous along some axes."""
        strided = [memlet.linear for memlet in accesses if row_stride(memlet.linear, along) not in (0, 1)]
        if not strided:
            return Move.STRAIGHT
        return Move.TRANSPOSED if all(row_stride(at, across) == 1 for at in strided) else Move.ONE_BY_ONE


def gains_from_tiles(found: Contraction, cpu: Cpu, facts: Facts) -> bool:
    sides, lanes = found.rows + found.columns, tuning.lanes_of(found.total.dtype, cpu.vector_bytes)
    return (
        not likely(SHALLOW, volume(found.depth), facts)
        and not any(facts.nonnegative(-axis.extent) for axis in found.depth + sides)
        and any(likely(2 * axis.extent, min(lanes, 8) + 1, facts) for axis in sides)
    )


def plans(found: Contraction, cpu: Cpu, facts: Facts, packer: Packer) -> Iterator[Product]:
    """Each way round that a product can run."""
    lengths = {axis: _length(axis, side, facts) for side in (found.batch, found.rows, found.columns) for axis in side}
    ways = (way for each in _depth_orders(found, facts) for way in _ways(_paired(each, cpu, facts)))
    return (Product(way, cpu, facts, packer, lengths) for way in ways)


def _length(axis: Axis, side: tuple[Axis, ...], facts: Facts) -> int:
    """Where a side has several axes, more depends on their lengths, so symbolic ones fall into a further class."""
    length = estimate(axis.extent, facts)
    is_guess = length == TYPICAL_SIZE and not isinstance(in_sizes(axis.extent, facts), int)
    return SMALL_SIDE if is_guess and len(side) > 1 and not likely(axis.extent, 2 * SMALL_SIDE, facts) else length


def _depth_orders(found: Contraction, facts: Facts) -> Iterable[Contraction]:
    """With the depth in as few axes as possible, in the order in which either operand lies in memory."""
    nest = Map(found.depth, (Tasklet(found.total, found.left * found.right),))
    orders = {}
    for operand in (found.left, found.right)[: len(found.depth)]:
        depth = arrange(nest, facts, {memlet.container for memlet in operand.memlets})
        left, right = depth.body[0].expressions[0].children
        orders[depth.axes] = replace(found, depth=depth.axes, left=left, right=right)
    return orders.values()


def _paired(found: Contraction, cpu: Cpu, facts: Facts) -> Contraction:
    return (in_pairs(found, facts) if cpu.bfloat16_dot and cpu.avx512 else None) or found


def _ways(found: Contraction) -> Iterator[Contraction]:
    """One axis takes the lanes. The other side's last axes are the rows, and all that is left is a batch."""
    for way in (found, found.transposed):
        for column in way.columns:
            others = tuple(axis for axis in way.columns if axis != column)
            for first in range(len(way.rows)):
                yield replace(
                    way, batch=way.batch + others + way.rows[:first], rows=way.rows[first:], columns=(column,)
                )


@dataclass(frozen=True)
class Product:
    """A contraction with one axis of columns, which take the lanes."""

    of: Contraction
    cpu: Cpu
    facts: Facts
    packer: Packer
    lengths: dict[Axis, int]  # estimates for all axes but the depth

    @property
    def column(self) -> Axis:
        return self.of.columns[0]

    @property
    def itemsize(self) -> int:
        return self.of.total.dtype.itemsize

    @property
    def lanes(self) -> int:
        return self.cpu.vector_bytes // self.itemsize

    def count(self, axes: tuple[Axis, ...]) -> int:
        return math.prod(self.lengths.get(axis) or estimate(axis.extent, self.facts) for axis in axes)

    def work(self, sums: Index) -> Index:
        """Of this many whole sums, in the units of `tuning.GRAIN`. A cycle does two vectors of products."""
        return sums * volume(self.of.depth) * (tuning.OPERATIONS_PER_CYCLE // 2) // self.lanes

    @lazy
    def tile(self) -> tuple[int, int]:
        """Rows, and vectors in each. One register stays spare: with none, the allocator spills."""
        shapes = (
            (rows, vectors)
            for vectors in range(1, tuning.MAX_TILE_VECTORS + 1)
            for rows in range(min((self.cpu.vector_registers - vectors - 2) // vectors, tuning.MAX_TILE_ROWS), 1, -1)
        )
        return min(shapes, key=lambda shape: self._tile_cycles(*shape))

    @property
    def tile_rows(self) -> int:
        return self.tile[0]

    @property
    def tile_columns(self) -> int:
        return self.tile[1] * self.lanes

    @property
    def stage_rows(self) -> int:
        """Those that are copied, or given to a transposing epilogue, together: whole tiles and whole vectors."""
        return math.lcm(self.tile_rows * tuning.STAGED_TILES, self.lanes)

    @lazy
    def _sides(self) -> list[tuple[int, bool]]:
        """The lengths of the rows, the columns and the depth, and whether each is a guess."""
        sides = (self.of.rows, self.of.columns, self.of.depth)
        return [(self.count(side), not isinstance(volume(side), int)) for side in sides]

    def _tile_cycles(self, tile_rows: int, vectors: int) -> float:
        def tiles(length: int, is_guess: bool, size: int) -> float:
            """An unknown length leaves half a tile empty, but for long ones, which are often powers of two."""
            if not is_guess:
                return math.ceil(length / size)
            return max(length / size + (0.5 if length < TYPICAL_SIZE or size & (size - 1) else 0.25), 1)

        rows, columns, (depth, _) = self._sides
        sums = tile_rows * vectors
        step = max(sums / 2, FMA_LATENCY) + (tile_rows + 2 * vectors) / 16  # the panel comes from further away
        return tiles(*rows, tile_rows) * tiles(*columns, vectors * self.lanes) * (depth * step + sums + 8)

    def cycles(self) -> float:
        (rows, _), (columns, _), (depth, _) = self._sides
        pack = columns * depth * self.packing * math.ceil(rows / tuning.BLOCK_ROWS)
        stage = rows * depth * self.staging * math.ceil(columns / tuning.BLOCK_COLUMNS)
        store = rows * columns * self.epilogue_move.value
        loops = rows * columns / math.prod(self.tile) / self.lanes * self.count(self.of.depth[:-1]) * LOOP_END
        jumps = (jump for memlet in self.accesses for jump in jumps_of(memlet.linear, self.of.rows) or ())
        divisions = rows * len({period for period, _ in jumps if not isinstance(period, int)}) * DIVISION
        return self.count(self.of.batch) * (self._tile_cycles(*self.tile) + pack + stage + store + loops + divisions)

    @lazy
    def accesses(self) -> list[Memlet]:
        return [*self.of.left.memlets, *self.epilogue_accesses]

    @lazy
    def epilogue_accesses(self) -> list[Memlet]:
        return memlets(self.of.before + self.of.after)

    @lazy
    def epilogue_move(self) -> Move:
        return Move.of(self.epilogue_accesses, self.of.columns, self.of.rows)

    @lazy
    def packing(self) -> float:
        """Cycles for each element of the right operand."""
        if self.panels:
            return 0
        return Move.of(self.of.right.memlets, self.of.columns, self._longest_run(self.of.right)).value

    @lazy
    def packs_far_rows(self) -> bool:
        """Is the right operand copied in runs, from rows that lie far apart?"""
        strides = (stride_of(memlet.linear, self.of.depth[-1].name) or 0 for memlet in self.of.right.memlets)
        is_far = (likely(stride * self.itemsize, tuning.NEAR_STRIDE_BYTES + 1, self.facts) for stride in strides)
        return self.packing == Move.STRAIGHT.value and any(is_far)

    @lazy
    def staging(self) -> float:
        """Cycles for each element of the left operand."""
        if self.left_in_place:
            return 0
        along = self.of.rows if self.left_lies_along_rows else self.of.depth[-1:]
        return Move.of(self.of.left.memlets, along, self.of.rows).value * STAGING

    @lazy
    def left_lies_along_rows(self) -> bool:
        """Then its copy does too, if it has few rows, as attention's values do. More are worth transposing."""
        moves = (Move.of(self.of.left.memlets, axes, ()) for axes in (self.of.rows, self.of.depth[-1:]))
        few = tuning.FUSED_ROWS[0]
        return [*moves] == [Move.STRAIGHT, Move.ONE_BY_ONE] and likely(few, volume(self.of.rows), self.facts)

    def _longest_run(self, operand: Expr) -> tuple[Axis, ...]:
        """The last axes of the depth, as many as are worth transposing: a few elements are moved one by one."""
        depth = self.of.depth
        return next((depth[at:] for at in reversed(range(len(depth))) if self.count(depth[at:]) > SHALLOW), depth)

    @lazy
    def goes_back(self) -> bool:
        """Can the last panel go back over columns that are done, if it would stick out? That must change nothing."""
        epilogue = Map((), self.of.before + self.of.after, locals=self.of.locals)
        operands = {memlet.container for memlet in self.of.left.memlets + self.of.right.memlets}
        return (
            self.panels is None
            and self.column.extent % self.tile_columns != 0
            and not epilogue.has_effects
            and (epilogue.writes & (epilogue.reads | operands)) <= epilogue.private
            and self.facts.nonnegative(self.column.extent - self.tile_columns)
        )

    @lazy
    def whole_tiles(self) -> bool:
        return self.facts.nonnegative(-(self.column.extent % self.tile_columns))

    @lazy
    def panels(self) -> Panels | None:
        """The right operand, if it can be packed once for all calls."""
        return self.packer.panels_of(self.of.right, (*self.of.depth, self.column))

    @lazy
    def streams(self) -> bool:
        """Does a packed constant serve so few rows that the time to bring it in from memory counts?"""
        return self.panels is not None and likely(tuning.STREAM_ROWS, volume(self.of.rows), self.facts)

    @lazy
    def left_in_place(self) -> bool:
        return self._is_near(self.of.left) or (
            self._is_plain(self.of.left) and likely(tuning.STRIP_ROWS, self.of.depth[-1].extent, self.facts)
        )

    @lazy
    def right_in_place(self) -> bool:
        """If no panel sticks out."""
        right = self.of.right
        if not self._is_near(right) or stride_of(right.memlets[0].linear, self.column.name) != 1:
            return False
        few_rows = likely(tuning.UNPACKED_ROWS, volume(self.of.rows), self.facts)
        return few_rows or likely(self.cpu.l1 // 2, volume(self.of.depth + self.of.columns) * self.itemsize, self.facts)

    def _is_plain(self, operand: Expr) -> bool:
        """Is it memory, with fixed strides along the depth?"""
        if not isinstance(operand, Read) or operand.children:
            return False
        return all(stride_of(operand.memlet.linear, axis.name) is not None for axis in self.of.depth)

    def _is_near(self, operand: Expr) -> bool:
        if not self._is_plain(operand):
            return False
        stride = stride_of(operand.memlets[0].linear, self.of.depth[-1].name) or 0
        return likely(tuning.NEAR_STRIDE_BYTES, stride * self.itemsize, self.facts)
