"""Tasks, the functions that threads run, and their calls. What a task needs travels in an array of words."""

from collections.abc import Mapping
from typing import NamedTuple

from sdfg.codegen.llvm.emit.function import Function
from sdfg.codegen.llvm.emit.storage import ALIGNMENT
from sdfg.codegen.llvm.writer import Writer
from sdfg.codegen.loops import Threads
from sdfg.codegen.lowered import OUT_OF_MEMORY
from sdfg.ir.index import Index, ceildiv, symbol

NAME = "\0"  # stands for a task's name in its text


class Task(NamedTuple):
    name: str  # which tasks with the same text share
    function: Function
    loop: Threads


def define_task(task: Function, loop: Threads) -> Task:
    """Finish a function that runs the loop from `%begin` to `%end`."""
    writer, module = task.writer, task.module
    if task.streams:
        writer.call("void", "llvm.x86.sse.sfence", [])
    writer.line("ret void")

    # The pointers are parameters of a second function, since only those can be marked as not aliasing.
    pointers = [f"ptr noalias {name}" for name in task.pointers.values()]
    scratch = [f"ptr noalias align {ALIGNMENT} %scratch{number}" for number in range(len(task.scratch))]
    parameters = ["ptr %frame", *pointers, *map(str, task.symbols.values()), *scratch]
    text = writer.define(f"internal void @{NAME}.body({', '.join(parameters)}, i64 %begin, i64 %end) nounwind")

    entry, arguments = Writer(module.cpu, module.declarations), []
    for position, parameter in enumerate(parameters):
        kind = "i64" if parameter in scratch else parameter.split()[0]
        word = entry.assign(f"load {kind}, ptr {_word(entry, '%context', position)}")
        if parameter in scratch:
            kind, word = "ptr", entry.assign(f"getelementptr i8, ptr %scratch, i64 {word}")
        arguments.append(f"{kind} {word}")
    entry.line(f"call void @{NAME}.body({', '.join(arguments)}, i64 %begin, i64 %end)")
    entry.line("ret void")
    text += entry.define(f"internal void @{NAME}(ptr %context, i64 %begin, i64 %end, ptr %scratch) nounwind")
    return Task(module.tasks.setdefault(text, f"task{len(module.tasks)}"), task, loop)


def launch(caller: Function, called: Task, containers: Mapping[str, str] | None = None) -> None:
    """`containers` are used in place of the task's own."""
    writer, (name, task, loop) = caller.writer, called
    offsets: list[Index] = [0]
    for size in task.scratch:
        offsets.append(offsets[-1] + ceildiv(size, ALIGNMENT) * ALIGNMENT)
    words = [
        "ptr %frame",
        *(f"ptr {caller.place(containers[own] if containers else own).pointer}" for own in task.pointers),
        *(str(caller.index(index)) for index in (*map(symbol, task.symbols), *offsets[:-1])),
    ]
    # Calls share one array, or a long program's stack would grow with its length.
    if len(words) > caller.context[1]:
        caller.context = writer.alloca(f"[{2 * len(words)} x i64]", ALIGNMENT), 2 * len(words)
    context = caller.context[0]
    for position, word in enumerate(words):
        writer.line(f"store {word}, ptr {_word(writer, context, position)}")
    counts = (str(caller.index(index)) for index in (loop.stop, loop.grain, offsets[-1]))
    failed = writer.call("i32", "sdfg_parallel", [f"ptr @{name}", f"ptr {context}", *counts])
    if offsets[-1] != 0:
        caller.fail_if(writer.assign(f"icmp ne i32 {failed}, 0"), OUT_OF_MEMORY)
    if task.can_fail:
        status = writer.assign("load atomic i64, ptr %frame monotonic, align 8")
        caller.fail_if(writer.assign(f"icmp ne i64 {status}, 0"))


def _word(writer: Writer, array: str, position: int) -> str:
    return writer.assign(f"getelementptr i64, ptr {array}, i64 {position}")
