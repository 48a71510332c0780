"""Gives a running total a second one, of its terms' high parts, which later tells whether it has wrapped around.

    for i in N: s = s + x[i]             for i in N: s = s + x[i]; high = high + round(x[i] / 2**24)
    y = f(s)                      =>     check s - high * 2**24 is small; y = f(s)

Both are plain reductions. Without a wrap, `s` and `high * 2**24` differ by what rounding lost, which stays within 64
bits for 2**40 terms.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from sdfg.ir.expr import Apply, Expr, Read, apply, read
from sdfg.ir.graph import Container
from sdfg.ir.nodes import Loop, Statement, Tasklet
from sdfg.ir.rewrite import Names

LOW_BITS = 24


def _terms(value: Expr | None) -> tuple[Expr, ...]:
    """Of a sum, or of a copy."""
    match value:
        case Apply(_, "add" | "sub", operands):
            return operands
    return (value,) if isinstance(value, Read) else ()


def _sources(value: Expr | None) -> list[str]:
    return [term.memlet.container for term in _terms(value) if isinstance(term, Read)]


def _reached(start: str, edges: Mapping[str, Collection[str]]) -> set[str]:
    found, waiting = set[str](), [start]
    for name in waiting:
        waiting += (other for other in edges.get(name, ()) if other not in found)
        found.update(edges.get(name, ()))
    return found


def running_totals(values: Mapping[str, list[Expr | None]], doubtful: Collection[str]) -> set[str]:
    """The scalars on a cycle of copies and sums, of which one is `doubtful`."""
    sources = {name: {source for value in some for source in _sources(value)} for name, some in values.items()}
    readers: dict[str, set[str]] = defaultdict(set)
    for name, some in sources.items():
        for source in some:
            readers[source].add(name)
    totals: set[str] = set()
    for name in values:
        if len(values[name]) > 1 and name not in totals:
            cycle = _reached(name, sources) & _reached(name, readers)
            totals |= set() if cycle.isdisjoint(doubtful) else cycle
    return totals


class Totals:
    def __init__(self, scalars: Collection[Container], names: Names) -> None:
        self.scalars = {each.name: each for each in scalars}
        self.highs = {each.name: Container(names.fresh("_high"), each.type) for each in scalars}

    def carries_on(self, name: str, value: Expr | None) -> bool:
        """Does this value go on with a total unchecked? A sum of two would double what rounding has lost."""
        return name in self.highs and sum(source in self.highs for source in _sources(value)) == 1

    def housed(self, statement: Statement) -> Statement:
        """A total that is local to a loop, as that of a kernel's thread is, has its second one there too."""
        if isinstance(statement, Loop) and (own := [name for name in statement.locals if name in self.highs]):
            return replace(statement, locals=(*statement.locals, *(self.highs[name].name for name in own)))
        return statement

    def follow(self, name: str, value: Expr | None) -> Iterator[Statement]:
        """What comes after a statement that gives a container this value."""
        if self.carries_on(name, value):
            highs = tuple(map(self._high, _terms(value)))
            yield Tasklet(self.highs[name].at(), value.with_children(highs) if isinstance(value, Apply) else highs[0])
        elif name in self.highs:
            yield Tasklet(self.highs[name].at(), _rounded(read(self.scalars[name].at())))

    def _high(self, term: Expr) -> Expr:
        is_total = isinstance(term, Read) and term.memlet.container in self.highs
        return read(self.highs[term.memlets[0].container].at()) if is_total else _rounded(term)

    def fits(self, name: str) -> Expr:
        total, high = read(self.scalars[name].at()), read(self.highs[name].at())
        lost = total - apply("shift_left", high, LOW_BITS)
        return (high + apply("shift_right", lost, LOW_BITS)).eq(apply("shift_right", total, LOW_BITS))


def _rounded(term: Expr) -> Expr:
    return apply("shift_right", apply("shift_right", term, LOW_BITS - 1) + 1, 1)
