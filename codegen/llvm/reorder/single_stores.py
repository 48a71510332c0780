"""Keeps in a scalar the element that each iteration of a map writes in several places, and stores it once.

    map i: y[i] = 0; if c[i]: y[i] = f(i)      =>      map i: t = 0; if c[i]: t = f(i); y[i] = t
    map i: if c[i]: bytes[i] = 0               =>      map i: t = bytes[i]; if c[i]: t = 0; bytes[i] = t

A store under a mask or with a stride costs many cycles, and one of narrow elements takes a branch for each lane.
"""

from dataclasses import replace

from sdfg.ir.access import always_exists, injective, loop_view
from sdfg.ir.contraction import contractions
from sdfg.ir.expr import Memlet, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, IfElse, Map, Statement, Tasklet, memlets_in, walk
from sdfg.ir.rewrite import MapMemlets
from sdfg.ir.types import Scalar
from sdfg.passes.dead_code import may_raise
from sdfg.passes.scope import LoopPass

MASKABLE = 4  # bytes, from which on AVX2 stores elements under a mask


def store_once(graph: Graph, facts: Facts) -> Graph:
    return _Keeper(graph).run(facts)


def _sets(body: Body, name: str) -> bool:
    """Does every way through it write the container before it reads it?"""
    match next((each for each in body if name in each.touches), None):
        case Tasklet() as first:
            return name not in first.reads
        case IfElse(condition, then, otherwise) if all(memlet.container != name for memlet in condition.memlets):
            return _sets(then, name) and _sets(otherwise, name)
    return False


def _is_alone(element: Memlet, statement: Statement) -> bool:
    uses = (memlet for memlet in memlets_in((statement,)) if memlet.container == element.container)
    return all(replace(memlet, combine=None) == element for memlet in uses)


class _Keeper(LoopPass):
    outermost: Statement  # of those that bind the symbols at hand

    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        if not facts.ranges:
            self.outermost = statement
        nest = self.inside(statement, facts)
        if type(nest) is Map and not nest.independent:
            for name in sorted(nest.writes - nest.private):
                if element := self.element(name, nest, facts.within(nest)):
                    nest = self.through_a_scalar(element, nest)
        return (nest,)

    def element(self, name: str, nest: Map, facts: Facts) -> Memlet | None:
        """The only one of a container that an iteration touches, if it is worth keeping and safe to store."""
        stores = [memlet for each in walk(nest.body) for memlet in each.stores if memlet.container == name]
        element, container = replace(stores[0], combine=None), self.declarations[name]
        is_masked = element.dtype.itemsize < MASKABLE and any(type(s) is IfElse and name in s.writes for s in nest.body)
        if (
            not (len(stores) > 1 or is_masked)
            or not element.view.shape
            or element.index is None
            or element.indirections
        ):
            return None
        is_shown = container.role == "argument" and may_raise(nest)  # it must hold what was written before an error
        if not _is_alone(element, nest) or is_shown or any(contractions(nest)):
            return None
        if _sets(nest.body, name):
            return element
        # Its old value is stored again, so it must be one that no other iteration of any loop around can write.
        names = list(facts.ranges)
        view = loop_view(element, facts, names)
        is_own = view is not None and len(view.shape) == len(names) and injective(view, facts)
        is_safe = is_masked and is_own and _is_alone(element, self.outermost)
        return element if is_safe and always_exists(element, container, facts) else None

    def through_a_scalar(self, element: Memlet, nest: Map) -> Map:
        scalar = self.declarations.add("element", Scalar(element.dtype))
        load = () if _sets(nest.body, element.container) else (Tasklet(scalar.at(), read(element), source=nest.source),)
        body = MapMemlets((element.container,), lambda old: scalar.at(combine=old.combine)).body(nest.body)
        store = Tasklet(element, read(scalar.at()), source=nest.source)
        return replace(nest, body=(*load, *body, store), locals=(*nest.locals, scalar.name))
