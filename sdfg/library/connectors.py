"""An operator's named inputs and outputs: `"x"` is required, `"bias?"` optional, and `"*parts"` variadic.

A variadic connector comes last, and stands for `parts0`, `parts1` and so on.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

from sdfg.library.errors import OperatorTypeError

T = TypeVar("T")


class Connectors:
    """One side of an operator. Turns values by connector into values by position, and back."""

    def __init__(self, declared: Sequence[str]) -> None:
        self.variadic = declared[-1][1:] if declared and declared[-1].startswith("*") else None
        fixed = declared if self.variadic is None else declared[:-1]
        self.fixed = tuple(name.removesuffix("?") for name in fixed)
        self.required = tuple(name for name in fixed if not name.endswith("?"))

    def __contains__(self, connector: str) -> bool:
        if connector in self.fixed:
            return True
        return self.variadic is not None and bool(re.fullmatch(rf"{re.escape(self.variadic)}(0|[1-9]\d*)", connector))

    def __str__(self) -> str:
        more = () if self.variadic is None else (f"{self.variadic}0", f"{self.variadic}1", "...")
        return ", ".join((*self.fixed, *more)) or "none"

    def names(self, count: int) -> list[str]:
        """The connectors at the first positions."""
        numbered = (f"{self.variadic}{number}" for number in itertools.count()) if self.variadic else ()
        return list(itertools.islice(itertools.chain(self.fixed, numbered), count))

    def by_position(self, values: Mapping[str, T]) -> list[T | None]:
        """With None for an optional connector that has no value."""
        for connector in values:
            if connector not in self:
                raise OperatorTypeError(f"unknown connector {connector!r}; expected one of {self}")
        names = self.names(len(self.fixed) + sum(connector not in self.fixed for connector in values))
        for name in (*self.required, *names[len(self.fixed) :]):
            if name not in values:
                raise OperatorTypeError(f"the connector {name!r} is not connected. Add a memlet to it")
        return [values.get(name) for name in names]

    def by_name(self, values: Sequence[T | None]) -> dict[str, T]:
        names = self.names(len(values))
        if len(names) < len(values):
            raise OperatorTypeError(f"expected at most {len(names)} values ({self}); got {len(values)}")
        return {name: value for name, value in zip(names, values, strict=True) if value is not None}
