"""What `explain` and `profile` show."""

import itertools
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from sdfg.codegen.lowered import KernelReport
from sdfg.ir.sizes import Sizes

Timings: TypeAlias = Iterable[tuple[KernelReport, float]]  # in seconds


@dataclass(frozen=True)
class KernelTime(KernelReport):
    """A kernel in one call. A count that depends on data is None, and so is its rate."""

    bytes: int | None
    flops: int | None
    seconds: float

    @staticmethod
    def of(kernel: KernelReport, seconds: float, sizes: Sizes) -> "KernelTime":
        moved, flops = (max(sizes.peek(count), 0) if sizes.knows(count) else None for count in kernel.counts)
        return KernelTime(**vars(kernel), bytes=moved, flops=flops, seconds=seconds)

    @property
    def gigabytes_per_second(self) -> float | None:
        return self._rate(self.bytes)

    @property
    def gigaflops_per_second(self) -> float | None:
        return self._rate(self.flops)

    def _rate(self, count: int | None) -> float | None:
        return None if count is None or not self.seconds else count / self.seconds / 1e9


class Profile(tuple[KernelTime, ...]):
    """The kernels of one call, each with its time. It prints as a table."""

    @property
    def seconds(self) -> float:
        return sum(kernel.seconds for kernel in self)

    def __repr__(self) -> str:
        rows = [f"{'kernel':>6} {'ms':>10} {'share':>6} {'GB/s':>8} {'GFLOP/s':>8}  operations"]
        for number, kernel in enumerate(self, 1):
            share = kernel.seconds / (self.seconds or 1)
            rates = (kernel.gigabytes_per_second, kernel.gigaflops_per_second)
            cells = " ".join(f"{'?':>8}" if rate is None else f"{rate:>8.1f}" for rate in rates)
            where = f" ({_by_file(kernel.lines)})" if kernel.lines else ""
            what = ", ".join(kernel.operations) + where
            rows.append(f"{number:>6} {kernel.seconds * 1e3:>10.4f} {share:>6.0%} {cells}  {what}")
        return "\n".join([*rows, f"{'total':>6} {self.seconds * 1e3:>10.4f}"])

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace, for Perfetto or chrome://tracing. It has the kernels end to end."""
        events: list[dict[str, Any]] = []
        start = 0.0
        for number, kernel in enumerate(self, 1):
            details = {name: getattr(kernel, name) for name in ("schedule", "lines", "notes", "bytes", "flops")}
            details |= {"GB/s": kernel.gigabytes_per_second, "GFLOP/s": kernel.gigaflops_per_second}
            name, microseconds = f"{number}: {', '.join(kernel.operations)}", kernel.seconds * 1e6
            events.append(
                {"name": name, "ph": "X", "pid": 1, "tid": 1, "ts": start, "dur": microseconds, "args": details}
            )
            start += microseconds
        Path(path).write_text(json.dumps({"traceEvents": events}, indent=1), "ascii")


def _by_file(lines: Iterable[str]) -> str:
    """Each file once, as in `model.py:3,4,9`."""
    files = itertools.groupby((line.rpartition(":") for line in lines), key=lambda parts: parts[0])
    return ", ".join(f"{file}:{','.join(number for *_, number in places)}" for file, places in files)


def explanation(name: str, kernels: Sequence[KernelReport]) -> str:
    lines = [f"{name}: {len(kernels)} kernel{'' if len(kernels) == 1 else 's'}"]
    for number, kernel in enumerate(kernels, 1):
        lines.append(f"kernel {number}: {kernel.schedule}")
        for label, items in (("fused", kernel.operations), ("from", kernel.lines)):
            lines += [f"  {label}: {', '.join(items)}"] if items else []
        lines += [f"  {note}" for note in kernel.notes]
    return "\n".join(lines)
