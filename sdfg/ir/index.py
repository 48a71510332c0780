"""Integer arithmetic on sizes and indices: polynomials over symbols, floor division, modulo, min and max.

An `Index` is a Python integer or a `Poly` in canonical form, so equal polynomials are one object and a constant is
always a plain `int`. Division rounds down as in Python, and is total: `x // 0` is 0 and `x % 0` is `x`.

Users see sympy expressions (see `symbolic.py`); sympy itself is too slow to import and to run inside the passes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from sdfg.ir.interning import Interned, remembered
from sdfg.ir.lazy import lazy


class Atom(NamedTuple):
    """A factor that arithmetic cannot look into: a symbol, or one of `FUNCTIONS` applied to two operands."""

    function: str  # empty for a symbol
    name: str = ""
    operand_terms: tuple[Terms, ...] = ()

    @property
    @remembered
    def operands(self) -> tuple[Index, ...]:
        return tuple(map(_canonical, self.operand_terms))

    @property
    @remembered
    def symbols(self) -> frozenset[str]:
        return symbols_of(*self.operands) if self.function else frozenset((self.name,))

    @property
    @remembered
    def poly(self) -> Poly:
        return Poly((((self,), 1),))


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]


@dataclass(frozen=True, eq=False, repr=False)
class Poly(Interned):
    """A sum of products of atoms with integer coefficients, never constant."""

    terms: Terms

    @lazy
    def atoms(self) -> frozenset[Atom]:
        return frozenset(atom for monomial, _ in self.terms for atom in monomial)

    @lazy
    def symbols(self) -> frozenset[str]:
        return frozenset().union(*(atom.symbols for atom in self.atoms))

    @lazy
    def name(self) -> str | None:
        """Of the symbol, if it is no more than that."""
        match self.terms:
            case (((Atom("", name, _),), 1),):
                return name
        return None

    @remembered
    def __add__(self, other: Index) -> Index:
        return total((self, other)) if other else self

    @remembered
    def __mul__(self, other: Index) -> Index:
        terms: dict[Monomial, int] = {}
        for (first, coefficient), (second, scale) in itertools.product(self.terms, terms_of(other)):
            monomial = tuple(sorted(first + second))
            terms[monomial] = terms.get(monomial, 0) + coefficient * scale
        return from_terms(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    @remembered
    def __neg__(self) -> Poly:
        return Poly(tuple([(monomial, -coefficient) for monomial, coefficient in self.terms]))

    @remembered
    def __sub__(self, other: Index) -> Index:
        return self + -other

    def __rsub__(self, other: Index) -> Index:
        return -self + other

    def __floordiv__(self, other: Index) -> Index:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Index) -> Index:
        return floordiv(other, self)

    def __mod__(self, other: Index) -> Index:
        return modulo(self, other)

    def __rmod__(self, other: Index) -> Index:
        return modulo(other, self)

    def __repr__(self) -> str:
        return format_index(self)


Index: TypeAlias = int | Poly


@remembered
def symbol(name: str) -> Poly:
    return Atom("", name).poly


def name_of(index: Index) -> str | None:
    """The name of `index` if it is a bare symbol."""
    return index.name if isinstance(index, Poly) else None


def terms_of(index: Index) -> Terms:
    if isinstance(index, Poly):
        return index.terms
    return (((), index),) if index else ()


def from_terms(terms: Mapping[Monomial, int]) -> Index:
    return _canonical(tuple(sorted([term for term in terms.items() if term[1]])))


def _canonical(terms: Terms) -> Index:
    if not terms:
        return 0
    return Poly(terms) if terms[-1][0] else terms[0][1]


def constant_term(index: Index) -> int:
    terms = terms_of(index)
    return terms[0][1] if terms and not terms[0][0] else 0


@remembered
def symbols_of(*indices: Index) -> frozenset[str]:
    return frozenset().union(*[index.symbols for index in indices if isinstance(index, Poly)])


def functions_in(indices: Iterable[Index]) -> Iterator[Atom]:
    """Their divisions, remainders, minima and maxima at any depth, innermost first."""
    for index in indices:
        for atom in sorted(index.atoms) if isinstance(index, Poly) else ():
            if atom.function:
                yield from (*functions_in(atom.operands), atom)


def total(indices: Iterable[Index]) -> Index:
    terms: dict[Monomial, int] = {}
    for index in indices:
        for monomial, coefficient in terms_of(index):
            terms[monomial] = terms.get(monomial, 0) + coefficient
    return from_terms(terms)


def product(indices: Iterable[Index]) -> Index:
    return math.prod(indices)


def _call(function: str, *operands: Index) -> Poly:
    return Atom(function, "", tuple(map(terms_of, operands))).poly


def _reduced(dividend: Index, divisor: int) -> tuple[Index, Index, int]:
    """(q, r, g) with dividend = q * divisor + r, where g divides the divisor and all but the constant of r."""
    quotient = from_terms({m: c // divisor for m, c in terms_of(dividend) if not m or c % divisor == 0})
    rest = dividend - quotient * divisor
    return quotient, rest, math.gcd(divisor, *(c for m, c in terms_of(rest) if m))


@remembered
def floordiv(dividend: Index, divisor: Index) -> Index:
    if dividend == 0 or divisor == 0:
        return 0
    if isinstance(divisor, Poly):
        return _call("floordiv", dividend, divisor)
    if divisor < 0:
        return floordiv(-dividend, -divisor)
    quotient, rest, common = _reduced(dividend, divisor)
    if isinstance(rest, int):
        return quotient
    return quotient + _call("floordiv", from_terms({m: c // common for m, c in rest.terms}), divisor // common)


@remembered
def modulo(dividend: Index, divisor: Index) -> Index:
    if dividend == 0 or divisor == 0:
        return dividend
    if isinstance(divisor, Poly):
        return _call("mod", dividend, divisor)
    if divisor < 0:
        return -modulo(-dividend, -divisor)
    _, rest, _ = _reduced(dividend, divisor)
    return rest if isinstance(rest, int) else _call("mod", rest, divisor)


def ceildiv(dividend: Index, divisor: Index) -> Index:
    """The quotient rounded up, for a positive divisor."""
    return floordiv(dividend + divisor - 1, divisor)


@remembered
def minimum(left: Index, right: Index) -> Index:
    gap = left - right
    if isinstance(gap, int):
        return left if gap < 0 else right
    return _extreme("min", left, right)


@remembered
def maximum(left: Index, right: Index) -> Index:
    gap = left - right
    if isinstance(gap, int):
        return left if gap > 0 else right
    return _extreme("max", left, right)


def _extreme(function: str, *operands: Index) -> Index:
    """Numbers are taken together, or `max(0, max(0, n - 1) - 1)` would grow with each further slice."""
    left, right = sorted(operands, key=terms_of)
    for number, other in ((left, right), (right, left)):
        offset = constant_term(other)
        match terms_of(other - offset):
            case (((atom,), 1),) if isinstance(number, int) and atom.function == function:
                for inner, rest in (atom.operands, atom.operands[::-1]):
                    if isinstance(inner, int):
                        return FUNCTIONS[function](FUNCTIONS[function](number, inner + offset), rest + offset)
    return _call(function, left, right)


FUNCTIONS: dict[str, Callable[[Index, Index], Index]] = {
    "floordiv": floordiv,
    "mod": modulo,
    "min": minimum,
    "max": maximum,
}


def map_atoms(index: Index, change: Callable[[Atom], Index]) -> Index:
    if isinstance(index, int):
        return index
    values = {atom: change(atom) for atom in sorted(index.atoms)}
    return total([product(map(values.__getitem__, monomial)) * coefficient for monomial, coefficient in index.terms])


def substitute(index: Index, values: Mapping[str, Index]) -> Index:
    """Replace symbols, all at once. With an integer for every symbol this evaluates `index`."""
    if isinstance(index, int):
        return index
    used = tuple([(name, values[name]) for name in index.symbols if name in values])
    return _substitute(index, used) if used else index


@remembered
def _substitute(index: Poly, used: tuple[tuple[str, Index], ...]) -> Index:
    values = dict(used)

    def change(atom: Atom) -> Index:
        if atom.function:
            return FUNCTIONS[atom.function](*(substitute(operand, values) for operand in atom.operands))
        return values.get(atom.name, atom.poly)

    return map_atoms(index, change)


@remembered
def factor_out(index: Index, atom: Atom) -> tuple[Index, Index]:
    """(a, b) with index = a * atom + b, where no term of b has the atom as a factor."""
    scale: dict[Monomial, int] = {}
    rest: dict[Monomial, int] = {}
    for monomial, coefficient in terms_of(index):
        if atom in monomial:
            at = monomial.index(atom)
            scale[monomial[:at] + monomial[at + 1 :]] = coefficient
        else:
            rest[monomial] = coefficient
    return from_terms(scale), from_terms(rest)


@remembered
def undivided(margin: Index, atom: Atom) -> Index | None:
    """A margin of the same sign without a quotient that this one adds or subtracts, if the divisor is a number."""
    sign, rest = factor_out(margin, atom)
    if atom.function != "floordiv" or sign not in (-1, 1) or not isinstance(divisor := atom.operands[1], int):
        return None
    return divisor * rest + (atom.operands[0] if sign == 1 else divisor - 1 - atom.operands[0])


@remembered
def stride_of(index: Index, name: str) -> Index | None:
    """How far `index` moves when a symbol grows by one, or None if it is not linear in that symbol."""
    if isinstance(index, int) or name not in index.symbols:
        return 0
    scale, rest = factor_out(index, Atom("", name))
    return None if name in symbols_of(scale, rest) else scale


def common_factor(index: Index) -> int:
    """A number that divides every value of `index`. Zero stands for all numbers."""

    def factor(atom: Atom) -> int:
        return math.gcd(*map(common_factor, atom.operands)) if atom.function in ("min", "max", "mod") else 1

    return math.gcd(*(coefficient * math.prod(map(factor, monomial)) for monomial, coefficient in terms_of(index)))


@remembered
def long_division(dividend: Index, divisor: Index) -> tuple[Index, Index]:
    """(q, r) with dividend = q * divisor + r as polynomials, where q takes all it can. The divisor is not zero."""

    def rank(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
        return len(term[0]), term[0]

    lead, scale = max(terms_of(divisor), key=rank)
    quotient: Index = 0
    while True:
        for monomial, coefficient in sorted(terms_of(dividend), key=rank, reverse=True):
            if abs(coefficient) >= abs(scale) and all(monomial.count(atom) >= lead.count(atom) for atom in lead):
                break
        else:
            return quotient, dividend
        others = list(monomial)
        for atom in lead:
            others.remove(atom)
        times = abs(coefficient) // abs(scale) * (1 if coefficient * scale > 0 else -1)
        step = from_terms({tuple(others): times})
        quotient, dividend = quotient + step, dividend - step * divisor


LENGTH_SUFFIX = "\0length"  # of the hidden symbol for a pointer's length; no user's name holds a NUL


def format_name(name: str) -> str:
    """A user's name as it stands in printed text: quoted unless it is an identifier."""
    if name.endswith(LENGTH_SUFFIX):
        return f"len({format_name(name.removesuffix(LENGTH_SUFFIX))})"
    return name if name.isidentifier() else repr(name)


