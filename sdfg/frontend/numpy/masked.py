"""Works on all elements where only those of a mask are asked for, which needs no counting and no moving.

    x[m] = f(x[m], y[m])      =>      x[...] = np.where(m, f(x, y), x)
    f(x[m]).sum()             =>      f(x).sum(where=m)

The selections have been added to the graph by then. If nothing else uses them, they are dead code.
"""

from typing import Any

from sdfg import library
from sdfg.frontend.builder import Builder
from sdfg.frontend.numpy.primitives import elementwise
from sdfg.frontend.provenance import Provenance, Value, are_equal
from sdfg.frontend.tensor import Tensor
from sdfg.ir.nodes import LibraryNode
from sdfg.ir.types import BOOL, View


class _Spreader:
    def __init__(self, builder: Builder, provenance: Provenance) -> None:
        self.builder, self.provenance = builder, provenance
        self.mask: Value | None = None
        self._verdicts: dict[Value, bool] = {}
        self._spread: dict[Value, Tensor] = {}

    def can_spread(self, value: Value) -> bool:
        """Is it made, element by element, of single numbers and of selections by one mask, all still unchanged?"""
        if value not in self._verdicts:
            self._verdicts[value] = self._can_spread(value)
        return self._verdicts[value]

    def _can_spread(self, value: Value) -> bool:
        memlet, definition = value
        if memlet.view.strides == (0,):
            return self.provenance.is_current(value)
        if not definition or definition.body is not self.builder.body:
            return False
        if [written.view for written in definition.statement.stores] != [memlet.view]:
            return False
        match definition.statement, definition.inputs:
            case LibraryNode(library.Elementwise()), inputs:
                return all(map(self.can_spread, inputs))
            case LibraryNode(library.Repeat()), (mask, _, source) if mask.memlet.dtype == BOOL:
                self.mask = self.mask or mask
                is_current = all(map(self.provenance.is_current, (self.mask, source)))
                return is_current and are_equal(self.mask, mask, self.builder.body)
        return False

    def tensor(self, value: Value) -> Tensor:
        return Tensor(self.builder, self.builder.containers[value.memlet.container], value.memlet.view)

    def spread(self, value: Value) -> Tensor:
        if value.memlet.view.strides == (0,):
            return self.tensor(value).viewed(View(offset=value.memlet.view.offset))
        if value not in self._spread:
            definition: Any = value.definition
            self.provenance.bypassed.add(definition)
            if isinstance(operator := definition.statement.operator, library.Repeat):
                return self.tensor(definition.inputs[-1])
            self._spread[value] = elementwise(
                operator.op, *map(self.spread, definition.inputs), dtype=value.memlet.dtype
            )
        return self._spread[value]


def unselected(selected: Tensor, chosen: Tensor | None = None) -> tuple[Any, Any] | None:
    """Flat arrays `whole` and `mask` for which it is `whole[mask]`, if it was made so. `chosen` must be that mask."""
    provenance = selected.builder.provenance
    if not provenance or selected.ndim != 1 or isinstance(selected.view.shape[0], int):
        return None
    spreader = _Spreader(selected.builder, provenance)
    value = provenance.value(selected.memlet)
    if not spreader.can_spread(value) or spreader.mask is None:
        return None
    if chosen is not None and not are_equal(
        spreader.mask, provenance.value(chosen.reshape(chosen.size).memlet), selected.builder.body
    ):
        return None
    return spreader.spread(value), spreader.tensor(spreader.mask)
