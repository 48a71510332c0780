"""Runs cases on one system, in a process of its own: `python -m benchmarks.worker SUITE SYSTEM SECONDS CASE...`"""

import json
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np

from benchmarks import suites
from benchmarks.checking import as_tuple, check
from benchmarks.systems import SYSTEMS
from benchmarks.timing import median_seconds

ROOT = Path(__file__).parent.parent
_MARK = "measured: "  # tells our lines from whatever a library prints


def measurements(suite, system, names, seconds, threads):
    """Yield each case's name and measurement. A case that kills its process does not stop the rest."""
    left = list(names)
    while left:
        command = [sys.executable, "-m", "benchmarks.worker", suite, system, str(seconds), *left]
        environment = SYSTEMS[system].environment(threads)
        with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout:
                if line.startswith(_MARK):
                    yield left.pop(0), json.loads(line.removeprefix(_MARK))
                else:
                    sys.stderr.write(line)
        if left:
            yield left.pop(0), {"error": f"the process ended with status {process.returncode}"}


def measure(case, system, seconds):
    """Check the case's results, then time it unless `seconds` is 0."""
    arrays = case.arrays()
    function = system.function(case)
    arguments = [system.upload(each) if isinstance(each, np.ndarray) else each for each in arrays]
    results = [system.download(result) for result in as_tuple(function(*arguments))]
    check(case, arrays, results)
    traffic = {"read": sum(np.asarray(each).nbytes for each in arrays), "written": sum(each.nbytes for each in results)}
    del arrays, results
    return traffic | {"seconds": median_seconds(function, arguments, seconds)} if seconds else traffic


def main(suite, system, seconds, *names):
    cases = {case.name: case for case in suites.load(suite).CASES}
    for name in names:
        try:
            measurement = measure(cases[name], SYSTEMS[system], float(seconds))
        except Exception as error:
            traceback.print_exc(limit=-4)
            measurement = {"error": f"{type(error).__name__}: {error}".splitlines()[0]}
        print(_MARK + json.dumps(measurement), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
