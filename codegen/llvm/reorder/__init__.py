"""Passes that reorder the loops of a fused graph for a CPU.

They come after the last proof of independence, so the maps that they make need only be independent, not provably so.
"""

import functools

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.reorder.both_ways import read_matrices_once
from sdfg.codegen.llvm.reorder.costly import hoist_costly_parts
from sdfg.codegen.llvm.reorder.distribution import distribute_loops
from sdfg.codegen.llvm.reorder.halos import HaloFuser
from sdfg.codegen.llvm.reorder.narrow_integers import narrow_integers
from sdfg.codegen.llvm.reorder.narrow_sums import narrow_sums
from sdfg.codegen.llvm.reorder.pivots import split_at_pivots
from sdfg.codegen.llvm.reorder.probes import probe_searches
from sdfg.codegen.llvm.reorder.registers import keep_in_registers
from sdfg.codegen.llvm.reorder.rotation import rotate_buffers
from sdfg.codegen.llvm.reorder.searches import shorten_searches
from sdfg.codegen.llvm.reorder.short_loops import write_out_short_loops
from sdfg.codegen.llvm.reorder.single_stores import store_once
from sdfg.codegen.llvm.reorder.stretches import cut_into_stretches
from sdfg.codegen.llvm.reorder.time_tiles import TimeTiler
from sdfg.codegen.llvm.reorder.triangles import block_triangles
from sdfg.codegen.llvm.reorder.wavefronts import skew_recurrences
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.passes.moments import merge_moments
from sdfg.passes.pipeline import Pass
from sdfg.passes.promote import carry_elements, promote_all_elements


def regrouping(cpu: Cpu) -> tuple[Pass, ...]:
    """These come first, and may change the number of kernels."""

    def fuse_stencils(graph: Graph, facts: Facts) -> Graph:
        return HaloFuser(graph, cpu, facts).run() if len(graph.body) > 1 else graph

    return (
        merge_moments,
        read_matrices_once,
        cut_into_stretches,
        shorten_searches,
        narrow_integers,
        narrow_sums,
        fuse_stencils,
    )


def reordering(cpu: Cpu, remarks: list[tuple[int, str]]) -> tuple[Pass, ...]:
    """Each keeps one statement for each kernel. `remarks` gets the number of each that it changes, and words."""

    def tile_time_loops(graph: Graph, facts: Facts) -> Graph:
        return TimeTiler(graph, cpu).run(facts)

    def remarking(step: Pass, words: str) -> Pass:
        @functools.wraps(step)
        def run(graph: Graph, facts: Facts) -> Graph:
            changed = step(graph, facts)
            kernels = ((old, new) for old, new in zip(graph.body, changed.body, strict=True) if old.children)
            remarks.extend(
                (number, words) for number, (old, new) in enumerate(kernels) if old is not new and old != new
            )
            return changed

        return run

    return (
        remarking(block_triangles, "a triangle of a matrix product runs in blocks of rows"),
        remarking(split_at_pivots, "but a loop is split at one iteration, and its two sides run in parallel"),
        remarking(skew_recurrences, "but the rows of a recurrence run side by side, as a wavefront"),
        remarking(distribute_loops, "but some of its statements get loops of their own, which vectors run"),
        remarking(probe_searches, "but vectors skip the blocks in which a search finds nothing"),
        remarking(tile_time_loops, "its stencils are fused, across several steps"),
        remarking(rotate_buffers, "its steps swap arrays, or copy only their borders"),
        promote_all_elements,
        carry_elements,
        write_out_short_loops,
        store_once,
        promote_all_elements,  # again, for the loops that have become innermost
        narrow_integers,  # again, for the loops that are now written out
        hoist_costly_parts,
        keep_in_registers,
    )
