"""Computes the integers of a map in the fewest bits that give the same values, so that a vector holds more of them.

    map i: y[i] = uint8(int64(a[i]) + int64(b[i]) >> 1)      =>      y[i] = uint8(int16(a[i]) + int16(b[i]) >> 1)

All that is wider keeps just its low bits, which is enough for sums, products and bitwise functions. Any other use needs
the whole value, whose interval must then fit. One width serves the whole map, since changing it costs shuffles.
"""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import replace

from sdfg.ir.contraction import contractions
from sdfg.ir.expr import Apply, Constant, Expr, Memlet, Read, apply, cast, constant, read, select
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index
from sdfg.ir.intervals import Interval, LoopIntervals, of_dtype
from sdfg.ir.nodes import Body, Let, LibraryNode, Map, Statement, Tasklet, walk
from sdfg.ir.rewrite import Rewriter
from sdfg.ir.types import BOOL, DTYPES, INT64, DType, Scalar, kind
from sdfg.passes.scope import LoopPass, Rename
from sdfg.passes.simplify import simplified

NARROW = tuple(DTYPES[name] for name in ("int8", "int16", "int32"))
LIMITS = (2**8 - 1, 2**23 - 1)  # to which sizes and arguments are rounded up; each may cost a variant

ON_LOW_BITS = ("add", "sub", "mul", "neg", "not", "and", "or", "xor")
ON_VALUES = ("eq", "ne", "lt", "le", "gt", "ge", "min", "max", "abs", "floordiv", "mod", "fmod", "shift_right")


def narrow_integers(graph: Graph, facts: Facts) -> Graph:
    return _Narrower(graph).run(facts)


class _Narrower(LoopPass):
    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        """A map inside may do with fewer bits still."""
        if type(statement) is Map and statement.axes:
            statement = self.narrowed(statement, facts)
        return (self.inside(statement, facts),)

    def narrowed(self, nest: Map, facts: Facts) -> Statement:
        if not (dtypes := _worth_trying(nest)):
            return nest
        containers = (self.declarations[name] for name in sorted(nest.private))
        scalars = {each.name: each.dtype for each in containers if isinstance(each.type, Scalar)}
        found = LoopIntervals(nest, facts, scalars, _bounds).found
        for dtype in dtypes:
            wide = [name for name, own in scalars.items() if _is_wider(own, dtype)]
            with contextlib.suppress(_TooWideError):
                body = _InFewerBits(dtype, found, wide).body(nest.body)
                body = simplified(body, facts.within(nest)) or body  # less the checks that always pass
                names = {name: self.declarations.add(name, Scalar(dtype)).name for name in wide}
                return Rename(names).statement(replace(nest, body=body))
        return nest


def _is_wider(own: DType, dtype: DType) -> bool:
    return kind(own) in "iu" and own.itemsize > dtype.itemsize


def _is_widening(node: Expr) -> bool:
    match node:
        case Apply(dtype, "cast", (operand,)) if kind(dtype) in "iu" and kind(operand.dtype) != "f":
            return operand.dtype == BOOL or _is_wider(dtype, operand.dtype)
    return False


def _worth_trying(nest: Map) -> list[DType]:
    """It must widen or count something. Nothing is gained below the width of its integer arrays, or of its masks."""
    inner = list(walk(nest.body))
    nodes = {node for each in inner for value in each.expressions for node in value.nodes() if isinstance(node, Apply)}
    compared = [node.operands[0].dtype for node in nodes if node.dtype == BOOL]
    if not (compared and nest.private) and not any(_is_widening(node) and node.memlets for node in nodes):
        return []
    if not nest.private and sum(node.function != "cast" and kind(node.dtype) != "f" for node in nodes) < 2:
        return []  # one operation does not pay for a second conversion
    arrays = (m.dtype for each in inner for m in each.loads if not m.symbols.isdisjoint(nest.bound))
    fixed = (*(each for each in arrays if kind(each) != "f"), *(each for each in compared if kind(each) == "f"))
    least = max((dtype.itemsize for dtype in fixed), default=1)
    used = {part.dtype for node in nodes for part in (node, *node.operands)}
    dtypes = [each for each in NARROW if each.itemsize >= least and any(_is_wider(own, each) for own in used)]
    if not dtypes or any(isinstance(each, Let | LibraryNode) for each in inner) or any(contractions(nest)):
        return []
    return dtypes


