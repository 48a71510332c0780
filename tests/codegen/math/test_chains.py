"""Functions in a row, through `sdfg.jit`: LLVM rewrites across them, and must keep every rounding."""

import random

import numpy as np
import pytest
from vector_harness import assert_close, edge_values

import sdfg
from sdfg.ir.types import DTYPES, FLOAT16, FLOAT32, FLOAT64

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

STEPS = [
    lambda x: x * x,
    lambda x: x + x * x,
    lambda x: x / (x - np.floor(x)),
    lambda x: np.sqrt(np.abs(x)),
    lambda x: np.maximum(x, x * x),
    lambda x: np.rint(-x),
    lambda x: np.fmod(x, np.sqrt(x)),
    lambda x: (x > x * x).astype(x.dtype),
]


@pytest.mark.parametrize("seed", range(24))
def test_chains_of_operations_and_casts_round_as_numpy(seed):
    choose = random.Random(seed).choice
    dtypes = choose(
        [(FLOAT16, FLOAT32, FLOAT64), (FLOAT16, FLOAT16, FLOAT64), (DTYPES["bfloat16"], DTYPES["bfloat16"], FLOAT32)]
    )
    steps = [(choose(STEPS), choose(dtypes)) for _ in range(4)]

    def chain(x):
        for step, dtype in steps:
            x = step(x).astype(dtype)
        return x

    x = np.concatenate([edge_values(dtypes[0]), np.random.default_rng(seed).normal(0, 3, 1001).astype(dtypes[0])])
    assert_close(sdfg.jit(chain)(x), chain(x), [x])
