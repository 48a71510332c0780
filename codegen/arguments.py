"""Turning whatever a caller passes into aligned NumPy arrays in native byte order."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from sdfg.arrays import as_array, exports, is_ndarray
from sdfg.errors import UnsupportedError

AnyArray: TypeAlias = NDArray[Any]


def is_plain(value: Any) -> bool:
    """Can it be bound as it is?"""
    if is_ndarray(value):
        return value.flags.aligned and value.dtype.isnative
    return not exports(value)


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
