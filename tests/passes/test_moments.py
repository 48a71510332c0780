"""A mean and the deviations from it in one trip to memory."""

import numpy as np
import pytest
from fuzzing.machines import machine
from seeded import RANDOM

import sdfg

pytestmark = pytest.mark.cpu


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"), [((1500, 40), 0), ((5003,), None), ((1201, 7), None), ((1100, 2, 3), (0, 2))]
)
def test_a_large_offset_does_not_cancel(shape, axis, dynamic):
    x = (1e4 + RANDOM.standard_normal(shape)).astype(np.float32)
    with machine(small=True):
        mean, variance = sdfg.jit(lambda x: (x.mean(axis), x.var(axis)), dynamic=dynamic)(x)
    np.testing.assert_allclose(mean, x.mean(axis, np.float64), rtol=1e-6)
    np.testing.assert_allclose(variance, x.var(axis, np.float64), rtol=1e-4)


def test_infinities_stay_in_the_mean_and_spoil_the_variance():
    x = np.ones((1500, 3))
    x[700] = np.inf, -np.inf, 1
    x[3, 1] = np.inf
    with machine(small=True):
        mean, variance = sdfg.jit(lambda x: (x.mean(0), x.var(0)))(x)
    np.testing.assert_array_equal(mean, [np.inf, np.nan, 1])
    np.testing.assert_array_equal(variance, [np.nan, np.nan, 0])


def test_only_one_kernel_reads_the_data():
    x, variance = np.ones((8192, 1024), np.float32), sdfg.jit(lambda x: x.var(0))
    assert sum(kernel.bytes >= x.nbytes for kernel in variance.profile(x)) == 1
