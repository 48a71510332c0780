"""Lists, comprehensions and arrays whose lengths change in loops and branches."""

import collections
import heapq
import itertools
import math

import numpy as np
import pytest
from jit_checks import agrees, defined, floats, function_of, raises_alike, rows

import sdfg


def peaks(x):
    found = []
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] > x[i + 1]:
            found.append((i, x[i]))
    return found, np.array(found), len(found)


def smoothed(x):
    values = [0]
    for each in x:
        values.append(0.9 * values[-1] + each * 1j)
    return np.array(values[1:])


def trajectory(x):
    y, states = x[:2], []
    while y.sum() < 50:
        y = y * x[2] + 1
        states.append(y)
    return states, np.stack(states, 1), np.concatenate(states), np.vstack(states)


def distances(x):
    steps, queue = np.full(len(x), -1), collections.deque([0])
    steps[0] = 0
    while queue:
        here = queue.popleft()
        for there in np.flatnonzero(abs(x - x[here]) < 0.1):
            if steps[there] < 0:
                steps[there] = steps[here] + 1
                queue.append(there)
    return steps


def next_greater(x):
    waiting, answers = [], [-1] * len(x)
    for i, value in enumerate(x):
        while waiting and x[waiting[-1]] < value:
            answers[waiting.pop()] = i
        waiting.append(i)
    return answers


def shortest_paths(x):
    costs, heap = np.full(len(x), np.inf), [(0, 0)]
    while heap:
        cost, here = heapq.heappop(heap)
        if cost < costs[here]:
            costs[here] = cost
            for there in range(len(x)):
                heapq.heappush(heap, (cost + (x[here] - x[there]) ** 2, there))
    return costs.tolist()


def longest_common_run(x):
    table = [[0] * (len(x) + 1) for _ in range(len(x) + 1)]
    for i, j in itertools.product(range(len(x)), repeat=2):
        table[i + 1][j + 1] = table[i][j] + 1 if x[i] > x[j] else max(table[i][j + 1], table[i + 1][j])
    return table[-1][-1]


def clipped(x):
    for _ in range(10):
        keep = abs(x - x.mean()) < 1.6 * x.std()
        if keep.all():
            break
        x = x[keep]
    return x


def gathered(x):
    chosen = np.zeros(0)
    for value in x:
        if value > 1:
            chosen = np.append(chosen, value)
    return chosen, (x[:5] if x[0] > 1 else x[5:]).sum()


def binomial_tree(x):
    for _ in range(len(x) - 1):
        x = 0.5 * x[1:] + 0.4 * x[:-1]
    return x[0]


@pytest.mark.parametrize(
    "function",
    [
        peaks,
        smoothed,
        trajectory,
        distances,
        next_greater,
        shortest_paths,
        longest_common_run,
        clipped,
        gathered,
        binomial_tree,
    ],
)
def test_one_version_serves_all_lengths(function):
    jitted = sdfg.jit(function, dynamic=True)
    for size in (40, 57):
        x = floats(size)
        x[2] = 1.1
        agrees(jitted, x)
    assert jitted.compilations == 1


ARRAYS = {"x": floats(3000), "v": floats(20) - 1, "k": np.array([2, 0, -1])}


