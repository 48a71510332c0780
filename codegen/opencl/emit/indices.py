"""Indices as C. They are computed in 32 bits wherever the sizes allow, since a GPU takes twice as long for 64."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from sdfg.codegen.opencl.gpu import Gpu
from sdfg.ir.expr import as_index
from sdfg.ir.index import Atom, Index, Poly, from_terms, name_of, product, symbol, symbols_of, terms_of, total
from sdfg.ir.nodes import For, Let
from sdfg.ir.sizes import Sizes

LARGEST_INT = 2**31 - 1


class Reach(NamedTuple):
    """How far from zero an index can be, in terms of sizes; None if that depends on data."""

    magnitude: Index | None
    signed: bool


class Reaches:
    """The reach of each symbol that is bound around some place. All other symbols are sizes."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        self.symbols: dict[str, Reach] = {}

    def enter(self, scope: For | Let) -> None:
        if isinstance(scope, For):
            start, stop = self.of(scope.start), self.of(scope.stop)
            magnitude = _sum(start.magnitude, stop.magnitude, abs(scope.step) - 1)
            self.symbols[scope.name] = Reach(magnitude, start.signed if scope.step > 0 else stop.signed)
        else:
            index = as_index(scope.value)
            self.symbols[scope.name] = Reach(None, True) if index is None else self.of(index)

    def count(self, name: str, extent: Index) -> None:
        self.symbols[name] = Reach(self.of(extent).magnitude, False)

    def of(self, index: Index) -> Reach:
        magnitudes: list[Index | None] = []
        signed = False
        for monomial, coefficient in terms_of(index):
            factors = [self._of_atom(atom) for atom in monomial]
            known = [factor.magnitude for factor in factors if factor.magnitude is not None]
            magnitudes.append(abs(coefficient) * product(known) if len(known) == len(factors) else None)
            signed |= coefficient < 0 or any(factor.signed for factor in factors)
        return Reach(_sum(*magnitudes), signed)

    def _of_atom(self, atom: Atom) -> Reach:
        if not atom.function:
            return self.symbols.get(atom.name, Reach(atom.poly, False))
        left, right = map(self.of, atom.operands)
        divisor = atom.operands[1]
        match atom.function:
            case "floordiv" if isinstance(divisor, int) and left.magnitude is not None:
                return Reach(left.magnitude // divisor + left.signed, left.signed)
            case "floordiv":
                return Reach(left.magnitude, left.signed or right.signed)
            case "mod" if isinstance(divisor, int):
                return Reach(divisor, False)
        signed = left.signed and right.signed if atom.function == "max" else left.signed or right.signed
        return Reach(_sum(left.magnitude, right.magnitude), signed)

    def is_narrow(self, index: Index) -> bool:
        """Do it and its partial sums fit an int? The answer is guarded."""
        magnitude = self.of(index).magnitude
        return magnitude is not None and self.sizes.knows(magnitude) and self.sizes.at_least(LARGEST_INT, magnitude)

    def type(self, *indices: Index) -> str:
        return "int" if all(map(self.is_narrow, indices)) else "long"


def _sum(*parts: Index | None) -> Index | None:
    known = [part for part in parts if part is not None]
    return total(known) if len(known) == len(parts) else None


def polynomial(index: Index, factor: Callable[[Atom], str], first: str = "") -> str:
    """The syntax that C and Python share. `first` goes before the first factor of each term."""
    text = ""
    for monomial, coefficient in sorted(terms_of(index), key=lambda term: (not term[0], term[1] < 0, -abs(term[1]))):
        factors = list(map(factor, monomial))
        if abs(coefficient) != 1 or not factors:
            factors.append(str(abs(coefficient)))
        sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
        text += sign + (first if monomial else "") + " * ".join(factors)
    return text or "0"


@dataclass(frozen=True)
class Indices:
    """`name` gives a symbol's identifier, and `helper` notes a function that the text calls.

    Places, sizes and bounds fit 64 bits. Other values, such as a hash, may not, and C lets only unsigned ones `wrap`.
    """

    reaches: Reaches
    name: Callable[[str], str]
    helper: Callable[[str], str]
    gpu: Gpu
    wrap: bool = False

    def text(self, index: Index) -> str:
        if not self.reaches.is_narrow(index):
            if self.wrap and isinstance(index, Poly) and not name_of(index):
                wrapped = from_terms({factors: (scale + 2**63) % 2**64 - 2**63 for factors, scale in index.terms})
                return f"(long)({polynomial(wrapped, self._atom, '(ulong)')})"
            return polynomial(index, self._atom, "(long)")
        is_negation = isinstance(index, Poly) and all(coefficient < 0 for _, coefficient in terms_of(index))
        return self._shielded(polynomial(index, self._atom), is_negation)

    def _shielded(self, text: str, may_negate: bool) -> str:
        """See `Gpu.loses_negations`."""
        return f"{self.helper('opaque')}({text})" if may_negate and self.gpu.loses_negations else text

    def operand(self, index: Index) -> str:
        """The text, safe beside any operator."""
        bare = isinstance(index, Poly) and index in map(symbol, symbols_of(index))
        return self.text(index) if bare or (isinstance(index, int) and index >= 0) else f"({self.text(index)})"

    def _atom(self, atom: Atom) -> str:
        if not atom.function:
            return self.name(atom.name)
        left, right = atom.operands
        first, second, type = self.operand(left), self.operand(right), self.reaches.type(left, right)
        if atom.function in ("min", "max"):
            text = f"{atom.function}(({type}){first}, ({type}){second})"
            may_negate = type == "int" and (self.reaches.of(left).signed or self.reaches.of(right).signed)
            return self._shielded(text, may_negate)
        is_quotient = atom.function == "floordiv"
        if isinstance(right, int) and right.bit_count() == 1:
            first = (
                f"(long){first}" if right > LARGEST_INT else first
            )  # an int's shift takes only five bits of its count
            return f"({first} >> {right.bit_length() - 1})" if is_quotient else f"({first} & {right - 1})"
        if self.reaches.of(left).signed or self.reaches.of(right).signed:
            return f"({type}){self.helper('floor_divide' if is_quotient else 'floor_modulo')}({first}, {second})"
        unsigned = f"({type})((u{type}){first} {'/' if is_quotient else '%'} (u{type}){second})"
        return unsigned if isinstance(right, int) else f"({second} ? {unsigned} : {0 if is_quotient else first})"
