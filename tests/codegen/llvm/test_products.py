"""The schedules of matrix products. Values are small whole numbers, so every order of a sum gives the same bits."""

import numpy as np
import pytest
from fuzzing.buffers import guarded
from fuzzing.machines import machine

import sdfg
from sdfg import ops
from sdfg.ops.vision import _conv_reference


def whole(*shape, dtype="float32"):
    return guarded(np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype))


def check(function, *shapes, dynamic=False, small=True, dtype="float32"):
    arrays = [whole(*shape, dtype=dtype) for shape in shapes]
    with machine(small=small):
        np.testing.assert_array_equal(sdfg.jit(function, dynamic=dynamic)(*arrays), function(*arrays), strict=True)


SYMMETRIC = {
    "rows": lambda x: x @ x.mT,
    "columns": lambda x: x.mT @ x,
    "with an epilogue that is not": lambda x: x @ x.mT * 2 + x[..., :1],
    "shifted, so not symmetric": lambda x: x[..., 1:, :] @ x[..., :-1, :].mT,
}


@pytest.mark.parametrize("form", SYMMETRIC)
@pytest.mark.parametrize(("shape", "dynamic"), [((131, 139), False), ((3, 70, 150), True)])
def test_a_matrix_times_its_transpose(form, shape, dynamic):
    check(SYMMETRIC[form], shape, dynamic=dynamic, small=not dynamic)


def test_one_variant_of_a_symmetric_product_serves_many_sizes():
    with machine(small=True):
        gram = sdfg.jit(SYMMETRIC["rows"], dynamic=True)
        for rows in range(65, 160, 3):
            x = whole(rows, 67, dtype="float64")
            np.testing.assert_array_equal(gram(x), x @ x.T)


@pytest.mark.parametrize("dynamic", [False, True])
def test_threads_share_a_long_depth(dynamic):
    check(lambda a, b: a.T @ b + a[0, :, None], (9001, 11), (9001, 23), dynamic=dynamic, small=False)
    check(lambda x: x.T @ x, (4099, 70), dynamic=dynamic, small=False, dtype="float64")


def test_products_that_shrink_to_nothing_in_a_loop():
    def update(c, a, b):
        c = c.copy()
        for k in range(0, 41, 20):
            c[k:, k:] -= a[k:] @ b[:, k:]
            c += a[:, :k] @ b[:k] + 1
        return c

    check(update, (40, 40), (40, 50), (50, 40))
    check(update, (40, 40), (40, 50), (50, 40), dynamic=True)


def test_a_product_that_adds_to_its_output():
    def update(c, x):
        c += x @ x.T

    c, x = whole(90, 90), whole(90, 200)
    expected = c + x @ x.T
    sdfg.jit(update)(c, x)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(
    ("subscripts", "left", "right"),
    [("abkc,kcd->dba", (5, 9, 4, 41), (4, 41, 19)), ("kac,cdk->ad", (3, 21, 200), (200, 19, 3))],
)
def test_sides_and_depths_of_several_axes(subscripts, left, right):
    check(lambda a, b: np.einsum(subscripts, a[..., 1:], b[:, 1:] if len(left) == 4 else b[1:]), left, right)


CONVOLUTIONS = [
    ((2, 21, 9, 7), (40, 21, 3, 3), {"padding": 1}),
    ((1, 3, 30, 70), (17, 3, 5, 5), {"stride": 2, "padding": (2, 0)}),
    ((2, 9, 8, 12), (34, 6, 3, 2), {"padding": (0, 1), "groups": 2, "dilation": 2, "layout": "NHWC"}),
    ((2, 6, 37, 45), (6, 1, 5, 5), {"padding": 2, "groups": 6}),
    ((2, 6, 37, 45), (6, 1, 3, 3), {"padding": 1, "groups": 6, "stride": 2}),
]


