"""The calls that change what a builder already holds, and `finish`, which carries them out.

A node is one that `add_library_node` or `add_tasklet` gave, or a statement of the graph that the builder came from.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Self

from sdfg.errors import refusing_deep_graphs
from sdfg.frontend.blocks import Node, OpenBlock, OperatorNode
from sdfg.frontend.draft import Draft
from sdfg.frontend.scopes import Scope, find, scopes_in, thaw
from sdfg.frontend.source import user_error, user_source
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph, demand_graph
from sdfg.ir.nodes import Block, LibraryNode, Statement
from sdfg.ir.rewrite import Names
from sdfg.ir.sizes import Sizes
from sdfg.library import Operator
from sdfg.passes.expand import expand
from sdfg.validation import validate


class Editor(Draft):
    def __init__(self, name: str = "graph", sizes: Sizes | None = None) -> None:
        super().__init__(name, sizes)
        self._to_expand: list[OperatorNode | LibraryNode] = []

    @refusing_deep_graphs()
    def finish(self) -> Graph:
        """The validated graph. The builder can go on, and later changes do not reach this graph."""
        graph = self._freeze()
        validate(graph)
        if not self._to_expand:
            return graph
        chosen = {id(node.statements[0] if isinstance(node, Node) else node) for node in self._to_expand}
        return expand(graph, lambda node: id(node) in chosen, sizes=self.sizes)

    def _own(self, block: OpenBlock) -> OpenBlock:
        if not isinstance(block, OpenBlock) or block.owner is not self:
            raise user_error(f"expected a block from this builder's add_block; got {block!r}")
        return block

    @classmethod
    def from_graph(cls, graph: Graph) -> Self:
        """A builder that holds the graph. New statements go at its end, unless `before` or `after` is open."""
        demand_graph(graph)
        builder = cls(graph.name)
        builder.names = Names.of(graph)
        builder._containers = dict(graph.containers)
        builder._requirements, builder._disjoint = list(graph.requirements), graph.disjoint
        builder._body += map(thaw, graph.body)
        builder.facts = Facts(margin for margin, _ in graph.requirements)
        return builder

    def expand(self, node: OperatorNode | LibraryNode) -> None:
        """Have the finished graph hold the node's maps and tasklets in its place."""
        if isinstance(node, OperatorNode):
            self._own(node.block)
        elif isinstance(node, LibraryNode):
            find(self._body, node)
        else:
            raise user_error(f"only a library node can be expanded; got {node}")
        self._to_expand.append(node)

    def remove(self, node: Node | OpenBlock | Statement) -> None:
        """Take out a node, a block or a loop, with all its memlets."""
        if isinstance(node, Node):
            self._own(node.block).remove(node)
        else:
            self._put(node)
        self._to_expand = [other for other in self._to_expand if other is not node]

    def remove_container(self, container: str | Container) -> None:
        name = self._container(container).name
        del self._containers[name]
        self._constants = {key: each for key, each in self._constants.items() if each.name != name}
        for scope in scopes_in(self._body):
            scope.locals = [other for other in scope.locals if other != name]

    def replace(self, node: OperatorNode | Statement, new: Operator | Statement) -> None:
        """Give a library node another operator with the same connectors, or put one statement in another's place."""
        match node, new:
            case OperatorNode(), Operator():
                self._own(node.block)
                node.use(new)
            case LibraryNode(), Operator():
                self._put(node, replace(node, operator=new))
            case Statement(), Statement():
                self._put(node, replace(new, source=new.source or user_source()))
            case _:
                raise user_error(f"expected a library node and an operator, or two statements; got {node} and {new}")

    def _put(self, old: OpenBlock | Statement, *new: Statement) -> None:
        _, items, at = find(self._body, old)
        items[at : at + 1] = map(thaw, new)

    def before(self, node: OpenBlock | Statement) -> AbstractContextManager[None]:
        """Within this `with`, new statements go just before the node."""
        return self._inserting(node, 0)

    def after(self, node: OpenBlock | Statement) -> AbstractContextManager[None]:
        """Within this `with`, new statements go just after the node."""
        return self._inserting(node, 1)

    @contextmanager
    def _inserting(self, node: OpenBlock | Statement, distance: int) -> Iterator[None]:
        if len(self._levels) > 1:
            raise user_error("before and after cannot be used while a loop, branch or insertion is open")
        scopes, items, at = find(self._body, node)
        inserted = Scope(Block((), source=user_source()))
        items.insert(at + distance, inserted)
        with ExitStack() as opened:
            for scope in (*scopes, inserted):
                opened.enter_context(self._open(scope, scope.body))
            yield
