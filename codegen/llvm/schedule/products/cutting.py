"""Cuts a product into blocks that fit the caches, and that keep all cores equally busy.

Only the blocks of the depth decide the order of a sum, and they depend on nothing but the product's sizes.
"""

from functools import reduce
from typing import NamedTuple

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.products.plan import Product
from sdfg.codegen.nesting import Nesting
from sdfg.ir.contraction import volume
from sdfg.ir.cost import estimate, likely
from sdfg.ir.index import Index, ceildiv, maximum, minimum
from sdfg.ir.nodes import Axis

PARTS = 8  # costs are counted in these parts of the time for one register tile
BATCHES_A_CORE = 4  # with fewer, each product of a batch is shared too


class Depth(NamedTuple):
    """A block has one step of each outer axis, `step` of the axis that is cut, and all of the inner axes."""

    outer: tuple[Axis, ...]
    cut: Axis
    inner: tuple[Axis, ...]
    step: Index
    room: Index  # for a step in a buffer; a number if there is one that is enough, since that makes addresses simple
    deepest: int  # about the most terms in a block

    @property
    def is_whole(self) -> bool:
        return not self.outer and self.step == self.cut.extent

    @property
    def shape(self) -> tuple[Index, ...]:
        return (self.room, *(axis.extent for axis in self.inner))


def cut_depth(product: Product, nesting: Nesting) -> Depth:
    """In blocks of about one length. A packed constant is always cut along its first axis."""
    facts, axes = product.facts, product.of.depth
    room = _depth_bytes(product) // product.itemsize
    at = next(at for at in range(len(axes)) if product.panels or likely(2 * room, volume(axes[at + 1 :]), facts))
    cut, inner = axes[at], estimate(volume(axes[at + 1 :]), facts)
    most, step = max(room // inner, 1), cut.extent
    if not likely(most, cut.extent, facts):
        step = nesting.size("step", ceildiv(cut.extent, ceildiv(cut.extent, most)), most)
    longest = step if isinstance(step, int) else most
    enough = longest if nesting.facts.nonnegative(longest - step) else step
    return Depth(axes[:at], cut, axes[at + 1 :], step, enough, longest * inner)


def _depth_bytes(product: Product) -> int:
    depth_bytes, facts = volume(product.of.depth) * product.itemsize, product.facts
    if product.panels and product.left_in_place and likely(tuning.WHOLE_DEPTH_BYTES, depth_bytes, facts):
        return tuning.WHOLE_DEPTH_BYTES
    return tuning.SHALLOW_DEPTH_BYTES if _is_mostly_packing(product) else tuning.DEPTH_BYTES


def _is_mostly_packing(product: Product) -> bool:
    """Then blocks are shallow and wide, so that memory is read in long runs. Too many would make a long sum."""
    facts, most = product.facts, tuning.DEPTH_BYTES * tuning.SHALLOW_DEPTH_BYTES // product.itemsize**2
    return (
        likely(tuning.FEW_ROWS, volume(product.of.rows), facts)
        and product.packs_far_rows
        and likely(product.column.extent, tuning.BLOCK_COLUMNS, facts)
        and likely(most, volume(product.of.depth), facts)
    )


def block_shape(product: Product, depth: Depth, nesting: Nesting, threads: bool, sides: int) -> tuple[Index, Index]:
    """The rows and the columns of a block. A thread takes the blocks of as many `sides` together."""
    cpu, size, facts = product.cpu, nesting.size, product.facts
    share = tuning.STREAM_BLOCK_SHARE if product.streams and product.left_in_place else tuning.PACKED_SHARE
    longer = tuning.WHOLE_DEPTH_GROWTH if depth.is_whole or _is_mostly_packing(product) else 1
    fitting = min(int(cpu.l2 * share) // (depth.deepest * product.itemsize), tuning.BLOCK_COLUMNS * longer)
    most_panels = max(fitting // product.tile_columns, 1)
    most_tiles = tuning.BLOCK_ROWS * longer // product.tile_rows + 1
    panels = ceildiv(product.column.extent, product.tile_columns * sides)
    tiles = ceildiv(volume(product.of.rows), product.tile_rows)
    across = 1 if facts.nonnegative(most_panels - panels) else ceildiv(panels, most_panels)
    down = 1 if facts.nonnegative(most_tiles - tiles) else ceildiv(tiles, most_tiles)
    if threads and not likely(volume(product.of.batch), BATCHES_A_CORE * cpu.cores, facts):
        across, down = _shared(product, nesting, (panels, tiles), (across, down))
    height = size("tiles", ceildiv(tiles, down), most_tiles) * product.tile_rows
    width = size("panels", ceildiv(panels, across), most_panels) * product.tile_columns
    return volume(product.of.rows) if down == 1 and depth.is_whole else height, width


def _shared(
    product: Product, nesting: Nesting, counts: tuple[Index, Index], least: tuple[Index, Index]
) -> tuple[Index, Index]:
    """How many blocks there are across and down. Each divisor of the cores is tried across, when the sizes are known.

    Blocks above one another all pack the same panels, and blocks side by side all fetch the same rows.
    """
    cores, size, batches = product.cpu.cores, nesting.size, volume(product.of.batch)
    panels, tiles, across, down = (size("count", count, count) for count in (*counts, *least))
    # Batches that do not divide evenly among the cores need several parts on each core to even out.
    is_uneven = minimum((cores % batches) * (batches % cores), 1) if batches != 1 else 0
    parts = minimum(ceildiv(cores * (1 + (BATCHES_A_CORE - 1) * is_uneven), batches), cores)
    worthwhile = product.work(volume(product.of.rows + product.of.columns)) // tuning.GRAIN
    wanted = size("wanted", maximum(minimum(parts, worthwhile), 1), cores)
    per_cycle = 2 * product.lanes * PARTS
    right = product.packing + tuning.RIGHT_FETCH_CYCLES if product.packing else tuning.CONSTANT_FETCH_CYCLES
    pack = round(right * per_cycle / product.tile_rows)
    fetch = round((product.staging + tuning.LEFT_FETCH_CYCLES) * per_cycle / product.tile_columns)

    def blocks(ways: Index) -> tuple[Index, Index]:
        rest = size("rest", ceildiv(wanted, ways), cores)
        wide, high = _multiple(across, ways), _multiple(down, rest)
        return size("across", wide, across + cores), size("down", high, down + cores)

    def time(ways: int) -> Index:
        wide, high = blocks(ways)
        width, height = size("width", ceildiv(panels, wide), panels), size("height", ceildiv(tiles, high), tiles)
        return ceildiv(batches * wide * high, cores) * (PARTS * width * height + pack * width + fetch * height)

    # The remainder of each number tells which way it stands for.
    ranked = [time(ways) * cores + ways - 1 for ways in range(1, cores + 1) if cores % ways == 0]
    return blocks(size("ways", reduce(minimum, ranked) % cores + 1, cores))


def _multiple(least: Index, factor: Index) -> Index:
    return factor if least == 1 else ceildiv(least, factor) * factor
