"""`sdfg_launch(launch)`: allocate a call's results, run its code, and return them as Python objects.

A launch is an array of words: the fields of `Launch`, those of `Result` for each result, and then whatever these
refer to by its place in the array, the frame included.
"""

from enum import IntEnum

from sdfg.codegen.llvm.runtime.interrupts import CALLER, Signals, interrupted
from sdfg.codegen.llvm.runtime.objects import INT_MASK, TUPLE_ITEMS, ArrayField, ArrayFlag, NumpyFunction
from sdfg.codegen.llvm.runtime.words import Code, Module, Word
from sdfg.codegen.lowered import BOUNDS, OUT_OF_MEMORY

LONG_WORK = 20_000  # cycles; below this, letting go of the GIL costs more than other threads gain


class Launch(IntEnum):
    RUN = 0
    ERRORS = 1  # a tuple with the exception class of each status, and a function of the bounds for its message
    WORK = 2
    FRAME = 3  # a place
    RESULTS = 4  # how many


class Result(IntEnum):
    DTYPE = 0
    SLOT = 1  # the place in the frame for its address
    NDIM = 2  # SCALAR for a NumPy scalar
    RECORD = 3  # the place of its block's address, which its sizes and then its strides in bytes follow
    BYTES = 4  # LATE if the code takes the block, and fills in the record
    VALUE = 5  # the bits of a scalar
    ZEROED = 6  # whether its block must hold zeros


SCALAR = LATE = -1
ALLOCATORS = ("sdfg_allocate_zeros", "sdfg_allocate")


class Python(IntEnum):
    """The words of `sdfg_python`: addresses that differ from process to process."""

    NUMPY_FUNCTIONS = 0
    ARRAY_TYPE = 1
    MEMORY_HANDLER = 2
    NONE = 3


def define(module: Module) -> None:
    module.data("sdfg_python", len(Python))
    with module.function("sdfg_launch", 1) as (code, launch):
        _launch(code, launch)
    with module.function("sdfg_fail_outside", 4) as (code, frame, status, index, size):
        earlier = frame.update(0, "xchg", status)
        with code.if_(earlier):  # the bounds must go with the status, so those of the first thread stay
            frame.publish(0, earlier)
            code.return_()
        frame[BOUNDS], frame[BOUNDS + 1] = index, size


def _launch(code: Code, launch: Word) -> None:
    count, frame = launch[Launch.RESULTS], launch.at(launch[Launch.FRAME])
    status, failed, raised = code.variable(OUT_OF_MEMORY), code.label(), code.label()
    with code.range(0, count) as index:
        result = _result(launch, index)
        record, data = launch.at(result[Result.RECORD]), code.variable(result.at(Result.VALUE))
        with code.if_(result[Result.BYTES].equals(LATE)):
            data.set(record)
        with code.if_(result[Result.NDIM].differs(SCALAR) & result[Result.BYTES].differs(LATE)):
            allocate = result[Result.ZEROED].choose(*(code.function(name, 1) for name in ALLOCATORS))
            data.set(allocate(result[Result.BYTES]))
            code.goto_if(data.equals(0), failed)
            record[0] = data
        launch[result[Result.SLOT]] = data

    frame[CALLER] = code.call("PyThread_get_thread_ident")
    thread_state = code.variable(0)
    with code.if_(launch[Launch.WORK] >= LONG_WORK):
        thread_state.set(code.call("PyEval_SaveThread"))
    status.set(launch[Launch.RUN](frame) & INT_MASK)
    with code.if_(thread_state):
        code.call("PyEval_RestoreThread", thread_state)
    with code.if_(interrupted(code, frame)):
        code.data("sdfg_signals").publish(Signals.RAISED, 0)
        code.goto(raised)
    code.goto_if(status, failed)
    _return_results(code, launch, raised)

    code.place(failed)
    error = launch[Launch.ERRORS][status + TUPLE_ITEMS]
    bounds = code.stack(2)
    for place in range(2):
        bounds[place] = code.call("PyLong_FromLongLong", frame[BOUNDS + place])
    with code.if_(bounds[0].differs(0) & bounds[1].differs(0)):  # or else a MemoryError is set, as below
        message = code.call("PyObject_Vectorcall", error[TUPLE_ITEMS + 1], bounds, 2, 0)
        with code.if_(message):
            code.call("PyErr_SetObject", error[TUPLE_ITEMS], message)
            code.call("Py_DecRef", message)
    for place in range(2):
        code.call("Py_DecRef", bounds[place])
    code.place(raised)
    with code.range(0, count) as index:
        code.call("sdfg_release", launch[_result(launch, index)[Result.RECORD]])


def _result(launch: Word, index: Word) -> Word:
    return launch.at(index * len(Result) + len(Launch))


def _new_array(code: Code, launch: Word, result: Word) -> Word:
    """An ordinary array that takes over the result's block, and gives it back to the pool through its memory handler.

    A late result that the code did not come to make has no block, and NumPy makes an empty array of its own.
    """
    python, record = code.data("sdfg_python"), launch.at(result[Result.RECORD])
    dtype, ndim, data, shape = result[Result.DTYPE], result[Result.NDIM], record[0], record.at(1)
    code.call("Py_IncRef", dtype)
    new = python[Python.NUMPY_FUNCTIONS][NumpyFunction.NEW_FROM_DESCR]
    flags = data.choose(ArrayFlag.WRITEABLE, 0)
    array = new(python[Python.ARRAY_TYPE], dtype, ndim, shape, shape.at(ndim), data, flags, 0)
    with code.if_(array.differs(0) & data.differs(0)):
        code.call("Py_IncRef", python[Python.MEMORY_HANDLER])
        array[ArrayField.MEMORY_HANDLER] = python[Python.MEMORY_HANDLER]
        array[ArrayField.FLAGS] |= ArrayFlag.OWNS_DATA
        record[0] = 0
    return array


def _return_results(code: Code, launch: Word, raised: object) -> None:
    python, count = code.data("sdfg_python"), launch[Launch.RESULTS]
    with code.if_(count.equals(0)):
        code.call("Py_IncRef", python[Python.NONE])
        code.return_(python[Python.NONE])
    several = code.variable(0)
    with code.if_(count > 1):
        several.set(code.call("PyTuple_New", count))
        code.goto_if(several.equals(0), raised)
    with code.range(0, count) as index:
        result = _result(launch, index)
        value = code.variable(0)
        with code.if_(result[Result.NDIM].differs(SCALAR)):
            value.set(_new_array(code, launch, result))
        with code.if_(result[Result.NDIM].equals(SCALAR)):
            new = python[Python.NUMPY_FUNCTIONS][NumpyFunction.SCALAR]
            value.set(new(result.at(Result.VALUE), result[Result.DTYPE], 0))
        with code.if_(value.equals(0)):
            code.call("Py_DecRef", several)
            code.goto(raised)
        with code.if_(several.equals(0)):
            code.return_(value)
        several[index + TUPLE_ITEMS] = value
    code.return_(several)
