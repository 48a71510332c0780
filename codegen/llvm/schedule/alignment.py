"""Where in memory the wide vectors of a loop begin, and which of its stores pass the caches by."""

from collections import defaultdict
from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.choice import lane_stride
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.loops import Lanes
from sdfg.codegen.restructure import memlets
from sdfg.ir.access import span
from sdfg.ir.cost import likely
from sdfg.ir.expr import Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, Monomial, constant_term, product, symbol, terms_of


def with_alignment(context: Context, loop: Lanes, facts: Facts) -> Lanes:
    return _streaming(context, loop, facts) or _along_a_column(loop, facts) or loop


def _is_contiguous(memlet: Memlet, loop: Lanes) -> bool:
    is_outside = memlet.container not in loop.private
    return is_outside and not memlet.indirections and lane_stride(memlet, loop.name, loop.private) == 1


def _streaming(context: Context, loop: Lanes, facts: Facts) -> Lanes | None:
    """For an output so large that it would only push everything else out of the caches."""
    declarations, least = context.declarations, int(context.cpu.l3 * tuning.STREAM_SHARE)
    stores = [memlet for statement in loop.body for memlet in statement.stores if memlet.container not in loop.private]
    outputs = [
        store for store in stores if store.container in context.in_memory - loop.reads and _is_contiguous(store, loop)
    ]
    if not context.cpu.x86 or len(outputs) != 1:  # several streams from one loop were up to four times as slow
        return None
    (output,), itemsize = outputs, outputs[0].dtype.itemsize
    if (
        sum(store.container == output.container for store in stores) > 1
        or not likely(product(declarations[output.container].view.shape) * itemsize, least, facts)
        or not likely(loop.stop * itemsize, tuning.STREAM_ROW_BYTES, facts)
    ):
        return None
    if len(stores) == 1:
        return replace(loop, streamed=output.container, aligned=output, overlaps=False)
    # Peeling would make the order of a sum depend on an address.
    return replace(loop, streamed=output.container) if _starts_a_line(context, output, loop, facts) else None


def _starts_a_line(context: Context, store: Memlet, loop: Lanes, facts: Facts) -> bool:
    """What the program allocates does, so it is enough that no loop moves the address by less than whole lines."""
    steps: dict[Monomial, Index] = {}
    for monomial, coefficient in terms_of((store.linear - symbol(loop.name)) * store.dtype.itemsize):
        moving = tuple(atom for atom in monomial if not atom.symbols.isdisjoint(facts.ranges))
        fixed = product(atom.poly for atom in monomial if atom not in moving)
        steps[moving] = steps.get(moving, 0) + coefficient * fixed
    container = context.declarations[store.container]
    is_allocated = container.role != "argument" and span(container.view)[0] == 0
    return is_allocated and all(facts.nonnegative(-(step % tuning.CACHE_LINE)) for step in steps.values())


def _along_a_column(loop: Lanes, facts: Facts) -> Lanes | None:
    """A stencil reads the same column of several rows, and those loads are quicker if none straddles two lines."""
    if not loop.overlaps or len(loop.widths) == 1:
        return None
    width, columns = loop.widths[-1], defaultdict(list)
    for memlet in dict.fromkeys(memlets(loop.body)):
        if _is_contiguous(memlet, loop):
            columns[memlet.container, constant_term(memlet.linear) % width].append(memlet)
    column = max(columns.values(), key=len, default=[])
    is_worthwhile = len(column) >= tuning.ALIGNED_LOADS and likely(loop.stop, tuning.ALIGNED_VECTORS * width, facts)
    return replace(loop, aligned=column[0]) if is_worthwhile else None
