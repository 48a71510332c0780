"""Guesses of how long loops are."""

import pytest

from sdfg.ir.cost import SHORT, estimate
from sdfg.ir.facts import Facts, Range
from sdfg.ir.index import symbol

FIRST, LAST = symbol("first"), symbol("last")


@pytest.mark.parametrize("length", [LAST - FIRST, LAST - FIRST - 1, 100 - FIRST])
def test_a_loop_between_ends_from_data_is_short_but_not_empty(length):
    facts = Facts().with_ranges(dict.fromkeys(("first", "last"), Range(None, None)))
    assert estimate(length, facts) == SHORT // 2


def test_a_known_length_is_kept():
    assert [estimate(length, Facts()) for length in (0, 3, 1000)] == [1, 3, 1000]
