"""Large results that stay mostly zero are not filled. They take fresh pages, which the system clears on first use.

    map i: y[i] = 0
    y[0] = x[0]           =>      y[0] = x[0]

Clearing a fresh page costs several times as much as filling one from the pool, so this is for those that miss most.
"""

from sdfg.codegen.llvm.runtime.memory import HUGE_PAGE, LARGEST
from sdfg.ir.access import Access, absolute, accesses, varying
from sdfg.ir.cost import in_sizes, likely
from sdfg.ir.expr import Constant
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index, minimum, product, stride_of, total
from sdfg.ir.nodes import Body, Map, Statement, Tasklet, While, walk

LEAST_BYTES = 32 << 20  # the C library recycles smaller blocks, and so has to clear them itself
FRESH_COST = 6  # of clearing a page, over that of filling it


def leave_untouched(graph: Graph, facts: Facts) -> tuple[Graph, tuple[str, ...]]:
    """The graph without such fills, and the results that must therefore start as zeros."""
    candidates = set(graph.results).difference(graph.late_results)
    kept: list[Statement] = []
    zeroed: list[str] = []
    for position, statement in enumerate(graph.body):
        if (
            _only_clears(statement)
            and statement.writes <= candidates
            and all(
                _stays_sparse(graph.containers[name], graph.body[position + 1 :], facts) for name in statement.writes
            )
        ):
            zeroed += sorted(statement.writes)
        else:
            kept.append(statement)
        candidates -= statement.touches
    return graph.with_body(tuple(kept)) if zeroed else graph, tuple(zeroed)


def _only_clears(statement: Statement) -> bool:
    match statement:
        case Tasklet(output, Constant(bits=0)):
            return not output.combine and not output.indirections
    return isinstance(statement, Map) and bool(statement.writes) and all(map(_only_clears, statement.body))


def _stays_sparse(result: Container, later: Body, facts: Facts) -> bool:
    size = product(result.view.shape) * result.dtype.itemsize
    if not likely(size, LEAST_BYTES, facts):
        return False
    if any(isinstance(statement, While) and result.name in statement.writes for statement in walk(later)):
        return False
    pages = total(_pages(access, facts) for access in accesses(later, facts, (result.name,)) if access.writes)
    return likely(size, FRESH_COST * HUGE_PAGE * pages, facts)


def _pages(store: Access, outside: Facts) -> Index:
    """About how many it writes to. Where its place comes from data, each iteration may go to another."""
    memlet, counts = store.memlet, []
    for name in varying(store, outside):
        low, high = store.facts.ranges[name]
        extent = LARGEST if low is None or high is None else in_sizes(high - low + 1, store.facts)
        stride = stride_of(memlet.linear, name)
        if stride is None or any(stride == 0 or name in at.symbols for at in memlet.indirections):
            counts.append(extent)
        else:
            reach = in_sizes(extent * absolute(stride) * memlet.dtype.itemsize, store.facts)
            counts.append(minimum(extent, reach // HUGE_PAGE + 1))
    return product(counts)
