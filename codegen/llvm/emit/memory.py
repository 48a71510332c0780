"""Loads and stores: scalar, contiguous, masked, strided and gathered."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from sdfg.codegen.llvm.arithmetic import emit_apply
from sdfg.codegen.llvm.emit.function import Function, integer, steps
from sdfg.codegen.llvm.schedule.tuning import CACHE_LINE
from sdfg.codegen.llvm.writer import UNLIKELY, Value, llvm_type, type_suffix
from sdfg.codegen.loops import SHORT_STRIDE
from sdfg.ir.access import always_exists
from sdfg.ir.expr import Apply, Expr, Memlet, index_value, select
from sdfg.ir.index import Index, maximum
from sdfg.ir.nodes import Source
from sdfg.ir.types import BOOL, DTYPES, FLOAT32, FLOAT64, INT64, DType

BYTE = DTYPES["uint8"]


class Address(NamedTuple):
    """A pointer, and either the stride from each lane's element to the next, or the distance to each."""

    pointer: str
    lanes: int
    stride: Index | None
    offsets: Value | None = None
    bits: int = 64  # that hold each of those, without a sign if they are fewer than 64


def stored_dtype(dtype: DType) -> DType:
    return BYTE if dtype == BOOL else dtype


def _given(at: Expr, size: Index) -> Expr:
    """The index as the user gave it, if this one only counts it from the end where it is negative."""
    match at:
        case Apply(_, "select", (_, _, given)) if at is select(given < 0, given + index_value(size), given):
            return given
    return at


def given_indices(memlet: Memlet) -> tuple[Expr, ...]:
    index = zip(memlet.index or (), memlet.view.shape, strict=True)
    return tuple(_given(at, size) for at, size in index if isinstance(at, Expr)) if memlet.indirections else ()


def _checked(function: Function, memlet: Memlet, axis: int, given: Value, source: Source | None) -> Value:
    """An index that is in range. One comparison serves the usual case, and counting from the end waits behind it."""
    writer, at, extent = function.writer, (memlet.index or ())[axis], memlet.view.shape[axis]
    size = function.lane_index(function.facts.simplify(maximum(extent, 0)))
    where = f" (in {memlet.container!r}{f', at {source}' if source else ''})"

    def is_outside(value: Value) -> Value:
        return function.active(function.operate("icmp uge", value, size))

    if not isinstance(at, Expr) or _given(at, extent) is at:
        function.fail_outside(is_outside(given), lambda: (given, size), f"axis {axis}", where)
        return given
    given = writer.splat(given, max(given.lanes, size.lanes))
    slot = writer.alloca(given.type, 8 * given.lanes)
    writer.line(f"store {given}, ptr {slot}")
    with function.when(writer.any(is_outside(given), INT64), UNLIKELY):
        is_negative = function.operate("ashr", given, integer(63))
        wrapped = function.operate("add", given, function.operate("and", size, is_negative))
        function.fail_outside(is_outside(wrapped), lambda: (given, size), f"axis {axis}", where)
        writer.line(f"store {wrapped}, ptr {slot}")
    return writer.value(f"load {given.type}, ptr {slot}", INT64, given.lanes)


def address(function: Function, memlet: Memlet, indirect: Sequence[Value], source: Source | None) -> Address:
    """`indirect` holds the values of the memlet's `given_indices`, which are checked here."""
    place, width = function.place(memlet.container), function.width
    stride = function.lane_stride(memlet.linear)
    moving = any(value.lanes > 1 for value in indirect) or (
        indirect and any(map(function.differs, memlet.view.strides))
    )
    scattered = stride is None or (place.lanes > 1 and stride != 0) or moving
    terms = [function.lane_index(memlet.linear) if scattered else function.index(memlet.linear)]

    axes = [axis for axis, at in enumerate(memlet.index or ()) if isinstance(at, Expr)]
    for axis, value in zip(axes, indirect, strict=True):
        key = (value, (memlet.index or ())[axis], memlet.view.shape[axis], _mask(function))
        value = function.once(key, functools.partial(_checked, function, memlet, axis, value, source))
        terms.append(_times(function, value, function.lane_index(memlet.view.strides[axis])))

    if place.lanes > 1:
        terms, stride = [_times(function, term, integer(width)) for term in terms], 1
        terms += [steps(width, INT64)] if scattered else []
    # What the lanes share goes into the pointer, so that reads of neighbours have the same offsets.
    shared, offsets = (_sum(function, [term for term in terms if (term.lanes > 1) == own]) for own in (False, True))
    pointer = _advance(function, place.pointer, memlet.dtype, shared)
    if offsets.lanes == 1:
        return Address(pointer, width, stride)
    return Address(pointer, width, None, offsets, _offset_bits(memlet, axes) if stride == 0 else 64)


