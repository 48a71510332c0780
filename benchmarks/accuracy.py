"""Measures the worst error of each math function, in units in the last place (ULP).

    python benchmarks/accuracy.py                       # a million samples of each function, in both dtypes
    python benchmarks/accuracy.py --exhaustive exp sin  # every float32
    SDFG_CPU=x86-64-v2 python benchmarks/accuracy.py    # without FMA

float32 is judged by NumPy's float64. float64 is judged by long double (erf by mpmath), where that is wider.
"""

import argparse

import mpmath
import numpy as np

import sdfg
from sdfg import library
from sdfg.ir.functions import FUNCTIONS

BOUND = 3.5
CHUNK = 1 << 18
MPMATH_SAMPLES = 50_000
LONG_DOUBLE_IS_WIDER = np.finfo(np.longdouble).nmant > 52

NAMES = (
    *("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "sigmoid", "erf"),
    *("log", "log2", "log10", "log1p", "arcsinh", "arccosh", "arctanh", "pow", "cbrt", "sqrt", "rsqrt", "hypot"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
)
_IN_ANY_PRECISION = {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "rsqrt": lambda x: 1 / np.sqrt(x)}


def exact(name, operands):
    """The function in a wider type."""
    wide = np.float64 if operands[0].itemsize < 8 else np.longdouble
    operands = [x.astype(wide) for x in operands]
    if name == "erf" and wide is np.longdouble:
        with mpmath.workprec(70):
            return np.array([str(mpmath.erf(float(x))) for x in operands[0]], wide)
    return _IN_ANY_PRECISION.get(name, FUNCTIONS[name].reference)(*operands)


@np.errstate(all="ignore")
def errors(name, operands, got):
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


def every_float32():
    for start in range(0, 1 << 32, CHUNK):
        yield [(np.arange(CHUNK, dtype=np.uint32) + start).view(np.float32)]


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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES, metavar="function")
    parser.add_argument("--samples", type=int, default=1 << 20)
    parser.add_argument("--exhaustive", action="store_true", help="every float32, for functions of one operand")
    options = parser.parse_args()
    failed = False
    for name in options.names:
        for dtype in (np.float32, np.float64) if LONG_DOUBLE_IS_WIDER else (np.float32,):
            count = min(options.samples, MPMATH_SAMPLES) if (name, dtype) == ("erf", np.float64) else options.samples
            batches = (samples(name, dtype, min(CHUNK, count), seed) for seed in range(-(-count // CHUNK)))
            if options.exhaustive and dtype is np.float32 and FUNCTIONS[name].arity == 1:
                batches = every_float32()
            error, where = worst(name, compiled(name, dtype), batches)
            print(f"{name:8} {dtype.__name__}  {error:5.2f} ULP at {', '.join(map(repr, where))}", flush=True)
            failed |= error > BOUND
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
