"""Runs random programs, in other processes, and prints those that fail, made as short as will still fail.

python -m tests.fuzzing --start 0 --count 20000
"""

import argparse
import ctypes
import faulthandler
import importlib
import os
import pickle
import resource
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path

import sdfg

from .trials import trial

TIME_LIMIT = {"cpu": 15, "opencl": 60}  # seconds of CPU
BATCH = 12  # trials share a process, and get one each only if it fails
MEMORY_LIMIT = 8 << 30
M_PERTURB = -6  # glibc then fills what it allocates, so that memory which was never written does not pass for zeros


def isolated(*cases):
    """The number of calls that were right in each, or else the kind of failure and its description."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        seconds = TIME_LIMIT[cases[0].target] + len(cases)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
        if cases[0].target == "cpu":  # a GPU's driver reserves far more addresses than this
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
        try:
            verdict = [case.run() for case in cases]
        except BaseException as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            verdict = f"{type(error).__name__} in {Path(place.filename).name}", traceback.format_exc(-7)[-2500:]
        os.write(writing, pickle.dumps(verdict))
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return pickle.loads(answer) if answer else (signal.strsignal(-status) if status < 0 else f"exit {status}", "")


def shortened(case, failure, seconds):
    deadline = time.monotonic() + seconds
    while True:
        for smaller in case.smaller():
            if time.monotonic() > deadline:
                return case, failure
            verdict = isolated(smaller)
            if isinstance(verdict, tuple) and verdict[0] == failure[0]:
                case, failure = smaller, verdict
                break
        else:
            return case, failure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seeds", nargs="*", type=int, help="run just these")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--step", type=int, default=1, help="with 3, the start decides between loops and NumPy code")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no program after this time")
    parser.add_argument("--shorten", type=float, default=10, help="seconds to spend on shortening each failure")
    parser.add_argument("--target", choices=TIME_LIMIT, default="cpu")
    options = parser.parse_args()

    warnings.simplefilter("ignore")
    for module in ("sympy", "networkx", "numpy.random"):
        importlib.import_module(module)  # once, and not in each child
    getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)(M_PERTURB, 0x55)
    sdfg.set_pool_bytes(0)
    sdfg.set_num_threads(3)
    faulthandler.register(signal.SIGXCPU, chain=True)

    deadline, clean, calls, failed = time.monotonic() + options.seconds, 0, 0, []
    seeds = options.seeds or range(options.start, options.start + options.count * options.step, options.step)
    for start in range(0, len(seeds), BATCH):
        cases = {seed: trial(seed, options.target) for seed in seeds[start : start + BATCH]}
        together = isolated(*cases.values())
        for number, (seed, case) in enumerate(cases.items()):
            verdict = [together[number]] if isinstance(together, list) else isolated(case)
            if isinstance(verdict, tuple):
                case, (kind, description) = shortened(case, verdict, options.shorten)
                print(f"# seed {seed}: {kind}\n{case}\n{description}", flush=True)
                failed.append(seed)
            else:
                clean, calls = clean + bool(verdict[0]), calls + verdict[0]
        if isinstance(together, tuple) and failed[-1:] < [seeds[start]]:
            print(f"# seeds {list(cases)} fail only together: {together[0]}\n{together[1]}", flush=True)
            failed.append(seed)
        if time.monotonic() > deadline:
            break
    print(f"{clean} programs were right in {calls} calls, up to seed {seed}; failed: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
