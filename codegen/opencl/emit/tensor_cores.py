"""The statements that only NVIDIA's GPUs have, as inline PTX."""

from sdfg.codegen.opencl.emit.memory import Memory
from sdfg.codegen.opencl.gpu import HOPPER_ONLY
from sdfg.codegen.opencl.loops import (
    AsyncMove,
    AwaitMoves,
    AwaitProducts,
    GroupMultiply,
    LoadFragments,
    SharedFactor,
    TileMultiply,
)
from sdfg.ir.expr import Memlet, Read

Instruction = AsyncMove | AwaitMoves | AwaitProducts | GroupMultiply | LoadFragments | TileMultiply

_ELEMENTS = {"float16": "f16", "bfloat16": "bf16"}
_SWIZZLES = {128: 1, 64: 2}  # by the bytes in a row


def instruction(statement: Instruction, memory: Memory) -> str:
    operands = _Operands(memory)
    text = _text(statement, operands)
    is_pure = isinstance(statement, TileMultiply)
    clobbers = "" if is_pure else ' : "memory"'
    return f'__asm__ volatile("{text}" : {", ".join(operands.outputs)} : {", ".join(operands.inputs)}{clobbers});'


class _Operands:
    """Each method adds operands, and gives their places in the text. Outputs must come first."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.indices = memory, memory.writer.indices
        self.outputs: list[str] = []
        self.inputs: list[str] = []

    def add(self, constraint: str, value: str) -> str:
        (self.outputs if constraint[0] in "=+" else self.inputs).append(f'"{constraint}"({value})')
        return f"%{len(self.outputs) + len(self.inputs) - 1}"

    def registers(self, constraint: str, first: Memlet, count: int) -> str:
        return f"{{{', '.join(self.add(constraint, self.memory.element(first, at)) for at in range(count))}}}"

    def _address(self, memlet: Memlet) -> str:
        offset = self.indices.operand(memlet.linear * memlet.dtype.itemsize)
        return f"((uint)(size_t){self.memory.place(memlet.container)[0]} + (uint){offset})"

    def shared(self, memlet: Memlet) -> str:
        return self.add("r", self._address(memlet))

    def descriptor(self, factor: SharedFactor) -> str:
        """It counts in units of 16 bytes."""
        layout = _SWIZZLES[factor.row_bytes] << 62 | (8 * factor.row_bytes // 16) << 32 | factor.block_bytes // 16 << 16
        return self.add("l", f"{layout:#x}UL | ({self._address(factor.first)} >> 4 & 0x3fff)")


def _text(statement: Instruction, operands: _Operands) -> str:
    match statement:
        case AsyncMove(output, Read(memlet=source)):
            target, address = operands.shared(output), operands.add("l", f"&{operands.memory.element(source)}")
            size = operands.add("r", f"(uint){operands.indices.operand(statement.count * source.dtype.itemsize)}")
            return f"cp.async.cg.shared.global.L2::128B [{target}], [{address}], 16, {size};"
        case AwaitMoves(pending):
            fence = " fence.proxy.async.shared::cta;" * operands.memory.module.gpu.warp_groups
            return f"cp.async.commit_group; cp.async.wait_group {pending};{fence}"
        case LoadFragments(output, Read(memlet=source)):
            name = f"ldmatrix.sync.aligned.m8n8.x4{'.trans' * statement.transposed}.shared.b16"
            return f"{name} {operands.registers('=r', output, 4)}, [{operands.shared(source)}];"
        case TileMultiply(total, left, right, "float64"):
            sums = operands.registers("+d", total, 4)
            factors = f"{operands.registers('d', left, 2)}, {operands.registers('d', right, 1)}"
            return f"mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {sums}, {factors}, {sums};"
        case TileMultiply(total, left, right, element):
            sums, type = operands.registers("+f", total, 4), _ELEMENTS[element]
            factors = f"{operands.registers('r', left, 4)}, {operands.registers('r', right, 2)}"
            return f"mma.sync.aligned.m16n8k16.row.col.f32.{type}.{type}.f32 {sums}, {factors}, {sums};"
        case GroupMultiply():
            products = _group_products(statement, operands)
            return f"{HOPPER_ONLY}wgmma.fence.sync.aligned; {products}wgmma.commit_group.sync.aligned;"
        case AwaitProducts(total, columns, pending):
            operands.registers("+f", total, columns // 2)  # so that no use of them moves ahead of this
            return f"{HOPPER_ONLY}wgmma.wait_group.sync.aligned {pending};"
    raise AssertionError(f"{statement} does not copy from memory")


def _group_products(statement: GroupMultiply, operands: _Operands) -> str:
    sums, text = operands.registers("+f", statement.total, statement.columns // 2), ""
    for step, (left, right) in enumerate(statement.factors):
        type = _ELEMENTS[right.first.dtype.name]
        first = operands.registers("r", left, 4) if isinstance(left, Memlet) else operands.descriptor(left)
        transposed = (side.transposed for side in (left, right) if isinstance(side, SharedFactor))
        flags = ", ".join(str(int(flag)) for flag in (step > 0 or statement.adds, True, True, *transposed))
        text += f"wgmma.mma_async.sync.aligned.m64n{statement.columns}k16.f32.{type}.{type} "
        text += f"{sums}, {first}, {operands.descriptor(right)}, {flags}; "
    return text
