"""Masks, repeats, searches, sets and scatters of rows against NumPy, around the lengths of their chunks and blocks."""

import numpy as np
import pytest
from seeded import RANDOM

import sdfg

LENGTHS = (0, 1, 31, 32, 33, 255, 257, 1023, 1025, 2048, 2049, 70_001)
SPECIAL = np.float32([0.0, -0.0, np.nan, np.inf, -np.inf, 1, -2, 0.5])


def check(function, cases):
    jitted = sdfg.jit(function, dynamic=True)
    for arguments in cases:
        for found, expected in zip(jitted(*arguments), function(*arguments), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)


def assert_same_on_any_threads(function, *arguments):
    results = set()
    for count in (1, 5, sdfg.get_num_threads()):
        sdfg.set_num_threads(count)
        results.add(function(*arguments).tobytes())
    assert len(results) == 1


def test_masks():
    cases = ((RANDOM.random(n), RANDOM.random(n) < share) for n in LENGTHS for share in (0, 0.02, 0.5, 1))
    check(lambda x, mask: (x[mask], np.flatnonzero(mask), x[::-1][x > 0.9] * 2), cases)


def test_masks_of_several_axes(target):
    cases = ([RANDOM.integers(-1, 2, shape, np.int8)] for shape in ((3, 49, 47), (3, 0, 2)))
    check(lambda x: (*np.nonzero(x), x.T[x.T > 0]), cases)


def test_repeats(target):
    cases = ((RANDOM.random(n), RANDOM.integers(0, most, n)) for n, most in ((2049, 3), (9000, 70)))
    check(lambda x, counts: (np.repeat(x, counts), np.repeat(x[None], counts, 1)), cases)


def test_counts_that_overflow_are_refused():
    with pytest.raises(ValueError, match="too large"):
        sdfg.jit(lambda x, counts: np.repeat(x, counts))(np.ones(4), np.full(4, 2**62))


def test_results_have_no_limit(target):
    check(lambda x: [np.bincount(x)], [(np.array([0, 3]),), (np.array([5, 2**22 + 7]),), (np.array([], int),)])
    check(lambda x, counts: [np.repeat(x, counts)], [(np.arange(3, dtype=np.int8), np.array([2**22, 0, 2**24]))])


def test_a_result_owns_just_its_elements():
    x = np.arange(100_000.0)
    for result in sdfg.jit(lambda x: (x[x < 3], np.flatnonzero(x < 3), np.bincount((x > 7).astype(int))))(x):
        assert result.base is None and result.flags.owndata and result.flags.writeable


def test_shapes_of_results_from_data(target):
    def several(x):
        rows, kept = x[:, 0] > 0.5, x[x > 0.7]
        counts = np.bincount((kept * 10).astype(int))
        return x[rows].T, x[rows, :0], np.outer(counts, kept), np.zeros(len(counts)), kept, kept[1:], x.sum() > 0

    check(several, [(RANDOM.random((n, 3)),) for n in (1, 40, 700)] + [(np.zeros((5, 3)),)])


def test_a_failure_after_a_result_is_made(target):
    def picked(x, at):
        kept = x[x > 0]
        return kept, kept[at[0]]

    jitted, x = sdfg.jit(picked, target=target), np.arange(5.0)
    with pytest.raises(IndexError):
        jitted(x, np.array([4]))
    assert jitted(x, np.array([3]))[1] == 4


def test_a_result_beyond_memory():
    with pytest.raises(MemoryError):
        sdfg.jit(lambda x: np.bincount(x))(np.array([2**61]))


@pytest.mark.parametrize("change", [lambda graph: graph, sdfg.expand, sdfg.optimize])
@pytest.mark.parametrize("optimize", [True, False])
def test_a_saved_graph_returns_a_result_from_data(change, optimize, target):
    x = np.array([3, 0, 3, 9, 1])
    graph = sdfg.loads(sdfg.dumps(change(sdfg.jit(lambda x: np.bincount(x[x > 0])).graph(x))))
    assert np.array_equal(sdfg.compile(graph, target=target, optimize=optimize)(x), np.bincount(x[x > 0]))


def test_a_builder_returns_a_result_from_data(target):
    builder = sdfg.Builder("positive")
    x = builder.input("x", "float64", (4,))
    builder.output("y", x[x > 0] * 2)
    assert sdfg.compile(builder.finish(), target=target)(np.array([1.0, -1, 2, 0])).tolist() == [2, 4]


def test_a_result_cannot_take_its_size_in_a_loop():
    builder = sdfg.Builder("again")
    x = builder.input("x", "float64", (4,))
    with pytest.raises(sdfg.GraphError, match="outside all loops"):
        with builder.loop(i=3):
            builder.output("y", x[x > 0])
        builder.finish()


