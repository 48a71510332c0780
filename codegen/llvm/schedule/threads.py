"""Shares the iterations of some axes among threads."""

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.loops import Threads
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.restructure import unflatten
from sdfg.ir.expr import index_value
from sdfg.ir.index import Index, maximum, product, symbol
from sdfg.ir.nodes import Axis, Body, Let


def share(nesting: Nesting, axes: tuple[Axis, ...], work: Index) -> None:
    """Open threads over all iterations of these axes, each of which does about this much work."""
    facts = nesting.facts
    count = product(extent if facts.nonnegative(extent) else maximum(extent, 0) for _, extent in axes)
    if count == 1:
        nesting.loop(*axes)
        return
    piece = nesting.names.fresh("piece")

    def wrap(body: Body) -> Body:
        values = {axis.name: 0 for axis in axes} | unflatten(symbol(piece), [a for a in axes if a.extent != 1])
        for name, value in values.items():
            body = (Let(name, index_value(value), body),)
        return (Threads(piece, 0, count, 1, body, grain=tuning.GRAIN // maximum(work, 1)),)

    nesting.open(wrap, facts.within(axes))
