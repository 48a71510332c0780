"""Makes a select of a branch that only chooses a cheap value for one scalar, or one of two for an element.

    if x[i] > best: best = x[i]      =>      best = select(x[i] > best, x[i], best)
    if x[i] > 0: n = n + 1           =>      n = n + select(x[i] > 0, 1, 0)
    y[i] = 0; if c: y[i] = v         =>      y[i] = select(c, v, 0)

The value can then be inlined or seen as a reduction, and lanes need no mask for it.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile

from sdfg.ir.expr import Apply, Constant, Expr, Memlet, constant, read, select
from sdfg.ir.facts import Facts, margins
from sdfg.ir.graph import Container, Graph
from sdfg.ir.nodes import Body, Check, IfElse, Statement, Tasklet
from sdfg.ir.rewrite import with_bodies
from sdfg.ir.types import View, kind
from sdfg.passes.dead_code import may_raise

CHEAP = 6  # arithmetic that is worth doing for nothing


def make_selects(graph: Graph, facts: Facts) -> Graph:
    read_somewhere = frozenset().union(*(statement.reads for statement in graph.body))
    return graph.with_body(with_selects(graph.body, graph.containers, read_somewhere))


def with_selects(body: Body, containers: Mapping[str, Container], defined: frozenset[str]) -> Body:
    """A scalar that is not `defined` may have no value yet, so no select may read it."""

    result: list[Statement] = []

    def convert(branch: IfElse) -> Body:
        checks, rest = _without_checks(branch)
        if (rest.writes <= defined or len(rest.children) > 1) and (chosen := _as_select(rest, containers)):
            return (*checks, chosen)
        at = _default(result, branch)
        if at is not None and (chosen := _as_select(replace(branch, otherwise=(result[at],)), containers)):
            del result[at]
            return (chosen,)
        return (branch,)

    for old in body:
        new = old if old.has_effects else with_bodies(old, lambda inner: with_selects(inner, containers, defined))
        converted = convert(new) if isinstance(new, IfElse) and not new.has_effects else (new,)
        result.extend(converted)
    return tuple(result)


def _default(before: list[Statement], branch: IfElse) -> int | None:
    """Where the element that a branch sets was given a number, which nothing has looked at or could show by raising."""
    for position in reversed(range(len(before))) if not branch.otherwise else ():
        match before[position]:
            case Tasklet(output, Constant()) if output.container in branch.writes - branch.reads:
                return None if may_raise(branch) else position
            case Tasklet() as other if other.touches.isdisjoint(branch.writes) and not may_raise(other):
                pass
            case _:
                break
    return None


def _without_checks(branch: IfElse) -> tuple[Body, IfElse]:
    """The cheap checks of scalars that its sides open with, made so that they can come before it, and what is left."""

    def can_move(statement: Statement) -> bool:
        is_cheap = isinstance(statement, Check) and statement.condition.cycles <= CHEAP
        return is_cheap and all(memlet.view == View() for memlet in statement.loads) and not statement.symbols

    first, second = (tuple(takewhile(can_move, side)) for side in (branch.body, branch.otherwise))
    checks = (
        check if check in other else replace(check, condition=skipped | check.condition)
        for side, other, skipped in ((first, second, ~branch.condition), (second, first, branch.condition))
        for check in side
        if isinstance(check, Check)
    )
    return tuple(dict.fromkeys(checks)), replace(
        branch, body=branch.body[len(first) :], otherwise=branch.otherwise[len(second) :]
    )


def _as_select(branch: IfElse, containers: Mapping[str, Container]) -> Tasklet | None:
    tasklets = [statement for statement in branch.children if isinstance(statement, Tasklet)]
    if not tasklets or len(tasklets) < len(branch.children) or max(len(branch.body), len(branch.otherwise)) > 1:
        return None
    output = tasklets[0].output
    target = containers[output.container]
    is_scalar = target.role != "argument" and not target.view.shape and output == target.at()
    if not is_scalar and (len(tasklets) < 2 or output.indirections or output.combine):
        return None
    # An array that is read under a condition on indices may be in range only there.
    is_guard = bool(margins(branch.condition, True) + margins(branch.condition, False))
    for tasklet in tasklets:
        arrays = (m for m in (*tasklet.loads, output) if m.view != View() and m not in branch.loads)
        if tasklet.output != output or tasklet.value.cycles_beside(branch.condition) > CHEAP:
            return None
        if any(is_guard or memlet.indirections for memlet in arrays):
            return None

    old = read(output)
    values = [side[0].expressions[0] if side else old for side in (branch.body, branch.otherwise)]
    if not any(output in tasklet.loads for tasklet in tasklets):
        return Tasklet(output, select(branch.condition, *values), source=tasklets[0].source)
    # Any other that reads its target may be a reduction as it stands.
    first, second = (_increment(value, output) for value in values)
    if first is None or second is None:
        return None
    return Tasklet(output, old + select(branch.condition, first, second), source=tasklets[0].source)


def _increment(value: Expr, count: Memlet) -> Expr | None:
    """What a new value adds to an integer."""
    if kind(count.dtype) not in "iu":
        return None
    match value:
        case Apply(_, "add" | "sub" as function, (old, step)) if old is read(count) and count not in step.memlets:
            return step if function == "add" else -step
    return constant(0, count.dtype) if value is read(count) else None
