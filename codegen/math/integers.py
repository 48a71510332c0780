"""NumPy's integer functions. None traps, whatever its operands."""

from sdfg.codegen.math.primitives import bitcast, iterate, left, primitive, right, unsigned
from sdfg.ir.expr import Constant, Expr, apply, constant, select
from sdfg.ir.types import kind


def _is_signed(x: Expr) -> bool:
    return kind(x.dtype) == "i"


def _safe_divisor(b: Expr) -> Expr:
    """1 in place of 0 and -1, the divisors that can trap. All three leave no remainder."""
    return select(b.eq(0) | b.eq(-1) if _is_signed(b) else b.eq(0), 1, b)


def _truncated(a: Expr, b: Expr) -> Expr:
    return primitive("quotient", a, _safe_divisor(b))


def fmod(a: Expr, b: Expr) -> Expr:
    return a - _truncated(a, b) * _safe_divisor(b)


def _floored(a: Expr, b: Expr) -> Expr:
    """The quotient by `_safe_divisor(b)`, rounded down."""
    if not _is_signed(a):
        return _truncated(a, b)
    if isinstance(b, Constant) and b.value > 0:
        if b.bits.bit_count() == 1:
            return right(a, b.bits.bit_length() - 1)
        flip = right(a, 8 * a.dtype.itemsize - 1)  # for negative a, a // b == ~(~a // b)
        return bitcast(_truncated(unsigned(a ^ flip), unsigned(b)), a.dtype) ^ flip
    quotient, rest = _truncated(a, b), fmod(a, b)
    return select(rest.ne(0) & ((rest ^ b) < 0), quotient - 1, quotient)


def floordiv(a: Expr, b: Expr) -> Expr:
    quotient = _floored(a, b)
    return select(b.eq(0), 0, select(b.eq(-1), -a, quotient) if _is_signed(a) else quotient)


def mod(a: Expr, b: Expr) -> Expr:
    return a - _floored(a, b) * _safe_divisor(b)


def repeated_product(x: Expr, count: int) -> Expr:
    """x to a power that is known and not negative."""
    if count < 2:
        return x if count else constant(1, x.dtype)
    root = repeated_product(x, count // 2)
    return root * root * x if count % 2 else root * root


def power(base: Expr, exponent: Expr) -> Expr:
    """NumPy refuses a negative exponent. Here it gives the true value, truncated."""
    if isinstance(exponent, Constant) and exponent.value >= 0:
        return repeated_product(base, exponent.bits)
    result = iterate(
        (constant(1, base.dtype), base, unsigned(exponent)),
        lambda _product, _square, bits: bits.ne(0),
        lambda product, square, bits: (
            select((bits & 1).eq(0), product, product * square),
            square * square,
            right(bits, 1),
        ),
    )
    return select((exponent < 0) & abs(base).ne(1), 0, result) if _is_signed(base) else result


def gcd(a: Expr, b: Expr) -> Expr:
    sizes = (unsigned(abs(a)), unsigned(abs(b)))
    return bitcast(iterate(sizes, lambda _x, y: y.ne(0), lambda x, y: (y, apply("fmod", x, y))), a.dtype)


def lcm(a: Expr, b: Expr) -> Expr:
    return bitcast(_truncated(unsigned(abs(a)), unsigned(gcd(a, b))), a.dtype) * abs(b)


def shift_left(x: Expr, count: Expr) -> Expr:
    width = 8 * x.dtype.itemsize
    return select(unsigned(count) < width, left(x, count & (width - 1)), 0)


def shift_right(x: Expr, count: Expr) -> Expr:
    width = 8 * x.dtype.itemsize
    if _is_signed(x):
        return right(x, bitcast(apply("min", unsigned(count), width - 1), x.dtype))
    return select(count < width, right(x, count & (width - 1)), 0)


def sign(x: Expr) -> Expr:
    capped = apply("min", x, 1)
    return apply("max", capped, -1) if _is_signed(x) else capped
