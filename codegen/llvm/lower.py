"""From a graph to LLVM IR, for the calls that are like the one at hand."""

import time
from collections.abc import Sequence

from sdfg.codegen.kernel_notes import report_kernels
from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.emit.function import Module
from sdfg.codegen.llvm.emit.statements import Emitter
from sdfg.codegen.llvm.emit.tasks import NAME
from sdfg.codegen.llvm.schedule import tuning
from sdfg.codegen.llvm.schedule.nests import Scheduler
from sdfg.codegen.loops import Threads
from sdfg.codegen.lowered import FRAME_HEADER, Lowered
from sdfg.codegen.reductions import accurate_sums
from sdfg.codegen.specialize import specialize
from sdfg.ir.cost import work
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Block, Body, While, walk
from sdfg.ir.sizes import Sizes
from sdfg.passes.pipeline import FUSION, PLAIN, debug, graph_facts, run_passes
from sdfg.passes.scope import Declarations


def lower(graph: Graph, sizes: Sizes, cpu: Cpu, optimize: bool = True, profile: bool = False) -> Lowered:
    graph = run_passes(graph, (*PLAIN, specialize, *FUSION) if optimize else PLAIN, sizes)
    facts, declarations = graph_facts(graph, sizes), Declarations(graph)

    started = time.perf_counter()
    scheduler = Scheduler(declarations, cpu)
    kernels = [
        scheduler.body((statement,), facts, True) if optimize else accurate_sums((statement,), declarations, facts)
        for statement in graph.body
    ]
    debug("schedule", started, Block(tuple(statement for kernel in kernels for statement in kernel)))

    started = time.perf_counter()
    module = Module(cpu, declarations.containers)
    emitter = Emitter(module, facts, fuse=optimize, is_task=False)
    run = _run_function(emitter, graph, [_as_task(kernel, declarations) for kernel in kernels], profile)
    tasks = (text.replace(NAME, name) for text, name in module.tasks.items())
    source = "\n".join((*sorted(module.declarations), "", *tasks, run))
    debug("emit", started, source)

    amount = work(graph.body, facts)
    predictable = sizes.knows(amount) and not any(isinstance(statement, While) for statement in walk(graph.body))
    return Lowered(
        source=source,
        containers=tuple(emitter.function.pointers),
        symbols=tuple(emitter.function.symbols),
        errors=tuple(module.errors),
        work=amount // tuning.OPERATIONS_PER_CYCLE if predictable else None,
        kernels=report_kernels(graph, kernels, facts),
    )


def _as_task(kernel: Body, declarations: Declarations) -> Body:
    """Loops run in a function of their own, which has scratch memory and pointers that do not alias."""
    if all(isinstance(statement, Threads) or not statement.children for statement in kernel):
        return kernel
    return (Threads(declarations.names.fresh("once"), 0, 1, 1, kernel, grain=1),)


def _run_function(emitter: Emitter, graph: Graph, kernels: Sequence[Body], profile: bool) -> str:
    """Each transient is held from the first kernel that touches it to the last, so the pool reuses its memory."""
    function, writer = emitter.function, emitter.writer
    private = frozenset().union(*(statement.private for statement in graph.body))
    last = {
        name: position
        for position, statement in enumerate(graph.body)
        for name in statement.touches - private
        if graph.containers[name].role == "transient"
    }
    timers = 0
    for position, (statement, kernel) in enumerate(zip(graph.body, kernels, strict=True)):
        transients = sorted(last.keys() & statement.touches)
        for name in transients:
            if name not in function.places:
                emitter.storage.allocate(name)
        timed = profile and bool(statement.children)
        started = writer.call("i64", "sdfg_clock", []) if timed else ""
        emitter.body(kernel)
        if timed:
            elapsed = writer.assign(f"sub i64 {writer.call('i64', 'sdfg_clock', [])}, {started}")
            writer.line(f"store i64 {elapsed}, ptr {writer.assign(f'getelementptr i64, ptr %timers, i64 {timers}')}")
            timers += 1
        for name in transients:
            if last[name] == position:
                emitter.storage.release(name)
    emitter.storage.exit()
    status = writer.assign("load i64, ptr %frame")
    writer.line(f"ret i32 {writer.assign(f'trunc i64 {status} to i32')}")

    slots = [
        *((name, "ptr") for name in function.pointers.values()),
        *((v.text, "i64") for v in function.symbols.values()),
    ]
    prologue = [f"  %timers = getelementptr i64, ptr %frame, i64 {FRAME_HEADER + len(slots)}"]
    for position, (name, kind) in enumerate(slots, FRAME_HEADER):
        prologue += (
            f"  {name}.slot = getelementptr i64, ptr %frame, i64 {position}",
            f"  {name} = load {kind}, ptr {name}.slot",
        )
    writer.lines[:0] = prologue
    return writer.define("i32 @run(ptr %frame) nounwind")
