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
from sdfg.ir.index import ceildiv, minimum, stride_of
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
        match rows, columns:
            case Map((row,)), Map((column,), (start, Map((down,), (Tasklet(total) as term,), locals=()), *rest)):
                terms = Map((down, column), (term,))
            case _:
                return ()
        is_sum = (total.combine, total.view) == ("add", View()) and start.writes == {total.container}
        is_plain = is_sum and total.container in columns.locals and not any(m.indirections for m in term.loads)
        if not is_plain or any(m.container in columns.writes for m in term.loads) or start.reads:
            return ()
        matrices = {m.container for m in term.loads if stride_of(m.linear, column.name) == 1 and down.name in m.symbols}
        shared = matrices & rows.reads
        if not shared or column.name in terms.symbols or any(contractions(rows)) or any(contractions(columns)):
            return ()
        is_large = likely(row.extent * column.extent, LEAST_ELEMENTS, facts) and likely(row.extent, 8 * PIECES, facts)
        links = conflicts(rows, terms) | shared
        if not is_large or paired_axes(rows, terms, links, facts, self.declarations.containers).get(down.name) is None:
            return ()

        count = ROWS[likely(column.extent, LONG_ROW, facts)]
        if not likely(PIECES * count * MOST_TERMS, row.extent, facts) or not facts.nonnegative(column.extent):
            return ()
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
        few = part(Map((down,), (replace(term, output=partial.at(combine="add")),), source=source), down, top, height)
        added = (Tasklet(partial.at(), zero), few, Tasklet(slot, read(slot) + read(partial.at()), source=source))
        (both,) = nesting.close((part(rows, row, top, height), Map((column,), added, locals=(partial.name,))))
        final = Map((piece,), (Tasklet(total, read(slot), source=source),), source=source)
        return replace(both, source=rows.source), replace(columns, body=(start, final, *rest))
