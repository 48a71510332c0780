"""Masks, nonzero and histograms: arrays whose shapes or indices depend on data."""

import textwrap

import numpy as np
import pytest
from jit_checks import agrees, floats

import sdfg

EXPRESSIONS = """
    x[x > 1], x[x > 1].sum(), len(x[x > 1]), x[x > 9], x[x > 0], x.T[x.T > 1]
    x[x > 1] * k[x > 1], np.sort(x[x > 1])[:3], np.concatenate([x[x > 1], x[x < 0.7]])
    x[x[:, 0] > 1], x[:, x[0] > 1], x[x[:, 0] > 1, 1], x[x[:, 0] > 1].T
    np.nonzero(k), np.where(x > 1), np.flatnonzero(k), np.argwhere(k), x[k.nonzero()]
    np.bincount(k[0]), np.bincount(k.ravel(), x.ravel()), np.bincount(k[0], minlength=9), np.bincount(k[0, :0])
    np.bincount(k[0]).argmax(), np.bincount(k[x > 1], minlength=2)[:2]
    np.histogram(x), np.histogram(x, 7, (0.7, 1.2)), np.histogram(k, 3), np.histogram(x.astype("f4"), len(x))
    np.histogram(x, [0.6, 0.7, 1, 1.4]), np.histogram(k, np.arange(4)), np.histogram(x * 0), np.histogram(x[:0])
    np.histogram(x, 5, weights=x), np.histogram(x, 5, weights=k), np.histogram(x, 4, density=True)
    np.histogram(x[x > 9]), np.histogram(x[x > 1], 3), np.histogram(k[k > 9]), np.histogram(x[x > 9].astype("f4"))
    np.zeros(k.max()), np.full((2, k[0, 0]), x[0, 0]), np.ones((k[0, 0], k[1, 1])), np.ones_like(x, shape=k.sum())
    np.arange(k.sum()), np.arange(k[0, 0], k[1, 1] + 5, 2), np.arange(k[0, 0], -1, -1), x[np.arange(k[0, 0])]
"""


@pytest.mark.parametrize("text", textwrap.dedent(EXPRESSIONS).strip().splitlines())
@pytest.mark.parametrize("dynamic", [False, True])
def test_expressions(text, dynamic):
    function = sdfg.jit(eval(f"lambda x, k: ({text})", {"np": np}), dynamic=dynamic)
    for _ in range(3):
        agrees(function, floats(7, 5), (4 * floats(7, 5) - 2).astype(np.int32))
    assert function.compilations == 1


def test_updates_through_a_mask():
    @sdfg.jit
    def update(x, y):
        x[x > 1] += 1
        mask = y < 1
        y[mask] = 2 * x[mask]
        x[mask[:, 0]] *= 3

    for _ in range(3):
        agrees(update, floats(6, 4), floats(6, 4))


def test_a_selection_in_a_loop():
    @sdfg.jit
    def clipped_means(x, rounds):
        means = np.zeros(rounds)
        for i in range(rounds):
            means[i] = x[x < 1.5 - i / 20].mean()
        return means

    agrees(clipped_means, floats(200), 8)


def test_a_short_result_does_not_hold_the_memory_of_the_longest():
    result = sdfg.jit(lambda x: x[x > 0])(np.eye(1000))
    assert (result.shape, result.base) == ((1000,), None)


def test_values_on_the_edges_of_bins_go_where_numpys_do():
    agrees(sdfg.jit(lambda x: np.histogram(x, 100, (0, 1))), np.append(np.arange(1001) / 1000, [np.nan, np.inf, -1]))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: x[x[1:] > 0], IndexError),
        (lambda x: x[x > 0] + x[x > 1], ValueError),
        (lambda x: x[x > 9].max(), ValueError),
        (lambda x: x[x > 0][7], IndexError),
        (lambda x: np.zeros(x[0] - 1), ValueError),
        (lambda x: np.zeros(x[1] * 0.5), TypeError),
        (lambda x: np.bincount(x - 1), ValueError),
        (lambda x: np.bincount(x * 0.5), TypeError),
        (lambda x: np.histogram(x + np.inf), ValueError),
        (lambda x: np.histogram(x, x[::-1]), ValueError),
    ],
)
def test_faults(function, error):
    for version in (function, sdfg.jit(function)):
        with pytest.raises(error):
            version(np.arange(5))


def test_a_result_of_a_length_that_a_numpy_integer_gives():
    ones = sdfg.jit(lambda n: np.ones(n, np.int8))
    assert [ones(np.int64(n)).sum() for n in (0, 5, 10**7)] == [0, 5, 10**7]
    assert ones.compilations == 1


def test_temporaries_whose_sizes_are_read_in_a_loop(target):
    def weighted(counts, x):
        total = 0.0
        for i in range(len(counts)):
            weights = np.ones(counts[i])
            weights[0] = x[i]
            total += weights @ np.arange(1, counts[i] + 1)
        return total

    agrees(sdfg.jit(weighted, target=target), np.array([3, 1, 40, 2]), floats(4))


def through_masks(x, y):
    x[x > 1] = x[x > 1] ** 2 + y[x > 1] * y.max()
    small = y < 1
    y[small] += 1
    chosen = x[small]
    return chosen.mean(), (chosen * 2).max(), chosen.std()


def test_what_is_selected_only_to_be_stored_or_reduced_is_not_moved():
    jitted = sdfg.jit(through_masks)
    agrees(jitted, floats(6, 9)[:, 1:], floats(6, 8))
    assert "Repeat" not in str(jitted.graph(floats(6, 8), floats(6, 8)))


def test_a_selection_is_a_copy_whatever_changes_after_it():
    def changing(x, y):
        mask = x > 1
        before, other = x[mask], y[x > 1]
        x *= -1
        y[mask] = before + other
        kept = y[mask]
        mask[:] = mask[::-1].copy()
        x[mask] = kept
        for _ in range(20):
            y[0] += kept.sum()
        return before.sum(), other.sum(), kept

    agrees(sdfg.jit(changing), floats(20), floats(20))
