"""What both targets do about a group's shared arrays: check that they fit, and clear those that need it."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from sdfg.codegen.guards import interior, joined
from sdfg.errors import UnsupportedError
from sdfg.ir.access import Access, accesses, loop_view, varying
from sdfg.ir.expr import Expr, constant
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, maximum, product
from sdfg.ir.nodes import Map
from sdfg.ir.threads import Barrier, Grid
from sdfg.ir.types import BOOL
from sdfg.passes.scope import Declarations

ALIGNMENT = 16  # bytes, of each array
MOST_POSITIONS = 1 << 16  # of one access, that are worth listing


def shared_arrays(grid: Grid, declarations: Declarations) -> list[Container]:
    return [declarations[name] for name in grid.shared if name in grid.locals]


def count(sizes: Iterable[Index]) -> int:
    """The product of sizes that validation has found to be integers."""
    total = product(sizes)
    assert isinstance(total, int)
    return total


def check_limits(grid: Grid, declarations: Declarations, device: str, most_threads: int, most_bytes: int) -> None:
    if (threads := count(axis.extent for axis in grid.threads)) > most_threads:
        raise UnsupportedError(
            f"{grid.source}: a group of {threads} threads is too large for {device}, which takes at most "
            f"{most_threads}. Make local_threads smaller"
        )
    lines, used = dict(zip(grid.shared, grid.declared, strict=False)), 0
    for array in shared_arrays(grid, declarations):
        used += -used % ALIGNMENT + count(array.view.shape) * array.dtype.itemsize
        if used > most_bytes:
            raise UnsupportedError(
                f"{lines.get(array.name) or grid.source}: the local arrays come to {used} bytes, and {device} has "
                f"{most_bytes} bytes of local memory for a group. Make them smaller"
            )


def to_clear(grid: Grid, declarations: Declarations, facts: Facts) -> Iterator[tuple[Container, Expr]]:
    """The shared arrays that a group may read before writing, each with the condition under which it may."""
    outside = facts.within(grid.axes)
    for array in shared_arrays(grid, declarations):
        first = next((s for s in grid.body if array.name in s.touches and not isinstance(s, Barrier)), None)
        if first is None:
            continue
        needed = np.zeros(count(array.view.shape), bool)
        for use in accesses((grid,), facts, (array.name,)):
            if use.memlet.index is not None and (not use.writes or use.memlet.combine):
                needed |= True if (reached := _reached(use, outside, needed.size)) is None else reached
        phase = joined(Map(grid.threads, (first,)))
        if _covers(phase, array, needed, outside):
            continue
        found = interior(phase, outside)
        yield array, ~found[0] if found and _covers(found[1], array, needed, found[2]) else constant(True, BOOL)


def _covers(phase: Map, array: Container, needed: NDArray[np.bool_], facts: Facts) -> bool:
    missing = needed.copy()
    for use in accesses((phase,), facts, (array.name,)):
        if not use.writes or use.memlet.combine:
            return False
        ranges = [use.facts.ranges[name] for name in varying(use, facts)]
        always = all(isinstance(low, int) and isinstance(high, int) and low <= high for low, high in ranges)
        if use.certain and always and (reached := _reached(use, facts, needed.size)) is not None:
            missing &= ~reached
    return not missing.any()


def _reached(use: Access, outside: Facts, size: int) -> NDArray[np.bool_] | None:
    """The elements that an access meets as the loops around it run in full, if those are the same in every group."""
    view = loop_view(use.memlet, use.facts, varying(use, outside))
    if view is None or view.symbols or count(maximum(length, 1) for length in view.shape) > MOST_POSITIONS:
        return None
    positions = np.array(view.offset)
    for length, stride in zip(*np.array([view.shape, view.strides], int), strict=True):
        positions = np.add.outer(positions, np.arange(length) * stride)
    reached = np.zeros(size, bool)
    reached[positions[(positions >= 0) & (positions < size)]] = True
    return reached
