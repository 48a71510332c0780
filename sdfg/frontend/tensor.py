"""The symbolic tensor: a view on a container, which acts like a NumPy array and adds nodes to its builder."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from sdfg.frontend.dispatch import Symbolic, call, unsupported
from sdfg.frontend.integer import integer
from sdfg.ir.expr import Expr, Memlet, read
from sdfg.ir.graph import Container
from sdfg.ir.index import product
from sdfg.ir.types import View

if TYPE_CHECKING:
    from sdfg.frontend.builder import Builder

_OF_NUMBERS = {method.__name__: method for method in (int.bit_length, int.bit_count, float.is_integer)}


def member(array: Symbolic, name: str) -> Any:
    """The methods and other attributes of `np.ndarray` are rows of the table."""
    found = getattr(np.ndarray, name, None) or _OF_NUMBERS.get(name)
    if name.startswith("_") or found is None:
        raise AttributeError(f"a symbolic tensor has no attribute {name!r}")
    return (
        functools.partial(call, array.builder, found, array) if callable(found) else call(array.builder, found, array)
    )


class Tensor(Symbolic):
    """Tensors on one container alias, as NumPy's views do.

    A `scalar` stands for a NumPy scalar, which never changes, and not for a 0-d array. A `weak` one stands for a
    Python float, int or bool, which takes the dtype of the array beside it.
    """

    def __init__(
        self,
        builder: Builder,
        container: Container,
        view: View | None = None,
        *,
        weak: bool = False,
        scalar: bool = False,
        writeable: bool = True,
    ) -> None:
        self.builder = builder
        self.container = container
        self.view = container.view if view is None else view
        self.dtype = container.dtype
        self.weak = weak
        self.scalar = scalar or weak
        self.writeable = writeable and not self.scalar and container.role != "constant"
        self.recipe: Callable[[], Any] | None = None  # gives a scalar's number, by specialising on its sources

    @property
    def shape(self) -> tuple[Any, ...]:
        """Integers and symbolic integers. Inside the compiler use `view.shape`."""
        return tuple(integer(self.builder, size) for size in self.view.shape)

    @shape.setter
    def shape(self, shape: Any) -> None:
        if self.container.role == "argument" or self.builder.body:
            raise unsupported("setting the shape of an argument, or in a loop or branch,", "Use reshape")
        self.view = self.reshape(shape, copy=False).view

    @property
    def ndim(self) -> int:
        return len(self.view.shape)

    @property
    def size(self) -> Any:
        return integer(self.builder, product(self.view.shape))

    @property
    def memlet(self) -> Memlet:
        """All of the tensor, as a library node takes it."""
        return Memlet(self.container.name, self.dtype, self.view, None)

    @property
    def element(self) -> Memlet:
        """The one element of a 0-d tensor, as a tasklet takes it."""
        if self.view == self.container.view:
            return self.container.at()
        return Memlet(self.container.name, self.dtype, self.view)

    @property
    def expression(self) -> Expr:
        """The value of a 0-d tensor."""
        return read(self.element)

    def viewed(self, view: View) -> Tensor:
        """Another window on the same container."""
        return Tensor(self.builder, self.container, view, writeable=self.writeable)

    def assign(self, value: Any) -> None:
        """Write a value, broadcast and cast as in `tensor[...] = value`."""
        self[...] = value

    def __getitem__(self, key: Any) -> Tensor:
        result: Tensor = call(self.builder, operator.getitem, self, key)
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        call(self.builder, operator.setitem, self, key, value)

    def __getattr__(self, name: str) -> Any:
        return member(self, name)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        return (self[row] for row in range(len(self)))

    def __copy__(self) -> Tensor:
        return self if self.scalar else self.copy("K")

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.__copy__()

    def number(self) -> Any:
        """The value of a scalar, for Python to use while it traces."""
        if self.recipe is None:
            raise unsupported(
                "using a symbolic tensor as a Python number",
                "Keep it an array: use NumPy's functions on it, and np.take(table, index) to index a plain array",
            )
        return self.recipe()

    def __bool__(self) -> bool:
        if isinstance(self.size, int) and self.size != 1:
            raise ValueError(f"the truth value of an array of {self.size} elements is ambiguous. Use any() or all()")
        if self.recipe is None:
            advice = "Libraries, generators and functions without source cannot make one. Use a plain loop, or np.where"
            raise unsupported("a decision on a value that is known only when the program runs", advice)
        return bool(self.recipe())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu":
            raise TypeError(f"a tensor of {self.dtype.name} cannot be interpreted as an integer")
        return operator.index(self.number())

    def __hash__(self) -> int:
        if not self.scalar:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        if self.recipe is None:
            raise unsupported("a number from data as a key, or in a set,", "Index an array with it")
        return hash(self.recipe())

    def __int__(self) -> int:
        return int(self.number())

    def __float__(self) -> float:
        return float(self.number())

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise unsupported(
            "turning a symbolic tensor into a plain array",
            "Use np.stack for np.array([...]), np.take(table, index) for table[index], and np.zeros_like(x) "
            "for an array to write into",
        )

    def __format__(self, specification: str) -> str:
        return format(self.number(), specification) if specification or self.recipe else repr(self)

    def __repr__(self) -> str:
        return f"Tensor({self.container.name!r}, {self.dtype.name}{list(self.view.shape)})"
