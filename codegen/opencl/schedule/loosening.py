"""Finds the sequential loops, at any depth, that threads can share after all."""

import functools

from sdfg.codegen.opencl.schedule.compaction import as_compaction
from sdfg.codegen.opencl.schedule.context import Context
from sdfg.codegen.opencl.schedule.tallies import as_tallies
from sdfg.ir.contraction import volume
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index
from sdfg.ir.nodes import Body, For, Map
from sdfg.ir.threads import Grid


def loosened(context: Context, body: Body, facts: Facts, threads: Index = 1) -> Body:
    """`threads` already run side by side, in the maps around the body."""
    result: Body = ()
    for statement in body:
        if isinstance(statement, For):
            tallies = as_tallies(context, statement, facts, threads)
            found = tallies or as_compaction(context, statement, result, facts)
            statement = found or statement
        if statement.has_loops and not isinstance(statement, Grid):
            inside = threads * volume(statement.axes) if isinstance(statement, Map) else threads
            statement = facts.descend(statement, functools.partial(loosened, context, threads=inside))
        result += (statement,)
    return result
