"""Local clean-ups: constants are folded, indices simplified, decided branches taken and axes of length 1 dropped.

    map i in N, j in 1: y[i, j] = x[i, j] * (2.0 * 0.5)      =>      map i in N: y[i, 0] = x[i, 0]

Only rewrites that keep every value, NaN and signed zeros included, belong here.
"""

import math
import operator
from dataclasses import replace
from functools import partial

import numpy as np

from sdfg.ir import index as algebra
from sdfg.ir.expr import (
    Apply,
    Constant,
    Expr,
    IndexValue,
    Memlet,
    Read,
    apply,
    as_index,
    cast,
    constant,
    index_value,
    select,
)
from sdfg.ir.facts import Facts, margins
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, Poly
from sdfg.ir.intervals import Interval, intervals, of_dtype
from sdfg.ir.nodes import Body, Check, IfElse, Loop, Map, Statement, Tasklet
from sdfg.ir.rewrite import MapIndices, Substitute
from sdfg.ir.types import BOOL, FLOAT32, FLOAT64, INT64, kind
from sdfg.passes.bounds import never_runs
from sdfg.passes.dead_code import may_raise
from sdfg.passes.lifetimes import house_transients
from sdfg.passes.overflow import fits


def simplify(graph: Graph, facts: Facts) -> Graph:
    simpler = graph.with_body(simplified(graph.body, facts))
    return house_transients(simpler)  # a dropped map may have been their home


def simplified(body: Body, facts: Facts) -> Body:
    return tuple(new for old in body for new in _statement(old, facts))


def _statement(statement: Statement, facts: Facts) -> Body:
    statement = Simplifier(facts).statement(statement)
    match statement:
        case Loop() if never_runs(statement, facts):
            return ()
        case Map(axes, body) if any(axis.extent == 1 for axis in axes):
            kept = tuple(axis for axis in axes if axis.extent != 1)
            body = Substitute({axis.name: 0 for axis in axes if axis.extent == 1}).body(body)
            schedule = statement.schedule and statement.schedule.on([axis.name for axis in kept])
            return simplified((replace(statement, axes=kept, body=body, schedule=schedule),) if kept else body, facts)
        case IfElse(Constant() as condition, body, otherwise):
            return simplified(body if condition.value else otherwise, facts)
        case IfElse(_, (), ()) if not may_raise(statement):
            return ()
        case Check(Constant() as condition) if condition.value:
            return ()
        case Tasklet(output, Read(memlet=memlet)) if output == memlet and not memlet.indirections:
            return ()
    simpler = facts.descend(statement, simplified)
    if isinstance(simpler, Loop) and (orphans := statement.private - simpler.private):
        simpler = replace(simpler, locals=(*simpler.locals, *sorted(orphans)))  # of inner maps that are gone
    return (simpler,)


class Simplifier(MapIndices):
    """Rewrites one statement's own expressions and indices."""

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts.simplify)
        self.facts = facts
        self.asker: object = Simplifier  # a subclass that knows more must not share its answers

    def body(self, body: Body) -> Body:
        return body

    def expression(self, expression: Expr) -> Expr:
        return self.facts.remember((self.asker, expression), partial(super().expression, expression))

    def memlet(self, memlet: Memlet) -> Memlet:
        return self.facts.remember((Simplifier, memlet), partial(self._memlet, memlet))

    def _memlet(self, memlet: Memlet) -> Memlet:
        if memlet.index is None:  # of a node that the target keeps
            return memlet
        index = zip(memlet.index, memlet.view.shape, strict=True)
        direct = tuple(self._direct(at, size) for at, size in index)
        if direct != memlet.index:
            memlet = replace(memlet, index=direct)
        plain = not any(
            isinstance(at, Poly) and any(atom.function for atom in at.atoms) for at in (memlet.linear, *direct)
        )
        return memlet if plain else super().memlet(memlet)

    def _direct(self, at: Index | Expr, size: Index) -> Index | Expr:
        """An index is checked only if it has to be. A number that is out of range is valid only as a checked one."""
        if isinstance(at, int) and (at < 0 or (isinstance(size, int) and at >= size)):
            return index_value(at)
        if not isinstance(at, Expr):
            return at
        index = as_index(at)
        return index if index is not None and self.facts.below(index, size) else at

    def node(self, node: Expr) -> Expr:
        if not isinstance(node, Apply):
            return super().node(node)
        if node.dtype == BOOL and node.operands[0].dtype != BOOL:
            for value in (True, False):
                if (needed := margins(node, value)) and all(map(self.facts.nonnegative, needed)):
                    return constant(value, BOOL)
                if len(needed) == 2 and any(self.facts.nonnegative(-1 - margin) for margin in needed):
                    return constant(not value, BOOL)  # the two sides of an equality
        return fold(node, self.facts)


