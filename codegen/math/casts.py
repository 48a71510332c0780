"""Casts between all dtypes. The 16-bit floats go through float32, and are rounded once, to nearest even."""

import numpy as np

from sdfg.codegen.math.primitives import (
    Processor,
    bitcast,
    convert,
    fence,
    integer_dtype,
    left,
    rarely,
    right,
    sign_bit,
    unsigned,
)
from sdfg.ir.expr import Apply, Constant, Expr, apply, cast, constant, select
from sdfg.ir.types import BOOL, DTYPES, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, DType, is_bfloat16, kind

UINT16, UINT32 = np.dtype(np.uint16), np.dtype(np.uint32)


def define_cast(x: Expr, dtype: DType, cpu: Processor) -> Expr:
    if x.dtype == dtype:
        return x
    if is_bfloat16(x.dtype):
        return cast(bitcast(left(convert(unsigned(x), UINT32), 16), FLOAT32), dtype)
    if x.dtype == FLOAT16:
        return cast(Apply(FLOAT32, "from_half", (x,)) if cpu.half else _from_float16(x), dtype)
    if dtype == FLOAT16 or is_bfloat16(dtype):
        single = _round_to_odd(x) if x.dtype == FLOAT64 else cast(x, FLOAT32)
        if is_bfloat16(dtype):
            return round_to_bfloat16(fence(select(apply("isnan", single), np.nan, single)))
        return Apply(FLOAT16, "to_half", (single,)) if cpu.half else _to_float16(single)
    if dtype == BOOL:
        return x.ne(0)
    if kind(x.dtype) == "f" and dtype == INT64 and cpu.x86 and not cpu.avx512:  # the wide conversion goes lane by lane
        return rarely(~(abs(x) < 2.0**31), convert(x, INT64), convert(convert(x, INT32), INT64))
    if kind(x.dtype) == "f" and kind(dtype) != "f":
        return _to_integer(x, dtype)
    if (x.dtype, dtype) == (INT64, FLOAT64) and cpu.x86 and not cpu.avx512:
        return _int64_to_float64(x)
    return convert(x, dtype)


def widen(x: Expr) -> Expr:
    """A 16-bit float as a float32. A constant stays one, so that definitions can still look at it."""
    return constant(x.value, FLOAT32) if isinstance(x, Constant) else cast(x, FLOAT32)


def truncate_to_bfloat16(x: Expr) -> Expr:
    return bitcast(convert(right(unsigned(x), 16), UINT16), DTYPES["bfloat16"])


def round_to_bfloat16(x: Expr) -> Expr:
    """A NaN's low half must not carry. It is zero in any NaN that arithmetic on bfloat16 values makes."""
    bits = unsigned(x)
    return truncate_to_bfloat16(bits + (right(bits, 16) & 1) + 0x7FFF)


def _to_integer(x: Expr, dtype: DType) -> Expr:
    """Only signed conversions to 32 and 64 bits are used, since only they treat misfits alike at every width."""
    if dtype.itemsize < 4:
        return convert(convert(x, INT32), dtype)
    if kind(dtype) == "i":
        return convert(x, dtype)
    top = sign_bit(dtype)
    large = x >= float(top.bits)
    low = unsigned(convert(select(large, x - float(top.bits), x), integer_dtype(dtype)))
    return select(large, low ^ top, low)


def _int64_to_float64(x: Expr) -> Expr:
    """Each half becomes the mantissa of a float, and their sum is the only step that rounds."""
    bits = unsigned(x)
    low = bitcast((bits & 0xFFFFFFFF) | unsigned(constant(2.0**52, FLOAT64)), FLOAT64)
    high = bitcast(right(bits, 32) ^ unsigned(constant(2.0**84 + 2.0**63, FLOAT64)), FLOAT64)
    return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low


def _round_to_odd(x: Expr) -> Expr:
    """To float32, keeping in the last bit whether anything was lost, so that rounding again does no harm.

    It keeps only 14 bits of the mantissa: enough for both 16-bit floats, and few enough that the conversion is exact
    even among the subnormals of bfloat16.
    """
    bits, lost = unsigned(x), (1 << 38) - 1
    sticky = bits | ((bits & lost) + lost)
    return convert(bitcast(sticky & (2**64 - 1 - lost), FLOAT64), FLOAT32)


def _from_float16(x: Expr) -> Expr:
    bits = convert(unsigned(x), UINT32)
    shifted = left(bits & 0x7FFF, 13)
    normal = shifted + (112 << 23)
    subnormal = unsigned(bitcast(shifted + (113 << 23), FLOAT32) - 2.0**-14)
    size = bitcast(shifted, INT32)
    magnitude = select(size < 1 << 23, subnormal, select(size < 31 << 23, normal, shifted | 0x7F800000))
    return bitcast(magnitude | left(bits & 0x8000, 16), FLOAT32)


def _to_float16(x: Expr) -> Expr:
    size = abs(x)
    bits = unsigned(size)
    normal = right(bits - (112 << 23) + (right(bits, 13) & 1) + 0xFFF, 13)
    subnormal = unsigned(size + 0.5)  # the last place of 0.5 is worth the smallest float16
    beyond = select(apply("isnan", x), constant(0x7E00, UINT32), 0x7C00)
    magnitude = select(size < 2.0**-14, subnormal, select(size < 2.0**16, normal, beyond))
    return bitcast(convert(magnitude | (right(unsigned(x), 16) & 0x8000), UINT16), FLOAT16)
