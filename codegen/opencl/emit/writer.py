"""The text of one kernel while it is being written: its lines, its names and its expressions."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from sdfg.codegen.opencl.emit import arithmetic
from sdfg.codegen.opencl.emit.arithmetic import COMPARISONS, value_type
from sdfg.codegen.opencl.emit.helpers import HELPERS
from sdfg.codegen.opencl.emit.indices import Indices, Reaches
from sdfg.codegen.opencl.gpu import Gpu
from sdfg.errors import UnsupportedError
from sdfg.ir.expr import Apply, Constant, Expr, IndexValue, Read, as_index
from sdfg.ir.graph import Container
from sdfg.ir.index import Index
from sdfg.ir.types import FLOAT64, DType

LONGEST_INLINE = 60  # characters; a longer expression gets a name


@dataclass
class Module:
    """What the kernels of one program share."""

    gpu: Gpu
    containers: dict[str, Container]
    starts: dict[str, Index]  # of the arguments that do not begin where their buffers do
    numbers: frozenset[str]  # the scalars that the host holds, and passes by value
    fuse: bool  # `s += a * b` rounds once, as on the CPU
    helpers: dict[str, str] = field(default_factory=dict)
    errors: dict[tuple[str, str], int] = field(default_factory=dict)
    has_float64: bool = False

    def helper(self, name: str) -> str:
        self.helpers[name] = HELPERS[name]
        return name

    def error(self, kind: str, message: str) -> int:
        """The status word for an error. Zero means none."""
        return self.errors.setdefault((kind, message), len(self.errors) + 1)

    def use(self, dtype: DType) -> None:
        if dtype == FLOAT64 and not self.gpu.float64:
            raise UnsupportedError(
                f"the program computes in float64, which the device {self.gpu.name!r} lacks. Use float32 (also for "
                "Python floats that are arguments), or the target 'cpu'"
            )
        self.has_float64 |= dtype == FLOAT64


class Writer:
    def __init__(self, module: Module, reaches: Reaches, symbol: Callable[[str], str]) -> None:
        self.module, self.indices = module, Indices(reaches, symbol, module.helper, module.gpu)
        self.lines: list[str] = []
        self._depth, self._names = 1, 0

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextlib.contextmanager
    def block(self, header: str = "") -> Iterator[None]:
        self.line(f"{header} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def when(self, condition: str) -> contextlib.AbstractContextManager[None]:
        """An empty condition always holds."""
        return self.block(f"if ({condition})") if condition else contextlib.nullcontext()

    def name(self, stem: str) -> str:
        """Only the letters of a user's name enter the code, and the number keeps it from being a keyword."""
        self._names += 1
        return f"{re.sub('[^A-Za-z]', '', stem)[:16] or 't'}_{self._names}"

    def hold(self, text: str, type: str) -> str:
        name = self.name("t")
        self.line(f"const {type} {name} = {text};")
        return name

    def evaluate(self, roots: Sequence[Expr], read: Callable[[Read, list[str]], str]) -> list[str]:
        """The texts of some expressions. `read` gets each read, with the values of its indirections."""
        nodes = dict.fromkeys(node for root in roots for node in root.nodes())
        uses = Counter([*roots, *(child for node in nodes for child in node.children)])
        values: dict[Expr, str] = {}
        for node in nodes:
            self.module.use(node.dtype)
            operands = [values[child] for child in node.children]
            match node:
                case Constant():
                    values[node] = arithmetic.literal(node)
                case IndexValue(index=index):
                    values[node] = f"(long){replace(self.indices, wrap=True).operand(index)}"
                case Read():
                    values[node] = read(node, operands)
                case Apply():
                    text = self._comparison(node) or self.apply(node, operands)
                    values[node] = self._shared(text, node, uses[node])
        return [values[root] for root in roots]

    def _comparison(self, node: Apply) -> str | None:
        """One of indices, which need not be widened."""
        sides = [index for index in map(as_index, node.operands) if index is not None]
        if node.function not in COMPARISONS or len(sides) < 2 or not all(map(self.indices.reaches.is_narrow, sides)):
            return None
        return f"({self.indices.text(sides[0])} {COMPARISONS[node.function]} {self.indices.text(sides[1])})"

    def apply(self, node: Apply, operands: Sequence[str]) -> str:
        leaves = tuple(map(arithmetic.stand_in, node.operands, range(len(operands))))
        root = arithmetic.lower(node.function, node.dtype, leaves, self.module.gpu)
        return self._primitives((root,), dict(zip(leaves, operands, strict=True)))[0]

    def _primitives(self, roots: Sequence[Expr], given: dict[Expr, str]) -> list[str]:
        uses = Counter(child for root in roots for node in root.nodes() for child in node.children)
        known = {leaf: self._shared(text, leaf, uses[leaf]) for leaf, text in given.items()}

        def visit(node: Expr) -> str:
            if node not in known:
                known[node] = self._shared(compute(node), node, uses[node])
            return known[node]

        def compute(node: Expr) -> str:
            if isinstance(node, Constant):
                return arithmetic.literal(node)
            assert isinstance(node, Apply)
            if node.function == "iterate":
                return self._iterate(node, visit)
            text = arithmetic.format_primitive(node, list(map(visit, node.operands)), self.module.helper)
            if self.module.gpu.loses_negations and arithmetic.may_lose_negation(node):
                return f"({value_type(node.dtype)}){self.module.helper('opaque')}({text})"
            # Inside a conditional expression, only some threads would reach a shuffle.
            return self.hold(text, "uint") if node.function.startswith("shuffle") else text

        return list(map(visit, roots))

    def _iterate(self, node: Apply, visit: Callable[[Expr], str]) -> str:
        condition, *parts = node.operands
        count = len(parts) // 3
        variables, initial, steps = (parts[start : start + count] for start in (0, count, 2 * count))
        state = {variable: self.name("state") for variable in variables}
        for (variable, name), first in zip(state.items(), list(map(visit, initial)), strict=True):
            self.line(f"{value_type(variable.dtype)} {name} = {first};")
        with self.block("for (;;)"):
            self.line(f"if (!{self._primitives((condition,), state)[0]}) break;")
            following = zip(self._primitives(steps, state), variables, strict=True)
            held = [self.hold(text, value_type(variable.dtype)) for text, variable in following]
            for name, text in zip(state.values(), held, strict=True):
                self.line(f"{name} = {text};")
        return state[variables[0]]

    def _shared(self, text: str, node: Expr, uses: int) -> str:
        if isinstance(node, Constant) or text.isidentifier() or (uses < 2 and len(text) <= LONGEST_INLINE):
            return text
        return self.hold(text, value_type(node.dtype))
