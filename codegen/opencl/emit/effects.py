"""The atomics and prints of work-item kernels."""

import contextlib

from sdfg.codegen.opencl.emit.arithmetic import stored_type
from sdfg.codegen.opencl.emit.memory import Memory
from sdfg.codegen.printing import printf_call
from sdfg.ir.expr import Apply, read
from sdfg.ir.threads import Atomic, Print
from sdfg.ir.types import FLOAT32, kind

# What OpenCL has for integers, by their size. All else is a loop around cmpxchg.
_BASIC = {"add": "add", "exchange": "xchg", "compare_exchange": "cmpxchg"}
_NATIVE = {4: _BASIC | {name: name for name in ("min", "max", "and", "or", "xor")}, 8: _BASIC}


def emit_atomic(memory: Memory, atomic: Atomic) -> None:
    writer, target, count = memory.writer, atomic.target, len(atomic.operands)
    texts = memory.evaluate(atomic.expressions, atomic.source)
    element, inside = memory.checked(target, texts[count:], atomic.source)
    function, dtype, space = target.combine or "", target.dtype, memory.place(target.container)[1]
    type, old = stored_type(dtype), memory.element(atomic.old)
    operands = [writer.hold(text, type) for text in texts[:count]]

    def updated(before: str) -> str:
        if function in ("exchange", "compare_exchange"):
            return operands[0] if count == 1 else f"{before} == {operands[0]} ? {operands[1]} : {before}"
        return writer.apply(Apply(dtype, function, (read(target), atomic.operands[0])), (before, operands[0]))

    with writer.block(f"if ({inside})") if inside else contextlib.nullcontext():
        if space not in ("global", "local"):
            writer.line(f"{old} = {element};")
            writer.line(f"{element} = {updated(old)};")
        elif kind(dtype) != "f" and function in _NATIVE[dtype.itemsize]:
            name = f"{memory.atomics(target)}_{_NATIVE[dtype.itemsize][function]}"
            writer.line(f"{old} = {name}(&{element}, {', '.join(operands)});")
        elif (dtype, function, space) == (FLOAT32, "add", "global") and memory.module.gpu.ptx:
            found = writer.name("found")
            instruction = f'"atom.global.add.f32 %0, [%1], %2;" : "=f"({found}) : "l"(&{element}), "f"({operands[0]})'
            writer.line(f'float {found}; __asm__ volatile({instruction} : "memory"); {old} = {found};')
        else:
            bits, seen, guess = "uint" if dtype.itemsize == 4 else "ulong", writer.name("seen"), writer.name("guess")
            swap = f"{memory.atomics(target)}_cmpxchg((volatile {space} {bits} *)&{element}"
            with writer.block(f"for ({bits} {guess} = 0, {seen};; {guess} = {seen})"):
                writer.line(f"{old} = as_{type}({guess});")
                writer.line(f"if (({seen} = {swap}, {guess}, as_{bits}({updated(old)}))) == {guess}) break;")


def emit_print(memory: Memory, statement: Print) -> None:
    text, arguments = printf_call(statement, "l", FLOAT32)
    plain = (chr(byte).isalnum() or chr(byte) in " %." if byte < 128 else False for byte in text)
    escaped = "".join(chr(byte) if keep else f"\\{byte:03o}" for byte, keep in zip(text, plain, strict=True))
    values = "".join(f", {value}" for value in memory.evaluate(arguments, statement.source))
    memory.writer.line(f'printf("{escaped}"{values});')
