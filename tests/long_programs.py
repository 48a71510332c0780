"""Calls that would take hours, on little memory: one for each kind of loop."""

import numpy as np
from call_graphs import traced

import sdfg

HUGE = 10**15


def recurrence(count):
    value = 1.0
    for _ in range(count):
        value = value * 0.5 + 1
    return value


def reduction(count):
    best = 0
    for number in range(count):
        best = max(best, number % 1001)
    return best


def countdowns(starts):
    """The iterations are independent, so threads and lanes share them."""
    steps = np.zeros(len(starts))
    for row in range(len(starts)):
        left, value = starts[row], 0.0
        while left > 0:
            left, value = left - 1, np.sin(value + 1)
        steps[row] = value
    return steps


def few_heavy_steps(x):
    for _ in range(40):
        x = np.sin(x[:, None] + x).max(axis=1)
    return x


@sdfg.kernel()
def spin(t, x, out):
    while x[t.column] > out[t.column]:
        out[t.column] = (out[t.column] + 1) % 7


def only_the_last(value):
    """It falls to a worker, while the calling thread waits."""
    return np.append(np.zeros(200_000, np.int64), value)


def pairs():
    graph = traced(lambda x: np.sin(x[:, None] - x).sum(), x=("float32", "N"))
    return sdfg.compile(graph)(np.ones(3_000_000, np.float32))


def plain_map():
    builder = sdfg.Builder("count")
    total = builder.add_container("total", sdfg.Scalar("float32"), "result")
    with builder.map(i=HUGE):
        block = builder.add_block()
        one = builder.add_tasklet(block, lambda: 1.0)
        builder.add_memlet(block, one["out"], builder.add_access(block, total.name), combine="add")
    return sdfg.compile(builder.finish(), optimize=False)()


CALLS = {
    "a sequential loop": lambda: sdfg.jit(recurrence)(HUGE),
    "a loop that becomes a map": lambda: sdfg.jit(reduction)(HUGE),
    "a while loop on a worker": lambda: sdfg.jit(countdowns)(only_the_last(HUGE)),
    "many short while loops": lambda: sdfg.jit(countdowns)(np.full(3_000_000, 60_000)),
    "a few heavy steps": lambda: sdfg.jit(few_heavy_steps)(np.ones(1_000_000)),
    "fused maps": pairs,
    "a plain map": plain_map,
    "a work-item kernel": lambda: spin(only_the_last(9)),
}
