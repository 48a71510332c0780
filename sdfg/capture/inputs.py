"""Turns the arrays and numbers that a trace reads from outside into the graph's arguments and symbols."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sdfg.arrays import as_pairs
from sdfg.capture.paths import Feed, Path
from sdfg.device_array import DeviceArray
from sdfg.frontend.complex import Complex
from sdfg.frontend.integer import SymbolicInt
from sdfg.frontend.numpy.layout import dense_strides
from sdfg.frontend.numpy.primitives import supported
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index, name_of, symbol, symbols_of
from sdfg.ir.types import Array, Scalar, Shape, row_major

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

_INT64_RANGE = range(-(2**63) + 1, 2**63)


def has_whole_strides(array: NDArray[Any] | DeviceArray) -> bool:
    """Do its strides count elements? The runtime makes a dense copy of any other, such as a field of a record."""
    return not any(stride % array.itemsize for stride in array.strides)


class Inputs:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer, self.builder, self.history = tracer, tracer.builder, tracer.history
        self.feeds: list[Feed] = []
        self.arrays: dict[str, tuple[Path, NDArray[Any]]] = {}  # by container
        self._dimensions: list[str] = []  # the symbols that are read off shapes

    def array(self, array: NDArray[Any], path: Path) -> Tensor | Complex:
        name = self.builder.names.fresh(path.name or "array")
        self.feeds.append(Feed(name, path, is_complex=array.dtype.kind == "c"))
        if array.dtype.kind != "c":
            return self._real_array(name, array, path)
        supported(np.finfo(array.dtype).dtype)
        pairs = self._real_array(name, as_pairs(array), path.pairs())
        return Complex(pairs[..., 0], pairs[..., 1])

    def _real_array(self, name: str, array: NDArray[Any], path: Path) -> Tensor:
        shape = tuple(self._size(name, array, axis, path) for axis in range(array.ndim))
        type = Array(supported(array.dtype), shape, self._strides(name, array, shape, path))
        self.arrays[name] = path, array
        container = self.builder.add_container(name, type, "argument")
        self.builder.share([container])
        return Tensor(self.builder, container)

    def _size(self, name: str, array: NDArray[Any], axis: int, path: Path) -> Index:
        if (path.step == "pairs" and axis == array.ndim - 1) or not self.history.size_varies(path, array.shape, axis):
            return int(array.shape[axis])
        size = self._symbol(f"{name}_size{axis}", array.shape[axis])
        self._dimensions += filter(None, [name_of(size)])
        return size

    def _strides(self, name: str, array: NDArray[Any], shape: Shape, path: Path) -> Shape:
        if array.flags.c_contiguous or not has_whole_strides(array):
            return row_major(shape)
        order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
        if array.transpose(order).flags.c_contiguous:
            return dense_strides(shape, order)

        def stride(axis: int) -> Index:
            step = array.strides[axis] // array.itemsize if array.shape[axis] > 1 else 1  # as a call will bind it
            varies = self.history.varies((path, "stride", array.ndim, axis), step)
            is_unknown = array.shape[axis] == 1 and not isinstance(shape[axis], int)  # for the sizes to come
            if not (varies or is_unknown) and (abs(step) <= 1 or all(isinstance(size, int) for size in shape)):
                return step
            return self._symbol(f"{name}_stride{axis}", abs(step)) * (-1 if step < 0 else 1)

        return tuple(map(stride, range(array.ndim)))

    def _symbol(self, stem: str, value: int) -> Index:
        if self.tracer.choices.fixed_sizes:
            return value
        name = self.builder.names.fresh(stem)
        self.tracer.values[name] = value
        index: Index = symbol(name)
        while (equal := self.tracer.choices.equalities.get(name)) is not None:
            index, name = equal, name_of(equal) or ""
        return index

    def integer(self, value: int, path: Path) -> int | SymbolicInt:
        choices = self.tracer.choices
        wanted = self.tracer.is_given(path) and (self.history.dynamic or choices.symbolic_integers)
        if (self.history.varies(path, value) or wanted) and value in _INT64_RANGE:
            name = name_of(self._symbol(path.name or "integer", abs(value)))
            if name is not None:
                self.tracer.outside.guard(path, "sign", value < 0)
                self.builder.integers.add(name)
                self.feeds.append(Feed(name, path, negated=value < 0))
                return SymbolicInt(self.builder, -symbol(name) if value < 0 else symbol(name))
        else:
            self.tracer.fixed_an_integer |= self.tracer.is_given(path)
        self.tracer.outside.guard(path, "equals", value)
        return value

    def scalar(self, value: complex | np.generic, path: Path) -> Any:
        """An argument is always data. A captured number is a constant until it changes."""
        is_data = self.tracer.is_given(path) or (not self.tracer.call.standalone and self.history.varies(path, value))
        if not is_data or isinstance(value, self.tracer.choices.fixed_scalars):
            self.tracer.outside.guard(path, "equals", value)
            return value
        self.tracer.outside.guard(path, "type", type(value))
        if isinstance(value, complex | np.complexfloating):
            return Complex(*(self._number(getattr(value, part), path.attribute(part)) for part in ("real", "imag")))
        return self._number(value, path)

    def _number(self, value: Any, path: Path) -> Tensor:
        name = self.builder.names.fresh(path.name or "scalar")
        self.feeds.append(Feed(name, path))
        container = self.builder.add_container(name, Scalar(supported(type(value))), "argument")
        return Tensor(self.builder, container, weak=type(value) is float, scalar=True)

    def equalities(self) -> dict[str, Index]:
        """The symbols that the guards tie to a number, or to an earlier size. Fusion needs equal sizes to be one."""
        guards = set(self.tracer.sizes.guards)
        zeros = {guard for guard in guards if -guard in guards}
        tied: dict[str, Index] = {}
        for name, value in self.tracer.values.items():
            if symbol(name) - value in zeros:
                tied[name] = value
        order = {name: position for position, name in enumerate(self._dimensions)}
        for zero in sorted(zeros, key=repr):
            names = sorted(symbols_of(zero) & order.keys(), key=order.__getitem__)
            if len(names) == 2 and zero == symbol(names[0]) - symbol(names[1]):
                tied.setdefault(names[1], symbol(names[0]))
        return tied
