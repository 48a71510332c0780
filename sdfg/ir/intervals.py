"""The least and the greatest value of each integer and bool in an expression, and in a loop with scalars of its own."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from sdfg.ir.cost import trips
from sdfg.ir.expr import Apply, Constant, Expr, IndexValue, Read, apply, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index
from sdfg.ir.nodes import Body, Break, Compound, Loop, Statement, Tasklet, While, walk
from sdfg.ir.types import BOOL, DType, kind

PATIENCE = 2  # rounds in which a loop may widen a scalar's interval, before it is taken to hold anything
MOST_ROUNDS = 100  # of all the loops in one, since those of nested loops multiply


class Interval(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    def __or__(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def fits(self, dtype: DType) -> bool:
        return self | of_dtype(dtype) == of_dtype(dtype)


ZERO = Interval(0, 0)


@functools.cache
def of_dtype(dtype: DType) -> Interval:
    """Floats are not followed, and get an interval that decides nothing and fits no integer."""
    bits = 1 if dtype == BOOL else 128 if kind(dtype) == "f" else 8 * dtype.itemsize
    return Interval(0, 2**bits - 1) if kind(dtype) in "bu" else Interval(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def intervals(value: Expr, of_leaf: Callable[[Expr], Interval | None]) -> dict[Expr, Interval]:
    """Of all its nodes. `of_leaf` is asked about reads and indices."""
    found: dict[Expr, Interval] = {}
    for node in value.nodes():
        if kind(node.dtype) == "f":
            interval = None
        elif isinstance(node, Apply):
            interval = _applied(node, [found[operand] for operand in node.operands])
        else:
            interval = Interval(int(node.value), int(node.value)) if isinstance(node, Constant) else of_leaf(node)
        found[node] = interval if interval and interval.fits(node.dtype) else of_dtype(node.dtype)
    return found


# These take their extremes at the ends of their operands.
_COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}
_ON_BOOLS = {**_COMPARISONS, "and": min, "or": max, "not": operator.not_}
_ON_INTEGERS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    **{"min": min, "max": max, "not": operator.invert, "cast": int},
}


def _at_the_ends(function: Callable[..., int], operands: Iterable[Iterable[int]]) -> Interval:
    values = [int(function(*ends)) for ends in itertools.product(*operands)]
    return Interval(min(values), max(values))


def _applied(node: Apply, operands: list[Interval]) -> Interval | None:
    """As if nothing wrapped around."""
    if node.function == "select":
        return functools.reduce(operator.or_, (operands[1 if holds else 2] for holds in operands[0]))
    if function := (_ON_BOOLS if node.dtype == BOOL else _ON_INTEGERS).get(node.function):
        return _at_the_ends(function, operands)
    match node.function, operands:
        case "pow", (_, b) if b.low == b.high and 0 < b.high < 8 * node.dtype.itemsize:
            return _at_the_ends(operator.pow, operands) | ZERO
        case "abs", _:
            return _at_the_ends(abs, operands) | ZERO
        case "and", (a, b) if max(a.low, b.low) >= 0:
            return Interval(0, min(side.high for side in operands if side.low >= 0))
        case "and" | "or" | "xor", (a, b):
            low, high = a | b
            top = 1 << max(high, ~low).bit_length()
            return Interval(-top if low < 0 else 0, top - 1)
        case "shift_left", (a, b) if b.low >= 0 and b.high < 8 * node.dtype.itemsize:
            return _at_the_ends(operator.lshift, operands)
        case "shift_right" | "floordiv" as name, (a, b) if b.low >= (name == "floordiv"):
            return _at_the_ends(operator.floordiv if name == "floordiv" else operator.rshift, operands)
        case "floordiv", (a, b) if b.low < 0:
            return None
        case "shift_right" | "floordiv" | "fmod", (a, _):
            return a | ZERO
        case "mod", (_, b) if b.low >= 0:
            return Interval(0, max(b.high - 1, 0))
    return None


Known = dict[str, Interval]  # of some scalars, at one place


def _either(first: Known, second: Known) -> Known:
    return {name: first[name] | second[name] for name in first.keys() & second.keys()}


def _without(known: Known, names: Collection[str]) -> Known:
    return {name: interval for name, interval in known.items() if name not in names}


class LoopIntervals:
    """Follows some `scalars` of a loop's own. `found` holds for each node, wherever in the loop it stands."""

    def __init__(
        self, loop: Loop, facts: Facts, scalars: Mapping[str, DType], of_index: Callable[[Index, Facts], Interval]
    ) -> None:
        self.scalars, self.of_index = scalars, of_index
        self.found: dict[Expr, Interval] = {}
        self.breaks: list[Known] = []  # of the innermost loop
        self.rounds = 0
        self.loop(loop, {}, facts)

    def value(self, value: Expr, known: Known, facts: Facts) -> Interval:
        def of_leaf(leaf: Expr) -> Interval | None:
            if isinstance(leaf, IndexValue):
                return self.of_index(leaf.index, facts)
            return known.get(leaf.memlet.container) if isinstance(leaf, Read) else None

        found = intervals(value, of_leaf)
        self.found |= {node: interval | self.found.get(node, interval) for node, interval in found.items()}
        return found[value]

    def body(self, body: Body, known: Known, facts: Facts) -> Known:
        for statement in body:
            known = self.statement(statement, known, facts)
        return known

    def statement(self, statement: Statement, known: Known, facts: Facts) -> Known:
        if isinstance(statement, Loop):
            return self.loop(statement, known, facts)
        for value in statement.expressions:
            self.value(value, known, facts)
        match statement:
            case Tasklet(output, value) if output.container in self.scalars:
                new = apply(output.combine, read(output), value) if output.combine else value
                return known | {output.container: self.value(new, known, facts)}
            case Compound():
                ends = (self.body(body, known, within) for body, within in facts.scopes(statement))
                return functools.reduce(_either, ends)
            case Break():
                self.breaks.append(known)
        return _without(known, statement.writes)

    def loop(self, loop: Loop, entry: Known, facts: Facts) -> Known:
        """What holds before each iteration, and after the last."""
        entry = _without(entry, loop.writes if self.rounds > MOST_ROUNDS else loop.locals)
        stores = (memlet for statement in walk(loop.children) for memlet in statement.stores)
        sums = (entry.keys() & loop.writes) - {memlet.container for memlet in stores if memlet.combine != "add"}
        known, turns = entry, itertools.count()
        while True:
            wider = self.iteration(loop, known, facts)
            for name in () if isinstance(loop, While) else sums & wider.keys():
                if of_dtype(self.scalars[name]) | wider[name] != wider[name]:  # or else it may have wrapped around
                    count = max(self.of_index(trips(loop), facts).high, 0)
                    ends = zip(entry[name], known[name], wider[name], strict=True)
                    wider[name] = known[name] | Interval(*(start + count * (new - old) for start, old, new in ends))
            if wider == known:
                return known
            known = wider if next(turns) < PATIENCE else dict(wider.items() & known.items())

    def iteration(self, loop: Loop, known: Known, facts: Facts) -> Known:
        """What holds before it or after it."""
        outer, self.breaks, self.rounds = self.breaks, [], self.rounds + 1
        for value in loop.expressions:
            self.value(value, known, facts)
        end = self.body(loop.children, known, facts.within(loop))
        breaks, self.breaks = self.breaks, outer
        return functools.reduce(_either, (end, *breaks), known)
