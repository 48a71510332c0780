"""Arrays that live on an OpenCL device. `sdfg.to_device` and `sdfg.device_zeros` make them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from sdfg.ir.types import DType

_NOWHERE = np.empty(1, np.complex128)
_ADVICE = "Pass it to a jitted function and do that there, or copy it to the host with np.asarray"

# The operators that NumPy's arrays have and device arrays lack, by the names of their methods.
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_ARITHMETIC |= {"matmul": "@", "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>", "divmod": "divmod()"}
_BINARY = _ARITHMETIC | {f"r{name}": sign for name, sign in _ARITHMETIC.items()}
_BINARY |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OTHERS = {"neg": "-", "pos": "+", "invert": "~", "abs": "abs()", "setitem": "assignment to its elements"}


class Memory(Protocol):
    """A buffer on the device. Waiting or reading raises the error of any call that its contents depend on."""

    address: int  # made up, so that overlaps are found as they are on the host

    def wait(self) -> None: ...

    def read(self, start: int, target: NDArray[np.uint8]) -> None: ...


class Flags(NamedTuple):
    c_contiguous: bool
    writeable: bool


class Layout:
    """Where an array lies in its buffer, in bytes. Equal layouts are one object while they are in recent use."""

    def __init__(self, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...], offset: int, writeable: bool):
        self.dtype, self.shape, self.strides, self.offset = dtype, shape, strides, offset
        self.flags = Flags(self.outline().flags.c_contiguous, writeable)

    def outline(self) -> NDArray[Any]:
        """A NumPy array with this layout and no memory behind it, for NumPy to derive views. It must never be read."""
        return as_strided(_NOWHERE.view(f"V{self.dtype.itemsize}"), self.shape, self.strides)


layout = functools.lru_cache(4096)(Layout)


def dense_layout(dtype: DType, shape: tuple[int, ...]) -> Layout:
    strides = tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return layout(dtype, shape, strides, 0, True)


class DeviceArray:
    """A strided window on device memory. Slices and transposes are views; `np.asarray` waits and copies."""

    __slots__ = ("__weakref__", "layout", "memory")

    def __init__(self, memory: Memory, layout: Layout) -> None:
        self.memory, self.layout = memory, layout

    @property
    def dtype(self) -> DType:
        return self.layout.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        return self.layout.strides

    @property
    def flags(self) -> Flags:
        return self.layout.flags

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def address(self) -> int:
        return self.memory.address + self.layout.offset

    @property
    def T(self) -> DeviceArray:
        return self.transpose()

    def __repr__(self) -> str:
        return f"<sdfg.DeviceArray {self.dtype.name}{list(self.shape)}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[DeviceArray]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> DeviceArray:
        items = key if isinstance(key, tuple) else (key,)
        for item in items:
            if isinstance(item, bool) or not isinstance(item, int | np.integer | slice | EllipsisType | None):
                raise IndexError(
                    f"a device array takes integers, slices, ... and None as indices; got {type(item).__name__}. "
                    "Index with arrays inside a jitted function"
                )
        whole = items if any(item is ... for item in items) else (*items, ...)  # so that no element is read
        return self._derived("__getitem__", whole)

    def transpose(self, *axes: Any) -> DeviceArray:
        return self._derived("transpose", *axes)

    def reshape(self, *shape: Any) -> DeviceArray:
        """A view. Raises ValueError where NumPy would have to copy."""
        return self._derived("reshape", *shape, copy=False)

    def view(self, dtype: Any) -> DeviceArray:
        """A complex array as one of its parts' dtype, or the other way round. The last axis changes its length."""
        new = np.dtype(dtype)
        if "c" not in (new.kind, self.dtype.kind) or np.finfo(new).dtype != np.finfo(self.dtype).dtype:
            raise TypeError(
                f"only complex numbers and their parts can be viewed as each other; got {self.dtype} and {new}"
            )
        outline = self.layout.outline().view(f"V{new.itemsize}")
        return DeviceArray(
            self.memory, layout(new, outline.shape, outline.strides, self.layout.offset, self.flags.writeable)
        )

    def _derived(self, method: str, *arguments: Any, **options: Any) -> DeviceArray:
        view = getattr(self.layout.outline(), method)(*arguments, **options)
        shift = view.ctypes.data - _NOWHERE.ctypes.data if view.size else 0
        return self.window(view.shape, view.strides, shift, self.flags.writeable)

    def window(self, shape: tuple[int, ...], strides: tuple[int, ...], shift: int, writeable: bool) -> DeviceArray:
        """A view that starts `shift` bytes on. The caller keeps it inside the memory."""
        return DeviceArray(self.memory, layout(self.dtype, shape, strides, self.layout.offset + shift, writeable))

    def wait(self) -> DeviceArray:
        """Block until the array has been computed, and raise if that failed."""
        self.memory.wait()
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array cannot become a NumPy array without a copy")
        if self.size == 0:
            return np.empty(self.wait().shape, dtype or self.dtype)
        first, end = span(self.layout)
        array = np.empty_like(self.layout.outline(), self.dtype)
        is_dense = all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, array.strides, strict=True))
        raw = array.ravel("K").view(np.uint8) if is_dense else np.empty(end - first, np.uint8)
        self.memory.read(self.layout.offset + first, raw)
        if not is_dense:
            array[...] = np.ndarray(self.shape, self.dtype, raw, -first, self.strides)
        return np.asarray(array, dtype)

    def item(self) -> Any:
        return np.asarray(self).item()

    def __eq__(self, other: object) -> Any:
        """By value, on the host, as a NumPy array on the left compares. The default would be by identity."""
        return np.asarray(self) == other

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != other

    def __format__(self, specification: str) -> str:
        return format(np.asarray(self), specification) if specification else repr(self)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __index__(self) -> int:
        return np.asarray(self).__index__()

    def __float__(self) -> float:
        return float(np.asarray(self))

    if not TYPE_CHECKING:  # or every name would pass for an attribute

        def __getattr__(self, name):
            advice = f". {_ADVICE}" if hasattr(np.ndarray, name) else ""
            raise AttributeError(f"a device array has no attribute {name!r}{advice}")


def _refusal(sign: str, is_binary: bool) -> Callable[..., Any]:
    def refuse(_: DeviceArray, *others: object) -> Any:
        if is_binary and type(others[0]) not in (DeviceArray, bool, int, float, complex, list, tuple):
            return NotImplemented  # a traced array or one of NumPy's takes over
        raise TypeError(f"a device array does not support {sign}. {_ADVICE}")

    return refuse


for _name, _sign in (_BINARY | _OTHERS).items():
    setattr(DeviceArray, f"__{_name}__", _refusal(_sign, _name in _BINARY))


def span(of: Layout) -> tuple[int, int]:
    """The first byte of an array that is not empty and the one past its last, counted from its first element."""
    first, end = byte_bounds(of.outline())
    return first - _NOWHERE.ctypes.data, end - _NOWHERE.ctypes.data
