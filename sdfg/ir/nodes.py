"""The statements of a graph: a tree of frozen values, run in order.

    Block(body)                          tasklets and library nodes, in the order of their dataflow
    Tasklet(output, value)               one scalar assignment
    LibraryNode(operator, inputs, outputs)
    Map(axes, body, locals)              iterations that are independent but for combining memlets
    For(name, start, stop, step, body, locals)
    While(condition, body, locals)
    IfElse(condition, body, otherwise)
    Let(name, value, body)               a symbol bound from data
    Break()                              leaves the innermost For or While
    Check(condition, error, message)     raises unless the condition holds

A loop's `locals` are transients of which each iteration has its own. Analyses are cached on the values that they
describe, so they cannot go stale.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter, is_
from typing import Any, ClassVar, NamedTuple, TypeAlias

from numpy.linalg import LinAlgError

from sdfg.ir.expr import Apply, Expr, Memlet, as_index
from sdfg.ir.index import Index, Poly, maximum, symbol, symbols_of
from sdfg.ir.lazy import lazy
from sdfg.ir.types import Shape

# The exceptions that a Check may raise.
ERRORS: dict[str, type[Exception]] = {
    error.__name__: error
    for error in (
        ValueError, IndexError, ZeroDivisionError, OverflowError, AssertionError, RuntimeError, UnboundLocalError,
        TypeError, KeyError, NotImplementedError, ArithmeticError, FloatingPointError, StopIteration, Exception,
        LinAlgError,
    )
}  # fmt: skip

_container, _combine = map(attrgetter, ("container", "combine"))
_reads, _writes, _private, _symbols = map(attrgetter, ("reads", "writes", "private", "symbols"))


class Source(NamedTuple):
    """The line of the user's code that made a node."""

    file: str
    line: int
    operation: str = ""  # the library node or work-item kernel that it was expanded from

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Statement:
    source: Source | None = field(default=None, kw_only=True, compare=False, repr=False)

    # What only a statement with a body has, and `Compound` works out.
    has_loops = steered = has_effects = False
    private = frozenset[str]()

    def __str__(self) -> str:
        from sdfg.ir.printer import format_statement

        return format_statement(self)

    @property
    def children(self) -> Body:
        return ()

    @property
    def expressions(self) -> tuple[Expr, ...]:
        """What this statement itself evaluates."""
        return ()

    @property
    def indices(self) -> Shape:
        """Its own sizes and bounds."""
        return ()

    @property
    def bound(self) -> tuple[str, ...]:
        """The symbols that it binds for its children."""
        return ()

    @lazy
    def loads(self) -> tuple[Memlet, ...]:
        """Its own memlets that read."""
        return tuple({memlet: None for expression in self.expressions for memlet in expression.memlets})

    @property
    def stores(self) -> tuple[Memlet, ...]:
        """Its own memlets that write."""
        return ()

    @property
    def fetches(self) -> tuple[Memlet, ...]:
        """Its own memlets that need the old contents: those that read, and those that combine."""
        return (*self.loads, *filter(_combine, self.stores))

    @lazy
    def reads(self) -> frozenset[str]:
        """The containers whose contents it needs, at any depth."""
        return frozenset(map(_container, self.fetches)).union(*map(_reads, self.children))

    @lazy
    def writes(self) -> frozenset[str]:
        return frozenset(map(_container, self.stores)).union(*map(_writes, self.children))

    @lazy
    def touches(self) -> frozenset[str]:
        return self.reads | self.writes

    @lazy
    def bulk(self) -> int:
        """Roughly how much code it makes."""
        return sum(value.cycles + 1 for value in self.expressions) + sum(child.bulk for child in self.children)

    @lazy
    def symbols(self) -> frozenset[str]:
        """The symbols that it uses and does not bind."""
        inner = frozenset().union(*map(_symbols, self.children)).difference(self.bound)
        return inner.union(symbols_of(*self.indices), *map(_symbols, (*self.expressions, *self.loads, *self.stores)))


