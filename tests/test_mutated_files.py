"""A seeded slice of the mutated files. `python -m tests.mutation` runs any number."""

import subprocess
import sys
from pathlib import Path

import pytest
from processes import start_python

pytestmark = pytest.mark.cpu


def test_mutants_are_refused_or_stay_in_their_buffers():
    command = [sys.executable, "-m", "tests.mutation", "--count", "300"]
    finished = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    for ending in ("json: ran", "json: refused when loaded", "onnx: ran", "onnx: refused when loaded"):
        assert ending in finished.stdout


@pytest.mark.parametrize("offset", [-1, 100, 128])
def test_the_guarded_pool_notices_a_stray_write(offset):
    code = f"""
        import ctypes, resource, guarded_pool
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        guarded_pool.guard_the_pool()
        for place in (0, 99, {offset}):
            block = guarded_pool.RUNTIME.allocate(100)
            ctypes.memset(block + place, 0, 1)
            guarded_pool.RUNTIME.release(block)
            print(place, flush=True)
    """
    assert start_python(code).communicate()[0].split() == ["0", "99"]
