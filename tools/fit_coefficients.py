"""Writes codegen/math/coefficients.py: near-minimax polynomials, and constants in several pieces.

python tools/fit_coefficients.py
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.dps = 60
OUTPUT = Path(__file__).parent.parent / "codegen" / "math" / "coefficients.py"
POINTS = 160
LAWSON_STEPS = 150


@dataclass(frozen=True)
class Fit:
    """A polynomial P for which `head(x) + factor(x) * P(x**power)` has the least relative error from `function`."""

    function: Callable
    head: Callable
    factor: Callable
    power: int
    interval: tuple
    terms: int
    unit: Callable | None = None  # what the error is relative to, if not `function`


def zero(x):
    return 0


def one(x):
    return 1


def same(x):
    return x


def square(x):
    return x**2


def cube(x):
    return x**3


def erfc_rest(u):
    x = 3 * (0.5 + u) / (0.5 - u)
    return (mp.exp(-x * x) / mp.erfc(x) - 1) / x - 1.5


def stirling_rest(u):
    z = 1 / (u + 0.5)
    return mp.loggamma(z) - (z - 0.5) * (mp.log(z) - 1)


def log_gamma_without_zeros(u):
    x = 1.2 * (1 + u) / (1 - u)
    return mp.loggamma(x) / ((x - 1) * (x - 2))


GAMMA_FITS = {
    "stirling": Fit(stirling_rest, zero, one, 1, (-0.5, 0.5), 22),
    "log gamma": Fit(log_gamma_without_zeros, zero, one, 1, (-0.412, 0.412), 25),
    "sine of half turns": Fit(lambda x: mp.sinpi(x) / mp.pi, same, cube, 2, (0, 0.5), 8),
}
INVERSE_GAMMA_TERMS, INVERSE_GAMMA_PAIRS = 30, 19
HALF_LN2 = mp.ln2 / 2 * 1.0001
EIGHTH_TURN = mp.pi / 4 * 1.02  # the quotient by pi/2 is rounded, so a remainder may pass pi/4
LOG_RATIO = (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)


def fits(double):
    """The polynomials of float64, or of float32."""
    erf_limit = 6 if double else 4  # the fit is held tighter near it, so that the result there rounds to 1
    erfc_end = mp.mpf(28 if double else 11)
    return (GAMMA_FITS if double else {}) | {
        "exp": Fit(mp.exp, one, same, 1, (-HALF_LN2, HALF_LN2), 11 if double else 5),
        "exp2": Fit(lambda x: 2**x, one, same, 1, (-0.5, 0.5), 11 if double else 5),
        "expm1": Fit(mp.expm1, same, square, 1, (-HALF_LN2, HALF_LN2), 10 if double else 5),
        "sigmoid": Fit(lambda x: x * mp.coth(x / 2), lambda x: 2, square, 2, (0, HALF_LN2), 5 if double else 2),
        "tanh": Fit(lambda x: x * mp.coth(x), one, square, 2, (0, HALF_LN2 / 2), 5 if double else 2),
        "erf": Fit(
            lambda x: 4 * (1 - mp.erfc(x) ** 0.25),
            same,
            same,
            1,
            (0, erf_limit),
            25 if double else 10,
            unit=lambda x: mp.erf(x) / (mp.erfc(x) + 20 * mp.erfc(erf_limit)) ** 0.75,
        ),
        "erfc": Fit(erfc_rest, zero, one, 1, (-0.5, erfc_end / (erfc_end + 3) - 0.5), 26 if double else 11, unit=one),
        "log": Fit(lambda x: 2 * mp.atanh(x), lambda x: 2 * x, cube, 2, (0, LOG_RATIO), 7 if double else 3),
        "long log": Fit(mp.atanh, lambda x: x + x**3 / 3, lambda x: x**5, 2, (0, LOG_RATIO), 7 if double else 3),
        "sin": Fit(mp.sin, same, cube, 2, (0, EIGHTH_TURN), 6 if double else 3),
        "cos": Fit(mp.cos, one, square, 2, (0, EIGHTH_TURN), 6 if double else 3),
        "tan": Fit(lambda x: x * mp.cot(x), one, square, 2, (0, EIGHTH_TURN), 9 if double else 4),
        "arctan": Fit(mp.atan, same, cube, 2, (0, 1), 19 if double else 8),
        "arcsin": Fit(mp.asin, same, cube, 2, (0, 0.5), 12 if double else 5),
    }


# A constant, and the bits of each piece in float32 and in float64. A short piece times a small integer is exact.
PIECES = {
    "ln2": (mp.ln2, (15, 24), (41, 53)),
    "third": (1 / mp.mpf(3), (24, 24), (53, 53)),
    "quarter turn": (mp.pi / 2, (24, 24, 24), (53, 53, 53)),
    "short quarter turn": (mp.pi / 2, (), (33, 33, 33, 53)),
}


def grid(low, high):
    return [(low + high) / 2 + (high - low) * mp.cospi((k + 0.5) / mp.mpf(POINTS)) / 2 for k in range(POINTS)]


def lawson(basis, target):
    """The combination of the columns whose largest error is least, by reweighted least squares."""
    weights = np.ones(len(target))
    for _ in range(LAWSON_STEPS):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], target * root)[0]
        weights *= abs(basis @ solution - target)
        weights /= weights.max()
    return solution


def minimax(rows, target, dtype):
    """Coefficients for the columns of `rows`, and the error. After each is rounded, the later ones are fitted again."""
    columns = np.array(rows)[:, ::-1]
    q, r = (np.array(part.tolist()) for part in mp.qr(mp.matrix(columns.tolist()), mode="skinny"))
    rest, coefficients = np.array(target), []
    for last in reversed(range(columns.shape[1])):
        basis = q[:, : last + 1]
        projection = rest @ basis
        correction = lawson(basis.astype(float), (rest - basis @ projection).astype(float))
        coefficients.append(float(dtype((projection[last] + correction[last]) / r[last, last])))
        rest = rest - columns[:, last] * coefficients[-1]
    return coefficients, max(abs(rest))


def fit_polynomial(fit, dtype):
    points, unit = grid(*fit.interval), fit.unit or fit.function
    rows = [[fit.factor(x) * x ** (fit.power * k) / unit(x) for k in range(fit.terms)] for x in points]
    return minimax(rows, [(fit.function(x) - fit.head(x)) / unit(x) for x in points], dtype)


def pieces(value, widths):
    """All are positive, so that subtracting zero times them keeps the sign of a zero."""
    found = []
    for bits in widths:
        found.append(float(mp.fsub(value, mp.fsum(found), prec=bits, rounding="d")))
    return found


def row(name, numbers, dtype, remark=""):
    text = " ".join(f"{dtype(number)!s}," for number in numbers)
    lines = textwrap.wrap(text, 120, initial_indent=" " * 12, subsequent_indent=" " * 12)
    return [f'        "{name}": ({remark}', *lines, "        ),"]


def table(dtype):
    double = dtype is np.float64
    yield f"    {dtype.__name__.upper()}: {{"
    for name, fit in fits(double).items():
        coefficients, error = fit_polynomial(fit, dtype)
        yield from row(name, coefficients, dtype, f"  # relative error {float(error):.1e}")
    for name, (value, *widths) in PIECES.items():
        if widths[double]:
            yield from row(name, pieces(+value, widths[double]), dtype)
    if double:
        terms = mp.chebyfit(lambda r: mp.rgamma(1 + r), (-0.5, 0.5), INVERSE_GAMMA_TERMS)[::-1]
        yield from row("inverse gamma", map(float, terms), dtype)
        yield from row("inverse gamma, low", (float(term - float(term)) for term in terms[:INVERSE_GAMMA_PAIRS]), dtype)
    yield "    },"


def main():
    lines = [
        '"""Polynomials, lowest degree first, and constants in pieces. Written by tools/fit_coefficients.py."""',
        "",
        "from sdfg.ir.types import FLOAT32, FLOAT64, DType",
        "",
        "COEFFICIENTS: dict[DType, dict[str, tuple[float, ...]]] = {",
        *table(np.float32),
        *table(np.float64),
        "}  # fmt: skip",
    ]
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
