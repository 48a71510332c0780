"""Recognises two products of 16-bit floats with exponentials between them.

map row: s = f(q @ k); top = max(s); total = sum(exp(s - top)); y = g(exp(s - top) @ v, top, total)
"""

import math
from dataclasses import replace
from typing import NamedTuple

from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context
from sdfg.codegen.opencl.schedule.tensor_cores import are_narrow
from sdfg.ir.contraction import Contraction, as_contraction, volume
from sdfg.ir.expr import Apply, Constant, Expr, Memlet, Read, apply, read
from sdfg.ir.facts import Facts, margins
from sdfg.ir.index import Index, stride_of, substitute
from sdfg.ir.nodes import Map, Tasklet
from sdfg.ir.rewrite import Substitute


class Attention(NamedTuple):
    scoring: Contraction  # its columns are the keys
    weighing: Contraction  # the keys are its depth
    scores: str
    top: Memlet
    total: Memlet
    depths: tuple[int, int]  # of a key and of a value, rounded up
    visible: Index | None  # how many keys a row can see, if a mask on indices hides the rest


def as_attention(context: Context, nest: Map, facts: Facts) -> Attention | None:
    match [statement for statement in nest.body if type(statement) is not Tasklet]:
        case [
            Map((key,)) as first,
            Map((one,), (Tasklet(Memlet(combine="max") as top, Read(memlet=score)),)),
            Map((other,), (Tasklet(Memlet(combine="add") as total, term),)) as summing,
            Map((_,)) as last,
        ] if last is nest.body[-1] and key.extent == one.extent == other.extent and score.linear == one.at:
            scoring, weighing = (_by_rows(as_contraction(each, (nest,)), nest) for each in (first, last))
        case _:
            return None
    if not scoring or not weighing or (scoring.rows, scoring.columns) != (weighing.rows, (key,)):
        return None

    def weight(at: Index) -> Expr:
        return Substitute({one.name: at}).expression(apply("exp", read(score) - read(top)))

    depths = [_depth(volume(axes), facts) for axes in (scoring.depth, weighing.columns)]
    split = nest.body.index(summing)
    starts = [(s.output.container, s.value) for s in nest.body[:split] if isinstance(s, Tasklet)]
    later = Map((), nest.body[split + 1 : -1])
    stores = [
        memlet for s in scoring.before + scoring.after for memlet in s.stores if memlet.container not in first.locals
    ]
    if (
        not are_narrow(context, scoring.left, scoring.right, weighing.right)
        or not all(depths)
        or [axis.extent for axis in weighing.depth] != [key.extent]
        or (term, weighing.left) != (weight(other.at), weight(weighing.depth[0].at))
        or [(name, _number(value)) for name, value in starts] != [(top.container, -math.inf), (total.container, 0)]
        or [(memlet.container, memlet.linear, memlet.combine) for memlet in stores] != [(score.container, key.at, None)]
        or not {top.container, total.container, score.container} <= set(nest.locals)
        or (later.writes & later.reads | later.touches & last.writes).difference(nest.locals)  # it runs for each result
        or not first.reads.isdisjoint(nest.writes - first.private)
        or any(memlet.container in nest.writes for memlet in weighing.right.memlets)
        or score.container in Map((), (later, *weighing.before, *weighing.after)).touches
    ):
        return None
    scalars = tuple(name for name in nest.locals if name != score.container)
    weighing = replace(weighing, before=(*later.body, *weighing.before), locals=weighing.locals + scalars)
    top, total = replace(top, combine=None), replace(total, combine=None)
    visible = _visible(scoring)
    if visible is not None:  # so that a tile's rows are neighbours
        scoring, weighing = (replace(p, batch=p.batch + p.rows[:-1], rows=p.rows[-1:]) for p in (scoring, weighing))
    return Attention(scoring, weighing, score.container, top, total, (depths[0], depths[1]), visible)


def _visible(scoring: Contraction) -> Index | None:
    """It grows along the last axis of the rows, and all later scores are -inf."""
    (key,), row = scoring.columns, scoring.rows[-1]
    values = [
        statement.expressions[0] for statement in scoring.after if statement.stores[0].container not in scoring.locals
    ]
    while values:
        match values.pop():
            case Apply(_, "select", (condition, then, hidden)) if _number(hidden) == -math.inf:
                values.append(then)
                for margin in margins(condition, True):
                    if (stride_of(margin, key.name), stride_of(margin, row.name)) == (-1, 1):
                        return substitute(margin, {key.name: 0}) + 1
    return None


def _by_rows(product: Contraction | None, nest: Map) -> Contraction | None:
    """With the map's own axes as the rows."""
    return product.transposed if product and product.columns[0] in nest.axes else product


def _number(value: Expr) -> float | None:
    return float(value.value) if isinstance(value, Constant) else None


def _depth(size: Index, facts: Facts) -> int:
    return next((depth for depth in tuning.ATTENTION_DEPTHS if facts.nonnegative(depth - size)), 0)
