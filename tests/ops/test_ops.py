"""Every operator of `sdfg.ops`: against its reference, called directly, and given bad operands."""

import os
import subprocess
import sys

import numpy as np
import pytest

import sdfg
from sdfg import library, ops
from sdfg.ops.rows import softmax_reference
from sdfg.testing import FLOATS, Input, check_operator

B, D, H, K, M, N, S, T, W = sdfg.symbols("B D H K M N S T W")
POSITIVE = Input((M, N), values=lambda rng, shape, sizes: rng.uniform(0.1, 9, shape))
IMAGE, LAST = (2, 4, H, W), (2, H, W, 4)
Q, KV = (2, 4, S, D), (2, 2, T + S, D)


def indices(shape, bound):
    return Input(shape, "int64", lambda rng, shape, sizes: rng.integers(-sizes[bound], sizes[bound], shape))


def mostly_true(shape):
    return Input(shape, "bool", lambda rng, shape, sizes: (rng.random(shape) < 0.8) | (np.arange(shape[-1]) == 0))


# The inputs and attributes with which each is checked in every float dtype.
MAIN = {
    **{name: ([(M, N), (N,)], {}) for name in ("add", "sub", "hadamard", "div", "gt")},
    **{name: ([], {}) for name in ("relu", "sigmoid", "silu", "gelu", "erf", "softmax", "clone", "cumsum", "sort")},
    "rsqrt": ([POSITIVE], {}),
    "scalar_mul": ([(M, N), ()], {}),
    "div_rows": ([(M, N), (M,)], {}),
    "rmsnorm": ([(M, N), (N,)], {}),
    "layernorm": ([(M, N + 2), (N + 2,), (N + 2,)], {}),
    "bmm": ([(B, M, K), (B, K, N)], {}),
    "dense": ([(B, M, K), (N, K), (N,)], {}),
    "flatten": ([(B, M, N)], {}),
    "attention": ([Q, KV, KV], {"causal": True}),
    "gather": ([(M, N), indices((M, K), "N")], {}),
    "embedding": ([indices((B, S), "M"), (M, N)], {}),
    "scatter": ([(M, N), Input((M, N), "bool"), ()], {}),
    "topk": ([], {"k": K}),
    "roll": ([], {"shift": K, "axis": 1}),
    "rope": ([(2, S, 3, 2 * D), (T, D), (T, D)], {"start": K}),
    "conv2d": ([IMAGE, (5, 4, 3, 3), (5,)], {"padding": 1}),
    "max_pool2d": ([IMAGE], {"size": 2}),
    "avg_pool2d": ([IMAGE], {"size": 3, "stride": 2, "padding": 1}),
}

OTHERS = [
    ("softmax", [(B, M, N)], {"axis": 1}),
    ("dense", [(K,), Input((N, K), "bfloat16")], {}),
    ("attention", [(B, 2 * H, 3, 4), (B, H, T, 4), (B, H, T, 5), mostly_true((B, 1, 3, T))], {"scale": 0.3}),
    ("gather", [(M, N), indices((K, 1), "M")], {"axis": 0}),
    ("sort", [], {"axis": 0, "descending": True}),
    ("roll", [], {"shift": -5}),
    ("roll", [], {"shift": (1, -K), "axis": (0, 1)}),
    ("cumsum", [Input((M, N), "int8")], {"axis": 0}),
    ("rope_freqs", [], {"dim": 2 * D, "length": S, "start": 100_000 + K}),
    ("rope", [(B, S, H, 8), (S, 4), (S, 4)], {"interleaved": True}),
    (
        "conv2d",
        [LAST, (6, 2, 3, 2)],
        {"stride": (2, 1), "padding": (0, 2), "dilation": 2, "groups": 2, "layout": "NHWC"},
    ),
    ("conv2d", [(B, K, 9, 9), (N, K, S, S)], {"stride": 2}),
    ("max_pool2d", [Input(LAST, "int8")], {"size": (3, 2), "stride": 1, "padding": 1, "layout": "NHWC"}),
    ("avg_pool2d", [LAST], {"size": 2, "layout": "NHWC"}),
]


