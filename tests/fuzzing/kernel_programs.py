"""Random work-item kernels without races. The reference runs the same source, with a generator for each thread."""

import dataclasses
import functools
import itertools
import math
import re
import textwrap
from types import SimpleNamespace

import numpy as np

from .buffers import small_values
from .outcomes import Discard, Outcome
from .source_programs import Input, SourceProgram

GROUPS = ((1, 12), (1, 32), (1, 64), (1, 1), (1, 2), (4, 4), (2, 8), (3, 5), (8, 8), (16, 1))
MOST_THREADS = 1024  # that the reference runs
DEEPEST = 2  # loops and branches, one inside another

# `T` is the dtype, `S` the size of a group, and `u` an integer on which a group agrees.
# Remainders keep all values small.
VALUES = (
    *("a", "b", "T(own)", "T(t.column % 50)", "T(t.row % 9 - u)", "T(7)", "kept[1]", "kept[int(a) % 3]", "x[0, 0]"),
    "(x[t.row, t.column] if inside else T(0))",
    "x[min(t.row, rows - 1), min(t.column, columns - 1)]",
    "x[t.row % rows, int(b) % columns]",
    "x[max(t.row - 1, 0) % rows, (t.column + 1) % columns]",
    "x[t.column % rows, t.row % columns]",
)
DIFFERING = ("own < 5", "own == 3", "a % 2 == 0", "t.column < n", "own % 3 == 1 and b > a", "own >= S // 2", "inside")
AGREED = ("u % 2 == 0", "t.group_column == 1", "x[t.group_row % rows, t.group_column % columns] > 0", "n > 3")
ALONE = (
    "a = ({value} + {value}) % 97",
    "a = ({value} * 3 - {value}) % 31",
    "b += {value} % 5",
    "b = max(b % 50, {value} % 60)",
    "kept[int(b) % 3] += {value} % 7",
    "a, b = b, a",
    "u = (u * 3 + n) % 11",
    "if {differing}: a = {value}",
    "if {differing}:;     b = {value}; else:;     kept[2] = {value} % 13",
    "for j in range(own % 4): b += T(j)",
    "for j in range(3): a = (a + kept[j] * x[t.row % rows, j % columns]) % 41",
    "while a > 9: a = a // 2",
    "if inside: out[t.row, t.column] += {value} % 11",
    "t.atomic_add(tally, int({value}) % 4, 1)",
    "if {differing}: t.atomic_max(tally, 4 + own % 2, np.int32({value} % 50))",
)
# Each ends with a barrier after its last read of what other threads write.
TOGETHER = (
    "tile[own] = {value}; WAIT; a = (tile[S - 1 - own] + tile[(own + 1) % S]) % 97; WAIT",
    "if own == S // 3: tile[0] += {value} % 9; WAIT; b = tile[0] % 50; u = int(tile[0]) % 9; WAIT",
    "if own < S // 2: tile[own] += tile[own + S // 2] % 9; WAIT; a = tile[own // 2] % 50; WAIT",
    "t.atomic_add(tile, int({value}) % (2 * S), T(1)); WAIT; a += tile[own + S] % 7; WAIT",
    "for j in range(own, 2 * S - 1, S): tile[j] = T(j + u); WAIT; b = (tile[own + S - 1] + tile[-1]) % 80; WAIT",
    "tile[own] += 1; WAIT; a += tile[own - 1] % 3; WAIT",
    "tile[own] = {value}; WAIT; b = tile[t.local_column * R + t.local_row]; WAIT",
    "tile[own] = {value} % 5; WAIT; for j in range(min(S, 6)): b += tile[(own + j) % S]; WAIT",
    "h = S; while h > 1:;     if own + (h + 1) // 2 < h: tile[own] += tile[own + (h + 1) // 2] % 9;     WAIT"
    ";     h = (h + 1) // 2; a = tile[0] % 50; WAIT",
    "for d in (1, 2, 4):;     c = tile[own - d] % 9 if own >= d else T(0);     WAIT;     tile[own] += c;     WAIT",
    "if inside: out[t.row, t.column] = {value}; t.barrier('global')"
    "; a = out[t.group_row * R, t.group_column * C] % 50; t.barrier('global')",
    "u = (u + t.group_column + t.group_row) % 7",
)
AROUND = (
    "for k{depth} in range(3):",
    "for k{depth} in range(n % 4):",
    "for k{depth} in range(u % 3):",
    "if {agreed}:",
    "w{depth} = {start}; while w{depth} > 0:;     w{depth} //= 2",
    "for k{depth} in range(20):;     if k{depth} > u % 3: break",
)
CALLS = (
    "kernel(x, n)",
    "kernel(x * 2 - 1, n)",
    "kernel(x.T, n)",
    "kernel(x[::-1, 1:], n + 1)",
    "kernel(kernel(x, n)[0] % 5, 2)",
)
RESULTS = ("out", "out", "out.T + 1", "out.sum(1)")

