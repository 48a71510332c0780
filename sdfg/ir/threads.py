"""The statements of work-item kernels.

    Grid(axes, threads, body, locals, shared)    groups of threads, each of which runs the body
    Barrier(everything)                          the threads of a group wait for one another
    Atomic(target, operands, old)                one indivisible update
    Print(texts, values)                         a line on standard output
    Discard(container)                           its contents do not matter, so it need not start as zeros

That threads do not race is their author's promise. That they stay inside their containers is proved or checked.
"""

from dataclasses import dataclass, field

from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.lazy import lazy
from sdfg.ir.nodes import Axis, Body, Loop, Source, Statement
from sdfg.ir.types import DType, Shape

_INTEGERS = ("int32", "uint32", "int64", "uint64")
_NUMBERS = (*_INTEGERS, "float32", "float64")

# The functions of an atomic's target, with the names of the dtypes that each takes.
ATOMICS: dict[str, tuple[str, ...]] = {
    "add": _NUMBERS,
    "exchange": _NUMBERS,
    **dict.fromkeys(("min", "max", "and", "or", "xor", "compare_exchange"), _INTEGERS),
}


@dataclass(frozen=True)
class Grid(Loop):
    """A group for each index of `axes`, and in it a thread for each index of `threads`, whose extents are numbers.

    Each group has its own of those locals that are `shared`, which start as zeros. Each thread has its own of the rest.
    """

    axes: tuple[Axis, ...]
    threads: tuple[Axis, ...]
    body: Body
    shared: tuple[str, ...] = field(default=(), kw_only=True)
    volatile: tuple[str, ...] = field(default=(), kw_only=True)  # locals that are read from memory at every use
    declared: tuple[Source | None, ...] = field(default=(), kw_only=True, compare=False)  # where `shared` were made

    has_effects = True

    @property
    def indices(self) -> Shape:
        return tuple(axis.extent for axis in self.axes + self.threads)

    @property
    def bound(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes + self.threads)


@dataclass(frozen=True)
class Barrier(Statement):
    """All threads of a group wait here, and then see what the others wrote: to shared memory, or to `everything`.

    To the passes it combines into all that other threads may write, which `passes.fences` notes in `fenced`.
    """

    everything: bool = False
    fenced: tuple[Memlet, ...] = field(default=(), kw_only=True, compare=False)

    has_effects = True

    @property
    def stores(self) -> tuple[Memlet, ...]:
        return self.fenced


def fence(container: str, dtype: DType) -> Memlet:
    return Memlet(container, dtype, index=None, combine="fence")


@dataclass(frozen=True)
class Atomic(Statement):
    """Applies `target.combine`, one of `ATOMICS`, and keeps the element's earlier value in the scalar `old`.

    The operands of `compare_exchange` are the expected value and the new one. All other functions have one.
    """

    target: Memlet
    operands: tuple[Expr, ...]
    old: Memlet

    has_effects = True

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (*self.operands, *self.target.indirections)

    @property
    def stores(self) -> tuple[Memlet, ...]:
        return (self.target, self.old)


@dataclass(frozen=True)
class Print(Statement):
    """Writes the texts, with a value between each two of them."""

    texts: tuple[str, ...]
    values: tuple[Expr, ...]

    has_effects = True

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.values


@dataclass(frozen=True)
class Discard(Statement):
    """A promise that all of a container is written before it is read. `passes.initialize` takes it away."""

    container: str

    @lazy
    def writes(self) -> frozenset[str]:
        return frozenset((self.container,))
