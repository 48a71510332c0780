"""Chooses the axis whose iterations become vector lanes, by a rough count of cycles."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.loops import SHORT_STRIDE
from sdfg.codegen.restructure import memlets, reduced_scalars
from sdfg.ir.access import exits
from sdfg.ir.cost import SHORT, estimate, likely, trips
from sdfg.ir.expr import Apply, Constant, Expr, Memlet, Read, dependent_parts
from sdfg.ir.facts import Facts
from sdfg.ir.functions import FUNCTIONS, SIMPLE
from sdfg.ir.index import product, stride_of, symbols_of
from sdfg.ir.nodes import Axis, Body, For, IfElse, Let, Loop, Map, Statement, Tasklet, While, walk
from sdfg.ir.types import BOOL, INT32, INT64, kind
from sdfg.passes.scope import Declarations


class Choice(NamedTuple):
    cycles: float
    axis: Axis | None  # None leaves the lanes to the loops inside


class _Lanes(NamedTuple):
    name: str
    width: int
    private: frozenset[str]  # see `per_lane`
    is_masked: bool  # no vector is whole


def _usual(body: Body, depth: int = 0) -> Iterator[tuple[int, Statement]]:
    """Statements with the number of loops around them, but not those that only note that something was found."""
    for statement in body:
        yield depth, statement
        if not isinstance(statement, IfElse) or any(child.loads or child.children for child in statement.children):
            yield from _usual(statement.children, depth + isinstance(statement, Loop))


def native_lanes(body: Body, cpu: Cpu) -> int:
    """How many of the widest values in a body's innermost loops fit one register."""
    statements = [(depth, statement) for depth, statement in _usual(body) if statement.expressions]
    deepest = max((depth for depth, _ in statements), default=0)
    hot = [statement for depth, statement in statements if depth == deepest]
    values = [value for statement in hot for value in statement.expressions]
    nodes = dependent_parts(values, lambda leaf: isinstance(leaf, Read))
    # Addresses go to the lanes one by one, and need not make their values narrow.
    places = {part for node in nodes if isinstance(node, Read) for at in node.children for part in at.nodes()}
    dtypes = {INT32 if node in places and node.dtype == INT64 else node.dtype for node in nodes}
    dtypes.update(memlet.dtype for statement in hot for memlet in statement.stores)
    return min(tuning.lanes_of(dtype, cpu.vector_bytes) for dtype in dtypes or (BOOL,))


def per_lane(nest: Map, lane: str) -> frozenset[str]:
    """The containers and the symbols, other than the lanes' own, of which each lane has its own."""
    names = set(nest.private)
    for statement in walk(nest.body):
        match statement:
            case Let(name, value) if not {lane, *names}.isdisjoint(
                (*value.symbols, *(m.container for m in value.memlets))
            ):
                names.add(name)
            case For(name, start) if not {lane, *names}.isdisjoint(symbols_of(start)):
                names.add(name)
    return frozenset(names)


def lane_stride(memlet: Memlet, lane: str, private: frozenset[str]) -> int | None:
    """The distance between the elements of neighbouring lanes, if it is a fixed number."""
    moves = any(
        not at.symbols.isdisjoint((lane, *private)) or any(m.container in private for m in at.memlets)
        for at in memlet.indirections
    )
    stride = stride_of(memlet.linear, lane)
    return stride if isinstance(stride, int) and not moves and symbols_of(memlet.linear).isdisjoint(private) else None


