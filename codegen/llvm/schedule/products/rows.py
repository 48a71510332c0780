"""Counts along several axes as along one, so that a register tile can take its rows from all of them.

y[h*W + w]           =>      y[row]
x[h*(W + 2) + w]     =>      x[row + 2*(row // W)]
"""

from sdfg.codegen.restructure import unflatten
from sdfg.ir.collapse import at_position
from sdfg.ir.expr import Memlet
from sdfg.ir.index import Index, stride_of, substitute, symbols_of
from sdfg.ir.nodes import Axis
from sdfg.ir.rewrite import Substitute


class AtRow(Substitute):
    """Gives the axes their values at a row-major position, and other symbols theirs. It divides only where it must."""

    def __init__(self, axes: tuple[Axis, ...], row: Index, others: dict[str, Index]) -> None:
        super().__init__(unflatten(row, axes) | others)
        self.axes, self.row = axes, row
        self.first_row = {axis.name: 0 for axis in axes} | others

    def memlet(self, memlet: Memlet) -> Memlet:
        jumps = jumps_of(memlet.linear, self.axes)
        if jumps is None or memlet.indirections or self.names.isdisjoint(memlet.symbols):
            return super().memlet(memlet)
        moved = sum(jump * (self.row // period) for period, jump in jumps)
        return at_position(memlet, substitute(memlet.linear, self.first_row) + moved)


def jumps_of(index: Index, axes: tuple[Axis, ...]) -> list[tuple[Index, Index]] | None:
    """After every so many rows, the index jumps by so much. None if it is not linear in the axes."""
    jumps: list[tuple[Index, Index]] = []
    period: Index = 1
    covered: Index = 0
    for axis in reversed(axes):
        stride = stride_of(index, axis.name)
        if stride is None or not symbols_of(stride).isdisjoint(name for name, _ in axes):
            return None
        if stride != covered:
            jumps.append((period, stride - covered))
        period, covered = period * axis.extent, stride * axis.extent
    return jumps


def row_stride(index: Index, axes: tuple[Axis, ...]) -> Index | None:
    """How far the index moves from each row to the next, if that is the same throughout."""
    match jumps_of(index, axes):
        case []:
            return 0
        case [(1, stride)]:
            return stride
    return None
