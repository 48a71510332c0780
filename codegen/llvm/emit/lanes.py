"""The loop that gives its iterations to vector lanes: wide vectors, then narrower ones, then a masked tail."""

from collections.abc import Callable, Iterator
from itertools import takewhile

from sdfg.codegen.llvm.arithmetic import emit_apply
from sdfg.codegen.llvm.emit import memory
from sdfg.codegen.llvm.emit.function import Vector, integer, steps
from sdfg.codegen.llvm.emit.storage import ALIGNMENT
from sdfg.codegen.llvm.emit.tasklets import Tasklets
from sdfg.codegen.llvm.writer import Value, llvm_type
from sdfg.codegen.loops import Lanes
from sdfg.ir.expr import Constant, Expr, Memlet, Read, fixed_parts, neutral
from sdfg.ir.index import Index, common_factor
from sdfg.ir.nodes import Check, Tasklet, walk
from sdfg.ir.types import INT32, INT64


def _invariants(loop: Lanes) -> Iterator[tuple[Tasklet, list[Expr]]]:
    """The largest parts of its tasklets that are the same in all iterations. llvmlite has no pass to move them out."""

    own = loop.writes | loop.private  # a local may have no writer, after a false `Discard`

    def moves(leaf: Expr) -> bool:
        return (isinstance(leaf, Read) and leaf.memlet.container in own) or loop.name in leaf.symbols

    for tasklet in takewhile(lambda statement: not isinstance(statement, Check), loop.body):
        if isinstance(tasklet, Tasklet):
            yield tasklet, [part for part in fixed_parts(tasklet.expressions, moves) if not isinstance(part, Constant)]


