"""A kernel's accesses: where each container is, and loads and stores that are checked, wide or atomic."""

from collections.abc import Sequence

from sdfg.codegen.opencl.emit.arithmetic import stored_type, value_type
from sdfg.codegen.opencl.emit.writer import Writer
from sdfg.codegen.opencl.loops import Atomic, Move
from sdfg.errors import UnsupportedError
from sdfg.ir.expr import Apply, Expr, Memlet, Read
from sdfg.ir.index import product
from sdfg.ir.nodes import Source, Tasklet
from sdfg.ir.types import FLOAT32, FLOAT64, kind

WIDEST = 16  # bytes in one access

_NATIVE_ATOMICS = {4: ("add", "min", "max", "and", "or", "xor"), 8: ("add",)}  # of integers, by their size


class Memory:
    """A container that the kernel does not declare becomes a parameter, in the order of first use."""

    def __init__(self, writer: Writer, may_return: bool) -> None:
        self.writer, self.module = writer, writer.module
        self.may_return = may_return  # if not, a thread that fails goes on to its barriers
        self.places: dict[str, tuple[str, str]] = {}  # the identifier and the address space
        self.parameters: list[str] = []
        self.can_fail = False

    def declare(self, name: str, space: str, volatile: bool = False) -> None:
        container, identifier = self.module.containers[name], self.writer.name(name)
        self.module.use(container.dtype)
        self.places[name] = identifier, space
        size = product(container.view.shape)
        assert isinstance(size, int), f"the schedule left {name} with the size {size}"
        qualifier = "volatile " * volatile
        if space == "local":
            self.writer.line(f"{qualifier}local {stored_type(container.dtype)} {identifier}[{max(size, 1)}] ALIGNED;")
        elif container.view.shape:
            self.writer.line(f"{qualifier}{stored_type(container.dtype)} {identifier}[{max(size, 1)}];")
        else:
            self.places[name] = identifier, "value"
            self.writer.line(f"{qualifier}{value_type(container.dtype)} {identifier} = 0;")

    def place(self, name: str) -> tuple[str, str]:
        if name not in self.places:
            self.module.use(self.module.containers[name].dtype)
            self.places[name] = self.writer.name(name), "value" if name in self.module.numbers else "global"
            self.parameters.append(name)
        return self.places[name]

    def element(self, memlet: Memlet, further: int = 0, indirect: str = "") -> str:
        identifier, space = self.place(memlet.container)
        position = memlet.linear + self.module.starts.get(memlet.container, 0) + further
        return identifier if space == "value" else f"{identifier}[{indirect}{self.writer.indices.text(position)}]"

    def fail(self, condition: str, error: str, message: str, source: Source | None) -> None:
        self.can_fail = True
        word = self.module.error(error, message + (f" (at {source})" if source else ""))
        report = f"if (!status[slot]) status[slot] = {word};"  # later failures may only follow from the first
        self.writer.line(f"if ({condition}) {{ {report}{' return;' * self.may_return} }}")

    def checked(self, memlet: Memlet, values: Sequence[str], source: Source | None) -> tuple[str, str]:
        """The element, and the condition under which it may be touched if that needs saying."""
        writer, indices = self.writer, self.writer.indices
        axes = [axis for axis, at in enumerate(memlet.index or ()) if isinstance(at, Expr)]
        terms, conditions = "", []
        for axis, value in zip(axes, values, strict=True):
            size, stride = memlet.view.shape[axis], memlet.view.strides[axis]
            value = value if value.isidentifier() else writer.hold(value, "long")
            conditions.append(writer.hold(f"{value} >= 0 && {value} < {indices.text(size)}", "bool"))
            message = f"an index is out of bounds for axis {axis} of {memlet.container!r}"
            self.fail(f"!{conditions[-1]}", "IndexError", message, source)
            terms += f"{value} + " if stride == 1 else f"{value} * {indices.operand(stride)} + "
        return self.element(memlet, indirect=terms), "" if self.may_return else " && ".join(conditions)

    def evaluate(self, roots: Sequence[Expr], source: Source | None) -> list[str]:
        def load(node: Read, indirect: list[str]) -> str:
            element, inside = self.checked(node.memlet, indirect, source)
            if not inside and self.place(node.memlet.container)[1] in ("private", "value"):
                return element
            return self.writer.hold(f"{inside} ? {element} : 0" if inside else element, value_type(node.dtype))

        return self.writer.evaluate(roots, load)

    def assign(self, tasklet: Tasklet) -> None:
        writer, output, value = self.writer, tasklet.output, tasklet.value
        is_sum = output.combine == "add" and output.dtype in (FLOAT32, FLOAT64) and not isinstance(tasklet, Atomic)
        fused = self.module.fuse and is_sum and isinstance(value, Apply) and value.function == "mul"
        terms = value.children if fused else (value,)
        texts = self.evaluate((*terms, *output.indirections), tasklet.source)
        element, inside = self.checked(output, texts[len(terms) :], tasklet.source)

        def combined(old: str) -> str:
            if fused:
                return f"fma({texts[0]}, {texts[1]}, {old})"
            node = Apply(output.dtype, output.combine or "", (Read(output.dtype, output), value))
            return writer.apply(node, (old, texts[0]))

        def store() -> None:
            space = self.place(output.container)[1]
            if not isinstance(tasklet, Atomic) or space == "private":
                writer.line(f"{element} = {combined(element) if output.combine else texts[0]};")
                return
            type, bits = stored_type(output.dtype), "uint" if output.dtype.itemsize == 4 else "ulong"
            prefix = self.atomics(output)
            if kind(output.dtype) != "f" and output.combine in _NATIVE_ATOMICS[output.dtype.itemsize]:
                writer.line(f"{prefix}_{output.combine}(&{element}, {texts[0]});")
            elif output.dtype == FLOAT32 and output.combine == "add" and space == "global" and self.module.gpu.ptx:
                writer.line(f'__asm__ volatile("red.global.add.f32 [%0], %1;" :: "l"(&{element}), "f"({texts[0]}));')
            else:
                seen, old, pointer = writer.name("seen"), writer.name("old"), f"(volatile {space} {bits} *)&{element}"
                with writer.block(f"for ({bits} {old} = 0, {seen};; {old} = {seen})"):
                    new = f"as_{bits}({combined(f'as_{type}({old})')})"
                    writer.line(f"if (({seen} = {prefix}_cmpxchg({pointer}, {old}, {new})) == {old}) break;")

        if inside:
            with writer.block(f"if ({inside})"):
                store()
        else:
            store()

    def atomics(self, output: Memlet) -> str:
        if output.dtype.itemsize == 4:
            return "atomic"
        if not self.module.gpu.atomics64:
            raise UnsupportedError(f"the device {self.module.gpu.name!r} has no atomics for {output.dtype}")
        return "atom"

    def move(self, move: Move) -> None:
        assert isinstance(move.value, Read)
        writer, dtype = self.writer, move.output.dtype
        is_load = self.place(move.output.container)[1] == "private"
        near, far = (move.output, move.value.memlet) if is_load else (move.value.memlet, move.output)
        count = min(move.width, WIDEST // dtype.itemsize)
        vector = carrier = f"{stored_type(dtype)}{count}"
        if dtype.itemsize < 4 <= count * dtype.itemsize:  # compilers split accesses to vectors of narrow elements
            carrier = {4: "uint", 8: "uint2", 16: "uint4"}[count * dtype.itemsize]

        def retyped(text: str, type: str) -> str:
            return text if vector == carrier else f"as_{type}({text})"

        for first in range(0, move.width, count):
            whole = f"*({self.place(far.container)[1]} {'const ' * is_load}{carrier} *)&{self.element(far, first)}"
            elements = [self.element(near, first + lane) for lane in range(count)]
            if is_load:
                loaded = writer.hold(retyped(whole, vector), vector)
                writer.line(" ".join(f"{element} = {loaded}.s{lane:x};" for lane, element in enumerate(elements)))
            else:
                joined = f"(({vector})({', '.join(elements)}))"
                writer.line(f"{whole} = {retyped(joined, carrier)};")
