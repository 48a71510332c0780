"""Shares a long scan among threads: they sum its chunks, and then scan each from where the earlier ones end."""

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.loops import scope
from sdfg.codegen.restructure import reduced_scalars
from sdfg.codegen.scans import as_scan, scan_in_chunks
from sdfg.ir.cost import likely, trips
from sdfg.ir.facts import Facts
from sdfg.ir.nodes import Body, For

CHUNK = 16384


def shared_scan(context: Context, loop: For, facts: Facts) -> Body | None:
    """The stages, which are yet to be scheduled. Not for a product, since that of one chunk might overflow."""
    if not likely(trips(loop), tuning.FEW_PIECES * CHUNK, facts):
        return None
    scan = as_scan(loop, context.declarations, facts)
    if scan is None or any(memlet.combine == "mul" for memlet in reduced_scalars(scan, context.declarations)):
        return None
    return scope(*scan_in_chunks(scan, CHUNK, context.declarations, facts))
