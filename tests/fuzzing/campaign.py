"""Runs random programs on all cores, and prints those that fail, made as short as will still fail.

python -m tests.fuzzing --start 0 --count 20000
"""

import argparse
import ctypes
import faulthandler
import functools
import gc
import importlib
import multiprocessing
import os
import pickle
import resource
import signal
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import sdfg

from ..guarded_pool import guard_the_pool
from .trials import trial

CPU_SECONDS = 30  # for each way of a trial, and again for each call of np.linalg, which brings many kernels
WAITING_SECONDS = 300  # for a trial that is stuck and uses no CPU
GRACE_SECONDS = 40  # after `--seconds`, for the trials that have started
BATCH = 100  # trials that share a process, until one fails
MEMORY_LIMIT = 8 << 30
LARGEST_BLOCK = 1 << 30  # a kernel's scratch is one block, and holds every temporary of a plain program
M_PERTURB = -6  # glibc then fills what it allocates, so that memory which was never written does not pass for zeros


class Failure(NamedTuple):
    kind: str
    description: str


def isolated(makers, deadline):
    """Make and run trials in a child process. Yields the calls that each compared, up to the first `Failure`."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        with open(writing, "wb", buffering=0) as pipe:
            for make in makers:
                verdict = _verdict(make, deadline) if time.monotonic() < deadline else None
                pipe.write(pickle.dumps(verdict))
                if not isinstance(verdict, Counter):
                    break
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        while pipe.peek(1):
            yield pickle.load(pipe)
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        yield Failure(signal.strsignal(-status) if status < 0 else f"exit {status}", "")


def _verdict(make, deadline):
    try:
        signal.alarm(int(min(WAITING_SECONDS, deadline + GRACE_SECONDS - time.monotonic())))
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        made = make()
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS * len(made.ways) * (1 + str(made).count("np.linalg")))
        return made.run()
    except BaseException as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Failure(f"{type(error).__name__} in {Path(place.filename).name}", traceback.format_exc(-6)[-2500:])


def shortened(case, failure, seconds, deadline):
    spent = os.times().children_user + seconds
    while True:
        for smaller in case.smaller():
            if os.times().children_user > spent or time.monotonic() > deadline:
                return case, failure
            (verdict,) = isolated([lambda smaller=smaller: smaller], deadline)
            if isinstance(verdict, Failure) and verdict.kind == failure.kind:
                case, failure = smaller, verdict
                break
        else:
            return case, failure


def run_batch(options, deadline, seeds):
    """The verdict on each seed that was started before the deadline."""
    verdicts = {}
    while (left := seeds[len(verdicts) :]) and time.monotonic() < deadline:
        makers = [functools.partial(trial, seed, options.every_way, options.opencl) for seed in left]
        for seed, make, verdict in zip(left, makers, list(isolated(makers, deadline)), strict=False):
            if isinstance(verdict, Failure):
                case, (kind, description) = shortened(make(), verdict, options.shorten, deadline)
                print(f"# seed {seed}: {kind}\n{case}\n{description}", flush=True)
            if verdict is not None:
                verdicts[seed] = verdict
    return verdicts


def summary(verdicts):
    failed = sorted(seed for seed, verdict in verdicts.items() if isinstance(verdict, Failure))
    right = [verdict for verdict in verdicts.values() if verdict and isinstance(verdict, Counter)]
    programs, calls = Counter(way for verdict in right for way in verdict), sum(right, Counter())
    lines = [f"{way}: {count} programs, {calls[way]} calls" for way, count in sorted(programs.items())]
    idle = len(verdicts) - len(right) - len(failed)
    last = f"{len(right)} programs were right in {calls.total()} calls, {idle} had no call to compare; failed: {failed}"
    return "\n".join((*lines, last))


def _options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seeds", nargs="*", type=int, help="run just these")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--step", type=int, default=1, help="with 10, the start decides the kind of program")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no program after this time")
    parser.add_argument("--shorten", type=float, default=20, help="CPU seconds to spend on shortening each failure")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="programs that run at once")
    parser.add_argument("--every-way", action="store_true", help="compare each program in every form and on every CPU")
    parser.add_argument("--opencl", action="store_true", help="compare each program on the OpenCL device too")
    return parser.parse_args()


def _prepare(opencl):
    """What every child inherits."""
    warnings.simplefilter("ignore")
    for module in ("sympy", "networkx", "numpy.random", "sdfg.ops"):
        importlib.import_module(module)
    getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)(M_PERTURB, 0x55)
    guard_the_pool(LARGEST_BLOCK)
    sdfg.set_num_threads(3)
    if not opencl:  # a GPU's driver reserves far more addresses than this
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
    for stuck in (signal.SIGPROF, signal.SIGALRM):
        faulthandler.register(stuck, chain=True)
    gc.freeze()


def main():
    options = _options()
    _prepare(options.opencl)
    seeds = options.seeds or range(options.start, options.start + options.count * options.step, options.step)
    size = min(BATCH, -(-len(seeds) // options.jobs))
    batches = (seeds[start : start + size] for start in range(0, len(seeds), size))
    run, verdicts = functools.partial(run_batch, options, time.monotonic() + options.seconds), {}
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        try:
            for more in pool.imap_unordered(run, batches):
                verdicts |= more
        finally:
            print(summary(verdicts))
    return any(isinstance(verdict, Failure) for verdict in verdicts.values())
