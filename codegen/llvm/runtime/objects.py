"""Where the fields of CPython's and NumPy's objects lie, in words, as their C headers declare them."""

from enum import IntEnum

from sdfg.codegen.llvm.runtime.words import WORD_BYTES

_HEAD = object.__basicsize__ // WORD_BYTES

TYPE = _HEAD - 1
TYPE_FLAGS = _HEAD + 19
LENGTH = _HEAD  # of a tuple or a list
TUPLE_ITEMS = tuple.__basicsize__ // WORD_BYTES
LIST_ITEMS = _HEAD + 1  # holds the address of the items
BYTES_DATA = bytes.__basicsize__ // WORD_BYTES
FLOAT_VALUE = _HEAD
CELL_CONTENTS = _HEAD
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

    SCALAR = 60
    PACK = 65
    NEW_FROM_DESCR = 94
