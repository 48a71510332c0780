"""The CPU's reordering of loops: where each pass applies, where it must not, and that the values stay NumPy's."""

import numpy as np
import pytest
from fuzzing.machines import machine
from jit_checks import agrees, floats

import sdfg
from sdfg.codegen.llvm import lower
from sdfg.passes import pipeline


@pytest.fixture
def applied(monkeypatch):
    """Runs a function against NumPy with small thresholds. Gives the names of the reordering passes that changed it."""
    names = set()

    def run_passes(graph, passes, sizes=None):
        for step in passes:
            before, graph = graph, pipeline.run_passes(graph, (step,), sizes)
            names.update([step.__name__] * (graph.body != before.body))
        return graph

    def run(function, *arguments, dynamic=False):
        names.clear()
        agrees(sdfg.jit(function, dynamic=dynamic), *arguments)
        return names

    monkeypatch.setattr(lower, "run_passes", run_passes)
    with machine(small=True):
        yield run


def both_ways(test):
    return pytest.mark.parametrize("dynamic", [False, True])(test)


def shortest_paths(d):
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                d[i, j] = min(d[i, j], 0.5 * (d[i, k] + d[k, j]))


def from_pivot(x, k):
    for i in range(len(x) - 2):
        x[i] = x[i] * 0.5 + x[k]


def two_pivots(x):
    for i in range(len(x)):
        x[i] = x[i] * 0.5 + x[3] - x[9]


@both_ways
def test_a_loop_splits_at_its_pivot(applied, dynamic):
    assert "split_at_pivots" in applied(shortest_paths, floats(19, 19), dynamic=dynamic)


def test_a_pivot_may_be_anywhere_but_there_is_only_one(applied):
    for k in (0, 7, 27, 29):
        applied(from_pivot, floats(30), k)
    assert "split_at_pivots" not in applied(two_pivots, floats(30))


def gauss_seidel(u):
    change = 0.0
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            new = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
            change += abs(new - u[i, j])
            u[i, j] = new
    return change


def from_the_upper_right(u, reach):
    for i in range(1, u.shape[0]):
        for j in range(1, u.shape[1] - 3):
            u[i, j] = 0.5 * (u[i, j - 1] + u[i - 1, j + (1 if reach else 3)])


def running(u):
    last = 0.0
    for i in range(u.shape[0]):
        for j in range(u.shape[1]):
            last = u[i, j] = 0.5 * (u[i, j] + last)


@both_ways
def test_a_recurrence_runs_as_a_wavefront(applied, dynamic):
    assert "skew_recurrences" in applied(gauss_seidel, floats(29, 43), dynamic=dynamic)
    assert "skew_recurrences" in applied(from_the_upper_right, floats(41, 22), True, dynamic=dynamic)


def test_rows_that_need_more_of_the_one_above_stay_in_order(applied):
    assert "skew_recurrences" not in applied(from_the_upper_right, floats(30, 30), False)
    assert "skew_recurrences" not in applied(running, floats(30, 30))


def nearest(x, wanted):
    best, at = np.inf, -1
    for i in range(len(x) - 1, 0, -2):
        distance = abs(x[i] - wanted)
        if distance < best:
            best, at = distance, i
    return best, at


def first_above(x, limit):
    i = 0
    while i < len(x) and not x[i] > limit:
        i += 1
    return i


def first_above_by_table(x, order):
    for i in range(len(order)):
        if x[order[i]] > 1:
            return i
    return -1


def test_a_search_skips_blocks(applied):
    x = floats(77)
    x[[5, 60]] = np.nan
    assert "probe_searches" in applied(nearest, x, 1.1)
    for limit in (0.0, 1.45, 2.0):
        assert "probe_searches" in applied(first_above, x, limit)


def two_greatest(x):
    first = second = -np.inf
    for value in x:
        if value > first:
            first, second = value, first
        elif value > second:
            second = value
    return first, second


