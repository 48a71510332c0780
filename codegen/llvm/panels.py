"""Constant operands of matrix products, which are packed once, when their code is loaded, and not in every call."""

import math
import weakref
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdfg.codegen.llvm.schedule.tuning import CACHE_LINE
from sdfg.codegen.repeats import Repeat
from sdfg.ir.expr import Expr, Read
from sdfg.ir.graph import Container, Snapshot
from sdfg.ir.index import stride_of, substitute
from sdfg.ir.nodes import Axis, Body
from sdfg.ir.types import Array
from sdfg.passes.scope import Declarations

# Variants and programs with the same tile share one copy. Whoever holds the copy holds the snapshot too.
_PACKED: weakref.WeakValueDictionary[tuple[int, "Panels"], NDArray[Any]] = weakref.WeakValueDictionary()


class Panels(NamedTuple):
    """A view [*depth, columns] of a constant, cut into blocks of its first axis and panels of its last."""

    source: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    step: int = 1  # the length of a block
    width: int = 1  # of a panel

    @property
    def packed_shape(self) -> tuple[int, ...]:
        """In the order in which the product reads it, so that it streams. What sticks out is zero."""
        first, *inner, columns = self.shape
        return -(-first // self.step), -(-columns // self.width), self.step, *inner, self.width

    def pack(self, snapshot: Snapshot) -> NDArray[Any]:
        if (packed := _PACKED.get((id(snapshot), self))) is not None:
            return packed
        data = snapshot.array.reshape(-1)
        view = np.lib.stride_tricks.as_strided(
            data[self.offset :], self.shape, np.multiply(self.strides, data.itemsize)
        )
        blocks, panels, _, *inner, _ = self.packed_shape
        whole = (blocks * self.step, *inner, panels * self.width)
        if whole != self.shape:
            view = np.pad(view, [(0, wanted - size) for wanted, size in zip(whole, self.shape, strict=True)])
        memory = np.empty(view.nbytes + CACHE_LINE, np.uint8)
        packed = np.ndarray(self.packed_shape, data.dtype, memory, -memory.ctypes.data % CACHE_LINE)
        packed[...] = np.moveaxis(view.reshape(blocks, self.step, *inner, panels, self.width), -2, 1)
        _PACKED[id(snapshot), self] = packed
        return packed


class Packer:
    """Declares the packed copies that the schedules of one graph ask for."""

    def __init__(self, declarations: Declarations) -> None:
        self.declarations = declarations
        self.names: dict[Panels, str] = {}

    def panels_of(self, operand: Expr, axes: tuple[Axis, ...]) -> Panels | None:
        """None unless it is a fixed view over these axes, inside a constant and no larger than that."""
        if not isinstance(operand, Read) or operand.children:
            return None
        source, index = self.declarations[operand.memlet.container], operand.memlet.linear
        numbers: Any = (
            tuple(axis.extent for axis in axes),
            tuple(stride_of(index, axis.name) for axis in axes),
            substitute(index, {axis.name: 0 for axis in axes}),
        )
        shape, strides, offset = numbers
        if source.value is None or not all(isinstance(each, int) and each >= 0 for each in (*shape, *strides, offset)):
            return None
        last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        return Panels(source.name, *numbers) if max(last + 1, math.prod(shape)) <= source.value.array.size else None

    def declare(self, panels: Panels) -> Container:
        if panels not in self.names:
            added = self.declarations.add("panels", Array(self.declarations[panels.source].dtype, panels.packed_shape))
            self.declarations.containers[added.name] = replace(added, role="constant")
            self.names[panels] = added.name
        return self.declarations[self.names[panels]]

    def completed(self, repeat: Repeat, kernel: Body) -> Repeat:
        """A repeat needs its own copy of each that the original's kernel reads."""
        read = frozenset[str]().union(*(statement.reads for statement in kernel))
        used = [(panels, name) for panels, name in self.names.items() if name in read]
        own = {name: self.declare(each._replace(source=repeat.containers[each.source])).name for each, name in used}
        return repeat._replace(containers=repeat.containers | own)
