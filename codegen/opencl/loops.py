"""The loop IR's statements for kernels. A kernel's body is what one thread does; all outside kernels runs on the host.

Expressions gain the primitives `shuffle_xor` and `shuffle_up`, which all threads of a warp must reach together.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from sdfg.ir.expr import Expr, Memlet, index_value
from sdfg.ir.index import Index
from sdfg.ir.nodes import Axis, Body, Check, For, IfElse, Let, Loop, Statement, Tasklet, walk
from sdfg.ir.types import Shape


@dataclass(frozen=True)
class Kernel(Loop):
    """Each thread has its own `locals`, and each group its own `shared`. Both have constant sizes.

    Locals start as zeros, in every scope.
    """

    groups: Axis
    threads: Axis  # of one group; a constant number
    body: Body
    shared: tuple[str, ...] = field(default=(), kw_only=True)
    volatile: tuple[str, ...] = field(default=(), kw_only=True)
    description: str = field(kw_only=True, compare=False)

    @property
    def indices(self) -> Shape:
        return (self.groups.extent,)

    @property
    def bound(self) -> tuple[str, ...]:
        return (self.groups.name, self.threads.name)


@dataclass(frozen=True)
class Unrolled(For):
    """A short loop that is written out, so that arrays which it indexes can be registers."""


@dataclass(frozen=True)
class Bind(Let):
    """Names an index that is known to lie in `range(extent)`."""

    extent: Index = field(kw_only=True)


@dataclass(frozen=True)
class Move(Tasklet):
    """Copies `width` neighbouring elements at once, to or from a thread's own array. The other side is aligned."""

    width: int = field(kw_only=True)


@dataclass(frozen=True)
class Tally(Tasklet):
    """Combines atomically into an element of 4 or 8 bytes that other threads combine into too."""


@dataclass(frozen=True)
class AsyncMove(Tasklet):
    """Starts to fill 16 aligned bytes of shared memory: with `count` elements from global memory, and then zeros."""

    count: Index = field(kw_only=True)


@dataclass(frozen=True)
class AwaitMoves(Statement):
    """Ends a batch of `AsyncMove`s, and waits until at most `pending` of this thread's batches are under way."""

    pending: int


@dataclass(frozen=True)
class LoadFragments(Tasklet):
    """A warp loads four 8 x 8 matrices of 16-bit values from shared memory, into four words of each thread.

    Thread t reads at the start of row t % 8 of matrix t // 8.
    """

    transposed: bool = field(kw_only=True)


@dataclass(frozen=True)
class TileMultiply(Statement):
    """A warp adds a product of 16 x 8 on the tensor cores. Each memlet is the first of a thread's registers.

    The depth is 16, or 4 for float64.
    """

    total: Memlet
    left: Memlet
    right: Memlet
    element: str  # the name of the factors' dtype

    @property
    def loads(self) -> tuple[Memlet, ...]:
        return (self.total, self.left, self.right)

    @property
    def stores(self) -> tuple[Memlet, ...]:
        return (self.total,)


class SharedFactor(NamedTuple):
    """Part of a tile in shared memory, laid out as `schedule.fragments` says, whose start is a multiple of 1024."""

    first: Memlet
    transposed: bool  # its rows lie across the depth
    row_bytes: int
    block_bytes: int


@dataclass(frozen=True)
class GroupMultiply(Statement):
    """Four warps start on a product of 64 x `columns`, with a pair of factors for each 16 of its depth.

    The warps' sums, and a left factor in registers, are held as for `TileMultiply`. Such a factor must be computed just
    before: NVIDIA's assembler overwrites one that is kept from turn to turn of a loop.
    """

    total: Memlet
    columns: int
    factors: tuple[tuple[SharedFactor | Memlet, SharedFactor], ...]
    adds: bool = True  # or else it replaces the sums

    @property
    def loads(self) -> tuple[Memlet, ...]:
        factors = (factor for pair in self.factors for factor in pair)
        return (self.total, *(each if isinstance(each, Memlet) else each.first for each in factors))

    @property
    def stores(self) -> tuple[Memlet, ...]:
        return (self.total,)


@dataclass(frozen=True)
class AwaitProducts(Statement):
    """Waits until at most `pending` of the `GroupMultiply`s into `total` are under way."""

    total: Memlet
    columns: int
    pending: int


def unrolled(axis: Axis, body: Body) -> Body:
    return (Unrolled(axis.name, 0, axis.extent, 1, body),) if body else ()


def bound(axis: Axis, value: Index, body: Body) -> Body:
    return (Bind(axis.name, index_value(value), body, extent=axis.extent),)


def when(conditions: list[Expr], body: Body, otherwise: Body = ()) -> Body:
    """The body under all of the conditions."""
    if not conditions or not body:
        return body
    condition, *others = conditions
    for other in others:
        condition &= other
    return (IfElse(condition, body, otherwise),)


def below(index: Index, limit: Index) -> Expr:
    return index_value(index) < index_value(limit)


def can_fail(body: Body) -> bool:
    return any(isinstance(s, Check) or any(memlet.indirections for memlet in s.loads + s.stores) for s in walk(body))
