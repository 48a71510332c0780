"""Element types, the types of containers, and views of their memory."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from sdfg.errors import GraphError
from sdfg.ir.index import Index, product, symbols_of, total
from sdfg.ir.interning import Interned, remembered
from sdfg.ir.lazy import lazy
from sdfg.ir.symbolic import to_shape, to_sympy

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[Index, ...]

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

_INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMPY_DTYPES = {dtype: dtype for dtype in (BOOL, *_INTEGERS, FLOAT16, FLOAT32, FLOAT64)}  # by what equals them


class _DTypes(Mapping[str, DType]):
    """By name. bfloat16 is fetched on first need, as ml_dtypes takes longer to import than all of sdfg."""

    _NAMES = ("bool", *(dtype.name for dtype in _INTEGERS), "float16", "bfloat16", "float32", "float64")

    def __getitem__(self, name: str) -> DType:
        if name not in self._NAMES:
            raise KeyError(name)
        return np.dtype(importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._NAMES)

    def __len__(self) -> int:
        return len(self._NAMES)


DTYPES = _DTypes()


def to_dtype(value: Any) -> DType:
    """One of `DTYPES`, from anything that NumPy takes as a dtype."""
    if isinstance(value, str) and value in DTYPES:
        return DTYPES[value]
    try:
        dtype = np.dtype(value)
        return NUMPY_DTYPES[dtype] if dtype in NUMPY_DTYPES else DTYPES[dtype.name]
    except (TypeError, ValueError, SyntaxError, KeyError):
        raise GraphError(f"expected one of the dtypes {', '.join(DTYPES)}; got {value!r}") from None


def is_bfloat16(dtype: DType) -> bool:
    """Of one of `DTYPES`, among which NumPy knows the kind of all others."""
    return dtype.kind == "V"


def kind(dtype: DType) -> str:
    """As NumPy's `dtype.kind` (b, i, u or f), except that bfloat16 is a float too."""
    return "f" if dtype.kind == "V" else dtype.kind


def working_dtype(dtype: DType) -> DType:
    """The dtype in which sums and products of `dtype` are carried out."""
    return FLOAT32 if dtype.itemsize == 2 and kind(dtype) == "f" else dtype


def row_major(shape: Shape) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, eq=False)
class View(Interned):
    """A strided window on a container. Strides and offset count elements from the container's first element."""

    shape: Shape = ()
    strides: Shape = ()
    offset: Index = 0

    @staticmethod
    @remembered
    def dense(shape: Shape) -> View:
        return View(shape, row_major(shape))

    @lazy
    def symbols(self) -> frozenset[str]:
        return symbols_of(*self.shape, *self.strides, self.offset)

    def linear(self, index: Shape) -> Index:
        return total([self.offset, *(at * stride for at, stride in zip(index, self.strides, strict=True))])


@dataclass(frozen=True, init=False)
class Scalar:
    """One value."""

    dtype: DType

    def __init__(self, dtype: Any) -> None:
        object.__setattr__(self, "dtype", to_dtype(dtype))

    def __repr__(self) -> str:
        return self.dtype.name


@dataclass(frozen=True, init=False)
class Pointer:
    """Flat memory, as long as the array that the caller passes."""

    dtype: DType

    def __init__(self, element: Any) -> None:
        object.__setattr__(self, "dtype", element.dtype if isinstance(element, Scalar) else to_dtype(element))

    def __repr__(self) -> str:
        return f"{self.dtype.name}*"


@dataclass(frozen=True, init=False)
class Array:
    """Memory with a shape, row-major unless `strides` (in elements) are given.

    An argument's strides may be anything, and symbols are read off them. Those of any other container must be
    row-major in some order of its axes.
    """

    dtype: DType
    view: View

    def __init__(self, dtype: Any, shape: Any, strides: Any = None) -> None:
        sizes = to_shape(shape)
        view = View.dense(sizes) if strides is None else View(sizes, to_shape(strides))
        if any(isinstance(size, int) and size < 0 for size in sizes):
            raise GraphError(f"an array's sizes must not be negative; got {sizes}")
        if len(view.strides) != len(sizes):
            raise GraphError(f"an array needs a stride for each axis; got shape {sizes} and strides {view.strides}")
        object.__setattr__(self, "dtype", dtype.dtype if isinstance(dtype, Scalar) else to_dtype(dtype))
        object.__setattr__(self, "view", view)

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes as integers and sympy expressions. Inside the compiler use `view.shape`."""
        return tuple(map(to_sympy, self.view.shape))

    def __repr__(self) -> str:
        strides = "" if self.view == View.dense(self.view.shape) else f" strides {list(self.view.strides)}"
        return f"{self.dtype.name}{list(self.view.shape)}{strides}"


Type: TypeAlias = Scalar | Pointer | Array
