"""Proofs about indices, from the ranges of the loops around them and from what is known of the sizes.

Every answer is sound, and none is complete: False means "not proved".
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

from sdfg.ir import index as algebra
from sdfg.ir.expr import Apply, Expr, as_index
from sdfg.ir.index import Atom, Index, Poly, constant_term, factor_out, symbols_of
from sdfg.ir.interning import remembered
from sdfg.ir.nodes import Axis, Body, Compound, For, IfElse, Let, Map, Statement
from sdfg.ir.rewrite import S, rebuilt
from sdfg.ir.sizes import Sizes
from sdfg.ir.threads import Grid

T = TypeVar("T")

SEARCH_DEPTH = 3  # how many known margins and case splits one proof may use
MOST_STEPS = 400  # of one search, which then tries only single margins; it is cubic in their number otherwise


class Range(NamedTuple):
    """Both ends are included. None means unbounded."""

    low: Index | None
    high: Index | None


@remembered
def margins(condition: Expr, holds: bool) -> tuple[Index, ...]:
    """What is not negative where a condition on indices holds, or where it fails."""
    match condition:
        case Apply(_, "not", (operand,)):
            return margins(operand, not holds)
        case Apply(_, "and" | "or" as function, (left, right)) if holds == (function == "and"):
            return margins(left, holds) + margins(right, holds)
        case Apply(_, function, (left, right)) if function in _COMPARISONS:
            first, second = as_index(left), as_index(right)
            if first is not None and second is not None:
                return _COMPARISONS[function if holds else _OPPOSITES[function]](first - second)
    return ()


def _is_one_test(condition: Expr) -> bool:
    """Or else its margins may say less than it does."""
    return not any(isinstance(node, Apply) and node.function in ("and", "or") for node in condition.nodes())


_OPPOSITES = {"ge": "lt", "gt": "le", "le": "gt", "lt": "ge", "eq": "ne", "ne": "eq"}
_COMPARISONS: dict[str, Callable[[Index], tuple[Index, ...]]] = {
    "ge": lambda gap: (gap,),
    "gt": lambda gap: (gap - 1,),
    "le": lambda gap: (-gap,),
    "lt": lambda gap: (-gap - 1,),
    "eq": lambda gap: (gap, -gap),
    "ne": lambda gap: (),
}


def _must_hold_for_both(margin: Poly, atom: Atom) -> bool:
    """Is the margin the lesser of what it is with either operand of a minimum or maximum?"""
    scale = factor_out(margin, atom)[0] if atom.function in ("min", "max") else None
    return isinstance(scale, int) and (scale > 0) == (atom.function == "min")


class Facts:
    """What holds at one place in a graph.

    `known` are margins that are not negative. Symbols without a range are sizes, which are not negative either. With
    `sizes`, a question about sizes alone is answered for the call at hand, and guarded.
    """

    def __init__(self, known: Iterable[Index] = (), sizes: Sizes | None = None) -> None:
        self.sizes = sizes
        self._margins: dict[Index, Poly] = {}  # of those that differ only by a constant, the one that says most
        self._learn(known)
        self.ranges: dict[str, Range] = {}  # outermost first
        self._proved: dict[Index, bool] = {}
        self._steps = 0  # of the proof in hand
        self._answers: dict[Hashable, Any] = {}

    @property
    def known(self) -> Collection[Poly]:
        return self._margins.values()

    def _learn(self, margins: Iterable[Index]) -> None:
        for margin in margins:
            if isinstance(margin, Poly):
                variable = margin - constant_term(margin)
                self._margins[variable] = min(self._margins.get(variable, margin), margin, key=constant_term)

    def remember(self, question: Hashable, answer: Callable[[], T]) -> T:
        """Work an answer out only once. Equal loops share their facts, so equal statements share the work."""
        if question not in self._answers:
            self._answers[question] = answer()
        known: T = self._answers[question]
        return known

    def within(self, scope: Statement | Iterable[Axis]) -> Facts:
        """What holds in the body of a statement, or of a map with these axes."""
        if not isinstance(scope, Statement):
            axes = tuple(scope)
            return self.remember(("axes", axes), lambda: self.with_ranges({n: Range(0, end - 1) for n, end in axes}))
        match scope:
            case Map():
                return self.within(scope.axes)
            case For(name, start, stop, step):
                return self.with_ranges({name: Range(start, stop - 1) if step > 0 else Range(stop + 1, start)})
            case Let(name):
                return self.with_ranges({name: Range(*scope.limits)})
            case Grid(axes, threads):
                return self.within(axes + threads)
        return self

    def with_ranges(self, ranges: dict[str, Range]) -> Facts:
        return self.remember(tuple(ranges.items()), lambda: self._with_ranges(ranges))

    def _with_ranges(self, ranges: dict[str, Range]) -> Facts:
        # A loop whose body runs is not empty.
        inner = self._assuming(high - low for low, high in ranges.values() if low is not None and high is not None)
        inner.ranges = {**self.ranges, **ranges}
        # The count of `range(i, n, 8)` follows the outer index i, which bounds alone would lose sight of.
        counts = ((high - algebra.symbol(name)) for name, (_, high) in ranges.items() if isinstance(high, Poly))
        quotients = (
            (gap, atom) for gap in counts if isinstance(gap, Poly) for atom in sorted(gap.atoms) if atom.function
        )
        linear = [algebra.undivided(gap, atom) for gap, atom in quotients if not atom.symbols.isdisjoint(self.ranges)]
        return inner.assuming(filter(None, linear)) if any(linear) else inner

    def scopes(self, statement: Statement) -> tuple[tuple[Body, Facts], ...]:
        """Each body of a statement, with what holds in it."""
        if isinstance(statement, IfElse):
            then, otherwise = (self.assuming(self._given(statement.condition, holds)) for holds in (True, False))
            return (statement.body, then), (statement.otherwise, otherwise)
        return ((statement.children, self.within(statement)),) if isinstance(statement, Compound) else ()

    def _given(self, condition: Expr, holds: bool) -> tuple[Index, ...]:
        """An index that differs from one end of its range, as in `i != 0`, lies inside that end."""
        match margins(condition, not holds):
            case (Poly() as gap, other) if other == -gap and not gap.symbols.isdisjoint(self.ranges):
                if _is_one_test(condition):
                    return tuple(side - 1 for side in (gap, other) if self.nonnegative(side))
        return margins(condition, holds)

    def descend(self, statement: S, change: Callable[[Body, Facts], Body]) -> S:
        """The statement with `change` applied to each of its bodies."""
        if not isinstance(statement, Compound):
            return statement
        return rebuilt(statement, list(itertools.starmap(change, self.scopes(statement))))

    def assuming(self, margins: Iterable[Index]) -> Facts:
        more = tuple(margins)
        return self.remember(("assuming", more), lambda: self._assuming(more))

    def _assuming(self, margins: Iterable[Index]) -> Facts:
        facts = Facts((), self.sizes)
        facts.ranges, facts._margins = self.ranges, self._margins.copy()
        facts._learn(margins)
        return facts

    def nonnegative(self, index: Index) -> bool:
        if isinstance(index, int):
            return index >= 0
        if index not in self._proved:
            self._proved[index] = False  # ends a circular proof
            outer, self._steps = self._steps, 0
            self._proved[index] = self._prove(index, SEARCH_DEPTH)
            self._steps = outer
        return self._proved[index]

    def below(self, index: Index, extent: Index) -> bool:
        """Is it a valid index on an axis of this extent?"""
        if self.ranges.get(algebra.name_of(index) or "") == (0, extent - 1):
            return True
        return self.nonnegative(index) and self.nonnegative(extent - 1 - index)

    def equal(self, left: Index, right: Index) -> bool:
        gap = left - right
        return gap == 0 if isinstance(gap, int) else self.nonnegative(gap) and self.nonnegative(-gap)

    def lowest(self, index: Index, names: Iterable[str] | None = None) -> Index | None:
        """A lower bound without the given loop symbols (by default all of them), if one can be found."""
        if isinstance(index, int) or index.symbols.isdisjoint(self.ranges):
            return index
        wanted = frozenset(self.ranges if names is None else names)
        return self.remember(("lowest", index, wanted), lambda: self._lowest(index, wanted))

    def _lowest(self, index: Index, wanted: frozenset[str]) -> Index | None:
        bound: Index | None = index
        for name in reversed(self.ranges):
            if isinstance(bound, Poly) and name in bound.symbols and name in wanted:
                bound = self._without(bound, name)
        return bound

    def highest(self, index: Index, names: Iterable[str] | None = None) -> Index | None:
        bound = self.lowest(-index, names)
        return None if bound is None else -bound

    def crude_bound(self, index: Index) -> Index:
        """A crude bound on the absolute value, which always exists. It keeps the symbols that have no limits."""

        def of_atom(atom: Atom) -> Index:
            ends = atom.operands or self.ranges.get(atom.name, Range(None, None))
            parts = [self.crude_bound(end) for end in ends if end is not None]
            return algebra.maximum(*(parts if len(parts) == 2 else (atom.poly, -atom.poly)))

        terms = algebra.terms_of(index)
        return algebra.total(abs(scale) * algebra.product(map(of_atom, monomial)) for monomial, scale in terms)

    def simplify(self, index: Index) -> Index:
        """Resolve the divisions, remainders, minima and maxima that the facts decide."""
        if isinstance(index, int) or not any(atom.function for atom in index.atoms):
            return index
        return self.remember(("simplify", index), lambda: algebra.map_atoms(index, self._simplify_atom))

    def _simplify_atom(self, atom: Atom) -> Index:
        if not atom.function:
            return atom.poly
        left, right = map(self.simplify, atom.operands)
        if atom.function in ("min", "max"):
            for small, large in ((left, right), (right, left)):
                if self.nonnegative(large - small):
                    return small if atom.function == "min" else large
        elif self.nonnegative(right - 1):
            quotient, rest = algebra.long_division(left, right)
            for turns in (0, 1, -1) if atom.function == "mod" else (0,):  # an index may wrap round either end
                if self.below(rest - turns * right, right):
                    return quotient if atom.function == "floordiv" else rest - turns * right
        return algebra.FUNCTIONS[atom.function](left, right)

    def _prove(self, index: Index, depth: int) -> bool:
        if isinstance(index, int):
            return index >= 0
        if not index.symbols.isdisjoint(self.ranges):
            bound = self.lowest(index)
            if bound is None:  # symbols from data stay, for the margins that are known of them
                bound = self.lowest(index, (name for name, ends in self.ranges.items() if None not in ends))
            if bound is not None and bound != index and self._prove(bound, depth):
                return True
        elif self._plainly_nonnegative(index):
            return True
        elif self.sizes is not None and self.sizes.knows(index):
            return self.sizes.at_least(index, 0)
        self._steps += 1
        if depth == 0 or (depth < SEARCH_DEPTH and self._steps > MOST_STEPS):
            return False
        return self._by_cases(index, depth - 1) or self._by_margins(index, depth - 1)

    def _plainly_nonnegative(self, index: Poly) -> bool:
        """No coefficient is negative, once each size is counted from its least value."""
        if any(atom.function for atom in index.atoms):
            signs = all(self._atom_nonnegative(atom) for atom in index.atoms)
            return signs and all(coefficient > 0 for _, coefficient in index.terms)
        bounds = ((name, self._margins.get(algebra.symbol(name), 0)) for name in index.symbols)
        shifts = {
            name: algebra.symbol(name) + least for name, margin in bounds if (least := -constant_term(margin)) > 0
        }
        return all(coefficient > 0 for _, coefficient in algebra.terms_of(algebra.substitute(index, shifts)))

    def _atom_nonnegative(self, atom: Atom) -> bool:
        match atom.function:
            case "":
                return self.nonnegative(atom.poly) if atom.name in self.ranges else True
            case "max":
                return any(map(self.nonnegative, atom.operands))
            case "mod" if self.nonnegative(atom.operands[1] - 1):
                return True
        return all(map(self.nonnegative, atom.operands))

    def _by_margins(self, index: Poly, depth: int) -> bool:
        """Subtract a known margin that cancels one of the terms."""
        terms = {(monomial, coefficient > 0) for monomial, coefficient in index.terms if monomial}
        return any(
            self._prove(index - margin, depth)
            for margin in self.known
            if any((monomial, coefficient > 0) in terms for monomial, coefficient in margin.terms)
        )

    def _by_cases(self, index: Poly, depth: int) -> bool:
        """Replace one function by what bounds it."""
        atom = max(index.atoms, key=lambda atom: (_must_hold_for_both(index, atom), atom))  # which loses nothing
        scale, rest = factor_out(index, atom)
        if not atom.function or not isinstance(scale, int):
            return False
        left, right = atom.operands
        if atom.function in ("min", "max"):
            enough = all if _must_hold_for_both(index, atom) else any
            return enough(self._prove(scale * side + rest, depth) for side in (left, right))
        if not self.nonnegative(right - 1):
            return False
        if atom.function == "mod":
            return self._prove(rest + (0 if scale > 0 else scale * (right - 1)), depth)
        # Multiplied by the divisor, the quotient lies between left - right + 1 and left.
        multiple = left - right + 1 if scale > 0 else left
        return self._prove(scale * multiple + right * rest + right - 1, depth)

    def _without(self, index: Index, name: str) -> Index | None:
        """A lower bound over the range of one symbol."""
        if isinstance(index, int) or name not in index.symbols:
            return index
        atom = max(atom for atom in index.atoms if name in atom.symbols)
        scale, rest = factor_out(index, atom)
        if self.nonnegative(scale):
            end = self._atom_range(atom, name).low
        elif self.nonnegative(-scale):
            end = self._atom_range(atom, name).high
        else:
            return None
        return None if end is None else self._without(scale * end + rest, name)

    def _atom_range(self, atom: Atom, name: str) -> Range:
        if not atom.function:
            return self.ranges[name]
        return self.remember((atom, name), lambda: self._function_range(atom, name))

    def _function_range(self, atom: Atom, name: str) -> Range:
        left, right = atom.operands
        ends = [Range(self._without(side, name), self.highest(side, (name,))) for side in (left, right)]
        function = algebra.FUNCTIONS[atom.function]
        if atom.function in ("min", "max"):
            low, high = (None if a is None or b is None else function(a, b) for a, b in zip(*ends, strict=True))
            if atom.function == "min":
                return Range(low, next((end for end in (high, ends[0].high, ends[1].high) if end is not None), None))
            return Range(next((end for end in (low, ends[0].low, ends[1].low) if end is not None), None), high)
        if name in symbols_of(right) or not self.nonnegative(right - 1):
            return Range(None, None)
        if atom.function == "mod":
            return Range(0, right - 1)
        return Range(*(None if end is None else function(end, right) for end in ends[0]))
