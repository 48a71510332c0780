"""What the passes share: the containers of a graph while it is being rebuilt, and the walk over its loops."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import cast

from sdfg.ir.expr import Expr, Memlet, Read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph
from sdfg.ir.lazy import lazy
from sdfg.ir.nodes import Body, For, Let, Loop, Source, Statement, Tasklet
from sdfg.ir.rewrite import Names, Rewriter, S, splice
from sdfg.ir.threads import Discard
from sdfg.ir.types import Type, View


class Rename(Rewriter):
    """Gives containers other names."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = names

    def memlet(self, memlet: Memlet) -> Memlet:
        return replace(memlet, container=self.names[memlet.container]) if memlet.container in self.names else memlet

    def statement(self, statement: Statement) -> Statement:
        if not any(name in self.names for name in statement.touches):
            return statement
        if isinstance(statement, Discard):
            return replace(statement, container=self.names[statement.container])
        statement = super().statement(statement)
        if isinstance(statement, Let):
            return replace(statement, results=tuple(self.names.get(name, name) for name in statement.results))
        if isinstance(statement, Loop):
            return replace(statement, locals=tuple(self.names.get(name, name) for name in statement.locals))
        return statement


class Declarations:
    """The containers of a graph, to which transients can be added."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.containers = dict(graph.containers)

    @lazy
    def names(self) -> Names:
        return Names.of(self.graph)

    def __getitem__(self, name: str) -> Container:
        return self.containers[name]

    def add(self, stem: str, type: Type) -> Container:
        container = Container(self.names.fresh(stem), type)
        self.containers[container.name] = container
        return container

    def with_own_locals(self, statement: S) -> S:
        """A copy that can stand beside the statement, since no two loops share a local."""
        names = {name: self.add(name, self[name].type).name for name in sorted(statement.private)}
        return cast(S, Rename(names).statement(statement))

    def scope(self, body: Body, locals: Iterable[str], source: Source | None) -> For:
        """Only loops own transients, so this one runs once."""
        return For(self.names.fresh("once"), 0, 1, 1, body, locals=tuple(locals), source=source)

    def is_transient(self, name: str) -> bool:
        return self.containers[name].role == "transient"

    def finish(self, body: Body) -> Graph:
        return without_unused(replace(self.graph, declarations=tuple(self.containers.values()), body=body))


class LoopPass:
    """A pass that rebuilds loops. It leaves alone what is steered by hand, and work-item kernels."""

    def __init__(self, graph: Graph) -> None:
        self.declarations = Declarations(graph)
        self.homeless: list[str] = []  # transients, until the innermost loop around them takes them

    def run(self, facts: Facts) -> Graph:
        graph = self.declarations.graph
        body = self.body(graph.body, facts)
        return graph if body == graph.body else self.declarations.finish(body)

    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        """What stands for a statement that is or holds a loop. It may also change those `before` it in its body."""
        raise NotImplementedError

    def body(self, body: Body, facts: Facts) -> Body:
        result: list[Statement] = []
        for each in body:
            is_open = (isinstance(each, Loop) or each.has_loops) and not each.steered and not each.has_effects
            result += self.statement(each, result, facts) if is_open else (each,)
        return tuple(result)

    def inside(self, statement: Statement, facts: Facts) -> Statement:
        """The statement with its bodies rebuilt."""
        known = len(self.homeless)
        statement = facts.descend(statement, self.body) if statement.has_loops else statement
        if not isinstance(statement, Loop):
            return statement
        used = [name for name in self.homeless[known:] if name in statement.touches]
        del self.homeless[known:]
        return replace(statement, locals=(*statement.locals, *used)) if used else statement

    def local(self, stem: str, type: Type) -> Container:
        """A new transient, of which each iteration of the loops around has its own."""
        container = self.declarations.add(stem, type)
        self.homeless.append(container.name)
        return container


class KnownScalars(Rewriter):
    """Puts values for the reads of some scalars."""

    def __init__(self, values: Mapping[str, Expr]) -> None:
        self.values = values

    def node(self, node: Expr) -> Expr:
        return self.values.get(node.memlet.container, node) if isinstance(node, Read) else node

    def statement(self, statement: Statement) -> Statement:
        return statement if statement.reads.isdisjoint(self.values) else super().statement(statement)


def local_values(loop: For, most_cycles: int) -> dict[str, Expr]:
    """The values of those cheap local scalars that are set once, and follow from what the loop does not write."""
    writers = Counter(name for statement in loop.body for name in statement.writes)
    values: dict[str, Expr] = {}
    for statement in loop.body:
        match statement:
            case Tasklet(Memlet(name, view=View(()), combine=None), value) if name in loop.locals:
                if (
                    writers[name] == 1
                    and value.cycles <= most_cycles
                    and statement.reads & loop.writes <= values.keys()
                ):
                    values[name] = KnownScalars(values).expression(value)
    return values


def without_unused(graph: Graph) -> Graph:
    """The graph less the transients and constants that nothing touches."""
    used = frozenset().union(*(statement.touches for statement in graph.body))

    def prune(statement: Statement) -> Body:
        if isinstance(statement, Loop):
            return (replace(statement, locals=tuple(name for name in statement.locals if name in used)),)
        return (statement,)

    kept = tuple(c for c in graph.declarations if c.name in used or c.role in ("argument", "result"))
    if len(kept) == len(graph.declarations):
        return graph
    body = tuple(new for old in graph.body for new in ((old,) if old.private <= used else splice((old,), prune)))
    return replace(graph, declarations=kept, body=body)