def drawdown(x):
    peak, worst = x[0], np.float64(0)
    for value in x:
        if value > peak:
            peak = value
        elif peak - value > worst:
            worst = peak - value
    return worst


def steepest_rise(x):
    best, at = np.float64(0), -1
    for i in range(len(x)):
        if i > 0:  # noqa: SIM102 - only this keeps the inner test within the array
            if x[i] - x[i - 1] > best:
                best, at = x[i] - x[i - 1], i
    return best, at


def three_greatest(x):
    a = b = c = np.float64(0)
    for value in x:
        if value > a:
            a, b, c = value, a, b
        elif value > b:
            b, c = value, b
        elif value > c:
            c = value
    return a, b, c


def greatest_by_insertion(x):
    top = np.zeros(12)
    for value in x:
        if value > top[-1]:
            at = len(top) - 1
            while at > 0 and top[at - 1] < value:
                top[at] = top[at - 1]
                at -= 1
            top[at] = value
            if top[-1] > 1.3:
                break
    return top


@pytest.mark.parametrize("function", [two_greatest, three_greatest, greatest_by_insertion, drawdown, steepest_rise])
def test_records_with_several_branches_skip_blocks(applied, function):
    x = floats(77).astype(np.float64)
    holes = np.where(np.arange(77) % 9 == 0, np.nan, x)
    for values in (x, np.sort(x), -np.sort(x), holes, holes[1:]):
        assert "probe_searches" in applied(function, values)


def test_a_search_makes_no_test_that_may_raise_after_it_has_ended(applied):
    assert "probe_searches" not in applied(first_above_by_table, np.arange(3.0), np.arange(50))


def leapfrog(e, h):
    for _ in range(40):
        for i in range(1, len(e) - 1):
            h[i] += 0.5 * (e[i + 1] - e[i])
            e[i] += 0.5 * (h[i] - h[i - 1])


def early_exercise(value, price):
    for step in range(len(value) - 1, 0, -1):
        for j in range(step):
            price[j] *= 1.01
            value[j] = max(0.4 * value[j + 1] + 0.6 * value[j], 2 - price[j])


def feeds_back(e, h):
    for i in range(1, len(e)):
        h[i] += 0.5 * e[i - 1]
        e[i] -= 0.5 * h[i]


@pytest.mark.parametrize("function", [leapfrog, early_exercise, feeds_back])
def test_a_loop_is_distributed_unless_a_value_passes_to_an_earlier_statement(applied, function):
    passes = applied(function, floats(77), floats(77))
    assert ("distribute_loops" in passes) == (function is not feeds_back)
    assert "skew_recurrences" not in passes


def subset_sums(sizes, reached):
    for size in sizes:
        for total in range(len(reached) - 1, size - 1, -1):
            if reached[total - size]:
                reached[total] = True


def test_lanes_run_a_conditional_store_that_reads_ahead():
    arguments = np.array([7, 1, 0, 90, 33, 7]), np.arange(200) == 0
    agrees(sdfg.jit(subset_sums), *arguments)
    assert "vectors of" in sdfg.jit(subset_sums).explain(*arguments)


def periodic(u):
    out, (rows, columns) = np.zeros_like(u), u.shape
    for i in range(rows):
        for j in range(columns):
            out[i, j] = u[i - 1, (j + 1) % columns] - u[i, (j - 2) % columns] + u[i, j - 1] * u[i, max(j - 1, 0)]
    return out


def blurred(x, weights):
    y = np.zeros_like(x)
    for i in range(len(x)):
        for k in range(-2, 3):
            if 0 <= i + k < len(x):
                y[i] += x[i + k] * weights[k + 2]
    return y