def fold(node: Apply, facts: Facts) -> Expr:
    """One application whose operands are folded already."""
    constants = [operand for operand in node.operands if isinstance(operand, Constant)]
    match node.function, node.operands:
        case "select", (Constant() as condition, then, otherwise):
            kept, dropped = (then, otherwise) if condition.value else (otherwise, then)
            return node if any(memlet.indirections for memlet in dropped.memlets) else kept  # those may raise
        case ("and" | "or", (Constant() as known, other) | (other, Constant() as known)) if node.dtype == BOOL:
            if bool(known.value) == (node.function == "and"):
                return other
            return node if any(memlet.indirections for memlet in other.memlets) else known
        case "cast", (Constant() as operand,) if kind(operand.dtype) != "f" or kind(node.dtype) == "f":
            with np.errstate(all="ignore"):
                return constant(np.asarray(operand.value).astype(node.dtype), node.dtype)
        case function, operands if len(constants) == len(operands) and function in _EXACT:
            with np.errstate(all="ignore"):
                return constant(FUNCTIONS[function].reference(*(np.asarray(c.value) for c in constants)), node.dtype)
        case "pow", (Constant() as base, Constant() as exponent) if kind(node.dtype) in "iu" and exponent.value >= 0:
            return constant(np.power(base.value, exponent.value, dtype=node.dtype), node.dtype)
        case "eq" | "ne", (Apply(dtype, "mod", (value, Constant() as divisor)), Constant(bits=0) as zero) if (
            kind(dtype) == "i"
        ):
            return node.with_children((apply("fmod", value, divisor), zero))  # which needs no mending of its sign
        case ("mul" | "div", (value, Constant() as one)) | ("mul", (Constant() as one, value)) if one.value == 1:
            return value
        case "div", (value, Constant() as divisor) if _has_exact_inverse(divisor):
            return value * (1 / float(divisor.value))
        case "select", (condition, then, Constant(dtype, 0)) if dtype == BOOL:
            return condition & then
        case "select", (condition, Constant(dtype, 1), Constant(_, 0)) if kind(dtype) != "f":
            return cast(condition, dtype)
        case "select", (outer, Apply(_, "select", (inner, then, rest)), otherwise) if rest is otherwise:
            return select(outer & inner, then, otherwise)
        case "lt" | "ge", (value, Constant(_, 0)) if kind(value.dtype) == "i" and _is_nonnegative(value, facts):
            if not any(memlet.indirections for memlet in value.memlets):
                return constant(node.function == "ge", BOOL)
        case "not", (Apply(_, "not", (operand,)),):
            return operand
        case "abs", (IndexValue(index=signed),) if fits(signed, facts):
            return index_value(algebra.maximum(signed, -signed))
        case _ if (index := as_index_arithmetic(node, facts)) is not None:
            return index
        case "floordiv" | "mod", (value, Constant() as divisor) if _is_power_of_two(divisor):
            shifted = apply("shift_right", value, divisor.bits.bit_length() - 1)
            return shifted if node.function == "floordiv" else value & (divisor.bits - 1)
    return node


def as_index_arithmetic(node: Apply, facts: Facts) -> Expr | None:
    """Values wrap around and indices do not, so only arithmetic that is far from overflow may become an index."""
    if node.function not in _ON_INDICES or node.dtype != INT64:
        return None
    left, right = map(as_index, node.operands)
    if left is None or right is None or (node.function in ("floordiv", "mod") and not _is_positive_number(right)):
        return None
    index = _ON_INDICES[node.function](left, right)
    return index_value(index) if all(fits(each, facts) for each in (left, right, index)) else None


_ON_INDICES = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, **algebra.FUNCTIONS}

# Other functions would round differently when folded than when run.
_EXACT = frozenset(FUNCTIONS).intersection(
    ("add", "sub", "mul", "div", "neg", "abs", "sqrt", "min", "max", "floordiv", "mod", "and", "or", "xor", "not")
) | {name for name, row in FUNCTIONS.items() if row.predicate}


def _is_nonnegative(value: Expr, facts: Facts) -> bool:
    """Of an integer, from how it is made."""

    def of_leaf(leaf: Expr) -> Interval | None:
        is_natural = isinstance(leaf, IndexValue) and facts.nonnegative(leaf.index)
        return Interval(0, of_dtype(INT64).high) if is_natural else None

    return intervals(value, of_leaf)[value].low >= 0


def _has_exact_inverse(divisor: Constant) -> bool:
    fraction, exponent = math.frexp(divisor.value)
    return divisor.dtype in (FLOAT32, FLOAT64) and abs(fraction) == 0.5 and abs(exponent) < 100


def _is_power_of_two(divisor: Constant) -> bool:
    return kind(divisor.dtype) in "iu" and divisor.value > 0 and divisor.bits.bit_count() == 1


def _is_positive_number(index: Index) -> bool:
    return isinstance(index, int) and index > 0
