"""Damages saved graphs and ONNX files. Each must be refused with a clear error, or run without leaving its buffers.

python -m tests.mutation --count 50000
python -m tests.mutation 1234 --keep .      # one seed, and its file
"""

import argparse
import collections
import faulthandler
import json
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # as pytest has it

from guarded_pool import guard_the_pool

import sdfg

from . import saved_graphs
from .trials import COMPILING_SECONDS, FORMATS, damaged_file, trial

MEMORY_LIMIT = 3 << 30  # of addresses


def endings(seeds, formats):
    """Each seed with how it ended, and a traceback if that was a fault. A child runs them, and another if it dies."""
    seeds = collections.deque(seeds)
    while seeds:
        reading, writing = os.pipe()
        with tempfile.TemporaryDirectory() as folder:
            if not (child := os.fork()):
                os.close(reading)
                _work(seeds, formats, folder, writing)
            os.close(writing)
            with open(reading) as pipe:
                for line in pipe:
                    yield seeds.popleft(), *json.loads(line)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status:
            yield seeds.popleft(), "FAULT", signal.strsignal(-status) if status < 0 else f"exit {status}"


def _work(seeds, formats, folder, writing):
    try:
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
        for seed in seeds:
            deadline = int(time.process_time()) + COMPILING_SECONDS + 3  # for code that ignores signals
            resource.setrlimit(resource.RLIMIT_CPU, (deadline, resource.RLIM_INFINITY))
            try:
                ending = trial(seed, folder, formats), ""
            except (Exception, SystemExit):
                ending = "FAULT", traceback.format_exc(-6)[-2000:]
            os.write(writing, f"{json.dumps(ending)}\n".encode())
        os._exit(0)
    finally:
        os._exit(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seeds", nargs="*", type=int, help="run just these")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this time")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS), help="the seeds take turns")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the files that show a fault")
    options = parser.parse_args()
    seeds = options.seeds or range(options.start, options.start + options.count)

    warnings.simplefilter("ignore")
    faulthandler.enable()
    faulthandler.register(signal.SIGXCPU, chain=True)
    guard_the_pool()
    sdfg.set_num_threads(2)
    for seed in seeds[: 10 * len(saved_graphs.GRAPHS) * len(saved_graphs.FORMS)]:
        damaged_file(seed, options.formats)  # the originals are made once, and not in each child

    counts, deadline = collections.Counter(), time.monotonic() + options.seconds
    for seed, ending, description in endings(seeds, options.formats):
        counts[ending] += 1
        if description:
            name, data = damaged_file(seed, options.formats)
            print(f"# seed {seed} ({name}): {description}", flush=True)
            if options.keep:
                (options.keep / f"{seed}.{name}").write_bytes(data)
        if time.monotonic() > deadline:
            break
    for ending, count in sorted(counts.items()):
        print(f"{count:7} {ending}")
    return bool(counts["FAULT"])


if __name__ == "__main__":
    sys.exit(main())
