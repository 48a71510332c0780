"""Sorts the statements outside maps: those that the host runs, those that share one work-group, and all others.

A scalar that depends on no array, such as a time or a count of steps, stays on the host. Loops on it never wait for the
device, and kernels get it by value.
"""

from collections.abc import Iterator

from sdfg.codegen.opencl.emit.python import has_python
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, exceeds, operations
from sdfg.codegen.opencl.schedule.scatter import as_scatter
from sdfg.codegen.opencl.schedule.storage import local_sizes
from sdfg.codegen.opencl.schedule.teams import as_shared, can_cooperate, shared_loops
from sdfg.codegen.restructure import reduced_scalars
from sdfg.ir.access import exits
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.nodes import Body, Check, For, IfElse, Let, LibraryNode, Map, Statement, Tasklet, While, walk
from sdfg.ir.threads import Grid

MOST_PARAMETERS = 64  # OpenCL promises room for 128, and symbols need some


class Units:
    """`on_host` are the scalars that the host holds: `numbers`, which are arguments, and some transients."""

    def __init__(self, context: Context, body: Body, facts: Facts, numbers: frozenset[str], optimize: bool) -> None:
        self.context, self.optimize, self.on_host = context, optimize, numbers
        if optimize:
            self._keep_on_host(list(self._outermost(body, facts)))

    def _outermost(self, body: Body, facts: Facts) -> Iterator[Statement]:
        """The statements inside the host's own loops and branches."""
        for statement in body:
            is_control = isinstance(statement, For | While | IfElse | Let) and not self.joins(statement, facts)
            if is_control and not as_scatter(self.context, statement, facts):
                for inner, within in facts.scopes(statement):
                    yield from self._outermost(inner, within)
            else:
                yield statement

    def _keep_on_host(self, statements: list[Statement]) -> None:
        self.on_host |= {s.output.container for s in statements if type(s) is Tasklet and self._is_scalar(s.output)}
        while lost := [s.writes for s in statements if s.writes & self.on_host and not self._runs_on_host(s)]:
            self.on_host = self.on_host.difference(*lost)

    def _is_scalar(self, memlet: Memlet) -> bool:
        container = self.context.declarations[memlet.container]
        return container.role == "transient" and not container.view.shape and not memlet.indirections

    def _runs_on_host(self, statement: Statement) -> bool:
        return type(statement) is Tasklet and statement.writes <= self.on_host and self.knows(statement.value)

    def _missing(self, value: Expr) -> list[Memlet] | None:
        """What the host has to fetch to compute a value, if it can."""
        fetched = [memlet for memlet in value.memlets if memlet.container not in self.on_host or memlet.indirections]
        return fetched if all(map(has_python, value.nodes())) and all(map(self._is_scalar, fetched)) else None

    def knows(self, value: Expr) -> bool:
        """Can the host compute it without the device?"""
        return self._missing(value) == []

    def can_fetch(self, value: Expr) -> bool:
        """Can it do so after reading at most one scalar?"""
        missing = self._missing(value)
        return missing is not None and len(missing) <= 1

    def joins(self, statement: Statement, facts: Facts) -> bool:
        """Can it share one work-group with its neighbours?"""
        context = self.context
        if isinstance(statement, Check):
            return not self.knows(statement.condition)
        if exits(statement) or any(isinstance(s, LibraryNode | Grid) for s in walk((statement,))):
            return False
        if any(isinstance(inner, Let) and inner.results for inner in walk((statement,))):  # only the host allocates
            return False
        if not statement.children:
            return not self._runs_on_host(statement)
        if local_sizes(context, Map((), (statement,)), facts) is None:
            return False
        if not self.optimize:
            return True
        if as_shared(context, statement, facts):
            return bool(reduced_scalars(statement, context.declarations))
        if any(as_scatter(context, s, within) for s, within in _with_facts((statement,), facts)):
            return False
        loops = list(shared_loops(context, (statement,), facts))
        limit = tuning.ONE_GROUP if can_cooperate(context, (statement,)) else tuning.ONE_GROUP // context.group
        return not any(exceeds(operations((loop.nest,), loop.facts), limit, loop.facts) for loop in loops)

    def of(self, body: Body, facts: Facts) -> Body:
        """The statements, with each run of those that can share one work-group as a map without axes."""
        units: list[Statement] = []
        run: list[Statement] = []
        for statement in body:
            if self.joins(statement, facts):
                run.append(statement)
                continue
            if not self._runs_on_host(statement) or any(statement.writes & earlier.reads for earlier in run):
                units += _in_runs(tuple(run))
                run = []
            units.append(statement)
        return (*units, *_in_runs(tuple(run)))


def _in_runs(body: Body) -> Iterator[Map]:
    """Maps without axes, each of which touches no more containers than a kernel can take."""
    start, touched = 0, frozenset[str]()
    for position, statement in enumerate(body):
        shared = statement.touches - statement.private
        if position > start and len(touched | shared) > MOST_PARAMETERS:
            yield Map((), body[start:position])
            start, touched = position, frozenset()
        touched |= shared
    if body:
        yield Map((), body[start:])


def _with_facts(body: Body, facts: Facts) -> Iterator[tuple[Statement, Facts]]:
    """The statements outside maps."""
    for statement in body:
        yield statement, facts
        for inner, within in facts.scopes(statement) if not isinstance(statement, Map) else ():
            yield from _with_facts(inner, within)
