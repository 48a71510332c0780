"""What compiling costs: the import, first calls, growth with the graph's size, and the memory that programs take."""

import importlib
import statistics
import sys
import tempfile
import time

import numpy as np

from benchmarks import processes, suites, worker
from benchmarks.cases import Case, data
from benchmarks.report import duration, markdown
from benchmarks.systems import SYSTEMS

GRAPH_SIZES = (200, 2000)
_STARTS = 3


def main(options):
    names = [case.name for case in suites.chosen_cases(suites.load("programs"), options)]
    for table in (start_up, first_calls, growth, memory):
        print(f"running {table.__name__}", file=sys.stderr)
        print(table(names, options.threads), end="\n\n", flush=True)


def _environments(threads, cache):
    """In this order, so that the first fills the cache for the second."""
    ours = SYSTEMS["sdfg"].environment(threads) | {"SDFG_CACHE_DIR": cache}
    theirs = SYSTEMS["jax"].environment(threads)
    return {"sdfg, empty cache": ("sdfg", ours), "sdfg, warm cache": ("sdfg", ours), "jax": ("jax", theirs)}


def start_up(names, threads):
    runs = {}
    for _ in range(_STARTS):
        with tempfile.TemporaryDirectory() as cache:
            for column, (system, environment) in _environments(threads, cache).items():
                runs.setdefault(column, []).append(list(processes.replies(time_start_up, [system], environment)))
    steps = ("import, after NumPy's", "the process's first call (softmax)")
    rows = [
        [step, *(duration(statistics.median(run[at] for run in found)) for found in runs.values())]
        for at, step in enumerate(steps)
    ]
    return markdown(["in a new process", *runs], rows)


def time_start_up(system):
    case = next(case for case in suites.load("programs").CASES if case.name.startswith("softmax"))
    (array,) = case.arrays()
    begun = time.perf_counter()
    importlib.import_module(system)
    imported = time.perf_counter()
    SYSTEMS[system].function(case)(SYSTEMS[system].upload(array))
    yield from (imported - begun, time.perf_counter() - imported)


def first_calls(names, threads):
    with tempfile.TemporaryDirectory() as cache:
        columns = {
            column: _values(worker.measurements("programs", system, names, environment), "first_call")
            for column, (system, environment) in _environments(threads, cache).items()
        }
    rows = [[name, *(duration(found[name]) for found in columns.values())] for name in names]
    rows.append(["**median**", *(duration(statistics.median(found.values())) for found in columns.values())])
    return markdown(["first call", *columns], rows)


def growth(names, threads):
    rows = []
    for nodes in GRAPH_SIZES:
        with tempfile.TemporaryDirectory() as cache:
            environments = _environments(threads, cache)
            replies = [
                list(processes.replies(time_chain, [system, nodes], each)) for system, each in environments.values()
            ]
        rows.append([f"{nodes} nodes", *(duration(seconds) for (seconds,) in replies)])
    return markdown(["first call", *environments], rows)


def chain(x, w, biases):
    """Ten nodes for each bias: a matmul, a reduction and eight elementwise ones. A loop over a list is unrolled."""
    for bias in biases:
        y = x + np.tanh(x @ w + bias) * 0.5
        x = y / np.sqrt((y * y).sum(axis=-1, keepdims=True) + 1)
    return x


def time_chain(system, nodes):
    biases = np.linspace(0, 1, nodes // 10).tolist()
    case = Case(f"{nodes} nodes", lambda x, w: chain(x, w, biases), (data(64, 64), data(64, 64, scale=1 / 64)))
    first = Case("first", lambda x: x + 1, (data(64),))  # what a process does only once is in the table of start-up
    yield [worker.measure(each, SYSTEMS[system], 0, False) for each in (first, case)][1]["first_call"]


def memory(names, threads):
    """With the pool off, since a block that it hands out again is resident already."""
    measured = {
        column: worker.measurements("programs", system, names, SYSTEMS[system].environment(threads), memory=True)
        for column, system in {"sdfg": "no-pool", "numpy": "numpy", "jax": "jax"}.items()
    }
    columns = [_values(measured["sdfg"], "written"), *(_values(found, "memory") for found in measured.values())]
    rows = [[name, *(f"{column[name] / 1e6:.1f} MB" for column in columns)] for name in names]
    return markdown(["memory that a call adds", "its results", *measured], rows)


def _values(measured, key):
    if failed := [name for name in measured if "error" in measured[name]]:
        sys.exit(f"failed on {', '.join(failed)}")
    return {name: measurement[key] for name, measurement in measured.items()}
