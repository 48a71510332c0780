"""Fuses the stencils of a time loop, and a few of its steps, so that a row meets them all while it is in the cache.

    for t:                                  for each few steps: for phase in 2: map chunk of rows:
        map i: b[i, :] = f(a[i ± 1, :])  =>     for r in the chunk: for k in the steps:
        map i: a[i, :] = g(b[i ± 1, :])             b[r - 2*k, :] = f(...); a[r - 2*k - 1, :] = g(...)

No statement reaches further than `reach` rows from the one that another writes. Stage n of the fused steps runs n
reaches behind the first, so whatever it waits for comes at most 2*n reaches earlier in `r`, and never later. In the
first phase a stage leaves out that many rows at the top of each chunk, which makes the chunks independent. The second
phase does those rows, and finds all that they need. Nothing is computed twice, and each value is what it was.
"""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.reorder.outside import OutsideMaps
from sdfg.codegen.loops import InCache
from sdfg.codegen.nesting import Nesting
from sdfg.ir.access import Access, accesses, exits, locate, memory_order, pinned, varying
from sdfg.ir.cost import likely
from sdfg.ir.expr import Expr, index_value
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, ceildiv, maximum, minimum, product, symbol, symbols_of, total
from sdfg.ir.nodes import Axis, Body, For, IfElse, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.passes.dead_code import may_raise

FUSED_STAGES = 16  # as many steps are fused as have this many statements
CACHED_SHARE = 0.25  # of the last level of cache; arrays that fit in less gain nothing
LEAST_ROW = 128  # elements
CHUNKS_PER_CORE = 2


class _Stage(NamedTuple):
    """A statement as a loop over the rows that it writes. One that writes a single row has no axis."""

    first: Index
    axis: Axis | None
    body: Body
    offsets: frozenset[tuple[str, int, bool]]  # the rows that it touches, from its own, and whether it writes them

    @property
    def rows(self) -> Index:
        return self.axis.extent if self.axis else 1

    def at(self, row: Index, is_due: Expr, values: dict[str, Index]) -> IfElse:
        """Its work in one row, if it has any there."""
        position = index_value(row - self.first)
        values = values | ({self.axis.name: row - self.first} if self.axis else {})
        exists = (position >= 0) & (position < index_value(self.rows))
        return IfElse(is_due & exists, Substitute(values).body(self.body))