def _offset_bits(memlet: Memlet, axes: list[int]) -> int:
    """Only bytes that look something up in a table gain by staying narrow. Other indices take longer to pack."""
    match memlet.indirections, memlet.view.strides[axes[0]] if axes else None:
        case (Apply(_, "cast", (byte,)),), int(stride) if byte.dtype == BYTE and 0 < stride <= 256:
            return 8 if stride == 1 else 16
    return 64


def _times(function: Function, value: Value, factor: Value) -> Value:
    return value if value == integer(0) or factor == integer(1) else function.operate("mul", value, factor)


def _sum(function: Function, terms: list[Value]) -> Value:
    return functools.reduce(functools.partial(function.operate, "add"), terms) if terms else integer(0)


def _advance(function: Function, pointer: str, dtype: DType, offset: Value) -> str:
    if offset.text == "0":
        return pointer
    return function.writer.assign(f"getelementptr {llvm_type(stored_dtype(dtype))}, ptr {pointer}, {offset}")


def _mask(function: Function) -> Value | None:
    return function.vector.mask if function.vector else None


def plain_load(function: Function, pointer: str, dtype: DType, lanes: int) -> Value:
    return function.writer.value(f"load {llvm_type(dtype, lanes)}, ptr {pointer}, align {dtype.itemsize}", dtype, lanes)


def reversed_lanes(function: Function, value: Value) -> Value:
    return function.writer.shuffle(value, None, reversed(range(value.lanes)))


def from_last_lane(function: Function, at: Address, dtype: DType) -> Address | None:
    """The same elements the other way round, if the lanes go backwards in short steps."""
    if not isinstance(at.stride, int) or not -SHORT_STRIDE <= at.stride < 0:
        return None
    return Address(_advance(function, at.pointer, dtype, integer(at.stride * (at.lanes - 1))), at.lanes, -at.stride)


def _pointers(function: Function, at: Address, dtype: DType) -> str:
    offsets = at.offsets or function.operate("mul", steps(at.lanes, INT64), function.index(at.stride or 0))
    return _advance(function, at.pointer, dtype, offsets)


def lane_pointers(function: Function, at: Address, dtype: DType) -> list[str]:
    if (vector := at.offsets) is None:
        offsets = [function.index((at.stride or 0) * lane) for lane in range(at.lanes)]
    else:
        offsets = function.once((vector, at.bits), lambda: _taken_apart(function, vector, at.bits))
    return [_advance(function, at.pointer, dtype, offset) for offset in offsets]


