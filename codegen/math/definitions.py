"""The tables that say how each function is computed, and the rewriting of a function into primitives.

A function that no table lists for a dtype is one instruction.
"""

import functools
import math
from collections.abc import Callable

from sdfg.codegen.math import casts, elementary, exponentials, gamma, integers, logarithms, special, trigonometry
from sdfg.codegen.math.primitives import Processor, bitcast, fence, primitive, sign_bit, signed, unsigned
from sdfg.ir.expr import Apply, Expr, apply, cast, constant, identity, select
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.types import BOOL, FLOAT32, is_bfloat16, kind, working_dtype

_Table = dict[str, Callable[..., Expr]]

_INTEGER: _Table = {
    "floordiv": integers.floordiv,
    "mod": integers.mod,
    "fmod": integers.fmod,
    "pow": integers.power,
    "gcd": integers.gcd,
    "lcm": integers.lcm,
    "shift_left": integers.shift_left,
    "shift_right": integers.shift_right,
    "sign": integers.sign,
    "relu": lambda x: apply("max", x, 0),
    "neg": lambda x: 0 - x,
    "abs": lambda x: apply("max", x, -x) if kind(x.dtype) == "i" else x,
    "not": lambda x: x ^ identity("and", x.dtype),
    "popcount": lambda x: primitive("ones", abs(x)),
    "muladd": lambda a, b, c: a * b + c,
}

_FLOAT: _Table = {
    "above": lambda a, b: select(a > b, a, b),
    "below": lambda a, b: select(a < b, a, b),
    "relu": lambda x: select(x <= 0, 0, x),
    "isnan": lambda x: x.ne(x),
    "isinf": lambda x: abs(x).eq(math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
    "signbit": lambda x: signed(x) < 0,
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "sign": elementary.sign,
    "mod": elementary.mod,
    "floordiv": elementary.floordiv,
    "hypot": elementary.hypot,
    "nextafter": elementary.nextafter,
    "expm1": exponentials.expm1,
    "sinh": exponentials.sinh,
    "cosh": exponentials.cosh,
    "tanh": exponentials.tanh,
    "sigmoid": exponentials.sigmoid,
    "erf": special.erf,
    "log": logarithms.log,
    "log2": logarithms.log2,
    "log10": logarithms.log10,
    "log1p": logarithms.log1p,
    "arcsinh": logarithms.arcsinh,
    "arccosh": logarithms.arccosh,
    "arctanh": logarithms.arctanh,
    "cbrt": logarithms.cbrt,
    "arcsin": trigonometry.arcsin,
    "arccos": trigonometry.arccos,
    "arctan": trigonometry.arctan,
    "arctan2": trigonometry.arctan2,
}

# These take the CPU after their operands.
_FLOAT_BY_CPU: _Table = {
    "fmod": elementary.fmod,
    "exp": exponentials.exp,
    "exp2": exponentials.exp2,
    "pow": logarithms.power,
    "erfc": special.erfc,
    "gamma": gamma.gamma,
    "lgamma": gamma.log_gamma,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "tan": trigonometry.tan,
}

_X86_FLOAT: _Table = {"max": elementary.x86_max, "min": elementary.x86_min}

# What the 16-bit floats do on their bits. They do everything else in float32.
_SHORT_FLOAT: _Table = {
    "neg": lambda x: bitcast(unsigned(x) ^ sign_bit(x.dtype), x.dtype),
    "abs": lambda x: bitcast(unsigned(x) & ~sign_bit(x.dtype), x.dtype),
    "signbit": _FLOAT["signbit"],
    "copysign": elementary.copysign_by_bits,
    "nextafter": elementary.nextafter,
}

# Cheaper ways back from float32 to bfloat16.
_TO_BFLOAT16 = {
    **dict.fromkeys(("min", "max", "relu", "sign", "floor", "ceil", "trunc", "rint"), casts.truncate_to_bfloat16),
    **dict.fromkeys(("add", "sub", "mul", "div", "sqrt", "muladd"), casts.round_to_bfloat16),
}


@functools.lru_cache(maxsize=4096)
def lower(expr: Expr, cpu: Processor) -> Expr:
    """The same value, from primitives and single instructions alone."""
    return unfold(expr, lambda node: define(node, cpu))


def unfold(expr: Expr, definition_of: Callable[[Apply], Expr | None]) -> Expr:
    """Replace functions by their definitions until only those are left that have none."""

    @functools.cache
    def visit(node: Expr) -> Expr:
        if not isinstance(node, Apply):
            return node
        definition = definition_of(node)
        return node.with_children(tuple(map(visit, node.operands))) if definition is None else visit(definition)

    return visit(expr)


def define(node: Apply, cpu: Processor) -> Expr | None:
    """One step of `lower`, or None for a node that is an instruction."""
    function, operands = node.function, node.operands
    dtype = operands[0].dtype
    if function == "cast":
        return casts.define_cast(operands[0], node.dtype, cpu)
    if kind(dtype) != "f":
        return _look_up(_INTEGER, node)
    if working_dtype(dtype) != dtype:
        return _define_short_float(node)
    if function == "muladd" and not cpu.fma:
        return operands[0] * operands[1] + operands[2]
    if function == "mul" and (two := constant(2, dtype)) in operands:  # LLVM would add, where adders are scarcer
        return node.with_children(tuple(fence(two) if operand is two else operand for operand in operands))
    if function == "div":
        return elementary.by_short_divisor(operands[0], operands[1], cpu)
    if function in _FLOAT_BY_CPU:
        return _FLOAT_BY_CPU[function](*operands, cpu)
    return _look_up(_X86_FLOAT if cpu.x86 and function in _X86_FLOAT else _FLOAT, node)


def _look_up(table: _Table, node: Apply) -> Expr | None:
    return table[node.function](*node.operands) if node.function in table else None


def _define_short_float(node: Apply) -> Expr | None:
    if node.function in _SHORT_FLOAT or node.function not in (*FUNCTIONS, "muladd"):
        return _look_up(_SHORT_FLOAT, node)
    operands = tuple(map(casts.widen, node.operands))
    result = Apply(BOOL if node.dtype == BOOL else FLOAT32, node.function, operands)
    if is_bfloat16(node.dtype) and node.function in _TO_BFLOAT16:
        return _TO_BFLOAT16[node.function](result)
    return cast(result, node.dtype)
