"""Reductions, matrix products and scans. Each keeps its running value in a scalar of the working dtype:

map i { acc = 0; map j { acc add= x[i, j] }; y[i] = acc }
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from sdfg.ir import expr
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.functions import BITS
from sdfg.ir.index import Index, product
from sdfg.ir.types import BOOL, INT64, DType, Shape, View, kind, working_dtype
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.errors import OperatorValueError
from sdfg.library.operator import expect_dtype
from sdfg.library.primitive import (
    Primitive,
    broadcasts,
    expect_as_wide,
    expect_same,
    inserted,
    normal_axis,
    ufunc_of,
    without,
)
from sdfg.library.registry import built_in

# The function with which each reduction combines.
REDUCTIONS = {
    **{"sum": "add", "prod": "mul", "mean": "add", "any": "or", "all": "and", "argmin": "min", "argmax": "max"},
    **{name: name for name in ("min", "max", "and", "or", "xor")},
}
_FIXED_DTYPES = {"any": BOOL, "all": BOOL, "argmin": INT64, "argmax": INT64}


def accumulate(emit: Emitter, combine: str, dtype: DType, extents: Shape, term: Callable[[Shape], Expr]) -> Expr:
    """Emit the combination of a term over some axes, and give the expression that reads it."""
    total = emit.transient(working_dtype(dtype), name="acc")
    total[()] = expr.identity(combine, total.dtype)
    with emit.map(*extents) as at:
        total.combine((), combine, expr.cast(term(at), total.dtype))
    return total[()]


class _OverAxes(Primitive):
    """Y has the node's `shape` without its `axes` (None is all of them)."""

    shape: Shape
    axes: tuple[int, ...] | int | None

    def normalise(self) -> None:
        if len(set(self.reduced)) < len(self.reduced):
            raise OperatorValueError(f"the axes of a reduction must be distinct; got {self.axes}")
        self.settle("axes", self.reduced)

    @property
    def reduced(self) -> tuple[int, ...]:
        rank = len(self.shape)
        axes = range(rank) if self.axes is None else (self.axes,) if isinstance(self.axes, int) else self.axes
        return tuple(sorted(normal_axis(axis, rank) for axis in axes))

    @property
    def extents(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.reduced)

    def shape_of(self, connector: str) -> Shape:
        dropped = self.reduced if connector == "Y" else ()
        return tuple(size for axis, size in enumerate(self.shape) if axis not in dropped)

    def point(self, kept: Shape, reduced: Shape) -> Shape:
        """The index in `shape` that these two parts make up."""
        outer, inner, axes = iter(kept), iter(reduced), self.reduced
        return tuple(next(inner if axis in axes else outer) for axis in range(len(self.shape)))


@built_in
class Reduce(_OverAxes):
    """argmin and argmax count row-major over the axes.

    A minimum or maximum of nothing raises ValueError, or with `allow_empty` is the far end of the dtype's range.
    """

    name = "Reduce"

    op: str
    shape: Shape
    axes: tuple[int, ...] | int | None = None
    allow_empty: bool = False

    def normalise(self) -> None:
        if self.op not in REDUCTIONS:
            raise OperatorValueError(f"unknown reduction {self.op!r}; expected one of {', '.join(REDUCTIONS)}")
        super().normalise()

    def natural_dtypes(self, dtype: DType) -> tuple[DType, ...]:
        return (_FIXED_DTYPES.get(self.op, dtype),)

    def reference(self, x: Any) -> Any:
        rows = np.moveaxis(x, self.reduced, range(-len(self.reduced), 0))
        rows = rows.reshape(*self.shape_of("Y"), product(self.extents))
        return (getattr(np, self.op, None) or ufunc_of(self.op).reduce)(rows, axis=-1)

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        y = memlets["Y"]
        if self.op in _FIXED_DTYPES:
            return expect_same(memlets, "Y", _FIXED_DTYPES[self.op])
        expect_as_wide(memlets, "Y", memlets["X"].dtype)
        expect_dtype("Y", y, self.op != "mean" or kind(y.dtype) == "f", "of a float for mean")
        expect_dtype("Y", y, self.op not in ("and", "or", "xor") or kind(y.dtype) in BITS, "of an integer or bool")

    def expand(self, emit: Emitter, x: Buffer, y: Buffer) -> None:
        combine, extents = REDUCTIONS[self.op], self.extents
        if combine in ("min", "max") and not self.allow_empty:
            for extent in extents:
                emit.require(extent - 1, f"{self.op} of an empty sequence has no value: a reduced axis has the size 0")
        with emit.map(*y.shape) as kept:

            def element(at: Shape) -> Expr:
                return x[self.point(kept, at)]

            if self.op in ("argmin", "argmax"):
                y[kept] = _first_extreme(emit, combine, x.dtype, extents, element)
                return
            total = accumulate(emit, combine, y.dtype, extents, element)
            if self.op == "mean":
                total = total / emit.value(product(extents), total.dtype)
            y[kept] = expr.cast(total, y.dtype)