def test_every_operator_is_checked_and_documented(request):
    assert {*MAIN, *(name for name, _, _ in OTHERS)} == set(ops.__all__)
    page = (request.config.rootpath / "docs" / "operators.md").read_text()
    assert [name for name in ops.__all__ if f"`{name}(" not in page] == []


@pytest.mark.parametrize("name", MAIN)
def test_in_every_float_dtype(name):
    inputs, attributes = MAIN[name]
    check_operator(f"sdfg.{name}", *inputs, dtypes=FLOATS, examples=2, **attributes, targets=["cpu"])


@pytest.mark.parametrize(("name", "inputs", "attributes"), OTHERS)
def test_other_forms(name, inputs, attributes):
    check_operator(getattr(ops, name), *inputs, dtypes=["float32"], examples=4, **attributes, targets=["cpu"])


@pytest.mark.parametrize("name", ["silu", "rmsnorm", "dense", "gather", "topk"])
def test_on_every_available_target(name):
    inputs, attributes = MAIN[name]
    check_operator(f"sdfg.{name}", *inputs, dtypes=["float32"], examples=1, **attributes)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def test_fixed_values():
    x = np.array([[1, 2, 3], [4, 5, 6]])
    assert ops.div(np.array([[3, 6, 9]]), x[:1]).tolist() == [[3, 3, 3]]
    assert ops.gather(x, np.array([[0, 0], [1, 0]])).tolist() == [[1, 1], [5, 4]]
    assert ops.scatter(x, np.array([[True, False, False], [False, True, True]]), 9).tolist() == [[9, 2, 3], [4, 9, 9]]
    masked = ops.softmax(np.array([-np.inf, -np.inf, 0, 1], np.float32))
    np.testing.assert_allclose(masked, [0, 0, 0.2689414, 0.7310586], rtol=1e-6)
    values, places = ops.sort(np.array([1, np.nan, 3, 1]))
    np.testing.assert_array_equal(values, [1, 1, 3, np.nan])
    assert places.tolist() == [0, 3, 2, 1]


@pytest.mark.parametrize("softmax", [ops.softmax, softmax_reference])
def test_softmax_loses_no_digits_to_large_scores(softmax):
    np.testing.assert_allclose(softmax(np.array([0.0, 1]) + 2**40), np.array([1, np.e]) / (1 + np.e), rtol=1e-14)


def test_lists_and_python_numbers_are_operands():
    assert ops.div([[3, 6, 9]], [[1, 2, 3]]).tolist() == [[3, 3, 3]]
    x = normal(5, dtype=np.float16)
    for result in (ops.add(x, 1), ops.scalar_mul(x, 0.5), ops.scalar_mul(x, np.float64(2)), ops.sub(2.0, x)):
        assert result.dtype == np.float16


def test_numpy_scalars_are_attributes_and_an_int_is_an_index():
    x = normal(1, 2, 3, 4)
    np.testing.assert_array_equal(ops.embedding(1, x[0, 0]), x[0, 0, 1])
    np.testing.assert_array_equal(ops.sort(x, np.int64(2), np.True_)[0], -np.sort(-x, axis=2))
    graph = ops.attention.graph(x, x, x, scale=np.float64(0.5))
    assert [each.name for each in graph.declarations if each.dtype == np.float64 and each.view.shape] == []
    assert graph.containers["scale"].type == sdfg.Scalar("float64")
    np.testing.assert_allclose(ops.attention(x, x, x, scale=np.float64(0.5)), ops.attention(x, x, x), rtol=1e-5)


def test_rope_angles_stay_accurate_far_out():
    cos, sin = ops.rope_freqs(64, 2, start=100_000)
    angles = np.outer([100_000, 100_001], 10000.0 ** (-np.arange(32) / 32))
    assert cos.dtype == np.float32
    np.testing.assert_allclose([cos, sin], [np.cos(angles), np.sin(angles)], atol=1e-7)


