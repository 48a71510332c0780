"""Typed scalar expressions, and the memlets through which they read.

Both are interned: equal ones are the same object, so a shared subexpression is stored and visited once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from sdfg.errors import GraphError
from sdfg.ir.functions import DIVISION, FUNCTIONS, SIMPLE
from sdfg.ir.index import Index, Poly, symbols_of
from sdfg.ir.interning import Interned, remembered
from sdfg.ir.lazy import lazy
from sdfg.ir.symbolic import to_sympy
from sdfg.ir.types import BOOL, INT64, DType, Shape, View, kind

LOOKUP_COST = 8  # of a read at an index that comes from data


@dataclass(frozen=True, eq=False)
class Memlet(Interned):
    """An access to a container: a view of its memory, and one index for each axis of that view.

    A library node's memlet covers the whole view and has no index. An index that is an `Expr` (int64) comes from
    data; it raises IndexError when it is negative or past its axis. A memlet with `combine` does not overwrite: it
    applies that function to the old value and the new.
    """

    container: str
    dtype: DType
    view: View = View()  # noqa: RUF009 - frozen
    index: tuple[Index | Expr, ...] | None = ()
    combine: str | None = None

    def __str__(self) -> str:
        from sdfg.ir.printer import format_memlet

        return format_memlet(self)

    @lazy
    def indirections(self) -> tuple[Expr, ...]:
        return tuple(at for at in self.index or () if isinstance(at, Expr))

    @lazy
    def inner(self) -> tuple[Memlet, ...]:
        """All that its indirections read."""
        return tuple([memlet for at in self.indirections for memlet in at.memlets])

    @lazy
    def direct_index(self) -> Shape:
        """The index, with zero where it comes from data or is absent."""
        if self.index is None:
            return (0,) * len(self.view.shape)
        return tuple(0 if isinstance(at, Expr) else at for at in self.index)

    @lazy
    def linear(self) -> Index:
        """The position in the container, less what the indirections add."""
        return self.view.linear(self.direct_index)

    @property
    def linear_index(self) -> Any:
        """The position in the container as a sympy expression, such as `i*N + j`."""
        import sympy

        return sympy.Integer(0) + to_sympy(self.linear)

    @lazy
    def direct_symbols(self) -> frozenset[str]:
        """Its symbols, less those of the indirections."""
        return self.view.symbols | symbols_of(*self.direct_index)

    @lazy
    def symbols(self) -> frozenset[str]:
        return self.direct_symbols.union(*[at.symbols for at in self.indirections])


@dataclass(frozen=True, eq=False, repr=False)
class Expr(Interned):
    """A scalar value. Arithmetic and ordering operators build new ones; `==` is identity, so use `eq` and `ne`."""

    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return ()

    def nodes(self) -> tuple[Expr, ...]:
        """Each distinct subexpression once, operands first."""
        return (*self._descendants, self)

    @lazy
    def _descendants(self) -> tuple[Expr, ...]:
        """Not recursive, since expressions can be deep."""
        order: dict[Expr, None] = {}
        stack = [self]
        while stack:
            waiting = [child for child in stack[-1].children if child not in order]
            if waiting:
                stack.extend(reversed(waiting))
            else:
                order[stack.pop()] = None
        return tuple(order)[:-1]

    @lazy
    def memlets(self) -> tuple[Memlet, ...]:
        """All that it reads, indirections included."""
        return tuple(node.memlet for node in self.nodes() if isinstance(node, Read))

    @lazy
    def symbols(self) -> frozenset[str]:
        found = [node.index.symbols for node in self.nodes() if isinstance(node, IndexValue)]
        found += [memlet.direct_symbols for memlet in self.memlets]
        return frozenset().union(*found)

    @lazy
    def cycles(self) -> int:
        """Rough cycles for one vector, less its plain reads."""
        return sum(map(_own_cycles, self.nodes()))

    def cycles_beside(self, other: Expr) -> int:
        """Of the parts that the other does not compute anyway."""
        return sum(map(_own_cycles, set(self.nodes()).difference(other.nodes())))

    def transform(self, change: Callable[[Expr], Expr]) -> Expr:
        """Rebuild from the leaves up, calling `change` on each node once its children are changed."""
        done: dict[Expr, Expr] = {}
        for node in self.nodes():
            old = node.children
            new = old and tuple(map(done.__getitem__, old))
            done[node] = change(node if new == old else node.with_children(new))
        return done[self]

    def with_children(self, children: tuple[Expr, ...]) -> Expr:
        return self

    def __repr__(self) -> str:
        from sdfg.ir.printer import format_expression

        return format_expression(self)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value until the program runs")

    def __add__(self, other: Operand) -> Expr:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return apply("mul", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return apply("mul", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return apply("div", other, self)

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __and__(self, other: Operand) -> Expr:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Expr:
        return apply("or", self, other)

    def __xor__(self, other: Operand) -> Expr:
        return apply("xor", self, other)

    def __invert__(self) -> Expr:
        return apply("not", self)

    def __lt__(self, other: Operand) -> Expr:
        return apply("lt", self, other)

    def __le__(self, other: Operand) -> Expr:
        return apply("le", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return apply("gt", self, other)

    def __ge__(self, other: Operand) -> Expr:
        return apply("ge", self, other)

    def eq(self, other: Operand) -> Expr:
        return apply("eq", self, other)

    def ne(self, other: Operand) -> Expr:
        return apply("ne", self, other)


Operand: TypeAlias = Expr | float


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Expr):
    """Held as its bits, so that NaN equals itself and -0.0 differs from 0.0."""

    bits: int

    @lazy
    def value(self) -> Any:
        """The NumPy scalar."""
        return np.array(self.bits, f"u{self.dtype.itemsize}").view(self.dtype)[()]


@dataclass(frozen=True, eq=False, repr=False)
class IndexValue(Expr):
    """A size or a loop index used as an int64 value."""

    index: Poly


@dataclass(frozen=True, eq=False, repr=False)
class Read(Expr):
    memlet: Memlet

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.memlet.indirections

    def with_children(self, children: tuple[Expr, ...]) -> Expr:
        memlet, changed = self.memlet, iter(children)
        index = tuple(next(changed) if isinstance(at, Expr) else at for at in memlet.index or ())
        return read(Memlet(memlet.container, memlet.dtype, memlet.view, index))


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Expr):
    """A row of `FUNCTIONS`, `select`, `cast` or `bitcast`. Code generation adds primitives of its own."""

    function: str
    operands: tuple[Expr, ...]

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.operands

    def with_children(self, children: tuple[Expr, ...]) -> Expr:
        return Apply(self.dtype, self.function, children)


def _own_cycles(node: Expr) -> int:
    match node:
        case Apply(dtype, "floordiv" | "mod" | "fmod", (_, Constant(_, bits))) if dtype.kind in "iu":
            return SIMPLE if bits.bit_count() == 1 else DIVISION  # a shift, or a multiplication
        case Apply(_, function):
            return FUNCTIONS[function].cost if function in FUNCTIONS else SIMPLE
    return LOOKUP_COST if node.children else 0


def dependent_parts(values: Sequence[Expr], is_source: Callable[[Expr], bool]) -> set[Expr]:
    """The reads, indices and constants that pass a test, and all that is computed from them."""
    found: set[Expr] = set()
    for node in (node for value in values for node in value.nodes()):
        if not found.isdisjoint(node.children) or (not isinstance(node, Apply) and is_source(node)):
            found.add(node)
    return found


def fixed_parts(values: Sequence[Expr], moves: Callable[[Expr], bool]) -> list[Expr]:
    """The largest parts in which no read or index moves."""
    moving = dependent_parts(values, moves)
    operands = (child for value in values for node in value.nodes() if node in moving for child in node.children)
    return [part for part in dict.fromkeys((*values, *operands)) if part not in moving]


def constant(value: Any, dtype: DType) -> Constant:
    with np.errstate(all="ignore"):
        return Constant(dtype, int(np.array(value, dtype).view(f"u{dtype.itemsize}")))


@remembered
def index_value(index: Index) -> Expr:
    return (
        IndexValue(INT64, index) if isinstance(index, Poly) else constant(np.uint64(index % 2**64).view(INT64), INT64)
    )


def as_index(value: Expr) -> Index | None:
    """The index that an expression stands for, if it is no more than that."""
    if isinstance(value, IndexValue):
        return value.index
    return int(value.value) if isinstance(value, Constant) and value.dtype == INT64 else None


def read(memlet: Memlet) -> Read:
    """What a memlet addresses, also if it is a combining one."""
    if memlet.combine is not None:
        memlet = Memlet(memlet.container, memlet.dtype, memlet.view, memlet.index)
    return Read(memlet.dtype, memlet)


def _of_one_dtype(function: str, operands: Sequence[Operand]) -> tuple[Expr, ...]:
    """Python numbers take the dtype of the expressions beside them."""
    dtypes = list(dict.fromkeys(operand.dtype for operand in operands if isinstance(operand, Expr)))
    if len(dtypes) != 1:
        found = " and ".join(dtype.name for dtype in dtypes) or "bare numbers"
        raise GraphError(f"the operands of {function} must have one dtype; got {found}. Add a cast")
    return tuple(operand if isinstance(operand, Expr) else constant(operand, dtypes[0]) for operand in operands)


def apply(function: str, *operands: Operand) -> Expr:
    """A row of `FUNCTIONS`, with its operands checked."""
    if function not in FUNCTIONS:
        raise GraphError(f"unknown function {function!r}; expected one of {', '.join(FUNCTIONS)}, select or cast")
    row = FUNCTIONS[function]
    if len(operands) != row.arity:
        raise GraphError(f"{function} takes {row.arity} operands; got {len(operands)}")
    typed = _of_one_dtype(function, operands)
    dtype = typed[0].dtype
    if kind(dtype) not in row.kinds:
        raise GraphError(f"{function} does not take the dtype {dtype.name}. Add a cast")
    return Apply(BOOL if row.predicate else dtype, function, typed)


def select(condition: Expr, then: Operand, otherwise: Operand) -> Expr:
    """Both sides are evaluated."""
    if condition.dtype != BOOL:
        raise GraphError(f"the condition of select must have the dtype bool; got {condition.dtype.name}")
    sides = _of_one_dtype("select", (then, otherwise))
    return Apply(sides[0].dtype, "select", (condition, *sides))


def clamp(value: Expr, low: Index, high: Index) -> Expr:
    """In the form from which a `Let` takes its limits."""
    return apply("max", apply("min", value, index_value(high)), index_value(low))


def cast(value: Expr, dtype: DType) -> Expr:
    return value if value.dtype == dtype else Apply(dtype, "cast", (value,))


def bitcast(value: Expr, dtype: DType) -> Expr:
    """The same bits as another dtype of that width."""
    if dtype.itemsize != value.dtype.itemsize or BOOL in (dtype, value.dtype):
        raise GraphError(f"bitcast takes numbers of one width; got {value.dtype.name} to {dtype.name}")
    return Apply(dtype, "bitcast", (value,))


def identity(combine: str, dtype: DType) -> Constant:
    """The value from which a reduction with one of `COMBINERS` starts."""
    if combine in ("add", "or", "xor", "mul"):
        return constant(combine == "mul", dtype)
    if dtype == BOOL:
        return constant(combine != "max", dtype)
    if combine == "and":
        return Constant(dtype, 256**dtype.itemsize - 1)
    low, high = (-np.inf, np.inf) if kind(dtype) == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return constant(low if combine == "max" else high, dtype)


def neutral(combine: str, dtype: DType) -> Constant:
    """The value that changes no other. It is the identity, but for a float sum, where it is -0.0."""
    return constant(-0.0, dtype) if combine == "add" and kind(dtype) == "f" else identity(combine, dtype)
