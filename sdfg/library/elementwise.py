"""A scalar function at every point: `map i, j { y[i, j] = a[i, j] + b[0, j] }`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sdfg.ir import expr
from sdfg.ir.expr import Memlet
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.index import Index
from sdfg.ir.types import BOOL, DType, Shape, kind
from sdfg.library.connectors import Connectors
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.errors import OperatorValueError
from sdfg.library.operator import expect_dtype
from sdfg.library.primitive import Primitive, broadcasts, expect_same, known
from sdfg.library.registry import built_in

_OTHER_ARITIES = {"select": 3, "cast": 1, "bitcast": 1, "copy": 1}
_CONNECTORS = {1: Connectors(("X",)), 2: Connectors(("A", "B")), 3: Connectors(("A", "B", "C"))}
_KINDS = {"b": "bool", "i": "signed", "u": "unsigned", "f": "float"}


@built_in
class Elementwise(Primitive):
    """`op` is a scalar function, `copy`, `cast` or `bitcast` (to the dtype of Y), or `select` (A if C else B)."""

    name = "Elementwise"
    in_place = True

    op: str
    shape: Shape

    def normalise(self) -> None:
        if self.op not in FUNCTIONS and self.op not in _OTHER_ARITIES:
            known = ", ".join((*FUNCTIONS, *_OTHER_ARITIES))
            raise OperatorValueError(f"unknown elementwise operation {self.op!r}; expected one of {known}")

    @property
    def input_connectors(self) -> Connectors:
        return _CONNECTORS[FUNCTIONS[self.op].arity if self.op in FUNCTIONS else _OTHER_ARITIES[self.op]]

    def shape_of(self, connector: str) -> Shape:
        return self.shape

    def fits(self, connector: str, shape: Shape) -> bool:
        return shape == self.shape if connector == "Y" else broadcasts(shape, self.shape)

    def natural_dtypes(self, dtype: DType) -> tuple[DType, ...]:
        return (BOOL if self.op in FUNCTIONS and FUNCTIONS[self.op].predicate else dtype,)

    def reference(self, *inputs: Any) -> Any:
        if self.op in FUNCTIONS:
            return FUNCTIONS[self.op].reference(*inputs)
        return np.where(inputs[2], *inputs[:2]) if self.op == "select" else inputs[0]

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        first = self.input_connectors.fixed[0]
        dtype, row = memlets[first].dtype, FUNCTIONS.get(self.op)
        if row is not None:
            kinds = ", ".join(_KINDS[letter] for letter in row.kinds)
            expect_dtype(first, memlets[first], kind(dtype) in row.kinds, f"to be of a kind for {self.op} ({kinds})")
        for connector in self.input_connectors.fixed[1:]:
            expect_same(memlets, connector, BOOL if connector == "C" else dtype)
        if self.op == "bitcast":
            y = memlets["Y"]
            expect_dtype("Y", y, y.dtype.itemsize == dtype.itemsize and BOOL not in (dtype, y.dtype), "of X's width")
        elif self.op != "cast":
            expect_same(memlets, "Y", *self.natural_dtypes(dtype))

    def expand(self, emit: Emitter, *buffers: Buffer) -> None:
        *inputs, y = buffers
        with emit.map(*self.shape) as at:
            values = [buffer[at] for buffer in inputs]
            if self.op in FUNCTIONS:
                y[at] = expr.apply(self.op, *values)
            elif self.op == "select":
                y[at] = expr.select(values[2], values[0], values[1])
            else:
                y[at] = (expr.bitcast if self.op == "bitcast" else expr.cast)(values[0], y.dtype)


@built_in
class Iota(Primitive):
    """`Y[i] = start + i * step`, worked out in int64 and cast to the dtype of Y."""

    name = "Iota"
    inputs = ()

    length: Index
    start: Index = 0
    step: Index = 1

    def shape_of(self, connector: str) -> Shape:
        return (self.length,)

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        """Any dtype will do."""

    def reference(self) -> Any:
        length, start, step = known((self.length, self.start, self.step))
        return start + np.arange(length) * step

    def expand(self, emit: Emitter, y: Buffer) -> None:
        with emit.map(self.length) as (at,):
            y[at] = expr.cast(expr.index_value(self.start + at * self.step), y.dtype)
