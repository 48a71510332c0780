"""Passes that reorder the loops of a fused graph for a CPU. Each keeps one statement for each kernel.

They come after the last proof of independence, so the maps that they make need only be independent, not provably so.
"""

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.reorder.halos import HaloFuser
from sdfg.codegen.llvm.reorder.pivots import split_at_pivots
from sdfg.codegen.llvm.reorder.probes import probe_searches
from sdfg.codegen.llvm.reorder.rotation import rotate_buffers
from sdfg.codegen.llvm.reorder.time_tiles import TimeTiler
from sdfg.codegen.llvm.reorder.triangles import block_triangles
from sdfg.codegen.llvm.reorder.wavefronts import skew_recurrences
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.passes.pipeline import Pass
from sdfg.passes.promote import carry_elements


def reordering(cpu: Cpu) -> tuple[Pass, ...]:
    def tile_time_loops(graph: Graph, facts: Facts) -> Graph:
        return TimeTiler(graph, cpu).run(facts)

    def fuse_stencils(graph: Graph, facts: Facts) -> Graph:
        return HaloFuser(graph, cpu, facts).run() if len(graph.body) > 1 else graph

    return (
        fuse_stencils,
        block_triangles,
        split_at_pivots,
        skew_recurrences,
        probe_searches,
        tile_time_loops,
        rotate_buffers,
        carry_elements,
    )
