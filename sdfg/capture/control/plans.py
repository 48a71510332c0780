"""What traces have found out about each loop, and how the next one is to take it.

Where a loop cannot be traced once for all iterations, the trace starts again with another `Plan`: first the opening
iteration is set apart, as it often differs (`best = None`), and then the loop is unrolled.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NoReturn

from sdfg.errors import UnsupportedError
from sdfg.frontend.dispatch import at_user_line, unsupported
from sdfg.ir.index import Index, Poly

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

LONGEST_PERIOD = 6
MOST_PEELED = 4


@dataclass(frozen=True)
class Plan:
    peeled: int = 0  # opening iterations that are set apart
    period: int = 1  # iterations traced together, after which buffers that take turns are back in their places
    unrolled: bool = False
    too_long: bool = False  # to unroll, so it stays a loop even if its arrays then change their shapes
    reason: str = ""


class Promoted(UnsupportedError):
    """An iteration widens the dtype of an array. The next may widen another through it, but that soon ends."""


class TooLong(UnsupportedError):
    """No other plan would help."""


@dataclass
class Memory:
    """What one run of a loop has found out. When the loop around it is traced again, it need not find that again."""

    types: dict[str, type] = field(default_factory=dict)  # of the numbers that it carries
    inner: dict[tuple[object, int], Memory] = field(default_factory=dict)  # by site, and by visit in one attempt
    visits: Counter[object] = field(default_factory=Counter)

    def visit(self, site: object) -> Memory:
        self.visits[site] += 1
        return self.inner.setdefault((site, self.visits[site]), Memory())


class Loops:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.sites: dict[str, object] = {}  # by the name of the index
        self.unrolled = 0
        self.memory = Memory()  # of the innermost loop
        self.is_short: dict[object, bool] = {}  # by site, for loops over counted items
        self.bulky: set[object] = set()  # the sites of those that would be slow to compile if unrolled
        self.data: set[str] = set()  # the containers of loops that have read arguments
        self.caller: object = None

    @contextmanager
    def called_from(self, caller: object) -> Iterator[None]:
        """Give a loop that many places share a plan for each."""
        outer, self.caller = self.caller, caller
        try:
            yield
        finally:
            self.caller = outer

    def plan(self, site: object) -> Plan:
        return self.tracer.choices.loops.get(site, Plan())

    def replan(self, site: object, **changes: Any) -> BaseException:
        return self.tracer.restart(loops={**self.tracer.choices.loops, site: replace(self.plan(site), **changes)})

    def escalate(self, site: object, reason: str, may_settle: bool = False) -> BaseException:
        peeled = self.plan(site).peeled
        if peeled < (MOST_PEELED if may_settle else 1):
            return self.replan(site, peeled=peeled + 1, unrolled=False, reason=reason)
        return self.replan(site, unrolled=True, reason=reason)

    def lets_lists_grow(self, site: object) -> bool:
        return not self.is_short.get(site) or site in self.bulky or self.plan(site).unrolled

    def lets_arrays_resize(self, site: object, is_from_data: bool) -> bool:
        """A short loop is better unrolled. So is a `while` on sizes, which mostly halves them."""
        plan, is_long = self.plan(site), self.is_short.get(site) is False
        return not self.tracer.choices.rigid and (
            site is None or is_from_data or is_long or plan.unrolled or plan.too_long
        )

    def unknown(self, index: Index) -> NoReturn:
        """Python needs the number for an index, as in `layers[i]`, so the loop that it comes from must give one."""
        assert isinstance(index, Poly)
        names = [name for name in self.tracer.builder.facts.ranges if name in index.symbols]
        if not names or not self.sites.keys() >= set(names):
            raise unsupported("using an integer that comes from data as a plain number", "Index an array with it")
        site = self.sites[names[0]]
        moduli = [atom.operands[1] if atom.function == "mod" else None for atom in index.atoms]
        if self.plan(site).period == 1 and len(set(moduli)) == 1 and moduli[0] in range(LONGEST_PERIOD + 1):
            raise self.replan(site, period=moduli[0])
        raise self.replan(site, unrolled=True, reason=at_user_line("Python needs the loop's index as a plain number"))
