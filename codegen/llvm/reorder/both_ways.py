"""Reads a matrix once where one map goes along its rows and the next sums down its columns, as in `(a @ x) @ a`.

    map i: t[i] = a[i, :] @ x                 map piece: for each few rows: map i: t[i] = a[i, :] @ x
    map j: y[j] = t[:] @ a[:, j]      =>                                    map j: parts[piece, j] += t @ a[:, j]
                                              map j: y[j] = sum(parts[:, j])

The sum's terms for a row may need only what the first map does in that row. The pieces depend on sizes alone.
"""

from dataclasses import replace

from sdfg.codegen.nesting import Nesting
from sdfg.codegen.restructure import part
from sdfg.ir.contraction import contractions
from sdfg.ir.cost import likely
from sdfg.ir.expr import identity, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import ceildiv, minimum, stride_of, symbols_of
from sdfg.ir.nodes import Axis, Body, Map, Statement, Tasklet
from sdfg.ir.types import Array, Scalar, View
from sdfg.passes.pairing import conflicts, paired_axes
from sdfg.passes.scope import LoopPass

LEAST_ELEMENTS = 1 << 16  # a smaller matrix is still in the cache for the second map
PIECES = 32
LONG_ROW = 512  # elements
ROWS = {True: 8, False: 64}  # that are taken together, by whether they are long
MOST_TERMS = 256  # that one partial sum takes in a row


def read_matrices_once(graph: Graph, facts: Facts) -> Graph:
    return _Joiner(graph).run(facts)


def _terms(columns: Map) -> Map | None:
    """The sum that a map over columns opens with, as a map over rows and columns, if it needs nothing else of that."""
    match columns:
        case Map((column,), (Tasklet() as start, Map((down,), (Tasklet(total) as term,), locals=()), *_)):
            is_sum = (total.combine, total.view) == ("add", View()) and total.container in columns.locals
            is_ready = not any(memlet.indirections or memlet.container in columns.writes for memlet in term.loads)
            is_even = column.name not in symbols_of(down.extent)
            if is_sum and is_ready and is_even and start.writes == {total.container} and not start.reads:
                return Map((down, column), (term,))
    return None


class _Joiner(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        if not isinstance(statement, Map):
            return (self.inside(statement, facts),)
        if before and isinstance(earlier := before[-1], Map) and not earlier.steered and not earlier.has_effects:
            joined = self.joined(earlier, statement, facts)
            if not joined and not conflicts(earlier, statement):
                joined = self.joined(statement, earlier, facts)
            if joined:
                before.pop()
                return joined
        return (statement,)

    def joined(self, rows: Map, columns: Map, facts: Facts) -> Body:
        terms = _terms(columns)
        if terms is None or len(rows.axes) != 1 or any(contractions(rows)) or any(contractions(columns)):
            return ()
        (row,), (down, column) = rows.axes, terms.axes
        loads = (memlet for memlet in terms.body[0].loads if down.name in memlet.symbols)
        matrices = rows.reads & {memlet.container for memlet in loads if stride_of(memlet.linear, column.name) == 1}
        if not matrices or not symbols_of(column.extent).isdisjoint(facts.ranges):  # it is the size of a transient
            return ()
        is_large = likely(row.extent * column.extent, LEAST_ELEMENTS, facts) and likely(row.extent, 8 * PIECES, facts)
        links = conflicts(rows, terms) | matrices
        if not is_large or down.name not in paired_axes(rows, terms, links, facts, self.declarations.containers):
            return ()
        count = ROWS[likely(column.extent, LONG_ROW, facts)]
        is_accurate = likely(PIECES * count * MOST_TERMS, row.extent, facts)
        return self.in_pieces(rows, columns, terms, count, facts) if is_accurate else ()

    def in_pieces(self, rows: Map, columns: Map, terms: Map, count: int, facts: Facts) -> Body:
        (row,), (down, column), (start, _, *rest) = rows.axes, terms.axes, columns.body
        (total,), value = terms.body[0].stores, terms.body[0].expressions[0]
        fresh, source = self.declarations.names.fresh, columns.source
        piece, parts = Axis(fresh("piece"), PIECES), self.local("parts", Array(total.dtype, (PIECES, column.extent)))
        slot, zero = parts.at(piece.at, column.at), identity("add", total.dtype)
        nesting = Nesting(facts, self.declarations.names)
        nesting.loop(piece)
        nesting.add((Map((column,), (Tasklet(slot, zero),)),))
        blocks = ceildiv(row.extent, count)
        top = count * nesting.in_order("block", piece.at * blocks // PIECES, (piece.at + 1) * blocks // PIECES)
        height = nesting.size("height", minimum(row.extent - top, count), count) if row.extent % count != 0 else count
        partial = self.declarations.add("partial", Scalar(total.dtype))
        few = part(
            Map((down,), (Tasklet(partial.at(combine="add"), value, source=source),), source=source), down, top, height
        )
        added = (Tasklet(partial.at(), zero), few, Tasklet(slot, read(slot) + read(partial.at()), source=source))
        (both,) = nesting.close((part(rows, row, top, height), Map((column,), added, locals=(partial.name,))))
        final = Map((piece,), (Tasklet(total, read(slot), source=source),), source=source)
        return replace(both, source=rows.source), replace(columns, body=(start, final, *rest))
