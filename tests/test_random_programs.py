"""A seeded slice of the random programs. `python -m tests.fuzzing` runs as many as one likes."""

import dataclasses
import subprocess
import sys
from pathlib import Path
from random import Random
from unittest import mock

import numpy as np
import pytest
from fuzzing import templates
from fuzzing.array_programs import Writer
from fuzzing.outcomes import Discard
from fuzzing.source_programs import Input, SourceProgram
from fuzzing.trials import Trial, Way

PROGRAMS = 15  # in each part


def check(*options):
    """Gives the number of programs that were compared."""
    command = [sys.executable, "-m", "tests.fuzzing", "--jobs=1", *map(str, options)]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return int(done.stdout.splitlines()[-1].split()[0])


@pytest.mark.parametrize("part", range(4))
def test_random_programs_are_right(part):
    assert check(f"--start={part * PROGRAMS}", f"--count={PROGRAMS}") > PROGRAMS // 2


def test_random_kernels_are_right_on_opencl():
    assert check("--start=9", "--step=10", "--count=3", "--opencl") == 3


def test_graphs_of_loops_that_once_failed_are_right():
    assert check(1040010) == 1  # fusion leaves a map with nothing in it


def test_right_programs_are_not_taken_for_wrong():
    assert check(10004698, 10000828) == 2  # a sum that cancels, times a large factor; 73 MiB of scratch


def test_nothing_writes_to_a_view_that_is_read_only():
    writer = Writer(Random(0), constants=False)
    writer.attempt(templates.Table("np.diagonal({x})", 1), writer.input(Input("int64", ("A", "A"))))
    writer.attempt(templates.Table("np.add.at({x}, [0], 1)", 1, writes=True), "v0")
    assert writer.lines == ["v0 = np.diagonal(a0)"]


@pytest.mark.parametrize(
    "line",
    [
        "while True:\n    pass",
        "while a.max() > 0:\n    a[0] = 1",
        "a = a[:, None] * a[None, :]",
        "a = a[:, None] @ a[None, :]",
        "a = np.einsum('i,j', a, a)",
        "b = np.stack([a, a])\na = b[a]",
        "a = np.take(np.stack([a, a]), a, 0)",
        "for i in range(len(a)):\n    a[i] = a.max()",
    ],
)
def test_no_program_can_hang_or_exhaust_the_reference(line):
    program = SourceProgram({"a": Input("int32", ("A",))}, (line,), ("a",), "jit")
    with pytest.raises(Discard):
        program.expected({"a": np.ones(100_000, np.int32)}, {"A": 100_000})


def test_a_wrong_value_is_found():
    program = SourceProgram({"a": Input("float32", ("A",))}, ("v = a * -0.0",), ("v",), "fixed")
    wrong = dataclasses.replace(program, lines=("v = a * 0.0",))
    made = Trial(program, (Way("optimised", "host"),), (({"A": 9}, 0),), small=False, whim=0, fenced=False)
    assert made.run().total() == 1
    with mock.patch.object(SourceProgram, "compiled", wrong.compiled), pytest.raises(AssertionError, match="differ"):
        made.run()
