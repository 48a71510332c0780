"""Changes to whole kernels. Launching one takes the host longer than running a small one takes the device.

kernel g in G: A; kernel h in H: B      =>      kernel k in G + H: if k < G: A, else: B
"""

from collections.abc import Iterable
from dataclasses import replace

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.loops import Kernel, below, bound, can_fail, when
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, exceeds
from sdfg.codegen.restructure import clamped
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, maximum, product
from sdfg.ir.nodes import Body, IfElse
from sdfg.ir.uniformity import has_barriers


def side_by_side(context: Context, first: Kernel, second: Kernel, facts: Facts) -> Kernel:
    """One kernel for two that are independent. If either has barriers, their groups must be equally large."""
    split = clamped(first.groups.extent, facts)
    groups = context.axis("group", split + clamped(second.groups.extent, facts))
    threads = context.axis("thread", maximum(first.threads.extent, second.threads.extent))

    def entered(kernel: Kernel, group: Index) -> Body:
        body = bound(kernel.groups, group, bound(kernel.threads, threads.at, scope(kernel.body, kernel.locals)))
        return when([below(threads.at, kernel.threads.extent)] * (kernel.threads.extent != threads.extent), body)

    body = (IfElse(below(groups.at, split), entered(first, groups.at), entered(second, groups.at - split)),)
    description = f"{first.description}, beside {second.description}"
    return Kernel(groups, threads, body, shared=first.shared + second.shared, description=description)


def backwards(context: Context, kernel: Kernel) -> Kernel:
    """With its last groups started first."""
    groups = context.axis("group", kernel.groups.extent)
    return replace(kernel, groups=groups, body=bound(kernel.groups, groups.extent - 1 - groups.at, kernel.body))


def together(context: Context, parts: Iterable[Body], facts: Facts) -> list[Body]:
    """The parts, with each small kernel moved into the next one where it can be."""
    result: list[Body] = []
    for part in parts:
        match result[-1:], part:
            case [(Kernel() as first,)], (Kernel() as second,) if _can_share(context, first, second, facts):
                result[-1:] = (), (side_by_side(context, first, second, facts),)
            case _:
                result.append(part)
    return result


def _can_share(context: Context, first: Kernel, second: Kernel, facts: Facts) -> bool:
    both = (first, second)
    if first.writes & second.touches or second.writes & first.touches or can_fail(both):
        return False
    if has_barriers(first.body + second.body) and (context.gpu.is_cpu or first.threads.extent != second.threads.extent):
        return False
    shared = [context.declarations[name] for kernel in both for name in kernel.shared]
    outside = (first.touches | second.touches) - first.private - second.private
    return (
        not (first.volatile or second.volatile)
        and len(outside) <= tuning.SIDE_BY_SIDE_ARRAYS
        and not exceeds(sum(product(c.view.shape) * c.dtype.itemsize for c in shared), tuning.SIDE_BY_SIDE_BYTES, facts)
        and not exceeds(first.groups.extent * first.threads.extent, context.machine, facts)
    )