Body: TypeAlias = tuple[Statement, ...]


def are_same(first: Body, second: Body) -> bool:
    """Do they hold the very same statements? That is much quicker to tell than whether they are equal."""
    return len(first) == len(second) and all(map(is_, first, second))


def walk(body: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement at any depth, each before its children."""
    waiting = [*body][::-1]
    while waiting:
        statement = waiting.pop()
        yield statement
        waiting += statement.children[::-1]


def memlets_in(body: Iterable[Statement]) -> Iterator[Memlet]:
    """Every memlet at any depth."""
    return (memlet for statement in walk(body) for memlet in statement.loads + statement.stores)


def read_counts(body: Iterable[Statement]) -> Counter[str]:
    """How many memlets at any depth read each container, or combine into it."""
    memlets = (memlet for statement in walk(body) for memlet in statement.fetches)
    return Counter(map(_container, memlets))


@dataclass(frozen=True)
class Tasklet(Statement):
    output: Memlet
    value: Expr
    inlined: tuple[Source, ...] = field(default=(), kw_only=True, compare=False, repr=False)  # for `explain` only

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.value, *self.output.indirections)

    @property
    def stores(self) -> tuple[Memlet, ...]:
        return (self.output,)

    # Most statements are tasklets, and their interned parts know the answers already.

    @lazy
    def loads(self) -> tuple[Memlet, ...]:
        return tuple(dict.fromkeys(self.value.memlets + self.output.inner)) if self.output.inner else self.value.memlets

    @lazy
    def reads(self) -> frozenset[str]:
        return frozenset(map(_container, self.loads + self.stores if self.output.combine else self.loads))

    @lazy
    def writes(self) -> frozenset[str]:
        return frozenset((self.output.container,))

    @lazy
    def symbols(self) -> frozenset[str]:
        return self.value.symbols | self.output.symbols


@dataclass(frozen=True)
class Operation:
    """What the IR knows of an operator: a name, and attributes as frozen fields. `sdfg.library` has the rest."""

    name: ClassVar[str]

    @property
    def attributes(self) -> dict[str, Any]:
        return {attribute.name: getattr(self, attribute.name) for attribute in dataclasses.fields(self)}


def _polys(value: Any) -> Iterator[Poly]:
    if isinstance(value, Poly):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _polys(item)


@dataclass(frozen=True)
class LibraryNode(Statement):
    """An operator with a memlet on each connector. It acts as if it read all its inputs before it wrote."""

    operator: Operation
    inputs: tuple[tuple[str, Memlet], ...]
    outputs: tuple[tuple[str, Memlet], ...]

    @property
    def memlets(self) -> Mapping[str, Memlet]:
        return dict(self.inputs + self.outputs)

    @property
    def indices(self) -> Shape:
        return tuple(_polys(tuple(self.operator.attributes.values())))

    @lazy
    def loads(self) -> tuple[Memlet, ...]:
        return tuple(memlet for _, memlet in self.inputs)

    @property
    def stores(self) -> tuple[Memlet, ...]:
        return tuple(memlet for _, memlet in self.outputs)


@dataclass(frozen=True)
class Check(Statement):
    condition: Expr
    error: str  # a key of ERRORS
    message: str
    bounds: tuple[Expr, ...] = field(default=(), kw_only=True)  # an index and its axis's size, for a plainer message

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.condition, *self.bounds)


@dataclass(frozen=True)
class Break(Statement):
    pass


@dataclass(frozen=True)
class Compound(Statement):
    """A statement with a `body`, which each subclass declares as a field."""

    @property
    def children(self) -> Body:
        return self.body  # type: ignore[attr-defined, no-any-return]

    @lazy
    def has_loops(self) -> bool:
        """Is there a loop inside it?"""
        return any(isinstance(child, Loop) or child.has_loops for child in self.children)

    @lazy
    def steered(self) -> bool:
        """Is it or does it hold a map with a schedule? The passes then leave its own loops as they are."""
        return (isinstance(self, Map) and self.schedule is not None) or any(child.steered for child in self.children)

    @lazy
    def has_effects(self) -> bool:
        """Is it or does it hold a statement of `threads.py`? Then it stays, and its loops run in order."""
        return any(child.has_effects for child in self.children)

    @lazy
    def private(self) -> frozenset[str]:
        """The locals of its loops, at any depth."""
        own = self.locals if isinstance(self, Loop) else ()
        return frozenset(own).union(*map(_private, self.children))


@dataclass(frozen=True)
class Block(Compound):
    body: Body

    @lazy
    def dataflow(self) -> Any:
        """The block as a networkx graph, with access nodes: see `dataflow.py`."""
        from sdfg.ir.dataflow import dataflow

        return dataflow(self)


@dataclass(frozen=True)
class Loop(Compound):
    locals: tuple[str, ...] = field(default=(), kw_only=True)


class Axis(NamedTuple):
    """A map's index, which runs from 0 up to `extent`. An extent below 1 means no iterations."""

    name: str
    extent: Index

    @property
    def at(self) -> Poly:
        return symbol(self.name)


LARGEST_TILE = 2**31


@dataclass(frozen=True)
class Schedule:
    """How a map that is steered by hand runs: with its axes in their order, and with only what is named here.

    It never changes what the map means, and nothing in it is trusted: see `steering.py`.
    """

    tiles: tuple[tuple[str, int], ...] = ()  # axes, each with the size of its tiles
    threads: str | None = None
    lanes: str | None = None

    def on(self, names: Collection[str]) -> Schedule:
        """What it says of these axes."""
        threads, lanes = (name if name in names else None for name in (self.threads, self.lanes))
        return Schedule(tuple(tile for tile in self.tiles if tile[0] in names), threads, lanes)


@dataclass(frozen=True)
class Map(Loop):
    """Means what nested loops over its axes mean, the last axis innermost. No extent uses another of its axes."""

    axes: tuple[Axis, ...]
    body: Body
    schedule: Schedule | None = field(default=None, kw_only=True)  # None leaves it to the compiler
    independent: bool = field(default=False, kw_only=True)  # promised by a kernel's author, so it needs no proof

    @property
    def indices(self) -> Shape:
        return tuple(axis.extent for axis in self.axes)

    @property
    def bound(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)


@dataclass(frozen=True)
class For(Loop):
    """Runs over Python's `range(start, stop, step)`."""

    name: str
    start: Index
    stop: Index
    step: int
    body: Body

    @property
    def indices(self) -> Shape:
        return (self.start, self.stop)

    @property
    def bound(self) -> tuple[str, ...]:
        return (self.name,)


@dataclass(frozen=True)
class While(Loop):
    condition: Expr
    body: Body

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.condition,)


@dataclass(frozen=True)
class IfElse(Compound):
    condition: Expr
    body: Body
    otherwise: Body = ()

    @property
    def children(self) -> Body:
        return self.body + self.otherwise

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.condition,)


@dataclass(frozen=True)
class Let(Compound):
    """Binds a symbol to an int64 value, which may be negative.

    It also makes the `results` whose sizes this symbol is the last to give, which `passes.lifetimes` notes here.
    """

    name: str
    value: Expr
    body: Body
    results: tuple[str, ...] = field(default=(), kw_only=True, compare=False)

    @lazy
    def writes(self) -> frozenset[str]:
        return frozenset(self.results).union(*(statement.writes for statement in self.body))

    @property
    def limits(self) -> tuple[Index | None, Index | None]:
        """The least and the greatest value of the symbol, where they are known."""
        match self.value:
            case Apply(_, "max", (Apply(_, "min", (_, top)), bottom)):
                low, high = as_index(bottom), as_index(top)
                return low, None if low is None or high is None else maximum(low, high)
            case Apply(_, "max", (_, bottom)):
                return as_index(bottom), None
        return as_index(self.value), as_index(self.value)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.value,)

    @property
    def bound(self) -> tuple[str, ...]:
        return (self.name,)
