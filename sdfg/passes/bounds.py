"""Keeps every access inside its container, for the calls that share one call's guards.

    map i in N: y[i] = a[i] + b[i*i]      =>      map i in N: y[i] = a[i] + b[<i*i>]

An index that cannot be proved in range becomes one that is checked when the program runs. A buffer that is too short
for a view of it refuses the call. Loops that never run are dropped, since the proofs take loops as not empty.
"""

from dataclasses import replace

from sdfg.ir.access import absolute, runs_whole, span
from sdfg.ir.expr import Expr, Memlet, index_value
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index, maximum, minimum, product, stride_of, symbols_of, total
from sdfg.ir.nodes import Body, Check, For, Let, Map, Statement
from sdfg.ir.rewrite import Rewriter
from sdfg.ir.types import Pointer, View


def check_bounds(graph: Graph, facts: Facts) -> Graph:
    return graph.with_body(_checked(graph.body, graph, facts, certain=True))


def _checked(body: Body, graph: Graph, facts: Facts, certain: bool) -> Body:
    result: list[Statement] = []
    for statement in body:
        if never_runs(statement, facts):
            continue
        checker = _Checker(graph, facts, certain, statement)
        if any(checker.memlet(memlet) is not memlet for memlet in statement.loads + statement.stores):
            statement = checker.statement(statement)
        inner = (
            certain
            and runs_whole(statement)
            and not isinstance(statement, Let)
            and symbols_of(*statement.indices).isdisjoint(facts.ranges)
        )
        certain = certain and not isinstance(statement, Check)
        result += dict.fromkeys(checker.checks)
        result.append(facts.descend(statement, lambda body, within, sure=inner: _checked(body, graph, within, sure)))  # type: ignore[misc]
    return tuple(result)


def never_runs(statement: Statement, facts: Facts) -> bool:
    match statement:
        case Map(axes):
            return any(facts.nonnegative(-axis.extent) for axis in axes)
        case For(_, start, stop, step):
            return facts.nonnegative((start - stop) * step)
    return False


def _reach(view: View, facts: Facts) -> tuple[Index, Index]:
    """The first and last position of a view that is not empty."""
    if all(facts.nonnegative(absolute(stride)) for stride in view.strides):
        return span(view)
    steps = [(size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True)]
    low, high = (view.offset + total(end(step, 0) for step in steps) for end in (minimum, maximum))
    return low, high


class _Checker(Rewriter):
    """Rewrites one statement's own memlets."""

    def __init__(self, graph: Graph, facts: Facts, certain: bool, statement: Statement) -> None:
        self.graph, self.facts, self.certain, self.source = graph, facts, certain, statement.source
        self.checks: list[Statement] = []

    def body(self, body: Body) -> Body:
        return body

    def memlet(self, memlet: Memlet) -> Memlet:
        container = self.graph.containers[memlet.container]
        inside = self._inside(memlet, container)
        if container.view.shape or not inside.indirections:
            return inside
        # A scalar may come to live in a register, where nothing can be looked up.
        for at, size in zip(inside.index or (), inside.view.shape, strict=True):
            if isinstance(at, Expr):
                self._check(at, -size, size, container)
        return container.at(combine=memlet.combine)

    def _check(self, at: Expr, start: Index, stop: Index, container: Container) -> None:
        within = (at >= index_value(start)) & (at < index_value(stop))
        message = f"an index into {container.name!r} is out of bounds"
        self.checks.append(Check(within, "IndexError", message, source=self.source))

    def _inside(self, memlet: Memlet, container: Container) -> Memlet:
        if memlet.index is None:  # a node that the target keeps, which `expand` has given whole containers
            return memlet
        index = zip(memlet.index or (), memlet.view.shape, strict=True)
        checked = tuple(
            at if isinstance(at, Expr) or self.facts.below(at, size) else index_value(at) for at, size in index
        )
        if memlet.view != container.view:
            low, high = _reach(memlet.view, self.facts)
            if not self._fits(container, low, high, memlet.view):
                return self._flat(memlet, checked, container)
        elif checked != memlet.index and isinstance(container.type, Pointer) and not memlet.indirections:
            self._refuse_if_short(container, memlet.linear, memlet.linear)
        return memlet if checked == memlet.index else replace(memlet, index=checked)

    def _fits(self, container: Container, low: Index, high: Index, view: View) -> bool:
        facts = self.facts.assuming(size - 1 for size in view.shape)
        first, last = _reach(container.view, facts)
        if any(facts.nonnegative(-size) for size in view.shape):
            return True  # every index into it fails its check
        shape = container.view.shape
        filled = all(facts.nonnegative(size - 1) for size in shape) or (
            facts.nonnegative(product(shape) - 1) and all(map(facts.nonnegative, shape))
        )
        if filled and facts.nonnegative(low - first) and facts.nonnegative(last - high):
            return True
        self._refuse_if_short(container, low, high)
        return False

    def _refuse_if_short(self, container: Container, low: Index, high: Index) -> None:
        """Raise if the program is sure to use positions from `low` to `high` that the container lacks."""
        facts, sizes = self.facts, self.facts.sizes
        strides = [stride_of(end, name) for end in (low, high) for name in facts.ranges]
        exact = all(stride is not None and symbols_of(stride).isdisjoint(facts.ranges) for stride in strides)
        needed, last = facts.highest(high), _reach(container.view, facts)[1]
        if not (self.certain and exact and sizes) or needed is None or not sizes.knows(needed - last):
            return
        if not sizes.at_least(last, needed):
            where = f" (at {self.source})" if self.source else ""
            raise ValueError(
                f"{container.name!r} is too short: the program needs {sizes.peek(needed) + 1} elements{where}, "
                f"and it has {sizes.peek(last) + 1}"
            )

    def _flat(self, memlet: Memlet, index: tuple[Index | Expr, ...], container: Container) -> Memlet:
        """The same element, through a checked position in the whole container."""
        first, last = _reach(container.view, self.facts)
        position = index_value(memlet.view.offset - first)
        for at, size, stride in zip(index, memlet.view.shape, memlet.view.strides, strict=True):
            if isinstance(at, Expr):
                self._check(at, 0, size, container)
                position += at * index_value(stride)
            else:
                position += index_value(at * stride)
        length = last - first + 1
        for size in container.view.shape:
            length *= minimum(maximum(size, 0), 1)
        return replace(memlet, view=View((self.facts.simplify(length),), (1,), first), index=(position,))
