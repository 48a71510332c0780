"""Measures what long use does to a process, and what two processes do to each other. Needs Linux.

python -m benchmarks.endurance memory     # a million calls, and a thousand compilations
python -m benchmarks.endurance sharing    # calls a second, alone and beside another process
"""

import argparse
import functools
import gc
import multiprocessing
import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import sdfg

SECONDS = 0.4  # of each measurement of sharing
JOBS = {
    "tanh of 40,000": (np.tanh, (40_000,)),
    "tanh of 1,500,000": (np.tanh, (1_500_000,)),
    "700 x 700 product": (lambda x: x @ x, (700, 700)),
}


def resident():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def report_growth(what, step, count, rounds):
    """In rounds, since the first also fills the caches."""
    sizes = [resident()]
    for start in range(0, count * rounds, count):
        for number in range(start, start + count):
            step(number)
        sizes.append(resident())
    print(f"KiB more after each {count:,} {what}:", *(np.diff(sizes) >> 10))


def memory():
    x, add = np.ones(64, np.float32), sdfg.jit(np.add)
    report_growth("calls", lambda _: add(x, x), 250_000, 5)
    with tempfile.TemporaryDirectory() as os.environ["SDFG_CACHE_DIR"]:
        report_growth("compilations", lambda number: sdfg.jit(lambda x: x * (number + 0.5))(x), 250, 5)


def _count_calls(call, threads, gate, rates):
    sdfg.set_num_threads(threads)
    call()
    gate.wait()
    count, end = 0, time.monotonic() + SECONDS
    while time.monotonic() < end:
        call()
        count += 1
    rates.put(round(count / SECONDS))


def sharing():
    forking, cores = multiprocessing.get_context("fork"), sdfg.get_num_threads()
    for name, (function, shape) in JOBS.items():
        call = functools.partial(sdfg.jit(function), np.ones(shape, np.float32))
        call()
        for processes, threads in ((1, 1), (1, cores), (2, cores), (2, 4 * cores)):
            gate, rates = forking.Barrier(processes), forking.SimpleQueue()
            for _ in range(processes):
                forking.Process(target=_count_calls, args=(call, threads, gate, rates)).start()
            print(f"{name}, {processes} x {threads} threads:", *(rates.get() for _ in range(processes)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("memory", "sharing"))
    {"memory": memory, "sharing": sharing}[parser.parse_args().what]()
