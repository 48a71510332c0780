"""From a graph to OpenCL C and its host plan, for the calls that are like the one at hand."""

import time
from dataclasses import replace

from sdfg.codegen.call import hidden
from sdfg.codegen.expansion import plain_passes
from sdfg.codegen.kernel_notes import report_kernels
from sdfg.codegen.lowered import Lowered
from sdfg.codegen.opencl.emit.host import HostEmitter
from sdfg.codegen.opencl.emit.writer import Module
from sdfg.codegen.opencl.gpu import Gpu
from sdfg.codegen.opencl.loops import Kernel
from sdfg.codegen.opencl.narrowing import narrow_transients
from sdfg.codegen.opencl.schedule.context import Context
from sdfg.codegen.opencl.schedule.loosening import loosened
from sdfg.codegen.opencl.schedule.nests import Scheduler
from sdfg.codegen.opencl.schedule.units import Units
from sdfg.codegen.opencl.searches import join_searches
from sdfg.codegen.restructure import reduced_scalars
from sdfg.codegen.specialize import specialize
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, symbol
from sdfg.ir.nodes import Block, Body, Map, walk
from sdfg.ir.sizes import Sizes
from sdfg.ir.steering import unsteered
from sdfg.passes.moments import merge_moments
from sdfg.passes.pipeline import FUSION, debug, graph_facts, run_passes
from sdfg.passes.promote import carry_elements
from sdfg.passes.scope import Declarations


def lower(graph: Graph, sizes: Sizes, gpu: Gpu, optimize: bool, numbers: frozenset[str]) -> Lowered:
    """`numbers` are the arguments that are passed by value."""
    plain = plain_passes("opencl", optimize)
    fusion = (specialize, *FUSION, _moments_of_columns, carry_elements, join_searches, narrow_transients)
    graph = run_passes(unsteered(graph), (*plain, *fusion) if optimize else plain, sizes)
    facts, declarations, starts = graph_facts(graph, sizes), Declarations(graph), _starts(graph, sizes)

    started, context = time.perf_counter(), Context(declarations, gpu, starts)
    body = loosened(context, graph.body, facts) if optimize else graph.body
    grouping = Units(context, body, facts, numbers, optimize)
    units = tuple(unit if unit.children else Map((), (unit,)) for unit in grouping.of(body, facts))
    parts = Scheduler(context, grouping, optimize).parts(units, facts)
    debug("schedule", started, Block(sum(parts, ())))

    started = time.perf_counter()
    module = Module(gpu, declarations.containers, starts, grouping.on_host, fuse=optimize)
    emitter = HostEmitter(module, sizes)
    transients = (name for name in graph.containers if declarations.is_transient(name) and name not in graph.private)
    emitter.scope(tuple(Map((), part) for part in parts), transients, numbered=True)
    source, host = emitter.source(), emitter.host()
    debug("emit", started, f"{source}\n{host}")
    return Lowered(
        source=source,
        containers=tuple(emitter.containers),
        symbols=tuple(emitter.symbols),
        errors=tuple(module.errors),
        work=None,
        kernels=report_kernels(replace(graph, body=units), parts, facts, _describe),
        host=host,
    )


def _moments_of_columns(graph: Graph, facts: Facts) -> Graph:
    """Those of a whole array are left to the schedule, which joins them in chunks that fit its registers."""
    declarations = Declarations(graph)
    is_whole = any(isinstance(each, Map) and reduced_scalars(each, declarations) for each in graph.body)
    return graph if is_whole else merge_moments(graph, facts)


def _starts(graph: Graph, sizes: Sizes) -> dict[str, Index]:
    """Where in their buffers the arguments begin, for those that do not begin at the start."""
    starts = {name: symbol(hidden(name, "start")) for name in graph.arguments}
    return {name: start for name, start in starts.items() if sizes.knows(start) and sizes.at_least(start, 1)}


def _describe(part: Body) -> str:
    kernels = ", then ".join(s.description for s in walk(part) if isinstance(s, Kernel))
    return kernels or ("on the host" if part else "launched with the next kernel")
