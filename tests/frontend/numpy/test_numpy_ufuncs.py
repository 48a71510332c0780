"""Ufuncs and operators: promotion, special values, `out=` and `where=`."""

import pytest
from against_numpy import both_sizes, check, check_raises, lines

pytestmark = pytest.mark.usefixtures("target")

TABLES = {
    "promotion": """
        x * 2.5 + 1, x * np.float64(2), x + d, x + i, c + u, c + 1, c * 0.5, c / c, m + m, m * 3, m + 1.5
        h * 0.1 + h, h + c, h + i, g * 2.0 - g, g + x, np.sqrt(u), np.exp(c // 64), z * x, z + 1
        x + [1, 2, 3, 4, 5, 6], np.ones(6, "f4") - x, x * True, np.float32(2) ** x
        np.add(c, c, dtype=np.int32), np.multiply(d, d, dtype="f4"), np.add(x, 1, dtype=int, casting="unsafe")
        u < 300, u == -1, c >= -129, i < 2**70, u.astype("u8") > i, i.astype("i8") == u.astype("u8"), i > 0.5
        (i + 300).astype(np.int8).astype(np.int32), x.astype(bool), m.astype("f2"), x.astype("f4", copy=False)
    """,
    "operators": """
        -x, +x, abs(i), ~i, ~m, i // 7, i % -7, 100 // i, divmod(i, 5)[1], x // y, x % y
        i & u, i | 3, 5 ^ i, i << 2, i >> 1, m & (x > 0), m ^ m.T.T, x != y, 0 <= x
        np.array([-7, 7, -2**63]) // [2, 0, -1], np.array([-7, 7]) % [2, 0], s * 0, 1 / (s * -0.0), 1 / (s * 0.0)
        np.add.outer(v, k), np.maximum.outer(x, v), np.subtract.outer(z, v)
    """,
    "powers": """
        s**2, s**3, s**4, s**0.5, s**-0.5, s**1.5, s**-1.5, s**-1, s**-2, s**0, s**1, s**2.5
        x**7, x**-6, p**12, h**3, g**2, i**3, c**0, i**2.0, 2**u, np.float_power(c, 2), p**p, np.power(i, u % 3)
    """,
    "special values": """
        np.maximum(s, 1), np.fmax(s, 1), np.fmin(s[::-1], s + 3), np.heaviside(s, 0.5), np.sign(s), np.fabs(s)
        np.logaddexp(s, s[:, None]), np.logaddexp2(x, y), np.logaddexp(h, h[0]), np.reciprocal(s), np.reciprocal(i | 1)
        np.modf(s) + np.frexp(s) + np.frexp(x) + (np.spacing(s), np.spacing(h), np.ldexp(s, -1060), np.ldexp(x, i))
        np.frexp(h * 1e-4) + np.frexp(x * 1e-40) + np.frexp(x * 1e37)
        np.isnan(i), np.isfinite(i), np.isinf(s), np.floor(i), np.rint(c), np.signbit(s), np.bitwise_count(c)
        np.logical_and(x, i), np.logical_not(s), np.logical_xor(m, 2), np.deg2rad(x), np.degrees(h), np.conj(x)
        np.tanh(np.array([1e-20, 100])), np.exp(np.array([-200, 200], "f4")), np.sin(np.full(2, 1e10, "f4"))
    """,
    "out and where": """
        np.add(x, y, out=y); y
        np.multiply(x, 2, d); d
        np.divide(x, y, out=y, where=m); y
        np.sqrt(p, out=np.zeros((4, 6)), where=m)
        np.divmod(i, 7, out=(i, None))[1]; i
        np.power(i, c // 50, out=np.ones_like(i), where=c >= 0)
        x += y; x *= 2; x -= v; x /= 3; x **= 2; x
        i //= 3; i %= 5; i <<= 1; i |= 1; i
        x += d; x
        total = x.sum(); old = total; total += 1; total, old
        alias = z; z += 1; alias
    """,
    "functions": """
        np.where(m, x, 0), np.where(m, 1, 2.5), np.where(x, i, d), np.where(m[0], u, 200), np.where(z > 0, z, 1)
        np.clip(g, 0, 0.1), np.clip(g, g[0], g[1]), g.clip(0), g.clip(max=1)
        np.clip(x, -0.5, 0.5), x.clip(0), x.clip(max=v), np.clip(u, -5, 300), np.clip(i, 0.5, 9), np.clip(s, 1, -1)
        np.round(x), x.round(2), np.round(i, -1), np.around(i).copy()
        round(z.sum()), np.nan_to_num(s), np.nan_to_num(x, nan=1)
        np.isclose(s, s[::-1]), np.allclose(x, x + 1e-9), np.array_equal(x, y), np.isposinf(s), np.isneginf(s)
        np.select([x > 1, x > 0], [i, 2.5], -1), np.sinc(d), np.polyval([2, 0, -1], p), x.real, x.imag
    """,
}

FAULTS = """
    c + 300
    u * -1
    x + w
    m - m
    -m
    x << 1
    i += x; i
    v += x; v
    np.add(x, y, out=i)
    np.add(x, y, out=z.sum())
    np.add(x, y, where=i)
    i ** -1
    i ** c
    np.add(x, d, casting="no")
    np.where(m, x)
    x.astype("i4", casting="safe")
    bool(x)
"""


@both_sizes
@pytest.mark.parametrize("topic", TABLES)
def test_results_are_numpys(topic, symbolic):
    check(TABLES[topic], symbolic)


@pytest.mark.parametrize("case", lines(FAULTS))
def test_exceptions_are_numpys(case):
    check_raises(case)
