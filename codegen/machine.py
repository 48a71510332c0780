"""How much of this machine the process may use, and the settings that say otherwise."""

import contextlib
import math
import operator
import os
from collections.abc import Iterator
from pathlib import Path


def checked(what: str, value: int, least: int) -> int:
    if operator.index(value) < least:
        raise ValueError(f"{what} must be at least {least}; got {value}")
    return int(value)


def setting(name: str, default: int, least: int) -> int:
    """An integer from the environment."""
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"{name} must be a whole number; got {text!r}")
    return checked(name, int(text), least) if text else default


def thread_count() -> int:
    return setting("SDFG_NUM_THREADS", usable_cpus(), 1)


def usable_cpus() -> int:
    """Those that the process's affinity and quota leave it."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cpus, *cpu_quotas()])


def cpu_quotas(root: Path = Path("/")) -> Iterator[int]:
    """The quota, in whole CPUs, of each control group that the process is in or under."""
    hierarchies = {"": ("", ["cpu.max"]), "cpu": ("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])}
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        for controller in hierarchies.keys() & controllers.split(","):
            mount, files = hierarchies[controller]
            for level in (Path(group), *Path(group).parents):
                folder = root / "sys/fs/cgroup" / mount / level.relative_to("/")
                numbers = " ".join(_text(folder / file) for file in files).split()
                if len(numbers) == 2 and numbers[0].isdecimal():
                    yield math.ceil(int(numbers[0]) / int(numbers[1]))


def memory() -> int:
    """Bytes of physical memory."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text()
    return ""
