"""Control flow. Inside vector lanes, what the lanes disagree on runs under a mask for as long as any of them needs."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from sdfg.codegen.llvm.emit.effects import emit_atomic, emit_call, emit_print
from sdfg.codegen.llvm.emit.function import Function, Module, integer
from sdfg.codegen.llvm.emit.lanes import LaneLoop
from sdfg.codegen.llvm.emit.memory import prefetch
from sdfg.codegen.llvm.emit.polling import FUEL, Polling
from sdfg.codegen.llvm.emit.storage import ALIGNMENT, Storage
from sdfg.codegen.llvm.emit.tasklets import Tasklets
from sdfg.codegen.llvm.emit.tasks import Task, define_task, launch
from sdfg.codegen.llvm.writer import UNLIKELY, Value
from sdfg.codegen.loops import Attempt, Buffers, Call, Lanes, Opaque, Prefetch, Seldom, Swap, Threads
from sdfg.ir.access import exits
from sdfg.ir.expr import Expr
from sdfg.ir.facts import Facts
from sdfg.ir.nodes import Axis, Body, Break, Check, For, IfElse, Let, Loop, Map, Statement, Tasklet, While
from sdfg.ir.threads import Atomic, Print
from sdfg.ir.types import BOOL, INT64

_STRAIGHT = (IfElse, Check, Let, Break)  # values pass into these and beyond them, but hold no registers across a loop


class _OpenLoop(NamedTuple):
    after: str  # its last label
    alive: Value | None  # where it keeps the mask of the lanes that are still in it, and as what


class Emitter:
    """Writes statements into one function."""

    def __init__(self, module: Module, facts: Facts, fuse: bool, is_task: bool) -> None:
        self.module, self.fuse = module, fuse
        self.function = Function(module, facts, is_task)
        self.writer = self.function.writer
        self.storage = Storage(self.function, facts if is_task else None)
        self.tasklets = Tasklets(self.function, fuse)
        self.polling = Polling(self.function)
        self.loops: list[_OpenLoop] = []

    def body(self, body: Body) -> None:
        with contextlib.ExitStack() as masks, self.tasklets.scope():
            for is_tasklet, run in groupby(body, lambda statement: isinstance(statement, Tasklet)):
                if is_tasklet:
                    self.tasklets.run([statement for statement in run if isinstance(statement, Tasklet)])
                    continue
                for statement in run:
                    with contextlib.nullcontext() if isinstance(statement, _STRAIGHT) else self.tasklets.apart():
                        self.statement(statement)
                    if exits(statement) and (alive := self.loops[-1].alive):
                        masks.enter_context(self.only(self.function.active(self.lanes_at(alive)), come_back=False))

    def statement(self, statement: Statement) -> None:
        function = self.function
        match statement:
            case Threads():
                launch(function, self.task(statement), again=True)
            case Lanes():
                fuel = self.polling.consumption(statement)
                function.compute_starts(statement)
                function.masks.fit(statement)
                LaneLoop(statement, self.tasklets, lambda: self.iteration(statement, fuel)).emit()
            case For():
                self.for_loop(statement)
            case Buffers():
                with self.storage.swapping(statement.locals):
                    self.body(statement.body)
                function.fail_if_failed()
            case Swap(arrays):
                self.storage.swap(*(memlet.container for memlet in arrays))
            case Attempt(body):
                outer, function.way_out = function.way_out, self.writer.label("attempted")
                with function.region():
                    self.body(body)
                function.jump(function.way_out)
                function.way_out = outer
            case Map(axes):
                self.nest(statement, axes)
            case While(condition):
                self.loop_while(statement, lambda: self.evaluate(condition, statement))
            case IfElse():
                self.branch(statement)
            case Let(name, value, body):
                bound = self.evaluate(value, statement)
                if isinstance(statement, Opaque):
                    bound = self.writer.opaque(bound)
                with function.region(function.facts.within(statement)):
                    function.bind(name, bound)
                    with self.storage.making(statement.results):
                        self.body(body)
            case Check(condition, error, message):
                failed = function.active(self.evaluate(~condition, statement))
                where = f" (at {statement.source})" if statement.source else ""
                if statement.bounds:
                    shown = functools.partial(self.tasklets.evaluate, statement.bounds, statement.source)
                    with self.tasklets.scope():
                        function.fail_outside(failed, shown, "an axis", where)
                else:
                    function.fail_if(function.masks.any(failed), self.module.error(error, message + where))
            case Atomic():
                emit_atomic(self.tasklets, statement)
            case Call():
                emit_call(self.tasklets, statement)
            case Print():
                emit_print(self.tasklets, statement)
            case Prefetch(container, offset):
                prefetch(function, function.place(container).pointer, function.index(offset))
            case Break():
                self.leave_loop()
            case _:
                raise AssertionError(f"{type(statement).__name__} is not part of the loop IR")

    def evaluate(self, value: Expr, statement: Statement) -> Value:
        return self.tasklets.evaluate((value,), statement.source)[0]

    def iteration(self, loop: Loop, fuel: int = 0) -> None:
        with self.storage.holding(loop.locals):
            self.body(loop.children)
        self.polling.burn(fuel)

    def nest(self, nest: Map, axes: tuple[Axis, ...]) -> None:
        function = self.function
        if not axes:
            self.iteration(nest)
            return
        (name, extent), inner = axes[0], replace(nest, axes=axes[1:])
        if function.differs(extent):
            self.for_loop(For(name, 0, extent, 1, (inner,), source=nest.source))
            return
        fuel = self.polling.consumption(Map(axes[:1], (inner,) if inner.axes else nest.body))
        with function.region() if extent == 1 else function.loop(integer(0), function.index(extent), 1) as counter:
            function.bind(name, counter[0] if counter else integer(0))
            function.facts = function.facts.within(axes[:1])
            self.nest(nest, axes[1:])
            self.polling.burn(fuel)

    def for_loop(self, loop: For) -> None:
        function, writer = self.function, self.writer
        start, stop = map(function.lane_index, loop.indices)
        if start.lanes == stop.lanes == 1 and not (function.width > 1 and any(map(exits, loop.body))):
            fuel = self.polling.consumption(loop)
            with function.loop(start, stop, loop.step) as (counter, after):
                function.bind(loop.name, counter)
                function.facts = function.facts.within(loop)
                self.repeat(loop, _OpenLoop(after, None), fuel)
            return
        slot = writer.alloca(start.type, 8 * start.lanes)
        writer.line(f"store {start}, ptr {slot}")

        def advance() -> Value:
            counter = writer.value(f"load {start.type}, ptr {slot}", INT64, start.lanes)
            writer.line(f"store {function.operate('add', counter, integer(loop.step))}, ptr {slot}")
            function.bind(loop.name, counter)
            function.facts = function.facts.within(loop)
            if function.vector and stop.lanes > 1:
                function.vector = replace(function.vector, is_even=False)
            return function.operate("icmp slt" if loop.step > 0 else "icmp sgt", counter, stop)

        self.loop_while(loop, advance)

    def loop_while(self, loop: Loop, condition: Callable[[], Value]) -> None:
        function, writer = self.function, self.writer
        head, after = map(writer.label, ("while", "done"))
        fuel, alive = self.polling.consumption(loop), None
        if function.width > 1:
            entering = function.masks.held(function.active(Value("splat (i1 true)", BOOL, function.width)))
            alive = entering._replace(text=writer.alloca(entering.type, ALIGNMENT))
            writer.line(f"store {entering}, ptr {alive.text}")
        function.jump(head)
        with self.only(self.lanes_at(alive)) if alive else function.region():
            going = condition()
            if alive and going.lanes > 1:
                going = function.active(going)
                self.keep_lanes(alive, going)
            with self.only(going):
                self.repeat(loop, _OpenLoop(after, alive), fuel)
                function.leave_for(head)
        function.jump(after)

    def leave_loop(self) -> None:
        function, (after, alive) = self.function, self.loops[-1]
        if alive is None:
            function.leave_for(after)
        else:
            lanes = self.lanes_at(alive)
            self.keep_lanes(alive, function.masks.apply("xor", lanes, function.active(lanes)))

    def keep_lanes(self, slot: Value, mask: Value) -> None:
        self.writer.line(f"store {self.function.masks.held(mask)}, ptr {slot.text}")

    def lanes_at(self, slot: Value) -> Value:
        return self.function.masks.bools(
            self.writer.value(f"load {slot.type}, ptr {slot.text}", slot.dtype, slot.lanes)
        )

    @contextlib.contextmanager
    def only(self, mask: Value, may_skip: bool = True, come_back: bool = True) -> Iterator[None]:
        """Code for the lanes of a mask, skipped if there are none. The others may `come_back` to the locals at hand."""
        function = self.function
        with function.when(function.masks.any(mask)) if may_skip else function.region():
            if function.vector and mask.lanes > 1:
                function.vector = replace(function.vector, mask=mask, depth=function.vector.depth + come_back)
            yield

    def repeat(self, loop: Loop, opened: _OpenLoop, fuel: int) -> None:
        self.loops.append(opened)
        self.iteration(loop, fuel)
        self.loops.pop()

    def branch(self, branch: IfElse) -> None:
        condition = self.evaluate(branch.condition, branch)
        if condition.lanes == 1:
            self.either(branch, condition)
            return
        masks = self.function.masks
        condition = masks.bools(masks.held(condition))
        opposite = masks.apply("not", condition)
        # What holds in some lanes need not hold in the first, for which indices are computed, so no facts are gained.
        for taken, body in ((condition, branch.body), (opposite, branch.otherwise)):
            if body:
                with self.only(self.function.active(taken), may_skip=body != (Break(),)):
                    self.body(body)

    def either(self, branch: IfElse, condition: Value) -> None:
        """A branch on which all lanes agree."""
        function, writer = self.function, self.writer
        *sides, after = map(writer.label, ("then", "else", "after"))
        weights = f", {UNLIKELY}" if isinstance(branch, Seldom) else ""
        writer.line(f"br {condition}, label %{sides[0]}, label %{sides[1]}{weights}")
        for label, (body, facts) in zip(sides, function.facts.scopes(branch), strict=True):
            writer.start(label)
            with function.region(facts):
                self.body(body)
            writer.line(f"br label %{after}")
        writer.start(after)

    def task(self, loop: Threads) -> Task:
        task = Emitter(self.module, self.function.facts, self.fuse, is_task=True)
        function, fuel = task.function, task.polling.consumption(loop)
        task.polling.burn(fuel and FUEL)  # once a long job is interrupted, its other pieces do not begin
        with function.loop(Value("%begin", INT64, 1), Value("%end", INT64, 1), 1) as (counter, _):
            function.bind(loop.name, counter)
            function.facts = function.facts.within(loop)
            task.iteration(loop, fuel)
        task.storage.exit()
        return define_task(function, loop)
