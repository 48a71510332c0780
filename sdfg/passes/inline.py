"""Replaces reads of a value by the expression that made it.

    map i, j: t[i, j] = a[i] - b[j]
    map i: map j: s += t[i, j] * t[i, j]      =>      map i: map j: s += (a[i] - b[j]) * (a[i] - b[j])

A costly expression moves only if it is then evaluated no more often than before; cheap ones may be repeated.
Producers that nothing reads any more are left for `dead_code`.
"""

from dataclasses import dataclass, replace

from sdfg.ir.access import injective, locate, loop_view
from sdfg.ir.collapse import collapse
from sdfg.ir.contraction import as_contraction, volume
from sdfg.ir.cost import likely, trips
from sdfg.ir.expr import Apply, Expr, Memlet, Read, as_index, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index
from sdfg.ir.lazy import lazy
from sdfg.ir.nodes import Axis, Body, For, Map, Source, Statement, Tasklet, While, read_counts, walk
from sdfg.ir.refine import refine
from sdfg.ir.rewrite import Names, ReplaceParts, Substitute
from sdfg.ir.threads import Grid
from sdfg.ir.types import View
from sdfg.passes.simplify import Simplifier

MAX_NODES = 64  # larger expressions stay in their own tasklets, which keeps this pass linear
REPEATED = 16  # operations and loads that are worth doing again at further reads, to save a trip to memory
INDEX_ONLY = 3  # worth computing anywhere from indices alone, as a triangular mask is
PROLOGUE = 8  # worth computing while a matrix product packs its operand


@dataclass(eq=False)
class _Definition:
    """A statement after which each element of `frame` holds the tasklet's value at that index."""

    statement: Statement
    axes: tuple[Axis, ...]
    tasklet: Tasklet
    frame: View
    facts: Facts

    @lazy
    def cost(self) -> int:
        """Casts are free: a matrix product or a reduction does better to convert as it reads."""
        value = self.tasklet.value
        return value.cycles - sum(isinstance(node, Apply) and node.function == "cast" for node in value.nodes())

    def at(self, memlet: Memlet, facts: Facts) -> Expr | None:
        index = locate(memlet, self.frame, facts)
        if index is None or None in index:
            return None
        values = {axis.name: at for axis, at in zip(self.axes, index, strict=True) if at is not None and at != axis.at}
        return Substitute(values).expression(self.tasklet.value) if values else self.tasklet.value

    def through_reshape(self, memlet: Memlet, facts: Facts) -> Expr | None:
        """As `at`, also where a reshape merges axes that the producer keeps apart."""
        value = self.at(memlet, facts)
        if value is None and isinstance(self.statement, Map):
            flat = _define(collapse(self.statement, self.facts), self.facts)
            return flat.at(memlet, facts) if flat else None
        return value


def as_assignment(statement: Statement) -> tuple[tuple[Axis, ...], Tasklet] | None:
    """The axes and the tasklet of a statement that is no more than that."""
    match statement:
        case Tasklet():
            return (), statement
        case Map(axes, (Tasklet() as tasklet,), schedule=None):
            return axes, tasklet
    return None


def _define(statement: Statement, facts: Facts) -> _Definition | None:
    if (found := as_assignment(statement)) is None:
        return None
    axes, tasklet = found
    output = tasklet.output
    if output.container in tasklet.reads or len(tasklet.value.nodes()) > MAX_NODES:
        return None
    within = facts.within(statement)
    frame = loop_view(output, within, statement.bound)
    if frame is None or len(frame.shape) != len(axes) or not injective(frame, within):
        return None
    return _Definition(statement, axes, tasklet, frame, facts)


class _Available:
    """The definitions that still hold at some place, by the container that they define."""

    def __init__(self, outer: "_Available | None" = None) -> None:
        self.outer = outer
        self.definitions: dict[str, _Definition] = {}
        self.users: dict[str, list[_Definition]] = {}
        self.overwritten: set[str] = set()
        self.stale: set[_Definition] = set()

    def add(self, definition: _Definition) -> None:
        self.definitions[definition.tasklet.output.container] = definition
        for name in definition.tasklet.touches:
            self.users.setdefault(name, []).append(definition)

    def overwrite(self, names: frozenset[str]) -> None:
        self.overwritten |= names
        for name in names:
            self.stale.update(self.users.pop(name, ()))

    def get(self, name: str) -> _Definition | None:
        if definition := self.definitions.get(name):
            return None if definition in self.stale else definition
        inherited = self.outer.get(name) if self.outer else None
        return inherited if inherited and self.overwritten.isdisjoint(inherited.tasklet.touches) else None


