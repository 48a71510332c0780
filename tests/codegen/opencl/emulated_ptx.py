"""Lets any OpenCL device stand in for an NVIDIA GPU: what a warp does in registers goes through local memory."""

import dataclasses
import re

from sdfg.codegen.opencl.emit import helpers, tensor_cores
from sdfg.codegen.opencl.loops import AsyncMove, GroupMultiply, LoadFragments, SharedFactor, TileMultiply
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
// `layout` has the start, the bytes in a row and in a block, and whether the rows lie across the depth.
float from_tile(local ushort *tile, int4 layout, int side, int k, bool is_half) {
    int row = layout.w ? k : side, along = 2 * (layout.w ? side : k);
    int at = layout.x + along / layout.y * layout.z + row * layout.y + along % layout.y;
    return widened(tile[(at ^ (at >> 3 & layout.y - 16)) / 2], 0, is_half);
}
void group_multiply(
    local ulong *board, float *sums, int count, uint *words, local ushort *left, int4 rows, local ushort *right,
    int4 columns, bool adds, bool is_half
) {
    for (int i = 0; words && i < 4; i++) SLOT(LANE, i) = words[i];
    SYNC;
    for (int i = 0; i < count; i++) for (int k = 0; k < 16; k++) {
        int row = get_local_id(0) / 32 % 4 * 16 + i / 2 % 2 * 8 + LANE / 4, column = i / 4 * 8 + LANE % 4 * 2 + i % 2;
        float factor = words ? widened(SLOT(LANE / 4 * 4 + k % 8 / 2, i / 2 % 2 + k / 8 * 2), k, is_half)
                             : from_tile(left, rows, row, k, is_half);
        sums[i] = (adds || k ? sums[i] : 0) + factor * from_tile(right, columns, column, k, is_half);
    }
    SYNC;
}
ushort rounded(float x, bool is_half) {
    ushort y = 0;
    vstore_half_rte(x, 0, (half *)&y);
    return is_half ? y : (as_uint(x) + 0x7FFF + (as_uint(x) >> 16 & 1)) >> 16;
}
"""

HELPERS = {
    "shuffle_xor": "",
    "shuffle_up": "",
    "float16_pair": "#define float16_pair(low, high) (rounded(low, true) | (uint)rounded(high, true) << 16)",
    "bfloat16_pair": "#define bfloat16_pair(low, high) (rounded(low, false) | (uint)rounded(high, false) << 16)",
    "quick_exp2": "#define quick_exp2 exp2",
    "max_keeping_nan": "float max_keeping_nan(float a, float b) { return a > b || a != a ? a : b; }",
    "opaque": "#define opaque(a) (int)(a)",
}


def _tile(factor, memory):
    start = memory.writer.indices.text(2 * factor.first.linear)
    layout = f"(int4)({start}, {factor.row_bytes}, {factor.block_bytes}, {int(factor.transposed)})"
    return f"{memory.place(factor.first.container)[0]}, {layout}"


def _instruction(statement, memory):
    element = memory.element
    match statement:
        case AsyncMove(output, value):
            taken = f"e < {memory.writer.indices.text(statement.count)} ? (&{element(value.memlet)})[e] : 0"
            return f"for (int e = 0; e < 8; e++) (&{element(output)})[e] = {taken};"
        case GroupMultiply(total, columns, factors, adds):
            return " ".join(
                f"group_multiply(board, &{element(total)}, {columns // 2}, "
                + (f"0, {_tile(left, memory)}" if isinstance(left, SharedFactor) else f"&{element(left)}, 0, (int4)0")
                + f", {_tile(right, memory)}, {int(adds or step > 0)}, {int(right.first.dtype == 'float16')});"
                for step, (left, right) in enumerate(factors)
            )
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


def emulate(monkeypatch, ptx=90):
    device = current_device()
    if device.gpu.ptx:
        return

    def build(source, original=device.build):
        source = re.sub(r"(?m)^void kernel.*\{$", r"\g<0> local ulong board[6 * 256];", source)
        return original(PRELUDE + source)

    monkeypatch.setattr(device, "gpu", dataclasses.replace(device.gpu, ptx=ptx, local_bytes=48 << 10))
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-opt-disable")  # `emit.pocl` knows nothing of these barriers
    monkeypatch.setattr(device, "build", build)
    monkeypatch.setattr(tensor_cores, "instruction", _instruction)
    for name, text in HELPERS.items():
        monkeypatch.setitem(helpers.HELPERS, name, text)
