"""The border between users' sympy expressions and the compiler's own index arithmetic.

sympy is imported on first need: that takes longer than most compilations.
"""

import functools
import operator
from collections.abc import Iterable
from typing import Any

from sdfg.errors import GraphError
from sdfg.ir import index as algebra
from sdfg.ir.index import Atom, Index, Poly


def symbols(names: str) -> Any:
    """Sympy symbols for sizes, named in one string: `M, N = symbols("M N")`. They are integers, never negative."""
    import sympy

    return sympy.symbols(names, integer=True, nonnegative=True)


def to_sympy(index: Index) -> Any:
    """The same value as a sympy expression. Integers stay integers."""
    if isinstance(index, int):
        return index
    import sympy

    def factor(atom: Atom) -> Any:
        if not atom.function:
            return sympy.Symbol(atom.name, integer=True, nonnegative=True)
        left, right = (sympy.S(to_sympy(operand)) for operand in atom.operands)
        if atom.function in ("min", "max"):
            return (sympy.Min if atom.function == "min" else sympy.Max)(left, right)
        # Not sympy.Mod, which rewrites 2*Mod(i, 3) % 8 to a different function as soon as it is used.
        quotient = sympy.floor(left / right)
        return quotient if atom.function == "floordiv" else left - right * quotient

    return sympy.Add(*(sympy.Mul(coefficient, *map(factor, monomial)) for monomial, coefficient in index.terms))


def to_index(value: Any) -> Index:
    """A size or index from an integer, a symbol's name, a sympy expression or an object with `_index_()`."""
    if isinstance(value, Poly):
        return value
    if isinstance(value, str):
        return algebra.symbol(value)
    if hasattr(value, "_index_"):
        return to_index(value._index_())
    if hasattr(value, "__index__"):
        return operator.index(value)
    if hasattr(value, "is_Symbol"):
        return _from_sympy(value)
    raise GraphError(f"a size or index must be an integer, a name or a sympy expression; got {value!r}")


def to_shape(values: Any) -> tuple[Index, ...]:
    """Several sizes, or one size alone."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return tuple(map(to_index, values)) if several else (to_index(values),)


def _from_sympy(value: Any) -> Index:
    import sympy

    match value:
        case sympy.Symbol():
            return algebra.symbol(value.name)
        case sympy.Add():
            return algebra.total(map(to_index, value.args))
        case sympy.Mul():
            return algebra.product(map(to_index, value.args))
        case sympy.Pow() if value.exp.is_Integer and value.exp > 0:
            return algebra.product([to_index(value.base)] * int(value.exp))
        case sympy.floor() | sympy.ceiling():
            dividend, divisor = map(to_index, value.args[0].as_numer_denom())
            sign = 1 if isinstance(value, sympy.floor) else -1
            return sign * algebra.floordiv(sign * dividend, divisor)
        case sympy.Abs():
            return algebra.maximum(to_index(value.args[0]), -to_index(value.args[0]))
        case sympy.Mod() if any(isinstance(part.base, sympy.Mod) for part in value.args[0].atoms(sympy.Pow)):
            # The square is the trace of a fault in sympy 1.14, which rewrites (2 * (i % 3)) % 8 to another function.
            raise GraphError(f"sympy may have got {value} wrong. Write the inner a % b as a - b * (a // b)")
        case sympy.Mod() | sympy.Min() | sympy.Max():
            return functools.reduce(algebra.FUNCTIONS[type(value).__name__.lower()], map(to_index, value.args))
    raise GraphError(f"a size or index may use integers, +, -, *, //, %, Min and Max; got {value}")
