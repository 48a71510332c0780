"""The CPU schedule: what to do with each loop, from the outside in."""

from dataclasses import replace

from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.choice import Chooser
from sdfg.codegen.llvm.schedule.columns import columns_first, in_strips, walks_columns
from sdfg.codegen.llvm.schedule.context import Context
from sdfg.codegen.llvm.schedule.filters import filtered
from sdfg.codegen.llvm.schedule.fission import computed_ahead
from sdfg.codegen.llvm.schedule.grids import schedule_grid
from sdfg.codegen.llvm.schedule.jam import channels_together, jam
from sdfg.codegen.llvm.schedule.lanes import as_scan, in_lanes, widths
from sdfg.codegen.llvm.schedule.periodic import in_long_rows
from sdfg.codegen.llvm.schedule.products import product_loops
from sdfg.codegen.llvm.schedule.scans import shared_scan
from sdfg.codegen.llvm.schedule.scatters import by_rows, in_copies
from sdfg.codegen.llvm.schedule.sharing import on_threads, with_inner_loops
from sdfg.codegen.llvm.schedule.sorts import sort_loops
from sdfg.codegen.llvm.schedule.stagger import stagger
from sdfg.codegen.llvm.schedule.staging import stage_transposes
from sdfg.codegen.llvm.schedule.steered import steer
from sdfg.codegen.llvm.schedule.transposing import in_blocks_of_rows, transposed_axis, with_points_inside
from sdfg.codegen.loops import InCache, Threads
from sdfg.codegen.reductions import SUM_BLOCK, in_blocks, is_float_sum, until_decided
from sdfg.codegen.restructure import arrange
from sdfg.ir.contraction import as_contraction, contractions
from sdfg.ir.cost import likely, work
from sdfg.ir.dependence import reads_ahead
from sdfg.ir.facts import Facts
from sdfg.ir.nodes import Axis, Body, For, LibraryNode, Map, Statement, walk
from sdfg.ir.threads import Grid


class Scheduler(Context):
    """`threads` says whether they are free, which they are not inside a loop that they share."""

    def body(self, body: Body, facts: Facts, threads: bool = False) -> Body:
        return tuple(new for old in body for new in self.statement(old, facts, threads))

    def statement(self, statement: Statement, facts: Facts, threads: bool) -> Body:
        """Each special schedule gives None where it does not fit, or else stages that are scheduled in turn."""
        match statement:
            case Grid():
                return schedule_grid(statement, self.declarations, facts, threads, self.body)
            case InCache():
                outer, self.in_memory = self.in_memory, self.in_memory - statement.writes
                scheduled, self.in_memory = self.inside(statement, facts, threads), outer
                return scheduled
            case Map() if statement.steered:
                return steer(self, statement, facts, threads)
            case Map():
                return self.nest(statement, facts, threads)
            case LibraryNode():
                return self.body(sort_loops(statement, self.declarations, facts, threads), facts, threads)
            case Threads():
                return self.inside(statement, facts, threads=False)
            case For() if threads and (stages := in_copies(self, statement, facts)):
                return self.body(stages, facts)
            case For() if threads and (stages := shared_scan(self, statement, facts)):
                return self.body(stages, facts, threads)
            case For() if stages := filtered(statement, self.declarations, facts):
                return self.body(stages, facts, threads)
            case For() if scan := as_scan(self, statement, facts):
                return (scan,)
            case For(name, _, stop, _, body) if reads_ahead(statement, facts):
                row = Map((Axis(name, stop),), body, locals=statement.locals, source=statement.source)
                return (in_lanes(self, row, facts),)
            case For() if loops := computed_ahead(statement, self.declarations, facts):
                return self.body(loops, facts, threads)
        return self.inside(statement, facts, threads)

    def inside(self, statement: Statement, facts: Facts, threads: bool) -> Body:
        """Run a statement as it stands, and schedule what is in it."""
        return (facts.descend(statement, lambda inner, within: self.body(inner, within, threads)),)

    def nest(self, nest: Map, facts: Facts, threads: bool, is_split: bool = False) -> Body:
        """`is_split` says that the map is a part of one whose inner loops the threads share already."""
        nest = arrange(nest, facts, self.in_memory)
        if not nest.axes:
            return self.inside(nest, facts, threads)
        if joined := in_long_rows(self, nest, facts):
            return self.body(joined, facts, threads)
        threads = threads and likely(work((nest,), facts), 2 * tuning.GRAIN, facts)
        if any(isinstance(statement, LibraryNode) for statement in walk(nest.body)):  # lanes cannot sort
            return self.loops(nest, None, facts, threads)
        if scatter := by_rows(self, nest, facts, threads):
            return self.body(scatter, facts)
        if products := product_loops(self, nest, facts, threads):
            return products
        if together := channels_together(self, nest, facts):
            return self.nest(together, facts, threads, is_split)

        holds_products = not as_contraction(nest) and any(contractions(nest))  # they take the lanes themselves
        lane = None if holds_products else Chooser(self.declarations, self.cpu).choose(nest, facts).axis
        if lane and (staged := stage_transposes(self, nest, lane, facts)):
            return self.body(staged, facts, threads)
        if lane and threads and (stages := columns_first(self, nest, lane, facts)):
            return self.body(stages, facts, threads)
        if lane:
            nest = with_points_inside(nest, lane)
        elif not holds_products:
            nest = jam(nest, self.declarations, facts) or nest
        if threads and not is_split and (stages := with_inner_loops(self, nest, lane, facts)):
            return stages
        if not lane and not holds_products:
            nest = stagger(self, nest, facts) or nest
        return self.loops(nest, lane, facts, threads)

    def loops(self, nest: Map, lane: Axis | None, facts: Facts, threads: bool) -> Body:
        return on_threads(self, nest, lane, facts) if threads else self.on_one_thread(nest, lane, facts)

    def on_one_thread(self, nest: Map, lane: Axis | None, facts: Facts) -> Body:
        others = tuple(axis for axis in nest.axes if axis != lane)
        row, nest = replace(nest, axes=(lane,) if lane else ()), replace(nest, axes=(*others, lane) if lane else others)
        if nest.axes and is_float_sum(nest, self.declarations):
            block = SUM_BLOCK * (widths(self, row, facts)[0] if lane else 1)
            if blocked := in_blocks(nest, block, self.declarations, facts):
                return self.on_one_thread(blocked, None, facts)
        if lane is None:
            return self.inside(nest, facts, threads=False)
        if search := until_decided(nest, tuning.SEARCH_BLOCK, self.declarations, facts):
            return self.inside(search, facts, threads=False)
        if across := transposed_axis(nest, lane, facts):
            others = tuple(axis for axis in others if axis != across)
            return (Map(others, in_blocks_of_rows(self, replace(nest, axes=(across, lane)), facts.within(others))),)
        if walks_columns(self, nest, lane, facts):
            return (Map(others, in_strips(self, row, facts.within(others))),)
        return (Map(others, (in_lanes(self, row, facts.within(others)),)),)
