"""The solver against a search through all small integers."""

import itertools
import random

from sdfg.ir.constraints import impossible
from sdfg.ir.index import maximum, minimum, substitute, symbol

X, Y, Z = map(symbol, "xyz")
LIMITS = [3 + sign * each for each in (X, Y, Z) for sign in (1, -1)]


def draw_index(draw):
    a, b = (sum(draw.randint(-2, 2) * each for each in (X, Y, Z, 2)) for _ in range(2))
    return draw.choice((a, a, a + b // 3, a + b % 2, minimum(a, b), maximum(a, b), a + X * Y))


def test_what_is_proved_impossible_has_no_solution():
    draw, proved = random.Random(0), 0
    points = [dict(zip("xyz", point, strict=True)) for point in itertools.product(range(-3, 4), repeat=3)]
    for _ in range(150):
        margins, zeros = [draw_index(draw) for _ in range(3)], [draw_index(draw) for _ in range(draw.randint(0, 2))]
        if impossible(margins + LIMITS, zeros):
            proved += 1
            assert not any(
                all(substitute(each, at) == 0 for each in zeros) and all(substitute(each, at) >= 0 for each in margins)
                for at in points
            ), (margins, zeros)
    assert proved > 20


def test_odd_is_not_even():
    assert impossible((), [2 * X + Z % 2 - 2 * Y - (Z + 1) % 2])
    assert not impossible((), [2 * X + Z % 2 - 2 * Y - (Z + 2) % 2])
