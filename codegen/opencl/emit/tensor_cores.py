"""The statements that only NVIDIA's GPUs have, as inline PTX."""

from sdfg.codegen.opencl.emit.memory import Memory
from sdfg.codegen.opencl.loops import AsyncMove, AwaitMoves, LoadFragments, TileMultiply
from sdfg.ir.expr import Memlet, Read

_ELEMENTS = {"float16": "f16", "bfloat16": "bf16"}


def instruction(statement: AsyncMove | AwaitMoves | LoadFragments | TileMultiply, memory: Memory) -> str:
    def words(constraint: str, first: Memlet, count: int) -> str:
        return ", ".join(f'"{constraint}"({memory.element(first, word)})' for word in range(count))

    def shared(memlet: Memlet) -> str:
        start, offset = memory.place(memlet.container)[0], memlet.linear * memlet.dtype.itemsize
        return f'"r"((uint)(size_t){start} + {memory.writer.indices.operand(offset)})'

    match statement:
        case AsyncMove(output, Read(memlet=source)):
            operands = f'{shared(output)}, "l"(&{memory.element(source)})'
            return f'__asm__ volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 16;" :: {operands} : "memory");'
        case AwaitMoves(pending):
            return f'__asm__ volatile("cp.async.commit_group; cp.async.wait_group {pending};" ::: "memory");'
        case LoadFragments(output, Read(memlet=source)):
            text = (
                f"ldmatrix.sync.aligned.m8n8.x4{'.trans' * statement.transposed}.shared.b16 {{%0, %1, %2, %3}}, [%4];"
            )
            return f'__asm__ volatile("{text}" : {words("=r", output, 4)} : {shared(source)} : "memory");'
        case TileMultiply(total, left, right, "float64"):
            text = "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
            text += " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            factors = f"{words('d', left, 2)}, {words('d', right, 1)}"
            return f'__asm__ volatile("{text}" : {words("+d", total, 4)} : {factors});'
        case TileMultiply(total, left, right, element):
            text = f"mma.sync.aligned.m16n8k16.row.col.f32.{_ELEMENTS[element]}.{_ELEMENTS[element]}.f32"
            text += " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            return (
                f'__asm__ volatile("{text}" : {words("+f", total, 4)} : {words("r", left, 4)}, {words("r", right, 2)});'
            )
    raise AssertionError(f"{statement} does not copy from memory")
