"""Random kernels without races, against the same source run by Python with a generator for each thread."""

import random
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from kernel_targets import run
from numpy.testing import assert_array_equal

import sdfg

SIZE, GROUPS = 12, 3

VALUES = ["a", "b", "own", "t.column", "u", "kept[1]", "kept[a % 3]", "x[t.column]", "x[b % len(x)]", "x[0]", "7"]
DIFFERING = ["own < 5", "own == 3", "a % 2 == 0", "t.column < n", "own % 3 == 1 and b > a", "own >= 4"]
AGREED = ["u % 2 == 0", "t.group_column == 1", "x[t.group_column] % 2 == 1", "n > 3"]
ALONE = [
    "a = ({value} + {value}) % 97",
    "b += {value} % 5",
    "kept[b % 3] += {value} % 7",
    "a, b = b, a",
    "u = (u * 3 + t.group_column) % 11",
    "if {differing}: a = {value}",
    "for j in range(own % 4): b += j",
    "out[t.column] += {value}",
]
# Each ends with a barrier after its last read of what other threads write.
TOGETHER = [
    "tile[own] = {value}; WAIT; a = tile[11 - own] + tile[(own + 1) % 12]; WAIT",
    "if own == 2: tile[0] += {value}; WAIT; b = tile[0] % 50; u = tile[0] % 9; WAIT",
    "if own < 6: tile[own] += tile[own + 6] % 9; WAIT; a = tile[own // 2] % 50; WAIT",
    "t.atomic_add(tile, {value} % 24, 1); WAIT; a += tile[own + 12]; WAIT",
    "for j in range(own, 20, 12): tile[j] = j + u; WAIT; b = tile[own + 8] + tile[23]; WAIT",
    "out[t.column] = {value}; WAIT; a = out[t.group_column * 12] % 50; WAIT",
    "tile[own] += 1; WAIT; a += tile[own - 1] % 3; WAIT",
]
AROUND = [
    "for k{depth} in range(3):",
    "for k{depth} in range(n):",
    "for k{depth} in range(u % 3):",
    "if {agreed}:",
    "w{depth} = {start}; while w{depth} > 0:; >w{depth} //= 2",
    "for k{depth} in range(20):; >if k{depth} > u % 3: break",
]


class _Blanks(dict):
    def __init__(self, draw, depth):
        self.draw = draw
        super().__init__(depth=depth)

    def __missing__(self, name):
        return self.draw.choice({"value": VALUES, "differing": DIFFERING, "agreed": AGREED, "start": ["4", "u"]}[name])


def statements(draw, depth):
    for _ in range(draw.randint(2, 3)):
        templates = draw.choice([ALONE, TOGETHER, AROUND][: 3 if depth < 3 else 2])
        for line in draw.choice(templates).format_map(_Blanks(draw, depth)).split("; "):
            yield "    " * (depth + line.startswith(">")) + line.removeprefix(">")
        if templates is AROUND:
            yield from statements(draw, depth + 1)


def source(seed):
    lines = [
        "    tile, kept, own = t.local_array('int64', 24), t.private_array('int64', 3), t.local_column",
        "    a, b, u = own, 1, 2",
        *statements(random.Random(seed), 1),
        "    out[t.column] += a + 100 * b + kept.sum() + u",
    ]
    body = "\n".join(lines)
    forms = {"compiled": "t.barrier('global')", "interpreted": "yield"}
    return "".join(
        f"def {name}(t, x, n, out):\n{body.replace('WAIT', wait)}\n    {wait}\n" for name, wait in forms.items()
    )


def interpret(function, x, n):
    out = np.zeros_like(x)
    for group in range(GROUPS):
        tile = np.zeros(24, np.int64)
        memory = {"local_array": lambda *_, tile=tile: tile, "private_array": lambda dtype, size: np.zeros(size, dtype)}
        ids = ({"column": group * SIZE + own, "local_column": own, "group_column": group} for own in range(SIZE))
        threads = [function(SimpleNamespace(**own, **memory, atomic_add=np.add.at), x, n, out) for own in ids]
        list(zip(*threads, strict=True))
    return out


def check(seed, target, folder):
    path = folder / f"kernel{seed}.py"
    path.write_text(source(seed))
    functions, x = runpy.run_path(str(path)), np.random.default_rng(seed).integers(0, 50, SIZE * GROUPS)
    kernel = sdfg.kernel(functions["compiled"], local_threads=SIZE)
    assert_array_equal(run(kernel, target, x, 5), interpret(functions["interpreted"], x, 5), source(seed))


@pytest.mark.parametrize("seed", range(5))
def test_a_random_kernel(seed, target, tmp_path):
    check(seed, target, tmp_path)