@pytest.mark.parametrize(("image", "filters", "options"), CONVOLUTIONS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_convolutions(image, filters, options, dynamic):
    x, weight = whole(*image), whole(*filters)
    usual = {"bias": None, "stride": 1, "padding": 0, "dilation": 1, "groups": 1, "layout": "NCHW"}
    with machine(small=dynamic):
        result = sdfg.jit(lambda x, weight: ops.conv2d(x, weight, **options), dynamic=dynamic)(x, weight)
    np.testing.assert_array_equal(result, _conv_reference(x, weight, **usual | options))


def softmax(s):
    e = np.exp(s - s.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def below(s, shift=0):
    return np.arange(s.shape[-1]) <= np.arange(s.shape[-2])[:, None] + shift


MASKED = {
    "causal": lambda s: softmax(np.where(below(s), s, -np.inf)),
    "the other way round": lambda s: softmax(np.where(~below(s, 7), -np.inf, s)),
    "with rows that see nothing": lambda s: softmax(np.where(below(s, -40), s, -np.inf)),
    "with a tail that counts": lambda s: softmax(np.where(below(s), s, 0.5)),
    "linear": lambda s: np.tril(s),
    "whose tail is needed again": lambda s: softmax(np.where(below(s), s, -1.0) + np.arange(s.shape[-1]) % 2),
}


@pytest.mark.parametrize("form", MASKED)
def test_masked_keys_count_as_in_numpy(form):
    def attend(q, k, v):
        return MASKED[form](q @ k.mT / 8) @ v

    q, k, v = whole(2, 150, 8), whole(2, 170, 8), whole(2, 170, 9)
    compiled = sdfg.jit(attend)
    for value in (1, np.inf):
        v[1, -1, 3] = value  # which no row sees
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(compiled(q, k, v), attend(q, k, v), atol=1e-5)


def test_causal_attention_over_a_cache_with_symbolic_sizes():
    attend = sdfg.jit(lambda q, k, v: ops.attention(q, k, v, causal=True), dynamic=True)
    for queries, keys in ((130, 130), (131, 300), (150, 140)):
        q, k, v = whole(1, 4, queries, 25) / 4, whole(1, 2, keys, 25), whole(1, 2, keys, 24)
        with np.errstate(invalid="ignore"):
            scores = q @ k.repeat(2, axis=1).mT / 5
            expected = softmax(np.where(below(scores, keys - queries), scores, -np.inf)) @ v.repeat(2, axis=1)
        np.testing.assert_allclose(attend(q, k, v), expected, atol=1e-5)


@pytest.mark.parametrize("rows", [2, 3, 9])
def test_few_rows(rows):
    check(lambda x, w: np.maximum(x @ w.T, 0), (rows, 301), (67, 301), dynamic=rows == 3)
    check(lambda x, w: x @ w, (rows, 130), (130, 701), small=False)


@pytest.mark.parametrize("dynamic", [False, True])
def test_rows_of_a_product_that_are_reduced_to_one_number(dynamic):
    check(lambda a, b: (a @ b.T).max(axis=1).sum(), (301, 20), (270, 20), dynamic=dynamic)
    check(lambda a, b: (a @ b).min(axis=-1).max(), (3, 90, 20), (20, 70), dynamic=dynamic)


def test_a_last_panel_goes_back_only_where_that_changes_nothing():
    with machine(small=True):
        multiply = sdfg.jit(lambda a, b: a @ b, dynamic=True)
        accumulate = sdfg.jit(lambda c, a, b: np.add(c, a @ b, out=c), dynamic=True)
        for columns in range(17, 100, 7):
            a, b, c = whole(19, 11), whole(11, columns), np.ones((19, columns), np.float32)
            np.testing.assert_array_equal(multiply(a, b), a @ b)
            np.testing.assert_array_equal(accumulate(c, a, b), a @ b + 1)


def test_attention_to_no_keys_gives_zeros():
    nothing = np.zeros((1, 2, 0, 4), np.float32)
    assert not ops.attention(whole(1, 2, 3, 4), nothing, nothing).any()
