"""Other libraries' tensors as NumPy arrays, through DLPack, and complex arrays as real ones."""

import ctypes
from typing import Any

import numpy as np

from sdfg.ir.types import DTYPES

_DLPACK_CPU = 1
_DLPACK_UNSIGNED, _DLPACK_BFLOAT = 1, 4
_DLPACK_TYPE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}  # of the type's code, by the capsule's name

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Exporter:
    """Passes a DLPack tensor on to NumPy, with bfloat16, which NumPy would refuse, relabelled as uint16."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.relabelled = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.tensor.__dlpack__(**options)
        name = _capsule_name(capsule)
        code = ctypes.c_uint8.from_address(capsule_pointer(capsule, name) + _DLPACK_TYPE_OFFSETS[name])
        if code.value == _DLPACK_BFLOAT:
            code.value, self.relabelled = _DLPACK_UNSIGNED, True
        return capsule


def is_tensor(value: Any) -> bool:
    """Is it some library's array? NumPy's scalars speak DLPack too in its newer versions, but are numbers."""
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.generic)


def as_array(value: Any) -> Any:
    """A NumPy array on the memory of a DLPack tensor. Anything else is returned as it is."""
    if isinstance(value, np.ndarray) or not is_tensor(value):
        return value
    if getattr(value, "requires_grad", False):
        raise TypeError("got a tensor that requires gradients, which sdfg does not compute; pass tensor.detach()")
    if value.__dlpack_device__()[0] != _DLPACK_CPU:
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
