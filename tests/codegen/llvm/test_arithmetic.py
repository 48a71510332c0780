"""Every function, in every dtype, against its NumPy reference."""

import re

import numpy as np
import pytest
from vector_harness import CPUS, assert_close, combinations, edge_values, evaluate, loop_source

from benchmarks import accuracy
from sdfg.codegen.llvm.cpu import named_cpu
from sdfg.codegen.llvm.engine import assembly
from sdfg.ir.expr import constant
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.types import BOOL, DTYPES, FLOAT16, FLOAT32, FLOAT64, kind

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CORRECTLY_ROUNDED = {"add", "sub", "mul", "div", "floordiv", "mod", "fmod", "min", "max", "neg", "abs", "sign", "relu"}
CORRECTLY_ROUNDED |= {"sqrt", "floor", "ceil", "trunc", "rint", "copysign", "nextafter"}


def dtypes_of(name):
    return [dtype for dtype in DTYPES.values() if kind(dtype) in FUNCTIONS[name].kinds]


def operands_of(name, dtype):
    operands = combinations(edge_values(dtype), FUNCTIONS[name].arity)
    if name == "pow" and kind(dtype) == "i":  # NumPy refuses negative exponents
        return [x[operands[1] >= 0] for x in operands]
    if name in ("min", "max", "nextafter") and kind(dtype) == "f":  # NumPy's choice between zeros varies with the dtype
        return [x[(operands[0] != 0) | (operands[1] != 0)] for x in operands]
    return operands


def check(name, got, operands):
    dtype, reference = operands[0].dtype, FUNCTIONS[name].reference
    if name == "lgamma":  # Python's is many steps off
        reference = lambda x: accuracy.in_wider_type(name, [x])  # noqa: E731
    if name == "relu":
        got, operands = got[operands[0] != 0], [operands[0][operands[0] != 0]]
    if name in CORRECTLY_ROUNDED or kind(got.dtype) != "f":
        assert_close(got, reference(*operands), operands)
    else:
        want = reference(*(x.astype(FLOAT64) for x in operands)).astype(dtype)
        assert_close(got, want, operands, steps=1 if dtype.itemsize == 2 else 4)


@pytest.mark.parametrize("cpu", [name for name in CPUS if name != "as-avx512"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_edge_values_agree_with_numpy(name, cpu):
    for dtype in dtypes_of(name):
        operands = operands_of(name, dtype)
        check(name, evaluate(name, *operands, cpu=CPUS[cpu]), operands)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_width_gives_the_same_bits(name):
    for dtype, widths in zip(dtypes_of(name)[::-1], [(1, 2), (1, 32), (1, 4), (1, 16), (1,)], strict=False):
        operands = combinations(edge_values(dtype), FUNCTIONS[name].arity)
        for lanes in widths:
            assert_close(evaluate(name, *operands, lanes=lanes), evaluate(name, *operands), operands)


@pytest.mark.parametrize("name", ["exp", "log", "max", "lt"])
def test_the_widest_vectors(name):
    operands = operands_of(name, FLOAT32)
    check(name, evaluate(name, *operands, lanes=128), operands)


@pytest.mark.parametrize("name", ["floordiv", "mod", "fmod", "shift_right"])
@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "int64"])
def test_constant_integer_operands(name, dtype):
    x = edge_values(DTYPES[dtype])
    for value in np.array([0, 1, 7, 8, -1, -7, -128]).astype(dtype):
        check(name, evaluate(name, x, constant(value, x.dtype)), [x, np.full_like(x, value)])


@pytest.mark.parametrize("dtype", [DTYPES["bfloat16"], FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, -1, -2, 1.5, -0.5, -1.5, 2.5, -3])
def test_constant_exponents(exponent, dtype):
    x = edge_values(dtype)
    check("pow", evaluate("pow", x, constant(exponent, dtype)), [x, np.full_like(x, exponent)])


def test_a_constant_exponent_of_one_half_is_a_square_root():
    x = edge_values(FLOAT64)
    assert_close(evaluate("pow", x, constant(0.5, FLOAT64)), x**0.5, [x])


def test_integer_powers():
    x = np.array([-3, -1, 0, 1, 2, 1000], np.int32)
    assert_close(evaluate("pow", x, constant(13, x.dtype)), x**13, [x])
    assert evaluate("pow", x, np.full_like(x, -3)).tolist() == [0, -1, 0, 1, 0, 0]


@pytest.mark.parametrize("name", ["min", "max"])
@pytest.mark.parametrize("value", [0.0, 2.0, -np.inf, np.nan])
def test_min_and_max_with_a_constant_keep_nan(name, value):
    x = np.array([np.nan, -np.inf, -1, 1, 2, 3, np.inf], np.float32)
    want = FUNCTIONS[name].reference(x, np.float32(value))
    assert_close(evaluate(name, x, constant(value, FLOAT32)), want, [x])
    assert_close(evaluate(name, constant(value, FLOAT32), x), want, [x])


def test_relu_of_negative_zero_is_zero():
    assert not np.signbit(evaluate("relu", np.array([-0.0]))).any()


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("name", ["fmod", "mod", "floordiv"])
def test_float_remainders_are_exact(name, dtype):
    random = np.random.default_rng(0)
    b = random.normal(size=20_000).astype(dtype)
    a = b * np.rint(random.normal(size=len(b)) * 2 ** random.uniform(0, 60, len(b))).astype(dtype)
    a[::2] = random.normal(size=len(b) // 2) * 100
    check(name, evaluate(name, a, b), [a, b])


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_select(dtype):
    x = edge_values(dtype)
    condition = np.arange(len(x)) % 3 == 0
    assert_close(evaluate("select", condition, x, x[::-1]), np.where(condition, x, x[::-1]), [x])


@pytest.mark.parametrize("cpu", CPUS)
def test_muladd_is_fused_only_where_the_cpu_can(cpu):
    x = np.array([1 + 2.0**-30])
    assert evaluate("muladd", x, x, -(x * x), cpu=CPUS[cpu])[0] == (2.0**-60 if CPUS[cpu].fma else 0)


@pytest.mark.parametrize("cpu", ["x86-64-v4", "neoverse-n1"])
@pytest.mark.parametrize("dtype", [FLOAT16, FLOAT32, FLOAT64], ids=str)
def test_other_cpus_call_only_the_rare_functions(cpu, dtype):
    never = {"exp", "exp2", "tanh", "sigmoid", "erf", "arctan2", "sqrt", "max", "rint"}
    for name in [*never, "log", "sin", "pow", "lt"]:
        for lanes in (1, 2, 32) if name == "exp" else (16,):
            result = BOOL if FUNCTIONS[name].predicate else dtype
            source = loop_source(name, result, (dtype,) * FUNCTIONS[name].arity, lanes, named_cpu(cpu))
            called = set(re.findall(r"\b(?:callq|bl)\s+(\w+)", assembly(source, named_cpu(cpu))))
            assert called <= (set() if name in never else {name, f"{name}f"}), (name, lanes)
