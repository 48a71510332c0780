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
from typing import NamedTuple

from sdfg.codegen.llvm.reorder.outside import OutsideMaps
from sdfg.codegen.nesting import Nesting
from sdfg.ir.access import exits
from sdfg.ir.collapse import at_position
from sdfg.ir.contraction import contractions
from sdfg.ir.cost import likely
from sdfg.ir.expr import Apply, Expr, Memlet, Read, constant, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, ceildiv, minimum, stride_of, substitute, symbols_of
from sdfg.ir.nodes import Axis, For, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import FLOAT32, FLOAT64, Array, Scalar, View

BLOCK_ROWS = 48  # a multiple of the usual register tiles' heights
LEAST_SIDE = 32


def block_triangles(graph: Graph, facts: Facts) -> Graph:
    return _Blocker(graph).run(facts)


class _Triangle(NamedTuple):
    """A sum of products in two loops."""

    loop: For | Map
    rows: Axis
    inner: For | Map
    columns: Axis
    total: Map
    shift: int  # 1 if the columns count from the diagonal, and otherwise 0
    terms: tuple[Expr, ...]  # with the columns counted from the first

    @property
    def end(self) -> Index:
        """Of the columns in a row."""
        return self.columns.extent + self.shift * self.rows.at


def _triangles(loop: For | Map, rows: Axis) -> Iterator[_Triangle]:
    for inner in loop.body:
        if isinstance(inner, For | Map) and (columns := _axis(inner)):
            for total in inner.body:
                if isinstance(total, Map) and (value := _summed(total, loop, (rows.name, columns.name))) is not None:
                    for shift in (0, 1):
                        moved = Substitute({columns.name: columns.at - shift * rows.at}).expression(value)
                        terms = tuple(_terms(moved.transform(_positioned)))
                        if all(_is_product(term, rows.name, columns.name) for term in terms):
                            yield _Triangle(loop, rows, inner, columns, total, shift, terms)


def _summed(total: Map, loop: Statement, sides: tuple[str, str]) -> Expr | None:
    """What a map adds up, if that can be computed before the loop, with one depth for all rows and columns."""
    match total:
        case Map((depth,), (Tasklet(Memlet(view=View((), (), 0), combine="add"), value),), locals=()):
            is_ready = not any(memlet.indirections or memlet.container in loop.writes for memlet in value.memlets)
            is_even = symbols_of(depth.extent).isdisjoint(sides)
            return value if is_ready and is_even and value.dtype in (FLOAT32, FLOAT64) else None
    return None


class _Blocker(OutsideMaps):
    def loop(self, loop: Statement, facts: Facts) -> Statement | None:
        if not isinstance(loop, For | Map) or (rows := _axis(loop)) is None:
            return None
        within = facts.within((rows,))
        for found in _triangles(loop, rows):
            slope, widest = stride_of(found.end, rows.name), within.highest(found.end, (rows.name,))
            is_new = isinstance(loop, For) or not any(contractions(loop))
            sides = (rows, found.columns, *found.total.axes)
            pays = is_new and all(likely(axis.extent, LEAST_SIDE, within) for axis in sides)
            if pays and isinstance(slope, int) and widest is not None and within.nonnegative(found.columns.extent - 1):
                return self.in_blocks(found, slope > 0, widest, facts)
        return None

    def in_blocks(self, found: _Triangle, widens: bool, widest: Index, facts: Facts) -> Statement:
        loop, rows, inner, columns, total, shift, terms = found
        nesting = Nesting(facts, self.declarations.names)
        top = BLOCK_ROWS * nesting.in_order("block", 0, ceildiv(rows.extent, BLOCK_ROWS))
        height = nesting.size("height", minimum(rows.extent - top, BLOCK_ROWS), BLOCK_ROWS)
        end = substitute(found.end, {rows.name: top + height - 1 if widens else top})
        axes = (Axis(rows.name, height), Axis(columns.name, nesting.size("width", end - shift * top, widest)))
        place = Substitute({rows.name: top + rows.at, columns.name: shift * top + columns.at})
        tables = [self.declarations.add("products", Array(term.dtype, (BLOCK_ROWS, widest))) for term in terms]
        products = (
            self.product(axes, total.axes[0], place.expression(term), table.at(rows.at, columns.at), total)
            for term, table in zip(terms, tables, strict=True)
        )

        cells = (read(table.at(rows.at - top, columns.at + shift * (rows.at - top))) for table in tables)
        looked_up = Tasklet(total.body[0].stores[0], reduce(add, cells), source=total.source)
        row = replace(inner, body=tuple(looked_up if each is total else each for each in inner.body))
        body = Substitute({rows.name: top + rows.at}).body(tuple(row if each is inner else each for each in loop.body))
        block = replace(loop, stop=height) if isinstance(loop, For) else replace(loop, axes=axes[:1])
        blocks = nesting.close((*products, replace(block, body=body)))
        return self.declarations.scope(blocks, (table.name for table in tables), loop.source)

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
