"""Writes one LLVM function as text, which is many times quicker than building it with `llvmlite.ir`."""

import functools
import itertools
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.math.primitives import integer_dtype
from sdfg.ir.expr import Constant
from sdfg.ir.interning import remembered
from sdfg.ir.types import BOOL, FLOAT32, FLOAT64, DType

UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 2000}'
_NOT_BY_SIZE = {BOOL: "i1", FLOAT32: "float", FLOAT64: "double"}


@functools.cache
def llvm_type(dtype: DType, lanes: int = 1) -> str:
    """The type in registers. The 16-bit floats are held as i16."""
    element = _NOT_BY_SIZE.get(dtype, f"i{8 * dtype.itemsize}")
    return element if lanes == 1 else f"<{lanes} x {element}>"


def type_suffix(dtype: DType, lanes: int) -> str:
    """The type as the names of intrinsics spell it."""
    element = f"{'f' if dtype in (FLOAT32, FLOAT64) else 'i'}{8 * dtype.itemsize}"
    return element if lanes == 1 else f"v{lanes}{element}"


class Value(NamedTuple):
    """A register or a literal. One lane is a scalar."""

    text: str
    dtype: DType
    lanes: int

    @property
    def type(self) -> str:
        return llvm_type(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


class Writer:
    """The body of one function. `declarations` holds the lines that its module needs at the top level."""

    def __init__(self, cpu: Cpu, declarations: set[str]) -> None:
        self.cpu = cpu
        self.declarations = declarations
        self.lines: list[str] = []
        self.block = "entry"
        self.literals: dict[Value, Constant] = {}  # what `constant` has made
        self._allocas: list[str] = []
        self._numbers = itertools.count()

    def line(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def register(self) -> str:
        """A fresh name, for a value that is used before the line that assigns it."""
        return f"%v{next(self._numbers)}"

    def assign(self, text: str) -> str:
        register = self.register()
        self.lines.append(f"  {register} = {text}")
        return register

    def value(self, text: str, dtype: DType, lanes: int) -> Value:
        return Value(self.assign(text), dtype, lanes)

    def label(self, stem: str) -> str:
        """A fresh label, without its `%`."""
        return f"{stem}.{next(self._numbers)}"

    def start(self, label: str) -> None:
        """Open a block. The one before must have ended in a branch or a return."""
        self.lines.append(f"{label}:")
        self.block = label

    def alloca(self, type_text: str, align: int) -> str:
        register = self.register()
        self._allocas.append(f"  {register} = alloca {type_text}, align {align}")
        return register

    def call(self, return_type: str, name: str, typed_arguments: Sequence[str]) -> str:
        """Declare and call `name` (without its `@`). Gives the result's register, or "" for void."""
        types = ", ".join(map(_leading_type, typed_arguments))
        self.declarations.add(f"declare {return_type} @{name}({types})")
        text = f"call {return_type} @{name}({', '.join(typed_arguments)})"
        if return_type != "void":
            return self.assign(text)
        self.line(text)
        return ""

    def constant(self, constant: Constant, lanes: int = 1) -> Value:
        scalar = Value(_literal(constant), constant.dtype, 1)
        value = scalar if lanes == 1 else Value(f"splat ({scalar})", constant.dtype, lanes)
        self.literals[value] = constant
        return value

    def opaque(self, value: Value) -> Value:
        """The same int64, of which LLVM knows nothing."""
        return self.value(f'call i64 asm "", "=r,0"({value})', value.dtype, 1)

    def splat(self, value: Value, lanes: int) -> Value:
        """A scalar in every lane. A value that has these lanes already is given back."""
        if value.lanes == lanes:
            return value
        if value in self.literals:
            return self.constant(self.literals[value], lanes)
        assert value.lanes == 1, f"cannot splat {value} to {lanes} lanes"
        vector = llvm_type(value.dtype, lanes)
        first = self.assign(f"insertelement {vector} poison, {value}, i32 0")
        text = f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        return self.value(text, value.dtype, lanes)

    def shuffle(self, first: Value, second: Value | None, indices: Iterable[int]) -> Value:
        """Pick lanes from two values of one type, laid end to end. One index gives a scalar."""
        picks = list(indices)
        sources = (first, first if second is None else second)
        if len(picks) == 1:
            source, lane = sources[picks[0] // first.lanes], picks[0] % first.lanes
            return source if source.lanes == 1 else self.value(f"extractelement {source}, i32 {lane}", first.dtype, 1)
        left, right = map(self._as_vector, sources)
        mask = ", ".join(f"i32 {pick}" for pick in picks)
        return self.value(f"shufflevector {left}, {right}, <{len(picks)} x i32> <{mask}>", first.dtype, len(picks))

    def joined(self, parts: Sequence[Value]) -> Value:
        """Vectors of one length, end to end. The last is repeated to make a power of two of them."""
        while len(parts) > 1:
            pairs = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
            parts = [self.shuffle(first, second, range(2 * first.lanes)) for first, second in pairs]
        return parts[0]

    def any(self, mask: Value, compared: DType = BOOL) -> str:
        """An i1 that says whether any lane of a bool value is set. It may have come from values like `compared`."""
        if mask.lanes == 1:
            return mask.text
        native = self.cpu.vector_bytes // compared.itemsize
        if mask.lanes > native and not self.cpu.avx512:  # or LLVM packs the registers' lanes, which takes longer
            dtype = integer_dtype(compared)
            bits = self.value(f"sext {mask} to {llvm_type(dtype, mask.lanes)}", dtype, mask.lanes)
            while bits.lanes > native:
                half = bits.lanes // 2
                low, high = (self.shuffle(bits, None, range(start, start + half)) for start in (0, half))
                bits = self.value(f"or {low}, {high.text}", dtype, half)
            mask = self.value(f"icmp slt {bits}, zeroinitializer", BOOL, native)
        return self.call("i1", f"llvm.vector.reduce.or.v{mask.lanes}i1", [str(mask)])

    def define(self, header: str) -> str:
        """The whole function. `header` is such as `void @name(ptr %data)`."""
        return "\n".join((f"define {header} {{", "entry:", *self._allocas, *self.lines, "}", ""))

    def _as_vector(self, value: Value) -> str:
        if value.lanes > 1:
            return str(value)
        vector = f"<1 x {value.type}>"
        return f"{vector} {self.assign(f'insertelement {vector} poison, {value}, i32 0')}"


@remembered
def _leading_type(argument: str) -> str:
    return argument[: argument.index(">") + 1] if argument.startswith("<") else argument.partition(" ")[0]


@remembered
def _literal(constant: Constant) -> str:
    if constant.dtype in (FLOAT32, FLOAT64):
        return "0x" + struct.pack(">d", float(constant.value)).hex().upper()  # a float is written as a double too
    if constant.dtype == BOOL:
        return "true" if constant.bits else "false"
    return str(constant.bits)