def test_out_is_written_and_returned():
    x, out = normal(4, 6), np.zeros((6, 8), np.float32)
    window = out[:, ::2].T
    assert ops.clone(x, out=window) is window
    np.testing.assert_array_equal(window, x)
    assert not out[:, 1::2].any()
    pair = (np.empty((4, 2), np.float32), np.empty((4, 2), np.int64))
    assert ops.topk(x, 2, out=pair)[1] is pair[1]
    np.testing.assert_array_equal(pair[1], np.argsort(-x)[:, :2])


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **out: ops.softmax(x, **out),
        lambda x, **out: ops.roll(x, 3, **out),
        lambda x, **out: ops.bmm(x, x, **out),
        lambda x, **out: ops.rmsnorm(x, np.ones(20, np.float32), 1e-3, **out),
    ],
)
def test_out_may_be_the_input(call):
    x = normal(20, 20)
    expected = call(x)
    call(x, out=x)
    np.testing.assert_allclose(x, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        (lambda: ops.softmax(normal(3, 0)), (3, 0)),
        (lambda: ops.roll(normal(0, 2), 1), (0, 2)),
        (lambda: ops.flatten(normal(0, 2, 3)), (0, 6)),
        (lambda: ops.sort(normal(2, 0))[1], (2, 0)),
        (lambda: ops.topk(normal(2, 3), 0)[0], (2, 0)),
        (lambda: ops.conv2d(normal(0, 1, 3, 3), normal(2, 1, 2, 2)), (0, 2, 2, 2)),
    ],
)
def test_empty_operands(call, shape):
    assert call().shape == shape


def test_sizes_that_change_and_become_one():
    for rows, others in [(3, 3), (5, 5), (6, 1), (1, 7), (4, 4), (1, 1)]:
        a, b = normal(rows, 2), normal(others, 2)
        np.testing.assert_array_equal(ops.hadamard(a, b), a * b)
    with pytest.raises(ValueError, match="broadcast"):
        ops.hadamard(normal(3, 2), normal(4, 2))


def test_operators_are_nodes_in_jit_and_positions_do_not_recompile():
    cos, sin = ops.rope_freqs(8, 40)

    @sdfg.jit(dynamic=True)
    def step(x, cache, position):
        cache[:, :, position] = ops.rope(x, cos, sin, start=position)[:, 0]
        known = cache[:, :, : position + 1]
        return ops.attention(x.transpose(0, 2, 1, 3), known, known, causal=True)

    x, cache, expected = normal(1, 1, 2, 8), np.zeros((1, 2, 40, 8), np.float32), np.zeros((1, 2, 40, 8), np.float32)
    for position in range(12):
        np.testing.assert_allclose(step(x, cache, position), step.__wrapped__(x, expected, position), atol=1e-5)
    assert step.compilations == 1
    names = [node.operator.name for node in step.graph(x, cache, 3).walk() if isinstance(node, sdfg.LibraryNode)]
    assert {"rope", "attention"} <= set(names)


def test_a_float_attribute_may_change_without_recompiling():
    x, weight = normal(3, 8), normal(8)
    norm = sdfg.jit(lambda x, weight, eps: ops.rmsnorm(x, weight, eps))
    for eps in (0.5, 2.0):
        expected = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + eps) * weight
        np.testing.assert_allclose(norm(x, weight, eps), expected, rtol=1e-5)
    assert norm.compilations == 1


def test_the_builder_takes_operators_by_call_and_by_name():
    builder = sdfg.Builder("both")
    x = builder.input("x", "float32", (M, N))
    builder.output("called", ops.softmax(x))
    builder.add_container("named", sdfg.Array("float32", (M, N)), "result")
    block = builder.add_block()
    node = builder.add_library_node(block, library.node("softmax", axis=-1))
    builder.add_memlet(block, builder.add_access(block, "x"), node["x"])
    builder.add_memlet(block, node["Y"], builder.add_access(block, "named"))
    called, named = sdfg.compile(builder.finish())(normal(3, 5))
    np.testing.assert_array_equal(called, named)
    np.testing.assert_allclose(called.sum(axis=1), 1, rtol=1e-6)


