"""Small hand-built graphs, each with inputs and with what NumPy makes of them. Together they use every statement."""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

import sdfg
from sdfg import library

M, N = sdfg.symbols("M N")
POINTER = sdfg.Pointer(sdfg.Scalar("float32"))


def tasklet(builder, function, *inputs, out, combine=None, block=None):
    """Each of `inputs`, and `out`, is a container's name or a tuple of that and the index."""
    block = block or builder.add_block()
    node = builder.add_tasklet(block, function)
    ends = [(end, None) if isinstance(end, str) else (end[0], end[1:]) for end in (*inputs, out)]
    for connector, (name, index) in zip(node.inputs.fixed, ends[:-1], strict=True):
        builder.add_memlet(block, builder.add_access(block, name), node[connector], index=index)
    builder.add_memlet(block, node["out"], builder.add_access(block, ends[-1][0]), index=ends[-1][1], combine=combine)
    return node


def library_node(builder, operator, block=None, **containers):
    block = block or builder.add_block()
    node = builder.add_library_node(block, operator)
    for connector, name in containers.items():
        ends = (builder.add_access(block, name), node[connector])
        builder.add_memlet(block, *(ends[::-1] if connector.startswith("Y") else ends))
    return node


def declare(role, builder, dtype="float32", **shapes):
    for name, shape in shapes.items():
        builder.add_container(name, sdfg.Scalar(dtype) if shape == () else sdfg.Array(dtype, shape), role)


