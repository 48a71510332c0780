"""Moves a branch into the one that computes its condition, as the front end leaves `a and b` and `a or b`.

    if i > 0: t = x[i - 1] < 0                if i > 0:
    else: t = False                 =>            t = x[i - 1] < 0
    if t: y[i - 1] = 0                            if t: y[i - 1] = 0

The second branch then knows what the first has tested. A side that both outcomes lead to is repeated, if it is short.
"""

from dataclasses import replace

from sdfg.ir.expr import Apply, Constant, Read, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, IfElse, Statement, Tasklet
from sdfg.ir.rewrite import with_bodies
from sdfg.ir.types import View

REPEATED_BULK = 8


def follow_shortcuts(graph: Graph, facts: Facts) -> Graph:
    return graph.with_body(_visit(graph.body))


def _visit(body: Body) -> Body:
    """From the end, since the last branch of a chain has to be inside the one before it first."""
    later: list[Statement] = []
    for statement in reversed(body):
        if later and (joined := _joined(statement, later[-1])):
            later[-1] = joined
        else:
            later.append(statement)
    return tuple(each if each.has_effects else with_bodies(each, _visit) for each in reversed(later))


def _joined(first: Statement, second: Statement) -> IfElse | None:
    if not isinstance(first, IfElse) or not isinstance(second, IfElse):
        return None
    match second.condition:
        case Apply(_, "not", (operand,)):
            second = replace(second, condition=operand, body=second.otherwise, otherwise=second.body)
    for known, other in (("otherwise", "body"), ("body", "otherwise")):
        match getattr(first, known):
            case (Tasklet(flag, Constant() as value) as settled,) if flag.view == View() and not flag.combine:
                taken = second.body if value.value else second.otherwise
                if second.condition is read(flag) and _is_short(taken):
                    rest = _continued(getattr(first, other), second)
                    return replace(first, **{known: (settled, *taken), other: rest})  # type: ignore[arg-type]
    return None


def _continued(side: Body, branch: IfElse) -> Body:
    """A side that only hands on another flag lets the branch test that, so that longer chains join too."""
    match side:
        case (*before, Tasklet(flag, Read() as other) as copy) if read(flag) is branch.condition and not flag.combine:
            if other.memlet.view == View():
                sides = {name: (copy, *getattr(branch, name)) for name in ("body", "otherwise")}
                return (*before, replace(branch, condition=other, **sides))  # type: ignore[arg-type]
    return (*side, branch)


def _is_short(side: Body) -> bool:
    return not any(each.children for each in side) and sum(each.bulk for each in side) <= REPEATED_BULK
