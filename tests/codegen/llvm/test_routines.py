"""The native routines, at every vector width. LLVM splits a vector that is wider than this machine's."""

import ctypes
import dataclasses

import numpy as np
import pytest

from sdfg.codegen.llvm import engine
from sdfg.codegen.llvm.cpu import host_cpu
from sdfg.codegen.llvm.runtime import routines
from sdfg.codegen.llvm.runtime.quicksort import SLACK


def load(name, parameters, vector_bytes):
    source = routines.source(name, dataclasses.replace(host_cpu(), vector_bytes=vector_bytes))
    library = engine.Library(engine.object_code(source, host_cpu(), passes=("sroa",), level=0))
    function = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + parameters))(library.address(name))
    function.library = library
    return lambda *values: function(*(each.ctypes.data if isinstance(each, np.ndarray) else each for each in values))


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("bits", [32, 64])
def test_sort_of_every_length_leaves_what_follows(bits, vector_bytes):
    sort, random = load(f"sdfg_sort{bits}", 8, vector_bytes), np.random.default_rng(0)
    for count in (*range(530), 5000):
        for limit in (2, 2 ** (bits - 1)):
            keys = random.integers(-limit, limit, count + SLACK, f"i{bits // 8}")
            expected = np.concatenate([np.sort(keys[:count]), keys[count:]])
            sort(keys, np.empty_like(keys), count, 1, 0, count, 0, 0)
            np.testing.assert_array_equal(keys, expected)
    # Keys that count as equal are never compared, so this is in order only if partitions are stable.
    keys = (random.integers(-3, 3, 5003 + SLACK) << 16 | np.arange(5003 + SLACK)).astype(f"i{bits // 8}")
    expected = np.sort(keys[:5003])
    sort(keys, np.empty_like(keys), 5003, 1 << 16, 0, 5003, 0, 0)
    np.testing.assert_array_equal(keys[:5003], expected)


def test_sort_without_patience_halves_the_interval():
    source = routines.source("sdfg_sort32", host_cpu())
    library = engine.Library(engine.object_code(source, host_cpu(), passes=("sroa",), level=0))
    sort_range = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 9)(library.address("sdfg_range32"))
    keys = np.random.default_rng(0).choice(np.int32([-(2**31), -2, -1, 0, 1, 2**31 - 2, 2**31 - 1]), 5000 + SLACK)
    spare, expected, job = keys.copy(), np.sort(keys[:5000]), np.int64([keys.ctypes.data, 1, 0, 5000, 0, 0])
    sort_range(job.ctypes.data, keys.ctypes.data, spare.ctypes.data, 0, 5000, -(2**31), 2**31 - 1, 0)
    np.testing.assert_array_equal(keys[:5000], expected)


def test_positions_of_every_length():
    positions, random = load("sdfg_positions", 3, host_cpu().vector_bytes), np.random.default_rng(0)
    for count in range(140):
        for share in (0, 0.03, 0.5, 1):
            flags, found = random.random(count + SLACK) < share, np.zeros(count + SLACK, np.int32)
            np.testing.assert_array_equal(found[: positions(flags, count, found)], np.flatnonzero(flags[:count]))
