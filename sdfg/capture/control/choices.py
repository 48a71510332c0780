"""A value that is None or a string on some paths, as `found` is after a search: a tag says which."""

from __future__ import annotations

import enum
import functools
import operator
from typing import TYPE_CHECKING, Any

from sdfg.capture.standins import MISSING
from sdfg.frontend.dispatch import Indirect, unsupported
from sdfg.frontend.numpy.extents import check

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

OTHER = -1  # the tag for the value that is no label


def is_label(value: Any) -> bool:
    return isinstance(value, str | enum.Enum | None) and not isinstance(value, int | float)


class OneOf(Indirect):
    """`labels` has each by its tag. `other` is the value on the remaining paths, or MISSING if there are none."""

    def __init__(self, tracer: Tracer, tag: Any, labels: dict[int, Any], other: Any) -> None:
        self.tracer, self.builder = tracer, tracer.builder
        self.tag, self.labels, self.other = tag, labels, other

    def among(self, test: Any) -> Any:
        """Is it a label that passes the test?"""
        return functools.reduce(
            operator.or_, (self.tag == tag for tag, label in self.labels.items() if test(label)), False
        )

    def either(self, test: Any) -> Any:
        """The test of whatever it is."""
        if self.other is MISSING:
            return self.among(test)
        return self.tracer.flow.choose(self.tag == OTHER, lambda: test(self.other), lambda: self.among(test))

    def settled(self) -> Any:
        if self.other is MISSING or list(self.labels.values()) != [None]:
            raise unsupported("using a string or an enum that depends on data", "Compare it with == or is")
        check((self.tag == OTHER).expression, TypeError, "this value is None on the path that was taken")
        return self.other

    def __eq__(self, other: object) -> Any:
        if isinstance(other, OneOf):
            raise unsupported("comparing two values that may each be None or a string")
        if is_label(other):
            return self.among(lambda label: label == other)
        return self.either(lambda value: not is_label(value) and value == other)

    def __ne__(self, other: object) -> Any:
        return self.tracer.flow.boolean(self.tracer.flow.negate(self == other))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.settled(), name)

    def __getitem__(self, key: Any) -> Any:
        return self.settled()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.settled()[key] = value

    def __iter__(self) -> Any:
        return iter(self.settled())

    def __bool__(self) -> bool:
        raise unsupported("a decision on a value that is known only when the program runs")

    def __repr__(self) -> str:
        raise unsupported("formatting a value that depends on data as text")


def one_of(tracer: Tracer, value: Any) -> OneOf:
    if isinstance(value, OneOf):
        return value
    if not is_label(value):
        return OneOf(tracer, OTHER, {}, value)
    tag = tracer.tags.setdefault(value, len(tracer.tags))
    return OneOf(tracer, tag, {tag: value}, MISSING)


def chosen(labels: dict[int, Any], tag: int, other: Any = None) -> Any:
    """For the caller."""
    return labels.get(tag, other)
