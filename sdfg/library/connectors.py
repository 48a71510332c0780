"""An operator's named inputs and outputs: `"x"` is required, `"bias?"` optional, and `"*parts"` variadic.

A variadic connector comes last, and stands for `parts0`, `parts1` and so on; when there is only one, also for `parts`.
"""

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
        return self.variadic is not None and bool(
            re.fullmatch(rf"{re.escape(self.variadic)}(0|[1-9]\d{{0,8}})?", connector)
        )

    def __str__(self) -> str:
        more = () if self.variadic is None else (f"{self.variadic} (or {self.variadic}0, {self.variadic}1, ...)",)
        return ", ".join((*self.fixed, *more)) or "none"

    def names(self, count: int) -> list[str]:
        """The connectors for this many values."""
        extra = count - len(self.fixed)
        if self.variadic is None or extra <= 0:
            return list(self.fixed[:count])
        numbered = [f"{self.variadic}{number}" for number in range(extra)]
        return [*self.fixed, *(numbered if extra > 1 else [self.variadic])]

    def position(self, connector: str) -> int:
        if connector in self.fixed:
            return self.fixed.index(connector)
        return len(self.fixed) + int(connector.removeprefix(self.variadic or "") or 0)

    def by_position(self, values: Mapping[str, T], at_least: int = 0) -> list[T | None]:
        """With None for an optional connector that has no value."""
        for connector in values:
            if connector not in self:
                raise OperatorTypeError(f"unknown connector {connector!r}; expected one of {self}")
        placed = {self.position(connector): value for connector, value in values.items()}
        count = len(self.fixed) + sum(connector not in self.fixed for connector in values)
        has_gap = max(placed, default=-1) >= count
        names = self.names(max(count + has_gap, at_least))
        for position, name in enumerate(names):
            if position not in placed and (name in self.required or name not in self.fixed):
                raise OperatorTypeError(f"the connector {name!r} is not connected. Add a memlet to it")
        return [placed.get(position) for position in range(len(names))]

    def by_name(self, values: Sequence[T | None]) -> dict[str, T]:
        names = self.names(len(values))
        if len(names) < len(values):
            raise OperatorTypeError(f"expected at most {len(names)} values ({self}); got {len(values)}")
        return {name: value for name, value in zip(names, values, strict=True) if value is not None}
