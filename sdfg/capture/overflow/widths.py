"""Bounds each integer container by a width: all the values that it is given lie between -2**width and 2**width."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile

from sdfg import library
from sdfg.ir.cost import trips
from sdfg.ir.expr import Apply, Constant, Expr, IndexValue, Read, read
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index
from sdfg.ir.nodes import Body, Break, For, IfElse, LibraryNode, Loop, Statement, Tasklet, While, walk
from sdfg.ir.rewrite import without_blocks
from sdfg.ir.types import INT64, DType

ANY = 64
STEP, COUNTER = 8, 57  # no run lives to take the 2**49 steps of that width which lead beyond this one
FITS = 62  # with a bit to spare, since a counter may have started at its width
PATIENCE = 3  # times that a width may grow before it is taken to be at least a counter's


def value_of(statement: Statement) -> Expr | None:
    """What it gives each element that it writes, in terms of any element of what it reads."""
    match statement:
        case Tasklet(output, value) if not output.combine:
            return value
        case LibraryNode(library.Elementwise(op="copy") | library.Gather(), ((_, source), *_)):
            return read(source)
        case LibraryNode(library.Elementwise(op=function), inputs, ((_, output),)) if function != "select":
            return Apply(output.dtype, function, tuple(read(memlet) for _, memlet in inputs))
    return None


def _of_dtype(dtype: DType) -> int:
    return 1 if dtype.kind == "b" else 8 * dtype.itemsize if dtype.kind in "iu" else ANY


class Widths:
    """`operations` say more plainly what some containers are made of. `of_index` gives the width of an index."""

    def __init__(self, graph: Graph, operations: Mapping[str, Expr], of_index: Callable[[Index], int]) -> None:
        self.containers, self.of_index = graph.containers, of_index
        self.values: dict[str, list[Expr | None]] = defaultdict(list)
        self.runs: dict[str, float] = {}  # how often a call can write it, times the number of operations
        self._gather(graph.body, operations, 1)
        for loop in (each for each in walk(graph.body) if isinstance(each, While)):
            self._follow_test(without_blocks(loop.body), operations)
        self.known: dict[str, int] = {}

    def _gather(self, body: Body, operations: Mapping[str, Expr], runs: float) -> None:
        for statement in body:
            for memlet in statement.stores:
                self.values[memlet.container].append(operations.get(memlet.container, value_of(statement)))
                self.runs[memlet.container] = runs * len(operations) if memlet.container in operations else math.inf
            count = trips(statement) if isinstance(statement, For) else None if isinstance(statement, Loop) else 1
            self._gather(statement.children, operations, runs * max(count, 1) if isinstance(count, int) else math.inf)

    def _follow_test(self, body: Body, operations: Mapping[str, Expr]) -> None:
        """After the test of `while size < n: ...; size *= 2`, and until it changes, `size` is no wider than `n`."""
        at = next((at for at, statement in enumerate(body) if isinstance(statement, IfElse)), 0)
        match body[at - 1 : at + 1]:
            case (test, IfElse(Read(_, flag), (), (Break(),))) if flag.container in test.writes:
                condition = value_of(test)
            case _:
                return
        match condition:
            case Apply(_, "lt" | "le", (Read(dtype, counter), bound)) if dtype == bound.dtype == INT64:
                name = counter.container
            case _:
                return

        def bounded(node: Expr) -> Expr:
            is_counter = isinstance(node, Read) and node.memlet.container == name
            return Apply(INT64, "below", (node, bound)) if is_counter else node

        if self._is_natural(name, operations):
            for statement in takewhile(lambda each: name not in each.writes, body[at:]):
                for made in filter(operations.__contains__, statement.writes):
                    self.values[made] = [
                        each if each is None else each.transform(bounded) for each in self.values[made]
                    ]

    def _is_natural(self, name: str, operations: Mapping[str, Expr]) -> bool:
        """Is it made of numbers that are not negative, by copies and by operations that do not wrap around?"""
        waiting = [name]
        for name in waiting:
            for value in self.values[name] if self._is_followed(name) else (None,):
                is_growth = name in operations and getattr(value, "function", "") in ("add", "mul", "shift_left")
                for part in value.children if value is not None and is_growth else (value,):
                    if isinstance(part, Read):
                        waiting += {part.memlet.container}.difference(waiting)
                    elif not isinstance(part, Constant) or part.value < 0:
                        return False
        return True

    def settle(self, wanted: Iterable[str]) -> None:
        """Work out those of these containers, and of all that they are made of."""
        readers: dict[str, list[str]] = defaultdict(list)
        waiting = list(wanted)
        for name in waiting:
            if name not in self.known and self._is_followed(name):
                self.known[name] = 0
                for memlet in (each for value in self.values[name] if value is not None for each in value.memlets):
                    readers[memlet.container].append(name)
                    waiting.append(memlet.container)
        growths, waiting = Counter[str](), [name for name in self.values if name in self.known]
        for name in waiting:
            width = max((self._given(name, value) for value in self.values[name]), default=0)
            if width > self.known[name]:
                growths[name] += 1
                is_restless = growths[name] > PATIENCE and len(self.values[name]) > 1
                self.known[name] = max(width, COUNTER) if is_restless else width
                waiting += readers[name]

    def _given(self, name: str, value: Expr | None) -> int:
        """A counter stays one if all the steps that are added to it come to no more than it may have had."""
        match value:
            case Apply(_, "add" | "sub", operands) if value.dtype == INT64:
                step, total = sorted(map(self.of, operands))
                if total == COUNTER and (step <= STEP or 2**step * self.runs[name] <= 2**COUNTER):
                    return COUNTER
        return ANY if value is None else self.of(value)

    def _is_followed(self, name: str) -> bool:
        container = self.containers[name]
        return container.role == "transient" and container.dtype.kind in "iu"

    def of(self, value: Expr) -> int:
        limit = _of_dtype(value.dtype)
        return min(self._unwrapped(value), limit) if value.dtype.kind == "i" else limit

    def _unwrapped(self, value: Expr) -> int:
        match value:
            case Constant():
                return int(value.value).bit_length()
            case IndexValue(_, index):
                return self.of_index(index)
            case Read(_, memlet):
                return self.known.get(memlet.container, ANY)
            case Apply(_, "and", (_, Constant() as mask) | (Constant() as mask, _)) if mask.value >= 0:
                return self.of(mask)
            case Apply(_, "floordiv", (dividend, Constant() as divisor)) if divisor.value > 0:
                return max(self.of(dividend) - self.of(divisor) + 1, 1)
            case Apply(_, "shift_right" | "shift_left" | "pow" as function, (left, Constant() as right)):
                width, count = self.of(left), abs(int(right.value))
                shifted = width + count if function == "shift_left" else width - count
                return max(width * count if function == "pow" else shifted, 1)
            case Apply(_, function, operands):
                return _applied(function, list(map(self.of, operands)))
        return ANY


def _applied(function: str, widths: list[int]) -> int:
    match function:
        case "add" | "sub":
            return max(widths) + 1
        case "mul":
            return sum(widths)
        case "below":
            return min(widths)
        case "shift_left":
            return widths[0] + (1 << widths[1])
        case "mod":
            return widths[1]
        case "floordiv" | "shift_right":
            return widths[0]
        case "cast" | "neg" | "abs" | "not" | "and" | "or" | "xor" | "min" | "max" | "select":
            return max(widths)
    return ANY
