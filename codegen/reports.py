"""What `explain` and `profile` show."""

from collections.abc import Sequence
from dataclasses import dataclass

from sdfg.codegen.lowered import KernelReport


@dataclass(frozen=True)
class KernelTime(KernelReport):
    seconds: float


class Profile(tuple[KernelTime, ...]):
    """The kernels of one call, each with its time. It prints as a table."""

    @property
    def seconds(self) -> float:
        return sum(kernel.seconds for kernel in self)

    def __str__(self) -> str:
        rows = [f"{'kernel':>6} {'ms':>10} {'share':>6}  operations"]
        for number, kernel in enumerate(self, 1):
            share = kernel.seconds / (self.seconds or 1)
            where = f" ({', '.join(kernel.lines)})" if kernel.lines else ""
            rows.append(
                f"{number:>6} {kernel.seconds * 1e3:>10.4f} {share:>6.0%}  {', '.join(kernel.operations)}{where}"
            )
        return "\n".join(rows)


def explanation(name: str, kernels: Sequence[KernelReport]) -> str:
    lines = [f"{name}: {len(kernels)} kernel{'' if len(kernels) == 1 else 's'}"]
    for number, kernel in enumerate(kernels, 1):
        lines.append(f"kernel {number}: {kernel.schedule}")
        for label, items in (("fused", kernel.operations), ("from", kernel.lines)):
            lines += [f"  {label}: {', '.join(items)}"] if items else []
        lines += [f"  not fused: {note}" for note in kernel.notes]
    return "\n".join(lines)
