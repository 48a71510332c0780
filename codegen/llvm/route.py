"""Turning one call into a route: native checks that another call is like it, and the way to that call's launch."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from types import CellType, FunctionType
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from sdfg.codegen.call import Call, Operand, hidden
from sdfg.codegen.llvm.assembler import Assembler, Register, Value
from sdfg.codegen.llvm.executable import Executable
from sdfg.codegen.llvm.runtime import objects
from sdfg.codegen.llvm.runtime.entry import Input, Operation
from sdfg.codegen.llvm.runtime.objects import ArrayField, ArrayFlag, NumpyFunction
from sdfg.codegen.llvm.runtime.process import RUNTIME
from sdfg.codegen.llvm.runtime.words import WORD_BYTES
from sdfg.ir.types import FLOAT64

ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "ABSENT"})()  # an argument that is not passed, or a missing key

_PY_EQ = 2


class Same(NamedTuple):
    """An argument that must be this object again, or an equal one if it is an int, a float or a string."""

    value: Any


class Watch(NamedTuple):
    """What must stay this very object: a dict's entry, a function's field, or (with the key None) a cell's contents."""

    holder: dict[Any, Any] | FunctionType | CellType
    key: Any
    value: Any

    @property
    def field(self) -> int:
        return objects.CELL_CONTENTS if self.key is None else objects.FUNCTION_FIELDS[self.key]

    def holds(self) -> bool:
        if isinstance(self.holder, dict):
            return self.holder.get(self.key, ABSENT) is self.value
        return objects.word(id(self.holder), self.field) == _identity(self.value)


Source: TypeAlias = str | Same | Any  # the argument or symbol that a position feeds, `Same`, or `ABSENT`


class Route(NamedTuple):
    code: bytes
    watches: Sequence[Watch]
    owned: object  # all that the code has the address of


def build(
    executable: Executable,
    call: Call,
    values: Mapping[str, Any],
    sources: Sequence[Source],
    watches: Sequence[Watch],
    finish: Callable[..., Any] | int | None,
    positional: int | None,
) -> Route:
    writer = _Writer(call)
    code = writer.code
    launch = code.reserve(len(executable.words))
    # With the count right and every passed position checked, the others must be absent.
    code.equal(Register(Input.COUNT), sum(source is not ABSENT for source in sources))
    if positional is not None:
        code.at_least(positional, Register(Input.POSITIONAL))
    for position, source in enumerate(sources):
        if source is not ABSENT:
            argument = code.load(Register(Input.ARGUMENTS), position)
            if isinstance(source, Same):
                writer.same(argument, source.value)
            else:
                writer.feed(source, argument, values[source])
    for watch in watches:
        writer.watch(watch)
    held = {name: value for name, value in values.items() if name not in writer.objects}
    for name, value in held.items():
        writer.feed(name, id(value), value)

    code.require([*call.sizes.guards, *executable.guards])
    writer.disjoint()
    code.fill(launch, map(code.evaluate, executable.words))
    del writer.code  # a cycle through the writer would keep the arrays of this call alive
    owned = (executable, tuple(sources), held, finish, [type(value) for value in values.values()])
    ending = 0 if finish is None else ~finish if isinstance(finish, int) else id(finish)
    return Route(code.finish(ending), tuple(watches), owned)


