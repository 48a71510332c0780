"""Splits axes of a map where an array that it reads has axes of its own. This is the opposite of `collapse`.

map j in 2*N: y[j] = t[j], for t of the shape (N, 2)      =>      map j in N, k in 2: y[2*j + k] = t[2*j + k]
"""

from dataclasses import replace

from sdfg.ir.access import memory_order
from sdfg.ir.expr import Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, long_division, stride_of
from sdfg.ir.nodes import Axis, Map
from sdfg.ir.rewrite import Names, Substitute
from sdfg.ir.types import View


def refine(nest: Map, memlet: Memlet, frame: View, facts: Facts, names: Names) -> Map:
    axes: list[Axis] = []
    values: dict[str, Index] = {}
    for name, extent in nest.axes:
        step, parts = stride_of(memlet.linear, name) or 0, []
        for stride in (frame.strides[axis] for axis in reversed(memory_order(frame))) if step else ():
            length, rest = long_division(stride, step)
            count, left = long_division(extent, length) if length and not rest else (0, 1)
            if not left and length != 1 and count != 1 and facts.nonnegative(length - 1):
                parts.append(Axis(names.fresh(name), length))
                step, extent = stride, count
        position: Index = Axis(name, extent).at
        for inner in reversed(parts):
            position = position * inner.extent + inner.at
        axes += (Axis(name, extent), *reversed(parts))
        values |= {name: position} if parts else {}
    return replace(nest, axes=tuple(axes), body=Substitute(values).body(nest.body)) if values else nest
