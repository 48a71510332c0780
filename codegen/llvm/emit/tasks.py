"""Tasks, the functions that threads run, and their calls. What a task needs travels in an array of words."""

from collections.abc import Mapping
from typing import NamedTuple

from sdfg.codegen.llvm.emit.function import Function
from sdfg.codegen.llvm.emit.storage import ALIGNMENT
from sdfg.codegen.llvm.writer import Writer
from sdfg.codegen.loops import Threads
from sdfg.codegen.lowered import OUT_OF_MEMORY
from sdfg.ir.index import Index, ceildiv

NAME = "\0"  # stands for a task's name in its text
GLUE = "nounwind noinline optnone"  # for a function that only passes words on, which LLVM then compiles quickly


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
    if loop.stop == 1:
        writer.lines[:0] = ("  %begin = add i64 0, 0", "  %end = add i64 0, 1")  # so that LLVM sees no loop
    bounds = "" if loop.stop == 1 else ", i64 %begin, i64 %end"
    text = writer.define(f"void @{NAME}.body({', '.join(parameters)}{bounds}) nounwind")
    if not _is_called_directly(task, loop):
        text += _entry(Writer(module.cpu, module.declarations), parameters, scratch, bounds)
    return Task(module.tasks.setdefault(text, f"task{len(module.tasks)}"), task, loop)


def _is_called_directly(task: Function, loop: Threads) -> bool:
    """Has the runtime neither threads nor scratch to give it?"""
    return loop.stop == 1 and not task.scratch


def _entry(entry: Writer, parameters: list[str], scratch: list[str], bounds: str) -> str:
    """The function that the runtime calls, which takes the parameters out of their array."""
    arguments = []
    for position, parameter in enumerate(parameters):
        kind = "i64" if parameter in scratch else parameter.split()[0]
        word = entry.assign(f"load {kind}, ptr {_word(entry, '%context', position)}")
        if parameter in scratch:
            kind, word = "ptr", entry.assign(f"getelementptr i8, ptr %scratch, i64 {word}")
        arguments.append(f"{kind} {word}")
    entry.line(f"call void @{NAME}.body({', '.join(arguments)}{bounds})")
    entry.line("ret void")
    return entry.define(f"void @{NAME}(ptr %context, i64 %begin, i64 %end, ptr %scratch) {GLUE}")


def launch(caller: Function, called: Task, containers: Mapping[str, str] | None = None, again: bool = False) -> None:
    """`containers` are used in place of the task's own. If it may be launched `again`, the caller keeps its scratch."""
    writer, (name, task, loop) = caller.writer, called
    offsets: list[Index] = [0]
    for size in task.scratch:
        offsets.append(offsets[-1] + ceildiv(size, ALIGNMENT) * ALIGNMENT)
    words = [
        "ptr %frame",
        *(f"ptr {caller.place(containers[own] if containers else own).pointer}" for own in task.pointers),
        *(str(caller.index(index)) for index in (*task.symbols, *offsets[:-1])),
    ]
    if _is_called_directly(task, loop):
        writer.line(f"call void @{name}.body({', '.join(words)})")
    else:
        _call_runtime(caller, called, words, offsets[-1], again)
    if task.can_fail:
        caller.fail_if_failed()


def _call_runtime(caller: Function, called: Task, words: list[str], scratch: Index, again: bool) -> None:
    writer = caller.writer
    # Calls share one array, or a long program's stack would grow with its length.
    if len(words) > caller.context[1]:
        caller.context = writer.alloca(f"[{2 * len(words)} x i64]", ALIGNMENT), 2 * len(words)
    context = caller.context[0]
    for position, word in enumerate(words):
        writer.line(f"store {word}, ptr {_word(writer, context, position)}")
    counts = (str(caller.index(index)) for index in (called.loop.stop, called.loop.grain, scratch))
    holder = [f"ptr {caller.holder('')}"] if again and scratch != 0 else []
    arguments = [f"ptr @{called.name}", f"ptr {context}", *counts, *holder]
    failed = writer.call("i32", "sdfg_share" if holder else "sdfg_parallel", arguments)
    if scratch != 0:
        caller.fail_if(writer.assign(f"icmp ne i32 {failed}, 0"), OUT_OF_MEMORY)


def _word(writer: Writer, array: str, position: int) -> str:
    return writer.assign(f"getelementptr i64, ptr {array}, i64 {position}")