def _first_extreme(emit: Emitter, combine: str, dtype: DType, extents: Shape, element: Callable[[Shape], Expr]) -> Expr:
    if dtype == BOOL:  # the extreme is known beforehand, unless all are alike
        first = _first(emit, extents, element if combine == "max" else lambda at: ~element(at))
        return expr.select(first.eq(expr.identity("min", INT64)), 0, first)
    extreme = accumulate(emit, combine, dtype, extents, element)

    def is_extreme(at: Shape) -> Expr:
        value = expr.cast(element(at), extreme.dtype)
        return value.eq(extreme) | expr.apply("isnan", value) if kind(dtype) == "f" else value.eq(extreme)

    return _first(emit, extents, is_extreme)


def _first(emit: Emitter, extents: Shape, is_hit: Callable[[Shape], Expr]) -> Expr:
    first = emit.transient(INT64, name="first")
    first[()] = expr.identity("min", INT64)
    with emit.map(*extents) as at, emit.if_(is_hit(at)):
        first.combine((), "min", emit.value(View.dense(extents).linear(at)))
    return first[()]


class _SumOfProducts(Primitive):
    inputs = ("A", "B")

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        expect_same(memlets, "B", memlets["A"].dtype)
        expect_as_wide(memlets, "Y", memlets["A"].dtype)

    @staticmethod
    def contract(
        emit: Emitter, y: Buffer, extents: Shape, factors: Callable[[Shape, Shape], tuple[Expr, Expr]]
    ) -> None:
        with emit.map(*y.shape) as kept:

            def term(reduced: Shape) -> Expr:
                left, right = (expr.cast(factor, working_dtype(y.dtype)) for factor in factors(kept, reduced))
                return left * right

            y[kept] = expr.cast(accumulate(emit, "add", y.dtype, extents, term), y.dtype)


@built_in
class Matmul(_SumOfProducts):
    """A is `[*batch, m, k]`, B is `[*batch, k, n]` and Y is `[*batch, m, n]`. The inputs' batch axes broadcast."""

    name = "Matmul"

    batch: Shape
    m: Index
    n: Index
    k: Index

    def shape_of(self, connector: str) -> Shape:
        return self.batch + {"A": (self.m, self.k), "B": (self.k, self.n), "Y": (self.m, self.n)}[connector]

    def fits(self, connector: str, shape: Shape) -> bool:
        matrices = connector != "Y" and shape[-2:] == self.shape_of(connector)[-2:]
        return super().fits(connector, shape) or (matrices and broadcasts(shape[:-2], self.batch))

    def reference(self, a: Any, b: Any) -> Any:
        return a @ b

    def expand(self, emit: Emitter, a: Buffer, b: Buffer, y: Buffer) -> None:
        self.contract(emit, y, (self.k,), lambda at, k: (a[*at[:-1], *k], b[*at[:-2], *k, at[-1]]))


@built_in
class Contract(_OverAxes, _SumOfProducts):
    """The sum of A * B over some axes, where both broadcast to `shape`: an einsum, or over windows a convolution."""

    name = "Contract"

    shape: Shape
    axes: tuple[int, ...] | int | None = None

    def fits(self, connector: str, shape: Shape) -> bool:
        return shape == self.shape_of("Y") if connector == "Y" else broadcasts(shape, self.shape)

    def reference(self, a: Any, b: Any) -> Any:
        return np.sum(a * b, axis=self.reduced)

    def expand(self, emit: Emitter, a: Buffer, b: Buffer, y: Buffer) -> None:
        self.contract(emit, y, self.extents, lambda *parts: (a[self.point(*parts)], b[self.point(*parts)]))


@built_in
class Scan(Primitive):
    """Each element of Y combines those of X up to it, inclusive, along `axis`."""

    name = "Scan"
    in_place = True

    op: Literal["add", "mul", "min", "max", "and", "or", "xor"]
    shape: Shape
    axis: int = -1

    def normalise(self) -> None:
        self.settle("axis", normal_axis(self.axis, len(self.shape)))

    def shape_of(self, connector: str) -> Shape:
        return self.shape

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        y = memlets["Y"]
        expect_as_wide(memlets, "Y", memlets["X"].dtype)
        expect_dtype("Y", y, self.op not in ("and", "or", "xor") or kind(y.dtype) in BITS, "of an integer or bool")

    def reference(self, x: Any) -> Any:
        return ufunc_of(self.op).accumulate(x, self.axis)

    def expand(self, emit: Emitter, x: Buffer, y: Buffer) -> None:
        with emit.map(*without(self.shape, self.axis)) as others:
            total = emit.transient(working_dtype(y.dtype), name="acc")
            total[()] = expr.neutral(self.op, total.dtype)
            with emit.loop(0, self.shape[self.axis]) as step:
                at = inserted(others, self.axis, step)
                total.combine((), self.op, expr.cast(x[at], total.dtype))
                y[at] = expr.cast(total[()], y.dtype)