def test_a_new_process_loads_built_ins_and_runs_them_with_jit_disabled(tmp_path):
    sdfg.save(ops.relu.graph(normal(2)), tmp_path / "relu.json")
    script = (
        "import sdfg, numpy as np; x = np.float32([-1, 2]);"
        "print(sdfg.compile(sdfg.load('relu.json'))(x), sdfg.jit(lambda x: sdfg.ops.relu(x))(x))"
    )
    environment = {**os.environ, "SDFG_DISABLE_JIT": "1"}
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment) == b"[0. 2.] [0. 2.]\n"
    )


X = normal(2, 4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.add(X, X.astype(np.float64)), TypeError, "one dtype"),
        (lambda: ops.add(X, X, out=np.empty((2, 4))), TypeError, "out must have the dtype float32"),
        (lambda: ops.add(X, X, out=normal(4, 2)), ValueError, "out must have the shape"),
        (lambda: ops.clone(X, out=np.broadcast_to(X[0], (2, 4))), ValueError, "read-only"),
        (lambda: ops.sort(X, out=X), TypeError, "2 arrays"),
        (lambda: ops.softmax(np.arange(3)), TypeError, "must be a float"),
        (lambda: ops.softmax(X, axis=2), ValueError, "axis"),
        (lambda: ops.softmax(X, axis="last"), TypeError, "'axis' of softmax must be an int"),
        (lambda: ops.softmax(X, axis=1.0), TypeError, "'axis' of softmax must be an int"),
        (lambda: ops.rmsnorm(X, X[0], eps=X[0]), TypeError, "'eps' of rmsnorm must be a float"),
        (lambda: ops.relu(None), TypeError, "needs an array"),
        (lambda: ops.rope(normal(1, 2, 1, 8), X, X, start=np.int64(-1)), ValueError, "within cos and sin"),
        (lambda: ops.scalar_mul(X, X), ValueError, "one number"),
        (lambda: ops.rmsnorm(X, normal(3)), ValueError, "weight must have the shape"),
        (lambda: ops.dense(X, normal(3, 4, dtype=np.float64)), TypeError, "narrower"),
        (lambda: ops.dense(X, normal(4, 3)), ValueError, "last axes"),
        (lambda: ops.gather(X, np.array([[4], [0]])), IndexError, ""),
        (lambda: ops.embedding(np.array([-3]), X), IndexError, ""),
        (lambda: ops.scatter(X, X, 0), TypeError, "mask must be bool"),
        (lambda: ops.topk(X, 5), ValueError, "k must be"),
        (lambda: ops.rope_freqs(7, 3), ValueError, "even"),
        (lambda: ops.rope(normal(1, 2, 1, 8), X, X, start=1), ValueError, "within cos and sin"),
        (lambda: ops.attention(normal(1, 3, 2, 2), normal(1, 2, 2, 2), normal(1, 2, 2, 2)), ValueError, "multiple"),
        (lambda: ops.attention(normal(1, 3, 2, 2), normal(1, 0, 2, 2), normal(1, 0, 2, 2)), ValueError, "multiple"),
        (lambda: ops.conv2d(normal(1, 1, 2, 2), normal(1, 1, 3, 3)), ValueError, "must fit"),
        (lambda: ops.conv2d(normal(1, 1, 2, 2), normal(1, 1, 1, 1), stride=0), ValueError, "stride"),
        (lambda: ops.max_pool2d(normal(1, 1, 2, 2), 2, layout="CHWN"), ValueError, "'NCHW' or 'NHWC'"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message or None):
        call()


def test_repeated_calls_return_their_own_out():
    x = np.arange(6.0)
    for _ in range(3):
        out = np.empty(6)
        references = sys.getrefcount(out)
        assert ops.add(x, x, out=out) is out
        assert sys.getrefcount(out) == references
        np.testing.assert_array_equal(out, 2 * x)


@pytest.mark.parametrize("dynamic", [False, True])
def test_attention_without_heads_is_empty(dynamic):
    x = normal(1, 0, 3, 4)
    assert sdfg.jit(lambda q: ops.attention(q, q, q), dynamic=dynamic)(x).shape == x.shape
