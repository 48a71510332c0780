"""Python's integers in a kernel's body are exact, or raise."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_array_equal

import sdfg
from benchmarks.suites.kernels import CASES
from sdfg.ir.nodes import Check, walk


def scaled(column, k):
    return column * k // 7


def shifted(column, k):
    return ((column ^ 1) + k << column) // 3


def total(column, k):
    s = 0
    for i in range(column):
        s += k ^ i
    return s // 3


def doubled(column, k):
    size = 1
    while size <= k:
        size *= 2
    return size + column


def sinking(column, k):
    size = -3
    while size < 8 and k > 0:
        size, k = size * 2, k // 2
    return size + column


def hashed(column, k):
    return (column * k * k + 1) % 2**32


def kernel_of(formula, **options):
    def body(t, x, k, out):
        out[t.column] = formula(t.column, k)

    return sdfg.kernel(body, **options)


def in_a_builder(kernel, target):
    builder = sdfg.Builder()
    builder.output("y", kernel(builder.input("x", "int64", ("N",)), sympy.Symbol("K")))
    program = sdfg.compile(builder.finish(), target=target)
    return lambda x, k: program(x, K=k)


WAYS = {
    "fixed": lambda formula, target: kernel_of(formula, target=target),
    "dynamic": lambda formula, target: sdfg.jit(kernel_of(formula, local_threads=4), dynamic=True, target=target),
    "builder": lambda formula, target: in_a_builder(kernel_of(formula), target),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("formula", [scaled, shifted, total, doubled, sinking])
def test_an_integer_is_exact_or_raises(formula, way, target):
    call, x = WAYS[way](formula, target), np.zeros(8, np.int64)
    assert_array_equal(call(x, 2**50), [formula(column, 2**50) for column in range(8)])
    with pytest.raises(OverflowError, match=r"64 bits.*test_kernel_integers"):
        call(x, 2**62)


def test_only_the_low_bits_of_a_hash_matter(target):
    k = 2**61 + 12345
    assert_array_equal(kernel_of(hashed, target=target)(np.zeros(8, np.int64), k), [hashed(c, k) for c in range(8)])


def test_the_operand_of_an_atomic_is_checked(target):
    @sdfg.kernel(target=target)
    def add(t, x, k, out):
        t.atomic_max(out, 0, t.column * k // 7)

    with pytest.raises(OverflowError):
        add(np.zeros(8, np.int64), 2**62)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_classic_kernels_need_no_check_for_overflow(case):
    graph = sdfg.expand(case.kernel.graph(*case.arguments(np.ones((128, 128), np.float32))))
    assert not [each for each in walk(graph.body) if isinstance(each, Check) and each.error == "OverflowError"]