def random(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


class Sample(NamedTuple):
    build: Callable
    arguments: Callable  # fresh ones, by name
    reference: Callable  # takes them, may write to them, and gives the results

    def graph(self):
        builder = sdfg.Builder(self.build.__name__)
        self.build(builder)
        return builder.finish()


SAMPLES: dict[str, Sample] = {}


def sample(arguments, reference):
    def register(build):
        SAMPLES[build.__name__] = Sample(build, arguments, reference)
        return build

    return register


def _add(a, b, y, M, N):
    y[: M * N] = a[: M * N] + b[: M * N]


@sample(lambda: {"a": random(40), "b": random(41), "y": random(42), "M": 5, "N": 7}, _add)
def add(builder):
    for name in "aby":
        builder.add_container(name, POINTER, role="argument")
    return library_node(builder, library.Elementwise("add", (M, N)), A="a", B="b", Y="y")


@sample(lambda: {"a": random(5, 37)}, lambda a: (a * a).sum(axis=1))
def row_squares(builder):
    declare("argument", builder, a=(M, N))
    declare("result", builder, y=M)
    with builder.map(i=M, j=N) as (i, j):
        tasklet(builder, lambda v: v * v, ("a", i * N + j), out=("y", i), combine="add")


@sample(lambda: {"x": random(2, 5, 9), "w": random(2, 9, 4)}, lambda x, w: np.tanh(x @ w).sum(axis=-1))
def dense(builder):
    x, w = builder.input("x", "float32", ("B", M, "K")), builder.input("w", "float32", ("B", "K", N))
    builder.output("y", np.tanh(x @ w).sum(axis=-1))


def _smooth(a, T):
    for _ in range(T):
        a[1:-1] = (a[:-2] + a[2:]) / 2


@sample(lambda: {"a": random(41), "T": 3}, _smooth)
def smooth(builder):
    declare("argument", builder, a=N)
    with builder.loop(t="T"):
        declare("transient", builder, b=N)
        with builder.map(i=(1, N - 1)) as i:
            tasklet(builder, lambda left, right: (left + right) / 2, ("a", i - 1), ("a", i + 1), out=("b", i))
        with builder.map(i=(1, N - 1)) as i:
            tasklet(builder, lambda v: v, ("b", i), out=("a", i))


def _suffix_sums(a):
    a[:] = np.cumsum(a[::-1])[::-1]


@sample(lambda: {"a": random(23)}, _suffix_sums)
def suffix_sums(builder):
    declare("argument", builder, a=N)
    with builder.loop(i=(N - 2, -1, -1)) as i:
        tasklet(builder, lambda v, w: v + w, ("a", i), ("a", i + 1), out=("a", i))


@sample(lambda: {"start": np.array([1, 6, 7, 27])}, lambda start: np.array([0, 8, 16, 111]))
def collatz(builder):
    declare("argument", builder, "int64", start=N)
    declare("result", builder, "int64", steps=N)
    with builder.map(i=N) as i:
        declare("transient", builder, "int64", n=())
        tasklet(builder, lambda v: v, ("start", i), out="n")
        tasklet(builder, lambda: 0, out=("steps", i))
        with builder.while_(lambda: builder.tensor("n") != 1):
            tasklet(builder, lambda n: np.where(n % 2 == 0, n // 2, 3 * n + 1), "n", out="n")
            tasklet(builder, lambda: 1, out=("steps", i), combine="add")


@sample(lambda: {"x": np.float32([100, -3, 7])}, lambda x: x / 128)
def halve(builder):
    x = builder.output("y", builder.input("x", "float32", (N,)))
    declare("transient", builder, "bool", large=())
    builder.tensor("large").assign(True)
    with builder.while_("large"):
        x /= 2
        builder.tensor("large").assign(x.max() > 1)


@sample(lambda: {"a": random(6, 9)}, lambda a: np.tril(a) - np.triu(a, 1) * np.arange(9, dtype=np.float32))
def triangles(builder):
    declare("argument", builder, a=(M, N))
    declare("result", builder, y=(M, N))
    with builder.map(i=M, j=N) as (i, j):
        with builder.if_(j <= i):
            tasklet(builder, lambda v: v, ("a", i, j), out=("y", i, j))
        with builder.else_():
            tasklet(builder, lambda v: -v * j, ("a", i, j), out=("y", i, j))


@sample(lambda: {"a": np.float32([3, 1, -2, 5, -1])}, lambda a: np.int64(2))
def first_negative(builder):
    a = builder.input("a", "float32", (N,))
    builder.output("at", -1)
    with builder.loop(i=N) as i, builder.if_(a[i] < 0):
        tasklet(builder, lambda: i, out="at")
        builder.break_()


@sample(lambda: {"a": random(19), "count": np.int32(11)}, lambda a, count: a[:count].max())
def leading_max(builder):
    builder.input("a", "float32", (N,))
    builder.check(builder.input("count", "int32") > 0, "count must be positive")
    builder.require(N > 0, "a must not be empty")
    declare("result", builder, y=())
    with builder.let(n="count") as n, builder.map(i=n) as i:
        tasklet(builder, lambda v: v, ("a", i), out="y", combine="max")


@sample(lambda: {"bins": np.arange(50, dtype=np.uint8) % 7}, lambda bins: np.bincount(bins, minlength=8).astype("i4"))
def histogram(builder):
    bins = builder.input("bins", "uint8", (N,))
    declare("result", builder, "int32", counts=8)
    with builder.map(i=N) as i:
        tasklet(builder, lambda: 1, out=("counts", bins[i]), combine="add")


@sample(lambda: {"a": random(21)}, lambda a: np.exp(a[::2]) + a[::2] * 2 + np.arange(0, 21, 2, dtype=np.float32) / 4)
def shared_scalar(builder):
    declare("argument", builder, a=N)
    declare("result", builder, y=(N + 1) // 2)
    declare("transient", builder, twice=())
    with builder.map(i=(0, N, 2)) as i:
        block = builder.add_block()
        tasklet(builder, lambda v: v * 2, ("a", i), out="twice", block=block)
        tasklet(builder, lambda v, w: np.exp(v) + w + i / 4, ("a", i), "twice", out=("y", i // 2), block=block)


@sample(lambda: {"a": random(30), "M": 4, "N": 5}, lambda a, M, N: a[3:23].reshape(5, 4).T @ np.float32(range(5)))
def strided_product(builder):
    builder.add_container("a", POINTER, "argument")
    builder.add_container("w", sdfg.Array("float32", 5), "constant", value=range(5))
    declare("result", builder, y=M)
    builder.require(N >= 5, "N must be at least 5")
    block = builder.add_block()
    node = builder.add_library_node(block, library.Matmul((), M, 1, 5))
    builder.add_memlet(block, builder.add_access(block, "a"), node["A"], strides=(1, M), offset=3)
    builder.add_memlet(block, builder.add_access(block, "w"), node["B"])
    builder.add_memlet(block, node["Y"], builder.add_access(block, "y"))


ODD_NAMES = ("N", "E", "I", "lambda", "kernel", "a b", "größe", 'x"); }', "self", "_t", "line\nbreak", "%0")


@sample(lambda: dict.fromkeys(ODD_NAMES, random(9)), lambda **arrays: sum(arrays.values()) + np.arange(9, dtype="f4"))
def odd_names(builder):
    total = sum([builder.input(name, "float32", ('n"); é',)) for name in ODD_NAMES])
    builder.output("the sum", total)
    with builder.map(**{"i j": 'n"); é'}) as i:
        tasklet(builder, lambda v: v + i, ("the sum", i), out=("the sum", i))


EXTREMES = (
    np.float32([np.nan, np.inf, -np.inf, -0.0, 1e-45]),
    np.array([2**63 - 1, -(2**63)]),
    np.array([[1.5, -3e38]], ml_dtypes.bfloat16),
    np.array([True, False]),
    np.zeros((0, 3), np.float16),
    np.uint64(2**64 - 1),
    np.float64(-0.0),
    np.float32(np.nan),
    np.float32(0.1),
)


@sample(dict, lambda: EXTREMES)
def extremes(builder):
    for number, value in enumerate(EXTREMES):
        builder.output(f"y{number}", value)
