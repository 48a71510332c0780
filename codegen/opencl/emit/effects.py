"""Atomics and prints."""

from collections.abc import Sequence

from sdfg.codegen.opencl.emit.arithmetic import stored_type
from sdfg.codegen.opencl.emit.memory import Memory
from sdfg.codegen.printing import printf_call
from sdfg.errors import UnsupportedError
from sdfg.ir.expr import Apply, Expr, Memlet, read
from sdfg.ir.nodes import Source
from sdfg.ir.threads import Print
from sdfg.ir.types import FLOAT32, kind

# What OpenCL has for integers, by their size. All else is a loop around cmpxchg.
_BASIC = {"add": "add", "exchange": "xchg", "compare_exchange": "cmpxchg"}
_NATIVE = {4: _BASIC | {name: name for name in ("min", "max", "and", "or", "xor")}, 8: _BASIC}


def emit_atomic(
    memory: Memory, target: Memlet, values: Sequence[Expr], result: Memlet | None, source: Source | None
) -> None:
    """Apply `target.combine`, and keep the old value in `result`."""
    writer, gpu, count = memory.writer, memory.module.gpu, len(values)
    function, dtype, type = target.combine or "", target.dtype, stored_type(target.dtype)
    texts = memory.evaluate((*values, *target.indirections), source)
    element, inside = memory.checked(target, texts[count:], source)
    operands, old = [writer.hold(text, type) for text in texts[:count]], writer.name("old")
    space, prefix = memory.place(target.container)[1], "atomic" if dtype.itemsize == 4 else "atom"

    def updated() -> str:
        if function in ("exchange", "compare_exchange"):
            return operands[0] if count == 1 else f"{old} == {operands[0]} ? {operands[1]} : {old}"
        return writer.apply(Apply(dtype, function, (read(target), values[0])), (old, operands[0]))

    with writer.when(inside):
        writer.line(f"{type} {old};")
        if space not in ("global", "local"):
            writer.line(f"{old} = {element};")
            writer.line(f"{element} = {updated()};")
        elif dtype.itemsize == 8 and not gpu.atomics64:
            raise UnsupportedError(f"the device {gpu.name!r} has no atomics for {dtype}")
        elif kind(dtype) != "f" and function in _NATIVE[dtype.itemsize]:
            writer.line(f"{old} = {prefix}_{_NATIVE[dtype.itemsize][function]}(&{element}, {', '.join(operands)});")
        elif kind(dtype) == "f" and function == "add" and gpu.float_atomics:
            writer.line(_float_addition(target, space, element, operands[0], old))
        else:
            bits, seen, guess = "uint" if dtype.itemsize == 4 else "ulong", writer.name("seen"), writer.name("guess")
            swap = f"{prefix}_cmpxchg((volatile {space} {bits} *)&{element}"
            with writer.block(f"for ({bits} {guess} = 0, {seen};; {guess} = {seen})"):
                writer.line(f"{old} = as_{type}({guess});")
                writer.line(f"if (({seen} = {swap}, {guess}, as_{bits}({updated()}))) == {guess}) break;")
        if result:
            writer.line(f"{memory.element(result)} = {old};")


def _float_addition(target: Memlet, space: str, element: str, operand: str, old: str) -> str:
    """As inline PTX."""
    register = "f" if target.dtype == FLOAT32 else "d"
    where, address = (
        ("global", f'"l"(&{element})') if space == "global" else ("shared", f'"r"((uint)(size_t)&{element})')
    )
    instruction = f"atom.{where}.add.f{8 * target.dtype.itemsize} %0, [%1], %2;"
    return f'__asm__ volatile("{instruction}" : "={register}"({old}) : {address}, "{register}"({operand}) : "memory");'


def emit_print(memory: Memory, statement: Print) -> None:
    text, arguments = printf_call(statement, "l", FLOAT32)
    plain = (chr(byte).isalnum() or chr(byte) in " %." if byte < 128 else False for byte in text)
    escaped = "".join(chr(byte) if keep else f"\\{byte:03o}" for byte, keep in zip(text, plain, strict=True))
    values = "".join(f", {value}" for value in memory.evaluate(arguments, statement.source))
    memory.writer.line(f'printf("{escaped}"{values});')
