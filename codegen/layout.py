"""Finding the arguments that do not lie in memory as compiled code assumes: as declared, and apart from each other."""

import itertools
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from sdfg.codegen.arguments import overlap_error
from sdfg.codegen.call import Call, Operand, Span, hidden
from sdfg.codegen.signature import has_own_strides
from sdfg.errors import UnsupportedError
from sdfg.ir.access import span
from sdfg.ir.expr import Memlet
from sdfg.ir.graph import Graph
from sdfg.ir.index import LENGTH_SUFFIX, Index, maximum, minimum, total
from sdfg.ir.rewrite import Names
from sdfg.ir.types import Pointer, Shape


class Placement(NamedTuple):
    """Where the elements of the argument `name` really are: in a new argument, `host`."""

    name: str
    host: str
    strides: Shape | None  # None if they are as declared
    offset: Index | None  # None if it has the host to itself


def placements(graph: Graph, call: Call) -> tuple[Placement, ...]:
    """Also defines the hosts' addresses and the new symbols in `call`."""
    arrays = [operand for operand in call.operands.values() if not operand.number]
    for operand in arrays:
        if operand.written and not operand.array.flags.c_contiguous:
            _check_distinct_elements(call, operand)
    groups = list(_overlapping(call, arrays)) if any(operand.written for operand in arrays) else []
    grouped = {operand for group in groups for operand in group}
    strided = [operand for operand in arrays if _is_strided(operand) and operand not in grouped]
    if not groups and not strided:
        return ()
    names = Names.of(graph)
    found = []
    for operand in strided:
        host = names.fresh(f"{operand.name}_strided")
        call.define(hidden(host, "address"), operand.address)
        found.append(Placement(operand.name, host, _Symbols(call, names).strides(operand), None))
    for group in groups:
        _check_lengths(graph, call, group)
        found += _merged(call, names, group)
    return tuple(found)


def _is_strided(operand: Operand) -> bool:
    return not operand.array.flags.c_contiguous and not has_own_strides(operand.container)


class _Symbols:
    """Stands in for strides and offsets. What the passes gain from knowing is kept: zeros, ones, signs, equalities."""

    def __init__(self, call: Call, names: Names) -> None:
        self.call, self.names = call, names
        self.known: dict[str, list[Index]] = {}

    def of(self, index: Index, stem: str) -> Index:
        magnitude = self.call.magnitude(index)
        sign = 1 if magnitude == index else -1
        known = self.known.setdefault(stem, [0, 1])
        for candidate in known:
            if self.call.equal(magnitude, candidate):
                return sign * candidate
        known.append(self.call.define(self.names.fresh(stem), magnitude))
        return sign * known[-1]

    def strides(self, operand: Operand) -> Shape:
        long = self.call.long_axes(operand)
        strides = enumerate(operand.strides)
        return tuple(self.of(stride, f"stride{axis}_") if axis in long else 0 for axis, stride in strides)


