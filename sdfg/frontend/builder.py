"""The builder: declares containers, opens loops and branches, and gathers statements into a graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfg.errors import GraphError
from sdfg.frontend.scopes import Item, Scope, freeze
from sdfg.frontend.source import user_source
from sdfg.ir.expr import index_value
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph, Requirement, Role, Snapshot
from sdfg.ir.index import Index
from sdfg.ir.nodes import Check, Compound, IfElse, Loop, Statement
from sdfg.ir.rewrite import Names
from sdfg.ir.sizes import Sizes
from sdfg.ir.types import Array, Scalar, Type

if TYPE_CHECKING:
    from sdfg.frontend.tensor import Tensor


@dataclass
class _Level:
    """One open body."""

    scope: Scope | None
    items: list[Item]
    facts: Facts


class Builder:
    def __init__(self, name: str = "graph", sizes: Sizes | None = None) -> None:
        self.name, self.sizes = name, sizes
        self.names = Names()
        self._containers: dict[str, Container] = {}
        self._requirements: dict[Index, str] = {}
        self._levels = [_Level(None, [], Facts(sizes=sizes))]

    @property
    def containers(self) -> Mapping[str, Container]:
        return MappingProxyType(self._containers)

    @property
    def facts(self) -> Facts:
        return self._levels[-1].facts

    def add_container(self, name: str, type: Type, role: Role = "transient", value: Any = None) -> Container:
        if value is not None and not isinstance(value, Snapshot):
            value = Snapshot(np.asarray(value))
        self.names.taken.add(name)
        container = self._containers[name] = Container(name, type, role, value)
        loops = [level.scope for level in self._levels if level.scope and isinstance(level.scope.header, Loop)]
        if role == "transient" and loops:
            loops[-1].locals.append(name)
        return container

    def temporary(self, type: Type, stem: str = "t") -> Container:
        return self.add_container(self.names.fresh(f"_{stem}"), type)

    def tensor(self, name: str) -> Tensor:
        from sdfg.frontend.tensor import Tensor

        return Tensor(self, self._containers[name])

    def input(self, name: str, dtype: Any, shape: Any = (), strides: Any = None) -> Tensor:
        array = Array(dtype, shape, strides)
        self.add_container(name, array if array.view.shape else Scalar(dtype), "argument")
        return self.tensor(name)

    def output(self, name: str, value: Tensor) -> None:
        shape = value.view.shape
        self.add_container(name, Array(value.dtype, shape) if shape else Scalar(value.dtype), "result")
        self.tensor(name).assign(value)

    def emit(self, statement: Statement) -> None:
        self._levels[-1].items.append(statement if statement.source else replace(statement, source=user_source()))

    def holds(self, margin: Index) -> bool | None:
        if self.facts.nonnegative(margin):
            return True
        return False if self.facts.nonnegative(-margin - 1) else None

    def require(self, margin: Index, message: str) -> None:
        verdict = self.holds(margin)
        if verdict is False:
            raise ValueError(message)
        if verdict is None:
            if len(self._levels) == 1:
                self._requirements[margin] = message
            else:
                self.emit(Check(index_value(margin) >= 0, "ValueError", message))
            self._levels[-1].facts = self.facts.assuming((margin,))

    @contextmanager
    def scope(self, header: Compound) -> Iterator[None]:
        scope = Scope(replace(header, source=header.source or user_source()))
        self._levels[-1].items.append(scope)
        with self._open(scope, scope.body):
            yield

    @contextmanager
    def else_(self) -> Iterator[None]:
        match self._levels[-1].items:
            case [*_, Scope(header=IfElse(), otherwise=[]) as scope]:
                with self._open(scope, scope.otherwise):
                    yield
            case _:
                raise GraphError("else_ must come straight after an if_")

    @contextmanager
    def _open(self, scope: Scope, items: list[Item]) -> Iterator[None]:
        self.names.taken.update(scope.header.bound)
        self._levels.append(_Level(scope, items, self.facts.within(scope.header)))
        try:
            yield
        finally:
            self._levels.pop()

    def finish(self) -> Graph:
        guards = (
            {guard: f"this graph was traced for sizes with {guard} >= 0" for guard in self.sizes.guards}
            if self.sizes
            else {}
        )
        requirements = tuple(Requirement(*pair) for pair in (guards | self._requirements).items())
        return Graph(self.name, tuple(self._containers.values()), freeze(self._levels[0].items, True), requirements)
