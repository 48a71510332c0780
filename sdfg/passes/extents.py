"""Computes from a loop's index the size of an array that shrinks or grows by the same amount at each step.

    size = 40                                              size = 1
    for t in 39: let n = size:                     =>      for t in 39: map j in 39 - t: ...
        map j in n - 1: ...; size = n - 1

The front end carries such a size in a scalar, which ties each step to the one before, and hides the loop's shape.
"""

from dataclasses import replace

from sdfg.ir.access import exits
from sdfg.ir.cost import iterations
from sdfg.ir.expr import Memlet, as_index, index_value
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, Poly, maximum, substitute, symbol
from sdfg.ir.nodes import Body, For, Let, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import INT64, Array, Scalar
from sdfg.passes.induction import value_after
from sdfg.passes.overflow import fits
from sdfg.passes.scope import KnownScalars, LoopPass
from sdfg.passes.simplify import Simplifier


def follow_extents(graph: Graph, facts: Facts) -> Graph:
    return _Follower(graph).run(facts)


def _is_scope(statement: Statement) -> bool:
    """As `lifetimes` makes them."""
    match statement:
        case For(name, 0, 1, 1, body):
            return not any(exits(each) or name in each.symbols for each in body)
    return False


def _unscoped(body: Body) -> Body:
    return tuple(new for old in body for new in (old.children if _is_scope(old) else (old,)))


def _bound(let: Let, scalar: Memlet, size: Index, facts: Facts) -> Index | None:
    """The symbol's value where the scalar holds this."""
    return as_index(
        Simplifier(facts).expression(KnownScalars({scalar.container: index_value(size)}).expression(let.value))
    )


class _Follower(LoopPass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.followed: set[Memlet] = set()

    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        match statement:
            case For(body=(Let(results=()) as let,)) if new := self.without_extent(statement, let, before, facts):
                return new
            case Let(results=(), loads=(scalar,)) if scalar in self.followed:
                size = value_after(scalar, before)
                if size is not None and (value := _bound(statement, scalar, size, facts)) is not None:
                    locals, body = self.dissolved(statement, value, facts)
                    self.homeless += locals
                    return self.body(body, facts)
        return (self.inside(statement, facts),)

    def without_extent(self, loop: For, let: Let, before: list[Statement], facts: Facts) -> Body:
        """Nothing, unless each step is proved to leave the size that the next one is given."""
        match let.loads:
            case (scalar,) if self.declarations[scalar.container].type == Scalar(INT64):
                uses = [each for each in _unscoped(let.body) if scalar.container in each.touches]
            case _:
                return ()
        match uses, value_after(scalar, before):
            case [Tasklet(output, value)], int() | Poly() as start if output == scalar:
                following, within = as_index(value), facts.within(loop)
            case _:
                return ()
        if following is None or any(map(exits, let.body)) or not self.declarations.is_transient(scalar.container):
            return ()
        step = within.simplify(substitute(following, {let.name: start})) - start
        if not isinstance(step, int):
            return ()
        size = start + step * ((symbol(loop.name) - loop.start) // loop.step)
        end = start + step * facts.simplify(maximum(iterations(loop), 0))
        given, left = _bound(let, scalar, size, within), substitute(following, {let.name: size})
        if given is None or not (within.equal(given, size) and within.equal(left, size + step) and fits(end, facts)):
            return ()
        self.followed.add(scalar)
        locals, body = self.dissolved(let, size, within)
        body = tuple(each for each in body if scalar.container not in each.writes)
        last = Tasklet(scalar, index_value(end), source=loop.source)
        return last, self.inside(replace(loop, body=body, locals=(*loop.locals, *locals)), facts)

    def dissolved(self, let: Let, value: Index, facts: Facts) -> tuple[list[str], Body]:
        """The locals that need a new home, and the body with a value for the symbol."""
        known = Substitute({let.name: value})
        for name in let.private:
            if let.name in (container := self.declarations[name]).view.symbols:
                view = Simplifier(facts).view(known.view(container.view))
                self.declarations.containers[name] = replace(
                    container, type=Array(container.dtype, view.shape, view.strides)
                )
        scopes = (each for each in let.body if isinstance(each, For) and _is_scope(each))
        return [name for scope in scopes for name in scope.locals], known.body(_unscoped(let.body))
