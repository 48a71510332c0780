"""Running a function in a fresh Python, and watching a process's memory (on Linux)."""

import ctypes
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
_MARK = "reply: "  # tells our lines from whatever a library prints


def replies(generator, arguments, environment):
    """What `generator(*arguments)` yields in a new process, as it comes. Both ways, values go through JSON."""
    command = [sys.executable, "-m", __name__, generator.__module__, generator.__name__, json.dumps(arguments)]
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if line.startswith(_MARK):
                yield json.loads(line.removeprefix(_MARK))
            else:
                sys.stderr.write(line)


def peak_memory():
    """The most bytes that this process has had resident."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def memory_growth(function):
    """How many more bytes are resident at the height of a call than before it."""
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # sets the peak to what is resident now
    before = peak_memory()
    function()
    return peak_memory() - before


if __name__ == "__main__":
    module, name, arguments = sys.argv[1:]
    for reply in getattr(importlib.import_module(module), name)(*json.loads(arguments)):
        print(_MARK + json.dumps(reply), flush=True)
