"""Atomics, prints and calls of routines, which never run in vector lanes."""

import hashlib

from sdfg.codegen.llvm.emit import memory
from sdfg.codegen.llvm.emit.tasklets import Tasklets
from sdfg.codegen.llvm.writer import Value
from sdfg.codegen.loops import Call
from sdfg.codegen.printing import printf_call
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.threads import Atomic, Print
from sdfg.ir.types import FLOAT64, INT64, kind

# LLVM's names, where they differ from the IR's: by the function and the kind of dtype.
_OPERATIONS = {
    ("add", "f"): "fadd",
    ("min", "u"): "umin",
    ("max", "u"): "umax",
    **{("exchange", kind): "xchg" for kind in "iuf"},
}


def emit_atomic(tasklets: Tasklets, atomic: Atomic) -> None:
    function, writer, target, count = tasklets.function, tasklets.writer, atomic.target, len(atomic.operands)
    values = tasklets.evaluate((*atomic.operands, *memory.given_indices(target)), atomic.source)
    pointer = memory.address(function, target, values[count:], atomic.source).pointer
    if target.combine == "compare_exchange":
        pair = writer.assign(f"cmpxchg ptr {pointer}, {values[0]}, {values[1]} monotonic monotonic")
        text = f"extractvalue {{{values[0].type}, i1}} {pair}, 0"
    else:
        operation = _OPERATIONS.get((target.combine or "", kind(target.dtype)), target.combine)
        text = f"atomicrmw {operation} ptr {pointer}, {values[0]} monotonic"
    old = writer.value(text, target.dtype, 1)
    memory.store(function, atomic.old, memory.address(function, atomic.old, (), None), old)


def emit_call(tasklets: Tasklets, call: Call) -> None:
    function, writer = tasklets.function, tasklets.writer

    def word(argument: Memlet | Expr) -> Value:
        if isinstance(argument, Expr):
            return tasklets.evaluate((argument,), call.source)[0]
        return writer.value(f"ptrtoint ptr {memory.address(function, argument, (), None).pointer} to i64", INT64, 1)

    result = Value(writer.call("i64", call.routine, [str(word(argument)) for argument in call.arguments]), INT64, 1)
    if call.result is not None:
        memory.store(function, call.result, memory.address(function, call.result, (), None), result)


def emit_print(tasklets: Tasklets, statement: Print) -> None:
    writer = tasklets.writer
    text, arguments = printf_call(statement, "ll", FLOAT64)
    name, escaped = f"@text.{hashlib.sha256(text).hexdigest()}", "".join(f"\\{byte:02X}" for byte in (*text, 0))
    writer.declarations |= {
        f'{name} = private constant [{len(text) + 1} x i8] c"{escaped}"',
        "declare i32 @printf(ptr, ...)",
    }
    values = "".join(f", {value}" for value in tasklets.evaluate(arguments, statement.source))
    writer.assign(f"call i32 (ptr, ...) @printf(ptr {name}{values})")
    writer.call("i32", "fflush", ["ptr null"])