@both_ways
def test_wrapped_and_guarded_ends_of_a_row_run_apart(applied, dynamic):
    assert "cut_into_stretches" in applied(periodic, floats(3, 37), dynamic=dynamic)
    applied(periodic, floats(3, 2), dynamic=dynamic)
    assert "cut_into_stretches" in applied(blurred, floats(41), floats(5), dynamic=dynamic)


def covariance(x):
    result = np.zeros((x.shape[1], x.shape[1]))
    for i in range(x.shape[1]):
        result[i:, i] = result[i, i:] = x[:, i] @ x[:, i:] / 3
    return result


def rank_two(c, a, b):
    for i in range(len(a)):
        for k in range(a.shape[1]):
            c[i, : i + 1] += a[: i + 1, k] * b[i, k] + b[: i + 1, k] * a[i, k]


def orthogonalise(a):
    for i in range(len(a)):
        for j in range(i + 1):
            a[i, j] -= a[i] @ a[j] / 100


@both_ways
def test_a_triangle_of_a_product_runs_in_blocks(applied, dynamic):
    assert "block_triangles" in applied(covariance, floats(9, 21), dynamic=dynamic)
    assert "block_triangles" in applied(rank_two, floats(19, 19), floats(19, 11), floats(19, 11), dynamic=dynamic)


def test_a_product_of_what_the_loop_writes_waits_for_it(applied):
    assert "block_triangles" not in applied(orthogonalise, floats(20, 20))


def jacobi(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])
        a[1:-1, 1:-1] = 0.25 * (b[2:, 1:-1] + b[:-2, 1:-1] + b[1:-1, 2:] + b[1:-1, :-2])


def driven(u, v, steps):
    for t in range(steps):
        u[0, :] = np.sin(0.3 * t)
        u[2:-2, 1:] += 0.1 * (u[4:, 1:] - u[:-4, :-1]) * v[2:-2, 1:]
        u[-1, :] = u[-2, :]
        v[:, 0] = u[:, 1]
        v[40, 3] += t


def wrapped(a, b, steps):
    for _ in range(steps):
        b[1:-1] = 0.5 * (a[2:] + a[:-2])
        a[1:-1] = 0.5 * (b[2:] + b[:-2])
        a[0] = a[-2]


def normalised(a, b, steps):
    for _ in range(steps):
        b[1:-1] = a[2:] + a[:-2]
        a[1:-1] = b[1:-1] / b.mean()


@both_ways
@pytest.mark.parametrize("function", [jacobi, driven])
def test_stencils_fuse_across_steps(applied, function, dynamic):
    for steps in (3, 9):
        assert "tile_time_loops" in applied(function, floats(311, 9), floats(311, 9), steps, dynamic=dynamic)


@pytest.mark.parametrize("function", [wrapped, normalised])
def test_steps_that_reach_across_all_rows_do_not_fuse(applied, function):
    assert "tile_time_loops" not in applied(function, floats(311, 9), floats(311, 9), 5)


def snapshot(u, steps):
    for _ in range(steps):
        old = u.copy()
        u[1:-1, 1:-1] = 0.5 * (old[2:, 2:] + old[:-2, :-2])
        u[0] = old[-2] + u[1]


