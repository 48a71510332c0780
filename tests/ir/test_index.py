"""The index algebra and the proofs about it, against Python's integers."""

import itertools
import math
import operator
import pickle
import random

import pytest

from sdfg.ir import index as algebra
from sdfg.ir.access import injective, locate
from sdfg.ir.expr import Memlet, apply, index_value
from sdfg.ir.facts import Facts, margins
from sdfg.ir.index import long_division, stride_of, substitute, symbol
from sdfg.ir.nodes import Axis, For
from sdfg.ir.sizes import Sizes
from sdfg.ir.types import FLOAT32, View

M, N, i, j = map(symbol, "MNij")

# Each operation on indices, and on integers.
OPERATIONS = [
    *[(operator.add, operator.add), (operator.sub, operator.sub)] * 2,
    (operator.mul, operator.mul),
    (algebra.floordiv, lambda a, b: a // b if b else 0),
    (algebra.modulo, lambda a, b: a % b if b else a),
    (algebra.minimum, min),
    (algebra.maximum, max),
]


def expression(draw, names, depth):
    """An index, and a function that computes it from the symbols' values without the algebra."""
    if depth == 0 or draw.random() < 0.15:
        if draw.random() < 0.35:
            number = draw.randint(-4, 8)
            return number, lambda values: number
        name = draw.choice(names)
        return symbol(name), lambda values: values[name]
    (left, first), (right, second) = (expression(draw, names, depth - step) for step in (1, min(depth, 2)))
    symbolic, plain = draw.choice(OPERATIONS)
    return symbolic(left, right), lambda values: plain(first(values), second(values))


def test_the_algebra_computes_what_integers_do():
    draw = random.Random(0)
    for _ in range(1500):
        index, compute = expression(draw, "ijN", 4)
        values = {name: draw.randint(-9, 9) for name in "ijN"}
        assert substitute(index, values) == compute(values), (index, values)
        assert substitute(substitute(index, {"i": values["i"]}), values) == compute(values), (index, values)
        assert pickle.loads(pickle.dumps(index)) == index
        assert math.gcd(compute(values), algebra.common_factor(index)) == algebra.common_factor(index), index


def test_strides_and_long_division_are_exact():
    draw = random.Random(1)
    for _ in range(500):
        (index, _), (divisor, _) = expression(draw, "ijN", 3), expression(draw, "jN", 2)
        if (stride := stride_of(index, "i")) is not None:
            assert substitute(index, {"i": i + 1}) - index == stride
        if divisor != 0:
            quotient, rest = long_division(index, divisor)
            assert quotient * divisor + rest == index


def test_equal_polynomials_are_equal_values():
    assert (i + 1) * (i - 1) == i * i - 1
    assert type(i - i + 3) is int
    assert (4 * i + 6) // 2 == 2 * i + 3
    assert (8 * i + j) % 4 == j % 4
    assert (2 * (i % 3)) % 8 != 2 * (i % 4)
    assert str(i * N + j - 1) == "i*N + j - 1"


def points(loops, conditions, values):
    """The symbols' values at each iteration."""
    if not loops:
        yield from [values] if all(substitute(margin, values) >= 0 for margin in conditions) else []
        return
    loop, *inner = loops
    for value in range(substitute(loop.start, values), substitute(loop.stop, values), loop.step)[:12]:
        yield from points(inner, conditions, values | {loop.name: value})


def random_place(draw, sizes):
    loops, facts, names = [], Facts(sizes=sizes), "MN"
    for name in "ij":
        start, stop = draw.choice((0, 0, expression(draw, names, 1)[0])), expression(draw, names, 2)[0]
        loops.append(For(name, start, stop, 1, ()) if draw.random() < 0.8 else For(name, stop, start, -2, ()))
        facts, names = facts.within(loops[-1]), names + name
    conditions = [expression(draw, names, 2)[0] for _ in range(draw.randrange(3))]
    return loops, conditions, facts.assuming(conditions)


@pytest.mark.parametrize("guarded", [False, True])
def test_proofs_hold_at_every_iteration_of_every_call_that_passes_the_guards(guarded):
    draw, checked = random.Random(2), 0
    for _ in range(400):
        calls = [{"M": draw.randrange(7), "N": draw.randrange(7)} for _ in range(4)]
        sizes = Sizes(calls[0])
        loops, conditions, facts = random_place(draw, sizes if guarded else None)
        index, compute = expression(draw, "MNijij", 3)
        proved, simpler = facts.nonnegative(index), facts.simplify(index)
        low, high = facts.lowest(index), facts.highest(index, "j")
        for call in calls:
            for values in (
                points(loops, conditions, call) if all(substitute(g, call) >= 0 for g in sizes.guards) else ()
            ):
                value, where = compute(values), (index, facts.ranges, facts.known, values)
                assert value >= 0 or not proved, where
                assert substitute(simpler, values) == value, where
                assert low is None or substitute(low, values) <= value, where
                assert high is None or substitute(high, values) >= value, where
                checked += proved
    assert checked > 500


def test_the_usual_indices_are_proved_in_range():
    facts = Facts().within((Axis("i", M), Axis("j", N)))
    assert facts.below(i * N + j, M * N)
    assert facts.below(N - 1 - j, N)
    assert facts.below((j + 1) % N, N)
    assert facts.below(j // 2, N)
    assert not facts.below(j + 1, N)
    assert facts.assuming([N - j - 2]).below(j + 1, N)
    assert (facts.simplify((i * N + j) // N), facts.simplify((i * N + j) % N)) == (i, j)


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_a_condition_gives_margins_that_hold_on_its_side(name):
    condition = apply(name, index_value(i), index_value(j))
    for value in (-1, 0, 1):
        holds = getattr(operator, name)(value, 0)
        assert all(substitute(margin, {"i": value, "j": 0}) >= 0 for margin in margins(condition, holds))
        assert margins(~condition, not holds) == margins(condition, holds)


def test_guards_keep_the_tightest_answer():
    sizes = Sizes({"N": 10})
    assert [sizes.at_least(N, bound) for bound in (2, 5, 30, 20)] == [True, True, False, False]
    assert set(sizes.guards) == {N - 5, 19 - N}


def test_accesses_through_other_views_are_located_in_a_frame():
    facts, frame = Facts().within((Axis("i", M), Axis("j", N))), View.dense((M, N))

    def place(view, *index):
        return locate(Memlet("x", FLOAT32, view, index), frame, facts)

    assert place(View((M * N,), (1,)), i * N + j) == (i, j)
    assert place(View((N, M), (1, N)), j, i) == (i, j)
    assert place(View((M, N), (N, -1), N - 1), i, j) == (i, N - 1 - j)
    assert place(View((M * N,), (1,)), i * N + j + 1) is None  # it may fall into the next row


def test_views_that_repeat_elements_are_not_injective():
    facts = Facts([M - 1, N - 1])
    assert injective(View((M, N), (2 * N, -2)), facts)
    assert not injective(View((M, N), (0, 1)), facts)
    assert not injective(View((M, 3), (1, 1)), facts)


def test_limits_on_limits_do_not_pile_up():
    lengths = list(itertools.accumulate(range(50), lambda length, _: algebra.maximum(length - 1, 0), initial=N))
    assert lengths[-1] == algebra.maximum(N - 50, 0)
    assert all(Facts().nonnegative(longer - shorter) for longer, shorter in itertools.pairwise(lengths))
    assert Facts().nonnegative(algebra.minimum(N, 128) - algebra.minimum(algebra.minimum(N, 128), 64))
