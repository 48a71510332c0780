"""Running a test's code in a Python of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def start_python(code, **environment):
    """The code can import the helpers in this folder."""
    settings = {**os.environ, "PYTHONPATH": str(Path(__file__).parent), **{k: str(v) for k, v in environment.items()}}
    command = [sys.executable, "-P", "-c", textwrap.dedent(code)]
    return subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def output_of(process):
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.strip()


def run_python(code, **environment):
    return output_of(start_python(code, **environment))
