"""The integers that stand for a row's elements while a routine sorts them, and the way back to the results."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sdfg.codegen.llvm.runtime.quicksort import SLACK
from sdfg.codegen.llvm.schedule.drafting import Draft
from sdfg.ir.expr import Expr, Memlet, apply, bitcast, cast, constant, identity
from sdfg.ir.index import Index
from sdfg.ir.types import BOOL, INT32, INT64, DType, Shape, kind
from sdfg.library.emitter import Buffer
from sdfg.library.primitive import inserted
from sdfg.library.sorting import Sort, signed, sort_key

SCATTERING = 159  # 2**8 over the golden ratio, whose multiples fall into step with no pattern in the data

Place = Callable[[Index], Index | Expr]  # from the number of a word to the place of its element in the row


@dataclass(frozen=True)
class Row:
    """One row of a Sort's operands."""

    sort: Sort
    x: Buffer
    values: Buffer | None
    indices: Buffer | None
    others: Shape

    def element(self, at: Index | Expr) -> Expr:
        return self.x[inserted(self.others, self.sort.axis, at)]

    def key(self, at: Index | Expr) -> Expr:
        return ~sort_key(self.element(at)) if self.sort.descending else sort_key(self.element(at))

    def put(self, at: Index | Expr, value: Expr, place: Expr | None = None) -> None:
        for output, content in ((self.values, value), (self.indices, place)):
            if output is not None:
                output[inserted(self.others, self.sort.axis, at)] = content


def word_dtype(dtype: DType) -> DType:
    return INT64 if dtype.itemsize == 8 else INT32


def integer_of(word: Expr, dtype: DType) -> Expr:
    """The integer or bool that has this key."""
    key = cast(word, signed(dtype))
    return cast(key ^ identity("max", key.dtype) if kind(dtype) == "u" else key, dtype)


def sample_place(number: Index, count: int, length: Index) -> Index:
    """One in each of so many equal parts of a row."""
    return (number * 2**8 + (number + 1) * SCATTERING % 2**8) * length // (count * 2**8)


def room(draft: Draft, dtype: DType, count: Index, name: str) -> Buffer:
    """An array that `sort_words` can take."""
    return draft.transient(dtype, count + SLACK, name)


def sort_words(draft: Draft, words: Memlet, spare: Buffer, count: Index | Expr, *more: Buffer | Expr | Index) -> None:
    """`more` holds the last five arguments of `sdfg_sort`. Without them, all the words are put in order."""
    draft.call(f"sdfg_sort{8 * words.dtype.itemsize}", words, spare, count, *(more or (1, 0, count, 0, 0)))


class ValueWords:
    """A word for each bit pattern. That orders the two zeros and the NaNs too, which `restore_ties` undoes."""

    unit = 1

    def __init__(self, draft: Draft, row: Row, is_stable: bool) -> None:
        self.draft, self.row, self.dtype = draft, row, word_dtype(row.x.dtype)
        self.has_ties = draft.transient(BOOL, name="has_ties") if is_stable and kind(row.x.dtype) == "f" else None
        if self.has_ties:
            self.has_ties[()] = False

    def word(self, at: Index) -> Expr:
        value = self.row.element(at)
        if kind(value.dtype) != "f":
            return cast(sort_key(value), self.dtype)
        return cast(_mirrored(bitcast(value, signed(value.dtype))) - _nans(value.dtype), self.dtype)

    def fill(self, words: Buffer, start: Index, count: Index) -> None:
        draft, dtype = self.draft, self.row.x.dtype
        found = draft.transient(self.dtype, name="found")
        found[()] = 0
        with draft.map(count) as (at,):
            words[at] = self.word(start + at)
            if self.has_ties:
                bits = bitcast(self.row.element(start + at), signed(dtype))
                is_tie = bits.eq(identity("max", bits.dtype)) | apply("isnan", self.row.element(start + at))
                found.combine((), "or", -cast(is_tie, self.dtype))
        if self.has_ties:
            with draft.if_(found[()].ne(0)):
                self.has_ties[()] = True  # threads may race, but all to the same value

    def deliver(self, words: Buffer, spare: Buffer, count: Index, start: Index, kept: Index) -> None:
        dtype = self.row.x.dtype
        with self.draft.map(kept) as (at,):
            if kind(dtype) == "f":
                self.row.put(start + at, bitcast(_mirrored(cast(words[at], signed(dtype)) + _nans(dtype)), dtype))
            else:
                self.row.put(start + at, integer_of(words[at], dtype))

    def restore_ties(self, length: Index) -> None:
        """Put the zeros back in the order in which they came, and then the NaNs."""
        draft, row = self.draft, self.row
        if self.has_ties is None:
            return
        with draft.if_(self.has_ties[()]), draft.loop(0, 2) as turn:
            key = draft.value(turn, signed(row.x.dtype)) * identity("min", signed(row.x.dtype))
            place = draft.transient(INT64, name="place")
            place[()] = 0
            with draft.map(length) as (at,):
                place.combine((), "add", cast(row.key(at) < key, INT64))
            with draft.loop(0, length) as at, draft.if_(row.key(at).eq(key)):
                row.put(place[()], row.element(at))
                place[()] = place[()] + 1


