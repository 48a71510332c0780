"""Takes the condition out of a sequential loop that is one branch. Lanes test it, and no branch can mispredict.

for i: if c(i): B(i)      =>      for each block: map i in the block: flags[i] = c(i)
                                                  for i in the positions of the flags: B(i)
"""

from sdfg.codegen.llvm.runtime.positions import SLACK
from sdfg.codegen.llvm.schedule.drafting import Draft
from sdfg.codegen.loops import Size, scope
from sdfg.ir.access import exits
from sdfg.ir.cost import likely, trips
from sdfg.ir.facts import Facts
from sdfg.ir.index import ceildiv, minimum
from sdfg.ir.nodes import Body, For, IfElse
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import BOOL, INT32, INT64
from sdfg.passes.scope import Declarations

BLOCK = 1024
LEAST_LENGTH = 32


def filtered(loop: For, declarations: Declarations, facts: Facts) -> Body | None:
    """The new loops, which are yet to be scheduled."""
    match loop:
        case For(name, start, stop, 1, (IfElse(condition, body, ()) as branch,)) if condition.memlets:
            pass
        case _:
            return None
    can_wait = all(m.container not in loop.writes and not m.indirections for m in condition.memlets)
    if not can_wait or exits(branch) or loop.has_effects or not likely(trips(loop), LEAST_LENGTH, facts):
        return None
    draft = Draft(declarations, facts, loop.source)
    with draft.loop(0, ceildiv(stop - start, BLOCK)) as block:
        flags, positions = (draft.transient(dtype, BLOCK + SLACK, "filter") for dtype in (BOOL, INT32))
        first, found = start + block * BLOCK, draft.transient(INT64, name="found")
        length = minimum(BLOCK, stop - first)
        with draft.map(length) as (at,):
            flags[at] = Substitute({name: first + at}).expression(condition)
        draft.call("sdfg_positions", flags, length, positions, result=found)
        with draft.let(found[()]) as count, draft.loop(0, count) as number:
            position = draft.value(first) + draft.value(positions[number])
            draft.add(Size(name, position, scope(body, loop.locals), least=start, most=stop - 1))
    return draft.finish()
