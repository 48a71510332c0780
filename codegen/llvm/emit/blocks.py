"""Strided accesses whose elements are neighbours in each lane, done together as whole vectors and shuffles.

x[3*lane], x[3*lane + 1], x[3*lane + 2]      one long vector, dealt out
x[N*lane], ..., x[N*lane + 3]                a short vector from each lane, transposed
"""

from collections.abc import Iterable, Iterator, Sequence

from sdfg.codegen.llvm.emit import memory
from sdfg.codegen.llvm.emit.function import Function
from sdfg.codegen.llvm.writer import Value, Writer, llvm_type
from sdfg.codegen.loops import SHORT_STRIDE, SHUFFLE_BYTES
from sdfg.ir.expr import Memlet
from sdfg.ir.index import Index, constant_term
from sdfg.ir.types import INT32 as WORD

Block = list[list[Memlet]]  # for each of the neighbouring elements, the memlets that address it


def find_blocks(function: Function, memlets: Iterable[Memlet]) -> Iterator[Block]:
    vector = function.vector
    if vector is None or vector.mask is not None or vector.width == 1:
        return
    runs: dict[tuple[str, Index], dict[int, list[Memlet]]] = {}
    for memlet in memlets:
        strided = function.lane_stride(memlet.linear) not in (None, -1, 0, 1)
        if strided and not memlet.indirections and function.place(memlet.container).lanes == 1:
            offset = constant_term(memlet.linear)
            runs.setdefault((memlet.container, memlet.linear - offset), {}).setdefault(offset, []).append(memlet)
    for (_, linear), run in runs.items():
        stride = function.lane_stride(linear)
        while run:
            first = min(run)
            most = min(SHUFFLE_BYTES // run[first][0].dtype.itemsize, vector.width)
            counts = [most >> halvings for halvings in range(most.bit_length())]
            if isinstance(stride, int) and abs(stride) <= SHORT_STRIDE:
                is_narrow = run[first][0].dtype.itemsize < WORD.itemsize  # then a load for each lane costs too much
                counts = [abs(stride), *([1] if is_narrow else counts)]
            count = next(count for count in counts if all(first + step in run for step in range(count)))
            block = [run.pop(first + step) for step in range(count)]
            if count > 1:
                yield block


def _is_dealt_out(function: Function, at: memory.Address, first: Memlet, count: int) -> bool:
    """Without AVX-512, a shuffle across the halves of a register costs more than a load or store of each half."""
    fills_half = count * first.dtype.itemsize == SHUFFLE_BYTES and count <= at.lanes
    return at.stride == count and (function.writer.cpu.avx512 or not fills_half)


def load_block(function: Function, block: Block) -> dict[Memlet, Value]:
    first, count, writer = block[0][0], len(block), function.writer
    at, dtype = memory.address(function, first, (), None), memory.stored_dtype(first.dtype)
    at = (forwards := memory.from_last_lane(function, at, dtype)) or at
    if at.stride == count and count * dtype.itemsize <= WORD.itemsize and at.lanes * 2 <= writer.cpu.vector_bytes:
        vectors = _fields(writer, memory.plain_load(function, at.pointer, dtype, count * at.lanes), count)
    elif _is_dealt_out(function, at, first, count):
        whole = memory.plain_load(function, at.pointer, dtype, count * at.lanes)
        vectors = [writer.shuffle(whole, None, range(step, whole.lanes, count)) for step in range(count)]
    else:
        rows = [memory.plain_load(function, row, dtype, count) for row in memory.lane_pointers(function, at, dtype)]
        vectors = _transposed(writer, [writer.joined(rows[start::count]) for start in range(count)])
    vectors = [memory.reversed_lanes(function, vector) for vector in vectors] if forwards else vectors
    pairs = zip(block, vectors, strict=True)  # a bool may be read both as itself and as its byte
    return {
        memlet: memory.from_memory(function, vector, memlet.dtype) for memlets, vector in pairs for memlet in memlets
    }


def _fields(writer: Writer, whole: Value, count: int) -> list[Value]:
    """Narrow neighbours, such as a pixel's colours, cut out of one word for each lane. Widening them is then free."""
    lanes, size = whole.lanes // count, whole.dtype.itemsize
    picks = (lane * count + min(step, count - 1) for lane in range(lanes) for step in range(WORD.itemsize // size))
    words = writer.value(f"bitcast {writer.shuffle(whole, None, picks)} to {llvm_type(WORD, lanes)}", WORD, lanes)
    shifted = (writer.value(f"lshr {words}, splat (i32 {8 * size * step})", WORD, lanes) for step in range(count))
    return [writer.value(f"trunc {word} to {llvm_type(whole.dtype, lanes)}", whole.dtype, lanes) for word in shifted]


def store_block(function: Function, block: Block, values: Sequence[Value]) -> None:
    first, count, writer = block[0][0], len(block), function.writer
    at = memory.address(function, first, (), None)
    vectors = [memory.to_memory(function, writer.splat(value, at.lanes)) for value in values]
    if forwards := memory.from_last_lane(function, at, vectors[0].dtype):
        at, vectors = forwards, [memory.reversed_lanes(function, vector) for vector in vectors]
    if _is_dealt_out(function, at, first, count):
        picks = (step * at.lanes + lane for lane in range(at.lanes) for step in range(count))
        memory.plain_store(function, at.pointer, writer.shuffle(writer.joined(vectors), None, picks))
        return
    vectors = _transposed(writer, vectors)
    for lane, pointer in enumerate(memory.lane_pointers(function, at, vectors[0].dtype)):
        start = lane - lane % count
        memory.plain_store(function, pointer, writer.shuffle(vectors[lane % count], None, range(start, start + count)))


def _transposed(writer: Writer, vectors: list[Value]) -> list[Value]:
    """Transpose each of the squares that lie side by side in these vectors."""
    count, lanes = len(vectors), vectors[0].lanes
    half = count // 2
    picks = [lane - lane % count + lane % count // 2 + lane % 2 * lanes for lane in range(lanes)]
    for _ in range(half.bit_length()):  # each round interleaves the first half of the vectors with the second
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [writer.shuffle(a, b, (pick + shift for pick in picks)) for a, b in pairs for shift in (0, half)]
    return vectors
