"""Loads and stores: scalar, contiguous, masked, strided, and in blocks that are transposed in registers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sdfg.codegen.llvm.emit.function import Function, integer, steps
from sdfg.codegen.llvm.writer import Value, llvm_type
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.index import Index, constant_term, stride_of
from sdfg.ir.nodes import Source
from sdfg.ir.types import BOOL, DTYPES, INT64, DType

BYTE = DTYPES["uint8"]
SHUFFLE_BYTES = 16  # shuffles within this many bytes are the cheap ones


class Address(NamedTuple):
    """A pointer to the first lane's element and the stride to the next, or a vector of pointers."""

    pointer: str
    lanes: int
    stride: Index | None


def stored_dtype(dtype: DType) -> DType:
    return BYTE if dtype == BOOL else dtype


def address(function: Function, memlet: Memlet, indirect: Sequence[Value], source: Source | None) -> Address:
    """`indirect` holds the values of the memlet's indirections, which are checked here."""
    writer, place, vector = function.writer, function.place(memlet.container), function.vector
    width = vector.width if vector else 1
    stride = stride_of(memlet.linear, vector.name) if vector and width > 1 else 0
    scattered = stride is None or (place.lanes > 1 and stride != 0) or any(value.lanes > 1 for value in indirect)
    offset = function.lane_index(memlet.linear) if scattered else function.index(memlet.linear)

    axes = [axis for axis, at in enumerate(memlet.index or ()) if isinstance(at, Expr)]
    for axis, value in zip(axes, indirect, strict=True):
        size = function.index(memlet.view.shape[axis])
        outside = function.operate(
            "or", function.operate("icmp sge", value, size), function.operate("icmp slt", value, integer(0))
        )
        message = f"an index is out of bounds for axis {axis} of {memlet.container!r}" + (
            f" (at {source})" if source else ""
        )
        function.fail_if(writer.any(function.active(outside)), function.module.error("IndexError", message))
        offset = function.operate(
            "add", offset, function.operate("mul", value, function.lane_index(memlet.view.strides[axis]))
        )
        scattered = scattered or offset.lanes > 1

    if place.lanes > 1:
        offset = offset if offset.text == "0" else function.operate("mul", offset, integer(width))
        offset, stride = function.operate("add", offset, steps(width, INT64)) if scattered else offset, 1
    pointer = _advance(function, place.pointer, memlet.dtype, offset)
    return Address(pointer, width, None if offset.lanes > 1 else stride)


def _advance(function: Function, pointer: str, dtype: DType, offset: Value) -> str:
    if offset.text == "0":
        return pointer
    return function.writer.assign(f"getelementptr {llvm_type(stored_dtype(dtype))}, ptr {pointer}, {offset}")


def _mask(function: Function) -> Value | None:
    return function.vector.mask if function.vector else None


def _suffix(dtype: DType, lanes: int) -> str:
    return f"v{lanes}{'f' if llvm_type(dtype) in ('float', 'double') else 'i'}{8 * dtype.itemsize}"


def _plain_load(function: Function, pointer: str, dtype: DType, lanes: int) -> Value:
    return function.writer.value(f"load {llvm_type(dtype, lanes)}, ptr {pointer}, align {dtype.itemsize}", dtype, lanes)


def _reversed(function: Function, value: Value) -> Value:
    return function.writer.shuffle(value, None, reversed(range(value.lanes)))


def _pointers(function: Function, at: Address, dtype: DType) -> str:
    if at.stride is None:
        return f"<{at.lanes} x ptr> {at.pointer}"
    offsets = function.operate("mul", steps(at.lanes, INT64), function.index(at.stride))
    return f"<{at.lanes} x ptr> {_advance(function, at.pointer, dtype, offsets)}"


def _lane_pointers(function: Function, at: Address, dtype: DType) -> list[str]:
    assert at.stride is not None
    return [_advance(function, at.pointer, dtype, function.index(at.stride * lane)) for lane in range(at.lanes)]


def _all_lanes(lanes: int) -> Value:
    return Value("splat (i1 true)", BOOL, lanes)


def load(function: Function, memlet: Memlet, at: Address) -> Value:
    private = function.place(memlet.container).lanes > 1 and at.stride == 1
    value = _load(function, at, stored_dtype(memlet.dtype), None if private else _mask(function))
    return _from_memory(function, value, memlet.dtype)


def _from_memory(function: Function, value: Value, dtype: DType) -> Value:
    return function.writer.value(f"icmp ne {value}, zeroinitializer", BOOL, value.lanes) if dtype == BOOL else value


