"""Matrix products whose constant operand is packed when the code is loaded."""

import gc

import numpy as np
import pytest

import sdfg
from sdfg import ops


def normal(*shape, seed=0):
    return np.random.default_rng((seed, *shape)).standard_normal(shape).astype(np.float32)


def program_of(function, *shape):
    builder = sdfg.Builder()
    builder.output("y", function(builder.input("x", "float32", shape)))
    return sdfg.compile(builder.finish())


@pytest.mark.parametrize(("depth", "columns"), [(64, 64), (37, 101), (1543, 530), (700, 9)])
@pytest.mark.parametrize("view", ["plain", "transposed", "part", "reversed", "on the left"])
def test_products_with_a_constant(depth, columns, view):
    weight = {
        "transposed": lambda: sdfg.constant(normal(columns, depth)).T,
        "part": lambda: sdfg.constant(normal(depth + 3, 2 * columns))[3:, 1::2],
        "reversed": lambda: sdfg.constant(normal(depth, columns))[::-1],
    }.get(view, lambda: sdfg.constant(normal(depth, columns)))()

    def function(x):
        return (weight.T @ x.T).T if view == "on the left" else x @ weight

    program = program_of(function, "M", depth)
    for rows in (13, 301):
        x = normal(rows, depth)
        np.testing.assert_allclose(program(x), function(x.astype(float)), atol=1e-3)


def test_equal_layers_keep_their_own_weights():
    weights = [sdfg.constant(normal(96, 96, seed=seed) / 10) for seed in range(3)]

    def layers(x):
        square = x.T @ x / 400  # a layer like the others, but with no constant
        for weight in (*weights, weights[0], square, weights[1]):
            x = np.tanh(x @ weight)
        return x

    x = normal(40, 96)
    np.testing.assert_allclose(program_of(layers, 40, 96)(x), layers(x.astype(float)), atol=1e-4)


def test_cached_code_packs_the_new_weights():
    x = normal(20, 80)
    for seed in range(3):
        weight = normal(80, 48, seed=seed)
        program = program_of(lambda x, weight=weight: x @ weight, 20, 80)
        np.testing.assert_allclose(program(x), x @ weight, atol=1e-4)
        assert "llvm.prefetch" in program.source()
        del program
        gc.collect()


@pytest.mark.parametrize("groups", [1, 2])
def test_a_convolution_with_constant_filters(groups):
    x, weight = normal(2, 9, 8, 70), normal(38, 70 // groups, 3, 3)
    options = {"padding": 1, "groups": groups, "layout": "NHWC"}
    program = program_of(lambda x: ops.conv2d(x, weight, **options), *x.shape)
    np.testing.assert_allclose(program(x), ops.conv2d(x, weight, **options), atol=1e-3)
