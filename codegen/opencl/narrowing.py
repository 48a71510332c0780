"""Keeps in 16 bits a float32 transient that only ever holds widened values, so that tensor cores can multiply it.

t[i] = float32(x[i]); s += t[k] * w[k]      =>      t[i] = x[i]; s += float32(t[k]) * w[k]
"""

from collections import defaultdict
from dataclasses import replace

from sdfg.ir.expr import Apply, Constant, Expr, Memlet, Read, cast, constant, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Statement, Tasklet, walk
from sdfg.ir.rewrite import Rewriter
from sdfg.ir.types import FLOAT32, Array, DType, kind


def narrow_transients(graph: Graph, facts: Facts) -> Graph:
    sources: dict[str, set[DType]] = defaultdict(set)
    for statement in walk(graph.body):
        if isinstance(statement, Tasklet) and not statement.output.combine:
            sources[statement.output.container].update(_source(statement.value))
        else:
            for memlet in statement.stores + (() if statement.expressions else statement.loads):
                sources[memlet.container].add(memlet.dtype)
    narrowed = {}
    for name, (dtype, *others) in ((name, dtypes) for name, dtypes in sources.items() if dtypes):
        container = graph.containers[name]
        is_wide = container.role == "transient" and container.dtype == FLOAT32 and container.view.shape
        if is_wide and not others and kind(dtype) == "f" and dtype.itemsize == 2 and name not in graph.private:
            narrowed[name] = replace(container, type=Array(dtype, container.view.shape, container.view.strides))
    if not narrowed:
        return graph
    body = _Narrow({name: container.dtype for name, container in narrowed.items()}).body(graph.body)
    return replace(graph, declarations=tuple((dict(graph.containers) | narrowed).values()), body=body)


def _source(value: Expr) -> tuple[DType, ...]:
    """The dtype that holds it exactly. All hold zeros and infinities."""
    match value:
        case Apply(_, "cast", (operand,)):
            return (operand.dtype,)
        case Constant() if abs(float(value.value)) in (0, float("inf")):
            return ()
    return (value.dtype,)


class _Narrow(Rewriter):
    def __init__(self, dtypes: dict[str, DType]) -> None:
        self.dtypes = dtypes

    def memlet(self, memlet: Memlet) -> Memlet:
        return replace(memlet, dtype=self.dtypes.get(memlet.container, memlet.dtype))

    def node(self, node: Expr) -> Expr:
        return cast(read(self.memlet(node.memlet)), node.dtype) if isinstance(node, Read) else node

    def statement(self, statement: Statement) -> Statement:
        match statement := super().statement(statement):
            case Tasklet(output, value) if output.dtype != value.dtype:
                narrow = constant(value.value, output.dtype) if isinstance(value, Constant) else value.children[0]
                return replace(statement, value=narrow)
        return statement
