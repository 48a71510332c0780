"""NumPy's rules for promotion, keys, reshapes and layouts, over many more inputs than could be compiled."""

import itertools
import math
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import sdfg
from sdfg.frontend.numpy.formulas import FORMULAS
from sdfg.ir.index import substitute, symbol
from sdfg.ir.sizes import Sizes
from sdfg.ir.types import DTYPES

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)
shapes = arrays.array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=4)


def outcome(function, *operands):
    """The dtypes of the results, or the type of the exception."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = function(*operands)
    except (TypeError, OverflowError, ValueError) as fault:
        return next(kind for kind in (TypeError, OverflowError, ValueError) if isinstance(fault, kind))
    return [result.dtype for result in (results if isinstance(results, tuple) else (results,))]


def operands_of(builder, names):
    """Pairs of a plain operand and its symbolic twin."""
    pairs = [(np.ones(2, DTYPES[name]), builder.input(name, name, 2)) for name in names]
    return pairs, [(number, number) for number in (True, 3, -1, 0.5, np.float32(2))]


@pytest.mark.parametrize("ufunc", FORMULAS, ids=lambda ufunc: ufunc.__name__)
def test_ufuncs_promote_as_numpy_does(ufunc):
    builder = sdfg.Builder()
    names = DTYPES if ufunc.nin == 1 else ("bool", "int8", "uint64", "bfloat16", "float32")
    tensors, numbers = operands_of(builder, names)
    for pairs in itertools.product(*[tensors, tensors + numbers][: ufunc.nin]):
        plain, symbolic = zip(*pairs, strict=True)
        expected = outcome(ufunc, *plain)
        if isinstance(expected, list) and expected[0] not in DTYPES.values():
            continue
        assert outcome(ufunc, *symbolic) == expected, plain
    builder.finish()


@pytest.mark.parametrize(
    "function", [np.sum, np.prod, np.max, np.any, np.mean, np.var, np.cumsum, np.argmin, np.nanmean, np.median, np.diff]
)
def test_reductions_promote_as_numpy_does(function):
    builder = sdfg.Builder()
    for plain, tensor in operands_of(builder, DTYPES)[0]:
        assert outcome(function, tensor) == outcome(function, plain), plain.dtype
    builder.finish()


def traced(shape, mode):
    """An array of each element's position, its symbolic twin, and the values of the symbols."""
    values = {f"n{axis}": size for axis, size in enumerate(shape)}
    builder = sdfg.Builder(sizes=Sizes(values) if mode == "guarded" else None)
    tensor = builder.input("x", "int64", shape if mode == "fixed" else tuple(map(symbol, values)))
    return np.arange(math.prod(shape)).reshape(shape), tensor, values


def positions(tensor, values):
    """What the tensor's view addresses."""
    view = tensor.view
    grid = np.indices([substitute(size, values) for size in view.shape])
    steps = (at * substitute(stride, values) for at, stride in zip(grid, view.strides, strict=True))
    return np.asarray(sum(steps, substitute(view.offset, values)))


@seeded
@given(st.data(), shapes, st.sampled_from(["fixed", "guarded", "symbolic"]))
def test_basic_keys_address_what_numpys_do(data, shape, mode):
    plain, tensor, values = traced(shape, mode)
    for _ in range(2):
        key = data.draw(arrays.basic_indices(plain.shape, min_dims=1, allow_newaxis=True))
        plain, tensor = plain[key], tensor[key]
        np.testing.assert_array_equal(positions(tensor, values), plain, strict=True)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_are_right_for_every_size(step):
    x = sdfg.Builder().input("x", "int64", "n")
    for start, stop in itertools.product([None, -4, -1, 0, 1, 3], repeat=2):
        part = x[start:stop:step]
        for size in range(7):
            assert positions(part, {"n": size}).tolist() == list(range(size))[start:stop:step]


@seeded
@given(st.data(), arrays.array_shapes(max_dims=4, max_side=4), st.sampled_from(["fixed", "guarded"]))
def test_reshapes_are_views_where_numpys_are(data, shape, mode):
    base, tensor, values = traced(shape, mode)
    axes = data.draw(st.permutations(range(len(shape))))
    key = tuple(data.draw(st.sampled_from([slice(None), slice(None, None, -1), slice(None, None, 2)])) for _ in shape)
    plain, view = base[key].transpose(axes), tensor[key].transpose(axes)
    sizes = []
    for _ in range(data.draw(st.integers(0, 3))):
        rest = plain.size // math.prod(sizes)
        sizes.append(data.draw(st.sampled_from([size for size in range(1, rest + 1) if rest % size == 0])))
    expected, found = plain.reshape(*sizes, -1), view.reshape(*sizes, -1)
    assert (found.container is tensor.container) == np.shares_memory(expected, base)
    if found.container is tensor.container:
        np.testing.assert_array_equal(positions(found, values), expected, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        np.exp,
        np.zeros_like,
        lambda a: a + a[:1],
        lambda a: a * a.copy(),
        lambda a: a.astype("f4"),
        lambda a: a.sum(1),
        lambda a: np.concatenate([a, a]),
    ],
)
def test_new_arrays_keep_their_operands_order_of_axes(function):
    for axes in itertools.permutations(range(3)):
        plain, tensor, _ = traced((2, 3, 4), "fixed")
        expected = function(plain.transpose(axes))
        strides = tuple(stride // expected.itemsize for stride in expected.strides)
        assert function(tensor.transpose(axes)).view.strides == strides
