"""A graph under construction: its containers, its open scopes and what is known there. The base of `Builder`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from sdfg.errors import GraphError
from sdfg.frontend.locals import localize
from sdfg.frontend.provenance import Provenance
from sdfg.frontend.scopes import Item, Scope, freeze
from sdfg.frontend.source import user_error, user_source
from sdfg.ir.expr import Expr, index_value
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph, Requirement, Role, Snapshot
from sdfg.ir.index import Index, format_margin, symbol, symbols_of
from sdfg.ir.nodes import Block, Check, Compound, IfElse, Let, LibraryNode, Loop, Statement, Tasklet
from sdfg.ir.rewrite import Names
from sdfg.ir.sizes import Sizes
from sdfg.ir.symbolic import to_index
from sdfg.ir.types import Array, Pointer, Scalar, Type
from sdfg.passes.lifetimes import house_transients
from sdfg.validation.declarations import check_container

# A call that fails adds " where", and its sizes.
_OTHER_SIZES = (
    "this graph was traced for other sizes. Call the jitted function itself, which traces again, or make a second "
    "graph from these arguments with f.graph(*args). This one needs {}, which fails"
)


@dataclass
class Level:
    """One open body."""

    scope: Scope | None
    items: list[Item]
    facts: Facts
    run: Scope | None = None  # the block that gathers emitted nodes


class Draft:
    """With `sizes`, questions that cannot be proved are answered for one call, and the answers become requirements."""

    provenance: Provenance | None = None  # only a trace sees every statement as it is added
    has_python_numbers = False  # which raise where NumPy's would wrap around

    def __init__(self, name: str = "graph", sizes: Sizes | None = None) -> None:
        self.name, self.sizes = name, sizes
        self.names = Names()
        self.on_integers: dict[str, Expr] = {}  # by their containers, the results of operations on Python's integers
        self._containers: dict[str, Container] = {}
        self._constants: dict[int, Container] = {}  # by the identity of their snapshots
        self._scalars: set[str] = set()  # the user's scalar transients, which may become local
        self._requirements: list[Requirement] = []
        self._disjoint = False
        self._body: list[Item] = []
        self._levels = [Level(None, self._body, Facts(sizes=sizes))]

    @property
    def containers(self) -> Mapping[str, Container]:
        return MappingProxyType(self._containers)

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        guards = self.sizes.guards if self.sizes else ()
        traced = (Requirement(guard, _OTHER_SIZES.format(format_margin(guard))) for guard in guards)
        return (*self._requirements, *traced)

    @property
    def facts(self) -> Facts:
        """What is known of the symbols in the open scope."""
        return self._levels[-1].facts

    @facts.setter
    def facts(self, facts: Facts) -> None:
        self._levels[-1].facts = facts

    @property
    def body(self) -> Level | None:
        """That of the innermost open loop or branch. None where every call passes exactly once."""
        for level in reversed(self._levels):
            if level.scope and not isinstance(level.scope.header, Let | Block):
                return level
        return None

    def is_from_data(self, size: Index) -> bool:
        """Is it the symbol of an open `Let`?"""
        headers = (level.scope.header for level in self._levels if level.scope)
        return not isinstance(size, int) and any(
            isinstance(each, Let) and symbol(each.name) == size for each in headers
        )

    def add_container(self, name: str, type: Type, role: Role = "transient", value: Any = None) -> Container:
        """A transient that is declared inside a loop is local to it. A constant holds a copy of `value`."""
        try:
            if role == "constant" and value is not None and isinstance(type, Type):
                type, value = _constant(name, type, value)
            container = Container(name, type, role, value)
            check_container(container)
            if name in self._containers:
                raise GraphError(f"the container {name!r} is already declared. Choose another name")
        except GraphError as fault:
            raise user_error(fault) from None
        if role == "transient" and isinstance(type, Scalar):
            self._scalars.add(name)
        return self._declare(container)

    def temporary(self, type: Type, stem: str = "t") -> Container:
        """A transient with a fresh name."""
        return self._declare(Container(self.names.fresh(f"_{stem}"), type))

    def add_constant(self, snapshot: Snapshot) -> Container:
        """A constant with a fresh name, once for each snapshot."""
        if id(snapshot) not in self._constants:
            type = Array(snapshot.array.dtype, snapshot.array.shape)
            self._constants[id(snapshot)] = self._declare(Container(self.names.fresh("_c"), type, "constant", snapshot))
        return self._constants[id(snapshot)]

    def _declare(self, container: Container) -> Container:
        self.names.taken.add(container.name)
        self._containers[container.name] = container
        loops = [level.scope for level in self._levels if level.scope and isinstance(level.scope.header, Loop)]
        if container.role == "transient" and loops:
            loops[-1].locals.append(container.name)
        return container

    def _container(self, container: str | Container) -> Container:
        name = container.name if isinstance(container, Container) else container
        if not isinstance(name, str) or name not in self._containers:
            raise user_error(f"there is no container {name!r}. Declare it with add_container")
        return self._containers[name]

    def emit(self, statement: Statement) -> None:
        """Append a finished statement to the open scope."""
        level = self._levels[-1]
        if statement.source is None:
            statement = replace(statement, source=user_source())
        if not isinstance(statement, Tasklet | LibraryNode):
            level.items.append(statement)
            return
        if level.run is None or level.items[-1:] != [level.run]:
            level.run = Scope(Block((), source=statement.source))
            level.items.append(level.run)
        level.run.body.append(statement)

    def holds(self, margin: Index) -> bool | None:
        """Is `margin >= 0` in the open scope? None if that is not known."""
        if self.facts.nonnegative(margin):
            return True
        return False if self.facts.nonnegative(-margin - 1) else None

    def settles(self, margin: Index) -> bool | None:
        """As `holds`, for a caller that can do without an answer."""
        return self.holds(margin)

    def pin(self, index: Index) -> int | None:
        """The value of a size in the call that is being traced, if there is one."""
        return self.sizes.pin(index) if self.sizes and self.sizes.knows(index) else None

    def require(self, condition: Any, message: str) -> None:
        """Have calls raise ValueError unless a sympy inequality holds, or unless a margin is at least zero.

        If no call could pass, that is raised now.
        """
        margin = _margin(condition)
        verdict = self.holds(margin)
        if verdict is False:
            raise ValueError(message)
        if verdict is None:
            if len(self._levels) == 1 and symbols_of(margin).isdisjoint(self.facts.ranges):
                self._requirements.append(Requirement(margin, message))
            else:  # a call may never get here
                self.emit(Check(index_value(margin) >= 0, "ValueError", message))
            self.facts = self.facts.assuming((margin,))

    def bind(self, value: Expr) -> Index:
        """A fresh symbol for an int64 value, from here to the end of the open scope."""
        header = Let(self.names.fresh("_n"), value, (), source=user_source())
        level, scope = self._levels[-1], Scope(header)
        level.items.append(scope)
        level.items, level.facts = scope.body, level.facts.within(header)
        return symbol(header.name)

    @contextmanager
    def scope(self, header: Compound) -> Iterator[Scope]:
        """Open the body of any compound statement, which is given with an empty one."""
        scope = Scope(replace(header, source=header.source or user_source()))
        self._levels[-1].items.append(scope)
        with self._open(scope, scope.body):
            yield scope

    @contextmanager
    def else_(self) -> Iterator[None]:
        """The other branch of the `if_` just before."""
        match self._levels[-1].items:
            case [*_, Scope(header=IfElse(), otherwise=[]) as scope]:
                with self._open(scope, scope.otherwise):
                    yield
            case _:
                raise user_error("else_ must come straight after an if_")

    @contextmanager
    def _open(self, scope: Scope, items: list[Item]) -> Iterator[None]:
        self.names.taken.update(scope.header.bound)
        depth = len(self._levels)
        self._levels.append(Level(scope, items, self.facts.within(scope.header)))
        try:
            yield
        finally:
            del self._levels[depth:]

    def _freeze(self) -> Graph:
        if len(self._levels) > 1:
            raise user_error("a loop or branch is still open. Call finish after its `with` has ended")
        body = localize(freeze(self._body), frozenset(self._scalars))
        declarations = tuple(self._containers.values())
        return house_transients(Graph(self.name, declarations, body, self.requirements, self._disjoint))


def _margin(condition: Any) -> Index:
    if hasattr(condition, "gts"):  # sympy's name for the greater side
        return to_index(condition.gts) - to_index(condition.lts) - int("=" not in condition.rel_op)
    if isinstance(condition, bool | np.bool_) or type(condition).__name__ in ("BooleanTrue", "BooleanFalse"):
        return 0 if condition else -1
    return to_index(condition)


def _constant(name: str, type: Type, value: Any) -> tuple[Type, Snapshot]:
    """Arrays must have the constant's dtype; Python's numbers and lists take it. A pointer takes the value's size."""
    if not isinstance(value, Snapshot):
        value = Snapshot(np.asarray(value, None if hasattr(value, "dtype") else type.dtype))
    if isinstance(type, Pointer):
        return Array(type.dtype, value.array.size), value
    if isinstance(type, Array) and type != Array(type.dtype, value.array.shape):
        raise GraphError(f"the constant {name!r} has the type {type}, but its value has the shape {value.array.shape}")
    return type, value
