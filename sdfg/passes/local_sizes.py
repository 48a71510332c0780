"""Gives each local the largest size that any iteration needs, so that later passes may shift, tile and rename loops.

    for i in N: local t[i]; ...      =>      for i in N: local t[N - 1]; ...

Memlets keep their shapes, and take its fixed strides if all of them can. Afterwards a container's size uses no symbol
but a call's, or one that comes from data.
"""

from dataclasses import replace

from sdfg.ir.access import accesses, exits
from sdfg.ir.facts import Facts, Range
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index
from sdfg.ir.nodes import Body, For, Let, Loop, Statement
from sdfg.ir.rewrite import MapMemlets
from sdfg.ir.types import Array, View


def fix_local_sizes(graph: Graph, facts: Facts) -> Graph:
    containers = dict(graph.containers)

    def visit(body: Body, facts: Facts, around: tuple[str, ...]) -> None:
        for statement in (statement for statement in body if statement.private):
            from_data = around + statement.bound if _depends_on_data(statement) else around
            for inner, within in facts.scopes(statement):
                for name in statement.locals if isinstance(statement, Loop) else ():
                    local = containers[name]
                    if not local.view.symbols.isdisjoint(within.ranges):
                        unbounded = within.with_ranges(dict.fromkeys(from_data, Range(None, None)))
                        shape = [_largest(size, unbounded) for size in local.view.shape]
                        containers[name] = replace(local, type=Array(local.dtype, shape))
                visit(inner, within, from_data)

    visit(graph.body, facts, ())
    grown = {
        name: (old.view, containers[name].view) for name, old in graph.containers.items() if old != containers[name]
    }
    body = graph.body
    for name, (old, new) in grown.items():
        views = {use.memlet.view for use in accesses(body, facts, (name,))}
        spread = {view: found for view in views if (found := _spread(view, old, new))}
        if len(old.shape) > 1 and len(spread) == len(views):
            body = _with_views(body, name, spread)
    return replace(graph, declarations=tuple(containers.values()), body=body)


def _with_views(body: Body, name: str, views: dict[View, View]) -> Body:
    return MapMemlets((name,), lambda memlet: replace(memlet, view=views[memlet.view])).body(body)


def _depends_on_data(statement: Statement) -> bool:
    """The limits of its symbol may be far above the values that it takes. No pass substitutes for such a symbol."""
    if isinstance(statement, Let):
        return len(set(statement.limits)) > 1
    return isinstance(statement, For) and any(map(exits, statement.body))


def _spread(view: View, old: View, new: View) -> View | None:
    """The view with the strides of the larger container, if it is made of whole axes of a row-major one."""
    axes = {(size, stride): axis for axis, (size, stride) in enumerate(zip(old.shape, old.strides, strict=True))}
    pairs = [pair for pair in zip(view.shape, view.strides, strict=True) if pair[0] != 1 and pair[1] != 0]
    if view.offset != 0 or old != View.dense(old.shape) or len(axes.keys() & pairs) < len(pairs):
        return None
    strides = (new.strides[axes[pair]] if pair in pairs else 0 for pair in zip(view.shape, view.strides, strict=True))
    return View(view.shape, tuple(strides))


def _largest(size: Index, facts: Facts) -> Index:
    bound = facts.highest(size, (name for name, ends in facts.ranges.items() if None not in ends))
    bound = facts.crude_bound(size) if bound is None else bound
    return max(bound, 0) if isinstance(bound, int) else bound