@pytest.mark.parametrize(
    "text",
    rows("""
    np.array([x[i : i + 5].mean() for i in range(len(x) - 4)]), np.array([[a * b for b in v] for a in v])
    [a * b for a in v[:4] for b in v if a > b], sum(a * b for a, b in zip(v, x) for _ in range(2))
    max(range(len(v)), key=lambda i: v[i]), min((abs(a), i) for i, a in enumerate(v)), max(v[v > 9], default=v[0])
    sorted(v), sorted([v[0], v[1], v[2]], reverse=True), sorted(range(20), key=lambda i: -v[i])[:3]
    next((i for i, a in enumerate(v) if a > 0.1), None), math.fsum(x), math.prod(v, start=2), sum(v, 1.5)
    np.vectorize(lambda a, b: a if a > 0 else b / 2)(v, 3), np.apply_along_axis(lambda row: row * 2, 0, v.reshape(4, 5))
    [(0, 1.5), (1, 2.5), (2, 4.0)][k[2]], {2: 1.0, 0: 3.0}[k[1]], k[0] in v
    [a for a in v if a > 0] + [v[0]], np.array([0.0] + [a for a in v.astype("f4")]), list(reversed(v[v > 0]))
    np.array([x.reshape(-1, 3)[x[::3].round() == c].mean(0) for c in np.unique(k % 2 + 1)[:1]])
    np.block([[v[:2] * a for a in v], [x[:40]]])
    k[0] in range(0, 9, 2), bool((k[0], 1) < (2, k[0]))
    """),
)
def test_expressions(text):
    agrees(*function_of(text, ARRAYS))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "step",
    rows("""
    pass
    a.append(a[-1] + a[-2] / len(a))
    a.append(a[-1] + 1); s += a[-1] * len(a) - a[0]
    a.append(a[-1] + 1); a.append(a[-2] * 0.5)
    a.append(a[-1] + 1); s += a.pop()
    a.append(a[-1] + 1) if x[i] > 1 else None
    for j in range(2, 22): a.append(a[-1] * 0.5 + j)
    a.append(sum(a) / len(a)); s += max(a[-3:])
    a[-1] += x[i]; a.append(a[i])
    a.append(1.0); s += a[i + 29]
    if a.append(a[-1] + 1) or s > 400: break
    if s > 400 or a.append(a[-1] + 1): break
    """),
)
def test_a_loop_sees_the_length_that_its_list_has_so_far(step, dynamic):
    source = f"""
        def grown(x):
            a, s = [x[0], x[1]], 0.0
            for i in range(len(x)):
                a.append(x[i])
            for _ in (0, 1):
                for i in range(3, len(x)):
                    s += len(a) + a[-1]
                    {step}
                for i in range(len(x)):
                    s += a[-1 - i] * len(a)
            return s, np.array(a)
    """
    jitted = sdfg.jit(defined(source, "grown"), dynamic=dynamic)
    for size in (30, 41):
        agrees(jitted, floats(size))


def test_a_table_of_fixed_size_is_not_unrolled():
    assert len(list(sdfg.jit(longest_common_run).graph(floats(20)).walk())) < 2000


def test_an_array_that_changes_after_it_was_appended_changes_in_the_list():
    def history(x):
        states = []
        for _ in range(20):
            x += 1
            states.append(x)
        return np.array(states)

    agrees(sdfg.jit(history), floats(2))


def test_lists_that_arrays_cannot_hold_stay_pythons():
    def mixed(x):
        names = [f"layer{i}" for i in range(20)]
        pieces = [x[:i] for i in range(20)]
        exact = [math.factorial(i) for i in range(30)]
        return len(names[19]), np.concatenate(pieces), exact[-1] % 1001

    agrees(sdfg.jit(mixed), floats(20))


def test_the_rows_of_a_repeated_list_are_one_list():
    def shared(k):
        table = [[0] * 3] * 2
        table[0][1] = k[0]
        return table[1][1]

    agrees(sdfg.jit(shared), np.arange(1, 3))


def test_an_empty_list_cannot_be_popped():
    def drain(x):
        stack = [1]
        for value in x:
            if value > 0:
                stack.pop()

    raises_alike(sdfg.jit(drain), floats(20))


def _program(lines):
    return sdfg.jit(defined("def run(x, n):\n    " + lines.replace(" | ", "\n    "), "run"))


@pytest.mark.parametrize(
    "loop",
    rows("""
    for t in range(n): xs.append(xs[-1] * 0.5)
    for t in range(n): xs.append(xs[-1] * 0.5); xs.append(xs[-1] + 1)
    for t in range(n): |     if xs[-1].sum() < 0.01: break |     xs.append(xs[-1] * 0.5)
    for t in range(n): |     if xs[-1].sum() < 0.01: return xs |     xs.append(xs[-1] * 0.5)
    while xs[-1].sum() > 0.01: xs.append(xs[-1] * 0.5)
    """),
)
def test_a_returned_list_opens_with_the_argument_itself(loop):
    jitted = _program(f"xs = [x] | {loop} | return xs")
    for x in (floats(3), floats(3) * 0):
        assert agrees(jitted, x, 3000)[0] is x


