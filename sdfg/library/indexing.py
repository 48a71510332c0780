"""Reads and writes at indices that come from data. Through views, these two give all of NumPy's integer indexing.

Gather:    Y[p] = X[I0[p], I1[p], ..., p]
Scatter:   Y[I0[p], I1[p], ..., p] = X[p]
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np

from sdfg.ir import expr
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.functions import FUNCTIONS, INTEGER
from sdfg.ir.types import INT64, Shape, kind
from sdfg.library.connectors import Connectors
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.errors import OperatorValueError
from sdfg.library.operator import expect_dtype
from sdfg.library.primitive import Primitive, broadcasts, expect_same, known, ufunc_of
from sdfg.library.registry import built_in


@built_in
class Gather(Primitive):
    """p runs over `shape`, to which the indices broadcast. `bounds` are the sizes of the axes that they index.

    X has an axis for each bound and then one for each of `shape`, of size 1 where it does not depend on p. A negative
    index counts from the end.
    """

    name = "Gather"
    indexed: ClassVar[str] = "X"

    shape: Shape
    bounds: Shape

    @property
    def input_connectors(self) -> Connectors:
        return Connectors(("X", *(f"I{number}" for number in range(len(self.bounds)))))

    def shape_of(self, connector: str) -> Shape:
        return self.bounds + self.shape if connector == self.indexed else self.shape

    def fits(self, connector: str, shape: Shape) -> bool:
        if connector == self.indexed:
            count = len(self.bounds)
            same_rank = len(shape) == count + len(self.shape)
            return same_rank and shape[:count] == self.bounds and broadcasts(shape[count:], self.shape)
        return shape == self.shape if connector == "Y" else broadcasts(shape, self.shape)

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        expect_same(memlets, "Y", memlets["X"].dtype)
        for connector in self.input_connectors.fixed[1:]:
            expect_dtype(connector, memlets[connector], kind(memlets[connector].dtype) in INTEGER, "of an integer")

    def reference(self, x: Any, *indices: Any) -> Any:
        return x[*indices, *np.indices(known(self.shape))]

    def expand(self, emit: Emitter, x: Buffer, *buffers: Buffer) -> None:
        *indices, y = buffers
        with emit.map(*self.shape) as at:
            y[at] = x[*self.positions(indices, at), *at]

    def positions(self, indices: list[Buffer], at: Shape) -> list[Expr]:
        positions = []
        for index, bound in zip(indices, self.bounds, strict=True):
            # Leaving out the axes along which an index repeats shows the schedule that whole rows move.
            strides = (0,) * (len(at) - len(index.strides)) + index.strides
            position = expr.cast(index[tuple(0 if s == 0 else i for i, s in zip(at, strides, strict=True))], INT64)
            if kind(index.dtype) == "i":
                position = expr.select(position < 0, position + expr.index_value(bound), position)
            positions.append(position)
        return positions


@built_in
class Scatter(Gather):
    """The mirror of `Gather`: Y is the indexed one, and keeps its other elements.

    Where an index repeats, the last value stays, or with `combine` all are combined with the old one.
    """

    name = "Scatter"
    indexed = "Y"
    partial = True

    combine: Literal[None, "add", "mul", "min", "max", "and", "or", "xor"] = None

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        super().check_dtypes(memlets)
        x = memlets["X"]
        if self.combine is not None:
            expect_dtype("X", x, kind(x.dtype) in FUNCTIONS[self.combine].kinds, "of an integer or bool")
        if memlets["Y"].combine not in (None, self.combine):
            raise OperatorValueError("the connector 'Y' of Scatter takes no combining memlet. Give Scatter combine=")

    def reference(self, x: Any, *indices: Any) -> Any:
        y, at = np.zeros(known(self.shape_of("Y")), x.dtype), (*indices, *np.indices(known(self.shape)))
        if self.combine is None:
            y[at] = x
        else:
            ufunc_of(self.combine).at(y, at, x)
        return y

    def expand(self, emit: Emitter, x: Buffer, *buffers: Buffer) -> None:
        *indices, y = buffers
        with emit.map(*self.shape) as at:
            y.combine((*self.positions(indices, at), *at), self.combine, x[at])
