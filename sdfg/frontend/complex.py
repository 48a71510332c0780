"""The symbolic complex array: two real tensors, so that nothing behind the front end knows of complex numbers."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from sdfg.frontend.dispatch import Symbolic, call, unsupported
from sdfg.frontend.tensor import Tensor, member


class Complex(Symbolic):
    """The parts are alike in dtype and shape. Those of an argument interleave; all others have containers of their own,
    which lets each fuse like any real array.
    """

    is_complex = True

    def __init__(self, real: Tensor, imag: Tensor) -> None:
        self.parts = real, imag
        self.builder, self.view = real.builder, real.view
        self.dtype = np.result_type(real.dtype, np.complex64)
        self.weak, self.scalar = real.weak, real.scalar

    @property
    def real(self) -> Tensor:
        return self.parts[0]

    @real.setter
    def real(self, value: Any) -> None:
        self.parts[0].assign(value)

    @property
    def imag(self) -> Tensor:
        return self.parts[1]

    @imag.setter
    def imag(self, value: Any) -> None:
        self.parts[1].assign(value)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.real.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self.real.shape = self.imag.shape = shape
        self.view = self.real.view

    @property
    def ndim(self) -> int:
        return self.real.ndim

    @property
    def size(self) -> Any:
        return self.real.size

    def __getitem__(self, key: Any) -> Any:
        return call(self.builder, operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        call(self.builder, operator.setitem, self, key, value)

    def __getattr__(self, name: str) -> Any:
        return member(self, name)

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator[Complex]:
        return map(Complex, *self.parts)

    def __copy__(self) -> Complex:
        return Complex(*(part.__copy__() for part in self.parts))

    def __deepcopy__(self, memo: Any) -> Complex:
        return self.__copy__()

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __complex__(self) -> NoReturn:
        raise unsupported("using a symbolic complex number as Python's own", "Use NumPy's functions on it")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self.real.__array__()

    def __repr__(self) -> str:
        return f"Complex({self.dtype.name}{list(self.view.shape)})"
