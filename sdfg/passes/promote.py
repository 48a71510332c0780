"""Keeps in scalars, and so in registers, the elements that an innermost loop writes and reads again.

`promote_elements` takes one that stays the same while the loop touches only others. It is then often a reduction.

    for k in j: a[i, j] -= a[i, k] * a[k, j]      =>      s = a[i, j]; for k in j: s -= a[i, k] * a[k, j]; a[i, j] = s

`carry_elements` takes the one that the last iteration wrote.

    for j in 1:N: a[j] = f(a[j - 1])              =>      s = a[0]; for j in 1:N: t = f(s); a[j] = t; s = t
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from sdfg.ir.access import absolute, accesses, frames, runs_whole
from sdfg.ir.dependence import never_meet
from sdfg.ir.expr import Memlet, apply, index_value, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, stride_of
from sdfg.ir.nodes import Body, Check, For, IfElse, Map, Statement, Tasklet, While, walk
from sdfg.ir.rewrite import MapMemlets, Substitute
from sdfg.ir.types import Scalar, kind
from sdfg.passes.scope import Declarations, LoopPass
from sdfg.passes.selects import with_selects


def promote_elements(graph: Graph, facts: Facts) -> Graph:
    """A valid graph reads nothing before its first store, so the loop that holds that store keeps the element."""
    stores = [(memlet.container, statement) for statement in walk(graph.body) for memlet in statement.stores]
    firsts = {name: statement for name, statement in reversed(stores) if graph.containers[name].role != "argument"}
    return _Innermost(graph, functools.partial(_promoted, firsts=firsts)).run(facts)


def promote_all_elements(graph: Graph, facts: Facts) -> Graph:
    """Also those that were left to `parallelize`, in the loops that it has kept in order."""
    return _Innermost(graph, functools.partial(_promoted, firsts=None)).run(facts)


def carry_elements(graph: Graph, facts: Facts) -> Graph:
    return _Innermost(graph, _carrying).run(facts)


class _Innermost(LoopPass):
    def __init__(self, graph: Graph, change: Callable[[For | While, Declarations, Facts], Statement]) -> None:
        super().__init__(graph)
        self.change = change
        self.in_kernel = False  # where a work-item that leaves a loop at once must not touch another's element

    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        match statement:
            case While() | For(step=1) if not statement.has_loops and (runs_whole(statement) or not self.in_kernel):
                return (self.change(statement, self.declarations, facts),)
        outer, self.in_kernel = self.in_kernel, self.in_kernel or (isinstance(statement, Map) and statement.independent)
        inner, self.in_kernel = self.inside(statement, facts), outer
        return (inner,)


def _around(
    loop: For | While, body: Body, scalars: Iterable[Memlet], declarations: Declarations, facts: Facts
) -> Statement:
    """A scope for the scalars. The elements that they stand for need not exist if the range is empty."""
    once = declarations.scope(body, (scalar.container for scalar in scalars), loop.source)
    if isinstance(loop, While) or facts.nonnegative(loop.stop - loop.start - 1):
        return once
    return IfElse(index_value(loop.stop) > index_value(loop.start), (once,), source=loop.source)


def _cell(memlet: Memlet) -> tuple[str, Index] | None:
    """Which element it is, through whichever view. A sort's memlet is a whole view."""
    return None if memlet.index is None or memlet.indirections else (memlet.container, memlet.linear)


def _promoted(
    loop: For | While, declarations: Declarations, facts: Facts, firsts: Mapping[str, Statement] | None
) -> Statement:
    """`firsts` holds the first store to each container, or is None once `parallelize` has had its turn."""
    # An element that only a branch touches may not exist.
    sure = {_cell(m) for statement in loop.body for m in statement.loads + statement.stores}
    inner = list(walk(loop.body))
    kept = {m.container for each in inner for m in each.stores if firsts and firsts.get(m.container) is each}
    if any(isinstance(each, Check) and each.error != "IndexError" for each in inner):
        kept.update(declarations.graph.arguments)  # whoever catches the error looks at what has been written
    stores = (replace(m, combine=None) for each in inner for m in each.stores if m.container not in kept)
    fixed = {cell: m for m in stores if (cell := _cell(m)) and cell in sure and m.symbols.isdisjoint(loop.bound)}
    elements = [memlet for memlet in fixed.values() if _stands_apart(memlet, loop, declarations, facts, firsts is None)]
    if not elements:
        return loop
    scalars = {memlet: declarations.add("element", Scalar(memlet.dtype)).at() for memlet in elements}
    by_cell = {_cell(memlet): scalar for memlet, scalar in scalars.items()}

    def redirect(memlet: Memlet) -> Memlet:
        scalar = by_cell.get(_cell(memlet))
        return replace(scalar, combine=memlet.combine) if scalar else memlet

    moved = MapMemlets((element.container for element in elements), redirect).statement(loop)
    body = (
        *(Tasklet(scalar, read(element), source=loop.source) for element, scalar in scalars.items()),
        *with_selects((moved,), declarations.containers, moved.reads),
        *(Tasklet(element, read(scalar), source=loop.source) for element, scalar in scalars.items()),
    )
    return _around(loop, body, scalars.values(), declarations, facts)


