"""Adds the checks to a finished trace, given the operations that it did on Python's integers."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace

from sdfg.capture.builder import TracingBuilder
from sdfg.capture.overflow.totals import Totals, running_totals
from sdfg.capture.overflow.widths import ANY, FITS, STEP, Widths, value_of
from sdfg.frontend.scopes import in_blocks
from sdfg.ir.expr import Apply, Constant, Expr, IndexValue, Read, apply, cast, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, Poly, substitute, symbol, symbols_of, terms_of
from sdfg.ir.nodes import Block, Check, For, Statement, Tasklet, walk
from sdfg.ir.rewrite import Names, splice
from sdfg.ir.threads import Atomic, Print
from sdfg.ir.types import FLOAT64, INT64, Scalar
from sdfg.passes.overflow import magnitude

LARGEST = 2**63 - 1
LARGEST_PRODUCT = 2**63 - 2**12  # so that `3 * n + 1` takes one check, which may round as floats do
USUAL = 48  # a width that few sizes and arguments exceed, so that a guard on it seldom costs a version
GROWING = ("add", "sub", "mul", "pow", "shift_left", "neg", "abs")
MESSAGE = "this Python integer needs over 64 bits. Use a float, or NumPy's integers, which wrap around"


def with_overflow_checks(graph: Graph, builder: TracingBuilder) -> Graph:
    """What it assumes of sizes and integer arguments instead joins the builder's requirements."""
    operations = {name: value for name, value in builder.on_integers.items() if name in graph.containers}
    return _Checker(graph, builder, operations).run()


def _needs(value: Expr | None) -> str:
    """Which bits of its operands decide it: always "all", only the "low" ones, or the "same" as are wanted of it."""
    match value:
        case Apply(_, "mod", (_, Constant() as modulus)) if modulus.value > 0 and modulus.bits.bit_count() == 1:
            return "low"
        case Apply(_, "and", operands):  # a mask that is not a plain number is trusted
            return "same" if any(isinstance(each, Constant) and each.value < 0 for each in operands) else "low"
        case Read() | Apply(_, "add" | "sub" | "mul" | "neg" | "not" | "or" | "xor"):
            return "same"
        case Apply(_, "pow" | "shift_left", (_, Constant())):
            return "same"
    return "all"


def _fits(value: Apply, result: Expr) -> Expr:
    match value.function, value.operands:
        case ("neg" | "abs", (operand,)):
            return operand >= -LARGEST
        case ("add" | "sub" as function, (left, Constant() as right)):
            step = int(right.value) if function == "add" else -int(right.value)
            return left <= LARGEST - step if step >= 0 else left >= -LARGEST - 1 - step
        case ("add", (left, right)):
            return (left ^ result) & (right ^ result) >= 0
        case ("sub", (left, right)):
            return (left ^ right) & (left ^ result) >= 0
        case ("mul", (other, Constant() as factor) | (Constant() as factor, other)):
            limit = LARGEST_PRODUCT // max(abs(int(factor.value)), 1)
        case ("shift_left", (other, Constant() as count)):
            limit = LARGEST >> int(count.value)
        case ("shift_left", (Constant() as number, count)) if number.value > 0:
            return count < 64 - number.bits.bit_length()
        case ("shift_left", (number, count)):
            return apply("shift_right", result, count).eq(number) | (count < 0)
        case (function, operands):
            real = apply(function, *(cast(operand, FLOAT64) for operand in operands))
            return ~(abs(real) > float(LARGEST_PRODUCT))
    return (other <= limit) & (other >= -limit)


def _wholes(index: Index, is_whole: bool = True) -> Iterator[Index]:
    """The polynomials in it that must not wrap around. The low bits of one do not depend on that."""
    if isinstance(index, Poly):
        for atom in sorted(index.atoms):
            is_mask = atom.function == "mod" and isinstance(atom.operands[1], int) and atom.operands[1].bit_count() == 1
            for operand in atom.operands:
                yield from _wholes(operand, not is_mask)
        if is_whole and index != next(iter(index.atoms)).poly:
            yield index


