"""Scalar operations as C: OpenCL's own where they give NumPy's answer, and else the definitions of `codegen.math`."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from sdfg.codegen.math import definitions, logarithms
from sdfg.codegen.math.primitives import Variable, convert, integer_dtype, primitive
from sdfg.codegen.opencl.gpu import Gpu
from sdfg.ir.expr import Apply, Constant, Expr, apply, select
from sdfg.ir.types import BOOL, FLOAT16, FLOAT32, FLOAT64, DType, is_bfloat16, kind

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}

# The float32 and float64 functions that are left to OpenCL, with its names for them.
_BUILT_IN = {
    **{name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf", "pow")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "hypot", "fmod", "erfc", "lgamma")},
    **{name: name for name in ("sqrt", "rsqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "abs": "fabs",
    "gamma": "tgamma",
    "muladd": "fma",
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "quotient": "/", "and": "&", "or": "|", "xor": "^"}
_OPERATORS |= {"left": "<<", "right": ">>"}
_LOGIC = {"add": "|", "max": "|", "mul": "&", "min": "&"}
_WRAPPING = ("add", "sub", "mul", "left")  # done unsigned, since C leaves signed overflow undefined

# Primitives that take a statement, or a function of their own. They are printed only where a kernel calls them.
HELPERS = {
    "floor_divide": "long floor_divide(long a, long b) "
    "{ return b == 0 || b == -1 ? as_long((ulong)a * b) : a / b - (a % b != 0 && (a < 0) != (b < 0)); }",
    "floor_modulo": "long floor_modulo(long a, long b) "
    "{ return b == 0 ? a : b == -1 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0)) * b; }",
    "from_half": "float from_half(ushort x) { return vload_half(0, (const half *)&x); }",
    # Without the zero, `y` would only be written through a cast pointer: see `emit.pocl`.
    "to_half": "ushort to_half(float x) { ushort y = 0; vstore_half_rte(x, 0, (half *)&y); return y; }",
    "to_bfloat16": "ushort to_bfloat16(float x) "
    '{ ushort y; __asm__("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }',
    **{
        f"{name}_pair": f"uint {name}_pair(float low, float high) "
        f'{{ uint y; __asm__("cvt.rn.{type}x2.f32 %0, %2, %1;" : "=r"(y) : "f"(low), "f"(high)); return y; }}'
        for name, type in (("float16", "f16"), ("bfloat16", "bf16"))
    },
    "quick_exp2": 'float quick_exp2(float x) { __asm__("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }',
    **{
        f"{name}_keeping_nan": f"float {name}_keeping_nan(float a, float b) "
        f'{{ __asm__("{name}.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }}'
        for name in ("min", "max")
    },
    # The permutation leaves each byte in its place, but the assembler does not look through it.
    "opaque": 'int opaque(int a) { __asm__("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(a)); return a; }',
    **{
        name: f"uint {name}(uint x, uint lanes) "
        f'{{ __asm__ volatile("shfl.sync.{mode}.b32 %0, %0, %1, {clamp}, -1;" : "+r"(x) : "r"(lanes)); return x; }}'
        for name, mode, clamp in (("shuffle_xor", "bfly", 31), ("shuffle_up", "up", 0))
    },
}


def value_type(dtype: DType) -> str:
    return "bool" if dtype == BOOL else stored_type(dtype)


def stored_type(dtype: DType) -> str:
    """The 16-bit floats are held as their bits."""
    if dtype in (FLOAT32, FLOAT64):
        return "float" if dtype == FLOAT32 else "double"
    return ("" if kind(dtype) == "i" else "u") + _INTEGERS[dtype.itemsize]


def literal(constant: Constant) -> str:
    dtype, value = constant.dtype, constant.value
    if dtype == BOOL:
        return "true" if value else "false"
    if dtype in (FLOAT32, FLOAT64) and np.isfinite(value):
        text = f"{value}f" if dtype == FLOAT32 else str(value)
        return f"({text})" if np.signbit(value) else text
    if kind(dtype) == "i" and value > np.iinfo(dtype).min:
        return (
            f"({value_type(dtype)}){value}"
            if dtype.itemsize < 4 or value < 0
            else f"{value}{'L' * (dtype.itemsize > 4)}"
        )
    bits = f"(ushort){constant.bits:#x}" if dtype.itemsize == 2 else f"(uchar){constant.bits:#x}"
    bits = bits if dtype.itemsize < 4 else f"{constant.bits:#x}u{'L' * (dtype.itemsize > 4)}"
    return bits if value_type(dtype).startswith("u") else f"as_{value_type(dtype)}({bits})"


@functools.lru_cache(maxsize=4096)
def lower(function: str, dtype: DType, operands: tuple[Expr, ...], gpu: Gpu) -> Expr:
    """One function of constants and `Variable`s, from what `format_primitive` prints."""
    return definitions.unfold(Apply(dtype, function, operands), lambda node: _define(node, gpu))


def may_lose_negation(node: Apply) -> bool:
    """See `Gpu.loses_negations`. Either step may also arise from others, as a maximum does from a choice."""
    if kind(node.dtype) != "i" or node.dtype.itemsize > 4:
        return False
    constants = [operand.value if isinstance(operand, Constant) else None for operand in node.operands]
    negates = (node.function == "sub" and constants[0] == 0) or (node.function == "mul" and -1 in constants)
    return negates or node.function in ("min", "max")


def stand_in(operand: Expr, position: int) -> Expr:
    return operand if isinstance(operand, Constant) else Variable(operand.dtype, f"operand{position}")


def _define(node: Apply, gpu: Gpu) -> Expr | None:
    function, x, y = node.function, node.operands[0], node.operands[-1]
    if function == "cast" and x.dtype == FLOAT32 and is_bfloat16(node.dtype) and gpu.tensor_cores:
        return Apply(node.dtype, "to_bfloat16", (x,))
    if function in HELPERS or (x.dtype == BOOL and function == "not"):
        return None
    if x.dtype in (FLOAT32, FLOAT64):
        if function in ("min", "max"):
            if x.dtype == FLOAT32 and gpu.tensor_cores:
                return primitive(f"{function}_keeping_nan", x, y)
            return select((x < y if function == "min" else x > y) | x.ne(x), x, y)
        if function == "sigmoid":
            small = apply("exp", -abs(x))
            return select(x < 0, small, 1) / (1 + small)
        if function in _BUILT_IN and not (function == "pow" and logarithms.is_known_power(y)):
            return None
    if is_bfloat16(x.dtype) and function in ("add", "sub", "mul", "div") and gpu.tensor_cores:
        wide = apply(function, *(Apply(FLOAT32, "cast", (operand,)) for operand in node.operands))
        return Apply(x.dtype, "cast", (wide,))
    if function == "cast" and x.dtype == FLOAT16 and node.dtype != FLOAT32:
        return Apply(node.dtype, "cast", (Apply(FLOAT32, "cast", (x,)),))
    if function == "ones":
        return convert(primitive("popcount_bits", convert(x, integer_dtype(x.dtype, "u"))), x.dtype)
    return definitions.define(node, gpu)


def format_primitive(node: Apply, operands: Sequence[str], helper: Callable[[str], str]) -> str:
    """The operands' texts and the result are safe beside any operator."""
    function, source, type = node.function, node.operands[0].dtype, value_type(node.dtype)
    x, listed = operands[0], ", ".join(operands)
    match function:
        case "select" | "rarely":
            return (
                f"({type})({x} ? {operands[1]} : {operands[2]})"
                if node.dtype.itemsize < 4
                else f"({x} ? {operands[1]} : {operands[2]})"
            )
        case "fence":
            return x
        case "bitcast":
            return f"as_{type}({x})"
        case "convert":  # a plain cast of a float that does not fit would be undefined
            return f"convert_{type}_sat({x})" if kind(source) == "f" != kind(node.dtype) else f"({type}){x}"
        case "not" | "neg":
            return f"({'!' if function == 'not' else '-'}{x})"
        case "popcount_bits":
            return f"popcount({x})"
        case _ if function in HELPERS:
            return f"{helper(function)}({listed})"
        case _ if function in _COMPARISONS:
            return f"({x} {_COMPARISONS[function]} {operands[1]})"
        case _ if source == BOOL:
            return f"({x} {_LOGIC.get(function) or _OPERATORS[function]} {operands[1]})"
        case "min" | "max":
            return f"{function}(({type}){x}, ({type}){operands[1]})"
        case _ if function in _BUILT_IN:
            return f"{_BUILT_IN[function]}({listed})"
        case _ if kind(source) == "f":
            return f"({x} {_OPERATORS[function]} {operands[1]})"
    if function in _WRAPPING and type not in ("uint", "ulong"):
        x = f"({'ulong' if type == 'long' else 'uint'}){x}"
    return f"({type})({x} {_OPERATORS[function]} {operands[1]})"
