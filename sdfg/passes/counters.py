"""Follows the integers of a work-item kernel that are functions of its indices, and writes out its stages.

    step = 2                                        if l < 2: s[l] += s[l + 2]
    while step > 0:                                 barrier
        if l < step: s[l] += s[l + step]    =>      if l < 1: s[l] += s[l + 1]
        barrier; step //= 2                         barrier

The accesses are then proved, and not checked and gathered. Only short loops with barriers are written out.
"""

from collections.abc import Iterable
from dataclasses import replace

from sdfg.ir.access import exits
from sdfg.ir.cost import trips
from sdfg.ir.expr import Apply, Constant, Expr, IndexValue, Read, as_index, constant, index_value
from sdfg.ir.facts import Facts
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, Break, For, IfElse, Let, Loop, Statement, Tasklet, While, walk
from sdfg.ir.rewrite import Substitute, with_bodies
from sdfg.ir.threads import Grid
from sdfg.ir.types import BOOL, INT64, View
from sdfg.ir.uniformity import has_barriers
from sdfg.passes.scope import Declarations, Rename
from sdfg.passes.simplify import Simplifier

MOST_STAGES = 16  # iterations of a loop that is written out
MOST_STATEMENTS = 400  # that they may come to

Known = dict[str, Expr]  # the values of scalars, in terms of indices alone


def follow_counters(graph: Graph, facts: Facts) -> Graph:
    def outside(body: Body, facts: Facts) -> Body:
        return tuple(visit(statement, facts) for statement in body)

    def visit(statement: Statement, facts: Facts) -> Statement:
        if not isinstance(statement, Grid):
            return facts.descend(statement, outside) if statement.has_effects else statement
        return _Follower(statement, declarations).loop(statement, {}, facts)

    if not any(statement.has_effects for statement in graph.body):
        return graph
    declarations = Declarations(graph)
    return declarations.finish(outside(graph.body, facts))


class _Values(Simplifier):
    """Rewrites one statement's own expressions."""

    def __init__(self, known: Known, facts: Facts) -> None:
        super().__init__(facts)
        self.known, self.asker = known, self

    def node(self, node: Expr) -> Expr:
        match node := super().node(node):
            case Read(memlet=memlet):
                return self.known.get(memlet.container, node) if memlet.view == View() else node
            case Apply(dtype, "shift_left" | "shift_right" as function, (Constant() as left, Constant() as right)):
                return constant(FUNCTIONS[function].reference(left.value, right.value), dtype)
        return node


def _without(known: Known, names: Iterable[str]) -> Known:
    gone = frozenset(names)
    return {name: value for name, value in known.items() if name not in gone}


class _Follower:
    def __init__(self, grid: Grid, declarations: Declarations) -> None:
        self.declarations, self.volatile = declarations, grid.volatile
        own = grid.private.difference(grid.shared, grid.volatile)
        self.scalars = {name for name in own if declarations[name].dtype in (INT64, BOOL)}
        self.homeless: list[str] = []  # the locals of the stages that are written out

    def body(self, body: Body, known: Known, facts: Facts) -> tuple[Body, Known]:
        """The new statements, which end at the first `Break` that is sure to be taken, and what is known there."""
        result: Body = ()
        for statement in body:
            new, known = self.statement(statement, known, facts)
            result += new
            if result and isinstance(result[-1], Break):
                break
        return result, known

    def statement(self, statement: Statement, known: Known, facts: Facts) -> tuple[Body, Known]:
        after = _without(known, statement.writes)
        if isinstance(statement, While):
            return self.written_out(statement, known, facts) or ((self.loop(statement, after, facts),), after)
        match statement := _Values(known, facts).statement(statement):
            case Tasklet(output, value) if output.container in self.scalars and output.view == View():
                is_index = isinstance(value, Constant | IndexValue) or (value.dtype == BOOL and not value.memlets)
                return (statement,), after | ({output.container: value} if is_index and not output.combine else {})
            case IfElse(Constant() as condition, body, otherwise):
                return self.body(body if condition.value else otherwise, known, facts)
            case Let(name, value, body) if (index := as_index(value)) is not None:
                return self.body(Substitute({name: index}).body(body), known, facts)
            case For() if stages := self.written_out(statement, known, facts):
                return stages
            case Loop():
                return (self.loop(statement, after, facts),), after
        return (facts.descend(statement, lambda body, within: self.body(body, known, within)[0]),), after

    def loop(self, loop: Loop, known: Known, facts: Facts) -> Loop:
        """It takes over the locals of the loops inside that are gone."""
        start = len(self.homeless)
        new = with_bodies(loop, lambda body: self.body(body, known, facts.within(loop))[0])
        adopted, self.homeless[start:] = self.homeless[start:], ()
        return replace(new, locals=(*new.locals, *adopted))

    def stage(self, loop: Loop) -> Body:
        """The body with locals of its own, which then need not outlive it."""
        names = {name: self.declarations.add(name, self.declarations[name].type).name for name in sorted(loop.private)}
        self.scalars.update(new for old, new in names.items() if old in self.scalars)
        self.homeless += (names[name] for name in loop.locals)
        return Rename(names).body(loop.children)

    def written_out(self, loop: For | While, known: Known, facts: Facts) -> tuple[Body, Known] | None:
        if not has_barriers(loop.body) or not loop.private.isdisjoint(self.volatile):
            return None
        if isinstance(loop, For) and not (isinstance(count := trips(loop), int) and count < MOST_STAGES):
            return None
        result: Body = ()
        for stage in range(MOST_STAGES + 1):
            if isinstance(loop, For):
                at = loop.start + stage * loop.step
                going = index_value((loop.stop - at) * loop.step) > 0
                body = Substitute({loop.name: at}).body(self.stage(loop))
            else:
                going, body = loop.condition, self.stage(loop)
            body, known = self.body((IfElse(going, body, (Break(),)),), known, facts)
            is_last = bool(body) and isinstance(body[-1], Break)
            result += body[:-1] if is_last else body
            if any(map(exits, result)) or sum(1 for _ in walk(result)) > MOST_STATEMENTS:
                return None
            if is_last:
                return result, known
        return None
