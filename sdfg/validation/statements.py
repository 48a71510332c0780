"""What must hold of statements: their types, their symbols' scopes, and the order of their reads and writes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from sdfg.errors import GraphError
from sdfg.ir.access import span
from sdfg.ir.dependence import ruled_out
from sdfg.ir.expr import Apply, Constant, Expr, IndexValue, Memlet, Read, apply, bitcast, cast, select
from sdfg.ir.facts import Facts
from sdfg.ir.functions import COMBINERS, FUNCTIONS
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Poly, product, symbols_of
from sdfg.ir.nodes import (
    ERRORS,
    LARGEST_TILE,
    Block,
    Break,
    Check,
    For,
    IfElse,
    Let,
    LibraryNode,
    Loop,
    Map,
    Schedule,
    Source,
    Statement,
    Tasklet,
    While,
    walk,
)
from sdfg.ir.printer import format_header
from sdfg.ir.threads import Atomic, Barrier, Discard, Grid
from sdfg.ir.types import BOOL, INT64, DType, View, kind
from sdfg.library import check_node
from sdfg.validation.declarations import call_symbols, check_name
from sdfg.validation.races import Touch, find_race
from sdfg.validation.threads import check_thread_statement

LONGEST_QUOTE = 300  # characters of a statement in a message


class StatementError(GraphError):
    """A fault that knows its statement, so that a loader can say where in the file that stands."""

    statement: Statement


def located(fault: object, node: str, source: Source | None) -> str:
    quote = node if len(node) <= LONGEST_QUOTE else node[:LONGEST_QUOTE] + "..."
    return f"{fault}\n  in {quote}" + (f"\n  at {source}" if source else "")


@dataclass(frozen=True)
class _Place:
    """What surrounds a statement."""

    facts: Facts
    symbols: frozenset[str]
    locals: Mapping[str, frozenset[str]] = field(default_factory=dict)  # with the symbols that their sizes may use
    loops: tuple[Loop, ...] = ()
    carried: frozenset[str] = frozenset()  # what earlier iterations may have written, where the first may be skipped
    in_branch: bool = False


def check_statements(graph: Graph) -> None:
    checker = _Checker(graph)
    checker.visit(graph.body, _Place(checker.facts, checker.sizes))
    for name in graph.results:
        if not checker.is_defined(graph.containers[name], checker.facts):
            raise GraphError(f"the result {name!r} is never written. Add a memlet to it")
    for name in sorted(checker.binders.keys() & graph.symbol_names):
        fault = f"{name!r} is both a size of the graph and the index of a loop. Rename one of them"
        raise GraphError(located(fault, format_header(checker.binders[name]), checker.binders[name].source))


class _Checker:
    def __init__(self, graph: Graph) -> None:
        self.containers = graph.containers
        self.binders = {name: statement for statement in walk(graph.body) for name in statement.bound}
        self.sizes = call_symbols(graph) - self.binders.keys()
        self.private = frozenset[str]().union(*(statement.private for statement in graph.body))
        self.late_results = graph.late_results
        self.made: dict[str, frozenset[str]] = {}  # those of them so far, with the symbols that their sizes may use
        self.facts = Facts(margin for margin, _ in graph.requirements)
        self.written: set[str] = set()
        self.typed: set[Expr] = set()

    def is_defined(self, container: Container, facts: Facts) -> bool:
        """An empty container needs no write. Nor does a read that never runs, whose writer a pass may have dropped."""
        if container.name in self.written or container.role in ("argument", "constant"):
            return True
        return ruled_out([size - 1 for size in container.view.shape], facts)

    def visit(self, body: Iterable[Statement], place: _Place) -> None:
        for statement in body:
            try:
                self._check_form(statement, place)
                check_thread_statement(statement, place.loops, self.containers)
                if not isinstance(statement, Barrier):
                    self._check_uses(statement, place)
                self._descend(statement, place)
            except StatementError:
                raise
            except GraphError as fault:
                error = StatementError(located(fault, _quote(statement), statement.source))
                error.statement = statement
                raise error from fault.__cause__

    def _descend(self, statement: Statement, place: _Place) -> None:
        match statement:
            case Block():
                self.visit(statement.body, place)
            case IfElse():
                for body, facts in place.facts.scopes(statement):
                    self.visit(body, replace(place, facts=facts, carried=_carried(place.loops), in_branch=True))
            case Discard(name):
                self.written.add(name)
            case Let():
                self._check_made(statement, place)
                self.visit(statement.body, _binding(statement, place))
            case Loop():
                self.written.difference_update(statement.locals)
                self.written.update(statement.shared if isinstance(statement, Grid) else ())
                inner = replace(
                    _binding(statement, place),
                    locals={**place.locals, **dict.fromkeys(statement.locals, place.symbols.union(statement.bound))},
                    loops=(*place.loops, statement),
                    carried=_carried(place.loops),
                    in_branch=place.in_branch or isinstance(statement, While),
                )
                self.visit(statement.children, inner)
        if isinstance(statement, Map) and not statement.independent and (race := find_race(statement, place.facts)):
            raise GraphError(_describe_race(statement, *race))

    def _check_made(self, let: Let, place: _Place) -> None:
        """The results that it gives their sizes."""
        for name in (name for name, symbol in self.late_results.items() if symbol == let.name):
            runs_once = all(isinstance(loop, For) and (loop.start, loop.stop) == (0, 1) for loop in place.loops)
            if not runs_once or name in self.made:
                raise GraphError(f"{let.name!r} is a size of the result {name!r}, so bind it once, outside all loops")
            self._check_symbols(self.containers[name].view.symbols, _binding(let, place))
            self.made[name] = place.symbols.union(let.bound)

    def _check_form(self, statement: Statement, place: _Place) -> None:
        match statement:
            case LibraryNode():
                check_node(statement, place.facts)
            case Tasklet(output, value):
                _expect(value, output.dtype, f"the connector 'out', which writes to {output.container!r},")
            case While(condition) | IfElse(condition) | Check(condition):
                _expect(condition, BOOL, "a condition")
            case Let(_, value):
                _expect(value, INT64, "the value of a symbol")
            case For(step=step) if not isinstance(step, int) or step == 0:
                raise GraphError(f"a loop's step must be an integer other than 0; got {step}")
            case Block(body) if not all(isinstance(node, Tasklet | LibraryNode) for node in body):
                raise GraphError("a block holds only tasklets and library nodes")
            case Map(schedule=Schedule() as schedule):
                if any(isinstance(loop, Grid) for loop in place.loops):
                    raise GraphError("a map in a work-item kernel cannot have a schedule")
                _check_schedule(schedule, statement.bound)
            case Break() if not place.loops or isinstance(place.loops[-1], Map | Grid):
                raise GraphError("break_ must stand in a loop or while_, and cannot leave a map")
        if isinstance(statement, Check) and statement.error not in ERRORS:
            raise GraphError(f"a check raises one of {', '.join(ERRORS)}; got {statement.error!r}")
        if isinstance(statement, Check) and [each.dtype for each in statement.bounds] not in ([], [INT64, INT64]):
            raise GraphError("the bounds of a check are an index and a size, both of int64")
        for name in statement.bound:
            check_name(name, "an index")
            if name in place.symbols or statement.bound.count(name) > 1:
                raise GraphError(f"the index {name!r} hides another of that name. Rename one of them")
        for name in statement.locals if isinstance(statement, Loop) else ():
            if self._container(name).role != "transient" or name in place.locals:
                raise GraphError(f"the local {name!r} must be a transient, and not also a local of an outer loop")

    def _check_uses(self, statement: Statement, place: _Place) -> None:
        self._check_symbols(symbols_of(*statement.indices), place)
        for expression in statement.expressions:
            self._check_expression(expression)
            self._check_symbols(expression.symbols, place)
        for memlets, writes in ((statement.loads, False), (statement.stores, True)):
            for memlet in memlets:
                try:
                    self._check_memlet(memlet, place, whole=isinstance(statement, LibraryNode))
                    plain = replace(memlet, combine=None) if isinstance(statement, Atomic) and writes else memlet
                    (self._check_store if writes else self._check_load)(plain, place)
                except GraphError as fault:
                    raise GraphError(f"{_connector(statement, memlet, writes)}{fault}") from None

    def _check_symbols(self, names: frozenset[str], place: _Place) -> None:
        for name in sorted(names - place.symbols):
            if name not in self.binders:
                raise GraphError(f"the symbol {name!r} is undeclared: no argument, loop or node gives it a value")
            binder = self.binders[name]
            where = format_header(binder) + (f" at {binder.source}" if binder.source else "")
            raise GraphError(f"the symbol {name!r} is undeclared here: it has a value only in the body of {where}")

    def _check_expression(self, expression: Expr) -> None:
        for node in expression.nodes():
            if node not in self.typed and not _is_well_typed(node):
                raise GraphError(f"{node} is not a valid expression of the dtype {node.dtype.name}")
            self.typed.add(node)

    def _container(self, name: str) -> Container:
        if name not in self.containers:
            raise GraphError(f"there is no container {name!r}. Declare it with add_container")
        return self.containers[name]

    def _check_memlet(self, memlet: Memlet, place: _Place, whole: bool) -> None:
        name, view, container = memlet.container, memlet.view, self._container(memlet.container)
        if memlet.dtype != container.dtype:
            raise GraphError(f"the memlet has the dtype {memlet.dtype.name}, but {name!r} is {container.type}")
        if len(view.strides) != len(view.shape) or any(isinstance(size, int) and size < 0 for size in view.shape):
            raise GraphError(f"a view needs a stride for each size, and no negative size; got {view}")
        if whole and memlet.index is not None:
            raise GraphError("a library node's memlet covers its whole view, so it takes no index. Give it offset=")
        if not whole and (memlet.index is None or len(memlet.index) != len(view.shape)):
            raise GraphError(f"expected {len(view.shape)} indices into {name!r}; got {memlet.index}")
        for at in memlet.indirections:
            _expect(at, INT64, f"an index into {name!r}")
        if name in self.private and name not in place.locals:
            raise GraphError(f"{name!r} is local to a loop, and used outside it. Declare it before the loop")
        self._check_symbols(memlet.symbols | container.view.symbols, place)
        for early in sorted(container.view.symbols - place.locals.get(name, self.made.get(name, self.sizes))):
            raise GraphError(f"the size of {name!r} uses {early!r}, which has no value yet where {name!r} is declared")
        if not place.in_branch:
            _check_constant_bounds(memlet, container)

    def _check_load(self, memlet: Memlet, place: _Place) -> None:
        name = memlet.container
        if memlet.combine:
            raise GraphError(f"only a memlet that writes can combine; this one reads {name!r}")
        if name not in place.carried and not self.is_defined(self.containers[name], place.facts):
            advice = "Write it earlier (a block runs where add_block was called), or make it an argument"
            raise GraphError(f"{name!r} is read, but never written before that. {advice}")

    def _check_store(self, memlet: Memlet, place: _Place) -> None:
        name, combine = memlet.container, memlet.combine
        if self.containers[name].role == "constant":
            raise GraphError(f"the constant {name!r} cannot be written. Copy it to a transient")
        if combine is not None and combine not in COMBINERS:
            raise GraphError(f"combine must be one of {', '.join(COMBINERS)}; got {combine!r}")
        if combine is not None and kind(memlet.dtype) not in FUNCTIONS[combine].kinds:
            raise GraphError(f"combine={combine!r} does not take the dtype {memlet.dtype.name} of {name!r}")
        self.written.add(name)


def _binding(statement: Statement, place: _Place) -> _Place:
    return replace(place, facts=place.facts.within(statement), symbols=place.symbols.union(statement.bound))


def _carried(loops: Iterable[Loop]) -> frozenset[str]:
    return frozenset[str]().union(*(loop.writes - loop.private for loop in loops))


def _expect(value: Expr, dtype: DType, what: str) -> None:
    if value.dtype != dtype:
        raise GraphError(f"{what} expects the dtype {dtype.name}; got {value.dtype.name}. Add a cast")


def _is_well_typed(node: Expr) -> bool:
    match node:
        case Constant(dtype, bits):
            return 0 <= bits < (2 if dtype == BOOL else 256**dtype.itemsize)
        case IndexValue(dtype, index):
            return dtype == INT64 and isinstance(index, Poly)
        case Read(dtype, memlet):
            return dtype == memlet.dtype
        case Apply(dtype, "cast", (operand,)):
            return operand.dtype == dtype or cast(operand, dtype) is node
        case Apply(dtype, "bitcast", (operand,)):
            return bitcast(operand, dtype) is node
        case Apply(_, "select", (condition, then, otherwise)):
            return select(condition, then, otherwise) is node
        case Apply(_, function, operands):
            return apply(function, *operands) is node
    return False


def _check_constant_bounds(memlet: Memlet, container: Container) -> None:
    view = memlet.view
    if 0 in view.shape:
        return
    for at, size in zip(memlet.index or (), view.shape, strict=False):
        if isinstance(at, int) and (at < 0 or (isinstance(size, int) and at >= size)):
            raise GraphError(f"the index {at} is out of bounds for {container.name!r}, which is {container.type}")
    if memlet.index is None and view != container.view and container.view == View.dense(container.view.shape):
        first, last = span(view)
        margins = (first, product(container.view.shape) - 1 - last)
        if not view.symbols and any(isinstance(margin, int) and margin < 0 for margin in margins):
            raise GraphError(f"the view {memlet} reaches outside {container.name!r}, which is {container.type}")


def _connector(statement: Statement, memlet: Memlet, writes: bool) -> str:
    if isinstance(statement, LibraryNode):
        side = statement.outputs if writes else statement.inputs
        return next(f"on the connector {name!r}: " for name, other in side if other is memlet)
    return "on the connector 'out': " if writes else ""


def _quote(statement: Statement) -> str:
    try:
        return format_header(statement)
    except (ValueError, TypeError, OverflowError, IndexError):  # the fault may be one that printing relies on too
        return f"a {type(statement).__name__}"


def _check_schedule(schedule: Schedule, axes: tuple[str, ...]) -> None:
    """Only its form. Whether it is safe is proved when the map is compiled."""
    if schedule.on(axes) != schedule or len(dict(schedule.tiles)) < len(schedule.tiles):
        raise GraphError("a schedule may name only the axes of its map, and tile each once")
    if not all(1 <= size <= LARGEST_TILE for _, size in schedule.tiles):
        raise GraphError(f"a tile's size must be from 1 to {LARGEST_TILE}")


def _describe_race(loop: Map, *touches: Touch) -> str:
    parts = []
    for iteration, access in touches:
        where = ", ".join(f"{name}={value}" for name, value in zip(loop.bound, iteration, strict=True))
        line = f" ({access.statement.source})" if access.statement.source else ""
        parts.append(f"iteration {where} {'writes' if access.writes else 'reads'} {access.memlet}{line}")
    return (
        f"the iterations of this map race on {touches[0].access.memlet.container!r}: {' and '.join(parts)}, which is "
        "the same element. Use a loop, write with combine=, or declare a transient inside the map"
    )
