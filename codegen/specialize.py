"""Fixes those sizes of a large job on which its best loops depend, such as short rows, and unites equal ones."""

from sdfg.ir.cost import SHORT, likely, work
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, constant_term, name_of, substitute, symbol, symbols_of
from sdfg.ir.nodes import For, Map, walk
from sdfg.ir.rewrite import Substitute

LARGE = 1 << 18  # operations; below this, another variant would cost more than it ever saves
TINY = 3  # as the colours of a pixel or the coordinates of a point
LARGER, RAGGED = 8 * LARGE, 40  # from so many on, rows of up to this length count as short


def specialize(graph: Graph, facts: Facts) -> Graph:
    sizes, graph = facts.sizes, _with_equal_sizes_as_one(graph, facts)
    if sizes is None or not graph.symbol_names or not likely(amount := work(graph.body, facts), LARGE, facts):
        return graph
    memlets = (memlet for statement in walk(graph.body) for memlet in statement.loads + statement.stores)
    used = [memlet for memlet in memlets if graph.containers[memlet.container].role == "argument"]
    views = {view for memlet in used for view in (memlet.view, graph.containers[memlet.container].view)}
    rows = {name_of(size) for view in views for size, step in zip(view.shape, view.strides, strict=True) if step == 1}
    extents = {name_of(axis.extent) for nest in walk(graph.body) if isinstance(nest, Map) for axis in nest.axes}
    stops = {name_of(loop.stop) for loop in walk(graph.body) if isinstance(loop, For)}
    moving = symbols_of(*(memlet.linear for memlet in used))

    def is_short(name: str) -> bool:
        size = symbol(name)
        if name in rows and name in extents | stops | moving:
            return sizes.at_least(SHORT, size) or (likely(amount, LARGER, facts) and sizes.at_least(RAGGED, size))
        return name in extents and sizes.at_least(TINY, size)

    short = {name for name in graph.symbol_names if is_short(name)}
    # Many small matrices are written out, as short rows are.
    matrices = {view.shape[-2:] for view in views if len(view.shape) > 2 and name_of(view.shape[-1]) in short}
    for name in (name for name in graph.symbol_names if name in extents):
        widths = sorted(str(name_of(width)) for height, width in matrices if height == symbol(name))
        if widths and all(sizes.at_least(SHORT, symbol(side)) for side in (name, *widths)):
            short.add(name)
    values: dict[str, Index] = {name: sizes.pin(symbol(name)) for name in graph.symbol_names if name in short}
    return Substitute(values).graph(graph)


def _with_equal_sizes_as_one(graph: Graph, facts: Facts) -> Graph:
    """Loops fuse only if their extents are spelt alike, which a requirement that `m - 2 == n` does not make them."""
    margins = dict.fromkeys(requirement.margin for requirement in graph.requirements)
    values: dict[str, Index] = {}
    for margin in margins:
        gap = substitute(facts.simplify(margin), values) if -margin in margins else 0
        for name in sorted(symbols_of(gap))[1:]:
            if name_of(symbol(name) - gap + constant_term(gap)):
                values = {old: substitute(new, {name: symbol(name) - gap}) for old, new in values.items()}
                values[name] = symbol(name) - gap
    return Substitute(values).graph(graph)