def test_a_returned_list_takes_a_variable_that_starts_as_an_argument():
    agrees(_program("xs = [] | for t in range(n): xs.append(x); x = x * 0.5 | return xs"), floats(3), 3000)


@pytest.mark.parametrize("key", ["1:", "2:", ":-1", "::2", ":1", "3:"])
def test_a_slice_of_a_list_shares_the_arguments_that_numpys_does(key):
    loop = "while xs[-1][1].sum() > 0.01: xs.append((xs[-1][0] + 1, xs[-1][1] * 0.5))"
    jitted, x = _program(f"xs = [(0, x[:2] + 1), (1, x[1:]), (2, x[:2])] | {loop} | return xs[{key}]"), floats(3)
    got, expected = agrees(jitted, x, 0), jitted.__wrapped__(x, 0)
    assert [np.shares_memory(y, x) for _, y in got] == [np.shares_memory(y, x) for _, y in expected]


@pytest.mark.parametrize("change", ["xs.pop(0)", "xs[0] = x + 1", "xs.insert(0, x + 1)", "xs = xs[::-1]"])
def test_an_argument_that_loses_its_place_in_a_returned_list_must_be_copied(change):
    rest = f"while xs[-1].sum() > 0.01: xs.append(xs[-1] * 0.5) | {change} | return xs"
    with pytest.raises(sdfg.UnsupportedError, match=r"(?s):2: this line puts an argument.*\.copy\(\)"):
        _program(f"xs = [x] | {rest}")(floats(3), 0)
    agrees(_program(f"xs = [x.copy()] | {rest}"), floats(3), 0)


def test_views_that_a_loop_adds_to_a_returned_list_must_be_copied():
    with pytest.raises(sdfg.UnsupportedError, match=":4: this line puts an argument"):
        _program("xs = [] | for row in x: |     if row[0] > n: xs.append(row) | return xs")(floats(20, 2), 1)


def test_the_sum_of_arrays_that_data_has_chosen():
    filled = "xs = [] | for t in range(n): |     if x.sum() > t: xs.append(x * t)"
    jitted = _program(f"{filled} | return sum(xs)")
    for scale in (1, 5):
        agrees(jitted, np.arange(3) * scale, 30)
    with pytest.raises(ValueError, match=r"sum\(\) of an empty list.*as its start"):
        jitted(-np.arange(3), 30)
    agrees(_program(f"{filled} | return sum(xs, np.zeros(3))"), -floats(3), 30)


@pytest.mark.parametrize("copied", ["xs[:]", "xs.copy()", "xs[-1:]"])
def test_a_copy_of_a_list_grows_by_itself(copied):
    loop = "for t in range(n): |     xs.append(xs[-1] - t) |     if xs[-1].sum() > 2: ys.append(ys[-1] * 2)"
    agrees(_program(f"xs = [x + 1] | ys = {copied} | {loop} | return xs, ys"), floats(3), 4)


@pytest.mark.parametrize(
    ("lines", "advice"),
    [
        ("return sum(x * t for t in range(n) if x[0] > t)", r"this sum.*sum\(items, np.zeros"),
        ("xs = [x] | while xs[-1][0] > 0.1: xs.append(xs[-1] * 0.5) | return xs[-1]", "int64 and float64.*astype"),
        ("for t in range(n): |     if x[0] < 0.1: break |     x = x / 2 | return x", r"astype\(np.float64\)"),
    ],
)
def test_a_refusal_names_the_remedy(lines, advice):
    with pytest.raises(sdfg.UnsupportedError, match=advice):
        _program(lines)(np.arange(1, 4), 3)


def test_the_array_of_an_empty_list_keeps_the_axes_of_its_items():
    jitted = _program(
        "found = [] | for row in x: |     if row.sum() > n: found.append(row * 2) | return np.array(found)"
    )
    assert jitted(np.ones((4, 3)), 100).shape == (0, 3)
