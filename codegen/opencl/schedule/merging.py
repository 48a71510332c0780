"""Stable merges of sorted runs, in which each thread finds its own start by a binary search (the merge path)."""

from collections.abc import Callable
from typing import NamedTuple

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.loops import Move, unrolled
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, trusted
from sdfg.ir.expr import Expr, Memlet, apply, read, select
from sdfg.ir.graph import Container
from sdfg.ir.index import Index
from sdfg.ir.nodes import Axis, Body, Tasklet, While
from sdfg.ir.threads import Barrier
from sdfg.ir.types import BOOL, INT32, DType

EACH = tuning.SORTED_BY_THREAD


class Runs(NamedTuple):
    """Two sorted ranges of one array. Of equal keys, those of the first come first."""

    first: Expr
    first_end: Expr
    second: Expr
    second_end: Expr


def search(
    context: Context, key: Callable[[Index], Memlet], extent: Index, runs: Runs, rank: Expr, low: Memlet
) -> Body:
    """Leave in `low` how many of the first `rank` elements of the merge come from the first run."""
    high = context.scalar("high", low.dtype)
    middle = read(low) + apply("shift_right", read(high) - read(low), 1)
    taken = context.scalar("middle", low.dtype)

    def narrow(left: Index, right: Index) -> Body:
        overtakes = read(key(right)) < read(key(left))
        return (
            Tasklet(high, select(overtakes, read(taken), read(high))),
            Tasklet(low, select(overtakes, read(low), read(taken) + 1)),
        )

    step = trusted(
        context,
        runs.first + read(taken),
        extent,
        lambda left: trusted(context, runs.second + rank - 1 - read(taken), extent, lambda right: narrow(left, right)),
    )
    body = (
        Tasklet(low, apply("max", rank - (runs.second_end - runs.second), 0)),
        Tasklet(high, apply("min", rank, runs.first_end - runs.first)),
        While(read(low) < read(high), (Tasklet(taken, middle), *step)),
    )
    return scope(body, (high.container, taken.container))


class Tile:
    """Keys and their places in shared memory, of which each thread works on `EACH` neighbours in its registers."""

    def __init__(self, context: Context, size: int, key: DType, place: DType) -> None:
        self.context, self.size = context, size
        self.threads: Axis = context.axis("thread", size // EACH)
        self.start = self.threads.at * EACH
        self.extent = size + EACH + 1  # a merge looks past the end of a run, but never takes what it sees there
        self.shared = context.array("keys", key, self.extent), context.array("places", place, self.extent)
        self.held = context.array("key", key, EACH), context.array("place", place, EACH)

    def _pairs(self) -> list[tuple[Memlet, Memlet]]:
        return [(held.at(0), shared.at(self.start)) for held, shared in zip(self.held, self.shared, strict=True)]

    def take(self) -> Body:
        return tuple(Move(held, read(shared), width=EACH) for held, shared in self._pairs())

    def put(self) -> Body:
        return (*(Move(shared, read(held), width=EACH) for held, shared in self._pairs()), Barrier())

    def sort_held(self) -> Body:
        """Exchanges of neighbours, which keep equal keys in order."""
        context, keys = self.context, self.held[0]
        swaps = context.scalar("swaps", BOOL)
        spares = [context.scalar("spare", array.dtype) for array in self.held]

        def exchanges(first: int) -> Body:
            pair = context.axis("pair", (EACH - first) // 2)
            at = 2 * pair.at + first
            body: Body = (Tasklet(swaps, read(keys.at(at + 1)) < read(keys.at(at))),)
            for array, spare in zip(self.held, spares, strict=True):
                left, right = array.at(at), array.at(at + 1)
                body += (
                    Tasklet(spare, read(left)),
                    Tasklet(left, select(read(swaps), read(right), read(spare))),
                    Tasklet(right, select(read(swaps), read(spare), read(right))),
                )
            return unrolled(pair, body)

        rounds = unrolled(context.axis("round", EACH // 2), exchanges(0) + exchanges(1))
        return scope(rounds, tuple(scalar.container for scalar in (swaps, *spares)))

    def merge(self, runs: Runs, rank: Expr) -> Body:
        """Take the elements from `rank` on of the merge of two runs, and wait until all threads have."""
        context, (keys, places) = self.context, self.shared
        i, j, source = (context.scalar(stem, INT32) for stem in ("i", "j", "source"))
        left, right = (context.scalar(stem, keys.dtype) for stem in ("left", "right"))
        second = context.scalar("second", BOOL)
        element = context.axis("e", EACH)

        def fetch(target: Memlet, array: Container, at: Memlet) -> Body:
            return trusted(context, read(at), self.extent, lambda index: (Tasklet(target, read(array.at(index))),))

        def either(one: Expr, other: Expr) -> Expr:
            return select(read(second), other, one)

        following = context.scalar("following", keys.dtype)
        overtakes = (read(i) >= runs.first_end) | (read(right) < read(left))
        step = (
            Tasklet(second, (read(j) < runs.second_end) & overtakes),
            Tasklet(self.held[0].at(element.at), either(read(left), read(right))),
            Tasklet(source, either(read(i), read(j))),
            *fetch(self.held[1].at(element.at), places, source),
            Tasklet(source, read(source) + 1),
            *fetch(following, keys, source),
            Tasklet(i, either(read(source), read(i))),
            Tasklet(j, either(read(j), read(source))),
            Tasklet(left, either(read(following), read(left))),
            Tasklet(right, either(read(right), read(following))),
        )
        body = (
            *search(context, keys.at, self.extent, runs, rank, i),
            Tasklet(j, runs.second + rank - read(i)),
            Tasklet(i, runs.first + read(i)),
            *fetch(left, keys, i),
            *fetch(right, keys, j),
            *unrolled(element, step),
        )
        return (*scope(body, tuple(m.container for m in (i, j, source, left, right, second, following))), Barrier())
