"""The function `run`, which holds the transients and starts one kernel after another."""

import re
from collections.abc import Mapping, Sequence

from sdfg.codegen.llvm.emit.statements import Emitter
from sdfg.codegen.llvm.emit.tasks import GLUE, Task, launch
from sdfg.codegen.loops import Threads
from sdfg.codegen.lowered import FRAME_HEADER
from sdfg.codegen.repeats import Repeat
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body
from sdfg.ir.rewrite import Names


def run_function(
    emitter: Emitter, graph: Graph, kernels: Sequence[Body], repeats: Mapping[int, Repeat], names: Names, profile: bool
) -> str:
    """`kernels` holds the schedule of each statement of the graph.

    Each transient is held from the first kernel that touches it to the last, so the pool reuses its memory.
    """
    function, writer = emitter.function, emitter.writer
    last = {
        name: position
        for position, statement in enumerate(graph.body)
        for name in statement.touches - graph.private
        if graph.containers[name].role == "transient"
    }
    tasks: dict[int, Task] = {}
    timers = 0
    for position, (statement, kernel) in enumerate(zip(graph.body, kernels, strict=True)):
        transients = sorted(last.keys() & statement.touches)
        for name in transients:
            if name not in function.places:
                emitter.storage.allocate(name)
        timed = profile and bool(statement.children)
        started = writer.call("i64", "sdfg_clock", []) if timed else ""
        if position in repeats:
            launch(function, tasks[repeats[position].original], repeats[position].containers)
        elif statement.children:
            tasks[position] = emitter.task(_as_threads(kernel, names))
            launch(function, tasks[position])
        else:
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

    slots = [(name, "ptr") for name in function.pointers.values()] + [
        (v.text, "i64") for v in function.symbols.values()
    ]
    prologue = [f"  %timers = getelementptr i64, ptr %frame, i64 {FRAME_HEADER + len(slots)}"]
    for position, (name, kind) in enumerate(slots, FRAME_HEADER):
        prologue.append(f"  {name}.slot = getelementptr i64, ptr %frame, i64 {position}")
        prologue.append(f"  {name} = load {kind}, ptr {name}.slot")
    writer.lines[:0] = prologue
    # LLVM's quick way folds a float's load into a blend, which reads 16 bytes. It leaves volatile loads alone.
    return re.sub("= load (?!atomic)", "= load volatile ", writer.define(f"i32 @run(ptr %frame) {GLUE}"))


def _as_threads(kernel: Body, names: Names) -> Threads:
    """Every kernel is a task, so that it has scratch memory and pointers that do not alias."""
    match kernel:
        case (Threads() as loop,):
            return loop
    return Threads(names.fresh("once"), 0, 1, 1, kernel, grain=1)
