"""The table that says how each function is computed, and the rewriting of a function into primitives."""

import functools
from collections.abc import Callable

import numpy as np

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.math import integers
from sdfg.codegen.math.casts import define_cast
from sdfg.codegen.math.primitives import above, below, libm, primitive, signed
from sdfg.ir.expr import Apply, Expr, apply, cast, identity, select
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.types import BOOL, kind, working_dtype

_INTEGER: dict[str, Callable[..., Expr]] = {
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

_FLOAT: dict[str, Callable[..., Expr]] = {
    "max": lambda a, b: select(apply("isnan", a), a, above(a, b)),
    "min": lambda a, b: select(apply("isnan", a), a, below(a, b)),
    "above": lambda a, b: select(a > b, a, b),
    "below": lambda a, b: select(a < b, a, b),
    "relu": lambda x: select(x <= 0, 0, x),
    "isnan": lambda x: x.ne(x),
    "isinf": lambda x: abs(x).eq(np.inf),
    "isfinite": lambda x: abs(x) < np.inf,
    "signbit": lambda x: signed(x) < 0,
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "sigmoid": lambda x: 1 / (1 + apply("exp", -x)),
    **{name: functools.partial(libm, name) for name in ("exp", "log", "tanh", "sin", "cos", "erf", "pow")},
    "arctan2": functools.partial(libm, "atan2"),
}


@functools.lru_cache(maxsize=4096)
def lower(expr: Expr, cpu: Cpu) -> Expr:
    """The same value, from primitives and single instructions alone."""

    def step(node: Expr) -> Expr:
        definition = _define(node, cpu) if isinstance(node, Apply) else None
        return node if definition is None else definition.transform(step)

    return expr.transform(step)


def _define(node: Apply, cpu: Cpu) -> Expr | None:
    function, operands = node.function, node.operands
    dtype = operands[0].dtype
    if function == "cast":
        return define_cast(operands[0], node.dtype, cpu)
    if working_dtype(dtype) != dtype and (function in FUNCTIONS or function == "muladd"):
        wide = tuple(cast(operand, working_dtype(dtype)) for operand in operands)
        return cast(Apply(BOOL if node.dtype == BOOL else wide[0].dtype, function, wide), node.dtype)
    if function == "muladd" and not cpu.fma:
        return operands[0] * operands[1] + operands[2]
    definition = (_FLOAT if kind(dtype) == "f" else _INTEGER).get(function)
    return definition(*operands) if definition else None
