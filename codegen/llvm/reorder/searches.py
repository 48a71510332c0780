"""The search for the first place of an extreme, as argmin and argmax make it after they have found its value.

map k: top max= x[k]                               map c: tops[c] = max(x in chunk c)
map k: if x[k] == top: first min= k      =>        top = max(tops);  c = the first with tops[c] == top
                                                   map k in chunk c: first min= select(x[k] == top, k, none)

So a long row is read only once. A short one skips the chunks, but also does without branches and 64-bit lanes.
Bools need no extreme, so their search ends at its first hit.
"""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.reductions import in_chunks
from sdfg.codegen.restructure import arrange, reduced_scalars, tiles
from sdfg.ir.cost import likely
from sdfg.ir.expr import (
    Apply,
    Expr,
    IndexValue,
    Memlet,
    Read,
    apply,
    cast,
    clamp,
    constant,
    identity,
    index_value,
    read,
    select,
)
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, ceildiv, minimum, stride_of, symbol, symbols_of
from sdfg.ir.nodes import Axis, Body, Break, For, IfElse, Let, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import BOOL, DTYPES, INT64, Scalar, kind
from sdfg.passes.dead_code import may_raise
from sdfg.passes.scope import Declarations, LoopPass

POSITION = DTYPES["uint32"]


class _Search(NamedTuple):
    """A map that leaves in `first` the least position where a condition holds."""

    axes: tuple[Axis, ...]
    is_hit: Expr
    first: Memlet
    position: Index


def _as_search(statement: Statement) -> _Search | None:
    match statement:
        case Map(axes, (IfElse(is_hit, (Tasklet(Memlet(combine="min") as first, IndexValue(index=at)),), ()),)):
            plain = not (statement.steered or statement.locals or may_raise(statement) or first.view.shape)
            if plain and first.linear == 0 and first.container not in (m.container for m in is_hit.memlets):
                return _Search(axes, is_hit, first, at)
    return None


def shorten_searches(graph: Graph, facts: Facts) -> Graph:
    return _Shortener(graph).run(facts)