def _bounds(index: Index, facts: Facts) -> Interval:
    def highest(index: Index) -> int:
        bound = facts.highest(index)
        if isinstance(bound, int):
            return bound
        return next((limit for limit in (0, *LIMITS) if facts.nonnegative(limit - index)), 2**64)

    interval = Interval(-highest(-index), highest(index))
    return interval if interval.low <= interval.high and interval.fits(INT64) else of_dtype(INT64)


class _TooWideError(Exception):
    pass


class _InFewerBits(Rewriter):
    """`parts` has what stands for each node: all of its value in its own dtype, or else its low bits in `dtype`."""

    def __init__(self, dtype: DType, found: Mapping[Expr, Interval], locals: Collection[str]) -> None:
        self.dtype, self.found, self.locals = dtype, found, locals
        self.parts: dict[Expr, Expr] = {}

    def statement(self, statement: Statement) -> Statement:
        if not isinstance(statement, Tasklet) or statement.output.container not in self.locals:
            return super().statement(statement)
        output, value = statement.output, statement.value
        if output.combine in ("min", "max") and self.holding(read(output), value) != self.dtype:
            raise _TooWideError
        self.visit(value)
        return replace(statement, output=replace(output, dtype=self.dtype), value=self.low(value))

    def output(self, memlet: Memlet) -> Memlet:
        self.check_indices(memlet)
        return super().output(memlet)

    def check_indices(self, memlet: Memlet) -> None:
        """Code generation must see how one that counts from the end is made."""
        if any(self.found[at].low < 0 and at.memlets for at in memlet.indirections):
            raise _TooWideError

    def expression(self, expression: Expr) -> Expr:
        self.visit(expression)
        return self.whole(expression)

    def visit(self, value: Expr) -> None:
        for node in value.nodes():
            if node not in self.parts:
                self.parts[node] = self.part(node)

    def part(self, node: Expr) -> Expr:
        low, high = self.found[node]
        if low == high and not any(memlet.indirections for memlet in node.memlets):  # those may raise
            return constant(low, node.dtype)
        if not node.memlets:
            return node
        if isinstance(node, Read):
            self.check_indices(node.memlet)
            if node.memlet.container in self.locals:
                return read(replace(node.memlet, dtype=self.dtype))
        elif isinstance(node, Apply) and any(_is_wider(each.dtype, self.dtype) for each in node.operands):
            return self.applied(node)
        return node.with_children(tuple(map(self.whole, node.children))) if node.children else node

    def applied(self, node: Apply) -> Expr:
        match node.function, node.operands:
            case "cast", (operand,) if kind(node.dtype) in "iu":
                return self.low(operand) if _is_wider(node.dtype, self.dtype) else cast(self.low(operand), node.dtype)
            case "cast", (operand,):
                return cast(cast(self.low(operand), self.holding(operand)), node.dtype)
            case function, operands if function in ON_VALUES:
                dtype = self.holding(node, *operands)
                values = tuple(cast(self.low(operand), dtype) for operand in operands)
                return (
                    node.with_children(values)
                    if node.dtype == BOOL
                    else cast(Apply(dtype, function, values), self.dtype)
                )
            case "select", (condition, *sides):
                return select(self.parts[condition], *map(self.low, sides))
            case function, operands if function in ON_LOW_BITS:
                return apply(function, *map(self.low, operands))
            case "shift_left" | "pow", (base, count) if self.found[count].low >= 0 and self.found[count].fits(
                self.dtype
            ):
                return apply(node.function, self.low(base), self.low(count))
        raise _TooWideError

    def holding(self, *nodes: Expr) -> DType:
        """The signed or else the unsigned dtype, if it holds all their values."""
        for dtype in (self.dtype, DTYPES[f"u{self.dtype.name}"]):
            if all(self.found[node].fits(dtype) for node in nodes):
                return dtype
        raise _TooWideError

    def low(self, node: Expr) -> Expr:
        match part := self.parts[node]:
            case Constant(_, bits):
                return Constant(self.dtype, bits % 256**self.dtype.itemsize)
            case Apply(_, _, (operand,)) if _is_widening(part):
                return cast(operand, self.dtype)
        return cast(part, self.dtype)

    def whole(self, node: Expr) -> Expr:
        part = self.parts[node]
        return part if part.dtype == node.dtype else cast(cast(part, self.holding(node)), node.dtype)
