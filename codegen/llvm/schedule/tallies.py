"""Keeps the cores from fighting over a small array that a kernel only tallies in.

grid i: atomic h[x[i]] += 1      =>      threads piece, with own: own = 0
                                                                  grid i in the piece: own[x[i]] += 1
                                                                  grid b: atomic h[b] += own[b]
"""

from typing import NamedTuple

from sdfg.ir.cost import likely, work
from sdfg.ir.expr import Memlet, neutral, read
from sdfg.ir.facts import Facts
from sdfg.ir.functions import COMBINERS
from sdfg.ir.graph import Container
from sdfg.ir.index import product
from sdfg.ir.nodes import Axis, For, Map, Tasklet, walk
from sdfg.ir.threads import Atomic, Barrier, Grid
from sdfg.ir.types import Array, Scalar, View
from sdfg.passes.scope import Declarations

PIECES = 32  # into which the grid is cut
MOST_ELEMENTS = 1 << 16
LEAST_WORK = 64  # in a piece, for each element that it has to merge


class Tally(NamedTuple):
    container: str
    copy: Container
    start: Map  # before a piece
    merge: For  # after it


def tallies(grid: Grid, declarations: Declarations, facts: Facts) -> list[Tally]:
    statements = [statement for statement in walk(grid.body) if not isinstance(statement, Barrier)]
    loaded = {memlet.container for statement in statements for memlet in statement.loads}
    unused = grid.private - loaded
    found = []
    for name in sorted(grid.writes - grid.private - loaded):
        container = declarations[name]
        size = product(container.view.shape)
        writers = [statement for statement in statements if any(m.container == name for m in statement.stores)]
        atomics = [each for each in writers if isinstance(each, Atomic) and each.old.container in unused]
        functions = {atomic.target.combine or "" for atomic in atomics}
        if len(atomics) < len(writers) or len(functions) != 1 or not functions <= set(COMBINERS):
            continue
        is_small = container.view == View.dense(container.view.shape) and likely(MOST_ELEMENTS, size, facts)
        if is_small and likely(work((grid,), facts), size * PIECES * LEAST_WORK, facts):
            found.append(_tally(container, min(functions), declarations))
    return found


def _tally(container: Container, function: str, declarations: Declarations) -> Tally:
    dtype, axis = container.dtype, Axis(declarations.names.fresh("i"), product(container.view.shape))
    copy, old = declarations.add(container.name, Array(dtype, (axis.extent,))), declarations.add("old", Scalar(dtype))
    target = Memlet(container.name, dtype, copy.view, (axis.at,), function)
    merge = Atomic(target, (read(copy.at(axis.at)),), old.at())
    start = Map((axis,), (Tasklet(copy.at(axis.at), neutral(function, dtype)),))
    return Tally(container.name, copy, start, For(axis.name, 0, axis.extent, 1, (merge,), locals=(old.name,)))
