"""Replaces reads of an array that is put together from pieces by a choice among the expressions that made them.

    t[0] = x[n - 1]
    map i in n - 1: t[i + 1] = x[i]      =>      map i in n: y[i] = x[i] - select(i >= 1, x[max(i - 1, 0)], x[n - 1])
    map i in n: y[i] = x[i] - t[i]

So rolled, padded and concatenated arrays need not be stored. Each piece is evaluated at the nearest index inside it,
which is always in range. The CPU's schedule then cuts the loops where the choice changes.
"""

from collections import Counter
from functools import reduce
from operator import and_
from typing import NamedTuple

from sdfg.ir.access import accesses, locate, pinned, varying
from sdfg.ir.contraction import contractions
from sdfg.ir.cost import likely
from sdfg.ir.coverage import Box, join, whole
from sdfg.ir.expr import Expr, Memlet, index_value, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index, maximum, minimum, product, symbols_of
from sdfg.ir.nodes import Body, Map, Statement, Tasklet, memlets_in, walk
from sdfg.ir.rewrite import ReplaceParts, Substitute
from sdfg.ir.types import Shape
from sdfg.passes.dead_code import may_raise
from sdfg.passes.inline import REPEATED, as_assignment

LEAST_ELEMENTS = 1024  # of an array that is worth the longer code
REACH = 64  # statements from the first piece to the last read, which keeps this pass linear
MOST_PIECES = 8
MOST_READS = 64  # in a statement, once it has chosen among the pieces


class _Piece(NamedTuple):
    box: Box
    names: tuple[str | None, ...]  # of the index that counts along each side of the box
    value: Expr


def inline_pieces(graph: Graph, facts: Facts) -> Graph:
    statements = list(walk(graph.body))
    writers = Counter(memlet.container for statement in statements for memlet in statement.stores)
    arrays = (graph.containers[name] for name, count in writers.items() if 1 < count <= MOST_PIECES)
    assembled = {array.name: array for array in arrays if array.role == "transient" and array.view.shape}
    if not assembled:
        return graph

    def visit(body: Body, facts: Facts, outside: frozenset[str]) -> Body:
        """`outside` has the arrays that other bodies touch too."""
        places: dict[str, list[int]] = {}
        for position, statement in enumerate(body):
            for name in sorted(statement.touches & assembled.keys() - outside):
                places.setdefault(name, []).append(position)
        result = list(body)
        for name, (first, *others) in places.items():
            if others and others[-1] - first <= REACH:
                span = slice(first, others[-1] + 1)
                result[span] = _inlined(result[span], assembled[name], facts) or result[span]
        shared = outside.union(name for name, positions in places.items() if len(positions) > 1)

        def inside(statement: Statement) -> Statement:
            if isinstance(statement, Map) or statement.has_effects or statement.touches.isdisjoint(assembled):
                return statement
            return facts.descend(statement, lambda inner, within: visit(inner, within, shared | _own(statement)))

        return tuple(map(inside, result))

    return graph.with_body(visit(graph.body, facts, frozenset()))


def _own(statement: Statement) -> frozenset[str]:
    """What a loop or a branch reads outside any one of its bodies."""
    loaded = frozenset(memlet.container for memlet in statement.loads)
    return loaded.union(*(other.touches for other in getattr(statement, "otherwise", ())))


def _inlined(statements: list[Statement], array: Container, facts: Facts) -> list[Statement] | None:
    """The statements without a read of the array, if that is possible and pays. Its writers are left as dead code."""
    pieces: list[_Piece] = []
    covered: list[Box] = []
    sources: set[str] = set()
    is_stale, repeats, result = False, -1, []
    for statement in statements:
        if array.name in statement.reads:
            is_ready = whole(array) in covered and not is_stale and statement.writes.isdisjoint(sources)
            found = _chosen(statement, array, pieces, facts) if is_ready else None
            if found is None or (array.name in statement.writes and not _updates_in_place(statement, array)):
                return None
            statement, repeats = found[0], repeats + found[1]
        is_stale |= not statement.writes.isdisjoint(sources)
        if array.name in statement.writes:
            if (piece := _as_piece(statement, array, facts)) is None:
                return None
            pieces.append(piece)
            join(covered, (piece.box,))
            sources.update(memlet.container for memlet in piece.value.memlets)
        result.append(statement)
    cost = max(piece.value.cycles for piece in pieces)
    return result if repeats * cost <= REPEATED and likely(product(array.view.shape), LEAST_ELEMENTS, facts) else None


def _updates_in_place(statement: Statement, array: Container) -> bool:
    """Does no iteration read what another has written?"""
    return len({memlet.linear for memlet in memlets_in((statement,)) if memlet.container == array.name}) == 1


def _as_piece(statement: Statement, array: Container, facts: Facts) -> _Piece | None:
    if (found := as_assignment(statement)) is None:
        return None
    axes, tasklet = found
    if may_raise(statement) or not all(facts.nonnegative(axis.extent - 1) for axis in axes):
        return None
    extents, box, names = dict(axes), [], []
    for at in locate(tasklet.output, array.view, facts.within(statement)) or (None,):
        if at is None:
            return None
        name = min(symbols_of(at).intersection(extents), default=None)
        form = pinned(at, name, statement.bound) if name else (1, at)
        if form is None or form[0] != 1 or (name and name in names):
            return None
        box.append((form[1], form[1] + (extents[name] if name else 1)))
        names.append(name)
    return _Piece(tuple(box), tuple(names), tasklet.value) if set(names) >= extents.keys() else None


def _chosen(reader: Statement, array: Container, pieces: list[_Piece], facts: Facts) -> tuple[Statement, int] | None:
    """A statement that chooses among the pieces, and how many of its reads go over much of the array."""
    if reader.steered or any(not isinstance(inner, Map | Tasklet) for inner in walk((reader,))):
        return None
    if isinstance(reader, Map) and (reader.has_loops and any(contractions(reader))):
        return None
    values: dict[Memlet, Expr] = {}
    size, repeats = product(array.view.shape), 0
    for use in accesses((reader,), facts, (array.name,)):
        if use.writes and not use.memlet.combine:
            continue
        index = locate(use.memlet, array.view, use.facts)
        if use.writes or index is None or None in index:
            return None
        ranges = (use.facts.ranges[name] for name in varying(use, facts))
        count = product(high - low + 1 for low, high in ranges if low is not None and high is not None)
        value = _value_at(tuple(at for at in index if at is not None), pieces, use.facts)
        if values.setdefault(use.memlet, value) is not value or not likely(size, count, use.facts):
            return None
        repeats += likely(2 * count, size, use.facts)
    changed = ReplaceParts({read(memlet): value for memlet, value in values.items()}).statement(reader)
    return (changed, repeats) if sum(len(inner.loads) for inner in walk((changed,))) <= MOST_READS else None


def _value_at(index: Shape, pieces: list[_Piece], facts: Facts) -> Expr:
    value: Expr | None = None
    for box, names, made in pieces:
        margins = [
            margin for at, (start, stop) in zip(index, box, strict=True) for margin in (at - start, stop - 1 - at)
        ]
        if any(facts.nonnegative(-1 - margin) for margin in margins):
            continue
        nearest: dict[str, Index] = {
            name: facts.simplify(maximum(minimum(at, stop - 1) - start, 0))
            for at, (start, stop), name in zip(index, box, names, strict=True)
            if name
        }
        here = Substitute(nearest).expression(made)
        doubts = [index_value(margin) >= 0 for margin in margins if not facts.nonnegative(margin)]
        value = select(reduce(and_, doubts), here, value) if doubts and value is not None else here
    assert value is not None
    return value
