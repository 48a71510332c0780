"""Gives each local the largest size that any iteration needs, so that later passes may shift, tile and rename loops.

    for i in N: local t[i]; ...      =>      for i in N: local t[N - 1]; ...

Memlets keep their own views. Afterwards a container's size uses no symbol but a call's, or one that comes from data.
"""

from dataclasses import replace
from functools import reduce

from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Atom, Index, maximum, product, terms_of, total
from sdfg.ir.nodes import Body, Loop
from sdfg.ir.types import Array


def fix_local_sizes(graph: Graph, facts: Facts) -> Graph:
    containers = dict(graph.containers)

    def visit(body: Body, facts: Facts) -> None:
        for statement in (statement for statement in body if statement.private):
            for inner, within in facts.scopes(statement):
                for name in statement.locals if isinstance(statement, Loop) else ():
                    local = containers[name]
                    if not local.view.symbols.isdisjoint(within.ranges):
                        shape = [_largest(size, within) for size in local.view.shape]
                        containers[name] = replace(local, type=Array(local.dtype, shape))
                visit(inner, within)

    visit(graph.body, facts)
    return replace(graph, declarations=tuple(containers.values()))


def _largest(size: Index, facts: Facts) -> Index:
    bound = facts.highest(size, (name for name, ends in facts.ranges.items() if None not in ends))
    bound = _magnitude(size, facts) if bound is None else bound
    return max(bound, 0) if isinstance(bound, int) else bound


def _magnitude(index: Index, facts: Facts) -> Index:
    """A crude bound on the absolute value, which always exists."""

    def of_atom(atom: Atom) -> Index:
        parts = atom.operands or [end for end in facts.ranges.get(atom.name, ()) if end is not None]
        if not parts:
            return maximum(atom.poly, -atom.poly)
        return reduce(maximum, (_magnitude(part, facts) for part in parts))

    return total(abs(scale) * product(map(of_atom, monomial)) for monomial, scale in terms_of(index))
