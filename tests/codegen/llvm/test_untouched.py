"""Large results that stay mostly zero."""

import numpy as np
import pytest

import sdfg
from sdfg.codegen.llvm.runtime.memory import Pool
from sdfg.codegen.llvm.runtime.process import RUNTIME

SHAPE = (2500, 2000)
VALUES, ROWS = np.arange(1.0, 2001), np.array([7, 2400])


def written(key, value, start=np.zeros, dtype=float):
    def function(x, rows):
        result = start(SHAPE, dtype)
        result[key(rows)] = value(x)
        return result

    return function


def negative_zeros(shape, dtype):
    return np.full(shape, -0.0, dtype)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("function", "is_fresh"),
    [
        (lambda x, rows: np.zeros(SHAPE), True),
        (lambda x, rows: np.zeros((2500, len(x)), complex), True),
        (written(lambda rows: slice(3, 40), lambda x: x), True),
        (written(lambda rows: (rows[0], 5), np.sum), True),
        (written(lambda rows: rows, lambda x: x), True),
        (written(lambda rows: (slice(None), 5), np.sum), False),
        (written(lambda rows: slice(1, -1), lambda x: x), False),
        (written(lambda rows: 0, lambda x: x, negative_zeros), False),
        (written(lambda rows: 0, lambda x: x, dtype=np.float32), False),
    ],
)
def test_only_sparse_zeros_bypass_the_pool(function, is_fresh, dynamic):
    jitted, expected = sdfg.jit(function, dynamic=dynamic), function(VALUES, ROWS)
    jitted(VALUES, ROWS).fill(1)
    taken = RUNTIME.pool[Pool.TAKEN]
    result = jitted(VALUES, ROWS)
    assert (RUNTIME.pool[Pool.TAKEN] == taken) == is_fresh
    assert np.array_equal(result.view(np.int64), expected.view(np.int64))
    held = RUNTIME.pool[Pool.HELD]
    del result
    assert (RUNTIME.pool[Pool.HELD] == held) == is_fresh


def test_an_empty_array_holds_zeros_and_can_be_resized():
    empty = sdfg.jit(lambda: np.empty(SHAPE))
    empty().fill(1)
    result = empty()
    result[0, 3] = 2
    result.resize(5, refcheck=False)
    assert result.tolist() == [0, 0, 0, 2, 0]
