"""Runs several rows of a matrix-vector product side by side.

    map i in 4*Q: s = 0; map k: s += a[i, k] * x[k]      =>      map i in Q: s0 = 0; s1 = 0; ...
                                                                     map k: s0 += a[i, k] * x[k]; s1 += a[i + Q, k] ...

The rows share the loads of the vector. They lie far apart, since memory is read faster in several streams than in one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.restructure import memlets
from sdfg.ir.cost import arithmetic_of, likely
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv, minimum, symbols_of
from sdfg.ir.nodes import Axis, Body, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.passes.scope import Declarations, Rename

LIGHT = 12  # arithmetic in the inner loops; more than this is not waiting for memory
MOST_SUMS = 12  # of one loop, which must stay in registers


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
        or not likely(rows.extent, 4 * tuning.JAMMED_ROWS, facts)
    ):
        return None
    count = min(tuning.JAMMED_ROWS, max(MOST_SUMS // max(len(loop.writes) for loop in loops), 1))
    share = ceildiv(rows.extent, count)
    last = rows.extent - share  # a length that follows a loop may be short at times
    starts = [*(facts.simplify(minimum(number * share, last)) for number in range(1, count - 1)), last]
    places = [{rows.name: start + rows.at} for start in dict.fromkeys((0, *starts))]
    return side_by_side(replace(nest, axes=(*outer, Axis(rows.name, share))), places, declarations)


def side_by_side(nest: Map, places: Sequence[Mapping[str, Index]], declarations: Declarations) -> Map:
    """The map with its body once for each set of values for some symbols. The copies share their inner loops."""
    one, copies = Map((), nest.body, locals=nest.locals), []
    for place in places:
        names = {name: declarations.add(name, declarations[name].type).name for name in sorted(nest.private)}
        copies.append(Rename(names).statement(Substitute(place).statement(one)))
    return replace(_zipped(copies), axes=nest.axes, source=nest.source)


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
