"""The loops of a Sort. Its elements become integer words, a routine sorts those, and the words become the results.

    short rows         count the smaller keys of each element, which lets the rows be lanes
    the first few      drop the keys above a bound, and sort the rest
    many rows          threads share the rows
    few long rows      a sample sort: threads deal chunks into buckets, and then gather and sort a bucket each.
                       With few different keys they count instead: see `few_keys.py`

Chunks and buckets depend on sizes alone, so a partition does not depend on the threads either.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import NamedTuple

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.drafting import Draft
from sdfg.codegen.llvm.schedule.few_keys import by_counting
from sdfg.codegen.llvm.schedule.sort_words import (
    Place,
    PlaceWords,
    Row,
    ValueWords,
    room,
    sample_place,
    sort_words,
    word_dtype,
)
from sdfg.ir.cost import SORT_COST, likely
from sdfg.ir.expr import apply, cast, identity, select
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv, minimum, product
from sdfg.ir.nodes import Body, LibraryNode
from sdfg.ir.types import INT32, INT64, View, row_major
from sdfg.library.emitter import Buffer
from sdfg.library.primitive import without
from sdfg.library.sorting import Sort, signed
from sdfg.passes.scope import Declarations

RANKED_LENGTH = {INT32: 12, INT64: 8}  # by the keys' dtype
SHARED_BYTES, SHARED_TO_SELECT = 1 << 16, 1 << 19  # of words, from which the threads work on one row together
# By the key's bytes: the words that are tried first, each with the bits that it gives to the place.
PLACE_BITS = {1: [(INT32, 24)], 2: [(INT32, 16)], 4: [(INT32, 10)], 8: [(INT64, 16), (INT64, 20), (INT64, 24)]}
MOST_PLACE_BITS = 31  # ties are broken by words that hold a place and as many bits of the key
FILTERED = 16  # a row is filtered if it is this many times as long as the piles are many
LONGEST_COLUMN = 128  # that is read and written where it lies
MOST_RANKS = 32  # with more, the whole row is sorted
PILES = 32  # at least
SAMPLES = 16  # for each bucket


class Dealing(NamedTuple):
    least_length: int
    chunk: int
    buckets: int
    buckets_to_select: int  # where only a few places are wanted, most buckets need no sorting


DEALINGS = (
    Dealing(1 << 21, 1 << 14, 128, 32),
    Dealing(1 << 15, 1 << 12, 32, 8),
    Dealing(0, 1 << 10, 8, 8),
)

Words = ValueWords | PlaceWords


def sort_loops(node: LibraryNode, declarations: Declarations, facts: Facts, threads: bool) -> Body:
    """They are yet to be scheduled."""
    draft = Draft(declarations, facts, node.source)
    assert isinstance(node.operator, Sort)
    given = {name: Buffer(draft, memlet) for name, memlet in node.memlets.items()}
    turned = {name: _in_rows(draft, given[name], node.operator.axis, facts) for name in given if name != "K"}
    if turned["X"] is not given["X"]:
        draft.copy(given["X"], turned["X"])
    _Sorter(draft, node.operator.fitted(node.memlets), given | turned, facts).write(threads)
    for name, _ in node.outputs:
        if turned[name] is not given[name]:
            draft.copy(turned[name], given[name])
    return draft.finish()


def _in_rows(draft: Draft, buffer: Buffer, axis: int, facts: Facts) -> Buffer:
    """The buffer, or one for its transpose if its rows are long columns. Transposing reads whole cache lines."""
    others, length = without(buffer.shape, axis), buffer.shape[axis]
    is_across = any(
        stride == 1 and size != 1 for size, stride in zip(others, without(buffer.strides, axis), strict=True)
    )
    if not is_across or not likely(length, LONGEST_COLUMN + 1, facts):
        return buffer
    *outer, _ = row_major((*others, length))
    return draft.transient(buffer.dtype, buffer.shape, "rows", strides=(*outer[:axis], 1, *outer[axis:]))


class _Sorter:
    def __init__(self, draft: Draft, sort: Sort, buffers: Mapping[str, Buffer], facts: Facts) -> None:
        self.draft, self.facts, self.sort = draft, facts, sort
        self.x, self.ranks, self.values, self.indices = buffers["X"], *map(buffers.get, ("K", "Y0", "Y1"))
        self.others, self.length = without(self.x.shape, self.sort.axis), self.x.shape[self.sort.axis]
        self.rows = product(self.others)
        self.kept = (self.values or self.indices or self.x).shape[self.sort.axis]
        if self.ranks is not None and not facts.nonnegative(MOST_RANKS - self.ranks.shape[0]):
            self.ranks = None
        self.has_places = self.indices is not None or self.sort.descending or self.sort.count is not None

    def write(self, threads: bool) -> None:
        draft, facts, length = self.draft, self.facts, self.length
        piles = ceildiv(2 * self.kept + 1, PILES) * PILES
        work = length * SORT_COST if threads else None
        if self.has_places and not facts.nonnegative(2**MOST_PLACE_BITS - length):
            self.sort.expand(draft, self.x, self.ranks, self.values, self.indices)
        elif facts.nonnegative(RANKED_LENGTH[word_dtype(self.x.dtype)] - length):
            with draft.map(*self.others) as others:
                self._by_ranks(self._row(others))
        elif self.sort.count is not None and self.ranks is None and facts.nonnegative(length - FILTERED * piles):
            with draft.each(*self.others, work=work) as others:
                self._first_few(self._row(others), piles)
        else:
            word_bytes = 8 if self.has_places else word_dtype(self.x.dtype).itemsize
            long = (SHARED_BYTES if self.ranks is None else SHARED_TO_SELECT) // word_bytes
            together = threads and likely(length, long, facts) and not likely(self.rows, tuning.FEW_PIECES, facts)
            with draft.each(*self.others, work=None if together else work) as others:
                row = self._row(others)
                may_count = together and self.sort.count is None and facts.nonnegative(length - long)
                with draft.if_(~by_counting(draft, row, length)) if may_count else nullcontext(), draft.scope():
                    self._whole_row(row, long if together else None)

    def _whole_row(self, row: Row, long: int | None) -> None:
        """From the length `long` on, if there is one, the threads work on it together."""
        draft, length = self.draft, self.length
        words = self._words(row, length, lambda at: at)
        if long is None:
            self._at_once(words, length)
        elif self.facts.nonnegative(length - long):
            self._in_buckets(words)
        else:  # the length comes from data
            with draft.if_(draft.value(length) >= long), draft.scope():
                self._in_buckets(words)
            with draft.else_(), draft.scope():
                self._at_once(words, length)
        if isinstance(words, ValueWords):
            words.restore_ties(length)

    def _row(self, others: tuple[Index, ...]) -> Row:
        return Row(self.sort, self.x, self.values, self.indices, others)

    def _words(self, row: Row, count: Index, place: Place) -> Words:
        if not self.has_places:
            return ValueWords(self.draft, row, is_stable=self.ranks is None)
        itemsize = self.x.dtype.itemsize
        choices = (*PLACE_BITS[itemsize], (INT64, MOST_PLACE_BITS))
        dtype, bits = next(each for each in choices if self.facts.nonnegative(2 ** each[1] - self.length))
        return PlaceWords(self.draft, row, dtype, bits, count, place)

    def _by_ranks(self, row: Row) -> None:
        draft, length = self.draft, self.length
        keys = draft.transient(word_dtype(self.x.dtype), length, "keys")
        with draft.map(length) as (at,):
            keys[at] = cast(row.key(at), keys.dtype)
        with draft.map(length) as (at,):
            rank = draft.transient(keys.dtype, name="rank")
            rank[()] = 0
            with draft.map(length) as (other,):
                precedes = select(draft.value(other) < draft.value(at), keys[other] <= keys[at], keys[other] < keys[at])
                rank.combine((), "add", cast(precedes, rank.dtype))
            with nullcontext() if self.kept == length else draft.if_(cast(rank[()], INT64) < draft.value(self.kept)):
                row.put(rank[()], row.element(at), draft.value(at))

    def _sort(self, words: Words, array: Buffer, count: Index, start: Index, kept: Index) -> None:
        """Sort the words that belong at `start` and on, and give the results of the first of them."""
        spare = room(self.draft, words.dtype, count, "spare")
        wanted: tuple[Buffer | Index, ...] = (self.kept, 0, 0)
        if self.ranks is not None:
            ranks = self.draft.transient(INT64, MOST_RANKS, "ranks")  # the operand may have a stride
            self.draft.copy(self.ranks, ranks.viewed(View.dense(self.ranks.shape)))
            wanted = (0, ranks, self.ranks.shape[0])
        sort_words(self.draft, array.at(0), spare, count, words.unit, start, *wanted)
        words.deliver(array, spare, count, start, kept)

    def _at_once(self, words: Words, count: Index) -> None:
        array = room(self.draft, words.dtype, count, "words")
        words.fill(array, 0, count)
        self._sort(words, array, count, 0, minimum(self.kept, count))

    def _first_few(self, row: Row, piles: Index) -> None:
        """Deal the keys into piles. No wanted key is above the `count` least of the piles' least keys."""
        draft, dtype = self.draft, signed(self.x.dtype)
        lows, spare = (room(draft, word_dtype(dtype), piles, name) for name in ("lows", "spare"))
        with draft.map(piles) as (pile,):
            least = draft.transient(dtype, name="least")
            least[()] = identity("min", dtype)
            with draft.map(self.length // piles) as (card,):
                least.combine((), "min", row.key(card * piles + pile))
            lows[pile] = cast(least[()], lows.dtype)
        sort_words(draft, lows.at(0), spare, piles)
        bound, found = draft.transient(dtype, name="bound"), draft.transient(INT64, name="found")
        bound[()], found[()] = cast(lows[self.kept], dtype), 0
        places = draft.transient(INT64, self.length, "places")
        with draft.loop(0, self.length) as at, draft.if_(row.key(at) <= bound[()]):
            places[found[()]] = at
            found[()] = found[()] + 1
        with draft.let(found[()]) as count:
            self._at_once(self._words(row, count, lambda at: places[at]), count)

    def _in_buckets(self, words: Words) -> None:
        draft, length = self.draft, self.length
        dealing = next(each for each in DEALINGS if likely(length, each.least_length, self.facts))
        chunk, buckets = dealing.chunk, dealing.buckets if self.ranks is None else dealing.buckets_to_select
        chunks, splitters = ceildiv(length, chunk), self._splitters(words, buckets)
        dealt = draft.transient(words.dtype, length, "dealt")
        starts = draft.transient(INT64, (chunks, buckets + 1), "starts")
        with draft.each(chunks, work=chunk * SORT_COST) as (piece,):
            array, count = draft.transient(words.dtype, chunk, "words"), minimum(chunk, length - piece * chunk)
            words.fill(array, piece * chunk, count)
            routine = f"sdfg_deal{8 * words.dtype.itemsize}"
            draft.call(routine, array, dealt.at(piece * chunk), count, splitters, buckets, starts.at((piece, 0)))
        with draft.each(buckets, work=tuning.GRAIN) as (bucket,):
            ends = [draft.transient(INT64, name=name) for name in ("start", "stop")]
            ends[0][()] = ends[1][()] = 0
            with draft.loop(0, chunks) as piece:
                for side, end in enumerate(ends):
                    end[()] = end[()] + starts[piece, bucket + side]
            with draft.let(ends[0][()]) as start, draft.let(ends[1][()] - ends[0][()]) as count:
                array = self._gathered(dealt, chunk, starts, bucket, count)
                self._sort(
                    words, array, count, start, count if self.kept == length else minimum(count, self.kept - start)
                )

    def _splitters(self, words: Words, buckets: int) -> Buffer:
        draft, count = self.draft, buckets * SAMPLES
        sample, spare = (room(draft, words.dtype, count, name) for name in ("sample", "spare"))
        with draft.loop(0, count) as at:
            sample[at] = words.word(sample_place(at, count, self.length))
        sort_words(draft, sample.at(0), spare, count)
        with draft.loop(1, buckets) as bucket:
            sample[bucket] = sample[bucket * SAMPLES] & -draft.value(words.unit, words.dtype)
        return sample

    def _gathered(self, dealt: Buffer, chunk: int, starts: Buffer, bucket: Index, count: Index) -> Buffer:
        draft = self.draft
        array, filled = room(draft, dealt.dtype, count, "bucket"), draft.transient(INT64, name="filled")
        filled[()] = 0
        # Pieces that are backwards go from the last to the first, so that the whole bucket is.
        is_backwards, last = (apply("popcount", draft.value(bucket)) & 1).eq(1), starts.shape[0] - 1
        with (
            draft.loop(0, last + 1) as turn,
            draft.let(select(is_backwards, draft.value(last - turn), draft.value(turn))) as piece,
            draft.let(filled[()]) as end,
        ):
            size = starts[piece, bucket + 1] - starts[piece, bucket]
            with draft.let(starts[piece, bucket]) as start:
                draft.call("memcpy", array.at(end), dealt.at(piece * chunk + start), size * dealt.dtype.itemsize)
            filled[()] = draft.value(end) + size
        return array
