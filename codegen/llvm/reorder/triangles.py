"""Finds a matrix product in loops that use only a triangle of it, and computes that for blocks of rows beforehand.

    map i: map j in i + 1:                          for each block of rows:
        map k: s += a[i, k] * b[j, k]      =>           map i, j up to the block's last row: t[i, j] = a[i] @ b[j]
        c[i, j] = f(s)                                  map i in the block: map j in i + 1: s += t[i, j]; c[i, j] = f(s)

Each row and each column of a block's product is one that the loops use, so all its reads are in range.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import add

from sdfg.codegen.llvm.reorder.outside import OutsideMaps
from sdfg.codegen.nesting import Nesting
from sdfg.ir.access import exits
from sdfg.ir.collapse import at_position
from sdfg.ir.contraction import contractions
from sdfg.ir.cost import likely
from sdfg.ir.expr import Apply, Expr, Memlet, Read, constant, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import ceildiv, minimum, stride_of, substitute, symbols_of
from sdfg.ir.nodes import Axis, For, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import FLOAT32, FLOAT64, Array, Scalar, View

BLOCK_ROWS = 48  # a multiple of the usual register tiles' heights
LEAST_SIDE = 32


def block_triangles(graph: Graph, facts: Facts) -> Graph:
    return _Blocker(graph).run(facts)


class _Blocker(OutsideMaps):
    def loop(self, loop: Statement, facts: Facts) -> Statement | None:
        if not isinstance(loop, For | Map) or (rows := _axis(loop)) is None:
            return None
        for inner in loop.body:
            if isinstance(inner, For | Map) and (columns := _axis(inner)):
                for total in inner.body:
                    if isinstance(total, Map) and (blocked := self.blocked(loop, rows, inner, columns, total, facts)):
                        return blocked
        return None

    def blocked(
        self, loop: For | Map, rows: Axis, inner: For | Map, columns: Axis, total: Map, facts: Facts
    ) -> Statement | None:
        match total:
            case Map((depth,), (Tasklet(Memlet(view=View((), (), 0), combine="add"), value) as tasklet,), locals=()):
                slope, within = stride_of(columns.extent, rows.name), facts.within((rows,))
            case _:
                return None
        is_plain = (
            value.dtype in (FLOAT32, FLOAT64)
            and not any(memlet.indirections or memlet.container in loop.writes for memlet in value.memlets)
            and symbols_of(depth.extent).isdisjoint((rows.name, columns.name))
            and (isinstance(loop, For) or not any(contractions(loop)))
        )
        if not is_plain or not isinstance(slope, int) or not within.nonnegative(columns.extent - 1):
            return None
        if not all(likely(axis.extent, LEAST_SIDE, within) for axis in (rows, columns, depth)):
            return None
        # Columns that start on the diagonal count from there.
        for shift in (0, 1):
            moved = Substitute({columns.name: columns.at - shift * rows.at}).expression(value).transform(_positioned)
            terms = list(_terms(moved))
            widest = within.highest(columns.extent + shift * rows.at, (rows.name,))
            if widest is None or not all(_is_product(term, rows.name, columns.name) for term in terms):
                continue
            nesting = Nesting(facts, self.declarations.names)
            top = BLOCK_ROWS * nesting.in_order("block", 0, ceildiv(rows.extent, BLOCK_ROWS))
            height = nesting.size("height", minimum(rows.extent - top, BLOCK_ROWS), BLOCK_ROWS)
            longest = top + height - 1 if slope + shift > 0 else top
            end = substitute(columns.extent + shift * rows.at, {rows.name: longest})
            axes = (Axis(rows.name, height), Axis(columns.name, nesting.size("width", end - shift * top, widest)))
            place = Substitute({rows.name: top + rows.at, columns.name: shift * top + columns.at})
            tables = [self.declarations.add("products", Array(value.dtype, (BLOCK_ROWS, widest))) for _ in terms]
            products = (
                self.product(axes, depth, place.expression(term), table.at(rows.at, columns.at), total)
                for term, table in zip(terms, tables, strict=True)
            )
            cells = (read(table.at(rows.at - top, columns.at + shift * (rows.at - top))) for table in tables)
            looked_up = replace(tasklet, value=reduce(add, cells))
            row = replace(inner, body=tuple(looked_up if each is total else each for each in inner.body))
            body = Substitute({rows.name: top + rows.at}).body(tuple(row if s is inner else s for s in loop.body))
            block = replace(loop, body=body, **{"stop": height} if isinstance(loop, For) else {"axes": axes[:1]})
            return self.declarations.scope(nesting.close((*products, block)), (t.name for t in tables), loop.source)
        return None

    def product(self, axes: tuple[Axis, ...], depth: Axis, term: Expr, cell: Memlet, origin: Map) -> Map:
        total, source = self.declarations.add("sum", Scalar(term.dtype)), origin.source
        body = (
            Tasklet(total.at(), constant(0, term.dtype), source=source),
            Map((depth,), (Tasklet(total.at(combine="add"), term, source=source),), source=source),
            Tasklet(cell, read(total.at()), source=source),
        )
        return Map(axes, body, locals=(total.name,), source=source)


def _axis(loop: For | Map) -> Axis | None:
    match loop:
        case Map((axis,)):
            return axis
        case For(name, 0, stop, 1, body) if not any(map(exits, body)):
            return Axis(name, stop)
    return None


def _positioned(node: Expr) -> Expr:
    """Without a view, whose shape may name a loop that the element does not depend on."""
    return read(at_position(node.memlet, node.memlet.linear)) if isinstance(node, Read) else node


def _terms(value: Expr) -> Iterator[Expr]:
    match value:
        case Apply(_, "add", (left, right)):
            yield from (*_terms(left), *_terms(right))
        case Apply(_, "neg", (Apply(_, "mul", (left, right)),)):
            yield -left * right
        case _:
            yield value


def _is_product(term: Expr, *sides: str) -> bool:
    """Of one factor for each of two axes."""
    factors = term.operands if isinstance(term, Apply) and term.function == "mul" else ()
    return {factor.symbols.intersection(sides) for factor in factors} == {frozenset((side,)) for side in sides}