def format_margin(margin: Index) -> str:
    """`margin >= 0` with no negative terms, and a symbol on its left: `M*N >= 2`, `N <= 1`."""
    larger = from_terms({monomial: factor for monomial, factor in terms_of(margin) if factor > 0})
    smaller = larger - margin
    return f"{smaller} <= {larger}" if isinstance(larger, int) else f"{larger} >= {smaller}"


def format_index(index: Index) -> str:
    """Python syntax, with higher degrees first and indices before sizes: `i*N + j`."""

    def operand(inner: Index) -> str:
        return format_index(inner) if isinstance(inner, int) or name_of(inner) else f"({format_index(inner)})"

    def factor(atom: Atom) -> str:
        if not atom.function:
            return format_name(atom.name)
        left, right = atom.operands
        if atom.function in ("min", "max"):
            return f"{atom.function}({left}, {right})"
        return f"({operand(left)} {'%' if atom.function == 'mod' else '//'} {operand(right)})"

    text = ""
    for monomial, coefficient in sorted(terms_of(index), key=lambda term: (-len(term[0]), term[1] < 0, -abs(term[1]))):
        factors = sorted(map(factor, monomial), key=str.swapcase)
        if abs(coefficient) != 1 or not factors:
            factors.append(str(abs(coefficient)))
        sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
        text += sign + "*".join(factors)
    return text or "0"
