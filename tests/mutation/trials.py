"""One trial: a damaged file is loaded and, if that succeeds, run on arguments that lie against guard pages."""

import math
import random as randomness
import signal
import traceback
from pathlib import Path

import numpy as np
from fuzzing.buffers import guarded, small_values
from fuzzing.machines import machine

import sdfg
from sdfg.ir.index import substitute

from . import onnx_models, saved_graphs

FORMATS = {"json": (saved_graphs.mutant, sdfg.load), "onnx": (onnx_models.mutant, sdfg.from_onnx)}
SIZES = (0, 1, 2, 3, 4, 5, 7, 8, 9, 17, 33, 70)
MOST_ELEMENTS = 1 << 16  # of an argument
COMPILING_SECONDS = 10  # of CPU, for loading and compiling
RUNNING_SECONDS = 0.2  # a mutant may well loop forever, but it must then stop when told to
REFUSALS = (sdfg.Error, TypeError, ValueError, IndexError, OverflowError)  # before anything runs


class Overtime(BaseException):
    """Raised by a signal handler, as KeyboardInterrupt is."""


def damaged_file(seed, formats=tuple(FORMATS)):
    """The format and the bytes."""
    random = randomness.Random(seed)
    name = formats[seed % len(formats)]
    data = bytearray(FORMATS[name][0](random))
    for _ in range(random.choice((0, 0, 0, 0, 0, 0, 1, 1, 3))):
        start, other = (random.randrange(len(data) + 1) for _ in range(2))
        pieces = (b"", random.randbytes(1), bytes([random.choice(b"0129-\xff\x80")]), data[other : other + 12])
        data[start : start + random.choice((0, 1, 1, 1, 8, len(data)))] = random.choice(pieces)
    return name, bytes(data)


def trial(seed, folder, formats=tuple(FORMATS)):
    """How it ended. Any exception is a fault."""
    name, data = damaged_file(seed, formats)
    path = Path(folder, f"mutant.{name}")
    path.write_bytes(data)
    _watch_the_time()
    try:
        return f"{name}: {_ending(FORMATS[name][1], path, randomness.Random(seed))}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _ending(load, path, random):
    try:
        graph = load(path)
    except sdfg.Error:
        return "refused when loaded"
    arguments = _arguments(graph, random)
    try:
        with machine(small=random.random() < 0.5, fenced=True):
            program = sdfg.compile(graph, optimize=random.random() < 0.8)
            if arguments is None:
                return "loaded, but too large to call"
            program(**arguments)
    except Exception as error:
        if not _is_deliberate(error):
            raise
        return "refused when called"
    except Overtime:
        return "interrupted"
    return "ran"


def _watch_the_time():
    ticks = iter(range(int(COMPILING_SECONDS / RUNNING_SECONDS)))
    running = iter(range(1))

    def tick(_, frame):
        if frame.f_code.co_name == "launch" and next(running, None) is None:
            raise Overtime
        if next(ticks, None) is None:
            raise SystemExit("loading and compiling take too long")

    signal.signal(signal.SIGPROF, tick)
    signal.setitimer(signal.ITIMER_PROF, RUNNING_SECONDS, RUNNING_SECONDS)


def _is_deliberate(error):
    """Did sdfg raise it, with a message of its own, or did Python or a library stumble?"""
    place = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = "site-packages" not in place.filename and place.line.startswith("raise ")
    return place.name == "launch" or (is_ours and isinstance(error, REFUSALS))


def _arguments(graph, random):
    """Symbols that meet the graph's requirements if a few draws find such, and arrays that suit them."""
    containers = [graph.containers[name] for name in graph.arguments]
    pointers = [each.length.symbols for each in containers if isinstance(each.type, sdfg.Pointer)]
    found = None
    for _ in range(20):
        sizes = {name: random.choice(SIZES) for name in graph.symbol_names}
        sizes |= {name: random.choice((30, 5000)) for (name,) in pointers}
        views = [
            [[substitute(size, sizes) for size in part] for part in (each.view.shape, each.view.strides)]
            for each in containers
        ]
        if all(_is_small(*view) for view in views):
            found = sizes, views
            if all(substitute(margin, sizes) >= 0 for margin, _ in graph.requirements):
                break
    if found is None:
        return None
    sizes, views = found
    arrays = {each.name: _array(random, each.dtype, *view) for each, view in zip(containers, views, strict=True)}
    return {name: sizes[name] for name in graph.symbol_names} | arrays


def _is_small(shape, strides):
    reach = sum(abs(size * stride) + abs(stride) for size, stride in zip(shape, strides, strict=True))
    return (
        len(shape) <= 64
        and min(shape, default=0) >= 0
        and max(reach // 8, math.prod(size or 1 for size in shape)) <= MOST_ELEMENTS
    )


def _array(random, dtype, shape, strides):
    steps = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)] if all(shape) else []
    values = small_values(np.random.default_rng(random.getrandbits(32)), sum(map(abs, steps)) + all(shape), dtype)
    if dtype.kind in "iu":
        values = values if random.random() < 0.3 else values % 2
        if values.size and random.random() < 0.1:
            values[random.randrange(values.size)] = random.choice((np.iinfo(dtype).min, np.iinfo(dtype).max))
    memory = guarded(values, at_end=random.random() < 0.7).view(np.uint8)
    first = -sum(step for step in steps if step < 0)
    return np.ndarray(shape, dtype, memory, first * dtype.itemsize, [stride * dtype.itemsize for stride in strides])
