"""What math functions are made of, besides the rows of `FUNCTIONS` that are one instruction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sdfg.ir.expr import Apply, Constant, Expr, Operand, constant
from sdfg.ir.types import DType


class Processor(Protocol):
    """What the definitions ask about the CPU or GPU that they are for."""

    @property
    def fma(self) -> bool: ...
    @property
    def half(self) -> bool: ...
    @property
    def x86(self) -> bool: ...
    @property
    def avx512(self) -> bool: ...
    @property
    def scales(self) -> bool: ...


@dataclass(frozen=True, eq=False)
class Variable(Expr):
    """An operand of the function that is being defined, or the state of a loop."""

    name: str


def primitive(name: str, *operands: Operand) -> Expr:
    """An operation whose result, and whose bare numbers, have the dtype of the first expression among its operands."""
    dtype = next(operand.dtype for operand in operands if isinstance(operand, Expr))
    return Apply(dtype, name, tuple(x if isinstance(x, Expr) else constant(x, dtype) for x in operands))


def muladd(a: Operand, b: Operand, c: Operand) -> Expr:
    """a*b + c: rounded once on a CPU with FMA, and twice on others."""
    return primitive("muladd", a, b, c)


def bitcast(x: Expr, dtype: DType) -> Expr:
    return x if x.dtype == dtype else Apply(dtype, "bitcast", (x,))


def convert(x: Expr, dtype: DType) -> Expr:
    """A cast as LLVM has it. Neither dtype is a 16-bit float, and a float becomes only a signed integer."""
    return x if x.dtype == dtype else Apply(dtype, "convert", (x,))


def integer_dtype(dtype: DType, sign: str = "i") -> DType:
    """The signed ("i") or unsigned ("u") integer of the same size."""
    return np.dtype(f"{sign}{dtype.itemsize}")


def signed(x: Expr) -> Expr:
    return bitcast(x, integer_dtype(x.dtype, "i"))


def unsigned(x: Expr) -> Expr:
    return bitcast(x, integer_dtype(x.dtype, "u"))


def sign_bit(dtype: DType) -> Constant:
    return Constant(integer_dtype(dtype, "u"), 1 << (8 * dtype.itemsize - 1))


def left(x: Expr, count: Operand) -> Expr:
    """A shift by less than the width."""
    return primitive("left", x, count)


def right(x: Expr, count: Operand) -> Expr:
    """A shift by less than the width, arithmetic if x is signed."""
    return primitive("right", x, count)


def above(a: Operand, b: Operand) -> Expr:
    """`a if a > b else b`, which is one instruction on x86. It gives b if either is NaN."""
    return primitive("above", a, b)


def below(a: Operand, b: Operand) -> Expr:
    """`a if a < b else b`; see `above`."""
    return primitive("below", a, b)


def fence(x: Expr) -> Expr:
    """The float x, hidden from LLVM's rewrites where they would make the code longer."""
    return primitive("fence", x)


def rarely(condition: Expr, slow: Expr, fast: Expr) -> Expr:
    """As `select`, but `slow` is computed only if some lane needs it."""
    return Apply(fast.dtype, "rarely", (condition, slow, fast))


def libm(name: str, *operands: Expr) -> Expr:
    """The C library's function, called lane by lane. `name` is that of its float64 form."""
    return primitive(f"libm.{name}", *operands)


def iterate(initial: Sequence[Expr], condition: Callable[..., Expr], step: Callable[..., Sequence[Expr]]) -> Expr:
    """The first of a tuple of states, after each lane has taken `step` for as long as its `condition` held."""
    state = [Variable(value.dtype, f"state{position}") for position, value in enumerate(initial)]
    return Apply(initial[0].dtype, "iterate", (condition(*state), *state, *initial, *step(*state)))
