"""Reductions and scans across the threads of a team: within segments of threads first, and then across segments.

A segment is a warp, which exchanges values by shuffles, or else a few threads that go through shared memory.
"""

from collections.abc import Callable

import numpy as np

from sdfg.codegen.math.primitives import bitcast, convert, left, primitive, right, unsigned
from sdfg.codegen.opencl.gpu import WARP
from sdfg.codegen.opencl.loops import below, unrolled, when
from sdfg.codegen.opencl.schedule.context import Context
from sdfg.ir.expr import Expr, Memlet, Operand, apply, index_value, neutral, read, select
from sdfg.ir.index import Index
from sdfg.ir.nodes import Axis, Body, Tasklet
from sdfg.ir.threads import Barrier
from sdfg.ir.types import BOOL

SEGMENT = 16  # threads, without shuffles

_WORD, _LONG = np.dtype(np.uint32), np.dtype(np.uint64)


def shuffled(kind: str, value: Expr, distance: Operand) -> Expr:
    """Shuffles move 32 bits."""
    if value.dtype == BOOL:
        return primitive(kind, convert(value, _WORD), distance).ne(0)
    bits = unsigned(value)
    moved = convert(primitive(kind, convert(bits, _WORD), distance), bits.dtype)
    if bits.dtype == _LONG:
        moved |= left(convert(primitive(kind, convert(right(bits, 32), _WORD), distance), _LONG), 32)
    return bitcast(moved, value.dtype)


def butterfly(function: str, value: Memlet, lanes: int) -> Body:
    """Leave in each of some neighbouring threads of a warp the total of them all."""
    own, distances = read(value), (1 << level for level in range(lanes.bit_length() - 1))
    return tuple(Tasklet(value, apply(function, own, shuffled("shuffle_xor", own, d))) for d in distances)


class Collectives:
    """For a group of `teams` with `lanes` threads each. `across` puts the same lanes of all teams side by side."""

    def __init__(self, context: Context, lanes: int, teams: int, across: bool) -> None:
        self.context, self.lanes, self.teams, self.across = context, lanes, teams, across
        self.threads: Axis = context.axis("thread", lanes * teams)
        thread = self.threads.at
        low, high = (thread % teams, thread // teams) if across else (thread % lanes, thread // lanes)
        self.team, self.lane = (low, high) if across else (high, low)
        if teams == 1 or lanes == 1:
            self.team, self.lane = (0, thread) if teams == 1 else (thread, 0)
        self.shuffles = context.gpu.shuffles and not across and lanes * teams >= WARP
        self.segment = min(lanes, WARP if self.shuffles else SEGMENT)
        self.segments = lanes // self.segment
        self.place = self.lane % self.segment
        self.shared: list[str] = []
        self.locals: list[str] = []

    def scalar(self, stem: str, like: Memlet) -> Memlet:
        memlet = self.context.scalar(stem, like.dtype)
        self.locals.append(memlet.container)
        return memlet

    def _board(self, like: Memlet, count: int) -> Callable[[Index], Memlet]:
        """Shared memory with `count` places for each team."""
        board = self.context.array("board", like.dtype, count * self.teams)
        self.shared.append(board.name)
        return lambda at: board.at(at * self.teams + self.team if self.across else self.team * count + at)

    def _gather(
        self,
        function: str,
        entry: Callable[[Index], Memlet],
        count: int,
        total: Memlet,
        before: tuple[Memlet, Index] | None,
    ) -> Body:
        """Combine entries into `total`, noting in `before[0]` what it was at the entry `before[1]`."""
        other = self.context.axis("other", count)
        body: Body = (Tasklet(total, apply(function, read(total), read(entry(other.at)))),)
        if before is not None:
            reached = index_value(other.at).eq(index_value(before[1]))
            body = (Tasklet(before[0], select(reached, read(total), read(before[0]))), *body)
        return (Tasklet(total, neutral(function, total.dtype)), *unrolled(other, body))

    def _in_segment(self, function: str, value: Memlet, before: Memlet | None) -> Body:
        """Afterwards at least the last lane of each segment holds its total."""
        distances = [1 << level for level in range(self.segment.bit_length() - 1)]
        own = read(value)
        if not self.shuffles:
            board, first = self._board(value, self.lanes), self.lane - self.place
            noted = None if before is None else (before, self.place)
            gather = self._gather(function, lambda at: board(first + at), self.segment, value, noted)
            return (Tasklet(board(self.lane), own), Barrier(), *gather)
        if before is None:
            return butterfly(function, value, self.segment)
        steps = (
            Tasklet(value, select(below(self.place, d), own, apply(function, shuffled("shuffle_up", own, d), own)))
            for d in distances
        )
        earlier = select(below(self.place, 1), neutral(function, value.dtype), shuffled("shuffle_up", own, 1))
        return (*steps, Tasklet(before, earlier))

    def _across_segments(self, function: str, value: Memlet, before: Memlet | None) -> Body:
        board, segment = self._board(value, self.segments), self.lane // self.segment
        post = when([below(self.segment - 2, self.place)], (Tasklet(board(segment), read(value)),))
        noted = None if before is None else (before, segment)
        return (*post, Barrier(), *self._gather(function, board, self.segments, value, noted))

    def reduce(self, function: str, value: Memlet) -> Body:
        """Leave the team's total in every lane. A barrier must come before this code runs again."""
        body = self._in_segment(function, value, None)
        return body + (self._across_segments(function, value, None) if self.segments > 1 else ())

    def scan(self, function: str, value: Memlet, before: Memlet) -> Body:
        """Leave the team's total in `value`, and that of the earlier lanes in `before`."""
        body = self._in_segment(function, value, before)
        if self.segments > 1:
            earlier = self.scalar("earlier", value)
            body += self._across_segments(function, value, earlier)
            body += (Tasklet(before, apply(function, read(earlier), read(before))),)
        elif self.shuffles:
            last = index_value(self.place)
            body += (Tasklet(value, shuffled("shuffle_xor", read(value), convert(last ^ (self.segment - 1), _WORD))),)
        return body if self.shuffles and self.segments == 1 else (*body, Barrier())