def _taken_apart(function: Function, offsets: Value, bits: int) -> list[Value]:
    """A word leaves a vector in each cycle, so each takes as many offsets along as fit."""
    writer, count = function.writer, min(64 // bits, offsets.lanes)
    if count == 1:
        return [writer.shuffle(offsets, None, (lane,)) for lane in range(offsets.lanes)]
    narrow, word, lanes = f"<{offsets.lanes} x i{bits}>", DTYPES[f"uint{bits * count}"], offsets.lanes // count
    packed = writer.assign(f"trunc {offsets} to {narrow}")
    words = writer.value(f"bitcast {narrow} {packed} to {llvm_type(word, lanes)}", word, lanes)
    wide = (emit_apply(writer, "cast", INT64, (writer.shuffle(words, None, (lane,)),)) for lane in range(lanes))
    shifted = (
        function.operate("lshr", each, integer(bits * n)) for each in map(writer.opaque, wide) for n in range(count)
    )
    return [function.operate("and", each, integer(2**bits - 1)) for each in shifted]


def _all_lanes(lanes: int) -> Value:
    return Value("splat (i1 true)", BOOL, lanes)


def _scattered(function: Function, at: Address, dtype: DType, mask: Value | None) -> tuple[str, Value]:
    """The pointers and the mask of a gather or scatter.

    Before AVX-512 a mask costs a branch for each lane, so idle lanes go to a spare place instead.
    """
    writer, vector, pointers = function.writer, f"<{at.lanes} x ptr>", _pointers(function, at, dtype)
    if mask is not None and not writer.cpu.avx512:
        spare = writer.alloca(llvm_type(dtype), dtype.itemsize)
        writer.line(f"store {llvm_type(dtype)} zeroinitializer, ptr {spare}")
        spares = _pointers(function, Address(spare, at.lanes, 0), dtype)
        pointers, mask = writer.assign(f"select {mask}, {vector} {pointers}, {vector} {spares}"), None
    return f"{vector} align {dtype.itemsize} {pointers}", mask or _all_lanes(at.lanes)


def _is_there_for_all(function: Function, memlet: Memlet) -> bool:
    """May the idle lanes read it too? A mask is slow for strided or narrow elements."""
    vector, container = function.vector, function.module.containers[memlet.container]
    return bool(vector and vector.mask and vector.is_even) and always_exists(memlet, container, function.facts)


def load(function: Function, memlet: Memlet, at: Address) -> Value:
    is_private = function.place(memlet.container).lanes > 1 and at.stride == 1
    is_ahead = not is_private and at.stride != 0 and _is_there_for_all(function, memlet)
    value = _load(function, at, stored_dtype(memlet.dtype), None if is_private or is_ahead else _mask(function))
    if is_ahead or memlet.container in function.partly_written:  # idle lanes may be undef, and pass a divisor's test
        value = function.writer.value(f"freeze {value}", value.dtype, value.lanes)
    return from_memory(function, value, memlet.dtype)


def read_ahead(function: Function, memlet: Memlet) -> None:
    start = address(function, memlet, (), None).pointer
    for offset in range(0, function.width * memlet.dtype.itemsize, CACHE_LINE):
        prefetch(function, start, integer(offset))


def prefetch(function: Function, pointer: str, offset: Value) -> None:
    """For reading, into the second-level cache, as data."""
    line = _advance(function, pointer, BYTE, offset)
    function.writer.call("void", "llvm.prefetch.p0", [f"ptr {line}", "i32 0", "i32 2", "i32 1"])


def from_memory(function: Function, value: Value, dtype: DType) -> Value:
    return function.writer.value(f"icmp ne {value}, zeroinitializer", BOOL, value.lanes) if dtype == BOOL else value


def _load(function: Function, at: Address, dtype: DType, mask: Value | None) -> Value:
    writer, lanes = function.writer, at.lanes
    vector = llvm_type(dtype, lanes)
    if at.stride == 0:
        return plain_load(function, at.pointer, dtype, 1)
    if forwards := from_last_lane(function, at, dtype):
        return reversed_lanes(function, _load(function, forwards, dtype, mask and reversed_lanes(function, mask)))
    if at.stride == 1 and mask is None:
        return plain_load(function, at.pointer, dtype, lanes)
    if at.stride == 1:
        arguments = [f"ptr align {dtype.itemsize} {at.pointer}", str(mask), f"{vector} zeroinitializer"]
        loaded = writer.call(vector, f"llvm.masked.load.{type_suffix(dtype, lanes)}.p0", arguments)
        # InstCombine would join the load with a select on the same mask, and move it there, past any store between.
        return writer.value(f"freeze {vector} {loaded}", dtype, lanes)
    if isinstance(at.stride, int) and 0 < at.stride <= min(SHORT_STRIDE, lanes) and mask is None:
        # Whole vectors, of which the last is moved back so that it ends on the last lane's element.
        last, back = (at.stride - 1) * lanes, at.stride - 1
        starts = (_advance(function, at.pointer, dtype, integer(n)) for n in (*range(0, last, lanes), last - back))
        whole = writer.joined([plain_load(function, start, dtype, lanes) for start in starts])
        return writer.shuffle(whole, None, (n + back * (n >= last) for n in range(0, at.stride * lanes, at.stride)))
    if mask is None and not writer.cpu.gather:
        value = Value("poison", dtype, lanes)
        for lane, pointer in enumerate(lane_pointers(function, at, dtype)):
            value = writer.value(
                f"insertelement {value}, {plain_load(function, pointer, dtype, 1)}, i32 {lane}", dtype, lanes
            )
        return value
    pointers, mask = _scattered(function, at, dtype, mask)
    arguments = [pointers, str(mask), f"{vector} zeroinitializer"]
    return Value(
        writer.call(vector, f"llvm.masked.gather.{type_suffix(dtype, lanes)}.v{lanes}p0", arguments), dtype, lanes
    )


def store(function: Function, memlet: Memlet, at: Address, value: Value, streaming: bool = False) -> None:
    writer, vector, dtype = function.writer, function.vector, stored_dtype(memlet.dtype)
    value, mask = to_memory(function, writer.splat(value, at.lanes)), _mask(function)
    if vector and (place := function.place(memlet.container)).lanes > 1 and at.stride == 1:
        if vector.depth > place.depth:
            function.partly_written.add(memlet.container)
            old = plain_load(function, at.pointer, dtype, at.lanes)
            value = writer.value(f"select {mask}, {value}, {old}", dtype, at.lanes)
        mask = None
    if at.stride == -1 and (forwards := from_last_lane(function, at, dtype)):
        at, value, mask = forwards, reversed_lanes(function, value), mask and reversed_lanes(function, mask)

    suffix = type_suffix(dtype, at.lanes)
    if streaming:
        writer.line(
            f"store {value}, ptr {at.pointer}, align {min(at.lanes * dtype.itemsize, 64)}, !nontemporal !{{i32 1}}"
        )
    elif at.lanes == 1 or (at.stride == 1 and mask is None):
        plain_store(function, at.pointer, value)
    elif at.stride == 1:
        assert mask is not None
        partial = "true"
        if writer.cpu.avx512 and dtype not in (FLOAT32, FLOAT64):
            # LLVM 22 forgets that a store narrows its value if it knows that one lane is on, and writes too much.
            mask = function.operate("and", mask, function.operate("icmp ne", writer.opaque(integer(1)), integer(0)))
        if vector and vector.depth and not writer.cpu.avx512:  # where a masked store is slow, even with a full mask
            partial = writer.any(function.operate("xor", mask, _all_lanes(at.lanes)))
            with function.when(writer.assign(f"xor i1 {partial}, true")):
                plain_store(function, at.pointer, value)
        with function.when(partial):
            arguments = [str(value), f"ptr align {dtype.itemsize} {at.pointer}", str(mask)]
            writer.call("void", f"llvm.masked.store.{suffix}.p0", arguments)
    elif at.stride is not None and mask is None:
        for lane, pointer in enumerate(lane_pointers(function, at, dtype)):
            plain_store(function, pointer, writer.shuffle(value, None, (lane,)))
    else:
        pointers, mask = _scattered(function, at, dtype, mask)
        arguments = [str(value), pointers, str(mask)]
        writer.call("void", f"llvm.masked.scatter.{suffix}.v{at.lanes}p0", arguments)


def to_memory(function: Function, value: Value) -> Value:
    if value.dtype != BOOL:
        return value
    return function.writer.value(f"zext {value} to {llvm_type(BYTE, value.lanes)}", BYTE, value.lanes)


def plain_store(function: Function, pointer: str, value: Value) -> None:
    function.writer.line(f"store {value}, ptr {pointer}, align {value.dtype.itemsize}")
