import numpy as np
import pytest

import sdfg


def periodic(u):
    return sum(np.roll(u, (i, j), (0, 1)) * (i + 3 * j) for i in (-1, 0, 2) for j in (-2, 0, 1))


def padded(u):
    p = np.pad(u, 1, constant_values=7)
    return p[2:, 1:-1] - p[:-2, 1:-1] + p[1:-1, 2:] * p[1:-1, :-2]


def bordered(u):
    out = np.zeros_like(u)
    out[1:-1, 1:-1] = u[2:, 1:-1] - u[1:-1, :-2]
    out[0] = out[1]
    out[:, -1] += 5
    return (out * u).sum(axis=0), out.max(axis=1)


def halves(u):
    half = u.shape[1] // 2
    return np.concatenate([-u[:, half:], u[:, :half]], axis=1) * u + np.concatenate([u[3:], u[:3] * 2])


def source_changes(u):
    rolled = np.roll(u, 1, 0)
    u += 1
    return rolled - u


def source_is_the_target(u):
    u += np.roll(u, 1, 1)
    return u


def in_a_loop(u):
    for _ in range(5):
        u = (np.roll(u, 1, 0) - np.roll(u, -1, 1)) % 11
    return u


def carried_round_a_loop(u):
    t, total = np.ones_like(u), 0
    for step in range(4):
        t[:5] = u[:5] + step
        total += (t * u).sum()
        t[5:] = u[5:] - step
    return total


def wrapped_by_hand(u):
    n, m = u.shape
    out = np.empty_like(u)
    for i in range(n):
        for j in range(m):
            out[i, j] = u[(i + 1) % n, (j - 1) % m] - u[max(i - 1, 0), min(j + 2, m - 1)] + (9 if j == 0 else 0)
    return out


PROGRAMS = [
    periodic, padded, bordered, halves, source_changes, source_is_the_target, in_a_loop, carried_round_a_loop,
    wrapped_by_hand,
]  # fmt: skip


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(("shape", "dynamic"), [((45, 70), False), ((400, 3), False), ((37, 51), True)])
def test_assembled_arrays_give_numpys_values(program, shape, dynamic):
    u = np.random.default_rng(0).integers(-9, 9, shape).astype(np.int32)
    np.testing.assert_equal(sdfg.jit(program, dynamic=dynamic)(u.copy()), program(u))


@pytest.mark.parametrize("program", [periodic, padded, halves])
def test_the_assembled_array_is_not_stored(program):
    fused = sdfg.optimize(sdfg.jit(program).graph(np.ones((100, 100))))
    assert not [each for each in fused.declarations if each.role == "transient" and each.view.shape]
