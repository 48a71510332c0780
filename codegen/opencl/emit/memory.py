"""A kernel's accesses: where each container is, and loads and stores that are checked, wide or atomic."""

from collections.abc import Sequence

from sdfg.codegen.opencl.emit import pocl
from sdfg.codegen.opencl.emit.arithmetic import stored_type, value_type
from sdfg.codegen.opencl.emit.writer import Writer
from sdfg.codegen.opencl.loops import Move
from sdfg.ir.expr import Apply, Expr, Memlet, Read
from sdfg.ir.index import product
from sdfg.ir.nodes import Source, Tasklet
from sdfg.ir.types import BOOL, FLOAT32, FLOAT64

WIDEST = 16  # bytes in one access


class Memory:
    """A container that the kernel does not declare becomes a parameter, in the order of first use."""

    def __init__(self, writer: Writer, may_return: bool) -> None:
        self.writer, self.module = writer, writer.module
        self.may_return = may_return  # if not, a thread that fails goes on to its barriers
        self.places: dict[str, tuple[str, str]] = {}  # the identifier and the address space
        self.parameters: list[str] = []
        self.can_fail = False

    def share(self, name: str, volatile: bool, alignment: int) -> None:
        identifier, type, size = self._new(name, "local", volatile)
        self.writer.line(f"local {type} {identifier}[{max(size, 1)}] __attribute__((aligned({alignment})));")

    def declare(self, name: str, volatile: bool) -> None:
        """A thread's own variable. It gets a value even if every use is under the condition of an assignment.

        NVIDIA's assembler takes a register that is set on one path only as set on all. It then reuses what some threads
        loaded from read-only memory for a later load by other threads.
        """
        is_array = bool(self.module.containers[name].view.shape)
        identifier, type, size = self._new(name, "private" if is_array else "value", volatile)
        self.writer.line(f"{type} {identifier}{f'[{pocl.padded(size)}] = {{0}}' if is_array else ' = 0'};")

    def _new(self, name: str, space: str, volatile: bool) -> tuple[str, str, int]:
        """Its identifier, its type, and how many elements it has."""
        container, identifier = self.module.containers[name], self.writer.name(name)
        self.module.use(container.dtype)
        self.places[name] = identifier, space
        size, type = product(container.view.shape), value_type if space == "value" else stored_type
        assert isinstance(size, int), f"the schedule left {name} with the size {size}"
        return identifier, "volatile " * volatile + type(container.dtype), size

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
        report = f"atomic_cmpxchg(status + slot, 0, {word});"  # later failures may only follow from the first
        self.writer.line(f"if ({condition}) {{ {report} {'return' if self.may_return else 'failed |= 1'}; }}")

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
                return self._value(node.memlet, element)
            return self.writer.hold(f"{inside} ? {element} : 0" if inside else element, value_type(node.dtype))

        return self.writer.evaluate(roots, load)

    def _value(self, memlet: Memlet, element: str) -> str:
        """Any byte but zero is true, as in a mask of 0 and 255 that is viewed as bools."""
        is_byte = memlet.dtype == BOOL and self.place(memlet.container)[1] != "value"
        return f"(bool){element}" if is_byte else element

    def assign(self, tasklet: Tasklet) -> None:
        output, value = tasklet.output, tasklet.value
        is_sum = output.combine == "add" and output.dtype in (FLOAT32, FLOAT64)
        fused = self.module.fuse and is_sum and isinstance(value, Apply) and value.function == "mul"
        terms = value.children if fused else (value,)
        texts = self.evaluate((*terms, *output.indirections), tasklet.source)
        element, inside = self.checked(output, texts[len(terms) :], tasklet.source)
        with self.writer.when(inside):
            if fused:
                texts[0] = f"fma({texts[0]}, {texts[1]}, {element})"
            elif output.combine:
                node = Apply(output.dtype, output.combine, (Read(output.dtype, output), value))
                texts[0] = self.writer.apply(node, (self._value(output, element), texts[0]))
            self.writer.line(f"{element} = {texts[0]};")

    def move(self, move: Move) -> None:
        assert isinstance(move.value, Read)
        writer, dtype = self.writer, move.output.dtype
        is_load = self.place(move.output.container)[1] == "private"
        near, far = (move.output, move.value.memlet) if is_load else (move.value.memlet, move.output)
        count = min(move.width, WIDEST // dtype.itemsize)
        vector = carrier = f"{stored_type(dtype)}{count}"
        if dtype.itemsize < 4 <= count * dtype.itemsize:  # compilers split accesses to vectors of narrow elements
            carrier = {4: "word", 8: "uint2", 16: "uint4"}[count * dtype.itemsize]

        def retyped(text: str, type: str) -> str:
            return text if vector == carrier else f"as_{'uint' if type == 'word' else type}({text})"

        for first in range(0, move.width, count):
            whole = f"*({self.place(far.container)[1]} {'const ' * is_load}{carrier} *)&{self.element(far, first)}"
            elements = [self.element(near, first + lane) for lane in range(count)]
            if is_load:
                loaded = writer.hold(retyped(whole, vector), vector)
                writer.line(" ".join(f"{element} = {loaded}.s{lane:x};" for lane, element in enumerate(elements)))
            else:
                joined = f"(({vector})({', '.join(elements)}))"
                writer.line(f"{whole} = {retyped(joined, carrier)};")
