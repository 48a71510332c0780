"""Computes a map's local array again wherever it is read, in place of keeping it."""

from dataclasses import replace

from sdfg.codegen.restructure import memlets
from sdfg.ir.expr import Expr, Read
from sdfg.ir.nodes import Map, Statement, Tasklet
from sdfg.ir.rewrite import Rewriter, Substitute


class _Inline(Rewriter):
    def __init__(self, definition: Tasklet, position: str) -> None:
        self.definition, self.position = definition, position

    def node(self, node: Expr) -> Expr:
        if isinstance(node, Read) and node.memlet.container == self.definition.output.container:
            return Substitute({self.position: node.memlet.linear}).expression(self.definition.value)
        return node


def is_empty(statement: Statement) -> bool:
    return isinstance(statement, Map) and not statement.body


def without_array(nest: Map, name: str) -> Map:
    """The map itself if that cannot be done."""
    body = recomputed(list(nest.body), name)
    if body is None:
        return nest
    kept = tuple(statement for statement in body if not is_empty(statement))
    return replace(nest, body=kept, locals=tuple(local for local in nest.locals if local != name))


def recomputed(body: list[Statement], name: str) -> list[Statement] | None:
    """As many statements, without an array that one tasklet of a map defines from what does not change afterwards."""
    at, *others = [at for at, statement in enumerate(body) if name in statement.touches] or [0]
    loop = body[at]
    if not isinstance(loop, Map) or len(loop.axes) != 1 or name not in loop.writes:
        return None
    first, *later = (statement for statement in loop.body if name in statement.touches)
    if type(first) is not Tasklet or first.output.linear != loop.axes[0].at or first.output.combine:
        return None
    uses = [memlet for memlet in memlets(tuple(body)) if memlet.container == name]
    if (
        loop.indices != first.output.view.shape
        or first.reads & Map((), tuple(body[at:])).writes
        or any(name in statement.writes for statement in (*later, *(body[other] for other in others)))
        or any(memlet.indirections for memlet in (*uses, *first.loads))
    ):
        return None
    rest = replace(loop, body=tuple(statement for statement in loop.body if statement is not first))
    inline = _Inline(first, loop.bound[0])
    return [inline.statement(s) if name in s.reads else s for s in (*body[:at], rest, *body[at + 1 :])]
