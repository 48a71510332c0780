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
    trial = dataclasses.replace(trials.trial(seed), ways=("saved",), foreign=None)
    if trial.program.is_jitted:
        return 0
    with mock.patch.dict(trials.WAYS, saved=lambda graph: sdfg.compile(change(form(graph), chance))):
        return trial.run()


@pytest.mark.parametrize("first", range(0, 16, 8))
def test_random_programs(first):
    assert sum(map(run_trial, range(first, first + 8))) > 0
