"""Recognises matrix products in maps, whether they came from a matmul, an einsum, a convolution or by hand.

map b, i, j: acc = 0; map k: acc += left(b, i, k) * right(b, k, j); epilogue(acc)
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sdfg.ir.cost import likely
from sdfg.ir.expr import Apply, Expr, IndexValue, Memlet, apply, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, product, symbols_of
from sdfg.ir.nodes import Axis, Body, Map, Statement, Tasklet
from sdfg.ir.types import View

THIN = 256  # a product with a side this short costs about as much to store as to compute


def volume(axes: tuple[Axis, ...]) -> Index:
    return product(axis.extent for axis in axes)


@dataclass(frozen=True)
class Contraction:
    batch: tuple[Axis, ...]
    rows: tuple[Axis, ...]  # the axes of `left` alone
    columns: tuple[Axis, ...]  # the axes of `right` alone
    depth: tuple[Axis, ...]
    left: Expr
    right: Expr
    total: Memlet  # the scalar that the products combine into
    before: Body  # neither operand depends on these
    after: Body
    locals: tuple[str, ...]
    product: str = "mul"  # the function of the two operands

    @property
    def transposed(self) -> Contraction:
        return replace(self, rows=self.columns, columns=self.rows, left=self.right, right=self.left)

    def is_thin(self, facts: Facts) -> bool:
        return any(likely(THIN, volume(side), facts) for side in (self.depth, self.columns, self.rows))


def as_contraction(nest: Map, outer: tuple[Map, ...] = ()) -> Contraction | None:
    """The product that a map computes, taken together with the axes of maps around it."""
    loops = [at for at, statement in enumerate(nest.body) if statement.children]
    match [nest.body[at] for at in loops]:
        case [Map(depth, (Tasklet(total, Apply(_, "mul", (left, right))),))]:
            pass
        case _:
            return None
    axes = tuple(axis for each in (*outer, nest) for axis in each.axes)
    before, after = nest.body[: loops[0]], tuple(_as_store(each, axes) for each in nest.body[loops[0] + 1 :])
    computed = frozenset().union(*(statement.writes for statement in before))
    if (
        total != Memlet(total.container, total.dtype, View(), (), "add")
        or total.container not in nest.locals
        or any(memlet.container in computed for memlet in left.memlets + right.memlets)
        or any(memlet.combine and memlet.container not in nest.locals for s in before + after for memlet in s.stores)
        or not symbols_of(*(axis.extent for axis in axes + depth)).isdisjoint(axis.name for axis in axes)
    ):
        return None
    in_left, in_right = _moves_with(left, outer), _moves_with(right, outer)
    rows = tuple(axis for axis in axes if axis.name in in_left - in_right)
    columns = tuple(axis for axis in axes if axis.name in in_right - in_left)
    if not rows or not columns:
        return None
    batch = tuple(axis for axis in axes if axis not in rows + columns)
    return Contraction(batch, rows, columns, depth, left, right, total, before, after, nest.locals)


def _as_store(statement: Statement, axes: tuple[Axis, ...]) -> Statement:
    """`c[i, j] += s` reduces nothing if each iteration has an element of its own, as in `c += a @ b`."""
    match statement:
        case Tasklet(Memlet(combine=str(function)) as output, value) if not output.indirections:
            if all(axis.at in (output.index or ()) and axis.name in symbols_of(output.linear) for axis in axes):
                element = replace(output, combine=None)
                return replace(statement, output=element, value=apply(function, read(element), value))
    return statement


def _moves_with(value: Expr, outer: tuple[Map, ...]) -> frozenset[str]:
    """The symbols on which a value depends. An axis that a view broadcasts does not count, and a local's map does."""
    indices = [node.index for node in value.nodes() if isinstance(node, IndexValue)]
    read = {memlet.container for memlet in value.memlets}
    owners = (nest.bound for nest in outer if not read.isdisjoint(nest.private))
    return symbols_of(*indices, *(memlet.linear for memlet in value.memlets)).union(*owners)


def contractions(nest: Map, outer: tuple[Map, ...] = ()) -> Iterator[Contraction]:
    """The products in a map and in the maps inside it."""
    if found := as_contraction(nest, outer):
        yield found
        return
    for statement in nest.body:
        if isinstance(statement, Map):
            yield from contractions(statement, (*outer, nest))
