"""From a graph to LLVM IR, for the calls that are like the one at hand."""

import time

from sdfg.codegen.expansion import nodes_as_kernels, plain_passes
from sdfg.codegen.kernel_notes import report_kernels
from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.emit.function import Module
from sdfg.codegen.llvm.emit.host import run_function
from sdfg.codegen.llvm.emit.polling import LONG_WORK
from sdfg.codegen.llvm.emit.statements import Emitter
from sdfg.codegen.llvm.emit.tasks import NAME
from sdfg.codegen.llvm.reorder import regrouping, reordering
from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.grids import plain_grids
from sdfg.codegen.llvm.schedule.nests import Scheduler
from sdfg.codegen.llvm.untouched import leave_untouched
from sdfg.codegen.loops import Call
from sdfg.codegen.lowered import Lowered
from sdfg.codegen.reductions import accurate_sums
from sdfg.codegen.repeats import Repeat, find_repeats
from sdfg.codegen.specialize import specialize
from sdfg.errors import GraphError
from sdfg.ir.cost import likely, work
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import name_of
from sdfg.ir.nodes import Block, Body, While, walk
from sdfg.ir.sizes import Sizes
from sdfg.ir.threads import Discard
from sdfg.passes.pipeline import FUSION, debug, graph_facts, run_passes
from sdfg.passes.scope import Declarations


def lower(
    graph: Graph, sizes: Sizes, cpu: Cpu, optimize: bool = True, profile: bool = False, report: bool = True
) -> Lowered:
    expand, *plain = plain_passes("cpu", optimize)
    graph = run_passes(graph, (expand,), sizes)
    discarded = (graph.containers[each.container] for each in walk(graph.body) if isinstance(each, Discard))
    clears_stack = any(container.role == "transient" for container in discarded)
    fusion = (specialize, *FUSION, *regrouping(cpu), nodes_as_kernels)
    fused = run_passes(graph, (*plain, *fusion) if optimize else plain, sizes)
    fused, zeroed = leave_untouched(fused, graph_facts(fused, sizes)) if optimize else (fused, ())
    remarks: list[tuple[int, str]] = []
    graph = run_passes(fused, reordering(cpu, remarks), sizes) if optimize else fused
    facts, declarations = graph_facts(graph, sizes), Declarations(graph)

    scheduler = Scheduler(declarations, cpu)
    graph, repeats = find_repeats(graph, declarations)
    kernels = _schedule(scheduler, graph.body, repeats, facts, optimize)

    started = time.perf_counter()
    amount = work(fused.body, facts)
    module = Module(cpu, declarations.containers, long=likely(amount, LONG_WORK, facts), clears_stack=clears_stack)
    emitter = Emitter(module, facts, fuse=optimize, is_task=False)
    run = run_function(emitter, graph, kernels, repeats, declarations.names, profile)
    for name in emitter.function.pointers.keys() - scheduler.packer.names.values():
        if declarations.is_transient(name):  # a pass has moved a read out of its loop, since nothing there writes it
            raise GraphError(f"{name!r} is read but never written. Write it, or remove its discard")
    tasks = (text.replace(NAME, name) for text, name in module.tasks.items())
    source = "\n".join((*sorted(module.declarations), "", *tasks, run))
    debug("emit", started, source)

    schedules = [kernel for statement, kernel in zip(graph.body, kernels, strict=True) if statement.children]
    predictable = sizes.knows(amount) and not any(isinstance(statement, While) for statement in walk(graph.body))
    return Lowered(
        source=source,
        containers=tuple(emitter.function.pointers),
        symbols=tuple(str(name_of(symbol)) for symbol in emitter.function.symbols),
        errors=tuple(module.errors),
        work=amount // tuning.OPERATIONS_PER_CYCLE if predictable else None,
        kernels=report_kernels(fused, schedules, facts, remarks=remarks) if report else (),
        routines=tuple(sorted({s.routine for kernel in kernels for s in walk(kernel) if isinstance(s, Call)})),
        packed=tuple((name, *panels) for panels, name in scheduler.packer.names.items()),
        zeroed=zeroed,
    )


def _schedule(scheduler: Scheduler, body: Body, repeats: dict[int, Repeat], facts: Facts, optimize: bool) -> list[Body]:
    """The loop IR of each statement. A repeat shares that of its original, and learns which constants that packs."""
    started, declarations = time.perf_counter(), scheduler.declarations
    kernels: list[Body] = []
    for position, statement in enumerate(body):
        if position in repeats:
            kernels.append(kernels[repeats[position].original])
            repeats[position] = scheduler.packer.completed(repeats[position], kernels[-1])
        elif optimize:
            kernels.append(scheduler.body((statement,), facts, threads=True))
        else:
            kernels.append(plain_grids(accurate_sums((statement,), declarations, facts), declarations, facts))
    debug("schedule", started, Block(tuple(statement for kernel in kernels for statement in kernel)))
    return kernels