def test_searches():
    def cases():
        for length, count in zip(LENGTHS, reversed(LENGTHS), strict=True):
            for draw in (lambda n: RANDOM.choice(SPECIAL, n), lambda n: RANDOM.random(n, np.float32)):
                yield np.sort(draw(length)), draw(count)
                yield np.sort(draw(length)), np.sort(draw(count))

    check(lambda table, x: (np.searchsorted(table, x), np.searchsorted(table, x, "right")), cases())


def test_a_sorter(target):
    cases = [(RANDOM.permutation(10), RANDOM.integers(-2, 12, (4, 9)))]
    check(lambda table, x: (np.searchsorted(table, x, sorter=np.argsort(table)),), cases)


def test_unique():
    def sets(x):
        return np.unique(x), *np.unique(x, True, True, True)

    check(sets, ([RANDOM.choice(SPECIAL, (n, 3))] for n in (0, 1, 900)))


@pytest.mark.parametrize("dtypes", [("i8", "i8"), ("i1", "u8"), ("f4", "i2")])
def test_isin(dtypes):
    def draw(count, scale, dtype):
        return (RANDOM.integers(-40, 40, count) * scale).astype(dtype)

    sizes = ((0, 1), (32, 1), (33, 1), (50, 2**57))
    cases = ((draw((9, 20), scale, dtypes[0]), draw(count, scale, dtypes[1])) for count, scale in sizes)
    check(lambda x, among: (np.isin(x, among, invert=True),), cases)


@pytest.mark.cpu
def test_tallies_do_not_depend_on_the_threads():
    def tallies(index, weights):
        highest = np.zeros((5, 7))
        np.maximum.at(highest, (index % 5, index % 7), weights)
        return np.bincount(index), np.bincount(index, weights.round(0)), highest

    check(tallies, ((RANDOM.integers(0, bins, 100_003), 99 * RANDOM.random(100_003)) for bins in (1, 1000, 50_000)))
    summed = sdfg.jit(lambda index, weights: np.bincount(index, weights))
    assert_same_on_any_threads(summed, RANDOM.integers(0, 9, 100_003), RANDOM.random(100_003))


@pytest.mark.cpu
def test_rows_are_scattered_in_order():
    def scatters(table, index, rows):
        last, summed = table.copy(), table.copy()
        last[index] = rows
        np.add.at(summed, index, rows)
        return last, summed

    sizes = ((1, 3000, 64), (301, 3000, 70), (50, 20, 5))
    check(scatters, ((RANDOM.random((n, d)), RANDOM.integers(-n, n, m), RANDOM.random((m, d))) for n, m, d in sizes))
    for bad in (-302, 301):
        with pytest.raises(IndexError):
            sdfg.jit(scatters, dynamic=True)(np.ones((301, 70)), np.full(3000, bad), np.ones((3000, 70)))


def test_a_loop_that_is_one_branch():
    def keep(x):
        kept, count, last = np.zeros_like(x), 0, -1
        for i in range(3, len(x)):
            if x[i] > x[i - 1]:
                kept[count] = x[i] + last
                count, last = count + 1, i
        return kept, np.int64(count)

    check(keep, ([RANDOM.random(n)] for n in LENGTHS))


def test_graphs_save_expand_and_run_unoptimised():
    def summary(x):
        return np.searchsorted(np.sort(x), x), x[x > 0.5].sum(), np.median(x)

    x = RANDOM.random(2100)
    graph = sdfg.jit(summary, dynamic=True).graph(x)
    assert sdfg.loads(sdfg.dumps(graph)) == graph
    for program in (sdfg.compile(sdfg.loads(sdfg.dumps(sdfg.expand(graph)))), sdfg.compile(graph, optimize=False)):
        for found, expected in zip(program(x), summary(x), strict=True):
            np.testing.assert_allclose(found, expected)


def test_long_scans_do_not_depend_on_the_threads():
    def scans(x, counts):
        return np.cumsum(counts), np.maximum.accumulate(x), np.cumsum(counts[::-1] > 3) * 2

    lengths = (2**18 - 1, 2**18, 2**18 + 1)
    check(scans, ((np.append(RANDOM.random(n - 3), [np.nan, 2, 0]), RANDOM.integers(0, 9, n)) for n in lengths))
    summed, x = sdfg.jit(lambda x: np.cumsum(x)), RANDOM.random(300_001, np.float32)
    np.testing.assert_allclose(summed(x), np.cumsum(x, dtype=np.float64), rtol=1e-5)
    assert_same_on_any_threads(summed, x)


def test_squeeze_does_not_keep_a_size_from_data_that_is_one():
    places = sdfg.jit(lambda x: np.argwhere(x > 0).squeeze())
    assert places(np.array([1, 0, 1])).tolist() == [0, 2]
    assert places(np.array([0, 0, 0])).shape == (0,)
    with pytest.raises(ValueError, match="Name the axis"):
        places(np.array([0, 0, 1]))
