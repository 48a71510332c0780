"""What the optimiser makes of loops as scientists write them, and that the unusual paths stay right."""

import numpy as np
import pytest
from jit_checks import agrees, floats

import sdfg
from sdfg.ir.nodes import Check, For, IfElse, Map, walk


def optimized(function, *arguments):
    return sdfg.optimize(sdfg.jit(function).graph(*arguments))


def transient_shapes(graph):
    return sorted(each.view.shape for each in graph.containers.values() if each.role == "transient" and each.view.shape)


def sequential(graph):
    return [each for each in walk(graph.body) if isinstance(each, For) and each.stop != 1]


def shortest_paths(path):
    for k in range(len(path)):
        path[:] = np.minimum(path, path[:, k : k + 1] + path[k : k + 1, :])


def eliminate(a):
    for k in range(len(a) - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :]) / 40
        a[p] += a[k] / 40


@pytest.mark.parametrize("function", [shortest_paths, eliminate])
def test_an_update_copies_only_what_is_in_its_way(function):
    a = floats(20, 20) - 0.6  # with a negative diagonal, row k changes in step k
    assert all(len(shape) == 1 for shape in transient_shapes(optimized(function, a)))
    agrees(sdfg.jit(function), a)


def eliminate_below(a, first_row):
    for k in range(len(a) - 1):
        a[k + first_row :, k + 1 :] -= np.outer(a[k + first_row :, k], a[k, k + 1 :]) / 40


def test_both_parts_of_a_complex_array_are_updated_in_place():
    a = floats(20, 20) + 1j * floats(20, 20)
    parts = a.real.copy(), a.imag.copy()

    def below(real, imaginary):
        for k in range(len(real) - 1):
            rest = np.s_[k + 1 :, k + 1 :]
            x, y = real[rest] - real[k, k + 1 :] * imaginary[rest], imaginary[rest] + imaginary[k, k] * real[rest]
            real[rest], imaginary[rest] = x, y

    assert not transient_shapes(optimized(below, *parts))
    agrees(sdfg.jit(below), *(part / 9 for part in parts))
    for first_row in (0, 1):  # from 0 on, the pivot's row changes too
        agrees(sdfg.jit(eliminate_below), a, first_row)


def largest(x, start):
    high = low = start
    for value in x:
        high = max(high, value)
        if value < low:
            low = value
    return high, low


def test_pythons_max_is_a_reduction_that_passes_over_nan():
    x = floats(100)
    x[[0, 50, 99]] = np.nan
    assert not sequential(optimized(largest, x, x[1]))
    for start in (x[1], x[0], np.float64(np.inf)):
        agrees(sdfg.jit(largest), x, start)


def substitute(low, x):
    for i in range(len(x)):
        for k in range(i):
            x[i] -= low[i, k] * x[k]


def test_an_element_that_a_loop_updates_becomes_a_reduction():
    assert len(sequential(optimized(substitute, floats(30, 30), floats(30)))) == 1
    agrees(sdfg.jit(substitute), floats(30, 30) / 30, floats(30))


def sweep(u, c):
    for j in range(1, u.shape[1]):
        u[:, j] = c[:, j] / (u[:, j - 1] + 1)


@pytest.mark.parametrize("width", [1, 2, 37])
def test_a_sweep_gives_its_lines_to_a_map(width):
    agrees(sdfg.jit(sweep, dynamic=True), floats(21, width), floats(21, width))
    assert [type(each) for each in optimized(sweep, floats(21, 37), floats(21, 37)).body] == [Map]


def segment_sums(starts, x):
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        for k in range(starts[i], starts[i + 1]):
            y[i] += x[k]
    return y


def test_checks_leave_a_loop_whose_bounds_come_from_data():
    graph = optimized(segment_sums, np.arange(3), floats(40))
    usual = next(each for each in walk(graph.body) if isinstance(each, IfElse) and each.otherwise).body
    assert not any(isinstance(each, Check) for each in walk(usual))
    jitted = sdfg.jit(segment_sums)
    for starts in ([0, 17, 40], [-40, -3, 20], [5, 5, 2], [2**62, 3, -(2**62)]):
        agrees(jitted, np.array(starts), floats(40))
    for starts in ([0, 1, 41], [-41, 0, 1]):
        with pytest.raises(IndexError):
            jitted(np.array(starts), floats(40))


def shifted(x, shifts):
    for n in range(len(shifts)):
        for i in range(len(x) - 5, 4, -1):
            x[i] = 0.5 * x[i] + x[i - shifts[n]]


@pytest.mark.parametrize("shift", [0, 1, 3, -1, -3, 9])
def test_a_shift_from_data_may_go_either_way(shift):
    agrees(sdfg.jit(shifted), floats(70), np.array([shift, 2]))


def test_equal_bounds_are_one_symbol_only_while_their_array_is_unchanged():
    @sdfg.jit
    def twice(ends, x):
        first = x[: ends[0]].sum()
        ends[0] += 2
        return first, x[: ends[0]].sum(), x[ends[1] : ends[0]] @ x[ends[1] : ends[0]]

    for ends in ([3, 1], [-1, -9], [40, -40]):
        agrees(twice, np.array(ends), floats(10))


def differences(x, last):
    y = np.empty_like(x)
    for i in range(len(x)):
        y[i] = x[i] - last
        last = x[i]
    return y, last


def area(x, last):
    twice, j = last, len(x) - 1
    for i in range(len(x) - 1, -1, -1):
        twice += x[i] * x[j]
        j = i
    return twice, j


