"""A seeded slice of the random programs. `python -m tests.fuzzing` runs as many as one likes."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = 25  # in each part


def check(*options):
    """Gives the number of programs that were compared."""
    command = [sys.executable, "-m", "tests.fuzzing", "--jobs=1", *map(str, options)]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return int(done.stdout.splitlines()[-1].split()[0])


@pytest.mark.parametrize("part", range(4))
def test_random_programs_are_right(part):
    assert check(f"--start={part * PROGRAMS}", f"--count={PROGRAMS}") > PROGRAMS // 2


def test_graphs_of_loops_that_once_failed_are_right():
    assert check(1040010) == 1  # fusion leaves a map with nothing in it
