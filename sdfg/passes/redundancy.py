"""Computes each value once, and in the container where it is wanted.

s = max(x); t = max(x); u = f(s, t); result = copy(u)      =>      s = max(x); result = f(s, s)
"""

from collections import Counter
from collections.abc import Hashable

from sdfg.ir.coverage import contiguous, whole, written
from sdfg.ir.expr import Read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import product
from sdfg.ir.nodes import Body, Map, Statement, Tasklet, walk
from sdfg.passes.scope import Rename, without_unused


def merge_duplicates(graph: Graph, facts: Facts) -> Graph:
    """Common subexpressions, for statements that each define one transient."""
    writers = Counter(name for statement in graph.body for name in statement.writes)
    transients = {each.name for each in graph.declarations if each.role == "transient"}
    versions: Counter[str] = Counter()
    first: dict[Hashable, Statement] = {}  # by what is cheap to compare
    defined: dict[Hashable, str] = {}  # by all that matters
    renames: dict[str, str] = {}
    body = []
    for statement in map(Rename(renames).statement, graph.body):
        match tuple(statement.writes - statement.private):
            case (name,) if writers[name] == 1 and name in transients and not statement.has_effects:
                inputs = frozenset((read, versions[read]) for read in statement.reads - statement.private)
                outline = (graph.containers[name].type, inputs)
                if (earlier := first.setdefault(outline, statement)) is not statement:
                    defined.setdefault((outline, _anonymous(earlier)), *earlier.writes - earlier.private)
                    renamed = defined.setdefault((outline, _anonymous(statement)), name)
                    if renamed != name:
                        renames[name] = renamed
                        continue
        versions.update(statement.writes)
        body.append(statement)
    return without_unused(graph.with_body(tuple(body)))


def _anonymous(statement: Statement) -> Statement:
    written = dict.fromkeys(memlet.container for inner in walk((statement,)) for memlet in inner.stores)
    return Rename({name: f"\0{number}" for number, name in enumerate(written)}).statement(statement)


def forward_results(graph: Graph, facts: Facts) -> Graph:
    """Build in a result what would be copied into it at the end."""
    last_write = {name: position for position, statement in enumerate(graph.body) for name in statement.writes}
    users = Counter(name for statement in graph.body for name in statement.touches)
    renames: dict[str, str] = {}
    body: Body = ()
    for position, statement in enumerate(graph.body):
        match statement:
            case Map(_, (Tasklet(output, Read(memlet=memlet)),)) | Tasklet(output, Read(memlet=memlet)):
                source, target = graph.containers[memlet.container], graph.containers[output.container]
                if (
                    (source.role, target.role) == ("transient", "result")
                    and source.name not in renames
                    and users[target.name] == 1
                    and last_write.get(source.name, position) < position
                    and memlet.linear == output.linear
                    and not memlet.indirections
                    and contiguous(source.view)
                    and type(source.type) is type(target.type)
                    and facts.equal(product(source.view.shape), product(target.view.shape))
                    and whole(target) in written(statement, target, facts)
                ):
                    renames[source.name] = target.name
                    continue
        body += (statement,)
    return without_unused(graph.with_body(Rename(renames).body(body))) if renames else graph
