"""Intervals hold every value that NumPy computes, and are tight where narrow lanes depend on it."""

import itertools

import numpy as np
import pytest

from sdfg.ir.expr import Memlet, apply, read
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.intervals import Interval, intervals

ENDS = (-128, -127, -9, -2, -1, 0, 1, 2, 3, 7, 8, 9, 64, 127, 128, 255)


def interval_of(function, dtype, *operands):
    leaves = {read(Memlet(f"x{number}", dtype)): each for number, each in enumerate(operands)}
    value = apply(function, *leaves)
    return intervals(value, leaves.get)[value]


@pytest.mark.parametrize("dtype", [np.dtype(name) for name in ("i1", "u1", "?")])
def test_an_interval_holds_every_value(dtype):
    ends = [end for end in ENDS if int(np.array(end).astype(dtype)) == end]
    spans = [Interval(*pair) for pair in itertools.combinations_with_replacement(ends, 2)]
    generator = np.random.default_rng(0)
    for name, row in FUNCTIONS.items():
        for _ in range(300 if dtype.kind in row.kinds else 0):
            operands = [spans[at] for at in generator.integers(len(spans), size=row.arity)]
            if name != "pow" or operands[1].low >= 0:
                with np.errstate(all="ignore"):
                    grids = np.meshgrid(*(np.arange(low, high + 1).astype(dtype) for low, high in operands))
                    values = row.reference(*grids)
                low, high = interval_of(name, dtype, *operands)
                assert low <= int(values.min()) <= int(values.max()) <= high, (name, operands)


@pytest.mark.parametrize(
    ("function", "left", "right", "expected"),
    [
        ("sub", (0, 255), (0, 255), (-255, 255)),
        ("mul", (-3, 2), (-5, 7), (-21, 15)),
        ("and", (-1000, 1000), (15, 15), (0, 15)),
        ("or", (0, 100), (128, 128), (0, 255)),
        ("shift_left", (1, 1), (0, 7), (1, 128)),
        ("floordiv", (0, 65025), (255, 255), (0, 255)),
        ("lt", (0, 7), (63, 63), (1, 1)),
    ],
)
def test_an_interval_is_tight(function, left, right, expected):
    assert interval_of(function, np.dtype("i8"), Interval(*left), Interval(*right)) == expected
