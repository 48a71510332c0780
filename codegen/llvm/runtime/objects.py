"""Where the fields of CPython's and NumPy's objects lie, in words, as their C headers declare them."""

import ctypes
import struct
import sys
from collections.abc import Iterator
from enum import IntEnum
from types import CellType
from typing import Any

import numpy as np

from sdfg.codegen.llvm.runtime.words import WORD_BYTES

_NUMPY_ABI = 2
_HEAD = object.__basicsize__ // WORD_BYTES

TYPE = _HEAD - 1
TYPE_FLAGS = _HEAD + 19
LENGTH = _HEAD  # of a tuple or a list
TUPLE_ITEMS = tuple.__basicsize__ // WORD_BYTES
BYTES_DATA = bytes.__basicsize__ // WORD_BYTES
FLOAT_VALUE = _HEAD
CELL_CONTENTS = _HEAD
FUNCTION_FIELDS = {"__code__": _HEAD + 4, "__defaults__": _HEAD + 5, "__kwdefaults__": _HEAD + 6}
DTYPE_IDENTITY = _HEAD + 1  # kind, character, byte order and type number

INT_MASK = 0xFFFF_FFFF  # the half of a word that a C `int` takes


class ArrayField(IntEnum):
    DATA = _HEAD
    NDIM = _HEAD + 1  # an int
    SHAPE = _HEAD + 2
    STRIDES = _HEAD + 3
    DTYPE = _HEAD + 5
    FLAGS = _HEAD + 6  # an int
    MEMORY_HANDLER = _HEAD + 9


class ArrayFlag(IntEnum):
    C_CONTIGUOUS = 0x1
    OWNS_DATA = 0x4
    ALIGNED = 0x100
    WRITEABLE = 0x400


class NumpyFunction(IntEnum):
    """Places in the table of NumPy's C interface."""

    ABI_VERSION = 0
    SCALAR = 60
    PACK = 65
    NEW_FROM_DESCR = 94
    SET_BASE_OBJECT = 282
    MEMORY_HANDLER = 305


def word(address: int, index: int) -> int:
    return ctypes.c_int64.from_address(address + index * WORD_BYTES).value


def check_layouts(numpy_functions: int) -> None:
    """Read each field of an object whose contents are known, so that an unknown version cannot corrupt memory."""

    def numpy_call(function: NumpyFunction, result: type) -> Any:
        return ctypes.PYFUNCTYPE(result)(word(numpy_functions, function))()

    def holds() -> Iterator[bool]:
        """One at a time, since a field is followed only once it is known to be right."""
        yield sys.implementation.name == "cpython" and sys.byteorder == "little" and struct.calcsize("P") == WORD_BYTES
        yield numpy_call(NumpyFunction.ABI_VERSION, ctypes.c_uint) >> 24 == _NUMPY_ABI
        text, number, array = b"8 bytes.", 0.1, np.empty((2, 3), np.int32)
        pair, cell, function = (text, number), CellType(number), lambda first=0, *, second=1: None
        fields = [
            (pair, TYPE, id(tuple)),
            (pair, LENGTH, 2),
            (pair, TUPLE_ITEMS + 1, id(number)),
            (Exception, TYPE_FLAGS, Exception.__flags__),
            (text, BYTES_DATA, struct.unpack("q", text)[0]),
            (number, FLOAT_VALUE, np.float64(number).view(np.int64)),
            (cell, CELL_CONTENTS, id(number)),
            *((function, field, id(getattr(function, name))) for name, field in FUNCTION_FIELDS.items()),
            (array, ArrayField.DATA, array.ctypes.data),
            (array, ArrayField.DTYPE, id(array.dtype)),
            (array, ArrayField.MEMORY_HANDLER, id(numpy_call(NumpyFunction.MEMORY_HANDLER, ctypes.py_object))),
        ]
        yield from (word(id(holder), field) == value for holder, field, value in fields)
        yield word(id(array), ArrayField.NDIM) & INT_MASK == array.ndim
        yield word(id(array), ArrayField.FLAGS) & INT_MASK == array.flags.num
        yield word(id(array.dtype), DTYPE_IDENTITY) >> 32 == array.dtype.num
        yield word(word(id(array), ArrayField.SHAPE), 0) == array.shape[0]
        yield word(word(id(array), ArrayField.STRIDES), 0) == array.strides[0]

    if not all(holds()):
        raise ImportError(
            f"sdfg does not know how the objects of Python {sys.version.split()[0]} and NumPy {np.__version__} lie in "
            f"memory. It needs a 64-bit little-endian CPython and NumPy {_NUMPY_ABI}; if you have those, upgrade sdfg"
        )
