"""The host plan as a Python function, and the program of all the kernels that it launches.

    def run(call, v0, v1, v2):
        v3 = call.allocate(v2 * 4)
        call.launch(0, (v2 + 255) // 256, 256, v3, v0, int32(v2))

No user's text enters it. `call` is a `runtime.launcher.Launcher`.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from sdfg.codegen.opencl.emit.indices import Reaches
from sdfg.codegen.opencl.emit.kernel import PLACEHOLDER, KernelEmitter
from sdfg.codegen.opencl.emit.python import python_constant, python_index, python_operation
from sdfg.codegen.opencl.emit.writer import Module
from sdfg.codegen.opencl.loops import Kernel, can_fail
from sdfg.ir.expr import Apply, Constant, Expr, IndexValue, Read, apply, read
from sdfg.ir.index import Index
from sdfg.ir.nodes import Body, Break, Check, For, IfElse, Let, Map, Statement, Tasklet, While
from sdfg.ir.sizes import Sizes


class HostEmitter:
    """The function takes `call`, then the buffers of `containers`, and then the values of `symbols`."""

    def __init__(self, module: Module, sizes: Sizes) -> None:
        self.module, self.reaches = module, Reaches(sizes)
        self.containers: list[str] = []
        self.symbols: list[str] = []
        self.lines: list[str] = []
        self._variables: dict[tuple[bool, str], str] = {}  # by whether it is a container's, and its name
        self._kernels: dict[str, tuple[int, str]] = {}  # by their texts less their names, so that equals compile once
        self._depth = 1
        self._after_failures = False

    def host(self) -> str:
        parameters = [*map(self.container, self.containers), *map(self.symbol, self.symbols)]
        return "\n".join((f"def run({', '.join(('call', *parameters))}):", *self.lines, "    pass"))

    def source(self) -> str:
        pragmas = ["#pragma OPENCL FP_CONTRACT OFF"]
        pragmas.append("typedef uint __attribute__((may_alias)) word;")  # as vectors may
        pragmas += ["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] * self.module.has_float64
        kernels = [text.replace(PLACEHOLDER, f"kernel{number}") for number, text in self._kernels.values()]
        if any(re.search(r"\batom_[a-z]", text) for text in kernels):
            pragmas.append("#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable")
        return "\n\n".join(("\n".join(pragmas), *self.module.helpers.values(), *kernels)) + "\n"

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self.line("pass")
        self._depth -= 1

    def define(self, name: str, is_container: bool = False) -> str:
        return self._variables.setdefault((is_container, name), f"v{len(self._variables)}")

    def container(self, name: str) -> str:
        self.containers += [name] * ((True, name) not in self._variables)
        return self.define(name, is_container=True)

    def symbol(self, name: str) -> str:
        self.symbols += [name] * ((False, name) not in self._variables)
        return self.define(name)

    def index(self, index: Index) -> str:
        return python_index(index, self.symbol)

    def value(self, value: Expr) -> str:
        """Each operation gets a line, so that shared ones are written once."""
        texts: dict[Expr, str] = {}
        for node in value.nodes():
            match node:
                case IndexValue(index=index):
                    texts[node] = f"({self.index(index)})"
                case Constant():
                    texts[node] = python_constant(node)
                case Read(memlet=memlet) if memlet.container in self.module.numbers:
                    texts[node] = self.container(memlet.container)
                case Read(memlet=memlet):
                    texts[node] = self.hold(f"call.read({self.container(memlet.container)}, {node.dtype.name!r})")
                case Apply():
                    texts[node] = self.hold(python_operation(node, [texts[operand] for operand in node.operands]))
        return texts[value]

    def hold(self, text: str) -> str:
        name = f"t{len(self.lines)}"
        self.line(f"{name} = {text}")
        return name

    def allocate(self, name: str) -> None:
        container = self.module.containers[name]
        sizes = ", ".join(map(self.index, (container.dtype.itemsize, *container.view.shape)))
        made = f"from_bits(0, {container.dtype.name!r})" if name in self.module.numbers else f"call.allocate({sizes})"
        self.line(f"{self.define(name, is_container=True)} = {made}")

    def make(self, name: str) -> None:
        """A result whose size comes from data."""
        container = self.module.containers[name]
        number = [each.name for each in self.module.containers.values() if each.role == "result"].index(name)
        shape, strides = (", ".join(map(self.index, part)) for part in (container.view.shape, container.view.strides))
        made = f"call.result({number}, {container.dtype.name!r}, [{shape}], [{strides}])"
        self.line(f"{self.define(name, is_container=True)} = {made}")

    def scope(self, body: Body, owned: Iterable[str], numbered: bool = False) -> None:
        """Each transient is held from the first statement that touches it to the last, so the pool reuses it."""
        owned = frozenset(owned)
        last = {name: position for position, statement in enumerate(body) for name in statement.touches & owned}
        held: set[str] = set()
        for position, statement in enumerate(body):
            names = sorted(statement.touches & owned)
            for name in names:
                if name not in held:
                    self.allocate(name)
            held.update(names)
            if numbered:
                self.line(f"call.part = {position}")
            self.statement(statement)
            for name in names:
                if last[name] == position:
                    self.line(f"del {self.container(name)}")

    def statement(self, statement: Statement) -> None:
        if isinstance(statement, For | While):  # a failure may come from an earlier iteration
            self._after_failures |= can_fail(statement.body)
        match statement:
            case Kernel():
                self.launch(statement)
            case Tasklet(output, value):
                value = apply(output.combine, read(replace(output, combine=None)), value) if output.combine else value
                self.line(f"{self.container(output.container)} = cast({self.value(value)}, {output.dtype.name!r})")
            case Map((), body):
                self.scope(body, statement.locals)
            case For(name, start, stop, step, body):
                limits = f"{self.index(start)}, {self.index(stop)}, {step}"
                self.reaches.enter(statement)
                with self.block(f"for {self.define(name)} in range({limits})"):
                    self.line("call.pace()")
                    self.scope(body, statement.locals)
            case While(condition, body):
                with self.block("while True"):
                    self.line(f"if not {self.value(condition)}: break")
                    self.line("call.pace()")
                    self.scope(body, statement.locals)
            case IfElse(condition, body, otherwise):
                with self.block(f"if {self.value(condition)}"):
                    self.scope(body, ())
                with self.block("else"):
                    self.scope(otherwise, ())
            case Let(name, value, body):
                text = self.value(value)
                self.line(f"{self.define(name)} = int({text})")
                self.reaches.enter(statement)
                for result in statement.results:
                    self.make(result)
                self.scope(body, ())
            case Check(condition, error, message):
                where = f" (at {statement.source})" if statement.source else ""
                self.line(f"if not {self.value(condition)}: call.fail({self.module.error(error, message + where)})")
            case Break():
                self.line("break")
            case _:
                raise AssertionError(f"{type(statement).__name__} is not part of a host plan")

    def launch(self, kernel: Kernel) -> None:
        emitter = KernelEmitter(self.module, self.reaches, kernel, self._after_failures)
        self._after_failures |= emitter.memory.can_fail
        text = emitter.text()
        anonymous = re.sub(r"\b[A-Za-z]+(?=_\d+\b)", "", text)
        number, _ = self._kernels.setdefault(anonymous, (len(self._kernels), text))
        arguments = [
            str(number),
            *map(self.index, (kernel.groups.extent, kernel.threads.extent)),
            *(self.container(name) + ".tobytes()" * (name in self.module.numbers) for name in emitter.containers),
            *(
                f"{'int32' if type == 'int' else 'int64'}({self.symbol(name)})"
                for name, type in emitter.symbols.items()
            ),
            *["*call.status()"] * emitter.has_status,
        ]
        self.line(f"call.launch({', '.join(arguments)})")
