"""Runs several rows of a matrix-vector product side by side.

    map i in 4*Q: s = 0; map k: s += a[i, k] * x[k]      =>      map i in Q: s0 = 0; s1 = 0; ...
                                                                     map k: s0 += a[i, k] * x[k]; s1 += a[i + Q, k] ...

The rows share the loads of the vector. They lie far apart, since memory is read faster in several streams than in one.
"""

from collections.abc import Sequence
from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.restructure import memlets
from sdfg.ir.cost import arithmetic_of
from sdfg.ir.facts import Facts
from sdfg.ir.index import ceildiv, symbols_of
from sdfg.ir.nodes import Axis, Body, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.passes.scope import Declarations, Rename

LIGHT = 12  # arithmetic in the inner loops; more than this is not waiting for memory


def jam(nest: Map, declarations: Declarations, facts: Facts) -> Map | None:
    *outer, rows = nest.axes
    loops = [statement for statement in nest.body if not isinstance(statement, Tasklet)]
    if not loops or not all(_is_plain_reduction(loop, nest) for loop in loops):
        return None
    arrays = [memlet.linear for memlet in memlets(tuple(loops)) if memlet.container not in nest.private]
    if (
        not any(symbols_of(at) and rows.name not in symbols_of(at) for at in arrays)
        or arithmetic_of(loops) > LIGHT
        or any(declarations[name].view.shape for name in nest.private)
        or not (nest.reads & nest.writes) <= nest.private  # the last rows may be done twice
        or not facts.nonnegative(rows.extent - 4 * tuning.JAMMED_ROWS)
    ):
        return None
    share, one = ceildiv(rows.extent, tuning.JAMMED_ROWS), Map((), nest.body, locals=nest.locals)
    copies = []
    for number in range(tuning.JAMMED_ROWS):
        start = number * share if number < tuning.JAMMED_ROWS - 1 else rows.extent - share
        names = {name: declarations.add(name, declarations[name].type).name for name in sorted(nest.private)}
        copies.append(Rename(names).statement(Substitute({rows.name: start + rows.at}).statement(one)))
    return replace(_zipped(copies), axes=(*outer, Axis(rows.name, share)), source=nest.source)


def _is_plain_reduction(loop: Statement, nest: Map) -> bool:
    flat = isinstance(loop, Map) and all(isinstance(statement, Tasklet) for statement in loop.body)
    return flat and loop.writes <= nest.private and symbols_of(*loop.indices).isdisjoint(nest.bound)


def _zipped(copies: Sequence[Statement]) -> Map:
    """One map that runs the statements of equally built maps in turn."""
    nests = [copy for copy in copies if isinstance(copy, Map)]
    body: Body = ()
    for alike in zip(*(nest.body for nest in nests), strict=True):
        body += (_zipped(alike),) if isinstance(alike[0], Map) else alike
    return replace(nests[0], body=body, locals=tuple(name for nest in nests for name in nest.locals))
