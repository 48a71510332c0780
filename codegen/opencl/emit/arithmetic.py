"""Scalar operations as C: OpenCL's own where they give NumPy's answer, and else the definitions of `codegen.math`."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from sdfg.codegen.math import definitions, logarithms
from sdfg.codegen.math.primitives import Variable, bitcast, convert, integer_dtype, primitive
from sdfg.codegen.opencl.emit.helpers import HELPERS
from sdfg.codegen.opencl.gpu import Gpu
from sdfg.ir.expr import Apply, Constant, Expr, apply, constant, select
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
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "quotient": "/", "and": "&", "or": "|", "xor": "^"}
_OPERATORS |= {"left": "<<", "right": ">>"}
_LOGIC = {"add": "|", "max": "|", "mul": "&", "min": "&"}
_WRAPPING = ("add", "sub", "mul", "left")  # done unsigned, since C leaves signed overflow undefined


def value_type(dtype: DType) -> str:
    return "bool" if dtype == BOOL else stored_type(dtype)


def stored_type(dtype: DType) -> str:
    """The 16-bit floats are held as their bits."""
    if dtype in (FLOAT32, FLOAT64):
        return "float" if dtype == FLOAT32 else "double"
    return ("" if kind(dtype) == "i" else "u") + _INTEGERS[dtype.itemsize]


def literal(number: Constant) -> str:
    dtype, value = number.dtype, number.value
    type, suffix = value_type(dtype), "L" * (dtype.itemsize == 8)
    if dtype == BOOL:
        return "true" if value else "false"
    if dtype in (FLOAT32, FLOAT64) and np.isfinite(value):
        text = f"{value}f" if dtype == FLOAT32 else str(value)
        return f"({text})" if np.signbit(value) else text
    if kind(dtype) == "i" and value > np.iinfo(dtype).min:
        is_plain = dtype.itemsize >= 4 and value >= 0
        return f"{value}{suffix}" if is_plain else f"({type}){value}"
    unsigned = "u" + _INTEGERS[dtype.itemsize]
    bits = f"({unsigned}){number.bits:#x}" if dtype.itemsize < 4 else f"{number.bits:#x}u{suffix}"
    return bits if type == unsigned else f"as_{type}({bits})"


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


def _narrowed(x: Expr, dtype: DType) -> Expr:
    """A float32 rounded to 16 bits, as half of a pair.

    NVIDIA's assembler joins single conversions into pairs, and then takes any mask on the lower one for 0xffff.
    """
    pair = Apply(np.dtype("uint32"), f"{dtype.name}_pair", (x, constant(0, FLOAT32)))
    return bitcast(convert(pair, integer_dtype(dtype, "u")), dtype)


def _define(node: Apply, gpu: Gpu) -> Expr | None:
    function, x, y = node.function, node.operands[0], node.operands[-1]
    is_bfloat16_cast = function == "cast" and x.dtype == FLOAT32 and is_bfloat16(node.dtype)
    if (is_bfloat16_cast or function == "to_half") and gpu.tensor_cores:
        return _narrowed(x, node.dtype)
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
            promoted = f"({x} ? {operands[1]} : {operands[2]})"
            return f"({type}){promoted}" if node.dtype.itemsize < 4 else promoted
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
        case _ if function in COMPARISONS:
            return f"({x} {COMPARISONS[function]} {operands[1]})"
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
