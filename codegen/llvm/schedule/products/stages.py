"""Takes a product in two stages where that saves work or gives the threads more to share.

The first stage leaves plain sums in an array, and the second runs the epilogue on them.

    symmetric      half[i, j] = x[i] . x[j], for j >= i         y[i, j] = half[i, j] if j >= i else half[j, i]
    deep           parts[c, i, j] = the sum over chunk c        y[i, j] = the sum of parts[:, i, j]
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.products.block import Block
from sdfg.codegen.llvm.schedule.products.loops import block_loops
from sdfg.codegen.llvm.schedule.products.plan import Product, plans
from sdfg.codegen.llvm.schedule.products.rows import AtRow
from sdfg.codegen.llvm.schedule.threads import share
from sdfg.codegen.loops import scope
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.restructure import tiles
from sdfg.ir.contraction import Contraction, volume
from sdfg.ir.cost import likely
from sdfg.ir.expr import Memlet, constant, index_value, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import ceildiv
from sdfg.ir.nodes import Axis, Body, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import Array

if TYPE_CHECKING:
    from sdfg.codegen.llvm.schedule.nests import Scheduler


def multiply(scheduler: Scheduler, found: Contraction, facts: Facts, threads: bool) -> Body:
    if not _is_symmetric(found) or not _is_worth_halving(found, facts):
        return _multiply(scheduler, found, facts, threads, upper=False)
    (row,), (column,), batch = found.rows, found.columns, tuple(axis.at for axis in found.batch)
    half = _sums(scheduler, found, ())
    above, below = half.at(*batch, row.at, column.at), half.at(*batch, column.at, row.at)
    first = _multiply(scheduler, _into(found, above), facts, threads, upper=True)
    mirrored = Tasklet(found.total, select(index_value(column.at) >= index_value(row.at), read(above), read(below)))
    return scope(first + scheduler.nest(_finished(found, mirrored), facts, threads), (half.name,))


def _is_symmetric(found: Contraction) -> bool:
    match found.rows, found.columns:
        case (row,), (column,) if row.extent == column.extent:
            left, right = (AtRow((axis,), row.at, {}) for axis in (row, column))
            return left.expression(found.left) is right.expression(found.right)
    return False


def _is_worth_halving(found: Contraction, facts: Facts) -> bool:
    depth_bytes = volume(found.depth) * found.total.dtype.itemsize
    return likely(depth_bytes, tuning.HALVED_DEPTH_BYTES, facts) and likely(
        volume(found.rows), tuning.HALVED_ROWS, facts
    )


def _multiply(scheduler: Scheduler, found: Contraction, facts: Facts, threads: bool, upper: bool) -> Body:
    """With `upper`, the sums are wanted only where the column is at least the row."""
    ways = plans(found, scheduler.cpu, facts, scheduler.packer)
    product = min((way for way in ways if not upper or way.of.rows == found.rows), key=Product.cycles)
    work = product.work(volume(found.batch + found.rows + found.columns))
    threads = threads and not (isinstance(work, int) and work < 2 * tuning.GRAIN)  # else the blocks see to it
    if threads and _is_deep(product):
        return _in_chunks(scheduler, product.of, facts, upper)
    return block_loops(Block(product, upper, threads, scheduler.declarations, scheduler.body))


def _is_deep(product: Product) -> bool:
    """Threads that shared so few rows and columns would all read most of both operands."""
    of, facts = product.of, product.facts
    return (
        product.panels is None
        and likely(volume(of.depth), tuning.FEW_PIECES * tuning.LEAST_DEPTH, facts)
        and likely(of.depth[0].extent, tuning.FEW_PIECES, facts)
        and not likely(volume(of.batch), tuning.FEW_PIECES, facts)
        and all(likely(volume(of.depth), tuning.FEW_PIECES * volume(side), facts) for side in (of.rows, of.columns))
    )


def _in_chunks(scheduler: Scheduler, found: Contraction, facts: Facts, upper: bool) -> Body:
    (first, *inner), names = found.depth, scheduler.declarations.names
    many = likely(volume(found.depth), 4 * tuning.CHUNKS * tuning.LEAST_DEPTH, facts)
    size = ceildiv(first.extent, tuning.CHUNKS if many else tuning.FEW_PIECES)
    chunk, start, length = tiles(names.fresh("chunk"), first.extent, size)
    parts = _sums(scheduler, found, (chunk,))
    part = parts.at(*(axis.at for axis in (chunk, *found.batch, *found.rows, *found.columns)))

    nesting = Nesting(facts, names)
    share(nesting, (*found.batch, chunk), tuning.GRAIN)
    depth = (Axis(first.name, nesting.size("length", length, size)), *inner)
    left, right = map(Substitute({first.name: start + first.at}).expression, (found.left, found.right))
    one = replace(_into(found, part), batch=(), depth=depth, left=left, right=right)
    sums = nesting.close(_multiply(scheduler, one, nesting.facts, False, upper))
    added = _finished(found, Map((chunk,), (Tasklet(found.total, read(part)),)))
    return scope(sums + scheduler.nest(added, facts, threads=True), (parts.name,))


def _sums(scheduler: Scheduler, found: Contraction, copies: tuple[Axis, ...]) -> Container:
    shape = [axis.extent for axis in (*copies, *found.batch, *found.rows, *found.columns)]
    return scheduler.declarations.add("sums", Array(found.total.dtype, shape))


def _into(found: Contraction, place: Memlet) -> Contraction:
    """The product with no epilogue but a store."""
    total = replace(found.total, combine=None)
    before, after = Tasklet(total, constant(0, total.dtype)), Tasklet(place, read(total))
    return replace(found, before=(before,), after=(after,), locals=(total.container,))


def _finished(found: Contraction, summing: Statement) -> Map:
    return Map(found.batch + found.rows + found.columns, (*found.before, summing, *found.after), locals=found.locals)
