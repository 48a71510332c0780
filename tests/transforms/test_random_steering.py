"""Random programs keep their values under transformations that were accepted, and under any schedule at all."""

import dataclasses
import random
from unittest import mock

import pytest
from fuzzing import trials
from random_steps import after_random_steps, with_random_schedules

import sdfg


def run_trial(seed):
    chance = random.Random(seed)
    form, change = (
        chance.choice((sdfg.expand, sdfg.optimize)),
        chance.choice((after_random_steps, with_random_schedules)),
    )
    trial = dataclasses.replace(trials.trial(seed), ways=(trials.Way("steered", "host"),))
    if trial.program.overlapping:  # a graph that was fused beforehand may refuse them
        return 0
    with mock.patch.dict(trials.FORMS, steered=lambda graph: (change(form(graph), chance), True)):
        return trial.run().total()


@pytest.mark.parametrize("first", range(0, 16, 8))
def test_random_programs(first):
    assert sum(map(run_trial, range(first, first + 8))) > 0
