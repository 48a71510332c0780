"""Saves passes over rows that are too long to stay on the chip.

What was stored between two passes is computed again instead. And a reduction of `f(x - shift)`, where the shift comes
from an earlier reduction of x, joins that one: each chunk uses a shift of its own, and is corrected afterwards.

    m = max(x); s = sum(exp(x - m))      =>      map c: tops[c] = max(x[c]); sums[c] = sum(exp(x[c] - tops[c]))
                                                 m = max(tops); s = sum(sums * exp(tops - m))
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from sdfg.codegen.opencl.schedule.context import Context
from sdfg.codegen.opencl.schedule.recomputing import is_empty, recomputed
from sdfg.codegen.restructure import tile
from sdfg.ir.expr import Apply, Expr, IndexValue, Memlet, apply, cast, identity, index_value, read, select
from sdfg.ir.index import Index, symbols_of
from sdfg.ir.nodes import Body, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import FLOAT32, FLOAT64

Chunks = dict[int, Index]  # the size of a chunk, by the id of a long loop


class _Rule(NamedTuple):
    centre: Callable[[Expr, Expr], Expr]  # a chunk's own shift, from its first reduction and its length
    terms: Callable[[Expr], tuple[Expr, ...]]  # what it sums, from x less that shift
    correct: Callable[..., Expr]  # its part of the sum, from its first reduction, its length, the shift and those sums


def _exponentials(top: Expr, _: Expr, shift: Expr, total: Expr) -> Expr:
    return total * apply("exp", top - shift)


def _squares(total: Expr, count: Expr, shift: Expr, squares: Expr, rest: Expr) -> Expr:
    gap = total / count - shift
    return squares + gap * (2 * rest + count * gap)


# By the function of the first reduction.
_RULES = {
    "max": _Rule(lambda top, _: select(top.eq(-math.inf), 0, top), lambda x: (apply("exp", x),), _exponentials),
    "add": _Rule(lambda total, count: total / count, lambda x: (x * x, x), _squares),
}


def fewer_passes(context: Context, nest: Map, chunks: Chunks) -> tuple[Map, Chunks]:
    sizes = [chunks.get(id(statement)) for statement in nest.body]
    body = list(nest.body)
    for name in nest.locals:
        body = recomputed(body, name) or body
    stages: dict[int, Map] = {}
    for later in range(len(body)):
        for earlier in range(later):
            size = sizes[earlier]
            if size and sizes[later] and (joined := _joined(context, body, earlier, later, size, nest)):
                stages[earlier], body[earlier], body[later], arrays = joined
                sizes[earlier] = sizes[later] = None
                nest = replace(nest, locals=nest.locals + arrays)
    pairs = [pair for at in range(len(body)) for pair in ((stages.get(at), 1), (body[at], sizes[at]))]
    kept = tuple(statement for statement, _ in pairs if statement and not is_empty(statement))
    return replace(nest, body=kept), {id(statement): size for statement, size in pairs if statement and size}


def _reduction(statement: Statement) -> tuple[Map, Memlet, Expr] | None:
    match statement:
        case Map((_,), (Tasklet(output, value),)) if output.combine and output.dtype in (FLOAT32, FLOAT64):
            return statement, output, value
    return None


def _joined(
    context: Context, body: list[Statement], earlier: int, later: int, size: Index, nest: Map
) -> tuple[Map, Map, Map, tuple[str, ...]] | None:
    """The pass over the chunks, the two reductions of its results, and the arrays between them."""
    one, other = _reduction(body[earlier]), _reduction(body[later])
    if one is None or other is None or one[0].indices != other[0].indices or other[1].combine != "add":
        return None
    (loop, first, x), (_, second, term) = one, other
    term = Substitute({other[0].bound[0]: loop.axes[0].at}).expression(term)
    rule = _RULES.get(first.combine or "")
    differences = (n for n in term.nodes() if isinstance(n, Apply) and n.function == "sub" and n.operands[0] is x)
    difference = next(differences, None)
    if rule is None or difference is None or rule.terms(difference)[0] is not term:
        return None
    shift, derived = difference.operands[1], {first.container}
    for statement in body[earlier + 1 : later]:
        derived |= statement.writes if statement.reads & derived else set()
    is_result = shift is read(first) or (first.combine == "add" and any(m.container in derived for m in shift.memlets))
    moves = any(loop.bound[0] in symbols_of(m.linear) or m.indirections for m in shift.memlets)
    moves |= any(isinstance(node, IndexValue) and loop.bound[0] in node.symbols for node in shift.nodes())
    if not is_result or moves or any(m.container in nest.writes for m in x.memlets):
        return None
    shift = Substitute({loop.bound[0]: 0}).expression(shift)  # a broadcast view still names the index

    chunks, inner = tile(loop, loop.axes[0], size, context.declarations)
    count, x = cast(index_value(inner.indices[0]), x.dtype), inner.body[0].expressions[0]
    part, centre = context.scalar("part", x.dtype), context.scalar("centre", x.dtype)
    terms = rule.terms(x - read(centre))
    sums = [context.scalar("part", x.dtype) for _ in terms]
    slots = [context.array("parts", x.dtype, chunks.extent).at(chunks.at) for _ in (part, *sums)]
    stage: Body = (
        Tasklet(part, identity(first.combine or "", x.dtype)),
        replace(inner, body=(Tasklet(replace(part, combine=first.combine), x),)),
        Tasklet(centre, rule.centre(read(part), count)),
        *(Tasklet(total, identity("add", x.dtype)) for total in sums),
        replace(inner, body=tuple(Tasklet(replace(s, combine="add"), t) for s, t in zip(sums, terms, strict=True))),
        *(Tasklet(slot, read(scalar)) for slot, scalar in zip(slots, (part, *sums), strict=True)),
    )
    own, *totals = map(read, slots)
    return (
        Map((chunks,), stage, locals=tuple(scalar.container for scalar in (part, centre, *sums)), source=loop.source),
        Map((chunks,), (Tasklet(first, own),)),
        Map((chunks,), (Tasklet(second, rule.correct(own, count, shift, *totals)),)),
        tuple(slot.container for slot in slots),
    )