class _Checker:
    def __init__(self, graph: Graph, builder: TracingBuilder, operations: Mapping[str, Expr]) -> None:
        self.graph, self.builder, self.operations = graph, builder, operations
        self.width_of = functools.cache(self._width_of)
        transients = (each for each in graph.declarations if each.role == "transient")
        self.scalars = {each.name for each in transients if each.type == Scalar(INT64)}
        loops = (each for each in walk(graph.body) if isinstance(each, For))
        self.next_indices = {symbol(each.name) + (1 if each.step > 0 else -1) for each in loops}  # fit, as stops do
        self.exact = self._wanted_exactly() if operations else self.scalars
        growing = [name for name, value in operations.items() if getattr(value, "function", "") in GROWING]
        self.doubtful, totals = set[str](), set[str]()
        if growing := [name for name in growing if name in self.exact]:
            widths = Widths(graph, operations, self.width_of)
            widths.settle(growing)
            self.doubtful = {name for name in growing if widths.known[name] > FITS and not self._has_room(name, widths)}
        if self.doubtful:
            values: dict[str, list[Expr | None]] = {}
            for name, value in filter(None, map(self._assignment, walk(graph.body))):
                values.setdefault(name, []).append(value)
            totals = running_totals(values, self.doubtful)
        self.totals = Totals([graph.containers[name] for name in sorted(totals)], Names.of(graph))

    def run(self) -> Graph:
        body = splice(self.graph.body, self._statement)
        return replace(self.graph, declarations=(*self.graph.declarations, *self.totals.highs.values()), body=body)

    def _assignment(self, statement: Statement) -> tuple[str, Expr | None] | None:
        """The int64 scalar that it writes, with the value if that is a copy or an operation on Python's integers."""
        for memlet in statement.stores:
            if (name := memlet.container) in self.scalars:
                value = value_of(statement)
                is_copy = isinstance(value, Read) and value.memlet.container in self.scalars
                return name, self.operations.get(name, value if is_copy else None)
        return None

    def _has_room(self, name: str, widths: Widths) -> bool:
        """Is it a small number, and a product or a rounded float? Those stay well short of the ends of int64."""

        def is_roomy(container: str) -> bool:
            match widths.values[container]:
                case [Apply(_, "cast", (operand,))]:
                    return operand.dtype == FLOAT64
            return getattr(self.operations.get(container), "function", "") == "mul"

        match self.operations[name]:
            case Apply(_, "add" | "sub", operands):
                others = (other for other, step in (operands, operands[::-1]) if widths.of(step) <= STEP)
                return any(isinstance(other, Read) and is_roomy(other.memlet.container) for other in others)
        return False

    def _wanted_exactly(self) -> set[str]:
        """The containers of which more than the low bits may matter."""
        waiting: list[str] = []
        passed_on: dict[str, list[str]] = {}
        for statement in walk(self.graph.body):
            name, value = self._assignment(statement) or ("", None)
            sources = {"all": waiting, "low": [], "same": passed_on.setdefault(name, [])}[_needs(value)]
            sources += (memlet.container for memlet in statement.loads)
        for name in waiting:
            waiting += passed_on.pop(name, ())
        return set(waiting)

    def _width_of(self, index: Index) -> int:
        sizes, ends = self.builder.sizes, [self.builder.highest(side) for side in (index, -index)]
        if not all(end is None or sizes.knows(end) for end in ends):  # a kernel in a `Builder` has no call to guard
            usual = dict.fromkeys(symbols_of(*filter(None, ends)) - self.builder.integers, 2**USUAL)
            ends = [end and substitute(Facts().crude_bound(end), usual) for end in ends]
        if all(isinstance(end, int) for end in ends):
            return min(max(end for end in ends if isinstance(end, int)).bit_length(), ANY)
        is_usual = all(end is not None and sizes.knows(end) and sizes.at_least(2**USUAL, end) for end in ends)
        return USUAL if is_usual else ANY

    def _statement(self, statement: Statement) -> Iterator[Statement]:
        if isinstance(statement, Block):
            yield from in_blocks(statement.body, statement.source)
            return
        name, value = self._assignment(statement) or ("", None)
        is_exact = {"all": True, "low": False, "same": name in self.exact}[_needs(value)]
        used = sorted({memlet.container for memlet in statement.loads} & self.totals.highs.keys())
        goes_on = self.totals.carries_on(name, value)
        before = [self.totals.fits(total) for total in used if is_exact and not goes_on]
        if isinstance(statement, Tasklet | Atomic | Print) and (not name or name in self.exact):
            values = (statement.value,) if isinstance(statement, Tasklet) else statement.expressions
            before += (check for each in values for check in self._of_indices(each))
        if isinstance(statement, Check) and statement.bounds:  # an index that has wrapped around may be in range
            yield from (replace(statement, condition=each, bounds=()) for each in self._of_indices(statement.bounds[0]))
        after = []
        if name in self.doubtful and not goes_on and isinstance(value, Apply):
            after.append(_fits(value, read(self.graph.containers[name].at())))
        yield from (Check(each, "OverflowError", MESSAGE, source=statement.source) for each in before)
        yield self.totals.housed(statement)
        yield from (Check(each, "OverflowError", MESSAGE, source=statement.source) for each in after)
        yield from (replace(each, source=statement.source) for each in self.totals.follow(name, value))

    def _of_indices(self, value: Expr) -> Iterator[Expr]:
        """Arithmetic on sizes, loops' indices and integer arguments. In a small sum, sizes cannot be large."""
        for index in (whole for node in value.nodes() if isinstance(node, IndexValue) for whole in _wholes(node.index)):
            is_small = all(abs(scale) << USUAL * len(factors) < 2**FITS for factors, scale in terms_of(index))
            parts = map(symbol, sorted(symbols_of(index) & self.builder.integers)) if is_small else (index,)
            if index not in self.next_indices and any(self.width_of(part) > FITS for part in parts):
                yield magnitude(index) < 2.0**63
