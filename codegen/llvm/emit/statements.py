"""Control flow: loops, lanes, branches, and calls of the tasks that threads run."""

from dataclasses import replace
from itertools import groupby

from sdfg.codegen.llvm.arithmetic import emit_apply
from sdfg.codegen.llvm.emit import memory
from sdfg.codegen.llvm.emit.function import UNLIKELY, Function, Module, Vector, integer, steps
from sdfg.codegen.llvm.emit.storage import ALIGNMENT, Storage
from sdfg.codegen.llvm.emit.tasklets import Tasklets
from sdfg.codegen.llvm.writer import Value, llvm_type
from sdfg.codegen.loops import Lanes, Opaque, Threads
from sdfg.codegen.lowered import INTERRUPTED, OUT_OF_MEMORY
from sdfg.ir.expr import Expr, Memlet, neutral
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, ceildiv, symbol
from sdfg.ir.nodes import Axis, Body, Break, Check, For, IfElse, Let, Loop, Map, Statement, Tasklet, While, walk
from sdfg.ir.types import BOOL, INT32, INT64

# Iterations between two looks for Ctrl-C: in an innermost loop, and in one with loops inside.
POLL_INNER, POLL_OUTER = 1 << 16, 1 << 6


class Emitter:
    """Writes statements into one function."""

    def __init__(self, module: Module, facts: Facts, fuse: bool, is_task: bool) -> None:
        self.module, self.fuse = module, fuse
        self.function = Function(module, facts)
        self.writer = self.function.writer
        self.storage = Storage(self.function, facts if is_task else None)
        self.tasklets = Tasklets(self.function, fuse)
        self.breaks: list[tuple[str, list[str]]] = []  # the label after each open loop, and the blocks held there

    def body(self, body: Body) -> None:
        for is_tasklet, run in groupby(body, lambda statement: isinstance(statement, Tasklet)):
            if is_tasklet:
                self.tasklets.run([statement for statement in run if isinstance(statement, Tasklet)])
            else:
                for statement in run:
                    self.statement(statement)

    def statement(self, statement: Statement) -> None:
        function = self.function
        match statement:
            case Threads():
                self.threads(statement)
            case Lanes():
                self.lanes(statement)
            case For():
                self.for_loop(statement)
            case Map(axes):
                self.nest(statement, axes)
            case While():
                self.while_loop(statement)
            case IfElse():
                self.branch(statement)
            case Let(name, value, body):
                bound = self.evaluate(value, statement)
                if isinstance(statement, Opaque):
                    bound = self.writer.value(f'call i64 asm "", "=r,0"({bound})', INT64, 1)
                with function.region(function.facts.within(statement)):
                    function.bind(name, bound)
                    self.body(body)
            case Check(condition, error, message):
                failed = function.active(self.evaluate(~condition, statement))
                where = f" (at {statement.source})" if statement.source else ""
                function.fail_if(self.writer.any(failed), self.module.error(error, message + where))
            case Break():
                label, held = self.breaks[-1]
                self.storage.release_since(held)
                function.leave_for(label)
            case _:
                raise AssertionError(f"{type(statement).__name__} is not part of the loop IR")

    def evaluate(self, value: Expr, statement: Statement) -> Value:
        return self.tasklets.evaluate((value,), statement.source)[0]

    def iteration(self, loop: Loop) -> None:
        with self.storage.holding(loop.locals):
            self.body(loop.children)

    def nest(self, nest: Map, axes: tuple[Axis, ...]) -> None:
        function = self.function
        if not axes:
            self.iteration(nest)
            return
        name, extent = axes[0]
        once = extent == 1
        with function.region() if once else function.loop(integer(0), function.index(extent), 1) as counter:
            function.bind(name, counter[0] if counter else integer(0))
            function.facts = function.facts.within(axes[:1])
            self.nest(nest, axes[1:])

    def for_loop(self, loop: For) -> None:
        function = self.function
        brief = (
            function.facts.nonnegative(POLL_OUTER - (loop.stop - loop.start) * (1 if loop.step > 0 else -1))
            if all(isinstance(end, int) for end in loop.indices)
            else False
        )
        countdown = None if brief else self.countdown(loop)
        with function.loop(function.index(loop.start), function.index(loop.stop), loop.step) as (counter, after):
            function.bind(loop.name, counter)
            function.facts = function.facts.within(loop)
            self.repeat(loop, after, countdown)

    def while_loop(self, loop: While) -> None:
        """Across lanes it goes on while any lane does."""
        function, writer, vector = self.function, self.writer, self.function.vector
        head, again, after = map(writer.label, ("while", "again", "done"))
        countdown = self.countdown(loop)
        if vector and vector.width > 1:
            alive = writer.alloca(llvm_type(BOOL, vector.width), ALIGNMENT)
            writer.line(f"store {vector.mask or Value('splat (i1 true)', BOOL, vector.width)}, ptr {alive}")
        function.jump(head)
        with function.region():
            if vector and vector.width > 1:
                mask = writer.value(f"load {llvm_type(BOOL, vector.width)}, ptr {alive}", BOOL, vector.width)
                function.vector = replace(vector, mask=mask, divergent=True)
            going = function.active(self.evaluate(loop.condition, loop))
            if vector and vector.width > 1:
                writer.line(f"store {going}, ptr {alive}")
                function.vector = replace(vector, mask=going, divergent=True)
            writer.line(f"br i1 {writer.any(going)}, label %{again}, label %{after}")
            writer.start(again)
            self.repeat(loop, after, countdown)
        writer.line(f"br label %{head}")
        writer.start(after)

    def countdown(self, loop: Loop) -> tuple[str, int]:
        inner = list(walk(loop.children))
        period = POLL_OUTER if any(isinstance(statement, Loop) for statement in inner) else POLL_INNER
        period = 1 if any(isinstance(statement, Threads) for statement in inner) else period
        counter = self.writer.alloca("i64", 8)
        self.writer.line(f"store i64 {period}, ptr {counter}")
        return counter, period

    def repeat(self, loop: Loop, after: str, countdown: tuple[str, int] | None) -> None:
        function, writer = self.function, self.writer
        self.breaks.append((after, list(self.storage.slots)))
        self.iteration(loop)
        self.breaks.pop()
        if countdown:
            counter, period = countdown
            left = writer.assign(f"sub i64 {writer.assign(f'load i64, ptr {counter}')}, 1")
            writer.line(f"store i64 {left}, ptr {counter}")
            with function.when(writer.assign(f"icmp eq i64 {left}, 0"), UNLIKELY):
                writer.line(f"store i64 {period}, ptr {counter}")
                stop = writer.call("i32", "sdfg_poll", ["ptr %frame"])
                function.fail_if(writer.assign(f"icmp ne i32 {stop}, 0"), INTERRUPTED)

    def branch(self, branch: IfElse) -> None:
        function, vector = self.function, self.function.vector
        condition = self.evaluate(branch.condition, branch)
        opposite = emit_apply(self.writer, "not", BOOL, (condition,))
        for taken, (body, facts) in zip((condition, opposite), function.facts.scopes(branch), strict=True):
            if not body:
                continue
            mask = function.active(taken) if taken.lanes > 1 else taken
            with function.when(self.writer.any(mask)):
                # What holds in some lanes need not hold in the first, for which indices are computed.
                if vector and taken.lanes > 1:
                    function.vector = replace(vector, mask=mask, divergent=True)
                else:
                    function.facts = facts
                self.body(body)

    def lanes(self, loop: Lanes) -> None:
        function, writer, tasklets = self.function, self.writer, self.tasklets
        outside = (m for s in walk(loop.body) for m in s.stores if m.combine and m.container not in loop.private)
        reduced = {m.container: m for m in outside if not self.module.containers[m.container].view.shape}
        tasklets.scanned = frozenset(m.container for s in walk(loop.body) for m in s.loads if m.container in reduced)
        partials: dict[Memlet, Value] = {}
        for name, memlet in reduced.items():
            start = (
                self.scalar(memlet)
                if name in tasklets.scanned
                else writer.constant(neutral(memlet.combine or "", memlet.dtype))
            )
            partials[memlet] = start

        def stage(start: Value, stop: Value, width: int, masked: bool = False) -> None:
            for memlet, value in partials.items():
                tasklets.sums[memlet.container] = writer.alloca(llvm_type(memlet.dtype, width), ALIGNMENT)
                writer.line(f"store {self.resized(memlet, value, width)}, ptr {tasklets.sums[memlet.container]}")
            with function.loop(start, stop, width) as (counter, _):
                function.bind(loop.name, counter)
                function.facts = function.facts.within(loop)
                function.vector = Vector(loop.name, width, self.tail_mask(counter, stop, width) if masked else None)
                self.iteration(loop)
            partials.update({memlet: tasklets.partial(memlet, width) for memlet in partials})

        start, stop, last = function.index(loop.start), function.index(loop.stop), loop.widths[-1]
        left: Index | None = loop.stop - loop.start
        if loop.streamed:
            aligned = emit_apply(writer, "min", INT64, (self.first_aligned(loop, start), stop))
            stage(start, aligned, last, masked=last > 1)
            start, left = aligned, None
        for width in loop.widths:
            if isinstance(left, int) and left < width:
                continue
            # One loop, masked throughout, takes what is left after wide vectors: that is half the code.
            if width == last > 1 and width != loop.widths[0] and (not isinstance(left, int) or left % width):
                break
            whole = function.operate("and", function.operate("sub", stop, start), integer(-width))
            end = emit_apply(writer, "max", INT64, (function.operate("add", start, whole), start))
            tasklets.streamed = loop.streamed if width == loop.widths[0] else None
            stage(start, end, width)
            start, left, tasklets.streamed = end, left % width if isinstance(left, int) else None, None
        if last > 1 and left != 0:
            stage(start, stop, last, masked=True)
        if loop.streamed:
            self.streams = True

        scanned, tasklets.sums, tasklets.scanned = tasklets.scanned, {}, frozenset()
        for memlet, value in partials.items():
            tasklets.scanned = scanned
            total = self.resized(memlet, value, 1)
            if memlet.container not in scanned:
                total = emit_apply(writer, memlet.combine or "", memlet.dtype, (self.scalar(memlet), total))
            memory.store(function, memlet, memory.address(function, memlet, (), None), total)
        tasklets.scanned = frozenset()

    streams = False

    def scalar(self, memlet: Memlet) -> Value:
        return memory.load(self.function, memlet, memory.address(self.function, memlet, (), None))

    def resized(self, memlet: Memlet, partial: Value, width: int) -> Value:
        """The partial results of a reduction in another number of lanes. A scan's carry is the same in all."""
        writer = self.writer
        if partial.lanes == 1 or memlet.container in self.tasklets.scanned:
            return writer.splat(writer.shuffle(partial, None, (0,)), width)
        while partial.lanes > width:
            half = partial.lanes // 2
            halves = [writer.shuffle(partial, None, range(start, start + half)) for start in (0, half)]
            partial = emit_apply(writer, memlet.combine or "", memlet.dtype, halves)
        return partial

    def tail_mask(self, counter: Value, stop: Value, width: int) -> Value:
        left = emit_apply(self.writer, "min", INT64, (self.function.operate("sub", stop, counter), integer(width)))
        return self.function.operate(
            "icmp slt", steps(width, INT32), self.writer.value(f"trunc {left} to i32", INT32, 1)
        )

    def first_aligned(self, loop: Lanes, start: Value) -> Value:
        """The first iteration whose streamed store starts a cache line."""
        function = self.function
        (memlet,) = (m for statement in loop.body for m in statement.stores if m.container == loop.streamed)
        with function.region(function.facts.within(loop)):
            function.bind(loop.name, start)
            pointer = memory.address(function, memlet, (), None).pointer
        at = self.writer.value(f"ptrtoint ptr {pointer} to i64", INT64, 1)
        gap = function.operate("and", function.operate("sub", integer(0), at), integer(ALIGNMENT - 1))
        return function.operate("add", start, function.operate("udiv", gap, integer(memlet.dtype.itemsize)))

    def threads(self, loop: Threads) -> None:
        """Write the loop as a task, and a call that passes what it needs in an array of words."""
        function, writer = self.function, self.writer
        task = Emitter(self.module, function.facts, self.fuse, is_task=True)
        name = task.task(loop)
        offsets: list[Index] = [0]
        for size in task.function.scratch:
            offsets.append(offsets[-1] + ceildiv(size, ALIGNMENT) * ALIGNMENT)
        words = [
            "ptr %frame",
            *(f"ptr {function.place(container).pointer}" for container in task.function.pointers),
            *(str(function.index(index)) for index in (*map(symbol, task.function.symbols), *offsets[:-1])),
        ]
        context = self.context(len(words))
        for position, word in enumerate(words):
            writer.line(f"store {word}, ptr {writer.assign(f'getelementptr i64, ptr {context}, i64 {position}')}")
        counts = (str(function.index(index)) for index in (loop.stop, loop.grain, offsets[-1]))
        failed = writer.call("i32", "sdfg_parallel", [f"ptr @{name}", f"ptr {context}", *counts])
        if offsets[-1] != 0:
            function.fail_if(writer.assign(f"icmp ne i32 {failed}, 0"), OUT_OF_MEMORY)
        if task.function.can_fail:
            status = writer.assign("load atomic i64, ptr %frame monotonic, align 8")
            function.fail_if(writer.assign(f"icmp ne i64 {status}, 0"))

    _context: tuple[str, int] = ("", 0)

    def context(self, words: int) -> str:
        """Calls share one array, or a long program's stack would grow with its length."""
        if words > self._context[1]:
            self._context = self.writer.alloca(f"[{2 * words} x i64]", ALIGNMENT), 2 * words
        return self._context[0]

    def task(self, loop: Threads) -> str:
        function, writer = self.function, self.writer
        with function.loop(Value("%begin", INT64, 1), Value("%end", INT64, 1), 1) as (counter, _):
            function.bind(loop.name, counter)
            function.facts = function.facts.within(loop)
            self.iteration(loop)
        self.storage.exit()
        if self.streams:
            writer.call("void", "llvm.x86.sse.sfence", [])
        writer.line("ret void")

        # The pointers are parameters of a second function, since only those can be marked as not aliasing.
        pointers = [f"ptr noalias {name}" for name in function.pointers.values()]
        scratch = [f"ptr noalias align {ALIGNMENT} %scratch{number}" for number in range(len(function.scratch))]
        parameters = ["ptr %frame", *pointers, *map(str, function.symbols.values()), *scratch]
        text = writer.define(f"internal void @\0.body({', '.join(parameters)}, i64 %begin, i64 %end) nounwind")
        entry = Function(self.module, function.facts).writer
        arguments = []
        for position, parameter in enumerate(parameters):
            kind = "i64" if parameter in scratch else parameter.split()[0]
            word = entry.assign(f"load {kind}, ptr {entry.assign(f'getelementptr i64, ptr %context, i64 {position}')}")
            arguments.append(
                f"ptr {entry.assign(f'getelementptr i8, ptr %scratch, i64 {word}')}"
                if parameter in scratch
                else f"{kind} {word}"
            )
        entry.line(f"call void @\0.body({', '.join(arguments)}, i64 %begin, i64 %end)")
        entry.line("ret void")
        text += entry.define("internal void @\0(ptr %context, i64 %begin, i64 %end, ptr %scratch) nounwind")
        return self.module.tasks.setdefault(text, f"task{len(self.module.tasks)}")
