"""What a step of a loop does not do, counted, and what `explain` says of loops."""

import numpy as np
import pytest
from jit_checks import agrees, floats

import sdfg
from sdfg.codegen.llvm.runtime.memory import Pool
from sdfg.codegen.llvm.runtime.process import RUNTIME
from sdfg.codegen.llvm.runtime.threads import Team


def diffusion(u, steps):
    for _ in range(steps):
        flux = u[1:] - u[:-1]
        u[1:-1] += 0.1 * (flux[1:] - flux[:-1]) / np.abs(flux).max()


def products(u, steps):
    for _ in range(steps):
        u[:] = np.tanh(u @ u / len(u))


def selections(u, steps):
    for _ in range(steps):
        chosen = u[0][u[1] > 1]
        u[2, : len(chosen)] = chosen[::-1]


@pytest.mark.parametrize("function", [diffusion, products, selections])
def test_a_step_takes_no_memory_and_starts_no_thread(function):
    jitted, u = sdfg.jit(function), floats(150, 150)
    agrees(jitted, u, 3)
    jitted(u, 40)  # this may compile a variant of its own, which is the first to need the workers
    workers, counts = RUNTIME.team[Team.WORKERS], []
    for steps in (3, 40):
        before = RUNTIME.pool[Pool.TAKEN]
        jitted(u, steps)
        counts.append(RUNTIME.pool[Pool.TAKEN] - before)
    assert counts[0] == counts[1]
    assert RUNTIME.team[Team.WORKERS] == workers


def sweep(u, bins):
    largest, at, counts = 0.0, 0, np.zeros(4)
    for i in range(1, len(u)):
        for j in range(1, u.shape[1]):
            u[i, j] = u[i - 1, j] * 0.5 + u[i, j - 1]
    for i in range(len(bins)):
        counts[bins[i]] *= u[i, 0] + counts[0]
    for i in range(len(u)):
        if u[i, 1] > largest:
            largest, at = u[i, 1], i
    return counts, at


def test_explain_names_the_variables_and_lines_that_keep_a_loop_in_order():
    text, top = sdfg.jit(sweep).explain(floats(40, 40), np.arange(4)), sweep.__code__.co_firstlineno
    element = f"one iteration may write at line {top + 4} an element of 'u' that another reads at line {top + 4}"
    assert f"{__file__}:{top + 2} runs in order: {element}" in text
    assert f"{__file__}:{top + 3} runs in order: {element}" in text
    assert "as a wavefront" in text
    assert f"of 'counts' that another reads at line {top + 6}, since an index comes from data" in text
    assert f"'largest' is set at line {top + 8} and passes from one iteration to the next" in text


def test_explain_names_variables_that_are_returned_or_hide_an_argument():
    def settle(u):
        u, steps, error = u.copy(), 0, 1.0
        while error > 1e-6 and steps < 40:
            for i in range(1, len(u)):
                u[i] = u[i - 1] * 0.5
            steps, error = steps + 1, error * u[-1]
        return steps, error

    text = sdfg.jit(settle).explain(floats(40))
    assert all(words in text for words in ("'steps' is set", "'error' is set", "an element of 'u' "))
    assert "a value" not in text


def test_sizes_that_must_be_equal_fuse():
    def turned(u):
        doubled = 2 * u[0, 1:-1]
        return doubled + np.exp(u[1:-1, 0]) + doubled * doubled

    compiled = sdfg.jit(turned, dynamic=True)
    for side in (40, 41, 2):
        agrees(compiled, floats(side, side))
    assert "1 kernel\n" in compiled.explain(floats(40, 40))
