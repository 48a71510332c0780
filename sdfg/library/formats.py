"""The dtypes and layouts that an implementation takes, and the choice among them.

A format gives, for each connector that it names, a dtype, a layout, or a pair `(dtype, layout)`. A layout is `"C"`,
`"F"`, or the axes in the order of memory, outermost first: `(0, 2, 3, 1)` is channels last.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from sdfg.ir.expr import Memlet
from sdfg.ir.types import Array, DType, row_major, to_dtype
from sdfg.library.errors import OperatorValueError

Format: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Form:
    """What a format asks of one connector."""

    dtype: DType | None = None
    layout: str | tuple[int, ...] | None = None

    @staticmethod
    def of(entry: Any) -> "Form":
        if entry is None or _is_layout(entry):
            return Form(None, entry)
        if not isinstance(entry, tuple):
            return Form(to_dtype(entry))
        if len(entry) != 2 or not _is_layout(entry[1]):
            raise OperatorValueError(f'expected a dtype, a layout ("C", "F" or an order of axes) or both; got {entry}')
        return Form(to_dtype(entry[0]), entry[1])

    def takes(self, memlet: Memlet, is_input: bool) -> bool:
        """An input is never narrowed, since that would change the result in silence."""
        same_rank = not isinstance(self.layout, tuple) or len(self.layout) == len(memlet.view.shape)
        return same_rank and (self.dtype is None or not is_input or np.can_cast(memlet.dtype, self.dtype))

    def conversion(self, memlet: Memlet) -> Array | None:
        """The transient through which the memlet's data must go, if it does not have this form already."""
        shape, dtype = memlet.view.shape, memlet.dtype if self.dtype is None else self.dtype
        axes = tuple(range(len(shape)))
        order = self.layout if isinstance(self.layout, tuple) else axes[::-1] if self.layout == "F" else axes
        steps = row_major(tuple(shape[axis] for axis in order))
        strides = tuple(steps[order.index(axis)] for axis in axes)
        if dtype == memlet.dtype and (self.layout is None or strides == memlet.view.strides):
            return None
        return Array(dtype, shape, strides)


def _is_layout(entry: Any) -> bool:
    if isinstance(entry, tuple):
        return all(isinstance(axis, int) for axis in entry) and sorted(entry) == list(range(len(entry)))
    return isinstance(entry, str) and entry in ("C", "F")


def conversions(
    formats: Sequence[Format], inputs: Mapping[str, Memlet], outputs: Mapping[str, Memlet]
) -> dict[str, Array] | None:
    """The transients, by connector, of the first format that needs fewest. None if no format takes the memlets."""
    if not formats:
        return {}
    memlets, candidates = {**inputs, **outputs}, []
    for format in formats:
        forms = {name: Form.of(format.get(name, format.get(f"*{name.rstrip('0123456789')}"))) for name in memlets}
        if all(forms[name].takes(memlet, name in inputs) for name, memlet in memlets.items()):
            needed = ((name, forms[name].conversion(memlet)) for name, memlet in memlets.items())
            candidates.append({name: array for name, array in needed if array is not None})
    return min(candidates, key=len, default=None)
