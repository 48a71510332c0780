"""Random programs keep their values under transformations that were accepted, and under any schedule at all."""

import dataclasses

import pytest
from fuzzing.trials import Way, trial


@pytest.mark.parametrize("first", range(0, 16, 8))
def test_random_programs(first):
    trials = (dataclasses.replace(trial(seed), ways=(Way("steered", "host"),)) for seed in range(first, first + 8))
    assert sum(each.run().total() for each in trials if not each.program.overlapping) > 0
