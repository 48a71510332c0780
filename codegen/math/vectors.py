"""Primitives that CPUs have only for scalars, as float arithmetic that gives the same values on whole vectors."""

from sdfg.codegen.math.floats import rounder
from sdfg.codegen.math.primitives import Processor, Variable, bitcast, convert, fence, rarely, unsigned
from sdfg.ir.expr import Apply, Constant, Expr, apply, cast, constant, select
from sdfg.ir.types import BOOL, FLOAT32, FLOAT64, INT64, DType, kind

ONE_BY_ONE = "scalar."  # before the name of a primitive that is to stay as it is
_SMALL = 2**51  # integers below this size lie in the mantissa of their sum with `rounder`
_SHIFT = constant(rounder(constant(0, FLOAT64)), FLOAT64)


def for_vectors(node: Apply, cpu: Processor) -> Expr | None:
    match node.function, node.operands:
        case "quotient", (a, b) if any(isinstance(part, Variable) for part in b.nodes()):  # LLVM multiplies by others
            return _quotient(node, a, b)
        case "convert", (x,) if kind(x.dtype) == "f" and node.dtype == INT64 and cpu.x86 and not cpu.avx512:
            return rarely(~(abs(x) < _SMALL), _one_by_one(node), _small_integer(convert(x, FLOAT64), INT64))
        case "convert", (x,) if x.dtype == BOOL and node.dtype.itemsize >= 4 and not cpu.avx512:
            return _one_or_zero(x, node.dtype)
    return None


def _one_or_zero(condition: Expr, dtype: DType) -> Expr:
    """As a choice between floats. Otherwise LLVM packs the masks of several registers into bytes, and unpacks them."""
    floats = FLOAT32 if dtype.itemsize == 4 else FLOAT64
    return bitcast(fence(select(condition, Constant(floats, constant(1, dtype).bits), 0)), dtype)


def _quotient(node: Apply, a: Expr, b: Expr) -> Expr:
    """A float that holds both operands cannot round their quotient up to the next integer."""
    if a.dtype.itemsize < 8:
        exact = FLOAT32 if a.dtype.itemsize < 4 else FLOAT64
        return cast(cast(a, exact) / cast(b, exact), a.dtype)
    lowest = -_SMALL if kind(a.dtype) == "i" else 0
    is_large = (unsigned(a - lowest) | unsigned(b - lowest)) >= _SMALL - lowest
    return rarely(is_large, _one_by_one(node), _small_integer(_small_float(a) / _small_float(b), a.dtype))


def _one_by_one(node: Apply) -> Expr:
    return Apply(node.dtype, ONE_BY_ONE + node.function, node.operands)


def _small_float(x: Expr) -> Expr:
    return bitcast(x + _SHIFT.bits, FLOAT64) - _SHIFT


def _small_integer(x: Expr, dtype: DType) -> Expr:
    return bitcast(apply("trunc", x) + _SHIFT, dtype) - _SHIFT.bits
