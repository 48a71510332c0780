"""Shares the outer axes of a map among threads."""

from collections.abc import Callable

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.loops import Threads
from sdfg.codegen.restructure import unflatten
from sdfg.ir.expr import index_value
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, maximum, product, symbol
from sdfg.ir.nodes import Axis, Body, Let, Map
from sdfg.ir.rewrite import Names


def bind(values: dict[str, Index], body: Body) -> Body:
    """Give symbols their values around a body, so that each is computed once."""
    for name, value in values.items():
        body = (Let(name, index_value(value), body),)
    return body


def share(axes: tuple[Axis, ...], work: Index, inside: Callable[[Facts], Body], facts: Facts, names: Names) -> Body:
    """Threads over all iterations of some axes, each of which does about this much work."""
    body = inside(facts.within(axes))
    count = product(extent if facts.nonnegative(extent) else maximum(extent, 0) for _, extent in axes)
    if count == 1:
        return (Map(axes, body),)
    name = axes[0].name if len(axes) == 1 else names.fresh("piece")
    if len(axes) > 1:
        body = bind(unflatten(symbol(name), axes), body)
    return (Threads(name, 0, count, 1, body, grain=tuning.GRAIN // maximum(work, 1)),)
