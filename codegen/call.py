"""One call of a graph, in a form that serves other calls too.

The measurements of the arguments (addresses, sizes, strides) are hidden symbols, and the graph's symbols are defined
from them. Every decision about the call is a question to its `Sizes`, so the guards say which other calls the same
decisions hold for. A target may check those natively, and leave Python out of later calls.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sdfg.codegen.arguments import AnyArray
from sdfg.device_array import DeviceArray
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, Poly, maximum, minimum, product, symbol, total
from sdfg.ir.sizes import Sizes
from sdfg.ir.types import Shape, row_major


def hidden(name: str, what: str) -> str:
    """The name of a measurement of the argument `name`. No user's name holds a NUL."""
    return f"{name}\0{what}"


def address_of(name: str) -> Poly:
    return symbol(hidden(name, "address"))


@dataclass(frozen=True)
class Span:
    """A range of addresses."""

    first: Index
    end: Index
    written: bool


@dataclass(frozen=True, eq=False)
class Operand:
    """An argument. The guards take its dtype, its rank and whether it is C-contiguous as given."""

    container: Container
    array: AnyArray | DeviceArray
    written: bool
    number: bool  # the caller passed a number, which `array` holds

    @property
    def name(self) -> str:
        return self.container.name

    @property
    def address(self) -> Poly:
        return address_of(self.name)

    @cached_property
    def shape(self) -> Shape:
        return tuple(symbol(hidden(self.name, f"size {axis}")) for axis in range(self.array.ndim))

    @cached_property
    def byte_strides(self) -> Shape:
        if self.array.flags.c_contiguous:
            return tuple(stride * self.array.itemsize for stride in row_major(self.shape))
        return tuple(symbol(hidden(self.name, f"stride {axis}")) for axis in range(self.array.ndim))

    @cached_property
    def strides(self) -> Shape:
        return tuple(stride // self.array.itemsize for stride in self.byte_strides)

    @cached_property
    def span(self) -> Span:
        itemsize = self.array.itemsize
        if self.array.flags.c_contiguous:  # as every empty array is
            return Span(self.address, self.address + product(self.shape) * itemsize, self.written)
        steps = [(size - 1) * stride for size, stride in zip(self.shape, self.byte_strides, strict=True)]
        first, last = (self.address + total(end(step, 0) for step in steps) for end in (minimum, maximum))
        return Span(first, last + itemsize, self.written)

    def measurements(self) -> dict[str, int]:
        address = self.array.address if isinstance(self.array, DeviceArray) else self.array.ctypes.data
        values = {hidden(self.name, "address"): address}
        for axis, (size, stride) in enumerate(zip(self.array.shape, self.array.strides, strict=True)):
            values |= {hidden(self.name, f"size {axis}"): size, hidden(self.name, f"stride {axis}"): stride}
        return values


class Call:
    """The operands, and the value of every symbol that is known so far."""

    def __init__(self, operands: Iterable[Operand], given: dict[str, int]) -> None:
        self.operands = {operand.name: operand for operand in operands}
        self.given = given  # the symbols that the caller passed
        self.values = dict(given)
        for operand in self.operands.values():
            self.values |= operand.measurements()
        self.definitions: dict[str, Index] = {}  # of the other symbols
        self.disjoint: list[Span] = []  # as a further guard, the written ones of these meet no other
        self.sizes = Sizes(self.values)

    def define(self, name: str, index: Index) -> Poly:
        self.values[name] = self.sizes.peek(index)
        self.definitions[name] = index
        return symbol(name)

    def equal(self, left: Index, right: Index) -> bool:
        return self.sizes.at_least(left, right) and self.sizes.at_least(right, left)

    def long_axes(self, operand: Operand) -> list[int]:
        """The axes whose strides matter."""
        return [axis for axis, size in enumerate(operand.shape) if self.sizes.at_least(size, 2)]

    def magnitude(self, index: Index) -> Index:
        return index if self.sizes.at_least(index, 0) else -index
