"""The values of the symbols in one call, and a record of what the compiler has learnt from them."""

from collections.abc import Mapping

from sdfg.ir.index import Index, Poly, constant_term, substitute


class Sizes:
    """Answers questions about sizes, and keeps each answer as a guard.

    Code that was compiled through these answers is right for every call in which no guard is below zero.
    """

    def __init__(self, values: Mapping[str, int]) -> None:
        self._values = values
        self._offsets: dict[Index, int] = {}  # of guards that differ only by a constant, the tightest is kept

    @property
    def guards(self) -> tuple[Index, ...]:
        return tuple(variable + offset for variable, offset in self._offsets.items())

    def copy(self) -> "Sizes":
        """The same values, with no guards."""
        return Sizes(self._values)

    def knows(self, index: Index) -> bool:
        return isinstance(index, int) or all(name in self._values for name in index.symbols)

    def peek(self, index: Index) -> int:
        """The value in this call, with no guard: for messages, and for choices that are guarded afterwards."""
        value = substitute(index, self._values)
        assert isinstance(value, int), f"{index} depends on a symbol that no call gives"
        return value

    def at_least(self, index: Index, bound: Index) -> bool:
        margin = index - bound
        holds = self.peek(margin) >= 0
        if isinstance(margin, Poly):
            guard = margin if holds else -margin - 1
            offset = constant_term(guard)
            self._offsets[guard - offset] = min(offset, self._offsets.get(guard - offset, offset))
        return holds

    def pin(self, index: Index) -> int:
        """The value, guarded to stay exactly this."""
        value = self.peek(index)
        self.at_least(index, value)
        self.at_least(value, index)
        return value
