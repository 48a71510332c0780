"""Runs cases on one system, in a process of its own."""

import functools
import time
import traceback

import numpy as np

from benchmarks import processes, suites
from benchmarks.checking import as_tuple, check
from benchmarks.systems import SYSTEMS
from benchmarks.timing import median_seconds


def measurements(suite, system, names, environment, seconds=0, memory=False):
    """Each case's measurement, by name. A case that kills its process does not stop the rest."""
    found = {}
    while left := [name for name in names if name not in found]:
        replies = list(processes.replies(run_cases, [suite, system, left, seconds, memory], environment))
        found |= zip(left, [*replies, {"error": "the process died"}], strict=False)
    return found


def run_cases(suite, system, names, seconds, memory):
    cases = {case.name: case for case in suites.load(suite).CASES}
    for name in names:
        try:
            yield measure(cases[name], SYSTEMS[system], seconds, memory)
        except Exception as error:
            traceback.print_exc(limit=-4)
            yield {"error": f"{type(error).__name__}: {error}".splitlines()[0]}


def measure(case, system, seconds, memory):
    """Check the case's results. Then time it unless `seconds` is 0, and find its peak memory if asked to."""
    arrays = case.arrays()
    function = system.function(case)
    arguments = [system.upload(each) if isinstance(each, np.ndarray) else each for each in arrays]
    begun = time.perf_counter()
    results = function(*arguments)
    found = {"first_call": time.perf_counter() - begun}
    results = [system.download(result) for result in as_tuple(results)]
    check(case, arrays, results)
    found["read"] = sum(np.asarray(each).nbytes for each in arrays)
    found["written"] = sum(each.nbytes for each in results)
    del arrays, results
    if seconds:
        found["seconds"] = median_seconds(function, arguments, seconds)
    if memory:
        found["memory"] = processes.memory_growth(functools.partial(function, *arguments))
    return found
