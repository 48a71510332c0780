"""Lets lanes skip the blocks of a search in which nothing is found.

    for i: if x[i] < best: best = x[i]; at = i      =>      for block: map i in the block: found |= x[i] < best
                                                                       if found: for i in the block: (as before)

If no iteration of a block would change anything, given the values at its start, then the block changes nothing. Tests
may so be made that the loop would have left out, which is why none may be able to raise or to leave its array.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

from sdfg.codegen.llvm.reorder.outside import OutsideMaps
from sdfg.codegen.loops import Seldom
from sdfg.codegen.restructure import tiles
from sdfg.ir.access import always_exists, exits
from sdfg.ir.cost import iterations, likely
from sdfg.ir.expr import Apply, Expr, Memlet, apply, constant, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import symbol
from sdfg.ir.nodes import Axis, Body, Break, For, IfElse, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute, with_bodies
from sdfg.ir.types import BOOL, Scalar, kind
from sdfg.passes.scope import KnownScalars

BLOCK = 64  # iterations

ALWAYS, NEVER = constant(True, BOOL), constant(False, BOOL)


def probe_searches(graph: Graph, facts: Facts) -> Graph:
    return _Prober(graph).run(facts)


class _Prober(OutsideMaps):
    def loop(self, loop: Statement, facts: Facts) -> Statement | None:
        if not isinstance(loop, For) or not likely(iterations(loop), 2 * BLOCK, facts):
            return None
        if (test := self.test(loop, facts.within(loop))) in (ALWAYS, NEVER):
            return None
        # A loop that fills arrays is a filter, with many hits, unless a hit raises the bar for the next.
        has_a_bar = any(m.container in loop.writes and loop.name not in m.symbols for m in test.memlets)
        if not has_a_bar and (loop.has_loops or any(self.declarations[name].view.shape for name in loop.writes)):
            return None
        inner = self.inside(loop, facts)
        assert isinstance(inner, For)
        return self.in_blocks(inner, test)

    def test(self, loop: For, facts: Facts) -> Expr:
        """What must hold for an iteration to change anything."""
        read_anyway = _read_anyway(loop)
        written = (self.declarations[name] for name in sorted(loop.writes))
        scalars = {each.name: read(each.at()) for each in written if not each.view.shape}
        carried = {name: old for name, old in scalars.items() if name not in loop.private}
        values: dict[str, Expr] = {name: carried.get(name, constant(0, old.dtype)) for name, old in scalars.items()}

        def is_safe(memlet: Memlet) -> bool:
            if memlet.container in scalars:
                return read(memlet) is scalars[memlet.container]
            container = self.declarations[memlet.container]
            is_outer = container.name not in loop.private
            return is_outer and (memlet in read_anyway or always_exists(memlet, container, facts))

        test = _acts(loop.body, values, is_safe)
        for name, old in carried.items():
            test = _either(test, ALWAYS, _differs(values[name], old))
        raises_alike = not any(memlet.indirections for memlet in read_anyway.symmetric_difference(test.memlets))
        return test if raises_alike else ALWAYS

    def in_blocks(self, loop: For, test: Expr) -> Statement:
        found, left = (self.declarations.add(stem, Scalar(BOOL)) for stem in ("found", "left"))
        blocks, start, length = tiles(self.declarations.names.fresh("block"), iterations(loop), BLOCK)
        within = Substitute({loop.name: loop.start + loop.step * (start + symbol(loop.name))})
        tested = Tasklet(found.at(combine="or"), within.expression(test), source=loop.source)
        steps = _before_breaks(Tasklet(left.at(), ALWAYS), within.body(loop.body))
        # Through selects, a test of floats would wait for the last one longer than wrong predictions take on average.
        if any(memlet.container in loop.writes and kind(memlet.dtype) == "f" for memlet in test.memlets):
            steps = (Seldom(tested.value, steps, source=loop.source),)
        exact: Body = (replace(loop, start=0, stop=length, step=1, body=steps),)
        if any(map(exits, loop.body)):
            exact += (IfElse(read(left.at()), (Break(),)),)
        body = (
            *(Tasklet(flag.at(), NEVER) for flag in (found, left)),
            Map((Axis(loop.name, length),), (tested,), source=loop.source),
            IfElse(read(found.at()), exact),
        )
        return For(blocks.name, 0, blocks.extent, 1, body, locals=(found.name, left.name), source=loop.source)


def _before_breaks(step: Statement, body: Body) -> Body:
    """But not before those of inner loops."""
    result: list[Statement] = []
    for each in body:
        result += (step,) if isinstance(each, Break) else ()
        result.append(with_bodies(each, functools.partial(_before_breaks, step)) if exits(each) else each)
    return tuple(result)


def _read_anyway(loop: For) -> set[Memlet]:
    """What no branch guards. The first test is made at the start of each block, so it may look up one fixed place."""
    first = next((each for each in loop.body if each.children or not each.writes <= loop.private), None)

    def moves(at: Expr) -> bool:
        return loop.name in at.symbols or any(memlet.container in loop.private for memlet in at.memlets)

    return {
        memlet
        for statement in loop.body
        for memlet in statement.loads
        if not memlet.indirections or (statement is first and not any(map(moves, memlet.indirections)))
    }


def _acts(body: Body, values: dict[str, Expr], is_safe: Callable[[Memlet], bool]) -> Expr:
    """What must hold for it to do more than set scalars. Their `values` are kept up to date while it does not."""
    test: Expr = NEVER
    for statement in body:
        own: Expr = ALWAYS
        known = KnownScalars(values).expression
        match statement if all(map(is_safe, statement.loads)) else None:
            case IfElse(condition, then, otherwise):
                condition, others = known(condition), values.copy()
                own = _either(condition, _acts(then, values, is_safe), _acts(otherwise, others, is_safe))
                values |= {k: select(condition, values[k], v) for k, v in others.items() if v is not values[k]}
            case Tasklet(Memlet(name) as output, value) if name in values and is_safe(replace(output, combine=None)):
                values[name] = apply(output.combine, values[name], known(value)) if output.combine else known(value)
                own = NEVER
        if (test := _either(test, ALWAYS, own)) is ALWAYS:
            break
    return test


def _differs(new: Expr, old: Expr) -> Expr:
    """What must hold for a scalar's new value to be another."""
    tests: dict[Expr, Expr] = {}
    for node in new.nodes():
        match node:
            case Apply(_, "select", (condition, then, otherwise)):
                tests[node] = _either(condition, tests[then], tests[otherwise])
            case Apply(dtype, "max" | "min" as function, (first, second)) if dtype == old.dtype != BOOL:
                tests[node] = _either(tests[first], ALWAYS, ~(second <= old if function == "max" else second >= old))
            case _:
                tests[node] = NEVER if node is old else ALWAYS
    return tests[new]


def _either(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    """A select among bools, in the terms of masks, and a constant if it is one."""
    if then is otherwise or condition is ALWAYS:
        return then
    if condition is NEVER:
        return otherwise
    if then is ALWAYS:
        return condition if otherwise is NEVER else condition | otherwise
    return condition & then if otherwise is NEVER else (condition & then) | (~condition & otherwise)
