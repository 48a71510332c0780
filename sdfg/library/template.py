"""A node that stands for a whole graph whose shapes cannot be known before a call."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sdfg.errors import UnsupportedError
from sdfg.ir.expr import Memlet
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Block, LibraryNode
from sdfg.library.operator import Operator


@dataclass(frozen=True, eq=False)
class Template(Operator):
    """The only node of its graph, whose results have no elements. A program makes an instance for each kind of call."""

    inputs = ("*operands",)
    outputs = ("*Y",)

    needs: tuple[str, ...]  # the arguments and symbols whose values an instance is made for

    @abstractmethod
    def instance(self, graph: Graph, values: Mapping[str, Any]) -> Graph:
        """The graph without those arguments and symbols. It may be a template again."""

    def check(self, memlets: Mapping[str, Memlet]) -> None:
        """Each instance is checked when it is made."""

    def expand(self, *operands: Any) -> None:
        raise UnsupportedError(
            f"the shapes in this graph depend on the values of {', '.join(map(repr, self.needs))}, so it has no nodes "
            "until it is called. Give those values when you import it"
        )


def template_of(graph: Graph) -> Template | None:
    match graph.body:
        case (Block((LibraryNode(Template() as template),)),):
            return template
    return None