class Chooser:
    def __init__(self, declarations: Declarations, cpu: Cpu) -> None:
        self.declarations, self.cpu = declarations, cpu

    def choose(self, nest: Map, facts: Facts) -> Choice:
        counts = {axis: estimate(axis.extent, facts) for axis in nest.axes}
        within, total = facts.within(nest), math.prod(counts.values())
        native = native_lanes(nest.body, self.cpu)
        across = tuning.ACROSS_LANES * len(reduced_scalars(nest, self.declarations))
        sizes = symbols_of(*(size for name in nest.private for size in self.declarations[name].view.shape))
        options = []
        for axis in reversed(nest.axes):
            own = per_lane(nest, axis.name)
            if sizes.isdisjoint((axis.name, *own)):  # the locals of all lanes are equally long
                count = counts[axis]
                width = min(native, 1 << (count - 1).bit_length()) if isinstance(axis.extent, int) else native
                others = {other.name: n for other, n in counts.items() if other != axis and n > SHORT}
                lanes, along = (
                    _Lanes(axis.name, width, own, count < width and isinstance(axis.extent, int)),
                    () if nest.has_loops else nest.bound,
                )
                vector = self.in_lanes(nest.body, lanes, within, others, along) / math.prod(others.values())
                ragged = count % width if isinstance(axis.extent, int) else count <= SHORT
                row = math.ceil(count / width) * vector + across + (tuning.MASKED_TAIL if ragged else 0)
                options.append(Choice(total / count * (row + 1), axis))
        options.append(Choice(total * (1 + self.in_order(nest.body, within)), None))
        return min(options, key=lambda choice: choice.cycles)

    def in_order(self, body: Body, facts: Facts) -> float:
        cycles = 0.0
        for statement in body:
            if isinstance(statement, Map) and statement.axes:
                cycles += self.choose(statement, facts).cycles
                continue
            inner = sum(self.in_order(children, within) for children, within in facts.scopes(statement))
            if isinstance(statement, For) and not any(child.children for child in statement.body):
                inner = max(inner / 2, _recurrence(statement))  # it may be a scan, which takes lanes of its own
            cycles += _own_cycles(statement) + inner * estimate(trips(statement), facts)
        return cycles

    def in_lanes(
        self, body: Body, lanes: _Lanes, facts: Facts, loops: Mapping[str, int], along: Collection[str]
    ) -> float:
        """Cycles for one vector of a body, in all iterations of the `loops`. It may be unrolled `along` some."""
        cycles, repeats = 0.0, math.prod(loops.values())
        varying = {lanes.name, *lanes.private}
        places = {(m.container, m.linear) for statement in body for m in statement.loads + statement.stores}

        def one_by_one(memlet: Memlet) -> float:
            """How many elements it takes singly. One that is read again and again is fetched only once."""
            stride = lane_stride(memlet, lanes.name, lanes.private)
            if memlet.container in lanes.private:
                return lanes.width * repeats * (bool(memlet.indirections) or not memlet.symbols.isdisjoint(varying))
            if stride in (-1, 0, 1):
                return 0
            if memlet.indirections or lanes.is_masked or not symbols_of(memlet.linear).isdisjoint(lanes.private):
                return lanes.width * repeats
            count = lanes.width * math.prod(n for name, n in loops.items() if name in symbols_of(memlet.linear))
            is_unrolled = any(stride_of(memlet.linear, name) == 1 for name in along)
            steps = {step for step in (-2, -1, 1, 2) if (memlet.container, memlet.linear + step) in places}
            has_neighbours = is_unrolled or not steps.isdisjoint((-1, 1))
            if stride is not None and abs(stride) <= SHORT_STRIDE:
                return count * (tuning.SHUFFLED if has_neighbours else 1) / 2
            if has_neighbours:  # a mere pair, such as a complex number, still takes a load for each lane
                return count * tuning.SHUFFLED * (1 if is_unrolled or len(steps) > 1 else 2)
            collides = stride is not None and stride * memlet.dtype.itemsize % tuning.SAME_SET_BYTES == 0
            return count * (tuning.COLLIDING if collides else 1)

        for statement in body:
            cycles += repeats * _own_cycles(statement) * (lanes.width if _divides(statement) else 1)
            cycles += 0 if self.cpu.avx512 else repeats * lanes.width * tuning.TRUNCATION * _truncations(statement)
            cycles += tuning.GATHER * sum(map(one_by_one, statement.fetches))
            cycles += tuning.SCATTER * sum(map(one_by_one, statement.stores))
            for name in (m.container for m in statement.loads + statement.stores if m.container in lanes.private):
                size = product(self.declarations[name].view.shape)
                cycles += 0 if likely(tuning.PRIVATE_ELEMENTS, size, facts) else repeats
            if isinstance(statement, Map):
                inner = {name: estimate(extent, facts) for name, extent in statement.axes}
            else:
                inner = {(*statement.bound, "")[0]: estimate(trips(statement), facts)}
            factor = (
                1
                if symbols_of(*statement.indices).isdisjoint(varying) and not _is_search(statement, lanes)
                else tuning.UNEVEN
            )
            unrolled = () if statement.has_loops or not isinstance(statement, Map) else inner
            for children, within in facts.scopes(statement):
                cycles += factor * self.in_lanes(children, lanes, within, {**loops, **inner}, unrolled)
        return cycles


