"""Where a value from outside the function is found at each call, and what must be true of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Step: TypeAlias = Literal["argument", "held", "item", "attribute", "cell", "pairs"]
Test: TypeAlias = Literal[
    "is", "equals", "type", "array", "length", "keys", "lacks item", "lacks attribute", "sign", "is path", "is not path"
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Held:
    """Any object, compared by identity."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Held) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


class Path(NamedTuple):
    """A parameter or a held object, and then steps into it."""

    parent: Path | None
    step: Step
    key: Any = None

    @staticmethod
    def argument(name: str) -> Path:
        return Path(None, "argument", name)

    @staticmethod
    def held(value: Any) -> Path:
        return Path(None, "held", Held(value))

    def item(self, key: Any) -> Path:
        return Path(self, "item", key)

    def attribute(self, name: str) -> Path:
        return Path(self, "attribute", name)

    def cell(self, name: str) -> Path:
        return Path(self, "cell", name)

    def pairs(self) -> Path:
        """`arrays.as_pairs` of a complex array."""
        return Path(self, "pairs", "")

    @property
    def root(self) -> Path:
        return self if self.parent is None else self.parent.root

    @property
    def name(self) -> str:
        """For containers, symbols and messages: `model_layers_0_weight`."""
        own = "" if self.step == "held" else str(self.key).strip("_")
        return "_".join(filter(None, (self.parent and self.parent.name, own)))


class Guard(NamedTuple):
    """A row of `wrapper.FAILURES`, applied to the value at a path."""

    path: Path
    test: Test
    operand: Any = None


class Feed(NamedTuple):
    """The value at a path goes to an argument or a symbol of the graph."""

    name: str
    path: Path
    negated: bool = False  # symbols are never negative
    is_complex: bool = False  # the graph takes its `as_pairs`


def equal(left: Any, right: Any) -> bool:
    """Can one stand for the other? 1 is not 1.0, and 0.0 is not -0.0, but NaN is NaN."""
    if left is right:
        return True
    if type(left) is not type(right):
        return False
    if isinstance(left, np.ndarray):
        return (left.dtype, left.shape, left.tobytes()) == (right.dtype, right.shape, right.tobytes())
    if isinstance(left, tuple | list):
        return len(left) == len(right) and all(map(equal, left, right))
    return repr(left) == repr(right) if isinstance(left, float | complex | np.inexact | slice) else bool(left == right)
