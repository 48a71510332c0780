"""What must hold of the statements of work-item kernels."""

from collections.abc import Mapping, Sequence

from sdfg.errors import GraphError
from sdfg.ir.graph import Container
from sdfg.ir.nodes import Loop, Map, Statement
from sdfg.ir.threads import ATOMICS, Atomic, Barrier, Discard, Grid, Print
from sdfg.ir.types import View
from sdfg.ir.uniformity import Uniformity

DIVERGENT = (
    "only some threads of a group may reach this barrier, since a branch, a loop or a return before it depends on the "
    "thread. Move the barrier to where all threads pass, and guard only the accesses"
)


def check_thread_statement(statement: Statement, loops: Sequence[Loop], containers: Mapping[str, Container]) -> None:
    """`loops` are those around it, outermost first."""
    grids = [position for position, loop in enumerate(loops) if isinstance(loop, Grid)]
    match statement:
        case Barrier() | Atomic() | Print() if not grids or any(isinstance(loop, Map) for loop in loops[grids[0] :]):
            raise GraphError("a barrier, an atomic or a print must stand in a grid, and in no map inside that")
        case Grid() if grids:
            raise GraphError("a grid cannot stand inside another")
        case Grid():
            _check_grid(statement, containers)
        case Atomic():
            _check_atomic(statement)
        case Print(texts, values) if len(texts) != len(values) + 1 or any("\0" in text for text in texts):
            raise GraphError(f"a print of {len(values)} values needs {len(values) + 1} texts without NUL; got {texts}")
        case Discard(name) if name not in containers:
            raise GraphError(f"there is no container {name!r}")


def _check_grid(grid: Grid, containers: Mapping[str, Container]) -> None:
    if not all(isinstance(extent, int) and extent > 0 for _, extent in grid.threads):
        raise GraphError("the extents of a group's threads must be positive integers")
    for name in grid.shared:
        if name in grid.touches and (
            name not in grid.locals or name not in containers or containers[name].view.symbols
        ):
            raise GraphError(f"the shared container {name!r} must be a local of the grid, with integer sizes")
    for barrier in Uniformity(grid).divergent:
        raise GraphError(f"{barrier.source}: {DIVERGENT}" if barrier.source else DIVERGENT)


def _check_atomic(atomic: Atomic) -> None:
    function, dtype = atomic.target.combine or "", atomic.target.dtype
    if dtype.name not in ATOMICS.get(function, ()):
        raise GraphError(f"there is no atomic {function!r} for the dtype {dtype.name}")
    count = 1 + (function == "compare_exchange")
    if [operand.dtype for operand in atomic.operands] != [dtype] * count:
        raise GraphError(f"the atomic {function!r} expects {count} operands of the dtype {dtype.name}")
    if (atomic.old.dtype, atomic.old.view, atomic.old.combine) != (dtype, View(), None):
        raise GraphError(f"an atomic's old value goes to a scalar of the dtype {dtype.name}")
