"""Says why loops run in order, in the user's names and lines."""

import re
from collections.abc import Iterator

from sdfg.ir.access import Access, exits
from sdfg.ir.dependence import carried, crossing, placements, shared_accesses
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph
from sdfg.ir.nodes import Body, For, Loop, Map, Source, While, walk
from sdfg.ir.steering import proved


def sequential_loops(body: Body, graph: Graph, facts: Facts) -> Iterator[str]:
    for statement in body:
        if isinstance(statement, Map) and statement.steered:
            yield from proved(statement, facts, graph.containers)[1]
        is_scope = isinstance(statement, For) and statement.stop - statement.start == 1
        if isinstance(statement, For | While) and not is_scope:
            place = f" at {statement.source}" if statement.source else ""
            yield f"the loop{place} runs in order: {'; '.join(dict.fromkeys(_reasons(statement, graph, facts)))}"
        for inner, within in facts.scopes(statement):
            yield from sequential_loops(inner, graph, within)


def _reasons(loop: For | While, graph: Graph, facts: Facts) -> list[str]:
    if isinstance(loop, While):
        return ["how often it runs is known only when it ends"]
    (found,) = carried(loop, facts, graph.containers).values()
    uses = shared_accesses(loop, facts)
    reasons = [_dependence(loop, graph.containers[name], uses[name], facts) for name in sorted(set().union(*found))]
    reasons += ["it may end early"] * any(map(exits, loop.body))
    return reasons or ["it prints, or uses atomics or barriers" if loop.has_effects else "it is steered by hand"]


def _dependence(loop: For, container: Container, uses: list[Access], facts: Facts) -> str:
    pairs = (crossing(placed, loop.name, facts) for placed in placements(container, uses, facts))
    write = next(use for use in uses if use.writes)
    write, other = next(filter(None, pairs), (write, next((use for use in uses if not use.writes), write)))
    if other.writes and not other.memlet.combine:  # a read tells more than a second write
        other = next((use for use in uses if not use.writes and use.memlet == other.memlet), other)
    written, touched = (_line(loop, use) for use in (write, other))
    is_temporary = container.name.startswith("_") and container.role != "argument"
    variable = re.sub(r"#\d+$", "", container.name)  # a trace numbers the containers of one variable
    name = ("an array" if container.view.shape else "a value") if is_temporary else repr(variable)
    if not container.view.shape:
        return f"{name} is set{written} and passes from one iteration to the next"
    how = "writes" if other.writes else "reads"
    why = ", since an index comes from data" if write.memlet.indirections or other.memlet.indirections else ""
    return f"one iteration may write{written} an element of {name} that another {how}{touched}{why}"


def _line(loop: Loop, use: Access) -> str:
    """Its number alone, if it is in the loop's own file."""
    statements = (each for each in walk((loop,)) if use.memlet in (each.stores if use.writes else each.loads))
    source: Source | None = next((each.source for each in statements), None)
    if source is None:
        return ""
    return f" at line {source.line}" if loop.source and loop.source.file == source.file else f" at {source}"
