"""Other libraries' tensors as NumPy arrays, through DLPack, and complex arrays as real ones."""

import ctypes
import inspect
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from sdfg.ir.types import DTYPES

_DLPACK_HOST_MEMORY = (1, 3, 11, 13)  # plain, pinned by CUDA or ROCm, and managed by CUDA
_DLPACK_UNSIGNED, _DLPACK_BFLOAT = 1, 4
_DLPACK_READ_ONLY, _DLPACK_IS_COPIED = 1, 2
_DLPACK_MAJOR_VERSION = 1

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """The start of a `DLTensor`."""

    _fields_ = (("data", ctypes.c_void_p), ("device_and_rank", ctypes.c_int32 * 3), ("type_code", ctypes.c_uint8))


class _Versioned(ctypes.Structure):
    """The start of a `DLManagedTensorVersioned`. Another major version may lay its tensor out differently."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("owner_and_deleter", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


class _Exporter:
    """Passes a DLPack tensor on to NumPy, with bfloat16, which NumPy would refuse, relabelled as uint16.

    A copy becomes read-only, since what is written to it would be lost.
    """

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.relabelled = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.tensor.__dlpack__(**options)
        name = _capsule_name(capsule)
        address = capsule_pointer(capsule, name)
        if name == b"dltensor":
            self._relabel(_Tensor.from_address(address))
        elif name == b"dltensor_versioned":
            managed = _Versioned.from_address(address)
            if managed.version[0] == _DLPACK_MAJOR_VERSION:
                self._relabel(managed.tensor)
                managed.flags |= _DLPACK_READ_ONLY if managed.flags & _DLPACK_IS_COPIED else 0
        return capsule

    def _relabel(self, tensor: _Tensor) -> None:
        if tensor.type_code == _DLPACK_BFLOAT:
            tensor.type_code, self.relabelled = _DLPACK_UNSIGNED, True


def is_ndarray(value: Any) -> TypeGuard[NDArray[Any]]:
    """By its real class. A proxy may pass `isinstance`, but lacks the fields that native code reads."""
    return issubclass(type(value), np.ndarray)


def exports(value: Any) -> bool:
    """Can it serve where an array is expected? NumPy's newer scalars speak DLPack too, but are numbers."""
    return hasattr(value, "__dlpack__") and not isinstance(value, np.generic | type)


def is_tensor(value: Any) -> bool:
    """Is it an array, where it might be anything? An object that forwards through `__getattr__` may be more."""
    claims = isinstance(value, np.ndarray) or hasattr(type(value), "__dlpack__")
    return (claims or inspect.getattr_static(value, "__dlpack__", None) is not None) and exports(value)


def as_array(value: Any) -> Any:
    """A NumPy array on the memory of a DLPack tensor. Anything else is returned as it is."""
    if is_ndarray(value) or not exports(value):
        return value
    if getattr(value, "requires_grad", False):
        raise TypeError("got a tensor that requires gradients, which sdfg does not compute; pass tensor.detach()")
    if value.__dlpack_device__()[0] not in _DLPACK_HOST_MEMORY:
        raise TypeError("got a tensor that is not in the CPU's memory; move it there first")
    exporter = _Exporter(value)
    array = np.from_dlpack(exporter)
    return array.view(DTYPES["bfloat16"]) if exporter.relabelled else array


PARTS = {np.dtype(f"{order}c{2 * size}"): np.dtype(f"{order}f{size}") for order in "<>" for size in (4, 8)}


def as_pairs(array: Any) -> Any:
    """A complex array's memory as reals, with a last axis for the real and the imaginary part."""
    return array[..., None].view(PARTS[array.dtype])


def from_pairs(pairs: Any, dtype: Any) -> Any:
    return pairs.view(dtype)[..., 0]
