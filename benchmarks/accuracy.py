"""Measures the worst error of each math function, in units in the last place (ULP).

    python -m benchmarks.accuracy                       # a million samples of each function, in both dtypes
    python -m benchmarks.accuracy --exhaustive          # every float32, for the functions of one operand
    SDFG_CPU=x86-64-v2 python -m benchmarks.accuracy    # without FMA

A wider type screens all results: float64 for float32, and long double for float64. mpmath then judges the worst of
them, which gives the figure, and an even spread of the others, which checks the screen.
"""

import argparse

import mpmath
import numpy as np

import sdfg
from benchmarks.every_float32 import worst_stretch
from sdfg import library
from sdfg.ir.functions import FUNCTIONS

BOUND = 3.5
JUDGED_WORST, JUDGED_SPREAD = 200, 2000
SCREEN_TOLERANCE = 0.01  # ULP
ONLY_IN_MPMATH = ("erf", "erfc", "gamma", "lgamma")  # NumPy lacks these, so they get fewer samples
SLOW_SAMPLES = 50_000
WIDENED = ("gamma", "lgamma")  # computed in float64, so the exhaustive search would compare them with themselves
LONG_DOUBLE_IS_WIDER = np.finfo(np.longdouble).nmant > 52

NAMES = (
    *("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "sigmoid", *ONLY_IN_MPMATH),
    *("log", "log2", "log10", "log1p", "arcsinh", "arccosh", "arctanh", "pow", "cbrt", "sqrt", "rsqrt", "hypot"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
)
_IN_ANY_PRECISION = {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "rsqrt": lambda x: 1 / np.sqrt(x)}
_MPMATH = {
    "sigmoid": mpmath.sigmoid,
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "pow": mpmath.power,
    "lgamma": lambda x: mpmath.log(abs(mpmath.gamma(x))),
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
}


def _wider(operands):
    return np.float64 if operands[0].itemsize < 8 else np.longdouble


def by_mpmath(name, operands):
    function = _MPMATH.get(name) or getattr(mpmath, name.replace("arc", "a"))
    with mpmath.workprec(160):
        values = [function(*(mpmath.mpf(float(x)) for x in point)) for point in zip(*operands, strict=True)]
        return np.array([str(mpmath.re(value)) for value in values], _wider(operands))


def in_wider_type(name, operands):
    function = _IN_ANY_PRECISION.get(name, FUNCTIONS[name].reference)
    wide = function(*(x.astype(_wider(operands)) for x in operands))
    if name in ONLY_IN_MPMATH:
        ordinary = np.isfinite(operands[0]) & np.isfinite(wide) & (wide != 0)
        wide[ordinary] = by_mpmath(name, [operands[0][ordinary]])
    return wide


@np.errstate(all="ignore")
def errors(name, operands, got, exact=in_wider_type):
    """The error of each result in ULP. A wrong NaN or infinity counts as infinite."""
    want, limits = exact(name, operands), np.finfo(got.dtype)
    exponent = np.frexp(np.clip(abs(want), limits.smallest_normal, limits.max))[1]
    ulps = abs(got - want) / np.ldexp(want.dtype.type(1), exponent - 1 - limits.nmant)
    special = ~np.isfinite(got) | np.isnan(want)
    same = (got == want.astype(got.dtype)) | (np.isnan(got) & np.isnan(want))
    return np.where(special, np.where(same, 0, np.inf), ulps)


@np.errstate(all="ignore")
def samples(name, dtype, count, seed=0):
    """Operands from the whole range, and more of them where errors are likely to be largest."""
    random, limits, part = np.random.default_rng(seed), np.finfo(dtype), count // 8
    reach = -np.log(float(limits.smallest_subnormal)) * 1.01

    def signs():
        return random.choice([-1, 1], part)

    def operand():
        return np.concatenate(
            [
                np.frombuffer(random.bytes(part * limits.dtype.itemsize), dtype),
                random.uniform(-1, 1, part),
                random.uniform(0, 2, part),
                random.uniform(-8, 8, part),
                random.uniform(-reach, reach, part),
                signs() * 2 ** random.uniform(-30, 30, part),
                1 + signs() * 2 ** random.uniform(-limits.nmant, 0, part),
                np.rint(2 ** random.uniform(0, 21, part)) * (np.pi / 2),
            ],
            dtype=dtype,
        )

    operands = [operand(), *(random.permutation(operand()) for _ in range(FUNCTIONS[name].arity - 1))]
    if name == "pow":  # half of the exponents are such that the results span the dtype's range
        base, exponent = operands
        exponent[::2] = random.uniform(-reach, reach, len(base) // 2) / np.log(abs(base[::2]))
    return operands


def compiled(name, dtype):
    builder, size = sdfg.Builder(name), sdfg.symbols("N")
    block = builder.add_block()
    node = builder.add_library_node(block, library.Elementwise(name, shape=(size,)))
    for connector in ("X", "AB")[FUNCTIONS[name].arity - 1]:
        builder.add_container(connector, sdfg.Array(dtype, (size,)), role="argument")
        builder.add_memlet(block, builder.add_access(block, connector), node[connector])
    builder.add_container("Y", sdfg.Array(dtype, (size,)), role="result")
    builder.add_memlet(block, node["Y"], builder.add_access(block, "Y"))
    return sdfg.compile(builder.finish())


def worst(name, function, batches):
    """The largest error, and the operands at which it occurs."""
    found = []
    for operands in batches:
        ulps = errors(name, operands, function(*operands))
        found.append((float(ulps.max()), [float(x[ulps.argmax()]) for x in operands]))
    return max(found)


def judged(name, operands, got):
    """The largest error by mpmath, and its operands. Raises if the screen is wrong at any result that is judged."""
    screened = errors(name, operands, got)
    if screened.max() == np.inf:
        return worst(name, lambda *_: got, [operands])
    ordinary = np.flatnonzero(np.all([np.isfinite(x) & (x != 0) for x in (*operands, got)], axis=0))
    ranked = ordinary[np.argsort(-screened[ordinary])]
    chosen = np.concatenate([ranked[:JUDGED_WORST], ranked[:: len(ranked) // JUDGED_SPREAD + 1]])
    operands = [x[chosen] for x in operands]
    ulps = errors(name, operands, got[chosen], by_mpmath)
    np.testing.assert_allclose(screened[chosen], ulps, atol=SCREEN_TOLERANCE)
    return float(ulps.max()), [float(x[ulps.argmax()]) for x in operands]


def sampled(name, dtype, count):
    count = min(count, SLOW_SAMPLES) if name in ONLY_IN_MPMATH else count
    operands = samples(name, dtype, count)
    return judged(name, operands, compiled(name, dtype)(*operands))


def exhausted(name, every=1):
    function = compiled(name, np.float32)
    screened, x = worst_stretch(name, function, every)
    error, where = judged(name, [x], function(x))
    np.testing.assert_allclose(screened, error, atol=SCREEN_TOLERANCE)
    return error, where


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES, metavar="function")
    parser.add_argument("--samples", type=int, default=1 << 20)
    parser.add_argument("--exhaustive", action="store_true", help="every float32, for functions of one operand")
    options = parser.parse_args()
    failed = False
    for name in options.names:
        for dtype in (np.float32, np.float64) if LONG_DOUBLE_IS_WIDER else (np.float32,):
            whole = options.exhaustive and dtype is np.float32 and FUNCTIONS[name].arity == 1 and name not in WIDENED
            error, where = exhausted(name) if whole else sampled(name, dtype, options.samples)
            among = "all" if whole else "samples"
            print(
                f"{name:8} {dtype.__name__} {error:5.2f} ULP among {among}, at {', '.join(map(repr, where))}",
                flush=True,
            )
            failed |= error > BOUND
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