def _load(function: Function, at: Address, dtype: DType, mask: Value | None) -> Value:
    writer, lanes = function.writer, at.lanes
    vector, align = llvm_type(dtype, lanes), f"i32 {dtype.itemsize}"
    if at.stride == 0:
        return _plain_load(function, at.pointer, dtype, 1)
    if at.stride == -1:
        start = Address(_advance(function, at.pointer, dtype, integer(1 - lanes)), lanes, 1)
        return _reversed(function, _load(function, start, dtype, mask and _reversed(function, mask)))
    if at.stride == 1 and mask is None:
        return _plain_load(function, at.pointer, dtype, lanes)
    if at.stride == 1:
        arguments = [f"ptr {at.pointer}", align, str(mask), f"{vector} zeroinitializer"]
        return Value(writer.call(vector, f"llvm.masked.load.{_suffix(dtype, lanes)}.p0", arguments), dtype, lanes)
    if at.stride == 2 and mask is None:  # the second half ends on the last lane's element
        halves = (
            _plain_load(function, _advance(function, at.pointer, dtype, integer(n)), dtype, lanes)
            for n in (0, lanes - 1)
        )
        first, second = halves
        return writer.shuffle(first, second, (2 * lane + (2 * lane >= lanes) for lane in range(lanes)))
    if at.stride is not None and mask is None and not writer.cpu.gather:
        value = Value("poison", dtype, lanes)
        for lane, pointer in enumerate(_lane_pointers(function, at, dtype)):
            value = writer.value(
                f"insertelement {value}, {_plain_load(function, pointer, dtype, 1)}, i32 {lane}", dtype, lanes
            )
        return value
    arguments = [_pointers(function, at, dtype), align, str(mask or _all_lanes(lanes)), f"{vector} zeroinitializer"]
    return Value(writer.call(vector, f"llvm.masked.gather.{_suffix(dtype, lanes)}.v{lanes}p0", arguments), dtype, lanes)


def store(function: Function, memlet: Memlet, at: Address, value: Value, streaming: bool = False) -> None:
    writer, vector, dtype = function.writer, function.vector, stored_dtype(memlet.dtype)
    value, mask = writer.splat(value, at.lanes), _mask(function)
    if memlet.dtype == BOOL:
        value = writer.value(f"zext {value} to {llvm_type(BYTE, value.lanes)}", BYTE, value.lanes)
    if vector and function.place(memlet.container).lanes > 1 and at.stride == 1:
        if vector.divergent:
            old = _plain_load(function, at.pointer, dtype, at.lanes)
            value = writer.value(f"select {mask}, {value}, {old}", dtype, at.lanes)
        mask = None
    if at.stride == -1:
        at = Address(_advance(function, at.pointer, dtype, integer(1 - at.lanes)), at.lanes, 1)
        value, mask = _reversed(function, value), mask and _reversed(function, mask)

    align, suffix = f"i32 {dtype.itemsize}", _suffix(dtype, at.lanes)
    if streaming:
        writer.line(
            f"store {value}, ptr {at.pointer}, align {min(at.lanes * dtype.itemsize, 64)}, !nontemporal !{{i32 1}}"
        )
    elif at.lanes == 1 or (at.stride == 1 and mask is None):
        writer.line(f"store {value}, ptr {at.pointer}, align {dtype.itemsize}")
    elif at.stride == 1:
        writer.call("void", f"llvm.masked.store.{suffix}.p0", [str(value), f"ptr {at.pointer}", align, str(mask)])
    elif at.stride is not None and mask is None:
        for lane, pointer in enumerate(_lane_pointers(function, at, dtype)):
            writer.line(f"store {writer.shuffle(value, None, (lane,))}, ptr {pointer}, align {dtype.itemsize}")
    else:
        arguments = [str(value), _pointers(function, at, dtype), align, str(mask or _all_lanes(at.lanes))]
        writer.call("void", f"llvm.masked.scatter.{suffix}.v{at.lanes}p0", arguments)


def transposed_loads(function: Function, memlets: Iterable[Memlet]) -> dict[Memlet, Value]:
    """Load together those strided memlets whose elements are neighbours in each lane."""
    vector = function.vector
    if vector is None or vector.mask is not None or vector.width == 1:
        return {}
    runs: dict[tuple[str, Index], dict[int, list[Memlet]]] = {}
    for memlet in memlets:
        strided = stride_of(memlet.linear, vector.name) not in (None, -1, 0, 1, 2)
        if strided and not memlet.indirections and function.place(memlet.container).lanes == 1:
            offset = constant_term(memlet.linear)
            runs.setdefault((memlet.container, memlet.linear - offset), {}).setdefault(offset, []).append(memlet)
    values = {}
    for run in runs.values():
        for offset in sorted(run):
            count = min(SHUFFLE_BYTES // run[offset][0].dtype.itemsize, vector.width)
            while not all(offset + step in run for step in range(count)):
                count //= 2
            if count > 1 and run[offset][0] not in values:
                for step, value in enumerate(_transposed(function, run[offset][0], count)):
                    values.update(dict.fromkeys(run[offset + step], value))
    return values


def _transposed(function: Function, first: Memlet, count: int) -> list[Value]:
    """`count` vectors, from each lane's `count` neighbouring elements."""
    writer, dtype = function.writer, stored_dtype(first.dtype)
    at = address(function, first, (), None)
    rows = [_plain_load(function, pointer, dtype, count) for pointer in _lane_pointers(function, at, dtype)]
    vectors = []
    for start in range(count):
        parts = rows[start::count]
        while len(parts) > 1:
            parts = [writer.shuffle(a, b, range(2 * a.lanes)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        vectors += parts
    half = count // 2
    picks = [lane - lane % count + lane % count // 2 + lane % 2 * at.lanes for lane in range(at.lanes)]
    for _ in range(half.bit_length()):  # each round interleaves the first half of the vectors with the second
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [writer.shuffle(a, b, (pick + shift for pick in picks)) for a, b in pairs for shift in (0, half)]
    return [_from_memory(function, value, first.dtype) for value in vectors]
