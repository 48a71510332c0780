"""A vector quicksort of signed integers, for 32 and for 64 bits.

    sdfg_sort32(keys, spare, count, unit, offset, first, ranks, rank_count)
    sdfg_deal32(source, target, count, splitters, buckets, starts)

`sort` takes the keys as a stretch of a row that starts at `offset`. It puts those keys in place that belong before
place `first` of the row or at one of the `ranks` (int64), and partitions the rest around them. Keys in one aligned
interval of length `unit`, a power of two, count as equal: they must come in ascending order, or all in descending
order, and they end up side by side if one of them is wanted.

`deal` groups the source into buckets, of which bucket b takes the keys from splitters[b] on and starts at starts[b]
(int64). Their number is 2, 8, 32, ...: each level moves the keys to the other array, and the last must end in `target`.

A partition goes from one array to the other, so it has no branch. It keeps the order of the lower part and reverses
that of the upper one, so a bucket is backwards if its number has an odd count of bits. `keys` and `spare` need `SLACK`
more elements.
"""

from enum import IntEnum

from llvmlite import ir

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.runtime.network import sorted_vectors
from sdfg.codegen.llvm.runtime.vectors import Vectors
from sdfg.codegen.llvm.runtime.words import Code, Module, Word

REGISTERS = (2, 4, 8, 16)  # of the sorting networks
SLACK = 128  # the elements of half the largest network
UNROLL = 8  # vectors that are loaded before any is stored, so that no load waits to see where a store goes


class Job(IntEnum):
    """The words that all the recursion of one sort shares."""

    HOME = 0
    UNIT = 1
    OFFSET = 2
    FIRST = 3
    RANKS = 4
    RANK_COUNT = 5


def define(module: Module, cpu: Cpu, bits: int) -> None:
    routines = {
        "sort": (8, _sort),
        "deal": (6, _deal),
        "split": (7, _split),
        "range": (8, _sort_range),
        "settle": (4, _settle),
        "partition": (4, _partition),
        "network": (3, _network),
    }
    for name, (parameters, write) in routines.items():
        with module.function(f"sdfg_{name}{bits}", parameters) as (code, *arguments):
            write(code, Vectors(code, cpu, bits), *arguments)  # type: ignore[operator]


def _call(vectors: Vectors, name: str, *arguments: Word | int) -> Word:
    return vectors.code.call(f"sdfg_{name}{vectors.bits}", *arguments)


def _sort(code: Code, vectors: Vectors, keys: Word, spare: Word, count: Word, unit: Word, *wanted: Word) -> None:
    job = code.stack(len(Job))
    for field, value in zip(Job, (keys, unit, *wanted), strict=True):
        job[field] = value
    greatest = unit * -1 & vectors.greatest
    _call(vectors, "range", job, keys, spare, 0, count, vectors.least, greatest, count.bit_length() * 2)


def _sort_range(code: Code, vectors: Vectors, job: Word, source: Word, other: Word, *numbers: Word) -> None:
    """The keys lie between `low` and `high`, in whole units.

    When the patience with bad pivots runs out, that interval is halved, which ends after as many levels as it has bits.
    """
    start, stop, low, high, patience = numbers
    keys, home, count = vectors.at(source, start), vectors.at(job[Job.HOME], start), stop - start
    with code.if_(_is_unwanted(code, job, start, stop)):
        with code.if_(keys.differs(home)):
            code.call("memcpy", home, keys, count * vectors.bytes)
        code.return_()
    with code.if_(count <= REGISTERS[-1] * vectors.lanes):
        code.return_(_call(vectors, "network", keys, home, count))
    with code.if_(low.equals(high) | _is_monotone(code, vectors, keys, count)):
        code.return_(_call(vectors, "settle", keys, vectors.at(other, start), home, count))
    unit = job[Job.UNIT]
    guess = (patience > 0).choose(_ninther(vectors, keys, count), (low >> 1) + (high >> 1) + (low & high & 1))
    pivot = (guess & unit * -1).at_least(low + unit)
    middle = start + _call(vectors, "partition", keys, vectors.at(other, start), count, pivot)
    _call(vectors, "range", job, other, source, start, middle, low, pivot - unit, patience - 1)
    _call(vectors, "range", job, other, source, middle, stop, pivot, high, patience - 1)


def _is_monotone(code: Code, vectors: Vectors, keys: Word, count: Word) -> Word:
    lanes, faults = vectors.lanes, code.variable(0)
    falls = (vectors.element(keys, 0) > vectors.element(keys, count - 1)).choose(1, 0)
    lower, upper, at = vectors.at(keys, falls), vectors.at(keys, falls ^ 1), code.variable(0)
    with code.loop() as done:
        pairs = (vectors.load(vectors.at(side, at.at_most(count - 1 - lanes))) for side in (upper, lower))
        faults.set(vectors.as_word(vectors.less(*pairs)))
        at.set(at + lanes)
        code.goto_if(faults.differs(0) | (at >= count), done)
    return faults.equals(0)


