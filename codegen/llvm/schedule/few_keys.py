"""Sorts a long row by counting, if a sample shows only a few different keys and the row turns out to hold no others.

Threads count each key in their chunks. That tells where a chunk's elements belong, and they go there in their order.
"""

from sdfg.codegen.llvm.schedule.drafting import Draft
from sdfg.codegen.llvm.schedule.sort_words import Row, integer_of, room, sample_place, sort_words, word_dtype
from sdfg.ir.expr import Expr, cast
from sdfg.ir.index import Index, ceildiv, minimum
from sdfg.ir.types import BOOL, INT64, kind
from sdfg.library.emitter import Buffer
from sdfg.library.reductions import accumulate

MOST_KEYS = 12  # each takes two passes over a chunk
SAMPLES = 128
CHUNK = 2048


def by_counting(draft: Draft, row: Row, length: Index) -> Expr:
    """Gives whether it has sorted the row."""
    is_sorted = draft.transient(BOOL, name="is_sorted")
    is_sorted[()] = False
    keys, found = _sampled_keys(draft, row, length)
    with draft.if_(found <= MOST_KEYS), draft.let(found) as count:
        sort_words(draft, keys.at(0), room(draft, keys.dtype, MOST_KEYS, "spare"), count)
        counter = _Counter(draft, row, length, keys, count)
        with draft.if_(counter.count().eq(draft.value(length))):
            counter.move()
            is_sorted[()] = True
    return is_sorted[()]


def _sampled_keys(draft: Draft, row: Row, length: Index) -> tuple[Buffer, Expr]:
    """The different ones and their number, up to one too many."""
    keys = room(draft, word_dtype(row.x.dtype), MOST_KEYS + 1, "keys")
    found, number = (draft.transient(INT64, name=name) for name in ("found", "number"))
    found[()] = number[()] = 0
    with (
        draft.while_((number[()] < SAMPLES) & (found[()] <= MOST_KEYS)),
        draft.let(found[()]) as count,
        draft.let(number[()]) as at,
    ):
        keys[count] = cast(row.key(sample_place(at, SAMPLES, length)), keys.dtype)
        is_new = accumulate(draft, "and", BOOL, (count,), lambda other: keys[other].ne(keys[count]))
        found[()], number[()] = found[()] + cast(is_new, INT64), number[()] + 1
    return keys, found[()]


class _Counter:
    def __init__(self, draft: Draft, row: Row, length: Index, keys: Buffer, count: Index) -> None:
        self.draft, self.row, self.length, self.keys, self.key_count = draft, row, length, keys, count
        self.chunks = ceildiv(length, CHUNK)
        self.sizes, self.starts = (
            draft.transient(INT64, (self.chunks, MOST_KEYS), name) for name in ("sizes", "starts")
        )

    def count(self) -> Expr:
        """Gives how many elements have one of the keys."""
        draft, sizes = self.draft, self.sizes
        with draft.each(self.chunks, work=CHUNK * MOST_KEYS) as (chunk,):
            own, length = self._keys_in(chunk)
            with draft.each(self.key_count, work=None) as (key,):
                matches = accumulate(draft, "add", own.dtype, (length,), lambda at: own[at].eq(self.keys[key]))
                sizes[chunk, key] = cast(matches, INT64)
        total = draft.transient(INT64, name="total")
        total[()] = 0
        with draft.loop(0, self.key_count) as key, draft.loop(0, self.chunks) as chunk:
            self.starts[chunk, key] = total[()]
            total[()] = total[()] + sizes[chunk, key]
        return total[()]

    def move(self) -> None:
        """Equal integers need not be told apart. Equal floats may differ in the sign of a zero, or as NaNs."""
        draft, row = self.draft, self.row
        is_fill = row.indices is None and kind(row.x.dtype) != "f" and not row.sort.descending
        with draft.each(self.chunks, work=CHUNK * MOST_KEYS) as (chunk,):
            if is_fill:
                with (
                    draft.loop(0, self.key_count) as key,
                    draft.let(self.starts[chunk, key]) as start,
                    draft.let(self.sizes[chunk, key]) as size,
                    draft.map(size) as (at,),
                ):
                    row.put(start + at, integer_of(self.keys[key], row.x.dtype))
                return
            (own, length), place = self._keys_in(chunk), draft.transient(INT64, name="place")
            with draft.loop(0, self.key_count) as key, draft.if_(self.sizes[chunk, key] > 0):
                place[()] = self.starts[chunk, key]
                with draft.loop(0, length) as at, draft.if_(own[at].eq(self.keys[key])):
                    row.put(place[()], row.element(chunk * CHUNK + at), draft.value(chunk * CHUNK + at))
                    place[()] = place[()] + 1

    def _keys_in(self, chunk: Index) -> tuple[Buffer, Index]:
        own, length = self.draft.transient(self.keys.dtype, CHUNK, "own"), minimum(CHUNK, self.length - chunk * CHUNK)
        with self.draft.map(length) as (at,):
            own[at] = cast(self.row.key(chunk * CHUNK + at), own.dtype)
        return own, length
