"""Makes a scan of a loop that appends to arrays under a condition.

for i: if keep[i]: y[n] = x[i]; n += 1      =>      scan i: n += keep[i]; if keep[i]: y[n - 1] = x[i]
"""

from dataclasses import replace

from sdfg.codegen.opencl.schedule.context import Context
from sdfg.codegen.scans import Scan
from sdfg.ir.access import injective
from sdfg.ir.expr import Memlet, cast, constant, index_value, read, select
from sdfg.ir.facts import Facts, margins
from sdfg.ir.nodes import Body, For, IfElse, Statement, Tasklet
from sdfg.ir.types import INT64


def as_compaction(context: Context, loop: Statement, earlier: Body, facts: Facts) -> Scan | None:
    match loop:
        case For(name, 0, stop, 1, (IfElse(keep, (*stores, Tasklet(counter) as step), ()),)) if not loop.locals:
            if not _counts(step, context):
                return None
            start = next((s for s in reversed(earlier) if counter.container in s.writes), None)
            appends = [s for s in stores if type(s) is Tasklet and _appends(s.output, counter, start, facts)]
        case _:
            return None
    inputs = (memlet for value in (keep, *(store.value for store in appends)) for memlet in value.memlets)
    if (
        len({store.output.container for store in appends}) != len(stores)
        or any(memlet.container in loop.writes for memlet in inputs)
        or any(name in store.output.view.symbols for store in appends)
    ):
        return None
    fetches: Body = ()
    body: Body = ()
    for store in appends:
        value = store.value
        if not margins(keep, True) and not any(memlet.indirections for memlet in value.memlets):
            fetches += (Tasklet(context.scalar("value", value.dtype), value),)  # so that it is read in vectors
            value = read(fetches[-1].stores[0])
        body += (replace(store, output=replace(store.output, index=(read(counter) - 1,)), value=value),)
    body = (Tasklet(replace(counter, combine="add"), cast(keep, INT64)), *fetches, IfElse(keep, body))
    return Scan(name, 0, stop, 1, body, locals=tuple(s.stores[0].container for s in fetches), source=loop.source)


def _counts(step: Tasklet, context: Context) -> bool:
    counter, one = step.output, constant(1, INT64)
    is_scalar = (
        counter.dtype == INT64 and counter.index == () and not context.declarations[counter.container].view.shape
    )
    return is_scalar and (counter.combine, step.value) in (("add", one), (None, read(counter) + one))


def _appends(output: Memlet, counter: Memlet, start: Statement | None, facts: Facts) -> bool:
    """Is it at the counter? One that starts below zero, and counts from the end, may meet the same element twice."""
    if len(output.view.shape) != 1 or output.combine or not injective(output.view, facts):
        return False
    at, is_from_zero = read(counter), start == Tasklet(replace(counter, combine=None), constant(0, counter.dtype))
    wrapped = select(at < 0, at + index_value(output.view.shape[0]), at)
    return output.index == (at,) or (is_from_zero and output.index == (wrapped,))
