"""The truth of a value, and `and`, `or` and `not`. A condition is a bool, or an expression if only a run can tell."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sdfg.capture.control.choices import OneOf
from sdfg.capture.control.ranges import Countable
from sdfg.frontend.complex import Complex
from sdfg.frontend.integer import SymbolicBool, SymbolicInt
from sdfg.frontend.numpy.extents import demand_equal
from sdfg.frontend.numpy.primitives import from_expression, weakened
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import Expr, cast
from sdfg.ir.index import product
from sdfg.ir.types import BOOL, View

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer


class Conditions(ABC):
    def __init__(self, tracer: Tracer) -> None:
        self.tracer, self.builder = tracer, tracer.builder

    @abstractmethod
    def choose(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """A conditional expression."""

    def truth(self, value: Any) -> bool | Expr:
        match value:
            case Expr():
                return value
            case SymbolicInt() | Complex():
                return self.truth(value != 0)
            case Countable():
                return self.truth(value.size())
            case OneOf():
                return self.truth(value.either(self.boolean))
            case SymbolicBool():
                return self._comparison(value)
            case Tensor() if not (value.recipe and self.tracer.choices.fixed_scalars):
                message = "the truth value of an array that has not one element is ambiguous. Use any() or all()"
                demand_equal(product(value.view.shape), 1, message)
                return cast(value.viewed(View(offset=value.view.offset)).expression, BOOL)
        return bool(value)

    def _comparison(self, value: SymbolicBool) -> bool | Expr:
        """One of sizes alone is decided for this call. One of loop indices is left to the run, unless it is proved."""
        if self.builder.sizes.knows(value.gap):
            return bool(value)
        is_below = self.builder.proves(-value.gap - 1)
        if value.relation == "ge":
            return not is_below and (self.builder.proves(value.gap) or value.expression)
        return value.relation == "ne" if is_below or self.builder.proves(value.gap - 1) else value.expression

    def boolean(self, value: Any) -> Any:
        """Python's `bool`."""
        condition = self.truth(value)
        return weakened(from_expression(self.builder, condition)) if isinstance(condition, Expr) else condition

    def negate(self, value: Any) -> bool | Expr:
        condition = self.truth(value)
        return ~condition if isinstance(condition, Expr) else not condition

    def both(self, first: Any, second: Callable[[], Any]) -> bool | Expr:
        condition = self.truth(first)
        if not isinstance(condition, Expr):
            return condition and self.truth(second())
        place, start = self.builder.place, self.builder.mark()
        direct: list[bool | Expr] = []  # the second condition, if it took no statements

        def rest() -> Any:
            other = self.truth(second())
            direct.extend(() if self.builder.place[len(place)].items else (other,))
            return self.boolean(other)

        result = self.choose(condition, rest, lambda: False)
        if not direct:
            return self.truth(result)
        # As one expression, the condition still tells its branch about the indices.
        del place[-1].items[start:]
        return condition & direct[0] if isinstance(direct[0], Expr) else direct[0] and condition

    def either(self, first: Any, second: Callable[[], Any]) -> bool | Expr:
        return self.negate(self.both(self.negate(first), lambda: self.negate(second())))

    def and_(self, first: Any, second: Callable[[], Any]) -> Any:
        return self.choose(first, second, lambda: first)

    def or_(self, first: Any, second: Callable[[], Any]) -> Any:
        return self.choose(first, lambda: first, second)
