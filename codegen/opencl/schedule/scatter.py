"""Runs a loop in parallel whose iterations meet only where they store at indices that come from data.

The last must win, so each first claims its element:

    for i: y[at[i]] = x[i]      =>      map i: claims[at[i]] = 0
                                        map i: claims[at[i]] max= i, atomically
                                        map i: if claims[at[i]] == i: y[at[i]] = x[i]
"""

from dataclasses import replace

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.loops import Tally
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.context import Context, exceeds, operations
from sdfg.codegen.restructure import memlets
from sdfg.ir.access import injective
from sdfg.ir.contraction import volume
from sdfg.ir.dependence import carried
from sdfg.ir.expr import Memlet, cast, constant, index_value, read
from sdfg.ir.facts import Facts
from sdfg.ir.nodes import Body, For, IfElse, Map, Statement, Tasklet, walk
from sdfg.ir.rewrite import splice
from sdfg.ir.types import INT32, INT64, Array
from sdfg.passes.parallelize import as_map


def as_scatter(context: Context, loop: Statement, facts: Facts) -> tuple[Map, Tasklet] | None:
    """The loop as a map, and the one store that keeps it from being one."""
    stores = [s for s in walk((loop,)) if type(s) is Tasklet and s.output.indirections and not s.writes <= loop.private]
    if type(loop) is not For or len(stores) != 1 or (nest := as_map(loop)) is None:
        return None
    name = stores[0].output.container
    store = next(s for s in walk(nest.body) if isinstance(s, Tasklet) and name in s.writes)
    if sum(memlet.container == name for memlet in memlets(nest.body)) != 1:
        return None
    if any(
        not (ordered | reduced) <= {name}
        for reduced, ordered in carried(nest, facts, context.declarations.containers).values()
    ):
        return None
    output = store.output
    possible = (
        not output.combine
        and not any(statement.bound or hasattr(statement, "locals") for statement in walk(nest.body))
        and nest.writes - nest.private == {name}
        and output.view.symbols.isdisjoint(nest.bound)
        and injective(output.view, facts.within(nest))
    )
    return (nest, store) if possible and exceeds(operations((nest,), facts), tuning.SERIAL, facts) else None


def in_parallel(context: Context, nest: Map, store: Tasklet, facts: Facts) -> Body:
    def with_store(*statements: Statement) -> Map:
        return replace(nest, body=splice(nest.body, lambda old: statements if old is store else (old,)))

    output = store.output
    is_short = facts.nonnegative(2**31 - volume(nest.axes))
    dtype = INT32 if is_short else INT64
    claims = context.declarations.add(output.container, Array(dtype, output.view.shape))
    claim = Memlet(claims.name, dtype, claims.view, output.index)
    position = Array(dtype, nest.indices).view.linear(tuple(axis.at for axis in nest.axes))
    own = cast(index_value(position), dtype)
    stages = (
        with_store(Tasklet(claim, constant(0, dtype), source=store.source)),
        with_store(Tally(replace(claim, combine="max"), own, source=store.source)),
        with_store(IfElse(read(claim).eq(own), (store,), source=store.source)),
    )
    return scope(stages, (claims.name,))
