"""A seeded slice of the random programs. `python -m tests.fuzzing` runs as many as one likes."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = 25  # in each part


@pytest.mark.parametrize("part", range(4))
def test_random_programs_are_right(part):
    command = [sys.executable, "-m", "tests.fuzzing", f"--start={part * PROGRAMS}", f"--count={PROGRAMS}", "--jobs=1"]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.splitlines()[-1].split()[0]) > PROGRAMS // 2