def write_back(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.5 * (u[2:, 2:] + u[:-2, :-2])
        if u[3, 3] > 9:
            break


def write_back_with_borders(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.5 * (u[2:, 2:] + u[:-2, :-2])
        u[0] += u[-2]


def rebound(u, steps):
    for _ in range(steps):
        u = 0.5 * (u + u[::-1].T)
    return u


def leapfrog(u, steps):
    old, new = u * 0.5, np.ones_like(u)
    for _ in range(steps):
        new[1:-1, 1:-1] = u[2:, 1:-1] - old[1:-1, 1:-1] + u[::-1][1:-1, 2:]
        old[:] = u
        u[:] = new
    return old


def leapfrog_returning_the_new(u, steps):
    new = np.ones_like(u)
    for _ in range(steps):
        new[1:-1, 1:-1] = 0.5 * (u[2:, 1:-1] + u[::-1][1:-1, 2:])
        u[:] = new
    return new


def transposed(u, steps):
    for _ in range(steps):
        u[:] = (u + u[::-1]).T / 2


def accumulated(u, steps):
    for _ in range(steps):
        old = u.copy()
        u[1:-1, 1:-1] += old[::-1][1:-1, 1:-1]
        u[0] = old[-1]


def left_early(u, steps):
    for step in range(9):
        old = u.copy()
        if old[0, 0] + step > steps:
            break
        u[1:-1, 1:-1] = old[::-1][2:, 2:]
        u[0] = old[-1]


@both_ways
@pytest.mark.parametrize("function", [snapshot, write_back, write_back_with_borders, rebound, leapfrog])
def test_copies_become_swaps(applied, function, dynamic):
    for steps in (3, 4):
        assert "rotate_buffers" in applied(function, floats(18, 18), steps, dynamic=dynamic)


@pytest.mark.parametrize("function", [leapfrog_returning_the_new, transposed, accumulated, left_early])
def test_a_source_that_is_still_needed_keeps_its_values(applied, function):
    applied(function, floats(18, 18), 3)


def test_arguments_are_up_to_date_when_a_loop_with_swaps_raises():
    def diffuse(u, divisors):
        for divisor in divisors:
            u[1:-1] = 0.5 * (u[2:] + u[:-2])
            u[0] = 1 / float(divisor)

    for last in (2, 3):
        u = floats(400)
        expected, divisors = u.copy(), np.arange(-last, 5)
        for function, array in ((diffuse, expected), (sdfg.jit(diffuse), u)):
            with pytest.raises(ZeroDivisionError):
                function(array, divisors)
        np.testing.assert_array_equal(u, expected)


def both_ways_round(a, x, y):
    return (a @ x + y) @ a


def columns_first(a, x, y):
    return y @ a, a @ x


def needs_all_rows(a, x, y):
    return (a @ x)[::-1] @ a


@both_ways
def test_a_matrix_is_read_once_for_rows_and_columns(applied, dynamic):
    arguments = floats(37, 21), floats(21), floats(37)
    assert "read_matrices_once" in applied(both_ways_round, *arguments, dynamic=dynamic)
    assert "read_matrices_once" in applied(columns_first, *arguments, dynamic=dynamic)
    assert "read_matrices_once" not in applied(needs_all_rows, *arguments, dynamic=dynamic)


@pytest.mark.parametrize("layout", [np.flipud, np.transpose, lambda u: u[:, ::2]])
@pytest.mark.parametrize("function", [snapshot, write_back])
def test_swaps_respect_the_layout_of_an_argument(function, layout):
    whole = floats(40, 40)
    expected = whole.copy()
    function(layout(expected), 3)
    sdfg.jit(function)(layout(whole), 3)
    np.testing.assert_array_equal(whole, expected)


def test_a_stretch_of_one_iteration_keeps_the_locals_of_its_inner_maps(applied):
    def sums_of_corners(x, y):
        for i in range(len(x)):
            y[i, i : i + 2] = (x[i : i + 2, i : i + 2] % 5).sum(0)

    x = np.arange(49).reshape(7, 7)
    assert "cut_into_stretches" in applied(sums_of_corners, x.T, x.copy())


def bit_pattern(x):
    out = np.zeros(len(x), np.uint8)
    for i in range(4, len(x) - 4):
        code = bit = 0
        for k in range(-4, 4):
            if k == 0:
                continue
            if x[i + k] >= x[i]:
                code |= 1 << bit
            bit += 1
        out[i] = code
    return out


def window_sums(x, width):
    out = np.zeros(len(x), np.int64)
    for i in range(len(x) - width):
        total = 0
        for k in range(width):
            total += int(x[i + k]) ** 2
        out[i] = total // width
    return out


def fourth_powers(x):
    return (x.astype(np.int64) + 1) ** 4 >> 1


@both_ways
def test_integers_take_fewer_bits_where_their_values_fit(applied, dynamic):
    x = np.random.default_rng(0).integers(0, 256, 700).astype(np.uint8)
    assert "narrow_integers" in applied(bit_pattern, x, dynamic=dynamic)
    assert "narrow_integers" in applied(window_sums, x, 9, dynamic=dynamic)
    assert "narrow_integers" not in applied(fourth_powers, x | 15, dynamic=dynamic)


def test_a_sum_that_was_narrow_widens_for_a_longer_loop():
    jitted = sdfg.jit(window_sums, dynamic=True)
    for width in (3, 255, 256, 40_000):  # the last sum needs 32 bits and a sign
        np.testing.assert_array_equal(jitted(np.full(width + 40, 255, np.uint8), width)[:40], 255**2)


def test_an_index_that_is_made_of_bytes_is_shown_as_it_was_given():
    def look_up(x, table):
        out = np.zeros(len(x), np.uint8)
        for i in range(len(x)):
            out[i] = table[int(x[i]) - 200]
        return out

    with pytest.raises(IndexError, match="index -200 is out of bounds"):
        sdfg.jit(look_up)(np.zeros(100, np.uint8), np.zeros(60, np.uint8))


def orbits(x):
    x, v = x + 3, x[:, ::-1] * 0.5
    for _ in range(20):
        v = v - 0.01 * x / np.sqrt((x * x).sum(1, keepdims=True)) ** 3
        x = x + 0.01 * v
    return x, v


def by_columns(x):
    for _ in range(20):
        a, b, c = x.T
        x = x + 0.01 * np.stack([b - a, a * c - b, a * b - c], 1)
    return x


def turns(x):
    for _ in range(20):
        x = np.tanh(x @ np.triu(np.ones((3, 3))))
    return x


@pytest.mark.parametrize("function", [orbits, by_columns, turns])
def test_the_components_of_a_point_stay_in_scalars_through_its_steps(applied, function):
    assert {"write_out_short_loops", "promote_all_elements"} <= applied(function, floats(70, 3))


def set_in_every_branch(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        if x[i] > 1:
            out[i] = np.log(x[i])
            out[i] += np.exp(out[i])
        else:
            out[i] = np.sin(x[i])
    return out


def some_bytes(x, out, count):
    for i in range(len(x)):
        if x[i] > 1 and i < count:
            out[i] = 7


def halves_of_one_row(x, out):
    for k in range(len(x)):
        for i in range(len(out)):
            if i % len(x) == k and x[k, i] > 1:
                out[i] = 7


@both_ways
def test_a_byte_is_stored_without_a_mask_only_where_it_exists_and_is_the_iterations_own(applied, dynamic):
    assert "store_once" in applied(some_bytes, floats(70), np.arange(70, dtype="u1"), 50, dynamic=dynamic)
    assert "store_once" not in applied(
        some_bytes, floats(70) * (np.arange(70) < 50), np.ones(50, "u1"), 70, dynamic=dynamic
    )
    assert "store_once" not in applied(halves_of_one_row, floats(40, 700), np.zeros(700, "u1"), dynamic=dynamic)


def set_then_changed(x, out, limit):
    for i in range(len(x)):
        out[i] = 1.0
        if x[i] > 1:
            out[i] += x[i]
        if limit and x[i] > limit:
            raise ValueError("too large")


@both_ways
def test_an_element_that_is_set_and_changed_is_stored_once_unless_an_error_could_show_it(applied, dynamic):
    assert "store_once" in applied(set_in_every_branch, floats(70), dynamic=dynamic)
    out = np.zeros(1)
    with pytest.raises(ValueError, match="too large"):
        sdfg.jit(set_then_changed, dynamic=dynamic)(np.full(1, 9.0), out, 5.0)
    assert out[0] == 10
