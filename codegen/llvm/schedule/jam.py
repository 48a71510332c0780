"""Runs several iterations of a map side by side, so that their inner sums share loads and hide each other's latency.

map i in 4*Q: s = 0; map k: s += a[i, k] * x[k]      =>      map i in Q: s0 = 0; s1 = 0; ...
                                                                 map k: s0 += a[i, k] * x[k]; s1 += a[i + Q, k] ...
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.choice import native_lanes
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.loops import SHORT_STRIDE
from sdfg.codegen.restructure import memlets, part
from sdfg.ir.cost import arithmetic_of, likely, trips
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv, minimum, stride_of, symbols_of
from sdfg.ir.nodes import Axis, Body, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.passes.dead_code import may_raise
from sdfg.passes.scope import Declarations, Rename

LIGHT = 12  # arithmetic in the inner loops; more than this is not waiting for memory
LEAST_TERMS = 8  # of a lane's sum; the processor overlaps shorter ones by itself
LONG_COLUMN = 64  # rows, from which the lanes gain by running along them
MOST_SUMS = 12  # of one loop, which must stay in registers


def jam(nest: Map, declarations: Declarations, facts: Facts) -> Map | None:
    """Rows as of a matrix-vector product. They lie far apart, since memory is read faster in several streams."""
    *outer, rows = nest.axes
    count = _copies(nest, declarations)
    is_repeatable = (nest.reads & nest.writes) <= nest.private  # the last rows may be done twice
    if count == 1 or not is_repeatable or not likely(rows.extent, 4 * tuning.JAMMED_ROWS, facts):
        return None
    share = ceildiv(rows.extent, count)
    last = rows.extent - share  # a length that follows a loop may be short at times
    starts = [*(facts.simplify(minimum(number * share, last)) for number in range(1, count - 1)), last]
    places = [{rows.name: start + rows.at} for start in dict.fromkeys((0, *starts))]
    return side_by_side(replace(nest, axes=(*outer, Axis(rows.name, share))), places, declarations)


def jam_in_lanes(nest: Map, declarations: Declarations, facts: Facts) -> Body | None:
    """Neighbouring iterations of a loop that each lane runs, as over the centres to which its point is compared."""
    count = _copies(nest, declarations) if len(nest.axes) == 1 and not may_raise(nest) else 1
    is_deep = any(likely(trips(loop), LEAST_TERMS, facts) for loop in nest.body if count > 1)
    if not is_deep or not facts.nonnegative(nest.axes[0].extent - 2 * count):
        return None
    (rows,) = nest.axes
    places = [{rows.name: count * rows.at + number} for number in range(count)]
    whole = side_by_side(replace(nest, axes=(Axis(rows.name, rows.extent // count),)), places, declarations)
    rest = part(nest, rows, rows.extent // count * count, rows.extent % count)
    return (whole, rest) if rest.axes[0].extent else (whole,)


def channels_together(context: Context, nest: Map, facts: Facts) -> Map | None:
    """Reductions of a few interleaved columns, as of an image's colours. The lanes can then run along the rows."""
    *outer, (name, count) = nest.axes
    loops = [statement for statement in nest.body if not isinstance(statement, Tasklet)]
    if not isinstance(count, int) or not 1 < count <= SHORT_STRIDE or not loops:
        return None
    if not all(_is_plain_reduction(loop, nest) and likely(trips(loop), LONG_COLUMN, facts) for loop in loops):
        return None
    reads = [(loop, m.linear) for loop in loops for m in memlets(loop.children) if name in m.symbols]
    are_interleaved = all(stride_of(at, name) == 1 and _is_dense(at, loop, count) for loop, at in reads)
    if not reads or not are_interleaved or count >= native_lanes(nest.body, context.cpu):
        return None
    places = [{name: channel} for channel in range(count)]
    return side_by_side(replace(nest, axes=tuple(outer)), places, context.declarations)


def _is_dense(at: Index, loop: Statement, count: int) -> bool:
    """Does the loop go from one group of so many elements straight to the next, or else stay where it is?"""
    strides = {stride_of(at, name) for name in loop.bound}
    return count in strides or strides == {0}


def _copies(nest: Map, declarations: Declarations) -> int:
    """How many iterations of its last axis are worth running together."""
    loops = [statement for statement in nest.body if not isinstance(statement, Tasklet)]
    if not loops or not all(_is_plain_reduction(loop, nest) for loop in loops):
        return 1
    arrays = [memlet.linear for memlet in memlets(tuple(loops)) if memlet.container not in nest.private]
    if (
        not any(symbols_of(at) and nest.axes[-1].name not in symbols_of(at) for at in arrays)
        or arithmetic_of(loops) > LIGHT
        or any(declarations[name].view.shape for name in nest.private)
    ):
        return 1
    return min(tuning.JAMMED_ROWS, max(MOST_SUMS // max(len(loop.writes) for loop in loops), 1))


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
