"""Maps that hold matrix products: which get kernels of their own, and how large or deep ones are cut."""

from collections.abc import Callable
from dataclasses import replace

from sdfg.codegen.loops import scope
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.opencl.schedule.attention import AttentionKernel
from sdfg.codegen.opencl.schedule.attention_form import as_attention
from sdfg.codegen.opencl.schedule.context import Context, exceeds
from sdfg.codegen.opencl.schedule.launches import together
from sdfg.codegen.opencl.schedule.matmul import is_tiled, product_kernel, split_depth
from sdfg.codegen.opencl.schedule.recomputing import without_array
from sdfg.codegen.opencl.schedule.tensor_cores import are_narrow, straightened
from sdfg.codegen.opencl.schedule.tiling import oriented
from sdfg.codegen.reductions import in_terms
from sdfg.codegen.restructure import Distribution, can_distribute, clamped, reduced_scalars, tile, tiles
from sdfg.ir.contraction import Contraction, as_contraction, contractions, volume
from sdfg.ir.expr import constant, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, maximum, product, symbols_of
from sdfg.ir.nodes import Axis, Body, For, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import Array


class Products:
    """`schedule` makes kernels of any map."""

    def __init__(self, context: Context, schedule: Callable[[Map, Facts], Body]) -> None:
        self.context, self.declarations, self.schedule = context, context.declarations, schedule

    def kernels(self, nest: Map, facts: Facts, has_arrays: bool) -> Body | None:
        """None if it holds no product that is worth tiles."""
        if whole := as_contraction(nest):
            if has_arrays or not is_tiled(self.context, whole, facts):
                return None
            return self.tiled(nest, oriented(whole), facts)
        if (len(nest.body) == 1 and not nest.locals) or not can_distribute(nest, self.declarations):
            return None
        if not any(self.inside(nest, statement, facts) for statement in nest.body):
            return None
        nest = self.recomputing(nest, facts)
        if attention := as_attention(self.context, nest, facts):
            return AttentionKernel(self.context, attention, facts).kernels(self.schedule)
        return self.in_slices(self.reductions_apart(nest, facts), facts)

    def reductions_apart(self, nest: Map, facts: Facts) -> Map:
        """A reduction around a product first stores its terms, since only a map without one can be taken apart."""
        body: Body = ()
        for statement in nest.body:
            stages: Body = (statement,)
            if self.inside(nest, statement, facts) and reduced_scalars(statement, self.declarations):
                assert isinstance(statement, Map)
                terms, total, arrays = in_terms(statement, self.declarations)
                stages, nest = (terms, total), replace(nest, locals=nest.locals + arrays)
            body += stages
        return replace(nest, body=body)

    def tiled(self, nest: Map, whole: Contraction, facts: Facts) -> Body:
        copies: list[Map] = []
        if are_narrow(self.context, whole.left, whole.right):
            copies, whole = straightened(self.context, whole, facts)
        size = split_depth(self.context, whole, facts)
        last = self.in_pieces(nest, whole, size, facts) if size else product_kernel(self.context, whole, facts)
        first = together(self.context, (self.schedule(copy, facts) for copy in copies), facts)
        return scope(sum((*first, last), ()), tuple(name for copy in copies for name in copy.writes))

    def inside(self, nest: Map, statement: Statement, facts: Facts) -> list[Contraction]:
        if not isinstance(statement, Map) or not symbols_of(*statement.indices).isdisjoint(nest.bound):
            return []
        return [each for each in contractions(statement, (nest,)) if is_tiled(self.context, each, facts)]

    def in_pieces(self, nest: Map, whole: Contraction, size: int, facts: Facts) -> Body:
        """Several work-groups share the depth of each tile, and a second kernel adds up their sums."""
        (first, *deeper), total = whole.depth, replace(whole.total, combine=None)
        piece, start, length = tiles(self.declarations.names.fresh("piece"), first.extent, size)
        axes = (piece, *nest.axes)
        parts = self.declarations.add("parts", Array(total.dtype, [clamped(axis.extent, facts) for axis in axes]))
        own, shift = parts.at(*(axis.at for axis in axes)), Substitute({first.name: start + first.at})
        partial = replace(
            whole,
            batch=(piece, *whole.batch),
            depth=(Axis(first.name, length), *deeper),
            left=shift.expression(whole.left),
            right=shift.expression(whole.right),
            before=(Tasklet(total, constant(0, total.dtype)),),
            after=(Tasklet(own, read(total)),),
        )
        added = replace(nest, body=(*whole.before, Map((piece,), (Tasklet(whole.total, read(own)),)), *whole.after))
        kernels = product_kernel(self.context, oriented(partial), facts) + self.schedule(added, facts)
        return scope(kernels, (parts.name,))

    def recomputing(self, nest: Map, facts: Facts) -> Map:
        """A product one tile wide reads each factor once, so it may as well compute that as read it."""
        for name in nest.locals:
            users = [p for s in nest.body if name in s.reads for p in self.inside(nest, s, facts)]
            widths = (volume(each.columns if name in _names(each)[0] else each.rows) for each in users)
            is_wide = self.declarations[name].dtype.itemsize > 2  # tensor cores copy their factors as they are
            if users and is_wide and not any(exceeds(width, max(tuning.TILE_SIDES), facts) for width in widths):
                nest = without_array(nest, name)
        return nest

    def in_slices(self, nest: Map, facts: Facts) -> Body:
        """What lies between the kernels, such as attention's scores, is kept for a slice of the map at a time."""
        kept = (self.declarations[name] for name in nest.locals if any(name in s.touches for s in nest.body))
        each: Index = sum(product(local.view.shape) * local.dtype.itemsize for local in kept) * volume(nest.axes[1:])
        first, most = nest.axes[0], tuning.BETWEEN_KERNELS
        if not exceeds(first.extent * each, most, facts):
            return self.apart(nest, facts)
        if len(nest.axes) > 1 and exceeds(each, most, facts):
            rest = self.in_slices(replace(nest, axes=nest.axes[1:]), facts.within((first,)))
            return (For(first.name, 0, first.extent, 1, rest),)
        slices, inner = tile(nest, first, facts.simplify(maximum(most // maximum(each, 1), 1)), self.declarations)
        return (For(slices.name, 0, slices.extent, 1, self.apart(inner, facts.within((slices,)))),)

    def apart(self, nest: Map, facts: Facts) -> Body:
        parts = Distribution(nest, self.declarations, nest.indices, False, lambda s: bool(self.inside(nest, s, facts)))
        return parts.body(lambda part: self.schedule(part, facts))


def _names(each: Contraction) -> tuple[set[str], ...]:
    return tuple({memlet.container for memlet in factor.memlets} for factor in (each.left, each.right))
