"""The bytes and floating-point operations of a kernel, in terms of its sizes: what `profile` divides by its time."""

from sdfg.ir.access import accesses, exits
from sdfg.ir.cost import footprint
from sdfg.ir.expr import Apply, Expr, as_index
from sdfg.ir.facts import Facts
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, ceildiv, maximum, minimum, name_of, product, substitute, symbol, symbols_of, total
from sdfg.ir.nodes import Body, For, IfElse, Let, Map, Statement, While
from sdfg.ir.threads import Grid
from sdfg.ir.types import kind

# Stands for an amount that depends on data. No call gives it a value, so a count that holds it stays unknown.
UNKNOWN = symbol("\0unknown")


def bytes_moved(kernel: Statement, graph: Graph) -> Index:
    """The least traffic: each element of an array outside the kernel counts once if read, and once if written."""
    outside = {name for name in kernel.touches - kernel.private if name in graph.containers}
    reached: dict[tuple[str, bool], list[Index]] = {}
    for use in accesses((kernel,), Facts(), {name for name in outside if graph.containers[name].view.shape}):
        if use.memlet.index is None:  # a barrier's, or that of a node which stays whole
            amount = 0 if use.memlet.combine else product(use.memlet.view.shape)
        else:
            amount = footprint(use, Facts())
        for writes in (False, True) if use.memlet.combine else (use.writes,):
            reached.setdefault((use.memlet.container, writes), []).append(amount)
    return total(
        minimum(total(amounts), product(graph.containers[name].view.shape)) * graph.containers[name].dtype.itemsize
        for (name, _), amounts in reached.items()
    )


def flops(body: Body) -> Index:
    """Each function of floats counts 1, be it `add` or `exp`. Of a branch, the longer side counts."""
    nodes = {node for statement in body for value in statement.expressions for node in value.nodes()}
    combines = sum(memlet.combine in FUNCTIONS and kind(memlet.dtype) == "f" for each in body for memlet in each.stores)
    return total((sum(map(_is_flop, nodes)), combines, *map(_flops_inside, body)))


def _is_flop(node: Expr) -> bool:
    return isinstance(node, Apply) and node.function in FUNCTIONS and kind(node.dtype) == "f"


def _flops_inside(statement: Statement) -> Index:
    if isinstance(statement, IfElse):
        return maximum(flops(statement.body), flops(statement.otherwise))
    amount = flops(statement.children)
    match statement:
        case While() | For() if isinstance(statement, While) or any(map(exits, statement.body)):
            return amount * UNKNOWN
        case For(name, start, stop, step):
            count = ceildiv(stop - start, step) if step > 0 else ceildiv(start - stop, -step)
            return _summed(substitute(amount, {name: start + step * symbol(name)}), name, count)
        case Map() | Grid():
            for name, extent in zip(statement.bound, statement.indices, strict=True):
                amount = _summed(amount, name, extent)
        case Let(name, value):
            index = as_index(value)
            return substitute(amount, {name: UNKNOWN if index is None else index})
    return amount


def _summed(amount: Index, name: str, count: Index) -> Index:
    """Over `name` in `range(count)`, by Simpson's rule: exact for a triangle, and close for what is smooth."""
    count = count if name_of(count) else maximum(count, 0)
    if name not in symbols_of(amount):
        return amount * count
    points = ((0, 1), ((count - 1) // 2, 2), (count // 2, 2), (count - 1, 1))
    return count * total(weight * substitute(amount, {name: at}) for at, weight in points) // 6
