"""Built-in functions that make the views which jitted functions return, several times quicker than NumPy's own.

    sdfg_window(base, shape, strides, offset, writeable)      strides and offset are in bytes
    sdfg_from_pairs(base, dtype)                              each row of the last axis becomes one element

Each gets as `self` a Python function that does the same, for a base that is not a plain, aligned array.
"""

from sdfg.codegen.llvm.runtime.launch import Python
from sdfg.codegen.llvm.runtime.objects import INT_MASK, LENGTH, TUPLE_ITEMS, TYPE, ArrayField, ArrayFlag, NumpyFunction
from sdfg.codegen.llvm.runtime.words import Code, Module, Word


def define(module: Module) -> None:
    with module.function("sdfg_window", 4) as (code, general, arguments, count, names):
        base = _plain_base(code, general, arguments, count, names)
        ndim = arguments[1][LENGTH]
        shape, strides = (_integers(code, arguments[place], ndim) for place in (1, 2))
        data = base[ArrayField.DATA] + code.call("PyLong_AsSsize_t", arguments[3])
        flags = code.call("PyLong_AsSsize_t", arguments[4]).choose(ArrayFlag.WRITEABLE, 0)
        _return_view(code, base, base[ArrayField.DTYPE], (ndim, shape, strides, data), flags)
    with module.function("sdfg_from_pairs", 4) as (code, general, arguments, count, names):
        base = _plain_base(code, general, arguments, count, names)
        ndim = (base[ArrayField.NDIM] & INT_MASK) - 1
        layout = ndim, base[ArrayField.SHAPE], base[ArrayField.STRIDES], base[ArrayField.DATA]
        _return_view(code, base, arguments[1], layout, ArrayFlag.WRITEABLE)


def _plain_base(code: Code, general: Word, arguments: Word, count: Word, names: Word) -> Word:
    base, plain, other = arguments[0], code.label(), code.label()
    code.goto_if(base[TYPE].differs(code.data("sdfg_python")[Python.ARRAY_TYPE]), other)
    code.goto_if(base[ArrayField.FLAGS] & ArrayFlag.ALIGNED, plain)
    code.place(other)
    code.return_(code.call("PyObject_Vectorcall", general, arguments, count, names))
    code.place(plain)
    return base


def _integers(code: Code, items: Word, count: Word) -> Word:
    words = code.stack(count)
    with code.range(0, count) as index:
        words[index] = code.call("PyLong_AsSsize_t", items[index + TUPLE_ITEMS])
    return words


def _return_view(code: Code, base: Word, dtype: Word, layout: tuple[Word, ...], flags: Word | int) -> None:
    """`layout` is the rank, and the addresses of the sizes, the strides and the data."""
    python = code.data("sdfg_python")
    numpy = python[Python.NUMPY_FUNCTIONS]
    code.call("Py_IncRef", dtype)  # both of these calls take over a reference, even if they fail
    view = numpy[NumpyFunction.NEW_FROM_DESCR](
        python[Python.ARRAY_TYPE], dtype, *layout, base[ArrayField.FLAGS] & flags, 0
    )
    with code.if_(view):
        code.call("Py_IncRef", base)
        with code.if_(numpy[NumpyFunction.SET_BASE_OBJECT](view, base) & INT_MASK):
            code.call("Py_DecRef", view)
            code.return_(0)
    code.return_(view)
