"""Where a list is appended to. If only `for` loops stand around those places, its length needs no counting.

for t in range(n):              for t in range(n):
    out.append(h)        ->         out[t] = h
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from sdfg.capture.builder import Place, TracingBuilder
from sdfg.frontend.numpy.extents import greatest
from sdfg.frontend.scopes import Scope, freeze
from sdfg.ir.access import exits
from sdfg.ir.index import Index, product, symbol, total
from sdfg.ir.nodes import Block, For, Let, Loop, Source
from sdfg.ir.types import View

Growth = Mapping[Source | None, int]  # the items that each iteration adds, by the line of the loop


def is_kept(place: Place) -> bool:
    """Not so in an attempt at a loop that was given up."""
    return all(inner.scope in (None, *outer.items) for outer, inner in itertools.pairwise(place))


class _Site(NamedTuple):
    place: Place
    scopes: list[Scope]  # the loops and branches between the making of the list and there
    runs: Index | None  # at most

    @property
    def is_kept(self) -> bool:
        return is_kept(self.place)


def _may_end_early(loop: Scope) -> bool:
    return any(map(exits, freeze(loop.body)))


class Appends:
    """`is_regular` until something else than an append changes the length."""

    def __init__(self, builder: TracingBuilder, home: Place, is_regular: bool, growth: Growth) -> None:
        self.builder, self.home, self.is_regular, self.growth = builder, home, is_regular, growth
        self.single = 0  # those outside all loops and branches
        self.sites: list[_Site] = []
        self.questions: list[_Site] = []  # where a loop asked for the length
        self.trusted: set[Scope] = set()  # the loops that were taken to hold one append, and no other change

    def _open(self) -> list[Scope]:
        outer = {level.scope for level in self.home}
        scopes = (level.scope for level in self.builder.place if level.scope and level.scope not in outer)
        return [scope for scope in scopes if not isinstance(scope.header, Let | Block)]

    def is_at_home(self) -> bool:
        """Has no scope of any kind been opened since the list was made?"""
        return {level.scope for level in self.builder.place} <= {level.scope for level in self.home}

    def _counts(self, scopes: list[Scope]) -> list[Index] | None:
        counts = [each.header.stop - each.header.start for each in scopes if isinstance(each.header, For)]
        is_known = len(counts) == len(scopes) and all(map(self.builder.sizes.knows, counts))
        return [greatest(count, 0) for count in counts] if is_known else None

    def so_far(self, outside: Scope | None = None) -> Index | None:
        """How many have been made, unless that depends on data or on the iteration of an open loop."""
        length: Index = self.single
        here = self._open()
        for site in (each for each in self.sites if each.is_kept and outside not in each.scopes):
            counts = self._counts(site.scopes) if site.scopes[0] not in here else None
            if counts is None or any(map(_may_end_early, site.scopes)):
                return None
            length += product(counts)
        return length if self.is_regular else None

    def length(self) -> Index | None:
        """In a loop, this depends on lines that are still to come, of which only an earlier trace can tell."""
        loops = [scope for scope in self._open() if isinstance(scope.header, Loop)]
        if not loops:
            return self.so_far()
        self.questions.append(_Site(self.builder.place, loops, None))
        header, before = loops[0].header, self.so_far(outside=loops[0])
        if before is None or header.source not in self.growth:
            return None
        if not self.growth[header.source] or not isinstance(header, For):
            return before
        return before + symbol(header.name) - header.start + len(self._inside(loops[0]))

    def _inside(self, loop: Scope) -> list[_Site]:
        return [site for site in self.sites if site.is_kept and loop in site.scopes]

    def steps(self) -> Iterator[tuple[Source | None, int | None]]:
        """In the end: the loops that asked for the length, and how many each of their iterations adds, if 0 or 1."""
        for loop in (question.scopes[0] for question in self.questions if question.is_kept):
            inside = [site.scopes for site in self._inside(loop)]
            is_steady = not inside or (inside == [[loop]] and loop in self.trusted)
            yield loop.header.source, len(inside) if is_steady and self.is_regular else None

    def was_misjudged(self) -> bool:
        """Would a change here make an earlier position wrong?"""
        return not self.trusted.isdisjoint(self._open())

    def left_gaps(self) -> bool:
        """In the end: has an inner loop turned out to take fewer iterations than it was given positions for?"""
        return any(scope in self.trusted and _may_end_early(scope) for site in self.sites for scope in site.scopes[1:])

    def add(self) -> Index | None:
        """Note one here, and give its position if that is known."""
        scopes, before = self._open(), self.so_far()
        if not scopes:
            self.single += 1
            return before
        self.sites.append(_Site(self.builder.place, scopes, self.builder.most_runs(self.home)))
        if before is None or (counts := self._counts(scopes)) is None:
            return None
        self.trusted.update(scopes)
        at = (symbol(each.header.name) - each.header.start for each in scopes if isinstance(each.header, For))
        return before + View.dense(tuple(counts)).linear(tuple(at))

    @property
    def most(self) -> Index | None:
        runs = [site.runs for site in self.sites if site.is_kept]
        return None if None in runs else self.single + total(each for each in runs if each is not None)


def common_growth(lists: Iterable[Appends]) -> Growth:
    """For the lines on whose loops all these lists agree."""
    found = {pair for each in lists for pair in each.steps()}
    lines = Counter(line for line, _ in found)
    return {line: count for line, count in found if count is not None and lines[line] == 1}
