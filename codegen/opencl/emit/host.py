"""The host plan as a Python function, and the program of all the kernels that it launches.

    def run(call, v0, v1, v2):
        v3 = call.allocate(v2 * 4)
        call.launch(0, (v2 + 255) // 256, 256, v3, v0, int32(v2))

No user's text enters it. `call` is a `runtime.launcher.Launcher`.
"""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator

from sdfg.codegen.opencl.emit.indices import Reaches, polynomial
from sdfg.codegen.opencl.emit.kernel import PLACEHOLDER, KernelEmitter
from sdfg.codegen.opencl.emit.writer import Module
from sdfg.codegen.opencl.loops import Kernel
from sdfg.ir.expr import Apply, Constant, Expr, IndexValue, Read
from sdfg.ir.index import Atom, Index
from sdfg.ir.nodes import Body, Break, Check, For, IfElse, Let, Map, Statement, While, walk
from sdfg.ir.sizes import Sizes
from sdfg.ir.types import BOOL

_OPERATORS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=", "and": "and", "or": "or"}


def is_host_value(value: Expr) -> bool:
    """Can the host compute it without the device?"""

    def is_known(node: Expr) -> bool:
        if isinstance(node, Apply):
            return node.dtype == BOOL and node.function in (*_OPERATORS, "not")
        return isinstance(node, IndexValue) or (isinstance(node, Constant) and node.dtype.kind in "bi")

    return all(map(is_known, value.nodes()))


def python_index(index: Index, name: Callable[[str], str]) -> str:
    def factor(atom: Atom) -> str:
        if not atom.function:
            return name(atom.name)
        left, right = (python_index(operand, name) for operand in atom.operands)
        if atom.function in ("min", "max"):
            return f"{atom.function}({left}, {right})"
        text = f"(({left}) {'//' if atom.function == 'floordiv' else '%'} ({right}))"
        by_zero = 0 if atom.function == "floordiv" else left
        return text if isinstance(atom.operands[1], int) else f"({text} if {right} else {by_zero})"

    return polynomial(index, factor)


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
        pragmas = ["#pragma OPENCL FP_CONTRACT OFF", "#define ALIGNED __attribute__((aligned(16)))"]
        pragmas += ["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] * self.module.has_float64
        kernels = [text.replace(PLACEHOLDER, f"kernel{number}") for number, text in self._kernels.values()]
        if any("atom_" in text for text in kernels):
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
        match value:
            case Read(memlet=memlet):
                return f"call.read({self.container(memlet.container)}, {value.dtype.name!r})"
            case IndexValue(index=index):
                return f"({self.index(index)})"
            case Constant():
                return f"({value.value.item()})"
            case Apply(_, "not", (operand,)):
                return f"(not {self.value(operand)})"
            case Apply(_, function, (left, right)):
                return f"({self.value(left)} {_OPERATORS[function]} {self.value(right)})"
        raise AssertionError(f"the host cannot compute {value}")

    def scope(self, body: Body, owned: Iterable[str], numbered: bool = False) -> None:
        """Each transient is held from the first statement that touches it to the last, so the pool reuses it."""
        owned = frozenset(owned)
        last = {name: position for position, statement in enumerate(body) for name in statement.touches & owned}
        held: set[str] = set()
        for position, statement in enumerate(body):
            names = sorted(statement.touches & owned)
            for name in names:
                if name not in held:
                    container = self.module.containers[name]
                    sizes = ", ".join(map(self.index, (container.dtype.itemsize, *container.view.shape)))
                    self.line(f"{self.define(name, is_container=True)} = call.allocate({sizes})")
            held.update(names)
            if numbered:
                self.line(f"call.part = {position}")
            self.statement(statement)
            for name in names:
                if last[name] == position:
                    self.line(f"del {self.container(name)}")

    def statement(self, statement: Statement) -> None:
        if isinstance(statement, For | While):  # a failure may come from an earlier iteration
            self._after_failures |= any(map(_can_fail, walk(statement.body)))
        match statement:
            case Kernel():
                self.launch(statement)
            case Map((), body):
                self.scope(body, statement.locals)
            case For(name, start, stop, step, body):
                limits = f"{self.index(start)}, {self.index(stop)}, {step}"
                self.reaches.enter(statement)
                with self.block(f"for {self.define(name)} in range({limits})"):
                    self.line("call.pace()")
                    self.scope(body, statement.locals)
            case While(condition, body):
                with self.block(f"while {self.value(condition)}"):
                    self.line("call.pace()")
                    self.scope(body, statement.locals)
            case IfElse(condition, body, otherwise):
                with self.block(f"if {self.value(condition)}"):
                    self.scope(body, ())
                with self.block("else"):
                    self.scope(otherwise, ())
            case Let(name, value, body):
                text = self.value(value)
                self.line(f"{self.define(name)} = {text}")
                self.reaches.enter(statement)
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
            *map(self.container, emitter.containers),
            *(
                f"{'int32' if type == 'int' else 'int64'}({self.symbol(name)})"
                for name, type in emitter.symbols.items()
            ),
            *["*call.status()"] * emitter.has_status,
        ]
        self.line(f"call.launch({', '.join(arguments)})")


def _can_fail(statement: Statement) -> bool:
    return isinstance(statement, Check) or any(memlet.indirections for memlet in statement.loads + statement.stores)
