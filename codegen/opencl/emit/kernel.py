"""One kernel as an OpenCL C function."""

from collections.abc import Iterator
from dataclasses import replace

from sdfg.codegen.local_memory import count
from sdfg.codegen.opencl.emit import pocl, tensor_cores
from sdfg.codegen.opencl.emit.arithmetic import stored_type
from sdfg.codegen.opencl.emit.effects import emit_atomic, emit_print
from sdfg.codegen.opencl.emit.indices import Reaches
from sdfg.codegen.opencl.emit.memory import WIDEST, Memory
from sdfg.codegen.opencl.emit.writer import Module, Writer
from sdfg.codegen.opencl.loops import Bind, GroupMultiply, Kernel, Move, Tally, Unrolled, can_fail
from sdfg.errors import UnsupportedError
from sdfg.ir.expr import Expr, as_index
from sdfg.ir.index import symbol
from sdfg.ir.nodes import Body, Break, Check, For, IfElse, Let, Loop, Map, Statement, Tasklet, While, walk
from sdfg.ir.threads import Atomic, Barrier, Print
from sdfg.ir.uniformity import has_barriers

PLACEHOLDER = "\0"  # for the function's name

# A thread that has failed reads zeros, which may never end a search. Yet it must keep up with its group's own loops.
TURNS_AFTER_FAILURE = 1 << 18


