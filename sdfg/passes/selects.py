"""Makes a select of a branch that only chooses a cheap value for one scalar, or one of two for an element.

    if x[i] > best: best = x[i]      =>      best = select(x[i] > best, x[i], best)

The value can then be inlined or seen as a reduction, and lanes need no mask for it.
"""

from dataclasses import replace

from sdfg.ir.cost import arithmetic
from sdfg.ir.expr import Expr, read, select
from sdfg.ir.facts import Facts, margins
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, IfElse, Statement, Tasklet
from sdfg.ir.rewrite import with_bodies
from sdfg.ir.types import View

CHEAP = 6  # arithmetic that is worth doing for nothing


def make_selects(graph: Graph, facts: Facts) -> Graph:
    read_somewhere = frozenset().union(*(statement.reads for statement in graph.body))

    def visit(body: Body) -> Body:
        return tuple(map(convert, body))

    def convert(statement: Statement) -> Statement:
        if statement.has_effects or not statement.children:
            return statement
        statement = with_bodies(statement, visit)
        # A scalar that nothing reads may have no value yet, which the select would read.
        if isinstance(statement, IfElse) and (statement.writes <= read_somewhere or len(statement.children) > 1):
            return _as_select(statement, graph) or statement
        return statement

    return replace(graph, body=visit(graph.body))


def _as_select(branch: IfElse, graph: Graph) -> Tasklet | None:
    tasklets = [statement for statement in branch.children if isinstance(statement, Tasklet)]
    if len(tasklets) < len(branch.children) or max(len(branch.body), len(branch.otherwise)) > 1:
        return None
    output = tasklets[0].output
    target = graph.containers[output.container]
    is_scalar = target.role == "transient" and not target.view.shape and output == target.at()
    if not is_scalar and (len(tasklets) < 2 or output.indirections or output.combine):
        return None
    # An array that is read under a condition on indices may be in range only there.
    is_guard = bool(margins(branch.condition, True) + margins(branch.condition, False))
    for tasklet in tasklets:
        loads = (memlet for memlet in (*tasklet.loads, output) if memlet.view != View())
        if tasklet.output != output or output in tasklet.loads or arithmetic(tasklet.value) > CHEAP:
            return None  # one that reads its target may be a reduction as it stands
        if any(is_guard or memlet.indirections for memlet in loads):
            return None

    def value(side: Body) -> Expr:
        return side[0].expressions[0] if side else read(output)

    return Tasklet(output, select(branch.condition, value(branch.body), value(branch.otherwise)), source=branch.source)
