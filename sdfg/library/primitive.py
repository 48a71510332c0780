"""The base of the few operators that have loops of their own. Their attributes give every connector's shape."""

from collections.abc import Mapping
from typing import Any, ClassVar, cast

import numpy as np

from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.graph import Container
from sdfg.ir.index import Index
from sdfg.ir.types import INT64, Array, DType, Pointer, Shape, View
from sdfg.library.errors import OperatorValueError
from sdfg.library.operator import Operator, Signature, expect_dtype, expect_shape, is_reshape


class Primitive(Operator):
    inputs: ClassVar[tuple[str, ...]] = ("X",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.normalise()
        for connector in (*self.input_connectors.fixed, *self.output_connectors.fixed):
            if any(isinstance(size, int) and size < 0 for size in self.shape_of(connector)):
                raise OperatorValueError(f"the sizes of {self.name} must not be negative; got {self}")

    def normalise(self) -> None:
        """Check the attributes' values, and settle them in their normal form."""

    def shape_of(self, connector: str) -> Shape:
        raise NotImplementedError

    def check_dtypes(self, memlets: Mapping[str, Memlet]) -> None:
        raise NotImplementedError

    def natural_dtypes(self, dtype: DType) -> tuple[DType, ...]:
        """The outputs' dtypes where no memlet gives them, from that of the first input."""
        return (dtype,)

    def signature(self, *inputs: Array | None) -> Signature:
        dtypes = self.natural_dtypes(next((each.dtype for each in inputs if each is not None), INT64))
        shapes = map(self.shape_of, self.output_connectors.fixed)
        return Signature(tuple(map(Array, dtypes, shapes)))

    def fits(self, connector: str, shape: Shape) -> bool:
        """May a memlet of this shape go on the connector?"""
        wanted = self.shape_of(connector)
        return shape == wanted or (shape == () and connector in self.input_connectors)

    def check(self, memlets: Mapping[str, Memlet]) -> None:
        self.check_dtypes(memlets)
        for name, memlet in memlets.items():
            expect_shape(name, memlet, self.fits(name, memlet.view.shape), self.shape_of(name))

    def default_view(self, connector: str, container: Container, memlets: Mapping[str, Memlet]) -> View:
        shape, view = self.shape_of(connector), container.view
        reshaped = not self.fits(connector, view.shape) and is_reshape(view, shape)
        return View.dense(shape) if isinstance(container.type, Pointer) or reshaped else view


def broadcasts(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise OperatorValueError(f"axis {axis} is out of bounds for an array of {rank} dimensions")
    return axis % rank


def inserted(others: Shape, axis: int, item: Index | Expr) -> tuple[Index | Expr, ...]:
    return (*others[:axis], item, *others[axis:])


def without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def known(sizes: Shape) -> tuple[int, ...]:
    """Sizes as a reference has them, where no symbol is left."""
    return cast(tuple[int, ...], sizes)


def ufunc_of(combine: str) -> Any:
    return FUNCTIONS[combine].reference


def expect_same(memlets: Mapping[str, Memlet], connector: str, dtype: DType) -> None:
    expect_dtype(connector, memlets[connector], memlets[connector].dtype == dtype, dtype.name)


def expect_as_wide(memlets: Mapping[str, Memlet], connector: str, dtype: DType) -> None:
    memlet = memlets[connector]
    expect_dtype(connector, memlet, np.can_cast(dtype, memlet.dtype), f"{dtype.name} or a wider one")