class _Shortener(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        if (search := _as_search(statement)) is None:
            return (self.inside(statement, facts),)
        known = len(self.declarations.containers)
        found = (
            _in_one_chunk(before, statement, self.declarations, facts)
            or _until_found(before, statement, self.declarations, facts)
            or _by_selects(search, self.declarations, facts)
        )
        self.homeless += islice(self.declarations.containers, known, None)
        return tuple(replace(new, source=statement.source) for new in found or (statement,))


def _by_selects(search: _Search, declarations: Declarations, facts: Facts) -> Body | None:
    axes, is_hit, first, position = search
    nowhere = identity("min", POSITION)
    if not facts.within(axes).below(position, nowhere.bits):
        return None
    near = declarations.add("near", Scalar(POSITION))
    step = Tasklet(near.at(combine="min"), select(is_hit, cast(index_value(position), POSITION), nowhere))
    found = select(read(near.at()).eq(nowhere), identity("min", INT64), cast(read(near.at()), INT64))
    return Tasklet(near.at(), nowhere), Map(axes, (step,)), Tasklet(first, found)


def _until_found(done: list[Statement], statement: Statement, declarations: Declarations, facts: Facts) -> Body | None:
    """The search of a long row of bools, which no reduction has read before: it ends at the first block with a hit."""
    assert isinstance(statement, Map)
    match _as_search(arrange(statement, facts)):
        case _Search((row,), is_hit, first, position) if position == row.at:
            pass
        case _:
            return None
    strides = {stride_of(memlet.linear, row.name) for memlet in is_hit.memlets}
    reduced = {name for each in done if each.children for name in each.writes}
    seeks_an_extreme = any(not memlet.view.shape and memlet.container in reduced for memlet in is_hit.memlets)
    if seeks_an_extreme or not strides <= {-1, 0, 1} or not likely(row.extent, tuning.LEAST_PROBED, facts):
        return None
    blocks, start, length = tiles(declarations.names.fresh("block"), row.extent, tuning.PROBED_BLOCK)
    is_hit, found = Substitute({row.name: start + row.at}).expression(is_hit), declarations.add("found", Scalar(BOOL))
    probe = Map((Axis(row.name, length),), (IfElse(is_hit, (Tasklet(found.at(combine="or"), constant(True, BOOL)),)),))
    exact = For(row.name, 0, length, 1, (IfElse(is_hit, (Tasklet(first, index_value(start + row.at)), Break())),))
    body = (Tasklet(found.at(), constant(False, BOOL)), probe, IfElse(read(found.at()), (exact, Break())))
    return (For(blocks.name, 0, blocks.extent, 1, body),)


def _in_one_chunk(done: list[Statement], statement: Statement, declarations: Declarations, facts: Facts) -> Body | None:
    """The search of a long row. The reduction among the statements `done` before it is split to serve it."""
    assert isinstance(statement, Map)
    search = _as_search(arrange(statement, facts))
    match search:
        case _Search((row,), Apply(_, "or", (Apply(_, "eq", (value, Read(memlet=top))), is_nan))):
            if kind(value.dtype) != "f" or is_nan is not apply("isnan", value):
                return None
        case _Search((row,), Apply(_, "eq", (value, Read(memlet=top)))) if kind(value.dtype) != "f":
            pass
        case _:
            return None
    sources = {memlet.container for memlet in (*value.memlets, top)}
    at = next((at for at in reversed(range(len(done))) if not done[at].writes.isdisjoint(sources)), None)
    if at is None or not isinstance(reduction := done[at], Map) or search.position != row.at:
        return None
    reduction = arrange(reduction, facts)
    if (
        not _finds_extreme(reduction, row, value, top, declarations)
        or not symbols_of(row.extent).isdisjoint(facts.ranges)
        or not any(stride_of(memlet.linear, row.name) in (-1, 1) for memlet in value.memlets)
        or not facts.below(row.extent - tuning.LONG_SEARCH, 2**31)
    ):
        return None

    size = ceildiv(row.extent, tuning.CHUNKS * tuning.SEARCH_CHUNK) * tuning.SEARCH_CHUNK
    by_chunk, over_chunks, _ = in_chunks(reduction, reduction.axes[0], size, declarations)
    (chunk,), best = over_chunks.axes, declarations.add("chunk", Scalar(INT64))
    tops = next(each.expressions[0] for each in over_chunks.body if top.container in each.writes)
    holds_top = search.is_hit.transform(lambda node: tops if node is value else node)
    choice = _by_selects(_Search((chunk,), holds_top, best.at(combine="min"), chunk.at), declarations, facts)

    start = Let(declarations.names.fresh("start"), clamp(read(best.at()) * index_value(size), 0, row.extent), ())
    offset = symbol(start.name)
    is_hit = Substitute({row.name: offset + row.at}).expression(search.is_hit)
    stretch = Axis(row.name, minimum(size, row.extent - offset))
    last = _by_selects(_Search((stretch,), is_hit, search.first, offset + row.at), declarations, facts.within(start))
    if choice is None or last is None:
        return None
    done[at : at + 1] = by_chunk, over_chunks
    return Tasklet(best.at(), index_value(chunk.extent)), *choice, replace(start, body=last)


def _finds_extreme(reduction: Map, row: Axis, value: Expr, top: Memlet, declarations: Declarations) -> bool:
    """Does it take the minimum or maximum of the value over the row into `top`, after its last write to the value?"""
    if reduction.steered or reduction.indices != (row.extent,):
        return False
    term = Substitute({row.name: reduction.axes[0].at}).expression(value)
    sources = {memlet.container for memlet in value.memlets}
    steps = [step for step in reduction.body if top.container in step.touches]
    match steps:
        case [Tasklet(Memlet(combine="min" | "max") as output, found) as step] if found is term:
            later = reduction.body[reduction.body.index(step) :]
            reduced = reduced_scalars(reduction, declarations)
            return (
                replace(output, combine=None) == top
                and output in reduced
                and sources.isdisjoint(memlet.container for memlet in reduced)
                and all(each.writes.isdisjoint(sources) for each in later)
            )
    return False
