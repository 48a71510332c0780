"""Rebuilding statements: their bodies, memlets, expressions and symbols. Library nodes keep their attributes."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from sdfg.ir.expr import Expr, IndexValue, Memlet, Read, index_value, read
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index, substitute
from sdfg.ir.nodes import (
    Axis,
    Block,
    Body,
    Check,
    Compound,
    For,
    IfElse,
    Let,
    LibraryNode,
    Map,
    Statement,
    Tasklet,
    While,
    are_same,
)
from sdfg.ir.threads import Atomic, Barrier, Grid, Print
from sdfg.ir.types import Array, View

S = TypeVar("S", bound=Statement)


def updated(statement: S, **fields: Any) -> S:
    """The statement with these fields, or itself, analyses and all, if it has them already."""
    return statement if fields.items() <= vars(statement).items() else _replaced(statement, fields)


def with_bodies(statement: S, change: Callable[[Body], Body]) -> S:
    """The statement with `change` applied to each of its own bodies, or itself if none changes."""
    if isinstance(statement, IfElse):
        return rebuilt(statement, (change(statement.body), change(statement.otherwise)))
    return rebuilt(statement, (change(statement.children),)) if isinstance(statement, Compound) else statement


def rebuilt(statement: S, bodies: Sequence[Body]) -> S:
    """The statement with these bodies, or itself if they hold the very same statements."""
    for name, new in zip(("body", "otherwise"), bodies, strict=False):
        if not are_same(new, getattr(statement, name)):
            statement = _replaced(statement, {name: new})
    return statement


def _replaced(statement: S, fields: Mapping[str, Any]) -> S:
    """As `dataclasses.replace`, in a quarter of the time. Statements do nothing when they are made."""
    new, old = object.__new__(type(statement)), vars(statement)
    vars(new).update({name: old[name] for name in statement.__dataclass_fields__}, **fields)
    return new


def splice(body: Body, change: Callable[[Statement], Iterable[Statement]]) -> Body:
    """Replace each statement, children first, by those that `change` gives for it."""

    def spliced(body: Body) -> Body:
        return tuple([new for old in body for new in change(with_bodies(old, spliced))])

    return spliced(body)


def without_blocks(body: Body) -> Body:
    return splice(body, lambda statement: statement.body if isinstance(statement, Block) else (statement,))


class Rewriter:
    """Rebuilds statements through hooks that subclasses override."""

    def index(self, index: Index) -> Index:
        return index

    def memlet(self, memlet: Memlet) -> Memlet:
        """Sees each memlet after its indirections are rewritten."""
        return memlet

    def node(self, node: Expr) -> Expr:
        """Sees each node of an expression after its children."""
        match node:
            case Read(memlet=memlet):
                changed = self.memlet(memlet)
                return node if changed is memlet else read(changed)
            case IndexValue(index=index):
                return index_value(self.index(index))
        return node

    def expression(self, expression: Expr) -> Expr:
        return expression.transform(self.node)

    def output(self, memlet: Memlet) -> Memlet:
        if memlet.indirections:
            index = tuple(self.expression(at) if isinstance(at, Expr) else at for at in memlet.index or ())
            memlet = replace(memlet, index=index)
        return self.memlet(memlet)

    def statement(self, statement: Statement) -> Statement:
        statement = with_bodies(statement, self.body)
        match statement:
            case Tasklet(output, value):
                return updated(statement, output=self.output(output), value=self.expression(value))
            case LibraryNode(_, inputs, outputs):
                inputs, outputs = (tuple((name, self.memlet(m)) for name, m in side) for side in (inputs, outputs))
                return replace(statement, inputs=inputs, outputs=outputs)
            case Map(axes) | Grid(axes):
                return updated(statement, axes=tuple([Axis(name, self.index(extent)) for name, extent in axes]))
            case For(_, start, stop):
                return updated(statement, start=self.index(start), stop=self.index(stop))
            case Check(condition, bounds=bounds):
                return updated(
                    statement, condition=self.expression(condition), bounds=tuple(map(self.expression, bounds))
                )
            case While(condition) | IfElse(condition):
                return updated(statement, condition=self.expression(condition))
            case Let(_, value):
                return updated(statement, value=self.expression(value))
            case Atomic(target, operands, old):
                operands = tuple(map(self.expression, operands))
                return replace(statement, target=self.output(target), operands=operands, old=self.output(old))
            case Print(_, values):
                return replace(statement, values=tuple(map(self.expression, values)))
            case Barrier(fenced=fenced):
                return replace(statement, fenced=tuple(map(self.memlet, fenced)))
        return statement

    def body(self, body: Body) -> Body:
        return tuple(map(self.statement, body))


class MapIndices(Rewriter):
    """Applies a function to every size, stride and index."""

    def __init__(self, change: Callable[[Index], Index]) -> None:
        self.change = change

    def index(self, index: Index) -> Index:
        return self.change(index)

    def view(self, view: View) -> View:
        return View(tuple(map(self.index, view.shape)), tuple(map(self.index, view.strides)), self.index(view.offset))

    def memlet(self, memlet: Memlet) -> Memlet:
        index = memlet.index and tuple([at if isinstance(at, Expr) else self.index(at) for at in memlet.index])
        return Memlet(memlet.container, memlet.dtype, self.view(memlet.view), index, memlet.combine)


class Substitute(MapIndices):
    """Gives values to symbols. No loop in the statements may bind one of them, or one that the values use."""

    def __init__(self, values: Mapping[str, Index]) -> None:
        super().__init__(lambda index: substitute(index, values))
        self.names = frozenset(values)

    def view(self, view: View) -> View:
        return view if self.names.isdisjoint(view.symbols) else super().view(view)

    def expression(self, expression: Expr) -> Expr:
        return expression if self.names.isdisjoint(expression.symbols) else super().expression(expression)

    def memlet(self, memlet: Memlet) -> Memlet:
        return memlet if self.names.isdisjoint(memlet.symbols) else super().memlet(memlet)

    def statement(self, statement: Statement) -> Statement:
        return statement if self.names.isdisjoint(statement.symbols) else super().statement(statement)

    def container(self, container: Container) -> Container:
        if not isinstance(container.type, Array):
            return container
        view = self.view(container.view)
        shape = [max(size, 0) if isinstance(size, int) else size for size in view.shape]
        return replace(container, type=Array(container.dtype, shape, view.strides))

    def graph(self, graph: Graph) -> Graph:
        if not self.names:
            return graph
        return replace(graph, declarations=tuple(map(self.container, graph.declarations)), body=self.body(graph.body))


class MapMemlets(Rewriter):
    """Applies a function to every memlet on the given containers."""

    def __init__(self, containers: Iterable[str], change: Callable[[Memlet], Memlet]) -> None:
        self.containers, self.change = frozenset(containers), change

    def memlet(self, memlet: Memlet) -> Memlet:
        return self.change(memlet) if memlet.container in self.containers else memlet

    def statement(self, statement: Statement) -> Statement:
        return statement if self.containers.isdisjoint(statement.touches) else super().statement(statement)


class ReplaceParts(Rewriter):
    """Puts other values for some subexpressions. One that holds another of them stays, with that replaced."""

    def __init__(self, values: Mapping[Expr, Expr]) -> None:
        self.values = values

    def node(self, node: Expr) -> Expr:
        return self.values.get(node, node)


class Names:
    """Hands out names that are not taken, for containers and symbols alike."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._candidates: dict[str, Iterator[str]] = {}

    @staticmethod
    def of(graph: Graph) -> "Names":
        return Names(graph.names)

    def fresh(self, stem: str) -> str:
        """The stem itself if it is free, or else the stem with a number."""
        if stem not in self._candidates:
            self._candidates[stem] = (f"{stem}{number or ''}" for number in itertools.count())
        name = next(name for name in self._candidates[stem] if name not in self.taken)
        self.taken.add(name)
        return name