def _settle(code: Code, vectors: Vectors, keys: Word, other: Word, home: Word, count: Word) -> None:
    """Bring keys that ascend or descend home, which is one of the two arrays, in ascending order."""
    lanes, settled = vectors.lanes, code.variable(keys)
    with code.if_(vectors.element(keys, 0) > vectors.element(keys, count - 1)):
        with code.range(0, count // lanes) as number:
            vector = vectors.load(vectors.at(keys, count - (number + 1) * lanes))
            vectors.store(vectors.at(other, number * lanes), vectors.reversed(vector))
        with code.range(count & -lanes, count) as at:
            vectors.set_element(other, at, vectors.element(keys, count - 1 - at))
        settled.set(other)
    with code.if_(settled.differs(home)):
        code.call("memcpy", home, settled, count * vectors.bytes)


def _is_unwanted(code: Code, job: Word, start: Word, stop: Word) -> Word:
    start, stop = start + job[Job.OFFSET], stop + job[Job.OFFSET]
    wanted = code.variable((start < job[Job.FIRST]).choose(1, 0))
    with code.range(0, job[Job.RANK_COUNT]) as number:
        rank = job[Job.RANKS][number]
        wanted.set(((rank >= start) & (rank < stop)).choose(1, wanted))
    return wanted.equals(0) | start.equals(stop)


def _ninther(vectors: Vectors, keys: Word, count: Word) -> Word:
    def median(a: Word, b: Word, c: Word) -> Word:
        return a.at_most(b).at_least(a.at_least(b).at_most(c))

    step = (count - 1) >> 3
    samples = [vectors.element(keys, step * number) for number in range(9)]
    return median(*(median(*samples[first::3]) for first in range(3)))


def _network(code: Code, vectors: Vectors, keys: Word, home: Word, count: Word) -> None:
    """Lanes past the end are taken as the greatest key, and are stored as they were."""
    builder, lanes = code.builder, vectors.lanes
    limit, filler = vectors.splat(count), vectors.constant([vectors.greatest] * lanes)
    for registers in REGISTERS:
        with code.if_(count <= registers * lanes):
            starts = range(0, registers * lanes, lanes)
            ragged = starts[registers // 2 :] if registers > REGISTERS[0] else starts
            masks = {start: vectors.less(vectors.constant(range(start, start + lanes)), limit) for start in ragged}
            loaded = {start: vectors.load(vectors.at(keys, start)) for start in starts}
            loaded |= {start: builder.select(mask, loaded[start], filler) for start, mask in masks.items()}
            for start, vector in zip(starts, sorted_vectors(vectors, list(loaded.values())), strict=True):
                at = vectors.at(home, start)
                vectors.store(at, builder.select(masks[start], vector, vectors.load(at)) if start in masks else vector)
            code.return_()


def _partition(code: Code, vectors: Vectors, source: Word, target: Word, count: Word, pivot: Word) -> None:
    """Gives the number of keys below the pivot, which come first in the target.

    Each vector is grouped and stored at both ends of the gap that is left. What it spills there is overwritten later,
    provided that the gap is whole vectors: so the ragged part goes first.
    """
    lanes = vectors.lanes
    left, right = code.variable(0), code.variable(count)
    with code.if_(count < 2 * lanes):
        with code.range(0, count) as at:
            key = vectors.element(source, at)
            vectors.set_element(target, (key < pivot).choose(left, right - 1), key)
            left.set(left + (key < pivot).choose(1, 0))
            right.set(right - (key < pivot).choose(0, 1))
        code.return_(left)
    pivots, ragged = vectors.splat(pivot), count & lanes - 1

    def move(vector: ir.Value, absent: Word | int = 0, taken: Word | int = lanes) -> None:
        below = vectors.as_word(vectors.less(vector, pivots)) | absent
        grouped, number = vectors.grouped(vector, below), vectors.count(below)
        vectors.store(vectors.at(target, left), grouped)
        vectors.store(vectors.at(target, right - lanes), grouped)
        left.set(left + number + taken - lanes)
        right.set(right + number - lanes)

    move(vectors.load(source), code.variable(-1) << ragged & (1 << lanes) - 1, ragged)
    position, end = code.variable(vectors.at(source, ragged)), vectors.at(source, count)
    for unrolled in (UNROLL, 1):
        with code.loop() as done:
            code.goto_if(vectors.at(position, unrolled * lanes) > end, done)
            for vector in [vectors.load(vectors.at(position, number * lanes)) for number in range(unrolled)]:
                move(vector)
            position.set(vectors.at(position, unrolled * lanes))
    code.return_(left)


def _deal(code: Code, vectors: Vectors, source: Word, target: Word, count: Word, *tables: Word) -> None:
    splitters, buckets, starts = tables
    starts[0], starts[buckets] = 0, count
    _call(vectors, "split", source, target, 0, count, splitters, buckets, starts)


def _split(code: Code, vectors: Vectors, source: Word, target: Word, start: Word, stop: Word, *tables: Word) -> None:
    splitters, buckets, starts = tables
    half = buckets >> 1
    with code.if_(half):
        arrays = vectors.at(source, start), vectors.at(target, start)
        middle = start + _call(vectors, "partition", *arrays, stop - start, vectors.element(splitters, half))
        starts[half] = middle
        _call(vectors, "split", target, source, start, middle, splitters, half, starts)
        _call(vectors, "split", target, source, middle, stop, vectors.at(splitters, half), half, starts.at(half))
