"""Plans a matrix product: which side takes the lanes, the register tile, and which operands are read in place."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.panels import Packer, Panels
from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.pairs import in_pairs
from sdfg.codegen.restructure import arrange, memlets
from sdfg.ir.contraction import Contraction, volume
from sdfg.ir.cost import SHORT, estimate, likely
from sdfg.ir.expr import Expr, Read
from sdfg.ir.facts import Facts
from sdfg.ir.index import stride_of
from sdfg.ir.lazy import lazy
from sdfg.ir.nodes import Axis, Map, Tasklet

SHALLOW = 4  # products with no more depth than this are elementwise work
FMA_LATENCY = 4.5  # cycles; a tile with fewer sums than twice this waits for them

# Cycles for each element that is moved, where it is contiguous along the lanes and where it is not.
PACK_CYCLES, STORE_CYCLES = {True: 0.2, False: 0.7}, {True: 0.15, False: 2.5}
STAGE_CYCLES = {True: 0.3, False: 0.9}


def _is_contiguous(value: Expr, axis: Axis) -> bool:
    return all(stride_of(memlet.linear, axis.name) in (0, 1) for memlet in value.memlets)


@dataclass(frozen=True)
class Product:
    """A contraction with one axis of columns, which take the lanes."""

    of: Contraction
    cpu: Cpu
    facts: Facts
    packer: Packer

    @staticmethod
    def plan(found: Contraction, cpu: Cpu, facts: Facts, packer: Packer) -> Product | None:
        """The cheapest way round, or None if the product is too small to gain from a register tile."""
        depth = arrange(Map(found.depth, (Tasklet(found.total, found.left * found.right),)), facts)
        left, right = depth.body[0].expressions[0].children
        found = replace(found, depth=depth.axes, left=left, right=right)
        sides, lanes = found.rows + found.columns, tuning.lanes_of(found.total.dtype, cpu.vector_bytes)
        if (
            likely(SHALLOW, volume(found.depth), facts)
            or not all(facts.nonnegative(axis.extent - 1) for axis in found.depth + sides)
            or not any(likely(2 * axis.extent, min(lanes, 8) + 1, facts) for axis in sides)
        ):
            return None
        found = (in_pairs(found, facts) if cpu.bfloat16_dot and cpu.avx512 else None) or found
        ways = (
            replace(way, batch=way.batch + tuple(axis for axis in way.columns if axis != column), columns=(column,))
            for way in (found, found.transposed)
            for column in way.columns
        )
        return min((Product(way, cpu, facts, packer) for way in ways), key=Product.cycles)

    @property
    def column(self) -> Axis:
        return self.of.columns[0]

    @property
    def itemsize(self) -> int:
        return self.of.total.dtype.itemsize

    @property
    def lanes(self) -> int:
        return self.cpu.vector_bytes // self.itemsize

    @lazy
    def _estimates(self) -> tuple[int, ...]:
        return tuple(estimate(volume(side), self.facts) for side in (self.of.rows, self.of.columns, self.of.depth))

    @lazy
    def tile(self) -> tuple[int, int]:
        """Rows, and vectors in each. One register stays spare: with none, the allocator spills."""
        shapes = (
            (rows, vectors)
            for vectors in range(1, 5)
            for rows in range(min((self.cpu.vector_registers - vectors - 2) // vectors, tuning.MAX_TILE_ROWS), 1, -1)
        )
        return min(shapes, key=lambda shape: self._tile_cycles(*shape))

    @property
    def tile_rows(self) -> int:
        return self.tile[0]

    @property
    def tile_columns(self) -> int:
        return self.tile[1] * self.lanes

    def _tile_cycles(self, tile_rows: int, vectors: int) -> float:
        def count(side: tuple[Axis, ...], length: int, size: int) -> float:
            unknown = not isinstance(volume(side), int) and length > size
            return length / size + (0.1 if size & (size - 1) else 0) if unknown else math.ceil(length / size)

        rows, columns, depth = self._estimates
        sums, loads = tile_rows * vectors, tile_rows + vectors
        step = max(sums / 2, FMA_LATENCY) + loads / 16
        tiles = count(self.of.rows, rows, tile_rows) * count(self.of.columns, columns, vectors * self.lanes)
        return tiles * (depth * step + sums + 8)

    def cycles(self) -> float:
        rows, columns, depth = self._estimates
        pack = PACK_CYCLES[_is_contiguous(self.of.right, self.column)] * math.ceil(rows / tuning.BLOCK_ROWS)
        pack *= self.panels is None
        in_vectors = _is_contiguous(self.of.left, self.of.depth[-1])
        stage = 0 if self.left_in_place else STAGE_CYCLES[in_vectors] * math.ceil(columns / tuning.BLOCK_COLUMNS)
        moves = columns * depth * pack + rows * depth * stage + rows * columns * STORE_CYCLES[self.contiguous_epilogue]
        batches = math.prod(estimate(axis.extent, self.facts) for axis in self.of.batch)
        return batches * (self._tile_cycles(*self.tile) + moves)

    @property
    def is_small(self) -> bool:
        """Are there too few tiles for the threads?"""
        elements = volume(self.of.batch + self.of.rows + self.of.columns)
        return likely(tuning.FEW_PIECES * tuning.TYPICAL_TILE, elements, self.facts)

    @lazy
    def contiguous_epilogue(self) -> bool:
        return all(stride_of(m.linear, self.column.name) in (0, 1) for m in memlets(self.of.before + self.of.after))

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
        right = self.of.right
        if not self._is_near(right) or stride_of(right.memlets[0].linear, self.column.name) != 1:
            return False
        cached = likely(self.cpu.l1 // 2, volume(self.of.depth + self.of.columns) * self.itemsize, self.facts)
        return (cached or likely(SHORT, volume(self.of.rows), self.facts)) and self.whole_tiles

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
