"""Takes a mean and the squared deviations from it in one trip to memory, where they are too large to stay in cache.

    m = sum(x) / n                      map c:  M[c] = mean(x in chunk c)
    q = sum((x - m)**2)      =>                 T[c] = sum(x - M[c]);  Q[c] = sum((x - M[c])**2)
                                        m = sum(n[c] * M[c] + T[c]) / n
                                        q = sum(Q[c] + (M[c] - m) * (2 * T[c] + n[c] * (M[c] - m)))

Each chunk is read twice while it is in cache. `T` holds what rounding `M` lost, so nothing cancels. Variances along
rows need none of this: merging leaves them in one map.
"""

from dataclasses import replace
from typing import NamedTuple

from sdfg.ir.contraction import volume
from sdfg.ir.cost import likely
from sdfg.ir.expr import Apply, Expr, IndexValue, apply, cast, constant, index_value, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, ceildiv, maximum, minimum, symbols_of
from sdfg.ir.nodes import Axis, Body, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import FLOAT32, FLOAT64, Array, Scalar
from sdfg.passes.scope import Declarations

CACHED_BYTES = 24 << 20  # data up to this size is likely to be in the last cache for a second pass
CHUNKS, LEAST_ROWS = 128, 64
REACH = 8  # statements from a mean to its deviations


class _Sum(NamedTuple):
    """A statement of the graph whose only loop is a float sum."""

    statement: Map
    kept: tuple[Axis, ...]
    loop: Map
    tasklet: Tasklet

    def over(self, axis: Axis, value: Expr) -> Map:
        loop = Map((axis,), (replace(self.tasklet, value=value),), source=self.loop.source)
        body = tuple(loop if inner is self.loop else inner for inner in self.statement.body)
        return replace(self.statement, body=body) if self.kept else loop


def _as_sum(statement: Statement) -> _Sum | None:
    if not isinstance(statement, Map) or statement.steered:
        return None
    match [inner for inner in statement.body if inner.children] or [statement]:
        case [Map(_, (Tasklet(output, value) as tasklet,)) as loop] if (
            output.combine == "add" and not output.view.shape
        ):
            plain = statement.writes.isdisjoint(m.container for m in value.memlets) and not any(
                m.indirections for m in value.memlets
            )
            if plain and output.dtype in (FLOAT32, FLOAT64) and symbols_of(*loop.indices).isdisjoint(statement.bound):
                return _Sum(statement, () if loop is statement else statement.axes, loop, tasklet)
    return None


def _centre(total: _Sum, squares: _Sum, between: Body) -> Expr | None:
    """What the second sum subtracts from the terms of the first before it squares them, if that is a mean."""
    match squares.tasklet.value:
        case Apply(_, "mul", (Apply(_, "sub", (term, centre)) as left, right)) if left is right:
            derived = total.statement.writes.union(*(statement.writes for statement in between))
            if (
                (term, squares.kept, squares.loop.axes) == (total.tasklet.value, total.kept, total.loop.axes)
                and derived.isdisjoint(memlet.container for memlet in term.memlets)
                and not derived.isdisjoint(memlet.container for memlet in centre.memlets)
                and all(symbols_of(memlet.linear).isdisjoint(squares.loop.bound) for memlet in centre.memlets)
                and not any(
                    isinstance(node, IndexValue) and node.symbols & set(squares.loop.bound) for node in centre.nodes()
                )
            ):
                return Substitute(dict.fromkeys(squares.loop.bound, 0)).expression(centre)
    return None


def merge_moments(graph: Graph, facts: Facts) -> Graph:
    sums = {
        at: found for at, statement in enumerate(graph.body) if statement.children and (found := _as_sum(statement))
    }
    if len(sums) < 2 or facts.sizes is None:
        return graph
    declarations = Declarations(graph)
    body: list[Body] = [(statement,) for statement in graph.body]
    for first, total in sums.items():
        for second in (at for at in range(first + 1, first + REACH) if at in sums):
            centre = _centre(total, sums[second], graph.body[first + 1 : second])
            size = volume(total.kept + total.loop.axes) * total.tasklet.value.dtype.itemsize
            if (
                centre is not None
                and likely(size, CACHED_BYTES, facts)
                and likely(total.loop.axes[0].extent, 4 * LEAST_ROWS, facts)
            ):
                body[first], body[second] = _by_chunks(total, sums[second], centre, declarations)
                break
    return declarations.finish(tuple(statement for statements in body for statement in statements))


def _by_chunks(total: _Sum, squares: _Sum, centre: Expr, declarations: Declarations) -> tuple[Body, Body]:
    (rows, *inner), dtype, source = total.loop.axes, centre.dtype, squares.tasklet.source
    step = maximum(ceildiv(rows.extent, CHUNKS), LEAST_ROWS)
    chunk = Axis(declarations.names.fresh("chunk"), ceildiv(rows.extent, step))
    length: Index = step if rows.extent % step == 0 else minimum(step, rows.extent - chunk.at * step)
    axes, outer = (Axis(rows.name, length), *inner), (chunk, *total.kept)
    term = Substitute({rows.name: chunk.at * step + rows.at}).expression(total.tasklet.value)
    count = cast(index_value(volume(axes)), dtype)

    stems = ("mean", "rest", "squares")
    scalars = [declarations.add(stem, Scalar(dtype)) for stem in stems]
    arrays = (declarations.add(stem, Array(dtype, [axis.extent for axis in outer])) for stem in stems)
    slots = [array.at(*(axis.at for axis in outer)) for array in arrays]
    mean, rest, square = scalars
    deviation = term - read(mean.at())
    statements = (
        *(Tasklet(scalar.at(), constant(0, dtype)) for scalar in scalars),
        Map(axes, (Tasklet(mean.at(combine="add"), term, source=total.tasklet.source),)),
        Tasklet(mean.at(), read(mean.at()) / count),
        Map(
            axes,
            (
                Tasklet(rest.at(combine="add"), deviation),
                Tasklet(square.at(combine="add"), deviation * deviation, source=source),
            ),
        ),
        *(Tasklet(slot, read(scalar.at())) for slot, scalar in zip(slots, scalars, strict=True)),
    )
    chunks = Map(outer, statements, locals=tuple(scalar.name for scalar in scalars), source=source)

    means, rests, sums_of_squares = map(read, slots)
    shift = means - centre
    # An infinite mean makes the rest NaN, while the sum is infinite.
    first = total.over(chunk, select(apply("isfinite", means), count * means + rests, means))
    return (chunks, first), (squares.over(chunk, sums_of_squares + shift * (2 * rests + count * shift)),)
