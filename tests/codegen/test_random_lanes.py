"""Random bodies of Python's integers, branches and uneven loops over narrow arrays, run in lanes and in Python."""

import linecache
import random

import numpy as np
import pytest
from fuzzing.buffers import guarded
from fuzzing.machines import CPUS, machine
from jit_checks import agrees

import sdfg

DTYPES = ("?", "u1", "u1", "i1", "u2", "i2", "i4")
NUMBERS = (0, 1, 1, 2, 3, 7, 8, 100, 127, 128, 255, 256, 32767, 32768, 65535, -1, -2, -128, -129)
VARIABLES = ("a", "b", "c")


class Author:
    """Values stay far from 64 bits: a product has a leaf for a factor, and a loop only adds, masks or chooses."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.indices = []

    def pick(self, *options):
        return self.random.choice(options)

    def leaf(self):
        column = self.pick(0, 1, 2, *self.indices)
        return self.pick("int(x[i])", f"int(y[i, {column}])", f"int(y[i, {column}])", f"({self.pick(*NUMBERS)})")

    def value(self, depth, names=VARIABLES):
        if depth == 0:
            return self.pick(self.leaf(), self.leaf(), *names, *self.indices)
        left, right = self.value(depth - 1, names), self.value(self.random.randrange(depth), names)
        return self.pick(
            f"({left} {self.pick('+', '+', '-', '-', '&', '|', '^')} {right})",
            f"({left} {self.pick('+', '-')} {right})",
            f"({left} % 65536 * {self.leaf()})",
            f"({self.leaf()} % 512 * {self.leaf()})",
            f"({left} {self.pick('//', '%')} {self.pick(1, 2, 3, 10, 255, 256, 1000, -3)})",
            f"({left} {self.pick('>>', '<<')} {self.pick(0, 1, 3, *self.indices)})",
            f"({left} >> ({right} & {self.pick(7, 15, 31, 63)}))",
            f"(({left} % 256 - {self.pick(0, 128)}) ** {self.pick(2, 3)})",
            f"({left} {self.pick('//', '%')} ({right} % 256 + 1))",
            f"int(y[i, {left} % {self.pick(12, 12, -12)}])",
            f"{self.pick('min', 'max')}({left}, {right})",
            f"{self.pick('abs', '-', '~')}({left})",
            f"({left} if {self.condition(depth - 1, names)} else {right})",
            f"int({self.condition(depth - 1, names)})",
        )

    def condition(self, depth, names=VARIABLES):
        test = f"({self.value(depth, names)} {self.pick('<', '<=', '>', '>=', '==', '!=')} {self.value(0, names)})"
        if self.random.random() < 0.3:
            return f"({test} {self.pick('and', 'or', '&', '|', '!=', 'and not')} {self.condition(0, names)})"
        return test

    def block(self, depth, in_loop):
        return ["    " + line for _ in range(self.pick(1, 2, 3)) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        name, size = self.pick(*VARIABLES), self.pick(0, 1, 1, 2)
        match self.pick(
            "set", "update", "mark", "near", *("branch", "for", "while") * bool(depth), *["leave"] * in_loop
        ):
            case "set":
                return [f"{name} = {self.value(size)}" + f" & {self.pick(255, 1023, 2**20 - 1)}" * in_loop]
            case "update":
                return [f"{name} {self.pick('+', '+', '-', '|', '^')}= {self.value(size, ())}"]
            case "mark":
                return [f"if {self.condition(size)}:", f"    marks[i] {self.pick('=', '^=')} {self.leaf()} & 127"]
            case "near":  # beyond the array in some lanes, and kept from there by an index or by data
                step = self.pick(1, 3, *self.indices)
                inside = self.pick(f"i + {step} < len(x)", f"i + {step} + (int(x[i]) & 1) < len(x)")
                return [f"if {inside}:", f"    {name} ^= int(x[i + {step}])"]
            case "leave":
                return [f"if {self.condition(size)}:", f"    {self.pick('break', 'continue')}"]
            case "branch":
                otherwise = ["else:", *self.block(depth - 1, in_loop)] * self.pick(0, 1)
                return [f"if {self.condition(size)}:", *self.block(depth - 1, in_loop), *otherwise]
            case "while":
                start = [f"n{depth} = {self.leaf()} & 15", f"while n{depth} > 0:", f"    n{depth} >>= 1"]
                return start + self.block(depth - 1, True)
        self.indices.append(f"k{depth}")
        lines = [f"for k{depth} in range({self.pick(2, 3, 5, 12)}):", *self.block(depth - 1, True)]
        self.indices.pop()
        return lines

    def function(self):
        starts = [f"    {name} = {self.value(self.pick(0, 1), ())}" for name in VARIABLES]
        kept = self.pick("{}", "{}", "{} & 255", "min(max({}, 0), 255)", "{} / 2")
        ending = self.pick(f"    out[i] = {kept.format(self.value(1))}", f"    total += {self.value(1)}")
        body = ["for i in range(len(x)):", *starts, *self.block(self.pick(0, 1, 2, 2), False), ending]
        dtype = "f8" if "/" in kept else "u1" if "255" in kept else "i8"
        lines = [
            f"out, total = np.zeros(len(x), '{dtype}'), 0",
            "marks = np.ones(len(x), 'i1')",
            *body,
            "return out, total, marks",
        ]
        return "def body(x, y):\n" + "".join(f"    {line}\n" for line in lines)


def integers(generator, dtype, shape):
    """With many at the ends of the range."""
    low, high = (0, 1) if dtype == "?" else (max(np.iinfo(dtype).min, -(2**17)), min(np.iinfo(dtype).max, 2**17))
    return (
        generator.integers(low - (high - low) // 4, high + (high - low) // 4, shape, endpoint=True)
        .clip(low, high)
        .astype(dtype)
    )


def check(seed):
    author, generator = Author(seed), np.random.default_rng(seed)
    source, file, space = author.function(), f"<lanes {seed}>", {"np": np}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), space)
    count = author.pick(37, 150)
    x, y = (guarded(integers(generator, author.pick(*DTYPES), shape)) for shape in (count, (count, 12)))
    print(source)
    with machine(author.pick("host", "host", *CPUS), small=author.pick(False, True), whim=author.pick(0, seed)):
        agrees(sdfg.jit(space["body"], dynamic=author.pick(False, False, True)), x, y)


@pytest.mark.parametrize("seed", range(25))
def test_a_random_body_gives_pythons_values(seed):
    check(seed)
