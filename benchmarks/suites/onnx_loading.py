"""The time from an ONNX file to the first result, in a new process that has imported its libraries."""

import importlib
import statistics
import tempfile
import time

from benchmarks import processes, suites
from benchmarks.report import duration, markdown
from benchmarks.suites import onnx
from benchmarks.systems import SYSTEMS

_STARTS = 3
_LIBRARIES = {"sdfg": ("sdfg", "onnx"), "onnxruntime": ("onnxruntime",)}


def main(options):
    columns = {"onnxruntime": "onnxruntime", "sdfg, empty cache": "sdfg", "sdfg, warm cache": "sdfg"}
    rows = []
    for case in suites.chosen_cases(onnx, options):
        runs = [_starts(case.name, columns.values(), options.threads) for _ in range(_STARTS)]
        medians = [map(statistics.median, zip(*column, strict=True)) for column in zip(*runs, strict=True)]
        rows.append([case.name, *(" + ".join(map(duration, times)) for times in medians)])
    print(markdown(["load + first call", *columns], rows))


def _starts(name, systems, threads):
    with tempfile.TemporaryDirectory() as cache:
        environment = SYSTEMS["sdfg"].environment(threads) | {"SDFG_CACHE_DIR": cache}
        return [list(processes.replies(time_start, [name, system], environment)) for system in systems]


def time_start(name, system):
    (case,) = (case for case in onnx.CASES if case.name == name)
    arrays = case.arrays()
    for library in _LIBRARIES[system]:
        importlib.import_module(library)
    (model,) = case.graph.args
    model()  # finds or fetches the file
    begun = time.perf_counter()
    function = SYSTEMS[system].function(case)
    loaded = time.perf_counter()
    function(*arrays)
    yield from (loaded - begun, time.perf_counter() - loaded)