class TimeTiler(OutsideMaps):
    def __init__(self, graph: Graph, cpu: Cpu) -> None:
        super().__init__(graph)
        self.cpu = cpu

    def loop(self, loop: Statement, facts: Facts) -> Statement | None:
        match loop:
            case For(_, 0, _, 1, body) if loop.has_loops and not any(map(exits, body)) and not may_raise(loop):
                arrays = {name for name in loop.writes if self.declarations[name].view.shape}
            case _:
                return None
        # Scalars that follow from the step alone are computed again for each row.
        scalars = tuple(each for each in loop.body if isinstance(each, Tasklet) and each.touches.isdisjoint(arrays))
        others = [each for each in loop.body if each not in scalars]
        written = [name for each in scalars for name in each.writes]
        if len(set(written).intersection(loop.locals)) < len(written) or not self.is_large(loop, facts):
            return None
        stages = [stage for each in others if (stage := self.stage(each, loop, written, facts))]
        return self.tiled(loop, scalars, stages, facts) if stages and len(stages) == len(others) else None

    def is_large(self, loop: For, facts: Facts) -> bool:
        containers = [self.declarations[name] for name in loop.touches]
        size = total(product(each.view.shape) * each.dtype.itemsize for each in containers)
        is_fixed = loop.name not in symbols_of(size)
        return is_fixed and likely(size, int(self.cpu.l3 * CACHED_SHARE), facts)

    def stage(self, statement: Statement, loop: For, scalars: list[str], facts: Facts) -> _Stage | None:
        within = facts.within(loop)
        uses = list(accesses((statement,), within, loop.writes.difference(statement.private, scalars)))
        rows = [row for use in uses if (row := self.row(use)) is not None]
        own = next((row for use, row in zip(uses, rows, strict=False) if use.writes), None)
        if own is None or len(rows) < len(uses) or not isinstance(statement, Map | Tasklet):
            return None
        gaps = [(use, row - own) for use, row in zip(uses, rows, strict=True)]
        offsets = [(use.memlet.container, gap, use.writes) for use, gap in gaps if isinstance(gap, int)]
        moving = {loop.name}.union(*(varying(use, within) for use in uses))
        if len(offsets) < len(uses) or not statement.writes.isdisjoint(scalars):
            return None
        if symbols_of(own).isdisjoint(moving):
            return _Stage(own, None, (statement,), frozenset(offsets))
        for axis in statement.axes if isinstance(statement, Map) else ():
            form = pinned(own, axis.name, moving)
            if form and form[0] == 1 and loop.name not in symbols_of(axis.extent) and isinstance(statement, Map):
                rest = replace(statement, axes=tuple(other for other in statement.axes if other != axis))
                return _Stage(form[1], axis, (rest,), frozenset(offsets))
        return None

    def row(self, use: Access) -> Index | None:
        """Its index on the axis that is outermost in memory."""
        view = self.declarations[use.memlet.container].view
        order, at = memory_order(view), locate(use.memlet, view, use.facts)
        is_long = len(order) > 1 and likely(product(view.shape[axis] for axis in order[1:]), LEAST_ROW, use.facts)
        return at[order[0]] if at and is_long else None

    def tiled(self, loop: For, scalars: Body, stages: list[_Stage], facts: Facts) -> Statement | None:
        offsets = frozenset().union(*(stage.offsets for stage in stages))
        reach = max(abs(a - b) for name, a, writes in offsets if writes for other, b, _ in offsets if other == name)
        first = facts.simplify(reduce(minimum, (stage.first for stage in stages)))
        rows = facts.simplify(reduce(maximum, (stage.first + stage.rows for stage in stages))) - first
        fused, chunks = max(FUSED_STAGES // len(stages), 1), CHUNKS_PER_CORE * self.cpu.cores
        while fused and not facts.nonnegative(rows - 2 * fused * len(stages) * reach * self.cpu.cores):
            fused //= 2  # until each core has a chunk that is twice as high as the last stage is behind
        if fused * len(stages) < 2:
            return None
        lag = (fused * len(stages) - 1) * reach

        nesting = Nesting(facts, self.declarations.names)
        height = nesting.size("height", maximum(ceildiv(rows + lag, chunks), 2 * lag + 1), rows + 2 * lag + 1)
        done = fused * nesting.in_order("steps", 0, ceildiv(loop.stop, fused))
        steps = nesting.size("count", minimum(loop.stop - done, fused), fused)
        phase, chunk = nesting.in_order("phase", 0, 2), Axis(nesting.names.fresh("chunk"), chunks)
        length = nesting.size("length", height + phase * (2 * lag - height), height, 0)
        nesting.loop(chunk)
        at, step = nesting.in_order("row", 0, length), symbol(loop.name)
        body = Substitute({loop.name: done + step}).body(scalars)
        for position, stage in enumerate(stages):
            behind = (step * len(stages) + position) * reach
            is_due = (index_value(at) < index_value(2 * behind)).eq(index_value(phase) > 0)
            body += (stage.at(first + chunk.at * height + at - behind, is_due, {loop.name: done + step}),)
        arrays = tuple(name for name in loop.locals if self.declarations[name].view.shape)
        locals = tuple(name for name in loop.locals if name not in arrays)
        tiles = nesting.close((For(loop.name, 0, steps, 1, body, locals=locals, source=loop.source),))
        return InCache((), tiles, locals=arrays, source=loop.source)
