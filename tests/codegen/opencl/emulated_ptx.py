"""Lets any OpenCL device stand in for an NVIDIA GPU: what a warp does in registers goes through local memory."""

import dataclasses
import re

from sdfg.codegen.opencl.emit import arithmetic, tensor_cores
from sdfg.codegen.opencl.loops import AsyncMove, LoadFragments, TileMultiply
from sdfg.codegen.opencl.runtime.device import current_device

PRELUDE = """
#define LANE (get_local_id(0) % 32)
#define SLOT(lane, n) board[(get_local_id(0) - LANE + (lane)) * 6 + (n)]
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
uint shuffle(local ulong *board, uint x, int lane) { SLOT(LANE, 0) = x; SYNC; x = SLOT(lane, 0); SYNC; return x; }
#define shuffle_xor(x, n) shuffle(board, x, LANE ^ (n))
#define shuffle_up(x, n) shuffle(board, x, LANE < (n) ? LANE : LANE - (n))
void load_fragments(local ulong *board, uint *words, local ushort *tile, int row, bool transposed) {
    SLOT(LANE, 0) = row; SYNC;
    for (int i = 0; i < 8; i++) {
        int line = LANE / 4, along = LANE % 4 * 2 + i % 2;
        uint value = transposed ? tile[SLOT(i / 2 * 8 + along, 0) + line] : tile[SLOT(i / 2 * 8 + line, 0) + along];
        words[i / 2] = i % 2 ? words[i / 2] | value << 16 : value;
    }
    SYNC;
}
float widened(ulong word, int k, bool is_half) {
    ushort bits = word >> k % 2 * 16;
    return is_half ? vload_half(0, (half *)&bits) : as_float((uint)bits << 16);
}
void multiply(local ulong *board, float *sums, uint *left, uint *right, bool is_half) {
    for (int i = 0; i < 6; i++) SLOT(LANE, i) = i < 4 ? left[i] : right[i - 4];
    SYNC;
    for (int i = 0; i < 4; i++) for (int k = 0; k < 16; k++)
        sums[i] += widened(SLOT(LANE / 4 * 4 + k % 8 / 2, i / 2 + k / 8 * 2), k, is_half)
                 * widened(SLOT((LANE % 4 * 2 + i % 2) * 4 + k % 8 / 2, 4 + k / 8), k, is_half);
    SYNC;
}
void multiply_doubles(local ulong *board, double *sums, double *left, double *right) {
    for (int i = 0; i < 3; i++) SLOT(LANE, i) = as_ulong(i < 2 ? left[i] : right[0]);
    SYNC;
    for (int i = 0; i < 4; i++) for (int k = 0; k < 4; k++)
        sums[i] += as_double(SLOT(LANE / 4 * 4 + k, i / 2)) * as_double(SLOT((LANE % 4 * 2 + i % 2) * 4 + k, 2));
    SYNC;
}
"""

HELPERS = {
    "shuffle_xor": "",
    "shuffle_up": "",
    "to_bfloat16": "ushort to_bfloat16(float x) { return (as_uint(x) + 0x7FFF + (as_uint(x) >> 16 & 1)) >> 16; }",
    "max_keeping_nan": "float max_keeping_nan(float a, float b) { return a > b || a != a ? a : b; }",
    "opaque": "#define opaque(a) (int)(a)",
}


def _instruction(statement, memory):
    element = memory.element
    match statement:
        case AsyncMove(output, value):
            return f"*(local uint4 *)&{element(output)} = *(global const uint4 *)&{element(value.memlet)};"
        case LoadFragments(output, value):
            tile, row = memory.place(value.memlet.container)[0], memory.writer.indices.text(value.memlet.linear)
            return f"load_fragments(board, &{element(output)}, {tile}, {row}, {int(statement.transposed)});"
        case TileMultiply(total, left, right, "float64"):
            return f"multiply_doubles(board, &{element(total)}, &{element(left)}, &{element(right)});"
        case TileMultiply(total, left, right, dtype):
            return (
                f"multiply(board, &{element(total)}, &{element(left)}, &{element(right)}, {int(dtype == 'float16')});"
            )
    return ""


def emulate(monkeypatch):
    device = current_device()
    if device.gpu.ptx:
        return

    def build(source, original=device.build):
        source = re.sub(r"(?m)^void kernel.*\{$", r"\g<0> local ulong board[6 * 256];", source)
        return original(PRELUDE + source)

    monkeypatch.setattr(device, "gpu", dataclasses.replace(device.gpu, ptx=90, local_bytes=48 << 10))
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-opt-disable")  # `emit.pocl` knows nothing of these barriers
    monkeypatch.setattr(device, "build", build)
    monkeypatch.setattr(tensor_cores, "instruction", _instruction)
    monkeypatch.setattr(arithmetic, "HELPERS", arithmetic.HELPERS | HELPERS)