def _merged(call: Call, names: Names, group: Sequence[Operand]) -> Iterator[Placement]:
    host, whole, itemsize = names.fresh("memory"), _hull(group), group[0].array.itemsize
    start = call.define(hidden(host, "address"), whole.first)
    call.define(host + LENGTH_SUFFIX, (whole.end - start) // itemsize)
    symbols = _Symbols(call, names)
    for operand in group:
        strides = symbols.strides(operand) if _is_strided(operand) else None
        yield Placement(operand.name, host, strides, symbols.of((operand.address - start) // itemsize, "offset"))


def _hull(operands: Sequence[Operand]) -> Span:
    spans = [operand.span for operand in operands]
    first, end = reduce(minimum, (each.first for each in spans)), reduce(maximum, (each.end for each in spans))
    return Span(first, end, any(each.written for each in spans))


def _overlapping(call: Call, arrays: Sequence[Operand]) -> Iterator[list[Operand]]:
    """The groups of arguments that must become views of one container."""
    for cluster in _clusters(call, arrays):
        if not any(operand.written for operand in cluster):
            call.disjoint += [operand.span for operand in cluster]
            continue
        call.disjoint.append(_hull(cluster))
        entangled = set()
        for one, other in itertools.combinations(cluster, 2):
            if (one.written or other.written) and not _apart(call, one, other):
                if one.container.dtype != other.container.dtype:
                    raise overlap_error(one.name, other.name)
                entangled |= {one, other}
        group = [operand for operand in arrays if operand in entangled]
        for dtype in dict.fromkeys(operand.container.dtype for operand in group):
            yield [operand for operand in group if operand.container.dtype == dtype]


def _clusters(call: Call, arrays: Sequence[Operand]) -> list[list[Operand]]:
    """The arguments, in runs whose ranges of addresses meet."""
    clusters: list[list[Operand]] = []
    end = 0
    for operand in sorted(arrays, key=lambda operand: call.sizes.peek(operand.span.first)):
        if operand.array.size == 0:
            clusters.insert(0, [operand])
            continue
        if call.sizes.peek(operand.span.first) >= end:
            clusters.append([])
        clusters[-1].append(operand)
        end = max(end, call.sizes.peek(operand.span.end))
    # In an order that does not depend on addresses, so that like calls get the same guards.
    order = {operand: place for place, operand in enumerate(arrays)}.__getitem__
    return sorted((sorted(cluster, key=order) for cluster in clusters), key=lambda cluster: order(cluster[0]))


def _apart(call: Call, one: Operand, other: Operand) -> bool:
    """Is it proved that they share no element?"""
    if call.sizes.at_least(one.span.first, other.span.end) or call.sizes.at_least(other.span.first, one.span.end):
        return True
    if one.array.flags.c_contiguous and other.array.flags.c_contiguous:
        return False
    periods = [call.magnitude(each.byte_strides[axis]) for each in (one, other) for axis in call.long_axes(each)]
    return any(_interleaved(call, one, other, period) for period in periods)


def _interleaved(call: Call, one: Operand, other: Operand, period: Index) -> bool:
    """Does each keep to its own part of every `period` bytes, as two columns of a matrix do?"""

    def width(operand: Operand) -> Index:
        axes = ((operand.shape[axis], call.magnitude(operand.byte_strides[axis])) for axis in call.long_axes(operand))
        inner = ((size - 1) * stride for size, stride in axes if not call.equal(stride % period, 0))
        return total(inner) + operand.array.itemsize

    gap = (other.span.first - one.span.first) % period
    return call.sizes.at_least(gap, width(one)) and call.sizes.at_least(period, gap + width(other))


def _check_distinct_elements(call: Call, operand: Operand) -> None:
    reach: Index = 0
    for axis in sorted(call.long_axes(operand), key=lambda axis: abs(operand.array.strides[axis])):
        stride = call.magnitude(operand.byte_strides[axis])
        if not call.sizes.at_least(stride, reach + 1):
            raise UnsupportedError(
                f"the program writes to the argument {operand.name!r}, whose elements may overlap each other (shape "
                f"{operand.array.shape}, strides {operand.array.strides}). Pass a copy"
            )
        reach += (operand.shape[axis] - 1) * stride


def _check_lengths(graph: Graph, call: Call, group: Sequence[Operand]) -> None:
    """Lowering will see only the host's length, so refuse views that leave a pointer's own part of it."""
    pointers = {operand.name: operand.container for operand in group if isinstance(operand.container.type, Pointer)}
    memlets = (node for node in graph.walk() if isinstance(node, Memlet) and node.container in pointers)
    for name, view in dict.fromkeys((memlet.container, memlet.view) for memlet in memlets):
        if view.symbols <= call.values.keys() and all(call.sizes.at_least(size, 1) for size in view.shape):
            needed, length = span(view)[1] + 1, pointers[name].length
            if not call.sizes.at_least(length, needed):
                raise ValueError(
                    f"{name!r} is too short: the program needs {call.sizes.peek(needed)} elements, "
                    f"and it has {call.sizes.peek(length)}"
                )