class _Writer:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.code = Assembler(call.definitions, self._measure)
        self.objects: dict[str, Value] = {}
        self._numbers: dict[str, Value] = {}  # given symbols, and the measurements that are not read off an array
        self._lists: dict[tuple[str, ArrayField], Value] = {}

    def feed(self, name: str, argument: Value, example: Any) -> None:
        if name in self.objects:
            return self.code.equal(argument, self.objects[name])
        self.objects[name] = argument
        self.code.expect(argument, objects.TYPE, id(type(example)))
        if name in self.call.given:
            self._numbers[name] = self.code.call(_python("PyLong_AsLongLong"), argument)
            self.code.at_least(self._numbers[name], 0)
        elif self.call.operands[name].number:
            self._number(self.call.operands[name], argument, example)
        else:
            self._array(self.call.operands[name], argument, example)

    def same(self, argument: Value, value: Any) -> None:
        if type(value) not in (int, float, str):
            return self.code.equal(argument, id(value))
        self.code.expect(argument, objects.TYPE, id(type(value)))
        if isinstance(value, float):  # by its bits, for the sake of NaN and -0.0
            self.code.expect(argument, objects.FLOAT_VALUE, objects.word(id(value), objects.FLOAT_VALUE))
        else:
            equal = self.code.call(_python("PyObject_RichCompare"), argument, id(value), _PY_EQ)
            self.code.call(_python("Py_DecRef"), equal)
            self.code.equal(equal, id(True))

    def watch(self, watch: Watch) -> None:
        if isinstance(watch.holder, dict):
            found = self.code.call(_python("PyDict_GetItem"), id(watch.holder), id(watch.key))
            self.code.equal(found, _identity(watch.value))
        else:
            self.code.expect(id(watch.holder), watch.field, _identity(watch.value))

    def disjoint(self) -> None:
        spans = sorted(self.call.disjoint, key=lambda span: not span.written)
        if len(spans) > 1:
            start = self.code.reserve(2 * len(spans))
            self.code.fill(start, [self.code.evaluate(end) for span in spans for end in (span.first, span.end)])
            test, written = RUNTIME.library.address("sdfg_disjoint"), sum(span.written for span in spans)
            self.code.equal(self.code.call(test, self.code.address(start), written, len(spans)), 1)

    def _array(self, operand: Operand, argument: Value, example: NDArray[Any]) -> None:
        if example.dtype.kind == "c":  # the program takes its parts, on one more axis
            self._numbers[hidden(operand.name, f"size {example.ndim}")] = 2
            self._numbers[hidden(operand.name, f"stride {example.ndim}")] = operand.array.itemsize
        flags = ArrayFlag.ALIGNED | ArrayFlag.C_CONTIGUOUS | (ArrayFlag.WRITEABLE if operand.written else 0)
        self.code.expect(argument, ArrayField.NDIM, example.ndim, objects.INT_MASK)
        self.code.expect(argument, ArrayField.FLAGS, example.flags.num, flags)
        dtype = self.code.load(argument, ArrayField.DTYPE)
        self.code.expect(dtype, objects.DTYPE_IDENTITY, objects.word(id(example.dtype), objects.DTYPE_IDENTITY))

    def _number(self, operand: Operand, argument: Value, example: Any) -> None:
        dtype = operand.container.dtype
        if issubclass(type(example), float) and dtype == FLOAT64:  # a proxy would pass `isinstance`
            address = self.code.compute(Operation.MULTIPLY_ADD, argument, 1, objects.FLOAT_VALUE * WORD_BYTES)
        else:
            address = self.code.address(self.code.reserve(1))
            failed = self.code.call(
                objects.word(RUNTIME.numpy_functions, NumpyFunction.PACK), id(dtype), address, argument
            )
            self.code.equal(self.code.compute(Operation.MOD, failed, 2), 0)  # the low bit of a C int, 0 or -1
        self._numbers[hidden(operand.name, "address")] = address

    def _measure(self, symbol: str) -> Value:
        if symbol in self._numbers:
            return self._numbers[symbol]
        name, _, measurement = symbol.partition("\0")
        if measurement == "address":
            return self.code.load(self.objects[name], ArrayField.DATA)
        what, axis = measurement.split()
        field = ArrayField.SHAPE if what == "size" else ArrayField.STRIDES
        if (name, field) not in self._lists:
            self._lists[name, field] = self.code.load(self.objects[name], field)
        return self.code.load(self._lists[name, field], int(axis))


def _identity(value: Any) -> int:
    return 0 if value is ABSENT else id(value)


def _python(function: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, function), ctypes.c_void_p).value or 0
