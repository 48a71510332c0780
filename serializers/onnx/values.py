"""What stands for an ONNX value during import: a NumPy array if it is known, `Sizes` if it is arithmetic on the
model's named dimensions, and otherwise a tensor of the graph.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from sdfg.frontend.builder import Builder
from sdfg.frontend.dispatch import active_builder, at_user_line
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy import primitives
from sdfg.frontend.numpy.creation import iota
from sdfg.frontend.numpy.extents import to_size
from sdfg.frontend.scopes import freeze
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index, Poly, symbols_of
from sdfg.ir.nodes import Block, Let, Source, Statement, walk
from sdfg.ir.types import INT64, DType

# Folding may make an array of this many elements from smaller ones. Larger ones are left for the program to compute.
MOST_FOLDED = 1 << 16
MOST_GROWTH = 4
MOST_SPECIALISED = 64  # elements of an input; a larger one is data, and each call would compile anew


@dataclass(frozen=True)
class Sizes:
    """A small integer tensor with symbols among its elements."""

    indices: NDArray[np.object_]
    dtype: DType = INT64

    @property
    def shape(self) -> tuple[int, ...]:
        return self.indices.shape


class Undecided(Exception):
    """Import cannot go on without the values of these inputs and symbols."""

    def __init__(self, inputs: Iterable[str], symbols: Iterable[str]) -> None:
        self.inputs, self.symbols = frozenset(inputs), frozenset(symbols)


class ModelBuilder(Builder):
    """Its statements and messages name the model's nodes, and not the line that imports them."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.source, self.place = Source(name, 0), name
        self.broadcasts: dict[Index, tuple[Index, ...]] = {}  # the sizes that each common size was made from
        self._caller = at_user_line("")

    def emit(self, statement: Statement) -> None:
        super().emit(replace(statement, source=self.source))

    def require(self, condition: Any, message: str) -> None:
        super().require(condition, self.located(message))

    def located(self, message: object) -> str:
        return f"{self.place}: {self.plain(message)}"

    def plain(self, message: object) -> str:
        return str(message).removeprefix(self._caller)

    def pin(self, index: Index) -> NoReturn:
        raise self.size_origins(index)

    def is_data(self, name: str) -> bool:
        """Is this input too large to specialise the graph on?"""
        size = self.tensor(name).size
        return not isinstance(size, int) or size > MOST_SPECIALISED

    def origins(self, tensor: Tensor) -> Undecided:
        """All that the values of a tensor depend on."""
        return self._origins({tensor.container.name}, set(tensor.view.symbols))

    def size_origins(self, *sizes: Index) -> Undecided:
        """All that some sizes depend on, which may have been computed from data."""
        return self._origins(set(), set(symbols_of(*sizes)))

    def _origins(self, containers: set[str], symbols: set[str]) -> Undecided:
        for statement in reversed(list(walk(freeze(self._body)))):
            if isinstance(statement, Let):
                if statement.name in symbols:
                    containers.update(memlet.container for memlet in statement.loads)
                    symbols |= statement.value.symbols
            elif not isinstance(statement, Block) and not containers.isdisjoint(statement.writes):
                containers |= statement.reads
                symbols |= statement.symbols
        return Undecided((name for name in containers if self.containers[name].role == "argument"), symbols)


def model_builder() -> ModelBuilder:
    builder = active_builder.get()
    assert isinstance(builder, ModelBuilder)
    return builder


def from_indices(indices: Any, dtype: DType = INT64) -> Sizes | NDArray[Any]:
    array = np.asarray(indices, object)
    return Sizes(array, dtype) if any(isinstance(index, Poly) for index in array.flat) else array.astype(dtype)


def to_indices(value: Sizes | NDArray[Any]) -> NDArray[np.object_]:
    return value.indices if isinstance(value, Sizes) else value.astype(object)


def to_tensor(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, Sizes):
        elements = [primitives.convert(primitives.operand(index), value.dtype) for index in value.indices.flat]
        return np.stack(elements).reshape(value.shape) if value.shape else elements[0]
    if value.size == 1 or (value.size and not any(value.strides)):  # one number goes into the code
        return primitives.stretched(primitives.convert(value.flat[0], value.dtype), value.shape)
    return primitives.array(value)


def known(value: Any) -> NDArray[Any]:
    """The values of an attribute or input, on which the graph is specialised if they come from outside."""
    if isinstance(value, Tensor):
        raise model_builder().origins(value)
    if isinstance(value, Sizes):
        raise model_builder().size_origins(*value.indices.flat)
    return np.asarray(value)


def extents(value: Any) -> list[Any]:
    """The elements as integers, which may be symbolic. Those that follow data are read when the program runs."""
    if isinstance(value, Tensor) and any(map(model_builder().is_data, model_builder().origins(value).inputs)):
        few = isinstance(value.size, int) and value.size <= MOST_SPECIALISED
        value = from_indices([to_size(each.astype(INT64)) for each in value.reshape(-1)]) if few else value
    indices: Any = value.indices.flat if isinstance(value, Sizes) else map(int, known(value).flat)
    return [integer(active_builder.get(), index) for index in indices]


def _is_small(sizes: Sequence[Any], most: int = MOST_FOLDED) -> bool:
    return all(isinstance(size, int) for size in sizes) and math.prod(sizes) <= most


def growing(value: Any, shape: Sequence[Any]) -> Any:
    """A value that is about to get this shape. It stays known only if that is small, or not much larger."""
    stays = isinstance(value, Tensor) or _is_small(shape, max(MOST_FOLDED, MOST_GROWTH * value.size))
    return value if stays else to_tensor(value)


def counting(count: Any, width: int, other: Any) -> Any:
    """`np.arange(count)` for a table of this width, which is known only if it is small and `other` is not symbolic."""
    return np.arange(count) if isinstance(other, int) and _is_small((count + 1, width)) else iota(to_size(count))


def stretched(value: Any, shape: Iterable[Any]) -> Any:
    """`np.broadcast_to`, which stays known only if it is small."""
    if not _is_small(sizes := tuple(shape)):
        value = to_tensor(from_indices(value) if value.dtype.kind == "O" else value)
    return np.broadcast_to(value, sizes)
