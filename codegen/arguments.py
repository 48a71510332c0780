"""Turning whatever a caller passes into aligned NumPy arrays in native byte order."""

import contextlib
import ctypes
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from sdfg.errors import UnsupportedError
from sdfg.ir.types import BFLOAT16

AnyArray: TypeAlias = NDArray[Any]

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

    def __dlpack__(self, **options: Any) -> object:
        capsule = self.tensor.__dlpack__(**options)
        name = _capsule_name(capsule)
        code = ctypes.c_uint8.from_address(capsule_pointer(capsule, name) + _DLPACK_TYPE_OFFSETS[name])
        if code.value == _DLPACK_BFLOAT:
            code.value, self.relabelled = _DLPACK_UNSIGNED, True
        return capsule


def as_array(value: Any) -> Any:
    """A NumPy array on the memory of a DLPack tensor. Anything else is returned as it is."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return value
    if getattr(value, "requires_grad", False):
        raise TypeError("got a tensor that requires gradients, which sdfg does not compute; pass tensor.detach()")
    if value.__dlpack_device__()[0] != _DLPACK_CPU:
        raise TypeError("got a tensor that is not in the CPU's memory; move it there first")
    exporter = _Exporter(value)
    array = np.from_dlpack(exporter)
    return array.view(BFLOAT16) if exporter.relabelled else array


def is_plain(value: Any) -> bool:
    """Can it be bound as it is?"""
    if isinstance(value, np.ndarray):
        return value.flags.aligned and value.dtype.isnative
    return not hasattr(value, "__dlpack__")


@contextlib.contextmanager
def made_plain(values: Mapping[str, Any], written: Collection[str]) -> Iterator[dict[str, Any]]:
    """Plain stand-ins for the values. What is written to a stand-in that is a copy goes back afterwards."""
    values = {name: as_array(value) for name, value in values.items()}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    families: dict[object, dict[str, AnyArray]] = defaultdict(dict)
    for name, array in arrays.items():
        if not is_plain(array):
            families[id(_owner(array)), array.dtype, _address(array) % array.itemsize][name] = array
    copies: dict[str, AnyArray] = {}
    for family in families.values():
        copies |= _copied_together(family)
    for name in copies:
        for other in arrays.keys() - {name}:
            parted = other not in copies or _owner(copies[name]) is not _owner(copies[other])
            if parted and (name in written or other in written) and np.shares_memory(arrays[name], arrays[other]):
                raise overlap_error(name, other)
    yield values | copies
    for name in copies.keys() & written:
        arrays[name][...] = copies[name]


def overlap_error(first: str, second: str) -> UnsupportedError:
    return UnsupportedError(
        f"the arguments {first!r} and {second!r} overlap in memory, one of them is written, and their elements do "
        "not line up (in dtype, byte order or alignment). Pass a copy of the one that is only read"
    )


def _copied_together(family: Mapping[str, AnyArray]) -> dict[str, AnyArray]:
    """Copies that keep the strides and the distances, so that they overlap just as the originals do."""
    lows, highs = zip(*map(byte_bounds, family.values()), strict=True)
    memory = np.empty((max(highs) - min(lows)) // 8 + 1, np.int64)
    copies = {}
    for name, array in family.items():
        dtype = array.dtype.newbyteorder("=")
        if array.size == 0 or any(stride % array.itemsize for stride in array.strides):
            copies[name] = np.empty(array.shape, dtype)
        else:
            copies[name] = np.ndarray(array.shape, dtype, memory, _address(array) - min(lows), array.strides)
        copies[name][...] = array
        copies[name].flags.writeable = array.flags.writeable
    return copies


def _owner(array: AnyArray) -> object:
    return array if array.base is None else array.base


def _address(array: AnyArray) -> int:
    return array.ctypes.data