def peaks(x, last):
    y = np.zeros_like(x)
    for i in range(len(x)):
        if i > 0 and i + 1 < len(x) and x[i - 1] < x[i] > x[i + 1]:
            y[i] = x[i - 1] + x[i + 1]
        if i == 0 or x[i - 1] > last:
            y[i] += 1
    return y


def with_scratch(x, last):
    y, scratch = np.empty_like(x), np.empty(12)
    for i in range(len(x)):
        scratch[0] = x[i]
        for k in range(1, 12):
            scratch[k] = scratch[k - 1] * last + 1
        y[i] = scratch.sum()
    return y


@pytest.mark.parametrize("function", [differences, area, peaks, with_scratch])
def test_idioms_that_only_seem_to_need_their_order(function):
    assert not any(isinstance(each, For) for each in optimized(function, floats(50), 0.5).body)
    compiled = sdfg.jit(function)
    for length in (50, 1, 0):
        agrees(compiled, floats(length), np.float64(0.5))


def with_stale_scratch(x):
    y, scratch = np.empty_like(x), np.zeros(12)
    for i in range(len(x)):
        for k in range(11):
            scratch[k] = scratch[k + 1] + x[i]
        scratch[11] = x[i]
        y[i] = scratch[0]
    return y


def test_scratch_that_passes_values_on_is_shared():
    agrees(sdfg.jit(with_stale_scratch), floats(30))


def rising(x):
    best = np.ones(len(x), np.int64)
    for i in range(len(x)):
        for j in range(i):
            if x[j] < x[i] and best[j] + 1 > best[i]:
                best[i] = best[j] + 1
    return best


def test_a_conditional_update_of_an_element_is_a_reduction():
    assert len(sequential(optimized(rising, floats(70)))) == 1
    agrees(sdfg.jit(rising), floats(70))


def weighted(x, w):
    y = np.zeros(len(x))
    for i in range(len(x)):
        for j in range(len(w) - 1):
            y[i] = y[i] / 2 + np.log(x[i]) * w[j] + np.sqrt(w[1])
    return y


def test_costly_parts_leave_a_loop_only_if_it_runs():
    compiled = sdfg.jit(weighted, dynamic=True)
    for length in (30, 2, 1, 0):
        agrees(compiled, floats(20), floats(length))


def butterflies(x):
    for stage in range(4):
        step = 1 << stage
        for first in range(0, len(x), 2 * step):
            for j in range(first, first + step):
                x[j], x[j + step] = x[j] + x[j + step], x[j] - x[j + step]


def test_indices_that_multiply_integers_from_data():
    agrees(sdfg.jit(butterflies), floats(32))
    with pytest.raises(IndexError):
        sdfg.jit(butterflies)(floats(24))


def alive(count, cell):
    new = np.zeros_like(cell)
    for i in range(len(cell)):
        if count[i] > 1.3 or (count[i] > 1 and cell[i] > 1):
            new[i] = 1
    return new


def test_a_branch_that_overwrites_a_default_is_a_select():
    arguments = floats(40), floats(40)
    assert not any(isinstance(each, IfElse) for each in walk(optimized(alive, *arguments).body))
    agrees(sdfg.jit(alive), *arguments)


def row_counts(labels, shift):
    counts = np.zeros((len(labels) + 1, 8))
    for i in range(len(labels)):
        for label in labels[i]:
            counts[i][label] += 1
            counts[i + shift, 2:][label - 2] += 2
    return counts


def test_rows_that_are_indexed_by_data_are_independent():
    labels = np.arange(120).reshape(12, 10) % 7
    for shift, loops in ((0, 1), (1, 2)):

        def shifted(labels, shift=shift):
            return row_counts(labels, shift)

        assert len(sequential(optimized(lambda labels: shifted(labels), labels))) == loops
        agrees(sdfg.jit(shifted), labels)


def test_no_element_is_read_before_the_first_store_to_its_array():
    def unused(x, places):
        last = x.copy()
        for i in range(len(x)):
            if x[i] < 0:
                break
            last[0] = x[places[i]]
        return x * 2

    x, places = floats(40), np.arange(40)
    graph = sdfg.loads(sdfg.dumps(optimized(unused, x, places)))
    np.testing.assert_array_equal(sdfg.compile(graph)(x, places), x * 2)


def unused_sum_in_each_step(a, cube):
    for i in range(0, a.shape[1], 2):
        a[1:, :].sum(0, np.int32).copy()
        cube[i, :, :] = np.minimum(cube[:, i, :], cube[i, :, ::-1])


def test_a_step_whose_first_map_writes_nothing_is_not_split_off():
    a, cube = np.ones((2, 9), np.int32), (floats(9, 9, 2) * 100).astype(np.int32)
    agrees(sdfg.jit(unused_sum_in_each_step), a, cube)


def sums_of_groups(keys, x):
    out, total = np.empty_like(x), 0.0
    for i in range(len(x)):
        if i == 0 or keys[i] != keys[i - 1]:
            total = 0.0
        total += x[i]
        out[i] = total
    return out


def differences_but_one(x, flags):
    out = np.zeros_like(x)
    for i in range(len(x)):
        if (i == 0) & flags[i]:
            out[i] = 1
        else:
            out[i] = x[i] - x[i - 1]
    return out


def test_an_index_that_is_not_the_first_has_one_before_it():
    arguments = np.arange(40) // 7, floats(40)
    agrees(jitted := sdfg.jit(sums_of_groups), *arguments)
    assert "max(" not in str(sdfg.optimize(jitted.graph(*arguments)))
    agrees(sdfg.jit(differences_but_one), floats(40), np.zeros(40, bool))
