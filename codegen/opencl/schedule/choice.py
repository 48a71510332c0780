"""Chooses how many threads share each iteration of a map, and which of its inner loops are too long for that."""

import math
from collections.abc import Sequence

from sdfg.codegen.opencl.gpu import WARP
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, exceeds, operations, power_of_two
from sdfg.codegen.opencl.schedule.serial import is_leaf
from sdfg.codegen.opencl.schedule.spread import vector_width
from sdfg.codegen.opencl.schedule.teams import Shared, Teams
from sdfg.codegen.restructure import memlets
from sdfg.ir.access import exits
from sdfg.ir.contraction import volume
from sdfg.ir.facts import Facts
from sdfg.ir.index import stride_of, symbols_of
from sdfg.ir.nodes import For, Loop, Map


def direction(nest: Map, loops: Sequence[Shared]) -> str | None:
    """Whether the memory that inner loops walk lies along "rows" (those loops) or "columns" (the map's last axis)."""
    votes = {"rows": 0, "columns": 0}
    for _, inner, _ in loops:
        for memlet in memlets(inner.body):
            symbols = symbols_of(memlet.linear)
            if memlet.container in nest.private or symbols.isdisjoint(inner.bound) or symbols.isdisjoint(nest.bound):
                continue
            votes["rows"] += stride_of(memlet.linear, inner.bound[-1]) in (-1, 1)
            votes["columns"] += 2 * (stride_of(memlet.linear, nest.bound[-1]) in (-1, 1))
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _columns(context: Context, nest: Map, facts: Facts) -> int:
    """How many neighbouring columns one work-group takes."""
    return min(power_of_two(context.capacity(nest.indices[-1], facts) or tuning.COLUMNS), tuning.COLUMNS, context.group)


def chunk_size(context: Context, nest: Map, loop: Shared, facts: Facts, way: str | None) -> int | None:
    """How many iterations of an inner loop one team should take, if it should not take them all."""
    length, count, within = volume(loop.nest.axes), volume(nest.axes), loop.facts
    if way == "columns":
        lanes = context.group // _columns(context, nest, facts)
        size, longer = (lanes * steps for steps in (tuning.COLUMN_STEPS, tuning.COLUMN_STEPS * tuning.STEPS))
        longest = longer if exceeds(count * lanes, context.machine // 2, facts) else 2 * size
        if exceeds(count, context.machine // 2, facts) or not exceeds(length, longest, within):
            return None
        return longer if exceeds(length, 2 * size * size, within) else size  # the chunks should need no chunks
    few = not exceeds(count, 2 * context.gpu.units, facts)
    if is_leaf(loop.nest):
        passes = sum(isinstance(statement, Loop) for statement in nest.body)
        longest = 4 * tuning.CHUNK if few or passes > 1 else tuning.LONG_ROW
        return tuning.CHUNK if exceeds(length, longest, within) else None
    if not few or not exceeds(operations((loop.nest,), within), tuning.ONE_GROUP, within):
        return None
    inside = within.within(loop.nest)
    size = 1 if exceeds(operations(loop.nest.body, inside), context.group, inside) else context.group
    return size if exceeds(length, size, within) else None


def choose_teams(context: Context, nest: Map, loops: Sequence[Shared], facts: Facts, way: str | None) -> Teams | None:
    """None leaves each iteration to one thread."""
    if not any(exceeds(volume(loop.nest.axes), tuning.SHORT - 1, loop.facts) for loop in loops):
        return None
    count = volume(nest.axes)
    # Barriers inside control flow are for whole groups, so then a group is one team.
    alone = not nest.axes or any(map(exits, nest.body))
    alone |= any(all(loop.statement is not statement for statement in nest.body) for loop in loops)
    scans = (loop.nest for loop in loops if isinstance(loop.statement, For))
    ragged = any(not symbols_of(*scan.indices).isdisjoint(nest.bound) for scan in scans)
    if way != "rows" and exceeds(count, context.machine // 2, facts):
        arrays = (context.declarations[name].view.shape for name in nest.locals)
        if len(loops) == 1 if way == "columns" else not any(arrays):  # a team's later passes find its column cached
            return None
    if way == "columns" and not alone and not ragged:
        columns = _columns(context, nest, facts)
        return Teams(context.group // columns, columns, across=True)
    lanes = max(_lanes(context, nest, loop, facts) for loop in loops)
    if alone or ragged:
        return Teams(max(lanes, min(WARP, context.group)), 1)
    return Teams(lanes, max(context.group // lanes, 1))


def _lanes(context: Context, nest: Map, loop: Shared, facts: Facts) -> int:
    capacities = [context.capacity(extent, loop.facts) for extent in loop.nest.indices]
    if None in capacities:
        return context.group
    length = math.prod(filter(None, capacities))
    if not is_leaf(loop.nest):
        return min(power_of_two(length), context.group)
    width = vector_width(context, loop.nest, loop.facts, nest.private)
    vectors = power_of_two(-(-length // width))
    lanes = max(
        power_of_two(length) // (4 * tuning.STEPS), min(vectors, 8 if width > 1 or length <= 2 * WARP else WARP)
    )
    if not exceeds(volume(nest.axes) * lanes, context.machine // 2, facts):
        lanes = max(lanes, min(vectors, context.group))  # few rows finish sooner on more threads
    most = context.gpu.threads if length <= context.gpu.threads * tuning.HELD else context.group
    return min(lanes, most)
