import numpy as np
import pytest
from vector_harness import CPUS, assert_close, edge_values, evaluate

from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.types import DTYPES, FLOAT16, FLOAT32, FLOAT64, kind

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
short_floats = pytest.mark.parametrize("dtype", [FLOAT16, DTYPES["bfloat16"]], ids=str)
cpus = pytest.mark.parametrize("cpu", CPUS.values(), ids=CPUS)


def every(dtype):
    return np.arange(1 << 16).astype(np.uint16).view(dtype)


@cpus
@pytest.mark.parametrize("source", DTYPES.values(), ids=str)
def test_casts_agree_with_numpy(source, cpu):
    for dtype in DTYPES.values():
        x = edge_values(source)
        if kind(source) == "f" and kind(dtype) in "iu":
            x = np.r_[x, (np.iinfo(dtype).max * np.array([0.4, 0.75, -0.9])).astype(source)]
            x = x[(x.astype(FLOAT64) > np.iinfo(dtype).min - 1.0) & (x.astype(FLOAT64) < np.iinfo(dtype).max)]
        assert_close(evaluate("cast", x, dtype=dtype, cpu=cpu), x.astype(dtype), [x])


@pytest.mark.parametrize("source", [FLOAT16, FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_misfits_give_one_value_at_every_width(source, dtype):
    x = edge_values(source)
    assert_close(evaluate("cast", x, dtype=dtype, lanes=1), evaluate("cast", x, dtype=dtype, lanes=16), [x])


def test_int64_to_float64_rounds_once():
    random = np.random.default_rng(0)
    x = random.integers(-(2**63), 2**63, 10_000) >> random.integers(0, 16, 10_000)
    assert_close(evaluate("cast", x, dtype=FLOAT64), x.astype(FLOAT64), [x])


@cpus
@short_floats
def test_every_short_float_widens_exactly(dtype, cpu):
    x = every(dtype)
    assert_close(evaluate("cast", x, dtype=FLOAT32, cpu=cpu), x.astype(FLOAT32), [x])


@cpus
@short_floats
@pytest.mark.parametrize("source", [FLOAT32, FLOAT64], ids=str)
def test_narrowing_rounds_once_to_nearest_even(source, dtype, cpu):
    """At, just below and just above each midpoint, the last of which leads to infinity."""
    bits = np.arange(np.array(np.inf, dtype).view(np.uint16), dtype=np.uint16)
    values = bits.view(dtype).astype(FLOAT64)
    gaps = np.diff(values)
    middle = (values + np.r_[gaps, gaps[-1]] / 2).astype(source)
    x = np.concatenate([np.nextafter(middle, 0), middle, np.nextafter(middle, np.inf)])
    want = np.concatenate([bits, bits + bits % 2, bits + 1]).view(dtype)
    assert_close(evaluate("cast", np.r_[x, -x], dtype=dtype, cpu=cpu), np.concatenate([want, -want]), [np.r_[x, -x]])


@cpus
@short_floats
def test_any_nan_stays_nan(dtype, cpu):
    singles = np.array([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF], np.uint32).view(FLOAT32)
    doubles = np.array([0x7FF0000000000001, 2**63 - 1, 2**64 - 1], np.uint64).view(FLOAT64)
    for x in (singles, doubles):
        assert np.isnan(evaluate("cast", x, dtype=dtype, cpu=cpu)).all()


@short_floats
@pytest.mark.parametrize("name", ["add", "mul", "div", "max"])
def test_short_floats_round_after_each_operation(name, dtype):
    a, b = every(dtype), np.random.default_rng(0).permutation(every(dtype))
    assert_close(evaluate(name, a, b), FUNCTIONS[name].reference(a, b), [a, b])
