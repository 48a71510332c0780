"""Ways in which people write loops, each of which must stay a loop."""

import bisect
import collections
import dataclasses
import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
from jit_checks import agrees, floats

import sdfg
from sdfg.ir.nodes import Check, Let, walk

SHIFT = [1.0]


@dataclasses.dataclass
class Filter:
    state: float
    history: list = dataclasses.field(default_factory=list)

    def step(self, value):
        self.state = 0.9 * self.state + value
        self.history.append(self.state)


class Point(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Point(self.x + other.x + SHIFT[0], max(self.y, other.y))

    @property
    def length(self):
        return math.hypot(self.x, self.y)


def list_in_a_dataclass(x):
    smoother = Filter(x[0])
    for value in x:
        smoother.step(value)
    return np.array(smoother.history)


def lists_in_a_dict(x):
    log = {"all": [], "large": list()}  # noqa: C408
    for value in x:
        log["all"].append(value)
        if value > 1:
            log["large"].append(value)
    return log


def named_tuple_with_methods(x):
    total = Point(x[0], x[1])
    for value in x:
        total = total + Point(value, value)
    return total, total.length


def class_inside(x):
    class Delay:
        def __init__(self):
            self.held = [x[0], x[0]]

        def __call__(self, value):
            out, self.held = self.held[0], [self.held[1], value]
            return out

    chain = [Delay(), Delay()]
    return np.array([functools.reduce(lambda v, stage: stage(v), chain, value) for value in x])


def pairs(x):
    return sum(x[i] * x[j] * (j - i) for i, j in itertools.combinations(range(len(x)), 2))


def searches(x):
    table = np.sort(x)
    return [bisect.bisect_right(table, value) + bisect.bisect_left(table, 2 - value, 3) for value in x]


def running(x):
    peaks = list(itertools.accumulate(x, max))
    return peaks, max(itertools.accumulate(x, initial=x[3])), functools.reduce(lambda a, b: a / 2 + b, x)


def mapped(x):
    return sum(map(math.sqrt, x)), list(map(lambda a, b: a - b, x, x[1:])), sum(int(v * 60) in b"AB" for v in x)


def appends_in_nests(x):
    out = [x[0]]
    for i in range(len(x)):
        for j in range(2, 5):
            out.append(out[-1] / 2 + x[i] * j)
    for value in x[::-1]:
        out.append(value)
    return out, len(out)


def appends_twice(x):
    out = []
    for value in x:
        out.append(value)
        out.append(-value)
    return out


def appends_until(x):
    inner, outer = [], []
    for value in x:
        for j in range(20):
            if value * j > 9:
                break
            inner.append(j)
    for value in x:
        outer.append(value)
        if value > 1.45:
            break
    outer.append(x[0])
    return inner, outer


def appends_and_pops(x):
    out = []
    for value in x:
        out.append(value)
        if value > 1:
            out.pop()
    return out


def grows_at_both_ends(x):
    queue, backwards = collections.deque(x[:20]), []
    for value in x:
        queue.appendleft(value) if value > 1 else queue.append(queue.popleft())
        backwards.insert(0, value)
    return list(queue), backwards


def running_median(x):
    window, medians = sorted(x[:19]), []
    for old, new in zip(x, x[19:], strict=False):
        window.remove(old)
        bisect.insort(window, new)
        medians.append(window[9])
    return medians


def edits_the_middle(x):
    order = list(range(len(x)))
    for i in range(len(x) - 5):
        order[i : i + 4] = reversed(order[i : i + 4])
        order.insert(int(x[i] * 400) - 400, order.pop(int(x[i] * 9) - 9))
    del order[3]
    return order


def looks_back(x):
    rows = [x[:3] + 0]
    for value in x:
        rows.append(np.sum(rows[-2:], axis=0) / 3 + value)
    return np.array(rows)


def window_of_events(x):
    recent, events = collections.deque(maxlen=5), []
    for i, value in enumerate(x):
        recent.append(value)
        if value > sum(recent) / len(recent):
            events.append({"at": i, "size": value - recent[0]})
    return events, max(events, key=lambda event: event["size"])["at"], list(recent), recent.maxlen


def extends_by_a_selection(x):
    out = [x[0]]
    out.extend(x[x > 1])
    out.extend(x)
    return out


def product_of_arrays(x):
    total = 0.0
    for a, b in itertools.product(x, x[:30]):
        x[0] = 0
        total += a * b
    return total


@pytest.mark.parametrize(
    "function",
    [
        list_in_a_dataclass, lists_in_a_dict, named_tuple_with_methods, class_inside, pairs, searches, running, mapped,
        appends_in_nests, appends_twice, appends_until, appends_and_pops, grows_at_both_ends, running_median,
        edits_the_middle, looks_back, product_of_arrays, window_of_events, extends_by_a_selection,
    ],
)  # fmt: skip
def test_it_stays_a_loop(function):
    jitted, x = sdfg.jit(function, dynamic=function in (pairs, appends_in_nests, grows_at_both_ends)), floats(200)
    assert len(list(walk(jitted.graph(x).body))) < 400
    agrees(jitted, x)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_list_that_is_appended_to_at_each_step_is_the_result_itself(dynamic):
    @sdfg.jit(dynamic=dynamic)
    def states(x):
        state, out = np.zeros_like(x[0]), []
        for row in x:
            state = state / 2 + row
            out.append(state)
        return np.stack(out)

    agrees(states, floats(40, 3, 5))
    fused = sdfg.optimize(states.graph(floats(40, 3, 5)))
    assert not any(isinstance(each, Check | Let) for each in walk(fused.body))
    assert [each.name for each in fused.declarations if len(each.view.shape) == 3] == [*fused.arguments, *fused.results]


def test_what_the_operator_of_a_named_tuple_reads_is_guarded():
    add = sdfg.jit(lambda a, b: (a + b).x)
    for SHIFT[0] in (5.0, 1.0):
        assert add(Point(1.0, 0.0), Point(2.0, 0.0)) == 3 + SHIFT[0]


def test_a_mapped_function_may_remember():
    def counter():
        count = 0

        def step(value):
            nonlocal count
            count += 1
            return value * count

        return step

    agrees(sdfg.jit(lambda x: list(map(counter(), x))), floats(20))


def test_a_counter_is_refused_and_raises_no_key_error():
    with pytest.raises(sdfg.UnsupportedError, match="as a key"):
        sdfg.jit(lambda x: collections.Counter()[x[0]])(np.arange(3))


def test_the_containers_of_collections_keep_their_kind():
    @sdfg.jit
    def made(x):
        return collections.Counter("aab"), collections.defaultdict(list, a=x + 1), collections.deque([x[0]], 3)

    counts, groups, recent = agrees(made, floats(3))
    assert (counts["z"], groups["z"], recent.maxlen) == (0, [], 3)
    with pytest.raises(sdfg.UnsupportedError, match="keys of a defaultdict"):
        sdfg.jit(lambda table: table["new"])(collections.defaultdict(int))


def test_data_as_the_key_for_get():
    prices = {0: 1.0, 3: 5.0}
    agrees(sdfg.jit(lambda x: sum(prices.get(int(each), 0.5) for each in x) + prices.get(3)), np.arange(40))