class KernelEmitter:
    """The function takes `containers`, then `symbols`, and then the status word if it `has_status`."""

    def __init__(self, module: Module, reaches: Reaches, kernel: Kernel, after_failures: bool) -> None:
        self.module, self.reaches, self.kernel = module, reaches, kernel
        self.writer = Writer(module, reaches, self.symbol)
        self.memory = Memory(self.writer, may_return=not has_barriers(kernel.body))
        self.goes_on = not self.memory.may_return and can_fail(kernel.body)  # after a failure, to its barriers
        self.containers = self.memory.parameters
        self.symbols: dict[str, str] = {}  # the C types of the parameters
        self._names: dict[str, str] = {}

        alignment = 1024 if any(isinstance(each, GroupMultiply) for each in walk(kernel.body)) else WIDEST
        for name in kernel.shared:
            self.memory.share(name, name in kernel.volatile, alignment)
        for axis, call in ((kernel.groups, "get_group_id"), (kernel.threads, "get_local_id")):
            reaches.count(axis.name, axis.extent)
            self.define(axis.name, f"{call}(0)")
        is_sealed = module.gpu.is_cpu and not self.memory.may_return
        if is_sealed:
            self.writer.line(pocl.OPENING)
        self.iteration(replace(kernel, body=pocl.sealed(kernel.body)) if is_sealed else kernel)

        # After a failure no argument may change, and no loop may wait for data that was never computed.
        matters = any(module.containers[name].role == "argument" for name in kernel.writes)
        matters |= any(type(statement) in (While, Let) for statement in walk(kernel.body))
        stops = after_failures and matters
        self.has_status = stops or self.memory.can_fail
        self.writer.lines[len(kernel.shared) : len(kernel.shared)] = (f"    {line}" for line in self.opening(stops))
        if (needed := len(self.containers) + len(self.symbols) + 2 * self.has_status) > module.gpu.parameters:
            raise UnsupportedError(
                f"a kernel needs {needed} arrays and numbers, and the device {module.gpu.name!r} takes at most "
                f"{module.gpu.parameters}. Stack some of the arrays into one"
            )

    def opening(self, stops: bool) -> Iterator[str]:
        """Threads with barriers must agree on whether to stop, so one reads the word that they may also write."""
        if not self.goes_on:
            yield from ["if (status[slot]) return;"] * stops
            return
        yield "int failed = 0;"
        if not stops:
            return
        arrays = (self.module.containers[name] for name in self.kernel.shared)
        sizes = {array.name: count(array.view.shape) * array.dtype.itemsize for array in arrays}
        # With no room for another word, it borrows one from an array that is not yet in use.
        borrows = 0 <= self.module.gpu.local_bytes - sum(size + -size % WIDEST for size in sizes.values()) < WIDEST
        word = f"*(local word *){self.memory.place(max(sizes, key=sizes.__getitem__))[0]}" if borrows else "stopped"
        yield from ["local int stopped;"] * (not borrows)
        yield f"if (get_local_id(0) == 0) {word} = atomic_or(status + slot, 0);"
        yield "barrier(CLK_LOCAL_MEM_FENCE);"
        yield from [f"const int stopped = {word};", "barrier(CLK_LOCAL_MEM_FENCE);"] * borrows
        yield "if (stopped) return;"

    def text(self) -> str:
        parameters = []
        # A compiler may move the accesses through a restrict pointer across a barrier.
        is_fenced = any(isinstance(each, Barrier) and each.everything for each in walk(self.kernel.body))
        # NVIDIA's turns a choice between two loads into one load from a chosen address. If either was through a const
        # restrict pointer, it may take that load for one of read-only memory, which misses the kernel's own stores.
        reads_own_stores = not (self.kernel.reads & self.kernel.writes).isdisjoint(self.containers)
        for name in self.containers:
            (identifier, space), type = self.memory.places[name], stored_type(self.module.containers[name].dtype)
            constant = "" if name in self.kernel.writes else "const "
            restrict = "" if (reads_own_stores if constant else is_fenced) else "restrict "
            parameters.append(
                f"{type} {identifier}" if space == "value" else f"global {constant}{type} *{restrict}{identifier}"
            )
        parameters += (f"{type} {self._names[name]}" for name, type in self.symbols.items())
        parameters += ["global int *status", "int slot"] * self.has_status
        return "\n".join(
            (
                f"// {self.kernel.description}",
                f"kernel __attribute__((reqd_work_group_size({self.kernel.threads.extent}, 1, 1)))",
                f"void {PLACEHOLDER}({', '.join(parameters)}) {{",
                *self.writer.lines,
                "}",
            )
        )

    def symbol(self, name: str) -> str:
        if name not in self._names:
            self._names[name], self.symbols[name] = self.writer.name(name), self.reaches.type(symbol(name))
        return self._names[name]

    def define(self, name: str, value: str) -> None:
        self._names[name] = self.writer.name(name)
        self.writer.line(f"const {self.reaches.type(symbol(name))} {self._names[name]} = {value};")

    def evaluate(self, value: Expr, statement: Statement) -> str:
        return self.memory.evaluate((value,), statement.source)[0]

    def iteration(self, loop: Loop) -> None:
        for name in loop.locals:
            self.memory.declare(name, name in self.kernel.volatile)
        self.body(loop.children)

    def body(self, body: Body) -> None:
        for statement in body:
            self.statement(statement)

    def statement(self, statement: Statement) -> None:
        writer = self.writer
        match statement:
            case _ if isinstance(statement, tensor_cores.Instruction):
                writer.line(tensor_cores.instruction(statement, self.memory))
            case Move():
                self.memory.move(statement)
            case Tally(output, value):
                emit_atomic(self.memory, output, (value,), None, statement.source)
            case Tasklet():
                self.memory.assign(statement)
            case Barrier(everything):
                writer.line(f"barrier(CLK_LOCAL_MEM_FENCE{' | CLK_GLOBAL_MEM_FENCE' * everything});")
            case For():
                self.for_loop(statement)
            case Map(()):
                with writer.block():
                    self.iteration(statement)
            case Map(((name, extent), *others), body):
                self.for_loop(For(name, 0, extent, 1, (Map(tuple(others), body, locals=statement.locals),)))
            case While(condition):
                with writer.block("for (;;)"):
                    writer.line(f"if (!{self.evaluate(condition, statement)}) break;")
                    if self.goes_on:
                        writer.line(f"if (failed > {TURNS_AFTER_FAILURE}) break; else if (failed) failed++;")
                    self.iteration(statement)
            case IfElse(condition, body, otherwise):
                with writer.block(f"if ({self.evaluate(condition, statement)})"):
                    self.body(body)
                if otherwise:
                    with writer.block("else"):
                        self.body(otherwise)
            case Let():
                self.let(statement)
            case Check(condition, error, message):
                self.memory.fail(f"!{self.evaluate(condition, statement)}", error, message, statement.source)
            case Atomic(target, operands, old):
                emit_atomic(self.memory, target, operands, old, statement.source)
            case Print():
                emit_print(self.memory, statement)
            case pocl.Mark():
                writer.line(pocl.MARK)
            case Break():
                writer.line("break;")
            case _:
                raise AssertionError(f"{type(statement).__name__} is not part of a kernel")

    def let(self, let: Let) -> None:
        index = as_index(let.value)
        value = self.evaluate(let.value, let) if index is None else self.writer.indices.text(index)
        if isinstance(let, Bind):
            self.reaches.count(let.name, let.extent)
        else:
            self.reaches.enter(let)
        self.define(let.name, value)
        self.body(let.body)

    def for_loop(self, loop: For) -> None:
        writer = self.writer
        start, stop = map(writer.indices.text, loop.indices)
        self.reaches.enter(loop)
        if (loop.start, loop.stop, loop.step) == (0, 1, 1) and isinstance(loop, Unrolled):
            self._names[loop.name] = "0"
            self.iteration(loop)
            return
        name = self._names[loop.name] = writer.name(loop.name)
        if isinstance(loop, Unrolled):
            writer.line("#pragma nounroll" if self.module.gpu.is_cpu else "#pragma unroll")
        first = f"{self.reaches.type(symbol(loop.name))} {name} = {start}"
        step = f"{name}++" if loop.step == 1 else f"{name} += {loop.step}"
        with writer.block(f"for ({first}; {name} {'<' if loop.step > 0 else '>'} {stop}; {step})"):
            self.iteration(loop)
