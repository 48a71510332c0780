"""The loop IR: the graph's statements, and a few that only a schedule makes.

In a scheduled body a `Map` is a nest of plain loops, and one without axes is only a scope for its locals.
"""

from dataclasses import dataclass, field

from sdfg.ir.expr import Expr, Memlet, read
from sdfg.ir.index import Index
from sdfg.ir.nodes import Body, Compound, For, IfElse, Let, Map, Statement, Tasklet
from sdfg.ir.types import Shape

# A function that only a sum may take: the products of two pairs of bfloat16, each held in the bits of a float32.
PAIR_PRODUCTS = "pair_products"

SHORT_STRIDE = 4  # up to this, lanes are picked out of whole vectors
SHUFFLE_BYTES = 16  # shuffles within this many bytes are the cheap ones


@dataclass(frozen=True)
class Threads(For):
    """Iterations from zero, shared among threads in pieces of at least `grain`."""

    grain: Index = field(kw_only=True)

    @property
    def indices(self) -> Shape:
        return (self.stop, self.grain)


@dataclass(frozen=True)
class Lanes(For):
    """Iterations that run side by side in vectors. Each lane has its own copy of all locals inside.

    Each of `widths` takes as many whole vectors as it can of what the wider ones left. If the last is more than 1, a
    masked vector takes the rest. An outer scalar that the body combines into is reduced across the lanes; if the body
    goes on to read it, each lane sees the running value.
    """

    widths: tuple[int, ...] = field(kw_only=True)
    overlaps: bool = field(default=False, kw_only=True)  # the last vector is not masked, but moved back
    streamed: str | None = field(default=None, kw_only=True)  # a container that is written past the caches
    aligned: Memlet | None = field(default=None, kw_only=True)  # the wide vectors begin where this access is aligned


@dataclass(frozen=True)
class Size(Let):
    """A computed size, of which proofs see only the limits. That keeps them short."""

    least: Index = field(kw_only=True)
    most: Index = field(kw_only=True)

    @property
    def limits(self) -> tuple[Index, Index]:
        return self.least, self.most


@dataclass(frozen=True)
class Opaque(Let):
    """A value that the back end must keep as it is, not take apart and compute again inside loops."""


@dataclass(frozen=True)
class Prefetch(Statement):
    """Asks for the line at a number of bytes into a container. That is only a hint, so it may lie outside."""

    container: str
    offset: Index

    @property
    def indices(self) -> Shape:
        return (self.offset,)


@dataclass(frozen=True)
class Call(Statement):
    """Runs a native routine. A memlet is passed as an address, from which on the routine may read and write."""

    routine: str
    arguments: tuple[Memlet | Expr, ...]
    result: Memlet | None = None

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(read(each) if isinstance(each, Memlet) else each for each in self.arguments)

    @property
    def stores(self) -> tuple[Memlet, ...]:
        return tuple(each for each in (*self.arguments, self.result) if isinstance(each, Memlet))


@dataclass(frozen=True)
class ReadAhead(Tasklet):
    """Asks for the lines that its value, a plain read, would need. That may lie outside, and nothing is assigned."""


@dataclass(frozen=True)
class Seldom(IfElse):
    """A branch that is predicted not to be taken, and so must not become a select, which would wait for its test."""


@dataclass(frozen=True)
class InCache(Map):
    """A scope whose statements soon read again what they write, so that no store should pass the caches by."""


@dataclass(frozen=True)
class Buffers(Map):
    """A scope whose locals may be swapped. It raises at its end what an `Attempt` in it has held back."""


@dataclass(frozen=True)
class Attempt(Compound):
    """A failure in its body ends only that."""

    body: Body


@dataclass(frozen=True)
class Swap(Statement):
    """Two locals of one type trade their memory."""

    arrays: tuple[Memlet, ...]

    @property
    def stores(self) -> tuple[Memlet, ...]:
        return self.arrays


def scope(body: Body, locals: tuple[str, ...]) -> Body:
    return (Map((), body, locals=locals),) if locals else body