def _is_search(statement: Statement, lanes: _Lanes) -> bool:
    """Is it a loop that follows data through memory, or divides? Lanes go one by one, and all wait for the slowest."""
    if isinstance(statement, For) and any(map(exits, statement.body)):
        outer = (memlet for memlet in memlets(statement.body) if memlet.container not in lanes.private)
        return any(lane_stride(memlet, lanes.name, lanes.private) is None for memlet in outer)
    if not isinstance(statement, While):
        return False
    return any(memlet.indirections for memlet in memlets(statement.body)) or any(map(_divides, walk(statement.body)))


def _divides(statement: Statement) -> bool:
    """Does it divide 64-bit integers by one that is not known? No vector instruction does."""
    nodes = (node for value in statement.expressions for node in value.nodes() if isinstance(node, Apply))
    divisions = (node for node in nodes if node.function in ("floordiv", "mod") and node.dtype == INT64)
    return any(not isinstance(node.operands[1], Constant) for node in divisions)


def _truncations(statement: Statement) -> int:
    """Its casts of floats to int64, and the remainders that it stores at. AVX2 has no instruction for either."""
    nodes = {node for value in statement.expressions for node in value.nodes() if isinstance(node, Apply)}
    casts = (node for node in nodes if node.function == "cast" and kind(node.operands[0].dtype) == "f")
    indices = {node for memlet in statement.stores for at in memlet.indirections for node in at.nodes()}
    remainders = (node for node in nodes & indices if node.function == "mod")
    return sum(node.dtype == INT64 for node in (*casts, *remainders))


def _recurrence(loop: For) -> float:
    """The cycles that an iteration waits for the floats of the one before. Lanes across the loop hide them."""
    ready = dict.fromkeys(loop.writes - loop.private, 0.0)
    longest = 0.0
    for tasklet in loop.body:
        if isinstance(tasklet, Tasklet) and not tasklet.output.combine:
            waits: dict[Expr, float] = {}
            for node in tasklet.value.nodes():
                if isinstance(node, Read) and not node.memlet.view.shape and node.memlet.container in ready:
                    waits[node] = ready[node.memlet.container]
                elif isinstance(node, Apply) and (known := [waits[each] for each in node.operands if each in waits]):
                    cost = FUNCTIONS[node.function].cost if node.function in FUNCTIONS else SIMPLE
                    waits[node] = max(known) + cost * (tuning.LATENCY if kind(node.dtype) == "f" else 1)
            if tasklet.value in waits:
                ready[tasklet.output.container] = waits[tasklet.value]
                longest = max(longest, waits[tasklet.value])
    return longest


def _own_cycles(statement: Statement) -> float:
    memory = sum(memlet.linear != 0 for memlet in statement.loads + statement.stores)
    return (memory + sum(value.cycles for value in statement.expressions)) / 2
