"""Sorts and partitions on the CPU, on both sides of each length at which the method changes."""

import ml_dtypes
import numpy as np
import pytest
from seeded import RANDOM

import sdfg
from sdfg import library, ops

SHORT = (0, 1, 2, 8, 9, 12, 13, 128, 129, 1024, 1025)
LONG = (2**13 - 1, 2**14 - 1, 2**14, 2**15, 2**16 + 1)

sort = sdfg.jit(lambda x: np.sort(x), dynamic=True)
argsort = sdfg.jit(lambda x: np.argsort(x), dynamic=True)


def samples(shape, dtype):
    """Any bits; few values, also with one stray; neighbours beside a far one; and few in order and backwards."""
    dtype = np.dtype(dtype)
    bits = RANDOM.integers(0, 2 if dtype.kind == "b" else 256**dtype.itemsize, shape, f"u{dtype.itemsize}")
    special = [0, 1] if dtype.kind in "biu" else [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1, -2]
    few = np.array(special, dtype)[RANDOM.integers(0, len(special), shape)]
    close = np.where(RANDOM.random(shape) < 0.01, bits, bits % 99 + (bits.max(initial=0) >> 2))
    ordered = np.take_along_axis(few, order_of(few), -1)
    stray = few.copy()
    stray.flat[-2:-1] = bits.view(dtype).flat[-2:-1]
    return bits.view(dtype), few, stray, close.view(dtype), ordered, ordered[..., ::-1].copy()


def comparable(x):
    with np.errstate(invalid="ignore"):
        return x.astype(np.float32) if x.dtype == ml_dtypes.bfloat16 else x


def order_of(x):
    return np.argsort(comparable(x), stable=True)


def assert_same_bits(found, expected):
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found.view(f"u{found.itemsize}"), expected.view(f"u{found.itemsize}"))


def check_sorts(shape, dtype):
    for x in samples(shape, dtype):
        np.testing.assert_array_equal(argsort(x), order_of(x))
        assert_same_bits(sort(x), np.take_along_axis(x, order_of(x), -1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint64, np.int16])
def test_one_row(dtype):
    for length in SHORT + LONG:
        check_sorts(length, dtype)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint32, np.float16, ml_dtypes.bfloat16])
def test_many_rows(dtype):
    for length in (7, 300):
        check_sorts((301, length), dtype)


def test_the_longest_dealing():
    x = RANDOM.integers(0, 2**21, 2**21 + 3, np.int32)
    np.testing.assert_array_equal(sort(x), np.sort(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_first_few(dtype):
    topk = sdfg.jit(lambda x, k: ops.topk(x, k), dynamic=True)
    for shape, k in (((3, 9), 4), ((3, 511), 5), ((3, 512), 5), ((3, 5000), 0), ((3, 5000), 40), ((1, 40000), 9000)):
        for x in samples(shape, dtype):
            values, places = library.Sort(shape, descending=True, count=k).reference(x)
            np.testing.assert_array_equal(topk(x, k)[1], places)
            assert_same_bits(topk(x, k)[0], values)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_partitions_do_not_depend_on_the_threads(dtype):
    both = sdfg.jit(lambda x, k: (np.partition(x, [k, -3]), np.argpartition(x, [k, -3])), dynamic=True)
    threads = sdfg.get_num_threads()
    for length in (7, 1000, 140_000):
        for x in samples(length, dtype):
            k, expected = length // 3, np.sort(x)
            values, places = both(x, k)
            np.testing.assert_array_equal(np.sort(places), np.arange(length))
            for parted in (values, x[places]):
                pieces = np.split(parted, [k, k + 1, length - 3, length - 2])
                np.testing.assert_array_equal(np.concatenate(list(map(np.sort, pieces))), expected)
            try:
                for count in (1, 5):
                    sdfg.set_num_threads(count)
                    for found, first in zip(both(x, k), (values, places), strict=True):
                        assert_same_bits(found, first)
            finally:
                sdfg.set_num_threads(threads)


def test_a_length_that_comes_from_data():
    def sorts(x, limit):
        return np.sort(x[x < limit]), np.argsort(x[x < limit], stable=True)

    jitted, x = sdfg.jit(sorts, dynamic=True), RANDOM.random(40_000, np.float32)
    for limit in (0.0, 0.001, 1.0):
        for found, expected in zip(jitted(x, limit), sorts(x, limit), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)


def test_views_axes_and_loops():
    def sorts(x):
        rows = np.empty_like(x)
        for i in range(len(x)):
            rows[i] = np.sort(x[i] * 2)
        x[::2, ::-1].sort(axis=0)
        return rows, np.argsort(x, axis=0, stable=True), np.quantile(x, np.linspace(0, 1, 40), axis=1), x

    x = RANDOM.standard_normal((300, 70))
    for found, expected in zip(sdfg.jit(sorts)(x.copy()), sorts(x), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_sort_is_a_kernel_of_its_own():
    twice, (x, y) = sdfg.jit(lambda x, y: (np.argsort(x), np.argsort(y))), RANDOM.random((2, 13)).astype(np.float16)
    np.testing.assert_array_equal(twice(x, y), np.argsort([x, y], stable=True))
    assert twice.explain(x, y).count("sort") >= 2
