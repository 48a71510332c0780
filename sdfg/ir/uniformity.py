"""What may differ between the threads of a group, and so whether all of them reach each barrier.

A read of memory that the threads share gives all of them the same value at the same index, unless they race.
"""

from collections.abc import Iterable

from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.index import symbols_of
from sdfg.ir.nodes import Body, Break, Loop, Statement, walk
from sdfg.ir.threads import Atomic, Barrier, Grid


def has_barriers(body: Iterable[Statement]) -> bool:
    return any(
        isinstance(inner, Barrier) for statement in body if statement.has_effects for inner in walk((statement,))
    )


class Uniformity:
    def __init__(self, grid: Grid) -> None:
        self.private = grid.private.difference(grid.shared)
        self.symbols = {axis.name for axis in grid.threads if axis.extent != 1}  # those that differ
        self.containers: set[str] = set()
        self.divergent: list[Barrier] = []  # that only some threads may reach
        self._parted: set[int] = set()  # the ids of the loops that some threads leave before others
        known = None
        while known != (known := (len(self.symbols), len(self.containers), len(self._parted))):
            self.divergent = []
            self._visit(grid.body, False, grid, False)

    def differs(self, statement: Statement) -> bool:
        """May its own values, bounds or indices differ?"""
        parts: tuple[Expr | Memlet, ...] = (*statement.expressions, *statement.loads, *statement.stores)
        symbols = symbols_of(*statement.indices).union(*(part.symbols for part in parts))
        return not self.symbols.isdisjoint(symbols) or any(m.container in self.containers for m in statement.loads)

    def _visit(self, body: Body, apart: bool, loop: Loop, apart_in_loop: bool) -> None:
        """`apart` says that only some threads are here, and `apart_in_loop` only some of those that are in the loop."""
        for statement in body:
            differs = self.differs(statement)
            match statement:
                case Barrier():
                    self.divergent += [statement] * apart
                case Break():
                    self._parted.update([id(loop)] * apart_in_loop)
                case Loop():
                    self.symbols.update(statement.bound if differs else ())
                    self._visit(statement.children, apart or differs or id(statement) in self._parted, statement, False)
                case _ if statement.children:
                    self.symbols.update(statement.bound if differs else ())
                    branches = differs and not statement.bound
                    self._visit(statement.children, apart or branches, loop, apart_in_loop or branches)
                case _ if apart or differs or isinstance(statement, Atomic):
                    self.containers.update(statement.writes & self.private)
