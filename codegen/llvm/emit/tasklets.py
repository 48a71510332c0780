"""Expressions and assignments, as scalars or across lanes."""

import contextlib
from collections import Counter
from collections.abc import Collection, Container, Iterator, Sequence

from sdfg.codegen.llvm.arithmetic import emit_apply
from sdfg.codegen.llvm.emit import memory
from sdfg.codegen.llvm.emit.blocks import find_blocks, load_block, store_block
from sdfg.codegen.llvm.emit.function import Function
from sdfg.codegen.llvm.emit.masks import LOGIC
from sdfg.codegen.llvm.emit.narrow import in_32_bits
from sdfg.codegen.llvm.writer import Value, Writer, llvm_type
from sdfg.codegen.loops import PAIR_PRODUCTS, ReadAhead
from sdfg.ir.expr import Apply, Constant, Expr, IndexValue, Memlet, Read, identity, neutral, read
from sdfg.ir.index import constant_term
from sdfg.ir.nodes import Source, Tasklet
from sdfg.ir.types import BOOL, FLOAT32, FLOAT64


class Tasklets:
    def __init__(self, function: Function, fuse: bool) -> None:
        self.function, self.writer = function, function.writer
        self.fuse = fuse  # `s += a * b` rounds once. Nothing else does, so no value is ever rounded in two ways
        self.sums: dict[str, str] = {}  # the vector of partial results of each scalar that the lanes reduce into
        self.scanned: frozenset[str] = frozenset()
        self.streamed: str | None = None
        self.invariants: dict[Expr, Value] = {}  # computed before the lanes' loop
        self._running: dict[str, Value] = {}
        self._shared: dict[Expr, Value] = {}  # computed on every way to this place, and still true
        self._sources: set[str] = set()  # the containers that those may have read
        self._waiting: set[Memlet] = set()
        self._stored: dict[Memlet, Value] = {}

    def run(self, tasklets: Sequence[Tasklet]) -> None:
        """Neighbouring tasklets, which may share loads."""
        written = frozenset().union(*(tasklet.writes for tasklet in tasklets))
        loads = dict.fromkeys(m for tasklet in tasklets for m in tasklet.loads if m.container not in written)
        for block in find_blocks(self.function, loads):
            self._shared |= {read(memlet): value for memlet, value in load_block(self.function, block).items()}
        self._sources.update(memlet.container for memlet in loads)
        # Stores may wait until the end if nothing here reads them, and no two of them can meet.
        reads = frozenset().union(*(tasklet.reads for tasklet in tasklets))
        outputs = [tasklet.output for tasklet in tasklets if tasklet.output.container not in reads]
        rows = Counter(name for name, _ in {(m.container, m.linear - constant_term(m.linear)) for m in outputs})
        direct = {name for name, count in rows.items() if count == 1} - {m.container for m in outputs if m.indirections}
        blocks = list(find_blocks(self.function, (memlet for memlet in outputs if memlet.container in direct)))
        self._waiting = {memlet for block in blocks for memlets in block for memlet in memlets}
        for tasklet in tasklets:
            if isinstance(tasklet, ReadAhead):
                memory.read_ahead(self.function, *tasklet.loads)
            else:
                self._tasklet(tasklet)
                self._forget(tasklet.writes)
        for block in blocks:
            store_block(self.function, block, [self._stored[memlets[-1]] for memlets in block])
        self._forget(self._running)
        self._running, self._stored = {}, {}

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may be skipped, whose values are of no use after it."""
        before = self._shared.copy()
        yield
        self._shared = {node: value for node, value in before.items() if self._shared.get(node) is value}

    def _forget(self, written: Collection[str]) -> None:
        """The values that depend on these containers."""
        if not self._sources.isdisjoint(written):
            self._sources.difference_update(written)
            stale: dict[Expr, bool] = {}

            def is_stale(node: Expr) -> bool:
                return stale[node] if node in stale else any(memlet.container in written for memlet in node.memlets)

            for node in self._shared:  # operands come first, so a long expression is not walked again for each node
                stale[node] = is_stale(node) if isinstance(node, Read) else any(map(is_stale, node.children))
            self._shared = {node: value for node, value in self._shared.items() if not stale[node]}

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """For code that shares no values with what is around it."""
        self._shared = {}
        yield
        self._shared = {}

    def evaluate(self, roots: Sequence[Expr], source: Source | None) -> list[Value]:
        values = self.invariants | self._shared
        self._sources.update(memlet.container for root in roots for memlet in root.memlets)
        for node in _needed(roots, values):
            operands = [values[child] for child in _operands(node)]
            match node:
                case Constant():
                    values[node] = self.writer.constant(node)
                case IndexValue(index=index):
                    values[node] = self.function.lane_index(index)
                case Apply() if (narrow := in_32_bits(self.function, node)) is not None:
                    (values[node],) = self.evaluate((narrow,), source)
                case Apply(_, function, (first, *_)) if first.dtype == BOOL and function in LOGIC:
                    values[node] = self.function.masks.apply(function, *operands)
                case Apply(dtype, function):
                    values[node] = emit_apply(self.writer, function, dtype, operands)
                case Read(memlet=memlet):
                    values[node] = self._read(memlet, operands, source)
            # LLVM packs a mask that passes between blocks, which costs more than comparing again.
            if node.dtype != BOOL:
                self._shared[node] = values[node]
        return [values[root] for root in roots]

    def _read(self, memlet: Memlet, indirect: Sequence[Value], source: Source | None) -> Value:
        known = self._running.get(memlet.container)
        return known or memory.load(self.function, memlet, memory.address(self.function, memlet, indirect, source))

    def _tasklet(self, tasklet: Tasklet) -> None:
        output, value, function = tasklet.output, tasklet.value, self.function
        name, combine = output.container, output.combine
        is_sum = combine == "add" and not output.view.shape and output.linear == 0 and name not in self.scanned
        fused = self.fuse and is_sum and value.dtype in (FLOAT32, FLOAT64)
        product = value.function if fused and isinstance(value, Apply) else None
        terms = value.children if product in ("mul", PAIR_PRODUCTS) else (value,)
        candidate = None if name in self.scanned else _passing_over_nan(value, combine)
        terms = terms if candidate is None else (candidate,)
        evaluated = self.evaluate((*terms, *memory.given_indices(output)), tasklet.source)
        values, indirect = evaluated[: len(terms)], evaluated[len(terms) :]

        def combined(old: Value) -> Value:
            if product == PAIR_PRODUCTS:
                return _add_pair_products(self.writer, old, values)
            if product == "mul":
                return emit_apply(self.writer, "muladd", old.dtype, (*values, old))
            if candidate is not None:  # one instruction, where a maximum that heeds NaN takes several
                wins = emit_apply(self.writer, "gt" if combine == "max" else "lt", BOOL, (*values, old))
                return emit_apply(self.writer, "select", old.dtype, (wins, *values, old))
            if combine in ("min", "max") and not output.view.shape:  # x86 tests the first for NaN, which need not wait
                return emit_apply(self.writer, combine, old.dtype, (*values, old))
            return emit_apply(self.writer, combine or "", old.dtype, (old, *values))

        if name in self.sums and function.vector:
            old = self.partial(output, function.vector.width)
            if name in self.scanned:
                new = self._scan(output, old, values[0])
            else:
                new, mask = combined(old), function.vector.mask
                new = new if mask is None else emit_apply(self.writer, "select", old.dtype, (mask, new, old))
            self.writer.line(f"store {new}, ptr {self.sums[name]}")
            return
        if output in self._waiting:
            self._stored[output] = values[0]
            return
        at = memory.address(function, output, indirect, tasklet.source)
        new = combined(memory.load(function, output, at)) if combine else values[0]
        memory.store(function, output, at, new, streaming=name == self.streamed)

    def partial(self, output: Memlet, lanes: int) -> Value:
        return self.writer.value(
            f"load {llvm_type(output.dtype, lanes)}, ptr {self.sums[output.container]}", output.dtype, lanes
        )

    def _scan(self, output: Memlet, carry: Value, value: Value) -> Value:
        """Make each lane's running value readable, and give the next carry. Only one operation waits for the last."""
        writer, width, dtype, combine = self.writer, carry.lanes, output.dtype, output.combine or ""
        nothing = writer.constant(neutral(combine, dtype), width)
        value = writer.splat(value, width)
        if self.function.vector and (mask := self.function.vector.mask):
            value = emit_apply(writer, "select", dtype, (mask, value, nothing))
        for bit in (1 << level for level in range(width.bit_length() - 1)):
            earlier = writer.shuffle(
                value, nothing, ((lane & -bit) - 1 if lane & bit else width + lane for lane in range(width))
            )
            value = emit_apply(writer, combine, dtype, (earlier, value))
        self._running[output.container] = emit_apply(writer, combine, dtype, (carry, value))
        return emit_apply(writer, combine, dtype, (carry, writer.shuffle(value, None, [width - 1] * width)))


