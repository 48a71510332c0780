"""Joins neighbouring axes of a map along which all its memory is contiguous.

map i in M, j in N: y[i*N + j] = x[i*N + j]      =>      map j in M*N: y[j] = x[j]
"""

from dataclasses import replace

from sdfg.ir.expr import Expr, IndexValue, Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, stride_of, substitute, symbols_of
from sdfg.ir.nodes import Axis, Map, memlets_in, walk
from sdfg.ir.rewrite import Rewriter
from sdfg.ir.types import View


def at_position(memlet: Memlet, linear: Index) -> Memlet:
    """A memlet that states its position outright, beside the indirections that it has."""
    axes = [axis for axis, at in enumerate(memlet.index or ()) if isinstance(at, Expr)]
    shape, strides = (tuple(sizes[axis] for axis in axes) for sizes in (memlet.view.shape, memlet.view.strides))
    return replace(memlet, view=View(shape, strides, linear), index=memlet.indirections)


def collapse(nest: Map, facts: Facts) -> Map:
    if len(nest.axes) < 2:
        return nest
    inner, memlets = list(walk(nest.body)), list(memlets_in(nest.body))
    values = (node for statement in inner for value in statement.expressions for node in value.nodes())
    fixed = symbols_of(
        *(index for statement in inner for index in statement.indices),
        *(size for memlet in memlets if memlet.indirections for size in (*memlet.view.shape, *memlet.view.strides)),
    )
    positions = {
        *(memlet.linear for memlet in memlets),
        *(node.index for node in values if isinstance(node, IndexValue)),
    }

    def adjacent(outer: Axis, inner: Axis) -> bool:
        if outer.name in fixed or inner.name in fixed:
            return False
        if not (facts.nonnegative(outer.extent) or facts.nonnegative(inner.extent)):
            return False  # two negative extents would give a positive one
        strides = ((stride_of(linear, outer.name), stride_of(linear, inner.name)) for linear in positions)
        return all(
            far is not None and near is not None and far == near * inner.extent and outer.name not in symbols_of(near)
            for far, near in strides
        )

    axes, dropped = list(nest.axes[:1]), {}
    for axis in nest.axes[1:]:
        if adjacent(axes[-1], axis):
            outer = axes.pop()
            dropped[outer.name] = 0
            axis = Axis(axis.name, outer.extent * axis.extent)
        axes.append(axis)
    return replace(nest, axes=tuple(axes), body=_Drop(dropped).body(nest.body)) if dropped else nest


class _Drop(Rewriter):
    def __init__(self, zeros: dict[str, int]) -> None:
        self.zeros = zeros

    def index(self, index: Index) -> Index:
        return substitute(index, self.zeros)

    def memlet(self, memlet: Memlet) -> Memlet:
        if memlet.symbols.isdisjoint(self.zeros):
            return memlet
        return at_position(memlet, substitute(memlet.linear, self.zeros))