class _Inliner:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.reads = read_counts(graph.body)
        self.volatile = {name for grid in walk(graph.body) if isinstance(grid, Grid) for name in grid.volatile}
        maps = (statement for statement in walk(graph.body) if isinstance(statement, Map) and statement.has_loops)
        self.products = {name for nest in maps if as_contraction(nest) for name in nest.writes - nest.private}
        self.depths: dict[_Definition, int] = {}
        self.moved: set[int] = set()  # the ids of producers that now stand in their only reader

    def body(self, body: Body, available: _Available, facts: Facts, loops: tuple[Statement, ...]) -> Body:
        result, snapshots = [], _snapshots(body)
        for position, statement in enumerate(body):
            statement = self.statement(self.refined(statement, available, facts), available, facts, loops)
            result.append(statement)
            stays = is_array_copy(statement) and (position in snapshots or _writes_back(statement, available))
            available.overwrite(statement.writes)
            if not stays and self.volatile.isdisjoint(statement.touches) and (definition := _define(statement, facts)):
                available.add(definition)
                self.depths[definition] = len(loops)
        ids = [id(statement) for statement in result]
        kept = tuple(statement for statement in result if id(statement) not in self.moved)
        self.moved.difference_update(ids)
        return kept

    def refined(self, statement: Statement, available: _Available, facts: Facts) -> Statement:
        """A map that is the only reader of a reshaped array takes the axes of the map that made it."""
        match statement:
            case Map(_, (Tasklet(Memlet(combine=None)) as tasklet,), schedule=None) if not statement.has_effects:
                pass
            case _:
                return statement
        for memlet in tasklet.loads:
            definition = available.get(memlet.container)
            if definition is None or self.reads[memlet.container] > 1 or memlet.indirections:
                continue
            if (
                memlet.view.shape != definition.frame.shape
                and definition.through_reshape(memlet, facts.within(statement)) is None
            ):
                finer = refine(statement, memlet, definition.frame, facts, self.names)
                loads = (load for load in finer.body[0].loads if load.container == memlet.container)
                if all(definition.at(load, facts.within(finer)) is not None for load in loads):
                    return finer
        return statement

    @lazy
    def names(self) -> Names:
        return Names.of(self.graph)

    def statement(
        self, statement: Statement, available: _Available, facts: Facts, loops: tuple[Statement, ...]
    ) -> Statement:
        def inside() -> _Available:
            scope = _Available(available)
            if isinstance(statement, Map | For | While | Grid):
                scope.overwrite(statement.writes)  # by an earlier iteration
            return scope

        own = inside() if isinstance(statement, While) else available
        loads = (m for m in statement.loads if not _is_read_anyway(m, statement, own, facts))
        found = {m: value for m in loads if (value := self.value(m, own, facts, loops)) is not None}
        nested = (*loops, statement)
        statement = facts.descend(statement, lambda body, within: self.body(body, inside(), within, nested))
        if not found:
            return statement
        statement = _ReplaceOwn({read(memlet): value for memlet, (value, _) in found.items()}).statement(statement)
        if any(as_index(value) is not None for value, _ in found.values()):
            statement = Simplifier(facts).statement(statement)  # an array of indices may become a plain index
        if isinstance(statement, Tasklet):
            sources = (*(source for _, lines in found.values() for source in lines), *statement.inlined)
            return replace(statement, inlined=tuple(dict.fromkeys(sources)))
        return statement

    def value(
        self, memlet: Memlet, available: _Available, facts: Facts, loops: tuple[Statement, ...]
    ) -> tuple[Expr, tuple[Source, ...]] | None:
        definition = available.get(memlet.container)
        if definition is None or memlet.indirections:
            return None
        tasklet, between = definition.tasklet, loops[self.depths[definition] :]
        others = self.reads[memlet.container] - (self.graph.containers[memlet.container].role == "transient")
        only = others == 0
        if definition.cost and not self.products.isdisjoint(tasklet.reads) and not (only and len(between) == 1):
            return None  # it will be the product's epilogue
        if not _worthwhile(definition, between, others, facts):
            return None
        if any(load.indirections for load in tasklet.loads) and not _is_one_to_one(memlet, between, facts):
            return None
        value = definition.through_reshape(memlet, facts)
        if value is None:
            return None
        if only:
            self.moved.add(id(definition.statement))
        else:
            self.reads.update(load.container for load in tasklet.loads)
        return value, (*tasklet.inlined, *filter(None, (tasklet.source,)))