SOURCE = """\
# {self.front}
T, (R, C) = np.{self.inputs[x].dtype}, {self.group}
S = R * C

@make_kernel(outputs=lambda x, n: (Array(x.dtype, x.shape), Array('int32', 6)), local_threads={local_threads})
def kernel(t, x, n, out, tally):
    (rows, columns), kept = x.shape, t.private_array(T, 3)
    {start}
    a, b, u, inside = T(own), T(1), 2, t.row < rows and t.column < columns
{body}
    if not inside: return
    out[t.row, t.column] += a + 100 * (b % 50) + kept.sum() % 9 + T(u)
    # the end

def f(x, n):
    out, tally = {self.results[0]}
    return {self.results[1]}, tally
"""
WITH_GROUPS = "own, tile = t.local_row * C + t.local_column, t.local_array(T, 2 * S)"
WITHOUT_GROUPS = "own = t.column % S"


@dataclasses.dataclass(frozen=True)
class KernelProgram(SourceProgram):
    """Its lines are those of the kernel, and its results the call and what becomes of the first output."""

    group: tuple = (1, 1)
    has_groups: bool = True

    @functools.cached_property
    def source(self):
        local_threads, start = (self.group, WITH_GROUPS) if self.has_groups else (None, WITHOUT_GROUPS)
        body = textwrap.indent("\n".join(self.lines), "    ")
        return SOURCE.format_map({"self": self, "local_threads": local_threads, "start": start, "body": body})

    _draws = (small_values,)

    def expected(self, arguments, sizes):
        source = re.sub(r"t\.barrier\(.*\)|# the end", "yield", self.source)  # a generator, even without barriers
        scope = {"np": np, "Array": lambda dtype, shape: np.zeros(shape, dtype), "make_kernel": _interpreted}
        exec(source, scope)
        return Outcome(scope["f"](**arguments), (0, 0))

    def smaller(self):
        """Only whole statements go, since a part of one may race."""
        for at in reversed(range(len(self.lines))):
            yield dataclasses.replace(self, lines=self.lines[:at] + self.lines[at + 1 :])
        if self.results != (CALLS[0], RESULTS[0]):
            yield dataclasses.replace(self, results=(CALLS[0], RESULTS[0]))


def _interpreted(outputs, local_threads):
    group = local_threads or (1, 1)

    def run(function, x, n):
        counts, results = [-(-size // each) for size, each in zip(x.shape, group, strict=True)], outputs(x, n)
        if math.prod((*counts, *group)) > MOST_THREADS:
            raise Discard
        for place in np.ndindex(*counts):
            shared = functools.cache(_zeros)
            threads = [function(_thread(place, own, group, shared), x, n, *results) for own in np.ndindex(group)]
            list(itertools.zip_longest(*threads))
        return results

    return lambda function: functools.partial(run, function)


def _zeros(dtype, shape):
    return np.zeros(shape, dtype)


def _thread(place, own, group, shared):
    thread = SimpleNamespace(private_array=_zeros, local_array=shared, atomic_add=np.add.at, atomic_max=np.maximum.at)
    for axis, outer, inner, size in zip(("row", "column"), place, own, group, strict=True):
        vars(thread).update({axis: outer * size + inner, f"group_{axis}": outer, f"local_{axis}": inner})
    return thread


class _Blanks(dict):
    """Each use of a blank is drawn anew."""

    def __init__(self, random, depth, has_groups):
        super().__init__(depth=depth)
        self.random, self.agreed = random, AGREED if has_groups else DIFFERING

    def __missing__(self, name):
        choices = {"value": VALUES, "differing": DIFFERING, "agreed": self.agreed, "start": ("4", "u % 5")}
        return self.random.choice(choices[name])


def _statements(random, depth, has_groups):
    for _ in range(random.randint(1, 3) + (not depth)):
        templates = random.choice([ALONE, TOGETHER if has_groups else ALONE, AROUND][: 2 + (depth < DEEPEST)])
        text = random.choice(templates).format_map(_Blanks(random, depth, has_groups))
        inner = _statements(random, depth + 1, has_groups) if templates is AROUND else ()
        yield "\n".join(
            (*text.replace("WAIT", "t.barrier()").split("; "), *(textwrap.indent(each, "    ") for each in inner))
        )


def kernel_program(random):
    dtype, has_groups = random.choice(("int32", "int64", "float32", "float64")), random.random() < 0.8
    inputs = {"x": Input(dtype, ("A", "B")), "n": Input("int64", (), "steps", "D")}
    lines, results = tuple(_statements(random, 0, has_groups)), (random.choice(CALLS), random.choice(RESULTS))
    front = random.choice(("symbolic", "fixed", "jit", "dynamic"))
    return KernelProgram(inputs, lines, results, front, group=random.choice(GROUPS), has_groups=has_groups)