def _stands_apart(element: Memlet, loop: For | While, declarations: Declarations, facts: Facts, is_last: bool) -> bool:
    """Alone in its array it is left to `parallelize`, which can also reorder the loops around it, but not branches."""
    name = element.container
    uses = list(accesses((loop,), facts, (name,)))
    own = [_cell(use.memlet) == _cell(element) for use in uses]
    if name in loop.private or not declarations[name].view.shape:
        return False
    if all(own):
        return is_last or any(use.writes and not use.certain and not use.memlet.combine for use in uses)
    first = own.index(True)
    return any(
        all(own[n] or never_meet(uses[first], places[first], use, places[n], facts) for n, use in enumerate(uses))
        for _, places in frames(declarations[name], uses, facts)
    )


def _carrying(loop: For | While, declarations: Declarations, facts: Facts) -> Statement:
    if isinstance(loop, While) or not runs_whole(loop):
        return loop
    first = Substitute({loop.name: loop.start})
    starts: list[Tasklet] = []
    for name in sorted((loop.writes & loop.reads) - loop.private):
        # Integers gain little, and LLVM turns a minimum of one that is carried into a branch, which mispredicts.
        if kind(declarations[name].dtype) == "f" and (previous := _previous(loop, name, facts)):
            old, new = (declarations.add(stem, Scalar(previous.dtype)).at() for stem in ("previous", "current"))
            starts.append(Tasklet(old, read(first.memlet(previous)), source=loop.source))
            body = (*_through(loop.body, previous, old, new), Tasklet(old, read(new), source=loop.source))
            loop = replace(loop, body=body, locals=(*loop.locals, new.container))
    return _around(loop, (*starts, loop), (start.output for start in starts), declarations, facts) if starts else loop


def _previous(loop: For, name: str, facts: Facts) -> Memlet | None:
    """A read, in every iteration, of the one element of this array that the iteration before has written."""
    tasklets = [statement for statement in loop.body if isinstance(statement, Tasklet)]
    stores = [statement.output for statement in tasklets if statement.output.container == name]
    is_conditional = any(name in statement.writes for statement in loop.body if statement.children)
    if is_conditional or len({store.linear for store in stores}) != 1 or any(store.indirections for store in stores):
        return None
    step = stride_of(stores[0].linear, loop.name)
    if step is None or not facts.within(loop).nonnegative(absolute(step) - 1):
        return None
    loads = (memlet for tasklet in tasklets for memlet in tasklet.loads if not memlet.indirections)
    return next((m for m in loads if m.container == name and m.linear == stores[0].linear - step), None)


def _through(body: Body, previous: Memlet, old: Memlet, new: Memlet) -> Iterator[Statement]:
    """The statements with `old` for the previous element, and with each store to its array going through `new`."""
    scalars = {previous.linear: old}

    def redirect(memlet: Memlet) -> Memlet:
        return memlet if memlet.indirections else scalars.get(memlet.linear, memlet)

    reads = MapMemlets((previous.container,), redirect)
    for statement in body:
        if isinstance(statement, Tasklet) and statement.output.container == previous.container:
            output, value = statement.output, statement.value
            value = apply(output.combine, read(output), value) if output.combine else value
            yield replace(statement, output=new, value=reads.expression(value))
            yield Tasklet(replace(output, combine=None), read(new), source=statement.source)
            scalars[output.linear] = new
        else:
            yield reads.statement(statement)
