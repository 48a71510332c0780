"""What the passes share: the containers of a graph while it is being rebuilt."""

from dataclasses import replace

from sdfg.ir.graph import Container, Graph
from sdfg.ir.nodes import Body, Loop, Statement
from sdfg.ir.rewrite import Names, splice
from sdfg.ir.types import Type


class Declarations:
    """The containers of a graph, to which transients can be added."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.containers = dict(graph.containers)
        self.names = Names.of(graph)

    def __getitem__(self, name: str) -> Container:
        return self.containers[name]

    def add(self, stem: str, type: Type) -> Container:
        container = Container(self.names.fresh(stem), type)
        self.containers[container.name] = container
        return container

    def is_transient(self, name: str) -> bool:
        return self.containers[name].role == "transient"

    def finish(self, body: Body) -> Graph:
        return without_unused(replace(self.graph, declarations=tuple(self.containers.values()), body=body))


def without_unused(graph: Graph) -> Graph:
    """The graph less the transients and constants that nothing touches."""
    used = frozenset().union(*(statement.touches for statement in graph.body))

    def prune(statement: Statement) -> Body:
        if isinstance(statement, Loop):
            return (replace(statement, locals=tuple(name for name in statement.locals if name in used)),)
        return (statement,)

    kept = tuple(c for c in graph.declarations if c.name in used or c.role in ("argument", "result"))
    body = tuple(new for old in graph.body for new in ((old,) if old.private <= used else splice((old,), prune)))
    return replace(graph, declarations=kept, body=body)
