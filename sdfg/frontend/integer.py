"""Sizes and integer arguments that act like Python's integers, and the comparisons between them."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any, Literal

from sdfg.frontend.dispatch import Symbolic, unsupported
from sdfg.ir.expr import Expr, apply, index_value
from sdfg.ir.index import Index
from sdfg.ir.symbolic import to_sympy

if TYPE_CHECKING:
    from sdfg.frontend.builder import Builder


class SymbolicInt(Symbolic):
    """Arithmetic stays symbolic, and comparisons ask the builder. What needs the number itself specialises on it."""

    def __init__(self, builder: Builder, index: Index) -> None:
        self.builder = builder
        self.index = index

    def _index_(self) -> Index:
        return self.index

    def _sympy_(self) -> Any:
        return to_sympy(self.index)

    def number(self) -> int:
        """The value in this call, on which the graph is then specialised."""
        value = self.builder.pin(self.index)
        if value is None:
            raise unsupported(
                f"using the symbolic size {self.index} as a plain number",
                "To make an array of that size, use np.zeros_like(x, shape=...) or np.arange(n, like=x)",
            )
        return value

    __index__ = number

    def __float__(self) -> float:
        return float(self.number())

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        value = self.builder.pin(self.index)
        return hash(self.index if value is None else value)

    def __format__(self, specification: str) -> str:
        value = self.builder.pin(self.index)
        return format(repr(self) if value is None else value, specification)

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return repr(self.index)

    def __deepcopy__(self, memo: Any) -> SymbolicInt:
        return self

    def bit_length(self) -> int:
        return self.number().bit_length()


numbers.Integral.register(SymbolicInt)


class SymbolicBool(Symbolic):
    """A comparison of sizes: `gap >= 0`, `gap == 0` or `gap != 0`. It costs a guard only if Python asks for it."""

    def __init__(self, builder: Builder, relation: Literal["ge", "eq", "ne"], gap: Index) -> None:
        self.builder = builder
        self.relation = relation
        self.gap = gap

    @property
    def expression(self) -> Expr:
        return apply(self.relation, index_value(self.gap), 0)

    def decide(self) -> bool | None:
        """None if the builder cannot tell."""
        above = self.builder.holds(self.gap)
        if self.relation == "ge":
            return above
        zero = False if above is False else self.builder.holds(-self.gap) and above
        return zero if zero is None or self.relation == "eq" else not zero

    def __bool__(self) -> bool:
        verdict = self.decide()
        if verdict is None:
            advice = "Use np.where or builder.if_, or for a range of symbolic size np.arange(n, like=x)"
            raise unsupported(f"a decision on {self!r}, which is not known yet,", advice)
        return verdict

    def __index__(self) -> int:
        return int(bool(self))

    def __hash__(self) -> int:
        return hash(bool(self))

    def __repr__(self) -> str:
        return f"{self.gap} { {'ge': '>=', 'eq': '==', 'ne': '!='}[self.relation] } 0"


def integer(builder: Builder, index: Index) -> int | SymbolicInt:
    """An index as users see it."""
    return index if isinstance(index, int) else SymbolicInt(builder, index)
