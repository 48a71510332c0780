"""Fuses a stencil with the maps that make its operands, a block of rows at a time, so that those stay in the cache.

    map i: t[i, :] = f(x[i, :])                   map block, with t of its own:
    map i: y[i, :] = g(t[i : i + 3, :])     =>        map i in the block, and two more: t[i, :] = f(x[i, :])
                                                      map i in the block: y[i, :] = g(t[i : i + 3, :])

The rows that two blocks both need are computed twice, which keeps the blocks independent.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.restructure import part, tiles
from sdfg.ir.access import accesses, locate, memory_order
from sdfg.ir.collapse import at_position
from sdfg.ir.contraction import contractions
from sdfg.ir.cost import likely
from sdfg.ir.expr import Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, maximum, minimum, total
from sdfg.ir.nodes import Map, Statement, Tasklet, walk
from sdfg.ir.rewrite import MapMemlets
from sdfg.ir.types import Array
from sdfg.passes.dead_code import may_raise
from sdfg.passes.scope import Declarations

ROWS_PER_HALO = 8  # a block has at least this many rows for each that is computed twice
BLOCKS_PER_CORE = 4
MOST_STAGES = 12


class _Reach(NamedTuple):
    """The first and last row that are needed, counted from the stencil's own."""

    low: int
    high: int

    def __or__(self, other: "_Reach") -> "_Reach":
        return _Reach(min(self.low, other.low), max(self.high, other.high))


class HaloFuser:
    def __init__(self, graph: Graph, cpu: Cpu, facts: Facts) -> None:
        self.declarations, self.cpu, self.facts = Declarations(graph), cpu, facts
        self.users = Counter(name for statement in graph.body for name in statement.touches)

    def run(self) -> Graph:
        left, done = list(self.declarations.graph.body), []
        while left:
            stages, arrays = self.stages(left)
            fused = self.fused(stages, arrays) if len(stages) > 1 else None
            done.append(fused or left[-1])
            del left[-len(stages) if fused else -1 :]
        return self.declarations.finish(tuple(reversed(done)))

    def stages(self, body: list[Statement]) -> tuple[list[tuple[Map, _Reach]], dict[str, _Reach]]:
        """The last statement and those just before it that serve only it, and the arrays that they hand on."""
        stages: list[tuple[Map, _Reach]] = []
        arrays: dict[str, _Reach] = {}
        for statement in reversed(body[-MOST_STAGES:]):
            if not isinstance(statement, Map) or not _is_plain(statement):
                break
            found = self.needs(statement, stages) if stages else (_Reach(0, 0), {})
            if found is None:
                break
            stages.append((statement, found[0]))
            arrays |= found[1]
        return stages, arrays

    def needs(self, producer: Map, later: list[tuple[Map, _Reach]]) -> tuple[_Reach, dict[str, _Reach]] | None:
        """Which iterations of a map the later ones need, and which rows of each array that it writes."""
        stencil, made = later[0][0], sorted(producer.writes - producer.private)
        if not made or not stencil.writes.isdisjoint(producer.touches) or not producer.reads.isdisjoint(made):
            return None
        needed, shifts = None, {}
        for name in made:
            readers = [(nest, reach) for nest, reach in later if name in nest.touches]
            shift = self.rows(producer, name)
            if not readers or self.users[name] > len(readers) + 1 or shift is None or shift.low != shift.high:
                return None
            shifts[name] = shift.low
            for nest, reach in readers:
                if (rows := self.rows(nest, name)) is None:
                    return None
                wanted = _Reach(reach.low + rows.low - shift.low, reach.high + rows.high - shift.low)
                needed = wanted | (needed or wanted)
        spare = producer.axes[0].extent - stencil.axes[0].extent
        if needed is None or needed.low < 0 or not self.facts.nonnegative(spare - needed.high):
            return None
        return needed, {name: _Reach(needed.low + shift, needed.high + shift) for name, shift in shifts.items()}

    def rows(self, nest: Map, name: str) -> _Reach | None:
        """The rows of a transient that an iteration of a map's first axis touches."""
        view, offsets = self.declarations[name].view, []
        if not self.declarations.is_transient(name) or not (order := memory_order(view)) or view.offset != 0:
            return None
        for use in accesses((nest,), self.facts, (name,)):
            at = locate(use.memlet, view, use.facts)
            row = at[order[0]] if at else None
            if row is None or not isinstance(offset := row - nest.axes[0].at, int):
                return None
            offsets.append(offset)
        return _Reach(min(offsets), max(offsets))

    def fused(self, stages: list[tuple[Map, _Reach]], arrays: dict[str, _Reach]) -> Map | None:
        declarations, facts, stencil = self.declarations, self.facts, stages[0][0]
        views = {name: declarations[name].view for name in arrays}
        strides = {name: view.strides[memory_order(view)[0]] for name, view in views.items()}
        row_bytes = total(stride * declarations[name].dtype.itemsize for name, stride in strides.items())
        halo, rows = max(reach.high - reach.low for reach in arrays.values()), stencil.axes[0].extent
        least, most = halo * ROWS_PER_HALO, rows // (BLOCKS_PER_CORE * self.cpu.cores)
        if (
            not halo
            or not all(facts.nonnegative(stride - 1) for stride in strides.values())
            or not likely(rows * row_bytes, self.cpu.l2 * self.cpu.cores, facts)
            or not likely(most, least, facts)
        ):
            return None
        height = maximum(minimum(self.cpu.l2 // 2 // row_bytes, most), least)
        block, start, length = tiles(declarations.names.fresh("block"), rows, height)
        buffers = {
            name: declarations.add(name, Array(declarations[name].dtype, (height + high - low) * strides[name])).name
            for name, (low, high) in arrays.items()
        }

        def into_buffer(memlet: Memlet) -> Memlet:
            position: Index = memlet.linear - (start + arrays[memlet.container].low) * strides[memlet.container]
            return replace(at_position(memlet, position), container=buffers[memlet.container])

        body = (part(nest, nest.axes[0], start + low, length + high - low) for nest, (low, high) in reversed(stages))
        moved = MapMemlets(buffers, into_buffer).body(tuple(body))
        return Map((block,), moved, locals=tuple(buffers.values()), source=stencil.source)


def _is_plain(nest: Map) -> bool:
    only_maps = all(type(inner) in (Map, Tasklet) for inner in walk((nest,)))
    return only_maps and bool(nest.axes) and not (nest.steered or may_raise(nest) or any(contractions(nest)))
