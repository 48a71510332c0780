"""Primitives that need a C function of their own. A program has only those that its kernels call."""

_PORTABLE = {
    "floor_divide": "long floor_divide(long a, long b) "
    "{ return b == 0 || b == -1 ? as_long((ulong)a * b) : a / b - (a % b != 0 && (a < 0) != (b < 0)); }",
    "floor_modulo": "long floor_modulo(long a, long b) "
    "{ return b == 0 ? a : b == -1 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0)) * b; }",
    "from_half": "float from_half(ushort x) { return vload_half(0, (const half *)&x); }",
    # Without the zero, `y` would only be written through a cast pointer: see `emit.pocl`.
    "to_half": "ushort to_half(float x) { ushort y = 0; vstore_half_rte(x, 0, (half *)&y); return y; }",
}

# One instruction of NVIDIA's each, with the types of its result and of its operands.
_PTX = {
    "float16_pair": ("cvt.rn.f16x2.f32 %0, %2, %1", "uint", "float", "float"),
    "bfloat16_pair": ("cvt.rn.bf16x2.f32 %0, %2, %1", "uint", "float", "float"),
    "quick_exp2": ("ex2.approx.ftz.f32 %0, %1", "float", "float"),
    "min_keeping_nan": ("min.NaN.f32 %0, %1, %2", "float", "float", "float"),
    "max_keeping_nan": ("max.NaN.f32 %0, %1, %2", "float", "float", "float"),
    "opaque": ("prmt.b32 %0, %1, 0, 0x3210", "int", "int"),  # moves no byte, but the assembler cannot see through it
    "shuffle_xor": ("shfl.sync.bfly.b32 %0, %1, %2, 31, -1", "uint", "uint", "uint"),
    "shuffle_up": ("shfl.sync.up.b32 %0, %1, %2, 0, -1", "uint", "uint", "uint"),
}
_REGISTERS = {"int": "r", "uint": "r", "float": "f"}


def _inline(name: str, instruction: str, result: str, *operands: str) -> str:
    parameters = ", ".join(f"{type} x{number}" for number, type in enumerate(operands))
    inputs = ", ".join(f'"{_REGISTERS[type]}"(x{number})' for number, type in enumerate(operands))
    volatile = " volatile" * (".sync" in instruction)
    statement = f'__asm__{volatile}("{instruction};" : "={_REGISTERS[result]}"(y) : {inputs});'
    return f"{result} {name}({parameters}) {{ {result} y; {statement} return y; }}"


HELPERS = _PORTABLE | {name: _inline(name, *row) for name, row in _PTX.items()}
