"""Random nests of loops, branches and jumps, against Python."""

import random
import runpy

import numpy as np
import pytest
from jit_checks import agrees

import sdfg

NUMBERS, ARRAYS = "abc", "uv"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def index(self, indices):
        return self.pick([*indices, *(f"{name} - 1" for name in indices), "0", "-1", f"{self.pick(NUMBERS)} % 4"])

    def number(self, indices):
        item = f"{self.pick('xuv')}[{self.index(indices)}]"
        return self.pick([*NUMBERS, item, item, f"({self.pick(NUMBERS)} + {item}) % 7"])

    def condition(self, indices):
        simple = [f"{self.number(indices)} {self.pick(['<', '!=', '>='])} {self.number(indices)}" for _ in range(2)]
        simple += [f"{name} {self.pick(['>', '=='])} 1" for name in indices]
        first, second = self.random.sample(simple, 2)
        return self.pick([first, first, f"{first} and {second}", f"{first} or not {second}"])

    def simple(self, indices):
        (first, second), (left, right) = self.random.sample(NUMBERS, 2), self.random.sample(ARRAYS, 2)
        value = self.number(indices)
        return self.pick(
            [
                f"{first} = {value}",
                f"{first} += {value}",
                f"{first}, {second} = {second}, {first} + 1",
                f"{first} = {value} if {self.condition(indices)} else {second}",
                f"{self.pick('xuv')}[{self.index(indices)}] = {value}",
                self.pick([f"{left} = {right} + {value}", f"{left} += {right}", "u, v = v, u", f"{left} = {right}"]),
                self.pick([f"{left} = x", f"{left} = x.copy()", f"{left}[1:3] = {right}[2:]"]),
            ]
        )

    def block(self, depth, indices, in_loop):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, indices, in_loop)]
        if self.random.random() < 0.3:
            lines.append(self.pick(["return c, b, a, v + 0, u + 0", *["break", "continue"] * in_loop]))
        return ["    " + line for line in lines]

    def statement(self, depth, indices, in_loop):
        kind = self.pick(["simple", "simple", "if", "if", "for", "while"]) if depth else "simple"
        name = f"i{depth}"
        if kind == "simple":
            return [self.simple(indices)]
        if kind == "if":
            lines = [f"if {self.condition(indices)}:", *self.block(depth - 1, indices, in_loop)]
        elif kind == "for":
            items = self.pick(["range(4)", "range(3, 0, -2)", "(2, 0)", f"range({self.index(indices)})"])
            lines = [f"for {name} in {items}:", *self.block(depth - 1, [*indices, name], True)]
        else:
            lines = [f"{name} = 0", f"while {name} < 3 and ({self.condition(indices)}):", f"    {name} += 1"]
            lines += self.block(depth - 1, [*indices, name], True)
        return lines + (["else:", *self.block(depth - 1, indices, in_loop)] if self.random.random() < 0.3 else [])

    def program(self):
        body = [line for _ in range(2) for line in self.statement(3, [], False)]
        lines = ["a, b, c, u, v = x[0], x[1], x[2], x + 1, x * 2", *body, "return a, b, c, u + 0, v + 0"]
        return "def function(x):\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize("seed", range(25))
def test_random_program(seed, tmp_path):
    file = tmp_path / "program.py"
    file.write_text(Writer(seed).program())
    jitted = sdfg.jit(runpy.run_path(str(file))["function"])
    for x in np.random.default_rng(seed).integers(0, 5, (20, 4)):
        agrees(jitted, x)