class LaneLoop:
    def __init__(self, loop: Lanes, tasklets: Tasklets, iteration: Callable[[], None]) -> None:
        self.loop, self.tasklets, self.iteration = loop, tasklets, iteration
        self.function, self.writer = tasklets.function, tasklets.writer
        inner, containers = list(walk(loop.body)), self.function.module.containers
        outside = (m for statement in inner for m in statement.stores if m.combine and m.container not in loop.private)
        reduced = {memlet.container: memlet for memlet in outside if not containers[memlet.container].view.shape}
        self.scanned = frozenset(m.container for statement in inner for m in statement.loads if m.container in reduced)
        # What the stages so far have made of each outer scalar.
        self.partials = {
            memlet: self._scalar(memlet)
            if name in self.scanned
            else self.writer.constant(neutral(memlet.combine or "", memlet.dtype))
            for name, memlet in reduced.items()
        }

    def emit(self) -> None:
        function, tasklets = self.function, self.tasklets
        start, stop = map(function.index, self.loop.indices)
        with function.when(function.operate("icmp slt", start, stop).text):
            for tasklet, values in _invariants(self.loop):
                tasklets.invariants.update(zip(values, tasklets.evaluate(values, tasklet.source), strict=True))
            self._stages(start, stop)
        tasklets.invariants = {}

    def _stages(self, start: Value, stop: Value) -> None:
        loop, function, writer, last = self.loop, self.function, self.writer, self.loop.widths[-1]
        left: Index | None = loop.stop - loop.start
        unit = 1 if loop.aligned else common_factor(loop.stop - loop.start)
        function.streams |= bool(loop.streamed)
        comes_back = loop.aligned is not None and not loop.streamed
        if loop.aligned:
            size = ALIGNMENT if loop.streamed else last * loop.aligned.dtype.itemsize
            aligned = emit_apply(writer, "min", INT64, (self._first_aligned(loop.aligned, start, size), stop))
            if not comes_back:
                self._stage(start, aligned, last, masked=last > 1)
            start, left = aligned, None
        for width in loop.widths:
            if isinstance(left, int) and left < width:
                continue
            # One loop takes what is left after wide vectors, or all where it needs no mask: that is half the code.
            takes_all = loop.overlaps and not loop.streamed
            if width == last > 1 and (width != loop.widths[0] or takes_all) and unit % width:
                break
            end = function.operate(
                "add", start, function.operate("and", function.operate("sub", stop, start), integer(-width))
            )
            self._stage(start, end, width, streamed=loop.streamed if width == loop.widths[0] else None)
            start, left = end, left % width if isinstance(left, int) else None if unit % width else 0
        if last > 1 and left != 0:
            self._stage(start, function.index(loop.stop + last * comes_back), last, masked=True)

        for memlet, value in self.partials.items():
            total = self._resized(memlet, value, 1)
            if memlet.container not in self.scanned:
                total = emit_apply(writer, memlet.combine or "", memlet.dtype, (self._scalar(memlet), total))
            memory.store(function, memlet, memory.address(function, memlet, (), None), total)

    def _stage(self, start: Value, stop: Value, width: int, masked: bool = False, streamed: str | None = None) -> None:
        function, writer, tasklets = self.function, self.writer, self.tasklets
        tasklets.scanned, tasklets.streamed = self.scanned, streamed
        for memlet, value in self.partials.items():
            alignment = width * memlet.dtype.itemsize  # what a load or store that names none assumes
            tasklets.sums[memlet.container] = writer.alloca(llvm_type(memlet.dtype, width), alignment)
            writer.line(f"store {self._resized(memlet, value, width)}, ptr {tasklets.sums[memlet.container]}")
        with function.loop(start, stop, width) as (counter, _):
            if masked and self.loop.overlaps:
                counter, masked = self._moved_back(counter, width), False
            function.bind(self.loop.name, counter)
            function.facts = function.facts.within(self.loop)
            tail = self._tail_mask(counter, stop, width) if masked else None
            function.vector = Vector(self.loop.name, width, tail, is_even=not masked)
            self.iteration()
        self.partials = {memlet: tasklets.partial(memlet, width) for memlet in self.partials}
        tasklets.sums, tasklets.scanned, tasklets.streamed = {}, frozenset(), None

    def _scalar(self, memlet: Memlet) -> Value:
        return memory.load(self.function, memlet, memory.address(self.function, memlet, (), None))

    def _resized(self, memlet: Memlet, partial: Value, width: int) -> Value:
        """The partial results of a reduction in another number of lanes. A scan's carry is the same in all."""
        writer = self.writer
        if memlet.container in self.scanned or partial in writer.literals:
            return writer.splat(writer.shuffle(partial, None, (0,)), width)
        while partial.lanes > width:
            half = partial.lanes // 2
            halves = [writer.shuffle(partial, None, range(start, start + half)) for start in (0, half)]
            partial = emit_apply(writer, memlet.combine or "", memlet.dtype, halves)
        return partial

    def _tail_mask(self, counter: Value, stop: Value, width: int) -> Value:
        left = emit_apply(self.writer, "min", INT64, (self.function.operate("sub", stop, counter), integer(width)))
        count = self.writer.value(f"trunc {left} to i32", INT32, 1)
        return self.function.operate("icmp slt", steps(width, INT32), count)

    def _moved_back(self, counter: Value, width: int) -> Value:
        """Where a whole vector fits. One that lies past the end does what aligning has skipped at the start."""
        function, loop = self.function, self.loop
        inside = emit_apply(self.writer, "min", INT64, (counter, function.index(loop.stop - width)))
        if not loop.aligned:
            return inside
        is_past = function.operate("icmp sge", counter, function.index(loop.stop))
        return emit_apply(self.writer, "select", INT64, (is_past, function.index(loop.start), inside))

    def _first_aligned(self, memlet: Memlet, start: Value, size: int) -> Value:
        """The first iteration in which an access lies at a multiple of so many bytes."""
        loop, function = self.loop, self.function
        with function.region(function.facts.within(loop)):
            function.bind(loop.name, start)
            pointer = memory.address(function, memlet, (), None).pointer
        at = self.writer.value(f"ptrtoint ptr {pointer} to i64", INT64, 1)
        gap = function.operate("and", function.operate("sub", integer(0), at), integer(size - 1))
        return function.operate("add", start, function.operate("udiv", gap, integer(memlet.dtype.itemsize)))