def _mirrored(bits: Expr) -> Expr:
    """Negative floats count downwards. This is its own inverse."""
    return bits ^ apply("shift_right", bits, 8 * bits.dtype.itemsize - 1) & identity("min", bits.dtype)


def _nans(dtype: DType) -> int:
    """How many negative NaNs there are. Taking this from all keys wraps those round, to beyond the positive ones."""
    return (1 << 8 * dtype.itemsize - 1) - 1 - constant(np.inf, dtype).bits


class PlaceWords:
    """The key above the place, so that no two words are equal and the order is stable.

    Where both do not fit, the word has the leading bits of the key's distance from the least one. Neighbours that tie
    in those are then sorted again by the other bits.
    """

    def __init__(self, draft: Draft, row: Row, dtype: DType, place_bits: int, count: Index, place: Place) -> None:
        """The words are those of `count` places, which `place` gives."""
        self.draft, self.row, self.dtype, self.place_bits, self.place = draft, row, dtype, place_bits, place
        self.is_cut = row.x.dtype.itemsize * 8 + place_bits > dtype.itemsize * 8
        self.unit = 1 << place_bits
        if self.is_cut:
            self.least, self.cut = self._range(count)

    def _range(self, count: Index) -> tuple[Expr, Expr]:
        """The least key, and how many bits the words leave out."""
        draft, dtype = self.draft, self.dtype
        ends = {end: draft.transient(dtype, name=end) for end in ("min", "max")}
        for end, scalar in ends.items():
            scalar[()] = identity(end, dtype)
        with draft.map(count) as (at,):
            for end, scalar in ends.items():
                scalar.combine((), end, cast(self.row.key(self.place(at)), dtype))
        excess = _shifted(ends["max"][()] - ends["min"][()], 8 * dtype.itemsize - self.place_bits)
        for shift in (1, 2, 4, 8, 16):  # set all the bits below the highest
            excess |= _shifted(excess, shift)
        cut = draft.transient(dtype, name="cut")
        cut[()] = apply("popcount", excess)
        return ends["min"][()], cut[()]

    def word(self, at: Index) -> Expr:
        place = self.place(at)
        if not self.is_cut:
            return self._packed(cast(self.row.key(place), self.dtype), place)
        return self._packed(_shifted(self._distance(place), self.cut), place) ^ identity("max", self.dtype)

    def fill(self, words: Buffer, start: Index, count: Index) -> None:
        with self.draft.map(count) as (at,):
            words[at] = self.word(start + at)

    def deliver(self, words: Buffer, spare: Buffer, count: Index, start: Index, kept: Index) -> None:
        if self.is_cut:
            with self.draft.if_(self.cut > 0):
                self._break_ties(words, spare, count, kept)
        with self.draft.map(kept) as (at,):
            place = self._place_in(words[at])
            self.row.put(start + at, self.row.element(place), place)

    def _break_ties(self, words: Buffer, spare: Buffer, count: Index, kept: Index) -> None:
        draft = self.draft
        end = draft.transient(INT64, name="end")
        end[()] = 0

        def tie(first: Index, second: Index | Expr) -> Expr:
            return _shifted(words[first] ^ words[second], self.place_bits).eq(0)

        # A tie with the word past the end, which is slack, makes a run of one.
        is_tied = draft.transient(BOOL, kept, "is_tied")
        with draft.map(kept) as (at,):
            is_tied[at] = tie(at, at + 1)
        with draft.loop(0, kept) as first, draft.if_(is_tied[first]), draft.if_(draft.value(first) >= end[()]):
            end[()] = first + 1
            with draft.while_((end[()] < draft.value(count)) & tie(first, end[()])):
                end[()] = end[()] + 1
            with draft.let(end[()] - draft.value(first)) as run:
                with draft.map(run) as (at,):
                    place = self._place_in(words[first + at])
                    words[first + at] = self._packed(self._distance(place) & (1 << self.place_bits) - 1, place)
                sort_words(draft, words.at(first), spare, run, self.unit, 0, run, 0, 0)

    def _distance(self, place: Index | Expr) -> Expr:
        return cast(self.row.key(place), self.dtype) - self.least

    def _packed(self, key: Expr, place: Index | Expr) -> Expr:
        return apply("shift_left", key, self.place_bits) | self.draft.value(place, self.dtype)

    def _place_in(self, word: Expr) -> Expr:
        return cast(word & (1 << self.place_bits) - 1, INT64)


def _shifted(value: Expr, count: Expr | int) -> Expr:
    """To the right, with zeros coming in."""
    unsigned = np.dtype(f"u{value.dtype.itemsize}")
    amount = cast(count, unsigned) if isinstance(count, Expr) else count
    return cast(apply("shift_right", cast(value, unsigned), amount), value.dtype)
