"""A whole program: its containers, its statements and what it requires of its symbols."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.index import LENGTH_SUFFIX, Index, Poly, symbol, symbols_of
from sdfg.ir.lazy import lazy
from sdfg.ir.nodes import Body, Let, Statement, are_same, walk
from sdfg.ir.symbolic import to_sympy
from sdfg.ir.types import Array, DType, Pointer, Type, View

Role: TypeAlias = Literal["argument", "result", "transient", "constant"]


class Snapshot:
    """The data of a constant: a private, read-only, row-major copy that compares by its bytes."""

    def __init__(self, array: NDArray[Any]) -> None:
        copy = None if _is_frozen(array) else True
        self.array = np.array(array, array.dtype.newbyteorder("="), order="C", copy=copy).view()
        self.array.flags.writeable = False

    @lazy
    def digest(self) -> bytes:
        return hashlib.sha256(self.array.reshape(-1).view(np.uint8).data).digest()

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Snapshot) and self.digest == other.digest)

    def __hash__(self) -> int:
        return hash(self.array.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.array,)


def _is_frozen(array: NDArray[Any]) -> bool:
    """Is it all of a `bytes`, as weights that were read from a file are? That cannot change, so it needs no copy."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, bytes) and len(owner) == array.nbytes and array.flags.aligned and not array.flags.writeable


@dataclass(frozen=True)
class Container:
    name: str
    type: Type
    role: Role = "transient"
    value: Snapshot | None = None  # of a constant

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def length(self) -> Poly:
        """The hidden symbol for the number of elements behind a `Pointer`. No user's name holds a NUL."""
        return symbol(self.name + LENGTH_SUFFIX)

    @lazy
    def view(self) -> View:
        """All of the container."""
        match self.type:
            case Array(view=view):
                return view
            case Pointer():
                return View((self.length,), (1,))
        return View()

    def at(self, *index: Index | Expr, combine: str | None = None) -> Memlet:
        """A memlet on one element."""
        return Memlet(self.name, self.dtype, self.view, index, combine)


class Requirement(NamedTuple):
    """A call with `margin` below zero raises ValueError with the message, before anything runs."""

    margin: Index
    message: str


@dataclass(frozen=True)
class Graph:
    """An immutable program. Arguments and results come in the order of `declarations`."""

    name: str
    declarations: tuple[Container, ...]
    body: Body
    requirements: tuple[Requirement, ...] = ()
    disjoint: bool = False  # it is right only if no argument that it writes overlaps another

    def __repr__(self) -> str:
        from sdfg.ir.printer import format_graph

        return format_graph(self)

    def _repr_svg_(self) -> str | None:
        from sdfg.serializers.dot import for_notebook

        return for_notebook(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """The nodes of expressions go first, operands before their users, or pickle would recurse as deep as they."""
        nodes = [node for statement in walk(self.body) for value in statement.expressions for node in value.nodes()]
        return _unpickled, (nodes, self.name, self.declarations, self.body, self.requirements, self.disjoint)

    def with_body(self, body: Body) -> Graph:
        """Itself, analyses and all, if these are the very statements that it has."""
        return self if are_same(body, self.body) else replace(self, body=body)

    @lazy
    def containers(self) -> Mapping[str, Container]:
        return MappingProxyType({container.name: container for container in self.declarations})

    @lazy
    def arguments(self) -> tuple[str, ...]:
        return tuple(container.name for container in self.declarations if container.role == "argument")

    @lazy
    def results(self) -> tuple[str, ...]:
        return tuple(container.name for container in self.declarations if container.role == "result")

    @lazy
    def late_results(self) -> Mapping[str, str]:
        """The results whose sizes come from data, each with the symbol of the innermost `Let` that gives one."""
        sized = {name: symbols for name in self.results if (symbols := self.containers[name].view.symbols)}
        lets = (statement.name for statement in walk(self.body if sized else ()) if isinstance(statement, Let))
        return {name: bound for bound in lets for name, symbols in sized.items() if bound in symbols}

    @lazy
    def writes(self) -> frozenset[str]:
        return frozenset().union(*(statement.writes for statement in self.body))

    @lazy
    def private(self) -> frozenset[str]:
        """The transients that are locals of its loops."""
        return frozenset().union(*(statement.private for statement in self.body))

    @lazy
    def symbol_names(self) -> tuple[str, ...]:
        """The symbols that a call must give values to, sorted, without the hidden lengths of pointers."""
        from_data = {each.name for each in walk(self.body if self.late_results else ()) if isinstance(each, Let)}
        names = symbols_of(*(requirement.margin for requirement in self.requirements)).union(
            *(statement.symbols for statement in self.body),
            *(self.containers[name].view.symbols for name in self.arguments),
            *(self.containers[name].view.symbols - from_data for name in self.results),
        )
        return tuple(sorted(name for name in names if "\0" not in name))

    @lazy
    def names(self) -> frozenset[str]:
        """Of all its containers and symbols, bound ones included."""
        return frozenset(self.containers).union(self.symbol_names, *[statement.bound for statement in walk(self.body)])

    @property
    def symbols(self) -> tuple[Any, ...]:
        """`symbol_names` as sympy symbols."""
        return tuple(to_sympy(symbol(name)) for name in self.symbol_names)

    def walk(self) -> Iterator[Statement | Memlet]:
        """Every statement at any depth, each followed by its own memlets."""
        for statement in walk(self.body):
            yield statement
            yield from statement.loads
            yield from statement.stores


def _unpickled(nodes: list[Expr], *fields: Any) -> Graph:
    return Graph(*fields)


def demand_graph(value: object) -> None:
    if not isinstance(value, Graph):
        maker = "f.graph(*args) of a jitted function" if callable(value) else "builder.finish()"
        raise TypeError(f"expected a Graph, such as {maker} returns; got {type(value).__name__}")
