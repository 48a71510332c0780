"""Loops whose steps update whole arrays, each element from its own old value. These should make one trip to memory.

`unroll_steps` writes out a short one, so that its steps fuse with each other and with what is around them.

    for k in 2: map i: y[i] = y[i] + x[i + k]      =>      map i: y1[i] = y[i] + x[i]
                                                           map i: y[i] = y1[i] + x[i + 1]

`tabulate_steps` takes the scalar work out of a longer one, so that `parallelize` can move the loop inside its maps.

    for k: t = sin(k); map i: y[i] *= t            =>      for k: t = sin(k); table[k] = t
                                                           for k: map i: y[i] *= table[k]
"""

from dataclasses import replace

from sdfg.ir.access import exits
from sdfg.ir.cost import SHORT, iterations, likely, trips
from sdfg.ir.coverage import whole, written
from sdfg.ir.expr import read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import symbol, symbols_of
from sdfg.ir.nodes import Body, Check, For, Map, Statement, Tasklet, memlets_in
from sdfg.ir.rewrite import MapMemlets, Substitute
from sdfg.ir.types import Array
from sdfg.passes.dead_code import may_raise
from sdfg.passes.inline import is_array_copy
from sdfg.passes.parallelize import sunk
from sdfg.passes.scope import LoopPass, Rename

MOST_UNROLLED = 8  # steps
MOST_UNROLLED_ALONE = 4  # a longer loop around one assignment does as well inside its map, and a sum does better
MOST_BULK = 300  # of all the copies
MOST_TABULATED = 1 << 16  # steps


def unroll_steps(graph: Graph, facts: Facts) -> Graph:
    return _Unroller(graph).run(facts)


def tabulate_steps(graph: Graph, facts: Facts) -> Graph:
    return _Tabulator(graph).run(facts)


def _updates(loop: For, scope: LoopPass, facts: Facts) -> list[Statement]:
    """The maps of such a loop. One that also reads an element's neighbours is a stencil, and gives none."""
    maps = [statement for statement in loop.body if not isinstance(statement, Tasklet | Check)]
    if any(type(nest) is not Map or exits(nest) or any(each.children for each in nest.body) for nest in maps):
        return []
    uses = [memlet for memlet in memlets_in(loop.body) if memlet.container in loop.writes]
    is_fixed = all(loop.name not in memlet.symbols and not memlet.indirections for memlet in uses)
    is_pointwise = len({(memlet.container, memlet.linear) for memlet in uses}) == len(loop.writes)
    has_fixed_sizes = all(
        scope.declarations[name].view.symbols.isdisjoint((loop.name, *facts.ranges)) for name in loop.writes
    )
    return maps if is_fixed and is_pointwise and has_fixed_sizes else []


def _is_one_long_assignment(loop: Statement) -> bool:
    counts = []
    while isinstance(loop, For) and len(work := [each for each in loop.body if not is_array_copy(each)]) == 1:
        counts.append(iterations(loop))
        (loop,) = work
    is_short = all(isinstance(count, int) and count <= MOST_UNROLLED_ALONE for count in counts)
    return isinstance(loop, Map) and not is_short


class _Unroller(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        if _is_one_long_assignment(statement):
            return (statement,)
        loop = self.inside(statement, facts)
        if not isinstance(loop, For) or not isinstance(count := iterations(loop), int) or count > MOST_UNROLLED:
            return (loop,)
        if not 0 < count * sum(nest.bulk for nest in _updates(loop, self, facts)) <= MOST_BULK:
            return (loop,)
        return self.in_versions(sum((self.step(loop, number) for number in range(count)), ()), facts)

    def step(self, loop: For, number: int) -> Body:
        own = Rename({name: self.local(name, self.declarations[name].type).name for name in loop.locals})
        body = own.body(Substitute({loop.name: loop.start + number * loop.step}).body(loop.body))
        return tuple(map(self.declarations.with_own_locals, body))

    def in_versions(self, body: Body, facts: Facts) -> Body:
        """Each value that a container takes as a whole, but the last, gets a container of its own."""
        replaced = [self.replaced(statement, facts) for statement in body]
        current: dict[str, str] = {}
        result: list[Statement] = []
        for position, (statement, name) in enumerate(zip(body, replaced, strict=True)):
            statement = Rename(current).statement(statement)
            if name is not None:
                is_last = name not in replaced[position + 1 :]
                current[name] = name if is_last else self.local(name, self.declarations[name].type).name
                statement = _into(statement, current[name])
            result.append(statement)
        return tuple(result)

    def replaced(self, statement: Statement, facts: Facts) -> str | None:
        """The container that an assignment overwrites. An argument must show each step, in case the next one raises."""
        match statement:
            case Tasklet(output) | Map(_, (Tasklet(output),)):
                container = self.declarations[output.container]
                if container.role != "argument" and whole(container) in written(statement, container, facts):
                    return container.name
        return None


def _into(statement: Statement, name: str) -> Statement:
    if isinstance(statement, Tasklet):
        return replace(statement, output=replace(statement.output, container=name))
    assert isinstance(statement, Map)
    return replace(statement, body=(_into(statement.body[0], name),))


class _Tabulator(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        loop = self.inside(statement, facts)
        if not isinstance(loop, For) or loop.step != 1 or not self.can_part(loop, facts):
            return (loop,)
        if (perfect := sunk(loop)) is not loop:  # a table would hide a matrix product
            return (perfect,)
        scalars = frozenset[str]().union(*(each.writes for each in loop.body if not each.children))
        ahead: list[Statement] = []
        maps: list[Statement] = []
        for each in loop.body:
            if each.children:
                entries, reader = self.through_tables(each, sorted(each.reads & scalars), loop)
                ahead += entries
                maps.append(reader)
            else:
                ahead.append(each)
        return (
            replace(loop, body=tuple(ahead), locals=tuple(name for name in loop.locals if name in scalars)),
            replace(loop, body=tuple(maps), locals=tuple(name for name in loop.locals if name not in scalars)),
        )

    def through_tables(self, nest: Statement, scalars: list[str], loop: For) -> tuple[Body, Statement]:
        """The statements that note these scalars in each step, and the map that reads them there."""
        values = {name: read(self.declarations[name].at()) for name in scalars}
        tables = {name: self.local("table", Array(value.dtype, trips(loop))) for name, value in values.items()}
        entries = {name: table.at(symbol(loop.name) - loop.start) for name, table in tables.items()}
        notes = tuple(Tasklet(entries[name], value, source=nest.source) for name, value in values.items())
        return notes, MapMemlets(entries, lambda memlet: entries[memlet.container]).statement(nest)

    def can_part(self, loop: For, facts: Facts) -> bool:
        maps, graph = _updates(loop, self, facts), self.declarations.graph
        ahead, behind = Map((), tuple(each for each in loop.body if not each.children)), Map((), tuple(maps))
        if not maps or not ahead.body or not ahead.touches.isdisjoint(behind.writes) or may_raise(behind):
            return False
        # An error then comes before steps that it would have followed, which only arguments can show.
        shows_errors = may_raise(ahead) and not graph.writes.isdisjoint(graph.arguments)
        count = trips(loop)
        return (
            not shows_errors
            and not any(self.declarations[name].view.shape for name in ahead.writes)
            and symbols_of(count).isdisjoint(facts.ranges)
            and all(likely(trips(nest), SHORT + 1, facts) for nest in maps)
            and facts.nonnegative(count)
            and facts.nonnegative(MOST_TABULATED - count)
        )
