"""The atomics and prints of work-item kernels, which always run one work-item at a time."""

import hashlib

from sdfg.codegen.llvm.emit import memory
from sdfg.codegen.llvm.emit.tasklets import Tasklets
from sdfg.codegen.printing import printf_call
from sdfg.ir.threads import Atomic, Print
from sdfg.ir.types import FLOAT64, kind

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