def is_array_copy(statement: Statement) -> bool:
    match statement:
        case Map(_, (Tasklet(_, Read(memlet=memlet)),)):
            return not memlet.symbols.isdisjoint(statement.bound)
    return False


def _snapshots(body: Body) -> set[int]:
    """The places of copies that are still read after their source changes. Reading the source would only hold it up."""
    last_read: dict[str, int] = {}
    next_write: dict[str, int] = {}
    found = set()
    for position, statement in reversed(list(enumerate(body))):
        if is_array_copy(statement):
            changed = min((next_write.get(name, len(body)) for name in statement.reads), default=len(body))
            found |= {position for name in statement.writes if last_read.get(name, 0) > changed}
        last_read.update(dict.fromkeys(statement.reads - last_read.keys(), position))
        next_write.update(dict.fromkeys(statement.writes, position))
    return found


def _writes_back(copy: Statement, available: _Available) -> bool:
    """As in `t = f(a); a = t`. If nothing else reads `t`, the update may happen in place."""
    definitions = map(available.get, copy.reads)
    return any(each and not each.tasklet.reads.isdisjoint(copy.writes) for each in definitions)


def _is_read_anyway(memlet: Memlet, statement: Statement, available: _Available, facts: Facts) -> bool:
    """A stencil that needs the array's edges from memory gains nothing by computing the middle again."""
    definition = available.get(memlet.container)
    if definition is None or not definition.axes or not definition.cost:
        return False
    others = (other for other in statement.loads if other.container == memlet.container and other != memlet)
    return any(locate(other, definition.frame, facts) is None for other in others)


def _is_one_to_one(memlet: Memlet, loops: tuple[Statement, ...], facts: Facts) -> bool:
    """Does each iteration read an element of its own?"""
    names = [name for loop in loops for name in loop.bound]
    view = loop_view(memlet, facts, names)
    return view is not None and len(view.shape) == len(names) and injective(view, facts)


def _worthwhile(definition: _Definition, between: tuple[Statement, ...], others: int, facts: Facts) -> bool:
    """`others` counts the other places that need the value."""
    value, only = definition.tasklet.value, others == 0
    evaluations: Index = 1
    for loop in between:
        evaluations *= trips(loop)
    if any(memlet.indirections for memlet in value.memlets):
        # It may raise, so it has to be evaluated for every element still.
        return only and evaluations == volume(definition.axes) and all(isinstance(loop, Map) for loop in between)
    if not value.memlets and definition.cost <= (INDEX_ONLY if definition.axes else 0):
        return True
    if definition.axes and not all(isinstance(loop, Map) for loop in between):
        return False
    if definition.cost == 0 and (definition.axes or isinstance(value, Read)):
        return True
    if likely(volume(definition.axes), evaluations, facts):
        return only or (others * (definition.cost + len(value.memlets)) <= REPEATED and bool(definition.axes))
    match between:
        case (Map() as nest, Map()) if only and definition.axes and definition.cost <= PROLOGUE:
            return as_contraction(nest) is not None
    return False


class _ReplaceOwn(ReplaceParts):
    """In one statement's own expressions."""

    def body(self, body: Body) -> Body:
        return body


def inline(graph: Graph, facts: Facts) -> Graph:
    return graph.with_body(_Inliner(graph).body(graph.body, _Available(), facts, ()))
