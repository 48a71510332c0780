"""Lets lanes skip the blocks of a search in which nothing is found.

    for i: if x[i] < best: best = x[i]; at = i      =>      for block: map i in the block: found |= x[i] < best
                                                                       if found: for i in the block: (as before)

If no test in a block passes with the values at its start, then nothing in the block changes them. Tests may so be made
that the loop would have left out, which is why none may be able to raise.
"""

from dataclasses import replace
from functools import reduce
from operator import or_

from sdfg.codegen.llvm.reorder.outside import OutsideMaps
from sdfg.codegen.restructure import tiles
from sdfg.ir.access import exits
from sdfg.ir.cost import iterations, likely
from sdfg.ir.expr import Apply, Expr, constant, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import symbol
from sdfg.ir.nodes import Axis, Body, Break, For, IfElse, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute, splice
from sdfg.ir.types import BOOL, Scalar
from sdfg.passes.dead_code import may_raise

BLOCK = 64  # iterations


def probe_searches(graph: Graph, facts: Facts) -> Graph:
    return _Prober(graph).run(facts)


class _Prober(OutsideMaps):
    def loop(self, loop: Statement, facts: Facts) -> Statement | None:
        if not isinstance(loop, For) or loop.has_loops or not likely(iterations(loop), 2 * BLOCK, facts):
            return None
        values = tuple(each for each in loop.body if isinstance(each, Tasklet) and each.writes <= set(loop.locals))
        tests = [test for test in map(_test, loop.body[len(values) :]) if test is not None]
        is_search = tests and len(values) + len(tests) == len(loop.body) and values == loop.body[: len(values)]
        if not is_search or any(map(may_raise, values)) or any(self.declarations[n].view.shape for n in loop.writes):
            return None
        # The first test is made at the start of each block anyway, so it may look up what stays in one place.
        lookups = [at for test in tests for memlet in test.memlets for at in memlet.indirections]
        moving = (loop.name in at.symbols or any(m.container in loop.locals for m in at.memlets) for at in lookups)
        if any(moving) or (lookups and len(tests) > 1):
            return None
        return self.in_blocks(loop, values, reduce(or_, tests))

    def in_blocks(self, loop: For, values: Body, test: Expr) -> Statement:
        found, left = (self.declarations.add(stem, Scalar(BOOL)) for stem in ("found", "left"))
        blocks, start, length = tiles(self.declarations.names.fresh("block"), iterations(loop), BLOCK)
        within = Substitute({loop.name: loop.start + loop.step * (start + symbol(loop.name))})
        tested = within.body((*values, Tasklet(found.at(combine="or"), test, source=loop.source)))
        probe = Map((Axis(loop.name, length),), tested, locals=loop.locals, source=loop.source)
        leave = (Tasklet(left.at(), constant(True, BOOL)), Break())
        steps = splice(within.body(loop.body), lambda each: leave if isinstance(each, Break) else (each,))
        exact: Body = (replace(loop, start=0, stop=length, step=1, body=steps),)
        if any(map(exits, loop.body)):
            exact += (IfElse(read(left.at()), (Break(),)),)
        body = (
            *(Tasklet(flag.at(), constant(False, BOOL)) for flag in (found, left)),
            self.declarations.with_own_locals(probe),
            IfElse(read(found.at()), exact),
        )
        return For(blocks.name, 0, blocks.extent, 1, body, locals=(found.name, left.name), source=loop.source)


def _test(statement: Statement) -> Expr | None:
    """What must hold for it to do anything."""
    match statement:
        case IfElse(condition, _, ()):
            return condition
        case IfElse(condition, (), _):
            return ~condition
        case Tasklet(output, Apply(_, "select", (condition, new, old))) if old is read(output) and not output.combine:
            return None if any(memlet.indirections for memlet in new.memlets) else condition
    return None