def _passing_over_nan(value: Expr, combine: str | None) -> Expr | None:
    """The x of `max= x if x == x else -inf`, which is Python's `max`."""
    match value:
        case Apply(dtype, "select", (test, x, rest)) if combine in ("min", "max"):
            return x if test is x.eq(x) and rest is identity(combine, dtype) else None
    return None


def _operands(node: Expr) -> tuple[Expr, ...]:
    return memory.given_indices(node.memlet) if isinstance(node, Read) else node.children


def _add_pair_products(writer: Writer, total: Value, operands: Sequence[Value]) -> Value:
    halves = f"<{2 * total.lanes} x bfloat>"
    pairs = (writer.assign(f"bitcast {writer.splat(operand, total.lanes)} to {halves}") for operand in operands)
    arguments = [str(total), *(f"{halves} {pair}" for pair in pairs)]
    return total._replace(text=writer.call(total.type, f"llvm.x86.avx512bf16.dpbf16ps.{32 * total.lanes}", arguments))


def _needed(roots: Sequence[Expr], known: Container[Expr]) -> list[Expr]:
    """The nodes that are left to compute, operands first."""
    nodes = dict.fromkeys(node for root in roots for node in root.nodes())
    needed = set(roots)
    for node in reversed(nodes):
        if node in needed and node not in known:
            needed.update(_operands(node))
    return [node for node in nodes if node in needed and node not in known]
